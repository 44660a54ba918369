#include "lib/driver.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "lib/shared_object.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

// CUDA 12.0 brought libraries and tensor maps. Asking for entry points as of that version keeps
// their signatures fixed, however new the driver is.
constexpr int entries_version = 12000;
constexpr int green_contexts_version = 12040;

// A driver cannot load the fatbins of a later major version of the toolkit than its own.
constexpr int least_major = CUDA_VERSION / 1000;

std::string driver_needed() {
  return concat("this build needs CUDA ", least_major, ".0: install ",
                least_major == 12   ? "release 525 or later"
                : least_major == 13 ? "release 580 or later"
                                    : "a release that has it");
}

void require_version(int version) {
  if (version / 1000 >= least_major) return;
  fail(WW_ERROR_OLD_DRIVER, "the NVIDIA driver is too old: it supports CUDA ", version / 1000, ".",
       version % 1000 / 10, ", and ", driver_needed());
}

Driver load_gpu_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    fail(WW_ERROR_NO_DRIVER, "no NVIDIA driver is installed (", dlerror(),
         "); install one, or set WARPWRIGHT_DEVICE=emulator to run on the CPU");
  }
  const auto get_address = find_symbol<decltype(&cuGetProcAddress)>(library, "cuGetProcAddress_v2");
  const auto get_version =
      find_symbol<decltype(&cuDriverGetVersion)>(library, "cuDriverGetVersion");
  int version = 0;
  if (get_version != nullptr && get_version(&version) == CUDA_ERROR_STUB_LIBRARY) {
    fail(WW_ERROR_NO_DRIVER, "libcuda.so.1 is the toolkit's stub, not a driver; ",
         "take the stubs folder out of LD_LIBRARY_PATH");
  }
  require_version(version);

  Driver driver;
  const auto resolve = [&]<typename Function>(Function& entry, const char* name) {
    const bool is_green = std::string_view(name) == "cuCtxGetDevResource";
    if (is_green && version < green_contexts_version) return;
    void* address = nullptr;
    if (get_address != nullptr) {
      get_address(name, &address, is_green ? green_contexts_version : entries_version,
                  CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    }
    if (address == nullptr) {
      fail(WW_ERROR_OLD_DRIVER, "the NVIDIA driver lacks ", name, "; ", driver_needed());
    }
    entry = reinterpret_cast<Function>(address);
  };
#define WW_RESOLVE(member, function) resolve(driver.member, #function);
  WW_DRIVER_ENTRIES(WW_RESOLVE)
#undef WW_RESOLVE
  initialize(driver);
  return driver;
}

const Driver& load_emulator() {
  void* library = open_companion("libwarpwright_emulator.so", WW_ERROR_NO_DRIVER);
  const auto entry = find_symbol<EmulatorEntry>(library, emulator_entry_name);
  const Driver* driver = entry != nullptr ? entry(sizeof(Driver)) : nullptr;
  if (driver == nullptr) {
    fail(WW_ERROR_NO_DRIVER, "libwarpwright_emulator.so is from another release of Warpwright");
  }
  initialize(*driver);
  return *driver;
}

ww_status status_of(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return WW_ERROR_OUT_OF_MEMORY;
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      return WW_ERROR_UNSUPPORTED_DEVICE;
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER:
      return WW_ERROR_OLD_DRIVER;
    case CUDA_ERROR_STUB_LIBRARY:
      return WW_ERROR_NO_DRIVER;
    default:
      return WW_ERROR_DRIVER;
  }
}

const char* cause_of(const Driver& driver, CUresult result) {
  const char* cause = nullptr;
  driver.get_error_string(result, &cause);
  return cause != nullptr ? cause : "unknown error";
}

}  // namespace

const Driver& open_driver(std::string_view device) {
  const char* variable = device.empty() ? std::getenv("WARPWRIGHT_DEVICE") : nullptr;
  if (variable != nullptr) device = variable;
  if (device.empty() || device == "gpu") {
    static const Driver gpu = load_gpu_driver();
    return gpu;
  }
  if (device == "emulator") {
    static const Driver& emulator = load_emulator();
    return emulator;
  }
  fail(WW_ERROR_INVALID_ARGUMENT, variable != nullptr ? "WARPWRIGHT_DEVICE" : "the device", " is '",
       device, "', but it must be 'gpu' or 'emulator'");
}

void initialize(const Driver& driver) {
  int version = 0;
  const CUresult answer = driver.driver_get_version(&version);
  // The pointer is good, so the invalid value is a setting: the emulator reads them in this call.
  if (answer == CUDA_ERROR_INVALID_VALUE) fail(WW_ERROR_INVALID_ARGUMENT, cause_of(driver, answer));
  check(driver, answer, "read the driver's version");
  require_version(version);

  int count = 0;
  const CUresult started = driver.init(0);
  if (started != CUDA_ERROR_NO_DEVICE) {
    check(driver, started, "start the driver");
    check(driver, driver.device_get_count(&count), "count the devices");
  }
  if (count == 0) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    fail(WW_ERROR_NO_DEVICE, "the NVIDIA driver is installed, but finds no GPU",
         visible != nullptr ? concat(" (CUDA_VISIBLE_DEVICES is '", visible, "')") : "",
         "; check nvidia-smi, or set WARPWRIGHT_DEVICE=emulator to run on the CPU");
  }
}

void reject_result(const Driver& driver, CUresult result, std::string_view action) {
  const char* name = nullptr;
  driver.get_error_name(result, &name);
  const ww_status status = status_of(result);
  fail(status, "could not ", action, ": ", cause_of(driver, result), " (",
       name != nullptr ? name : std::to_string(result), ")",
       status == WW_ERROR_OLD_DRIVER ? "; install a driver as new as the kernels' toolkit" : "");
}

}  // namespace warpwright::runtime
