# find_package(warpwright) gives these targets, and warpwright_add_library and warpwright_add_test:
#   warpwright::warpwright, warpwright::static   the runtime with the default kernels
#   warpwright::core, warpwright::core_static    the runtime alone
#   warpwright::command                          the warpwright program

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(warpwright_FOUND FALSE)
  set(warpwright_NOT_FOUND_MESSAGE "Warpwright needs CMake 3.21 or later")
  return()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/warpwright-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/warpwright_add_library.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/warpwright_add_test.cmake)
cmake_policy(POP)
