include(GNUInstallDirs)
find_package(CUDAToolkit REQUIRED) # For cuda.h only: the driver is opened at run time.

add_library(ww_driver_table INTERFACE)
target_include_directories(ww_driver_table INTERFACE ${PROJECT_SOURCE_DIR} include)
target_include_directories(ww_driver_table SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

# The runtime with its internals in view, for the project's own tools and tests.
warpwright_component(runtime lib ww_driver_table Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(ww_runtime PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(ww_runtime PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(ww_runtime PRIVATE -ffunction-sections -fdata-sections)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(shared_object.cpp PROPERTIES
  COMPILE_DEFINITIONS WW_LIBRARIES_FROM_PROGRAMS="${libraries}")

# The runtime links none of the assembler, so it gets the few numbers that it needs of each chip.
file(GLOB records CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/asm/isa/tables/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${records})
set(chips "")
foreach(record ${records})
  string(APPEND chips "{")
  foreach(key capability shared_bytes_per_block shared_bytes_per_sm fp32_lanes mma_lanes
              tensor_lanes)
    file(STRINGS ${record} line REGEX "^${key} = ")
    string(REGEX REPLACE "^${key} = ([0-9]+).*" "\\1, " value "${line}")
    string(APPEND chips "${value}")
  endforeach()
  string(APPEND chips "},\n")
endforeach()
file(CONFIGURE OUTPUT chip_records.inc CONTENT "${chips}")
set_source_files_properties(device.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# warpwright_add_runtime(<target> SHARED|STATIC <output name> [sources...]) makes a library for
# users from the runtime's objects: it needs nothing else of ours, and exports only the C API.
function(warpwright_add_runtime target kind output_name)
  set(lib ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${target} ${kind} $<TARGET_OBJECTS:ww_runtime> ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${output_name} LINKER_LANGUAGE CXX)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${lib}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE pthread ${CMAKE_DL_LIBS})
  if(kind STREQUAL "SHARED")
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${lib}/exports.map)
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${lib}/exports.map LINKER:--gc-sections)
  else()
    target_link_libraries(${target} INTERFACE stdc++ m) # For programs written in C.
  endif()
endfunction()

warpwright_add_runtime(warpwright_core SHARED warpwright_core)
warpwright_add_runtime(warpwright_core_static STATIC warpwright_core)

add_executable(runtime_overhead ${PROJECT_SOURCE_DIR}/benchmarks/runtime_overhead.cpp)
warpwright_use_project_settings(runtime_overhead)
target_link_libraries(runtime_overhead PRIVATE ww_runtime)

include(${PROJECT_SOURCE_DIR}/tests/lib/tests.cmake)
