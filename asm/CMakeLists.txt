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

# tests/asm/fuzz/run configures a build with this option.
option(WARPWRIGHT_FUZZ "Build the libFuzzer programs, which need Clang" OFF)
if(WARPWRIGHT_FUZZ)
  foreach(kind text binary)
    add_executable(fuzz_${kind} ${PROJECT_SOURCE_DIR}/tests/asm/fuzz/fuzzer.cpp)
    target_compile_definitions(fuzz_${kind} PRIVATE WW_FUZZ_TARGET=survive_${kind})
    target_link_libraries(fuzz_${kind} PRIVATE ww_asm -fsanitize=fuzzer)
  endforeach()
endif()
