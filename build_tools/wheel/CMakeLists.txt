# Packs a finished build as a wheel, compiling nothing:
#
#   pip wheel . --no-deps -C cmake.source-dir=build_tools/wheel -C cmake.define.BUILD=$PWD/build

cmake_minimum_required(VERSION 3.25)
project(warpwright_wheel LANGUAGES NONE)

set(BUILD "" CACHE PATH "A build folder that was configured with the same Python")
# Configuring already makes the package's folder, so only the module shows that it has been built.
file(GLOB module ${BUILD}/python/warpwright/_native*.so)
if(NOT module)
  message(FATAL_ERROR "BUILD is '${BUILD}', but that has not built the Python package. Run:\n"
                      " cmake --build ${BUILD} --target warpwright_python")
endif()
add_custom_target(warpwright_python)
install(SCRIPT ${BUILD}/python/cmake_install.cmake COMPONENT python)
# A release gathers the licences of the libraries that it links.
install(DIRECTORY ${BUILD}/licenses DESTINATION warpwright/share/doc COMPONENT python OPTIONAL)
