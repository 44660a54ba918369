# libwarpwright: the runtime together with the kernels of sass_templates/default.toml, and the
# prebuilt operations on tensors.

set(WARPWRIGHT_ARCHITECTURES "" CACHE STRING
    "GPUs that the default library is for, such as sm_80;sm_90a;ptx. Empty for all.")

# The depfile lists what was read; these catch a family or a tuning file that is new.
file(GLOB listed_by_pattern CONFIGURE_DEPENDS
  sass_templates/*/default.toml sass_templates/*/*/default.toml tuning/*.json)
file(CONFIGURE OUTPUT default_inputs.txt CONTENT "${listed_by_pattern}" @ONLY)

set(folder ${PROJECT_BINARY_DIR}/default_library)
warpwright_generate(ww_default ${folder}
  SPEC sass_templates/default.toml
  ARCHITECTURES ${WARPWRIGHT_ARCHITECTURES}
  DEPENDS ${PROJECT_BINARY_DIR}/default_inputs.txt)

set(operations ${PROJECT_BINARY_DIR}/default_operations)
warpwright_generate(warpwright_operations ${operations}
  SPEC lib/default/operations.toml
  ARCHITECTURES ${WARPWRIGHT_ARCHITECTURES})
add_library(ww_operations OBJECT ${operations}/warpwright_operations.c lib/default/operations.cc)
warpwright_use_project_settings(ww_operations)
set_source_files_properties(${operations}/warpwright_operations.c PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(ww_operations PRIVATE ${operations})
target_link_libraries(ww_operations PRIVATE ww_driver_table)
add_dependencies(ww_operations warpwright_operations_kernels)

set(sources ${folder}/ww_default.c ${PROJECT_SOURCE_DIR}/lib/default/create.c
            $<TARGET_OBJECTS:ww_operations>)
warpwright_add_runtime(warpwright SHARED warpwright ${sources})
warpwright_add_runtime(warpwright_static STATIC warpwright ${sources})
add_dependencies(warpwright ww_default_kernels)
add_dependencies(warpwright_static ww_default_kernels)
