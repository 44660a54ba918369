# Links the installed library. It needs a C compiler, and neither Python nor the CUDA Toolkit.
#   cmake -B build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build && build/multiply
cmake_minimum_required(VERSION 3.21)
project(prebuilt LANGUAGES C)

find_package(warpwright 0.1 REQUIRED)

add_executable(multiply multiply.c)
target_link_libraries(multiply PRIVATE warpwright::warpwright)

# On the emulator, this one needs <prefix>/lib in LD_LIBRARY_PATH.
add_executable(multiply_static multiply.c)
target_link_libraries(multiply_static PRIVATE warpwright::static)
