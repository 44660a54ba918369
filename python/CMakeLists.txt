# The Python package. <build>/python holds it as a wheel would, so PYTHONPATH may name that folder.
# Its folder is a small install prefix, and `--component python` installs it.

if(NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE ${WARPWRIGHT_PYTHON})
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_DIR)
  message(STATUS "Leaving out the Python package: ${Python_EXECUTABLE} has no nanobind")
  return()
endif()
option(WARPWRIGHT_STABLE_ABI "Build the module for Python 3.12 and every later one" OFF)
if(WARPWRIGHT_STABLE_ABI)
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
  set(abi STABLE_ABI)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/warpwright)

# The module reaches the runtime through the C API alone, but opens the driver for itself.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp native/torch/*.cpp)
nanobind_add_module(warpwright_python ${abi} NOMINSIZE NB_SUPPRESS_WARNINGS
                    ${sources} ../lib/driver.cpp ../lib/shared_object.cpp)
warpwright_use_project_settings(warpwright_python)
target_compile_definitions(warpwright_python PRIVATE WW_LIBRARIES_FROM_PROGRAMS="lib")
target_link_libraries(warpwright_python PRIVATE warpwright ww_driver_table ${CMAKE_DL_LIBS})
set_target_properties(warpwright_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/lib)
# A RUNPATH would hide the interpreter's own search path. In a conda environment we would then load
# the system's libstdc++, which may be too old for a PyTorch that is imported later.
target_link_options(warpwright_python PRIVATE LINKER:--disable-new-dtags)
set(companions warpwright_emulator warpwright_fusion)
add_dependencies(warpwright_python warpwright_command ${companions} warpwright_stand_ins)

file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} warpwright/*)
list(FILTER entries EXCLUDE REGEX __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
file(CREATE_LINK ../../${CMAKE_INSTALL_LIBDIR} ${package}/lib SYMBOLIC)
file(CREATE_LINK ../../share ${package}/share SYMBOLIC)

# A wheel holds no links, so the library goes in once, under its soname.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS warpwright_python DESTINATION warpwright ${in_wheel})
install(TARGETS warpwright_command DESTINATION warpwright/bin ${in_wheel})
install(TARGETS ${companions} DESTINATION warpwright/lib ${in_wheel})
install(TARGETS warpwright_cuda warpwright_cudart warpwright_compare
        DESTINATION warpwright/lib/warpwright ${in_wheel})
install(PROGRAMS $<TARGET_FILE:warpwright> RENAME $<TARGET_SONAME_FILE_NAME:warpwright>
        DESTINATION warpwright/lib ${in_wheel})
install(DIRECTORY ../generator/expand DESTINATION warpwright/share/warpwright/generator ${in_wheel}
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../asm/isa/tables DESTINATION warpwright/share/warpwright/asm/isa ${in_wheel}
        FILES_MATCHING PATTERN *.toml)
install(DIRECTORY ../benchmarks/shapes DESTINATION warpwright/share/warpwright/benchmarks ${in_wheel})
install(DIRECTORY ../sass_templates ../tuning DESTINATION warpwright/share/warpwright ${in_wheel}
        PATTERN __pycache__ EXCLUDE)
