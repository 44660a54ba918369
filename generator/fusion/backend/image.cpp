#include "generator/fusion/backend/image.hpp"

#include <cuda.h>

#include "generator/fusion/backend/nvptx.hpp"
#include "lib/fusion/compiler_entry.hpp"
#include "lib/shared_object.hpp"
#include "lib/status.hpp"
#include "support/cache.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/process.hpp"

namespace warpwright::fusion {
namespace {

// The runtime has opened the driver already. Its linker is needed only here, and so is not in the
// runtime's table.
template <typename Function>
Function driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr ? runtime::find_symbol<Function>(library, name) : nullptr;
}

int driver_version() {
  int version = 0;
  const auto get = driver_function<decltype(&cuDriverGetVersion)>("cuDriverGetVersion");
  return get != nullptr && get(&version) == CUDA_SUCCESS ? version : 0;
}

// For the current context's device. Empty on failure.
std::string assemble_by_driver(std::string ptx) {
  const auto create = driver_function<decltype(&cuLinkCreate)>("cuLinkCreate_v2");
  const auto add = driver_function<decltype(&cuLinkAddData)>("cuLinkAddData_v2");
  const auto complete = driver_function<decltype(&cuLinkComplete)>("cuLinkComplete");
  const auto destroy = driver_function<decltype(&cuLinkDestroy)>("cuLinkDestroy");
  CUlinkState link = nullptr;
  if (create == nullptr || add == nullptr || complete == nullptr || destroy == nullptr ||
      create(0, nullptr, nullptr, &link) != CUDA_SUCCESS) {
    return "";
  }
  void* cubin = nullptr;
  std::size_t bytes = 0;
  const bool linked = add(link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "expression", 0,
                          nullptr, nullptr) == CUDA_SUCCESS &&
                      complete(link, &cubin, &bytes) == CUDA_SUCCESS;
  std::string image = linked ? std::string(static_cast<const char*>(cubin), bytes) : "";
  destroy(link);
  return image;
}

std::string assemble_by_ptxas(const std::string& ptx) {
  const auto ptxas = find_program("ptxas");
  if (!ptxas) {
    runtime::fail(WW_ERROR_UNSUPPORTED, "on the emulator, a new expression needs ptxas from the ",
                  "CUDA Toolkit, which is in neither PATH, CUDA_HOME nor /usr/local/cuda");
  }
  const TemporaryFolder folder;
  write_file(folder / "kernel.ptx", ptx);
  const ProcessResult result = run_process(
      {*ptxas, "--gpu-name=sm_90", folder / "kernel.ptx", "-o", folder / "kernel.cubin"});
  if (result.status != 0) runtime::fail(WW_ERROR_INTERNAL, "ptxas failed: ", result.errors);
  const auto cubin = read_bytes(folder / "kernel.cubin");
  return {cubin.begin(), cubin.end()};
}

}  // namespace

std::string compile_to_image(const std::string& module, const std::string& target) {
  const bool is_emulator = target == emulator_target;
  const Cache cache(Cache::default_folder());
  const std::string key = content_hash(
      {backend_version(), target, std::to_string(is_emulator ? 0 : driver_version()), module});
  if (auto cached = cache.find(key)) return std::move(cached->cubin);
  std::string ptx = compile_to_ptx(module);
  std::string cubin = is_emulator ? assemble_by_ptxas(ptx) : assemble_by_driver(ptx);
  // Loading the PTX either works all the same, or gives the driver's own reason why not.
  if (cubin.empty()) return ptx;
  cache.store(key, {cubin, ""});
  return cubin;
}

}  // namespace warpwright::fusion
