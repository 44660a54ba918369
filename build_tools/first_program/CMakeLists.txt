# What the quickstart builds: <build>/quickstart/warpwright, with only `generate` and `verify`, and
# an emulator beside it.
#
# It links the full build's assembler and support code. The rest would take too long that way, and
# most of that time goes on instantiating the same templates in every file. So here each folder is
# compiled as one file, with little optimisation, and its files must not share a private name.

set(root ${PROJECT_SOURCE_DIR})
set(unused emulator/host/* emulator/reports/inspection emulator/reports/profile_page harness/bench/*
    harness/fusion/* harness/tune/* lib/api/attention lib/api/cublas_order lib/api/fusion
    lib/api/linear lib/api/norm lib/api/pool lib/api/quantized lib/fusion/*)
list(TRANSFORM unused REPLACE ".+" "${root}/\\0.cpp")
file(GLOB left_out ${unused})

# warpwright_compile_by_folder(<target> <pattern>...) takes the patterns from the project's root.
function(warpwright_compile_by_folder target)
  list(TRANSFORM ARGN PREPEND ${root}/)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  list(REMOVE_ITEM sources ${left_out})
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${root})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  warpwright_use_project_settings(${target})
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP EXPORT_COMPILE_COMMANDS OFF
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/quickstart
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/quickstart)
  # The full build gives the warnings. The linker drops the functions that call what is left out.
  target_compile_options(${target} PRIVATE -Og -w -ffp-contract=off -ffunction-sections -fdata-sections)
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:--no-undefined)
  target_link_libraries(${target} PRIVATE ww_asm ww_driver_table nlohmann_json::nlohmann_json
                        ${CMAKE_DL_LIBS})
endfunction()

add_executable(first_command)
warpwright_compile_by_folder(first_command lib/*.cpp generator/pack/*.cpp generator/stages/*.cpp
  harness/*.cpp cli/main.cpp cli/options.cpp cli/measuring/flags.cpp cli/verbs/generate.cpp
  cli/verbs/verify.cpp)
set_source_files_properties(${root}/cli/verbs/verify.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(first_command PROPERTIES OUTPUT_NAME warpwright)
target_compile_definitions(first_command PRIVATE
  WW_VERSION="${PROJECT_VERSION}" WW_LIBRARIES_FROM_PROGRAMS=".")
target_include_directories(first_command PRIVATE ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(first_command PRIVATE ww_assembler_fingerprint ww_harness_kernels
                      ${ICU_LIBRARY} ${BOOST_OPTIONS_LIBRARY})

add_library(first_emulator SHARED)
warpwright_compile_by_folder(first_emulator emulator/*.cpp)
set_target_properties(first_emulator PROPERTIES OUTPUT_NAME warpwright_emulator)
target_link_options(first_emulator PRIVATE LINKER:--exclude-libs,ALL)
