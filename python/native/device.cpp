#include "python/native/device.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// Handles are never destroyed, since a graph may still hold their kernels.
std::atomic<ww_handle*> active_handle = nullptr;
std::atomic<std::int64_t> generation = 0;

// The C API guards itself against a fork, but this module also calls the driver directly. The
// child would wait for ever on a lock that another thread held in the driver or the emulator.
std::atomic<int> open_scopes = 0;
bool was_forked_in_a_scope = false;
[[maybe_unused]] const int fork_watch =
    pthread_atfork(nullptr, nullptr, [] { was_forked_in_a_scope |= open_scopes > 0; });

const runtime::Driver& opened_driver() {
  static const runtime::Driver& table = runtime::open_driver("");
  return table;
}

ww_handle* new_handle(const ww_catalog* catalog) {
  const ww_options options{.size = sizeof options,
                           .catalogs = &catalog,
                           .catalog_count = 1,
                           .device = is_emulator() ? "emulator" : "gpu"};
  ww_handle* made = nullptr;
  check(ww_create_from(&options, &made));
  return made;
}

int device_count() {
  int count = 0;
  check(driver().device_get_count(&count), "count the devices");
  return count;
}

// One of these is made for each device on first use, and kept.
template <typename Value>
class PerDevice {
 public:
  template <typename Make>
  Value get(int device, Make make) {
    const std::lock_guard lock(mutex_);
    Value& value = values_[device];
    if (value == nullptr) value = make();
    return value;
  }

 private:
  std::mutex mutex_;
  std::map<int, Value> values_;
};

CUcontext primary_context(int device) {
  static PerDevice<CUcontext> contexts;
  return contexts.get(device, [&] {
    if (device < 0 || device >= device_count()) {
      wrong_value("device is ", device, ", but it must be from 0 to ", device_count() - 1);
    }
    CUcontext context = nullptr;
    check(driver().primary_context_retain(&context, device), "create a context");
    return context;
  });
}

CUmemoryPool memory_pool(int device) {
  static PerDevice<CUmemoryPool> pools;
  return pools.get(device, [&] {
    const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CUmemoryPool pool = nullptr;
    cuuint64_t keep_all = ~cuuint64_t{0};
    check(driver().memory_pool_create(&pool, &properties), "create a memory pool");
    check(driver().memory_pool_set_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all),
          "set up a memory pool");
    return pool;
  });
}

CUevent as_event(Address event) { return reinterpret_cast<CUevent>(event); }

bool is_finished(CUresult result) {
  if (result != CUDA_ERROR_NOT_READY) check(result, "finish the queued work");
  return result == CUDA_SUCCESS;
}

// Binds a function that runs with its first argument's device current, and without the GIL.
template <typename Result, typename... Arguments>
void on_device(nb::module_& module, const char* name, Result (*function)(Arguments...)) {
  const auto bound = [function](int device, Arguments... arguments) {
    const OnDevice scope(device);
    return function(arguments...);
  };
  module.def(name, bound, Unlocked());
}

void bind_queries(nb::module_& module) {
  module.def("is_emulator", is_emulator);
  module.def("device_count", device_count);
  module.def("current_device", current_device);
  module.def("make_current", [](int device) {
    check(driver().context_set_current(device == host ? nullptr : primary_context(device)),
          "make a context current");
  });
  module.def("device_name", [](int device) {
    char name[256] = {};
    check(driver().device_get_name(name, sizeof name - 1, device), "name the device");
    return std::string(name);
  });
  module.def("device_attribute", [](int device, int which) {
    int value = 0;
    check(driver().device_get_attribute(&value, static_cast<CUdevice_attribute>(which), device),
          "query the device");
    return value;
  });
  module.def("known_capability", [](const char* model) {
    ww_device_info info{.size = sizeof info};
    check(ww_known_device(model, &info));
    return info.compute_capability;
  });
  module.def("device_holding", [](Address address) {
    const OnDevice scope(current_device());
    int device = 0;
    const CUresult result =
        driver().pointer_get_attribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    return result == CUDA_SUCCESS ? device : host;
  });
}

