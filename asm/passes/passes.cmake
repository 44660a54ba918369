# Puts the timing table into ww_passes, so that the assembler needs no data files.
set(table ${CMAKE_CURRENT_LIST_DIR}/sm_90.timing)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} text)
file(CONFIGURE OUTPUT embedded_timing.cpp @ONLY CONTENT [[
#include "asm/passes/timing.hpp"

std::string_view warpwright::sass::sm_90_timing_table() { return R"table(@text@)table"; }
]])
target_sources(ww_passes PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_timing.cpp)

add_executable(derive_timing EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/build_tools/derive_timing.cpp)
warpwright_use_project_settings(derive_timing)
target_link_libraries(derive_timing PRIVATE ww_asm)
