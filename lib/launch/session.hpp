// What a handle and its plans hold of the driver: devices, loaded kernels and memory pools.
#pragma once

#include <deque>
#include <map>

#include "lib/catalog/variant_set.hpp"

namespace warpwright::runtime {

// Safe to use from several threads. Everything throws StatusError.
class Session {
 public:
  Session(const Driver& driver, std::shared_ptr<const VariantSet> variants);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const Driver& driver() const { return driver_; }

  // The calling thread's device. A thread with no context is given the primary one of `fallback`.
  CUdevice current_device(CUdevice fallback = 0) const {
    CUdevice device = 0;
    const CUresult result = driver_.context_get_device(&device);
    return result == CUDA_SUCCESS ? device : adopt_context(result, fallback);
  }

  const DeviceInfo& info(CUdevice device) const;

  // Loads the kernel into the current context, ready for launches with that much dynamic shared
  // memory in clusters of that size. A kernel is known by the addresses of its image and name.
  CUkernel load_kernel(const char* image, const char* name, CUdevice device,
                       std::int64_t shared_bytes, std::int64_t cluster_size);
  // Frees the image's kernels, once their launches have ended. No graph may hold one.
  void unload(const char* image);

  bool is_capturing(CUstream stream) const;

  CUmemoryPool workspace_pool(CUdevice device);

 private:
  struct Device {
    Lazy<DeviceInfo> info;
    Lazy<CUcontext> primary_context;
    CUmemoryPool pool = nullptr;
  };
  struct Allowance {
    std::int64_t shared_bytes = 0;
    bool large_clusters = false;
  };
  struct LoadedKernel {
    CUkernel handle = nullptr;
    std::map<CUdevice, Allowance> allowances;
  };

  CUdevice adopt_context(CUresult failure, CUdevice device) const;

  const Driver& driver_;
  std::shared_ptr<const VariantSet> variants_;  // Kernels are known by its records.
  std::deque<Device> devices_;
  std::mutex mutex_;
  std::map<const char*, CUlibrary> libraries_;  // By image.
  std::map<std::pair<const char*, const char*>, LoadedKernel> kernels_;
};

}  // namespace warpwright::runtime
