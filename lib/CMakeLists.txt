find_package(CUDAToolkit REQUIRED) # For cuda.h only: the driver is opened at run time.

add_library(ww_driver_table INTERFACE)
target_include_directories(ww_driver_table INTERFACE ${PROJECT_SOURCE_DIR} include)
target_include_directories(ww_driver_table SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
