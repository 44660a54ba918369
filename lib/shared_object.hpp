// Opening the project's other shared libraries at run time.
#pragma once

#include <dlfcn.h>
#include <warpwright/warpwright.h>

#include <string>

namespace warpwright::runtime {

// Looks beside the binary that holds this code, in the library folder of its prefix, and then
// wherever the dynamic loader looks. Throws StatusError with `failure`.
void* open_companion(const std::string& file_name, ww_status failure);

template <typename Function>
Function find_symbol(void* library, const char* name) {
  return reinterpret_cast<Function>(dlsym(library, name));
}

}  // namespace warpwright::runtime
