#include "lib/shared_object.hpp"

#include <link.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

std::string own_folder() {
  Dl_info info;
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&open_companion), &info, reinterpret_cast<void**>(&map),
          RTLD_DL_LINKMAP);
  const bool in_program = map == nullptr || map->l_name[0] == '\0';
  const std::unique_ptr<char, decltype(&std::free)> resolved(
      realpath(in_program ? "/proc/self/exe" : map->l_name, nullptr), std::free);
  const std::string path = resolved ? resolved.get() : "";
  return path.substr(0, path.rfind('/'));
}

}  // namespace

void* open_companion(const std::string& file_name, ww_status failure) {
  const std::string folder = own_folder();
  std::string path = file_name;
  for (const char* relative : {"/", "/" WW_LIBRARIES_FROM_PROGRAMS "/", "/../lib/"}) {
    const std::string candidate = concat(folder, relative, file_name);
    if (access(candidate.c_str(), R_OK) == 0) {
      path = candidate;
      break;
    }
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(failure, "could not open ", dlerror(), "; it comes with Warpwright, and belongs in ",
         folder, ", in ../lib from there, or in LD_LIBRARY_PATH");
  }
  return library;
}

}  // namespace warpwright::runtime
