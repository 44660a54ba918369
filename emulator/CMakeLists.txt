warpwright_component(emulator emulator ww_cubin ww_passes ww_driver_table)
target_link_libraries(ww_emulator PRIVATE nlohmann_json::nlohmann_json)
# Results must not depend on whether the host fuses a multiplication with an addition.
target_compile_options(ww_emulator PRIVATE -ffp-contract=off)

# What the runtime opens for WARPWRIGHT_DEVICE=emulator. It exports one function.
add_library(warpwright_emulator SHARED driver/entry.cpp)
warpwright_use_project_settings(warpwright_emulator)
target_link_libraries(warpwright_emulator PRIVATE ww_emulator)
target_link_options(warpwright_emulator PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)

include(${PROJECT_SOURCE_DIR}/tests/emulator/tests.cmake)
