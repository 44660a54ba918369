// What a handle and its plans hold of the driver: devices, loaded kernels and memory pools.
#pragma once

#include <deque>
#include <map>

#include "lib/catalog/variant_set.hpp"

namespace warpwright::runtime {

// A CUDA context. A green one has only some of its device's SMs.
struct Context {
  CUcontext handle;
  unsigned long long id;  // Unlike the handle, it is never used again.
  CUdevice device;
  DeviceInfo info;  // With the context's own count of SMs.
  bool is_whole;
};

// Safe to use from several threads. Everything throws StatusError.
class Session {
 public:
  // With a `pose`, each device passes for a chip of that compute capability.
  Session(const Driver& driver, std::shared_ptr<const VariantSet> variants, int pose = 0);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const Driver& driver() const { return driver_; }

  // Makes a stream's context current for as long as it lives. A default stream's is the thread's
  // own, and a thread with none is given the primary context of `fallback`, for good.
  class Scope {
   public:
    Scope(const Session& session, CUstream stream, CUdevice fallback = 0);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { restore(); }

    const Context& context() const { return *context_; }

   private:
    void restore() const;

    const Driver& driver_;
    CUcontext previous_ = nullptr, current_ = nullptr;
    const Context* context_ = nullptr;
  };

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

  CUcontext adopt_primary_context(CUdevice device) const;
  // Of the current context, which is `handle`.
  const Context& context_of(CUcontext handle) const;

  const Driver& driver_;
  std::shared_ptr<const VariantSet> variants_;  // Kernels are known by its records.
  int pose_;
  std::deque<Device> devices_;
  mutable std::mutex contexts_mutex_;
  mutable std::map<std::pair<CUcontext, unsigned long long>, Context> contexts_;
  mutable std::atomic<const Context*> latest_context_ = nullptr;
  std::mutex mutex_;                            // Guards the pools, and all below.
  std::map<const char*, CUlibrary> libraries_;  // By image.
  std::map<std::pair<const char*, const char*>, LoadedKernel> kernels_;
};

}  // namespace warpwright::runtime
