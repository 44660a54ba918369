add_subdirectory(fusion)
add_subdirectory(pack)

# Cached SASS kernels are valid for as long as the assembler's sources and tables stay the same.
file(GLOB_RECURSE assembler_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/asm/*)
set(fingerprint_script ${PROJECT_SOURCE_DIR}/build_tools/cmake/fingerprint.cmake)
add_custom_command(
  OUTPUT assembler_fingerprint.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/asm -DOUTPUT=assembler_fingerprint.cpp
          -P ${fingerprint_script}
  DEPENDS ${assembler_files} ${fingerprint_script}
  VERBATIM)
add_library(ww_assembler_fingerprint STATIC assembler_fingerprint.cpp)

warpwright_component(stages generator/stages ww_asm ww_assembler_fingerprint ww_pack ww_support)

# The command finds these beside itself, in the build folder as in an install prefix.
set(data_folder ${PROJECT_BINARY_DIR}/share/warpwright)
file(MAKE_DIRECTORY ${data_folder}/generator ${data_folder}/asm/isa ${data_folder}/benchmarks)
foreach(folder asm/isa/tables benchmarks/shapes generator/expand sass_templates)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${data_folder}/${folder} SYMBOLIC)
endforeach()
