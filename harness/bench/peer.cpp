#include "harness/bench/peer.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "support/error.hpp"

namespace warpwright::harness {

void* open_vendor_library(const std::string& name, const std::vector<std::string>& versions) {
  for (const char* folder : {"", "/usr/local/cuda/lib64/", "/usr/local/cuda/lib/"}) {
    for (const std::string& version : versions) {
      const std::string path = fmt::format("{}lib{}.so{}", folder, name, version);
      if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    }
  }
  throw Error(Failure::missing, fmt::format("lib{}.so{} was not found", name, versions.back()),
              {"install it, or add the library's folder to LD_LIBRARY_PATH"});
}

}  // namespace warpwright::harness
