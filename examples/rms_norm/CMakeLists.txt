cmake_minimum_required(VERSION 3.21)
project(rms_norm LANGUAGES C)

find_package(warpwright 0.2 REQUIRED)
warpwright_add_library(norms SPEC spec.toml)

add_executable(normalize normalize.c)
target_link_libraries(normalize PRIVATE norms)
