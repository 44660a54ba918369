# Links the installed library. It needs a C compiler, and neither Python nor the CUDA Toolkit.
#   cmake -B build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build && build/decode
cmake_minimum_required(VERSION 3.21)
project(decode LANGUAGES C)

find_package(warpwright 0.2 REQUIRED)

add_executable(decode decode.c model.c)
target_link_libraries(decode PRIVATE warpwright::warpwright m)
