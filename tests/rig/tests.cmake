# Tests of the shipped kernels. Each runs on the emulator and on a GPU; a missing GPU is a skip.

add_library(ww_test_rig OBJECT ${CMAKE_CURRENT_LIST_DIR}/rig.cpp)
warpwright_use_project_settings(ww_test_rig TEST)
target_link_libraries(ww_test_rig PUBLIC ww_harness GTest::gtest)

# A program of the tests in the caller's folder.
function(warpwright_kernel_tests name)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
  add_executable(${name} ${sources})
  warpwright_use_project_settings(${name} TEST)
  target_link_libraries(${name} PRIVATE ww_test_rig)
endfunction()

# With few SMs, small problems already have several waves.
function(warpwright_emulator_test name sm_count)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "WARPWRIGHT_DEVICE=emulator;WARPWRIGHT_EMULATOR_SMS=${sm_count}"
    LABELS emulator)
endfunction()

function(warpwright_gpu_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT WARPWRIGHT_DEVICE=gpu SKIP_RETURN_CODE 3 RESOURCE_LOCK gpu LABELS gpu)
endfunction()

include(${PROJECT_SOURCE_DIR}/tests/gemm/tests.cmake)
include(${PROJECT_SOURCE_DIR}/tests/conv/tests.cmake)
include(${PROJECT_SOURCE_DIR}/tests/load/tests.cmake)
