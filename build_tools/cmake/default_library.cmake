# libwarpwright: the runtime together with the kernels of sass_templates/default.toml.

set(WARPWRIGHT_ARCHITECTURES "" CACHE STRING
    "GPUs that the default library is for, such as sm_80;sm_90a;ptx. Empty for all.")

# The depfile lists what was read; these catch a family or a tuning file that is new.
file(GLOB listed_by_pattern CONFIGURE_DEPENDS sass_templates/*/default.toml tuning/*.json)
file(CONFIGURE OUTPUT default_inputs.txt CONTENT "${listed_by_pattern}" @ONLY)

set(folder ${PROJECT_BINARY_DIR}/default_library)
warpwright_generate(ww_default ${folder}
  SPEC sass_templates/default.toml
  ARCHITECTURES ${WARPWRIGHT_ARCHITECTURES}
  DEPENDS ${PROJECT_BINARY_DIR}/default_inputs.txt)

set(sources ${folder}/ww_default.c ${PROJECT_SOURCE_DIR}/lib/default/create.c)
warpwright_add_runtime(warpwright SHARED warpwright ${sources})
warpwright_add_runtime(warpwright_static STATIC warpwright ${sources})
add_dependencies(warpwright ww_default_kernels)
add_dependencies(warpwright_static ww_default_kernels)
