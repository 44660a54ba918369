#include "harness/device/device.hpp"

#include <cstdlib>

#include "harness/device/status.hpp"

namespace warpwright::harness {
namespace {

bool names_emulator(const std::string& name) {
  const char* variable = std::getenv("WARPWRIGHT_DEVICE");
  return (name.empty() && variable != nullptr ? variable : name) == "emulator";
}

}  // namespace

Device::Device(const std::string& name, Allocation allocation)
    : driver_(*reporting_status([&] { return &runtime::open_driver(name); })),
      is_emulator_(names_emulator(name)),
      memory_(driver_,
              allocation == Allocation::usual ? is_emulator_ : allocation == Allocation::exact) {
  check(driver_.device_get(&ordinal_, 0), "find the first device");
  CUcontext context = nullptr;
  check(driver_.primary_context_retain(&context, ordinal_), "open the device");
  context_ = {context, [this](CUcontext) { driver_.primary_context_release(ordinal_); }};
  check(driver_.context_set_current(context), "use the device");
  stream_ = make_stream();
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver_.device_get_attribute(&value, which, ordinal_), "query the device");
  return value;
}

void Device::check(CUresult result, std::string_view action) const {
  if (result != CUDA_SUCCESS) reporting_status([&] { runtime::check(driver_, result, action); });
}

bool Device::is_healthy() const { return driver_.context_synchronize() == CUDA_SUCCESS; }

// A blocking stream, so that it is ordered with the synchronous copies.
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
  synchronize();
  if (bytes > 0) check(driver_.copy_to_device(to, from, bytes), "copy to the device");
}

void Device::download(void* to, CUdeviceptr from, size_t bytes) const {
  synchronize();
  if (bytes > 0) check(driver_.copy_to_host(to, from, bytes), "copy from the device");
}

}  // namespace warpwright::harness
