# The emulator's tests run CUDA C++ programs, which nvcc compiles here.
find_package(CUDAToolkit REQUIRED)
find_program(WARPWRIGHT_NVCC nvcc HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)

set(cubin_folder ${CMAKE_CURRENT_BINARY_DIR}/programs)
file(MAKE_DIRECTORY ${cubin_folder})
file(GLOB programs CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/programs/*.cu)
file(GLOB program_headers CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/programs/*.hpp)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_custom_command(
    OUTPUT ${cubin_folder}/${name}.cubin
    COMMAND ${WARPWRIGHT_NVCC} -cubin -arch=sm_90a -std=c++17 ${program} -o
            ${cubin_folder}/${name}.cubin
    DEPENDS ${program} ${program_headers})
  target_sources(test_emulator PRIVATE ${cubin_folder}/${name}.cubin)
endforeach()
target_link_libraries(test_emulator PRIVATE ww_asm ww_runtime)

add_executable(
  record_silicon ${PROJECT_SOURCE_DIR}/build_tools/record_silicon/main.cpp
                 ${CMAKE_CURRENT_LIST_DIR}/silicon/probe.cpp ${CMAKE_CURRENT_LIST_DIR}/silicon/inputs.cpp)
warpwright_use_project_settings(record_silicon)
target_link_libraries(record_silicon PRIVATE ww_emulator ww_asm ww_runtime)
