# The fuzzers, which tests/fuzz/run builds, and the test that replays what they have found.
set(here ${CMAKE_CURRENT_LIST_DIR})

add_executable(test_findings ${here}/findings_test.cpp)
warpwright_use_project_settings(test_findings TEST)
target_link_libraries(test_findings PRIVATE ww_asm ww_emulator ww_harness GTest::gtest_main)
add_test(NAME fuzz/findings COMMAND test_findings)

option(WARPWRIGHT_FUZZ "Build the libFuzzer programs, which need Clang" OFF)
if(NOT WARPWRIGHT_FUZZ)
  return()
endif()

# Sanitized code is slow to compile, so these two take only their part of the runtime and harness.
file(GLOB sources lib/catalog/*.cpp lib/expression/*.cpp lib/operations/*.cpp lib/schema/*.cpp
     lib/selection/*.cpp lib/tuning/tuning_file.cpp lib/device.cpp lib/driver.cpp lib/problem.cpp
     lib/shared_object.cpp)
add_library(fuzzed_runtime STATIC ${sources})
set_source_files_properties(lib/shared_object.cpp PROPERTIES
  COMPILE_DEFINITIONS WW_LIBRARIES_FROM_PROGRAMS=".")
target_include_directories(fuzzed_runtime PRIVATE ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(fuzzed_runtime PUBLIC ww_driver_table nlohmann_json::nlohmann_json)
file(GLOB sources harness/shapes/*.cpp harness/problem.cpp harness/settings.cpp)
add_library(fuzzed_harness STATIC ${sources})
target_link_libraries(fuzzed_harness PUBLIC fuzzed_runtime ww_support ${ICU_LIBRARY})

function(warpwright_fuzzer name library)
  add_executable(fuzz_${name} ${here}/fuzz_${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${library} -fsanitize=fuzzer)
endfunction()
warpwright_fuzzer(sass ww_asm)
warpwright_fuzzer(cubin ww_asm)
target_sources(fuzz_cubin PRIVATE emulator/reports/line_table.cpp)
warpwright_fuzzer(catalog fuzzed_runtime)
warpwright_fuzzer(shapes fuzzed_harness)
