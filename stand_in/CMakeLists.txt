# The libraries that `warpwright emulate` and `compare` put in place of NVIDIA's. They have a folder
# of their own, where ldconfig does not take them for NVIDIA's.

set(driver warpwright_cuda)
set(runtime warpwright_cudart)

# Writes `macro(item)` for each item, into a file that the sources of `target` include.
function(write_list target file macro)
  list(REMOVE_DUPLICATES ARGN)
  list(TRANSFORM ARGN REPLACE ".+" "${macro}(\\0)\n")
  string(JOIN "" text ${ARGN})
  file(CONFIGURE OUTPUT ${target}/${file} CONTENT "${text}")
endfunction()

# Each match of `pattern` in one of the toolkit's headers, as `replacement` gives it.
function(find_in_header result header pattern replacement)
  find_file(path ${header} PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(READ ${path} text)
  string(REGEX MATCHALL "${pattern}" matches "${text}")
  list(TRANSFORM matches REPLACE "${pattern}" "${replacement}")
  set(${result} ${matches} PARENT_SCOPE)
endfunction()

function(exports_of result library)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${library} OUTPUT_VARIABLE text
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T _*cu[A-Za-z0-9_]+" names "${text}")
  list(TRANSFORM names REPLACE " T " "")
  set(${result} ${names} PARENT_SCOPE)
endfunction()

function(answer_to target name)
  set_target_properties(${target} PROPERTIES NO_SONAME ON)
  target_link_options(${target} PRIVATE LINKER:-soname,${name})
endfunction()

# add_stand_in(<target> <folder> <symbol version> <exports...>)
function(add_stand_in target folder version)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${folder}/*.cpp)
  add_library(${target} SHARED ${sources})
  warpwright_use_project_settings(${target})
  write_list(${target} exports.inc WW_EXPORT ${ARGN})
  file(CONFIGURE OUTPUT ${target}/exports.map
       CONTENT "${version} { global: cu*; __cuda*; warpwright_*; local: *; };")
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}
                                                      ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(${target} PRIVATE ww_support)
  target_link_options(${target} PRIVATE LINKER:--no-undefined
                      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}/exports.map)
  # The command chooses the driver underneath, by the folder that it puts in LD_LIBRARY_PATH.
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/warpwright)
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/warpwright)
endfunction()

exports_of(names ${CUDA_cuda_driver_LIBRARY})
add_stand_in(${driver} driver "" ${names})
target_link_libraries(${driver} PRIVATE ww_emulator)
find_in_header(names cuda.h "\n +(CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+) +=" "\\1")
write_list(${driver} errors.inc WW_ERROR ${names})
find_in_header(names cudaTypedefs.h "\\*PFN_(cu[A-Za-z0-9]+)_v([0-9]+)\\)" "\\1, \\2")
write_list(${driver} signatures.inc WW_SIGNATURE ${names})

# It answers to the name of NVIDIA's runtime, which programs also ask of each symbol.
set(runtime_name libcudart.so.${CUDAToolkit_VERSION_MAJOR})
exports_of(names ${CUDA_cudart_LIBRARY})
add_stand_in(${runtime} runtime ${runtime_name} ${names})
answer_to(${runtime} ${runtime_name})
target_link_libraries(${runtime} PRIVATE ${driver})
find_in_header(names driver_types.h "\n +(cudaSuccess|cudaError[A-Za-z0-9]+) +=" "\\1")
write_list(${runtime} errors.inc WW_ERROR ${names})

set(in_streams cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel cuMemAllocAsync
               cuMemAllocFromPoolAsync cuMemFreeAsync)
list(TRANSFORM in_streams APPEND _ptsz OUTPUT_VARIABLE per_thread)
add_stand_in(warpwright_compare compare "" ${in_streams} ${per_thread} cuGetProcAddress
             cuGetProcAddress_v2 cuMemAlloc_v2 cuMemAllocPitch_v2 cuMemAllocManaged cuMemFree_v2
             cuMemAllocHost_v2 cuMemHostAlloc cuMemFreeHost cuMemHostRegister_v2 cuMemHostUnregister
             cuMemMap cuMemUnmap)
# NVIDIA's runtime opens the driver by name, and gets the first loaded library that has that name.
answer_to(warpwright_compare libcuda.so.1)
target_link_libraries(warpwright_compare PRIVATE ${driver} ww_cubin ww_isa nlohmann_json::nlohmann_json)
target_compile_definitions(warpwright_compare PRIVATE WW_INNER_DRIVER="$<TARGET_FILE_NAME:${driver}>")

add_custom_target(warpwright_stand_ins)
add_dependencies(warpwright_stand_ins ${driver} ${runtime} warpwright_compare)
