# cmake --install. Every path in the prefix is relative, so it can be moved.

include(CMakePackageConfigHelpers)

set_target_properties(warpwright_static PROPERTIES EXPORT_NAME static)
set_target_properties(warpwright_core PROPERTIES EXPORT_NAME core)
set_target_properties(warpwright_core_static PROPERTIES EXPORT_NAME core_static)

# The same names as find_package gives, for projects that add this one as a subdirectory.
add_library(warpwright::warpwright ALIAS warpwright)
add_library(warpwright::static ALIAS warpwright_static)
add_library(warpwright::core ALIAS warpwright_core)
add_library(warpwright::core_static ALIAS warpwright_core_static)

set(exported warpwright warpwright_static warpwright_core warpwright_core_static warpwright_command)
set(opened_at_run_time warpwright_emulator warpwright_fusion)
add_custom_target(warpwright_installable)
add_dependencies(warpwright_installable ${exported} ${opened_at_run_time} warpwright_stand_ins)

install(TARGETS ${exported} EXPORT warpwright)
install(TARGETS ${opened_at_run_time})
install(DIRECTORY lib/include/ TYPE INCLUDE)
install(DIRECTORY generator/expand DESTINATION share/warpwright/generator PATTERN __pycache__ EXCLUDE)
install(DIRECTORY asm/isa/tables DESTINATION share/warpwright/asm/isa FILES_MATCHING PATTERN *.toml)
install(DIRECTORY sass_templates DESTINATION share/warpwright PATTERN __pycache__ EXCLUDE)
install(DIRECTORY benchmarks/shapes DESTINATION share/warpwright/benchmarks)
install(DIRECTORY tuning DESTINATION share/warpwright OPTIONAL)
install(FILES LICENSE TYPE DOC)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/warpwright)
install(EXPORT warpwright NAMESPACE warpwright:: FILE warpwright-targets.cmake DESTINATION ${package})
write_basic_package_version_file(warpwright-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES build_tools/cmake/warpwright-config.cmake
              build_tools/cmake/warpwright_add_library.cmake
              build_tools/cmake/warpwright_add_test.cmake
              ${PROJECT_BINARY_DIR}/warpwright-config-version.cmake
        DESTINATION ${package})

function(warpwright_install_pkg_config name library description)
  file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  configure_file(build_tools/cmake/warpwright.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
warpwright_install_pkg_config(warpwright warpwright "Fast matrix products on NVIDIA GPUs")
warpwright_install_pkg_config(warpwright-core warpwright_core "Warpwright's runtime, without kernels")
