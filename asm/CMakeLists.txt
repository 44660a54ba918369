warpwright_component(isa asm/isa ww_support)
include(isa/isa.cmake)
warpwright_component(syntax asm/syntax ww_isa)

# Static, so that the command runs on a machine without them.
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
find_library(LZ4_LIBRARY NAMES liblz4.a lz4 REQUIRED)
warpwright_component(cubin asm/cubin ww_isa ${ZSTD_LIBRARY} ${LZ4_LIBRARY})

warpwright_component(passes asm/passes ww_syntax)

# The front door, which needs all of the above.
warpwright_component(asm asm/listing ww_passes ww_cubin)
target_sources(ww_asm PRIVATE assemble.cpp encode.cpp lower.cpp)

add_executable(derive_timing EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/build_tools/derive_timing.cpp)
warpwright_use_project_settings(derive_timing)
target_link_libraries(derive_timing PRIVATE ww_asm)
