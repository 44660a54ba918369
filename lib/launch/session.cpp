#include "lib/launch/session.hpp"

#include <utility>

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

constexpr std::int64_t largest_portable_cluster = 8;

// Freed workspace up to this size stays with the pool. Giving it back at each synchronisation, as
// the driver's own pool does, makes the next call slow.
constexpr cuuint64_t retained_workspace_bytes = cuuint64_t{256} << 20;

// Loading and pool creation are no part of a stream's work, but the driver forbids them during a
// capture unless the thread says that it knows.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) {
    check(driver_, driver_.thread_exchange_capture_mode(&mode_), "set the capture mode");
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver_.thread_exchange_capture_mode(&mode_); }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace

Session::Session(const Driver& driver, std::shared_ptr<const VariantSet> variants, int pose)
    : driver_(driver), variants_(std::move(variants)), pose_(pose) {
  initialize(driver);
  int count = 0;
  check(driver, driver.device_get_count(&count), "count the devices");
  devices_.resize(count);
}

// Failures are ignored: at a program's exit, the driver may have shut down already. Primary
// contexts stay retained, since they are still current, and may hold the caller's memory.
Session::~Session() {
  for (const Device& device : devices_) {
    if (device.pool != nullptr) driver_.memory_pool_destroy(device.pool);
  }
  for (const auto& [image, library] : libraries_) {
    if (library != nullptr) driver_.library_unload(library);
  }
}

Session::Scope::Scope(const Session& session, CUstream stream, CUdevice fallback)
    : driver_(session.driver_) {
  check(driver_, driver_.context_get_current(&previous_), "find the current context");
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    check(driver_, driver_.stream_get_context(stream, &current_), "find the stream's context");
    if (current_ != previous_)
      check(driver_, driver_.context_set_current(current_), "make the stream's context current");
  } else {
    current_ = previous_ =
        previous_ != nullptr ? previous_ : session.adopt_primary_context(fallback);
  }
  try {
    context_ = &session.context_of(current_);
  } catch (...) {
    restore();
    throw;
  }
}

void Session::Scope::restore() const {
  if (current_ != previous_) driver_.context_set_current(previous_);
}

CUcontext Session::adopt_primary_context(CUdevice device) const {
  CUcontext context = devices_.at(device).primary_context.get([&] {
    CUcontext retained = nullptr;
    check(driver_, driver_.primary_context_retain(&retained, device), "create a context");
    return retained;
  });
  check(driver_, driver_.context_set_current(context), "make a context current");
  return context;
}

const Context& Session::context_of(CUcontext handle) const {
  unsigned long long id = 0;
  check(driver_, driver_.context_get_id(handle, &id), "identify the context");
  const Context* latest = latest_context_.load(std::memory_order_acquire);
  if (latest != nullptr && latest->handle == handle && latest->id == id) return *latest;

  const std::lock_guard lock(contexts_mutex_);
  auto found = contexts_.find({handle, id});
  if (found == contexts_.end()) {
    CUdevice device = 0;
    check(driver_, driver_.context_get_device(&device), "find the current device");
    Context context{handle, id, device, query_device(driver_, device), true};
    if (pose_ != 0) context.info = posing_as(context.info, pose_);
    // A driver that cannot tell has no green contexts.
    CUdevResource resource{};
    if (driver_.context_get_resource != nullptr &&
        driver_.context_get_resource(handle, &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS &&
        resource.sm.smCount > 0 && std::cmp_less(resource.sm.smCount, context.info.sm_count)) {
      context.info.sm_count = static_cast<std::int32_t>(resource.sm.smCount);
      context.is_whole = false;
    }
    found = contexts_.emplace(std::pair(handle, id), context).first;
  }
  latest_context_.store(&found->second, std::memory_order_release);
  return found->second;
}

CUkernel Session::load_kernel(const char* image, const char* name, CUdevice device,
                              std::int64_t shared_bytes, std::int64_t cluster_size) {
  const auto require = [&](CUresult result, const char* action) {
    if (result != CUDA_SUCCESS) check(driver_, result, concat(action, " kernel ", name));
  };
  const std::lock_guard lock(mutex_);
  const RelaxedCapture relaxed(driver_);
  CUlibrary& library = libraries_[image];
  if (library == nullptr) {
    CUlibrary fresh = nullptr;
    require(driver_.library_load_data(&fresh, image, nullptr, nullptr, 0, nullptr, nullptr, 0),
            "load");
    library = fresh;
  }
  LoadedKernel& loaded = kernels_[{image, name}];
  if (loaded.handle == nullptr) {
    CUkernel found = nullptr;
    require(driver_.library_get_kernel(&found, library, name), "find");
    loaded.handle = found;
  }
  // The driver would otherwise put off loading until the first launch, which must not wait.
  CUfunction function = nullptr;
  require(driver_.kernel_get_function(&function, loaded.handle), "load");

  Allowance& allowed = loaded.allowances[device];
  if (shared_bytes > allowed.shared_bytes) {
    require(driver_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                         static_cast<int>(shared_bytes), loaded.handle, device),
            "reserve shared memory for");
    allowed.shared_bytes = shared_bytes;
  }
  if (cluster_size > largest_portable_cluster && !allowed.large_clusters) {
    require(driver_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1,
                                         loaded.handle, device),
            "allow large clusters for");
    allowed.large_clusters = true;
  }
  return loaded.handle;
}

void Session::unload(const char* image) {
  const std::lock_guard lock(mutex_);
  const auto library = libraries_.extract(image);
  std::erase_if(kernels_, [&](const auto& kernel) { return kernel.first.first == image; });
  if (!library || library.mapped() == nullptr) return;
  const RelaxedCapture relaxed(driver_);
  check(driver_, driver_.library_unload(library.mapped()), "unload a kernel");
}

bool Session::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver_.stream_is_capturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUmemoryPool Session::workspace_pool(CUdevice device) {
  const std::lock_guard lock(mutex_);
  CUmemoryPool& pool = devices_.at(device).pool;
  if (pool == nullptr) {
    const RelaxedCapture relaxed(driver_);
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
    CUmemoryPool created = nullptr;
    check(driver_, driver_.memory_pool_create(&created, &properties),
          "create a pool for workspaces (pass a workspace to do without)");
    pool = created;
    cuuint64_t threshold = retained_workspace_bytes;
    check(driver_,
          driver_.memory_pool_set_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold),
          "configure the pool for workspaces");
  }
  return pool;
}

}  // namespace warpwright::runtime
