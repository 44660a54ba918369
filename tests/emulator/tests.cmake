# The emulator's tests run CUDA C++ programs, which nvcc compiles here.
find_package(CUDAToolkit REQUIRED)
find_program(WARPWRIGHT_NVCC nvcc HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)

file(GLOB program_headers CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/programs/*.hpp)
function(compile_programs target folder)
  file(MAKE_DIRECTORY ${folder})
  foreach(program ${ARGN})
    get_filename_component(name ${program} NAME_WE)
    set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/programs/${name}.cu)
    add_custom_command(
      OUTPUT ${folder}/${name}.cubin
      COMMAND ${WARPWRIGHT_NVCC} -cubin -arch=${target} -std=c++17 ${source} -o
              ${folder}/${name}.cubin
      DEPENDS ${source} ${program_headers})
    target_sources(test_emulator PRIVATE ${folder}/${name}.cubin)
  endforeach()
endfunction()

set(cubin_folder ${CMAKE_CURRENT_BINARY_DIR}/programs)
file(GLOB programs CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/programs/*.cu)
compile_programs(sm_90a ${cubin_folder} ${programs})

# The programs that need nothing of Hopper's also run as each other chip.
file(GLOB chip_records CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/asm/isa/tables/*.toml)
list(FILTER chip_records EXCLUDE REGEX "sm_90\\.toml$")
foreach(record ${chip_records})
  get_filename_component(chip ${record} NAME_WE)
  compile_programs(${chip} ${cubin_folder}/${chip} arithmetic control cooperation intrinsics language)
  add_test(NAME emulator_${chip}
           COMMAND test_emulator --gtest_filter=Program.*:OnEveryChip.*:Intrinsics.*)
  set_tests_properties(emulator_${chip} PROPERTIES ENVIRONMENT WARPWRIGHT_CHIP=${chip})
endforeach()
target_link_libraries(test_emulator PRIVATE ww_asm ww_runtime)

add_executable(
  record_silicon ${PROJECT_SOURCE_DIR}/build_tools/record_silicon/main.cpp
                 ${CMAKE_CURRENT_LIST_DIR}/silicon/probe.cpp ${CMAKE_CURRENT_LIST_DIR}/silicon/inputs.cpp)
warpwright_use_project_settings(record_silicon)
target_link_libraries(record_silicon PRIVATE ww_emulator ww_asm ww_runtime)
