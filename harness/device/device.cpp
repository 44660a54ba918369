#include "harness/device/device.hpp"

#include <algorithm>
#include <cstdlib>

#include "asm/isa/chip.hpp"
#include "harness/device/status.hpp"

extern "C" const unsigned long long warpwright_harness_kernels[];

namespace warpwright::harness {
namespace {

constexpr int block_threads = 256;

bool names_emulator(const std::string& name) {
  const char* variable = std::getenv("WARPWRIGHT_DEVICE");
  return (name.empty() && variable != nullptr ? variable : name) == "emulator";
}

const runtime::Driver& open_driver(const std::string& name, const std::string& chip) {
  if (!chip.empty() && names_emulator(name)) {
    setenv("WARPWRIGHT_CHIP", std::string(sass::Chip::of(chip).name).c_str(), 1);
  }
  return *reporting_status([&] { return &runtime::open_driver(name); });
}

}  // namespace

Device::Device(const std::string& name, Allocation allocation, const std::string& chip)
    : driver_(open_driver(name, chip)),
      is_emulator_(names_emulator(name)),
      pose_(chip.empty() ? 0 : sass::Chip::of(chip).capability),
      memory_(driver_,
              allocation == Allocation::usual ? is_emulator_ : allocation == Allocation::exact) {
  check(driver_.device_get(&ordinal_, 0), "find the first device");
  CUcontext context = nullptr;
  check(driver_.primary_context_retain(&context, ordinal_), "open the device");
  context_ = {context, [this](CUcontext) { driver_.primary_context_release(ordinal_); }};
  make_current();
  stream_ = make_stream();
  sm_count_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

void Device::make_current() const {
  check(driver_.context_set_current(context_.get()), "use the device");
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver_.device_get_attribute(&value, which, ordinal_), "query the device");
  return value;
}

int Device::compute_capability() const {
  return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

void Device::check(CUresult result, std::string_view action) const {
  if (result != CUDA_SUCCESS) reporting_status([&] { runtime::check(driver_, result, action); });
}

bool Device::is_healthy() const { return driver_.context_synchronize() == CUDA_SUCCESS; }

// A blocking stream, so that it is ordered with a peer's work on the default one.
Owned<CUstream> Device::make_stream() const {
  CUstream stream = nullptr;
  check(driver_.stream_create(&stream, CU_STREAM_DEFAULT), "create a stream");
  return {stream, driver_.stream_destroy};
}

void Device::synchronize() const {
  check(driver_.stream_synchronize(stream()), "finish the stream's work");
}

void Device::set_bytes(CUdeviceptr to, unsigned char value, size_t bytes) const {
  if (bytes > 0) check(driver_.set_bytes_async(to, value, bytes, stream()), "fill device memory");
}

void Device::copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) const {
  if (bytes == 0) return;
  check(driver_.copy_on_device_async(to, from, bytes, stream()), "copy device memory");
}

void Device::upload(CUdeviceptr to, const void* from, size_t bytes) const {
  if (bytes > 0)
    check(driver_.copy_to_device_async(to, from, bytes, stream()), "copy to the device");
  synchronize();
}

void Device::download(void* to, CUdeviceptr from, size_t bytes) const {
  synchronize();
  if (bytes == 0) return;
  check(driver_.copy_to_host_async(to, from, bytes, stream()), "copy from the device");
  synchronize();
}

int64_t Device::blocks_for(int64_t count) const {
  return std::min<int64_t>((count + 2 * block_threads - 1) / (2 * block_threads), 8 * sm_count_);
}

CUfunction Device::find_kernel(const char* name) {
  if (!kernels_) {
    CUlibrary library = nullptr;
    check(driver_.library_load_data(&library, warpwright_harness_kernels, nullptr, nullptr, 0,
                                    nullptr, nullptr, 0),
          "load the harness's kernels");
    kernels_ = {library, driver_.library_unload};
  }
  CUfunction& function = functions_[name];
  if (function == nullptr) {
    CUkernel kernel = nullptr;
    check(driver_.library_get_kernel(&kernel, kernels_.get(), name),
          "find a kernel of the harness");
    check(driver_.kernel_get_function(&function, kernel), "load a kernel of the harness");
  }
  return function;
}

void Device::launch(CUfunction function, int64_t blocks, void** arguments) const {
  const CUlaunchConfig config = {
      static_cast<unsigned>(blocks), 1, 1, block_threads, 1, 1, 0, stream()};
  check(driver_.launch_kernel(&config, function, arguments, nullptr),
        "launch a kernel of the harness");
}

}  // namespace warpwright::harness
