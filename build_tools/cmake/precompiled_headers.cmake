# Two precompiled headers, which the project's targets share: one for the product and one for the
# tests. They hold none of our own headers, so no edit invalidates them. The lint compiles without
# them, and so finds a missing #include.

set(standard_headers algorithm array atomic bit charconv chrono cmath cstdint cstring deque
    filesystem fstream functional list map memory mutex numeric optional random set span sstream
    stdexcept string string_view thread unordered_map unordered_set variant vector)
list(TRANSFORM standard_headers REPLACE ".+" "<\\0>")
file(CONFIGURE OUTPUT empty.cpp CONTENT "")

add_library(ww_product_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
target_precompile_headers(ww_product_headers PRIVATE ${standard_headers})

add_library(ww_test_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
target_precompile_headers(ww_test_headers PRIVATE ${standard_headers} <gmock/gmock.h>)
target_compile_options(ww_test_headers PRIVATE -O0)
target_link_libraries(ww_test_headers PRIVATE GTest::gmock)

# GCC takes a header only where the code model is the one it was compiled for, so programs are
# compiled as libraries are.
function(warpwright_use_headers target headers)
  target_precompile_headers(${target} REUSE_FROM ${headers})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()
