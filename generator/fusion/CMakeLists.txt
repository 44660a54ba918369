# libwarpwright_fusion.so: the expression compiler, with LLVM and libdevice inside it. The runtime and
# the generator open it when they need it, so nothing else links LLVM.

find_program(WARPWRIGHT_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config
             DOC "llvm-config of LLVM 19 or later, with static libraries and the NVPTX target")
function(warpwright_ask_llvm result)
  execute_process(COMMAND ${WARPWRIGHT_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()
set(llvm_version 0)
if(WARPWRIGHT_LLVM_CONFIG)
  warpwright_ask_llvm(llvm_version --version)
endif()
if(llvm_version VERSION_GREATER_EQUAL 19)
  warpwright_ask_llvm(llvm_headers --includedir)
  warpwright_ask_llvm(llvm_libraries --link-static --libfiles nvptxcodegen irreader linker passes)
  add_custom_target(ww_llvm)
else()
  # The quickstart needs no LLVM, so only building this library fails. The next run searches again.
  unset(WARPWRIGHT_LLVM_CONFIG CACHE)
  set(remedy "run build_tools/setup, or set WARPWRIGHT_LLVM_CONFIG to its llvm-config")
  message(STATUS "LLVM 19 or later was not found, so only the quickstart can be built: ${remedy}")
  add_custom_target(ww_llvm
    COMMAND ${CMAKE_COMMAND} -E echo "error: LLVM 19 or later was not found: ${remedy}"
    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
endif()

find_file(WARPWRIGHT_LIBDEVICE libdevice.10.bc HINTS ${CUDAToolkit_BIN_DIR}/../nvvm/libdevice REQUIRED)
file(SHA1 ${WARPWRIGHT_LIBDEVICE} libdevice_hash)
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(warpwright_fusion SHARED ${sources}
            ${PROJECT_SOURCE_DIR}/lib/fusion/form.cpp ${PROJECT_SOURCE_DIR}/lib/fusion/scalar_limits.cpp
            ${PROJECT_SOURCE_DIR}/lib/fusion/signature.cpp)
warpwright_use_project_settings(warpwright_fusion)
add_dependencies(warpwright_fusion ww_llvm)
# Writing IR is a small part of compiling a kernel, and the optimiser is slow on so many strings.
target_compile_options(warpwright_fusion PRIVATE -Og)
target_link_libraries(warpwright_fusion PRIVATE ww_support ww_driver_table ${llvm_libraries}
                      ${ZLIB_LIBRARY} ${ZSTD_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(warpwright_fusion PRIVATE LINKER:--gc-sections LINKER:--no-undefined
                    LINKER:--as-needed LINKER:--strip-all
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(warpwright_fusion SYSTEM PRIVATE ${llvm_headers})
set_source_files_properties(backend/nvptx.cpp PROPERTIES COMPILE_DEFINITIONS
  "WW_LIBDEVICE=\"${WARPWRIGHT_LIBDEVICE}\";WW_LIBDEVICE_HASH=\"${libdevice_hash}\"")
