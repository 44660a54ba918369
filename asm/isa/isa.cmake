# Puts the text of tables/*.<extension> into ww_isa, so that the assembler needs no data files.
function(warpwright_embed_tables name extension)
  file(GLOB files CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tables/*.${extension})
  list(SORT files COMPARE NATURAL)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})

  set(entries "")
  foreach(file IN LISTS files)
    get_filename_component(stem ${file} NAME_WE)
    file(READ ${file} text)
    string(LENGTH "${text}" length)
    string(APPEND entries "      {\"${stem}\", {R\"table(${text})table\", ${length}}},\n")
  endforeach()

  file(CONFIGURE OUTPUT ${name}.cpp @ONLY CONTENT [[
#include "asm/isa/embedded.hpp"

std::span<const warpwright::sass::EmbeddedFile> warpwright::sass::@name@() {
  static constexpr EmbeddedFile files[] = {
@entries@  };
  return files;
}
]])
  target_sources(ww_isa PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
endfunction()

warpwright_embed_tables(embedded_instruction_tables isa)
warpwright_embed_tables(embedded_chip_records toml)
warpwright_embed_tables(embedded_timing_tables timing)

add_executable(isa_round_trip EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/build_tools/probe_isa/round_trip.cpp)
target_link_libraries(isa_round_trip PRIVATE ww_isa)

find_package(CUDAToolkit REQUIRED)
target_link_libraries(test_isa PRIVATE ww_syntax ww_cubin)
target_compile_definitions(test_isa PRIVATE WW_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
