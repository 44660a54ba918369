find_library(MD_LIBRARY NAMES libmd.a md REQUIRED)
warpwright_component(support support Threads::Threads ${MD_LIBRARY})

# The command must run where fmt is not installed, and Debian ships no static fmt. Compiling its
# implementation once (fmt_implementation.cpp) is far quicker to build than the header-only mode.
if(fmt_VERSION VERSION_GREATER_EQUAL 9 AND fmt_VERSION VERSION_LESS 10)
  get_target_property(fmt_includes fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(ww_support SYSTEM PUBLIC ${fmt_includes})
else()
  target_link_libraries(ww_support PUBLIC fmt::fmt-header-only)
endif()
