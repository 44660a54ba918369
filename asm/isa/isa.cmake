# Puts the text of each instruction table into ww_isa, so that the assembler needs no data files.
file(GLOB tables CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/tables/*.isa)
list(SORT tables COMPARE NATURAL)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tables})

set(entries "")
foreach(table IN LISTS tables)
  get_filename_component(target ${table} NAME_WE)
  file(READ ${table} text)
  string(LENGTH "${text}" length)
  string(APPEND entries "      {\"${target}\", {R\"table(${text})table\", ${length}}},\n")
endforeach()

file(CONFIGURE OUTPUT embedded_tables.cpp @ONLY CONTENT [[
#include "asm/isa/table.hpp"

std::span<const warpwright::sass::EmbeddedTable> warpwright::sass::embedded_tables() {
  static constexpr EmbeddedTable tables[] = {
@entries@  };
  return tables;
}
]])
target_sources(ww_isa PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_tables.cpp)

add_executable(isa_round_trip EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/build_tools/probe_isa/round_trip.cpp)
target_link_libraries(isa_round_trip PRIVATE ww_isa)

find_package(CUDAToolkit REQUIRED)
target_link_libraries(test_isa PRIVATE ww_syntax ww_cubin)
target_compile_definitions(test_isa PRIVATE WW_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
