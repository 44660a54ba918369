find_package(CUDAToolkit REQUIRED)
find_program(WARPWRIGHT_NVCC nvcc HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)
find_program(WARPWRIGHT_BIN2C bin2c HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)

# The harness's own kernels are embedded as cubins, which the emulator needs, and as PTX for later GPUs.
add_custom_command(
  OUTPUT kernels.c
  COMMAND ${WARPWRIGHT_NVCC} -fatbin --no-compress -std=c++20 --expt-relaxed-constexpr
          -arch=compute_80 -code=sm_80,sm_90,sm_100,sm_120,compute_80
          -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/lib/include -MD -MF kernels.d
          -MT kernels.c ${CMAKE_CURRENT_SOURCE_DIR}/oracle/kernels.cu -o kernels.fatbin
  COMMAND ${WARPWRIGHT_BIN2C} --const --type longlong --name warpwright_harness_kernels
          kernels.fatbin > kernels.c
  DEPENDS oracle/kernels.cu
  DEPFILE kernels.d)
add_library(ww_harness_kernels STATIC kernels.c)

warpwright_component(harness harness ww_harness_kernels ww_support ww_isa ww_runtime
                     nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
find_library(ICU_LIBRARY NAMES libicuuc.a icuuc REQUIRED)
target_link_libraries(ww_harness PUBLIC ${ICU_LIBRARY})

# The command carries its race with torch.compile as a string.
set(script ${CMAKE_CURRENT_SOURCE_DIR}/fusion/torch_race.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
file(READ ${script} text)
file(CONFIGURE OUTPUT torch_race.py.inc CONTENT "R\"script(@text@)script\"" @ONLY)
set_source_files_properties(fusion/torch_race.cpp PROPERTIES
                            INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

add_executable(epilogue_cost ${PROJECT_SOURCE_DIR}/benchmarks/epilogue_cost.cpp)
warpwright_use_project_settings(epilogue_cost)
target_link_libraries(epilogue_cost PRIVATE ww_harness)

include(${PROJECT_SOURCE_DIR}/tests/rig/tests.cmake)
