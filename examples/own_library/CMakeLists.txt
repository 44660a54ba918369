# Builds a library of just the kernels in spec.toml, one of them from a family of its own.
#   cmake -B build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build && build/choose
cmake_minimum_required(VERSION 3.21)
project(own_library LANGUAGES CXX)

find_package(warpwright 0.1 REQUIRED)

warpwright_add_library(mykernels SPEC spec.toml ARCHITECTURES sm_80 sm_90a)

add_executable(choose choose.cpp)
target_compile_features(choose PRIVATE cxx_std_17)
target_link_libraries(choose PRIVATE mykernels)