void bind_memory(nb::module_& module) {
  nb::class_<Memory>(module, "Memory")
      .def(nb::init<std::size_t, int, bool>(), "bytes"_a, "device"_a, "pooled"_a)
      .def_prop_ro("address", &Memory::address);
  // clang-format off
  on_device(module, "memory_info", +[] {
    std::pair<std::size_t, std::size_t> bytes;
    check(driver().memory_get_info(&bytes.first, &bytes.second), "query the device's memory");
    return bytes;
  });
  on_device(module, "allocate_pinned", +[](std::size_t bytes, unsigned flags) {
    void* address = nullptr;
    check(driver().host_allocate(&address, bytes, flags), "allocate pinned memory");
    return reinterpret_cast<Address>(address);
  });
  on_device(module, "free_pinned", +[](Address address) {
    check(driver().host_free(reinterpret_cast<void*>(address)), "free pinned memory");
  });
  on_device(module, "copy_to_device", +[](Address to, Address from, size_t bytes, Address stream) {
    check(driver().copy_to_device_async(to, reinterpret_cast<void*>(from), bytes, as_stream(stream)),
          "copy to the device");
  });
  on_device(module, "copy_to_host", +[](Address to, Address from, size_t bytes, Address stream) {
    check(driver().copy_to_host_async(reinterpret_cast<void*>(to), from, bytes, as_stream(stream)),
          "copy to the host");
  });
  on_device(module, "copy_on_device", +[](Address to, Address from, size_t bytes, Address stream) {
    check(driver().copy_on_device_async(to, from, bytes, as_stream(stream)), "copy on the device");
  });
  on_device(module, "set_bytes", +[](Address to, std::uint8_t value, size_t bytes, Address stream) {
    check(driver().set_bytes_async(to, value, bytes, as_stream(stream)), "set device memory");
  });
  // clang-format on
}

void bind_streams(nb::module_& module) {
  // clang-format off
  on_device(module, "order_streams", order_streams);
  on_device(module, "synchronize_device", +[] {
    check(driver().context_synchronize(), "finish the device's work");
  });
  on_device(module, "create_stream", +[](unsigned flags) {
    CUstream stream = nullptr;
    check(driver().stream_create(&stream, flags), "create a stream");
    return reinterpret_cast<Address>(stream);
  });
  on_device(module, "destroy_stream", +[](Address stream) {
    check(driver().stream_destroy(as_stream(stream)), "destroy a stream");
  });
  on_device(module, "synchronize_stream", +[](Address stream) {
    check(driver().stream_synchronize(as_stream(stream)), "finish the stream's work");
  });
  on_device(module, "is_stream_done", +[](Address stream) {
    return is_finished(driver().stream_query(as_stream(stream)));
  });
  on_device(module, "wait_for_event", +[](Address stream, Address event) {
    check(driver().stream_wait_event(as_stream(stream), as_event(event), 0), "wait for an event");
  });
  on_device(module, "create_event", +[](unsigned flags) {
    CUevent event = nullptr;
    check(driver().event_create(&event, flags), "create an event");
    return reinterpret_cast<Address>(event);
  });
  on_device(module, "destroy_event", +[](Address event) {
    check(driver().event_destroy(as_event(event)), "destroy an event");
  });
  on_device(module, "record_event", +[](Address event, Address stream) {
    check(driver().event_record(as_event(event), as_stream(stream)), "record an event");
  });
  on_device(module, "synchronize_event", +[](Address event) {
    check(driver().event_synchronize(as_event(event)), "wait for an event");
  });
  on_device(module, "is_event_done", +[](Address event) {
    return is_finished(driver().event_query(as_event(event)));
  });
  on_device(module, "milliseconds_between", +[](Address start, Address end) {
    float time = 0;
    check(driver().event_elapsed_time(&time, as_event(start), as_event(end)), "time two events");
    return time;
  });
  // clang-format on
}

}  // namespace

