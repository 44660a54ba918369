# The runtime's tests pack a toy library, whose kernels nvcc compiles here, and run it emulated.
find_program(WARPWRIGHT_NVCC nvcc HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)
set(toy_cubin ${CMAKE_CURRENT_BINARY_DIR}/toy.cubin)
add_custom_command(
  OUTPUT ${toy_cubin}
  COMMAND ${WARPWRIGHT_NVCC} -cubin -arch=sm_90a ${CMAKE_CURRENT_LIST_DIR}/toy/kernels.cu -o ${toy_cubin}
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/toy/kernels.cu)
target_sources(test_runtime PRIVATE ${toy_cubin})
target_compile_definitions(test_runtime PRIVATE WW_TOY_CUBIN="${toy_cubin}")
target_link_libraries(test_runtime PRIVATE ww_pack ww_emulator)
