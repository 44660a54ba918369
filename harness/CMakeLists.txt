find_package(CUDAToolkit REQUIRED)
find_program(WARPWRIGHT_PTXAS ptxas HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)

# The oracle's kernels are embedded twice: as a cubin, which the emulator needs and Hopper loads at
# once, and as PTX for other GPUs.
set(ptx "")
foreach(part elements fill views multiply pool finish compare)
  set(file ${CMAKE_CURRENT_SOURCE_DIR}/oracle/kernels/${part}.ptx)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(APPEND ptx "${text}")
endforeach()
set(oracle ${CMAKE_CURRENT_BINARY_DIR}/oracle)
file(CONFIGURE OUTPUT ${oracle}.ptx CONTENT "${ptx}" @ONLY)
add_custom_command(
  OUTPUT ${oracle}.cubin
  COMMAND ${WARPWRIGHT_PTXAS} -arch=sm_90 ${oracle}.ptx -o ${oracle}.cubin
  DEPENDS ${oracle}.ptx)

warpwright_component(harness harness ww_support ww_runtime nlohmann_json::nlohmann_json
                     ${CMAKE_DL_LIBS})
find_library(ICU_LIBRARY NAMES libicuuc.a icuuc REQUIRED)
target_link_libraries(ww_harness PUBLIC ${ICU_LIBRARY})
target_sources(ww_harness PRIVATE ${oracle}.cubin)
file(SHA1 ${oracle}.ptx oracle_hash) # Compiler caches cannot see what the assembler includes.
set_source_files_properties(
  oracle/device_oracle.cpp
  PROPERTIES OBJECT_DEPENDS ${oracle}.cubin
             COMPILE_DEFINITIONS "WW_ORACLE=\"${oracle}\";WW_ORACLE_HASH=\"${oracle_hash}\"")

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