const runtime::Driver& driver() {
  if (was_forked_in_a_scope) {
    runtime::fail(WW_ERROR_UNSUPPORTED,
                  "this process was forked while another thread was in a call of Warpwright, so it "
                  "cannot use the library; start it with spawn, or fork before the threads begin");
  }
  return opened_driver();
}

bool is_emulator() {
  static const bool emulated = [] {
    driver();  // The answer is not fixed until a driver is.
    const char* chosen = std::getenv("WARPWRIGHT_DEVICE");
    return chosen != nullptr && std::string_view(chosen) == "emulator";
  }();
  return emulated;
}

ww_handle* handle(nb::handle capsule) {
  if (!capsule.is_none()) return static_cast<ww_handle*>(nb::cast<nb::capsule>(capsule).data());
  return default_handle();
}

ww_handle* default_handle() {
  [[maybe_unused]] static const ww_handle* const first = active_handle =
      new_handle(ww_default_catalog());
  return active_handle;
}

std::int64_t tuning_generation() { return generation; }

void check(CUresult result, const char* action) { runtime::check(driver(), result, action); }

void check(ww_status status) {
  if (status != WW_SUCCESS) throw runtime::StatusError(status, ww_last_error());
}

int current_device() {
  CUdevice device = 0;
  return driver().context_get_device(&device) == CUDA_SUCCESS ? device : 0;
}

void order_streams(Address producer, Address consumer) {
  if (producer == consumer) return;
  CUevent event = nullptr;
  check(driver().event_create(&event, CU_EVENT_DISABLE_TIMING), "create an event");
  CUresult result = driver().event_record(event, as_stream(producer));
  if (result == CUDA_SUCCESS) result = driver().stream_wait_event(as_stream(consumer), event, 0);
  driver().event_destroy(event);
  check(result, "make one stream wait for another");
}

OnDevice::OnDevice(int device) {
  CUdevice current = 0;
  if (driver().context_get_device(&current) != CUDA_SUCCESS || current != device) {
    CUcontext previous = nullptr;
    check(driver().context_get_current(&previous), "find the current context");
    check(driver().context_set_current(primary_context(device)), "make a context current");
    previous_ = previous;
  }
  ++open_scopes;
}

OnDevice::~OnDevice() {
  if (previous_) opened_driver().context_set_current(*previous_);
  --open_scopes;
}

Memory::Memory(std::size_t bytes, int device, bool pooled) : device_(device), pooled_(pooled) {
  const OnDevice scope(device);
  if (bytes == 0) return;
  check(pooled ? driver().memory_allocate_from_pool_async(&address_, bytes, memory_pool(device),
                                                          nullptr)
               : driver().memory_allocate(&address_, bytes),
        concat("allocate ", bytes, " bytes of device memory").c_str());
}

Memory::~Memory() {
  if (address_ == 0) return;
  try {
    const OnDevice scope(device_);
    pooled_ ? driver().memory_free_async(address_, nullptr) : driver().memory_free(address_);
  } catch (const std::exception&) {
    return;  // The driver has shut down, and taken the memory with it.
  }
}

void bind_devices(nb::module_& module) {
  const auto load_tuning = [](nb::handle capsule, const char* path) {
    check(ww_load_tuning(handle(capsule), path));
    ++generation;
  };
  module.def("load_tuning", load_tuning, "handle"_a.none(), "path"_a);
  // The runtime reads a catalog in place, so its bytes are never released. Python aligns them
  // to 16.
  const auto make_handle = [](const std::optional<nb::bytes>& catalog) {
    if (!catalog) return nb::capsule(new_handle(ww_default_catalog()));
    const ww_catalog given{catalog->c_str(), catalog->size()};
    nb::capsule made(new_handle(&given));
    catalog->inc_ref();
    return made;
  };
  module.def("new_handle", make_handle, "catalog"_a.none());
  module.def("exchange_handle", [](const nb::capsule& next) {
    nb::capsule previous(handle());
    active_handle = static_cast<ww_handle*>(next.data());
    ++generation;
    return previous;
  });
  bind_queries(module);
  bind_memory(module);
  bind_streams(module);
}

}  // namespace warpwright::python
