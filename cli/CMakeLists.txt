find_library(BOOST_OPTIONS_LIBRARY NAMES libboost_program_options.a boost_program_options REQUIRED)

# Verbs register themselves, so they are compiled into the program: a linker would drop them from
# an archive.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(warpwright_command ${sources})
set_target_properties(warpwright_command PROPERTIES OUTPUT_NAME warpwright EXPORT_NAME command)
add_executable(warpwright::command ALIAS warpwright_command)
warpwright_use_project_settings(warpwright_command)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS WW_VERSION="${PROJECT_VERSION}")
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(stand_ins.cpp PROPERTIES
  COMPILE_DEFINITIONS WW_LIBRARIES_FROM_PROGRAMS="${libraries}")

get_property(components GLOBAL PROPERTY WARPWRIGHT_COMPONENTS)
target_link_libraries(warpwright_command PRIVATE ${components} ${BOOST_OPTIONS_LIBRARY})
add_dependencies(warpwright_command warpwright_fusion) # `generate` and `bench` open it.
