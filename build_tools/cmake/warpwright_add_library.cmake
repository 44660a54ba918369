# Generating kernel libraries inside a CMake build. Installed with the package; docs/building.md
# describes the arguments.

# Adds the command that writes <folder>/<name>.{h,c,wwcat}, and the target <name>_kernels for it.
function(warpwright_generate name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "LINEINFO;ONLY_WINNERS" "SPEC" "ARCHITECTURES;FAMILIES;ONLY;TUNING;DEPENDS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${name}: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT arg_SPEC)
    message(FATAL_ERROR "${name}: name a spec, as in SPEC spec.toml")
  endif()

  set(options --name ${name})
  foreach(architecture IN LISTS arg_ARCHITECTURES)
    list(APPEND options --arch ${architecture})
  endforeach()
  foreach(pattern IN LISTS arg_ONLY)
    list(APPEND options --only=${pattern})
  endforeach()
  foreach(path IN LISTS arg_FAMILIES)
    list(APPEND options --families ${path})
  endforeach()
  foreach(path IN LISTS arg_TUNING)
    list(APPEND options --tuning ${path})
  endforeach()
  if(arg_ONLY_WINNERS)
    list(APPEND options --only-winners)
  endif()
  if(arg_LINEINFO)
    list(APPEND options --lineinfo)
  endif()

  # The generator uses the Python and the toolkit that this build has found, if it has looked.
  set(environment "")
  if(WARPWRIGHT_PYTHON)
    list(APPEND environment WARPWRIGHT_PYTHON=${WARPWRIGHT_PYTHON})
  endif()
  if(CUDAToolkit_BIN_DIR)
    list(APPEND environment CUDA_HOME=${CUDAToolkit_BIN_DIR}/..)
  endif()

  # In Warpwright's own build, the command's other parts, such as the emulator, change no kernel.
  set(generator warpwright::command)
  if(TARGET ww_stages)
    set(generator ww_stages ww_pack ww_asm ww_runtime ww_support)
  endif()

  add_custom_command(
    OUTPUT ${folder}/${name}.wwcat ${folder}/${name}.h ${folder}/${name}.c
    COMMAND ${CMAKE_COMMAND} -E env ${environment} $<TARGET_FILE:warpwright::command> generate
            ${arg_SPEC} --output ${folder} --depfile ${folder}.d ${options}
    DEPENDS ${generator} ${arg_DEPENDS}
    DEPFILE ${folder}.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Generating the kernels of ${name}"
    USES_TERMINAL VERBATIM)
  add_custom_target(${name}_kernels DEPENDS ${folder}/${name}.wwcat)

  set_source_files_properties(${folder}/${name}.c PROPERTIES
    COMPILE_OPTIONS "-Wa,-I${folder}" OBJECT_DEPENDS ${folder}/${name}.wwcat)
  if(NOT CMAKE_C_COMPILER_LOADED)
    set_source_files_properties(${folder}/${name}.c PROPERTIES LANGUAGE CXX)
  endif()
endfunction()

# warpwright_add_library(<target> [STATIC|SHARED] SPEC <file> [ARCHITECTURES <sm_90a>...]
#                        [FAMILIES <folder>...] [ONLY <pattern>...] [TUNING <file>...]
#                        [ONLY_WINNERS] [LINEINFO] [RUNTIME <target>])
function(warpwright_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STATIC;SHARED" "RUNTIME" "")
  set(kind "")
  if(arg_STATIC)
    set(kind STATIC)
  elseif(arg_SHARED)
    set(kind SHARED)
  endif()
  if(NOT arg_RUNTIME)
    set(arg_RUNTIME warpwright::core)
  endif()

  string(MAKE_C_IDENTIFIER ${target} name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}_generated)
  warpwright_generate(${name} ${folder} ${arg_UNPARSED_ARGUMENTS})
  add_library(${target} ${kind} ${folder}/${name}.c)
  add_dependencies(${target} ${name}_kernels)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  target_link_libraries(${target} PUBLIC ${arg_RUNTIME})
endfunction()
