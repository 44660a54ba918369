# Helpers for the project's own targets. Every source file in a component's folder belongs to it.

# warpwright_use_project_settings(<target> [TEST])
function(warpwright_use_project_settings target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  if(ARGN STREQUAL "TEST")
    target_compile_options(${target} PRIVATE -O0) # Compiling the tests outweighs running them.
    target_compile_definitions(${target} PRIVATE WW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    warpwright_use_headers(${target} ww_test_headers)
  else()
    warpwright_use_headers(${target} ww_product_headers)
  endif()
endfunction()

# warpwright_component(<name> <folder> [libraries...]) builds <folder> into the static library
# ww_<name>, and tests/<folder>/**/*_test.cpp, with the sources beside them, into test_<name>.
function(warpwright_component name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(ww_${name} STATIC ${sources})
  warpwright_use_project_settings(ww_${name})
  target_link_libraries(ww_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY WARPWRIGHT_COMPONENTS ww_${name})

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
  if(tests)
    add_executable(test_${name} ${tests})
    warpwright_use_project_settings(test_${name} TEST)
    target_link_libraries(test_${name} PRIVATE ww_${name} GTest::gmock GTest::gtest_main)
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endfunction()
