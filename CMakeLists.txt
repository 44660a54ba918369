cmake_minimum_required(VERSION 3.25)
project(warpwright VERSION 0.2.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build folder is laid out like an install prefix, so the command finds its parts in both.
include(GNUInstallDirs)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(GTest REQUIRED)
find_package(Threads REQUIRED)
# The command and the scripts take the toolkit from CUDA_HOME, which CMake itself ignores.
if(NOT DEFINED CUDAToolkit_ROOT AND NOT DEFINED ENV{CUDAToolkit_ROOT} AND EXISTS "$ENV{CUDA_HOME}")
  set(CUDAToolkit_ROOT $ENV{CUDA_HOME})
endif()
find_package(CUDAToolkit REQUIRED)
if(SKBUILD)
  set(WARPWRIGHT_PYTHON ${Python_EXECUTABLE})
endif()
find_program(WARPWRIGHT_PYTHON python3 HINTS ${PROJECT_BINARY_DIR}/venv/bin REQUIRED
             DOC "Python 3.11 or later, with the packages of build_tools/requirements.txt")
enable_testing()

include(build_tools/cmake/precompiled_headers.cmake)
include(build_tools/cmake/components.cmake)
include(build_tools/cmake/warpwright_add_library.cmake)
include(build_tools/cmake/warpwright_add_test.cmake)
install(CODE [[
  if(NOT EXISTS "$<TARGET_FILE:warpwright>")
    message(FATAL_ERROR "Warpwright has not been built yet; run build_tools/build")
  endif()]])
foreach(folder support asm lib emulator stand_in generator harness cli)
  add_subdirectory(${folder})
endforeach()

include(build_tools/cmake/default_library.cmake)
add_subdirectory(python)
add_subdirectory(build_tools/first_program EXCLUDE_FROM_ALL)
include(build_tools/cmake/install.cmake)
include(build_tools/cmake/python_tests.cmake)
include(tests/fuzz/fuzz.cmake)
