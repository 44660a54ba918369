// The C API: statuses, handles, devices and memory.
#include <pthread.h>

#include "lib/api/boundary.hpp"
#include "lib/api/handle.hpp"
#include "lib/embedding.hpp"

namespace warpwright::runtime {
namespace {

// A plain array, so that reporting cannot itself fail, even for want of memory.
thread_local char last_error[1024];

std::atomic<int> active_calls = 0;
bool was_forked_during_a_call = false;
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { was_forked_during_a_call |= active_calls > 0; });

ww_status report(ww_status status, std::string_view message) {
  last_error[message.copy(last_error, sizeof last_error - 1)] = '\0';
  return status;
}

ww_status create(const Driver* driver, const ww_options* options, ww_handle** handle) {
  return guarded([&] {
    required(handle, "handle") = nullptr;
    *handle = new ww_handle(read_struct(options, "options"), driver);
  });
}

// Calls `call(driver)` with a context current, and checks its result.
template <typename Call>
ww_status with_driver(ww_handle* handle, const char* action, Call call, CUstream stream = nullptr) {
  return guarded([&] {
    const Session& session = *required(handle, "handle").session();
    const Session::Scope scope(session, stream);
    check(session.driver(), call(session.driver()), action);
  });
}

CUdeviceptr device_pointer(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

bool anything_to_copy(const void* to, const void* from, std::size_t bytes) {
  if (bytes > 0 && (to == nullptr || from == nullptr)) {
    fail(WW_ERROR_INVALID_ARGUMENT, to == nullptr ? "to" : "from", " is null, but bytes is ",
         bytes);
  }
  return bytes > 0;
}

}  // namespace

ActiveCall::ActiveCall() {
  if (was_forked_during_a_call) {
    fail(WW_ERROR_UNSUPPORTED,
         "this process was forked while another thread was in a call of Warpwright, ",
         "so it cannot use the library; start it with exec or spawn, or fork before the threads "
         "start");
  }
  active_calls.fetch_add(1, std::memory_order_acquire);
}

ActiveCall::~ActiveCall() { active_calls.fetch_sub(1, std::memory_order_release); }

ww_status report_exception() noexcept {
  try {
    throw;
  } catch (const StatusError& error) {
    return report(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return report(WW_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(WW_ERROR_INTERNAL, error.what());
  } catch (...) {
    return report(WW_ERROR_INTERNAL, "a callback threw an exception");
  }
}

ww_status create_on_driver(const Driver& driver, const ww_options* options, ww_handle** handle) {
  return create(&driver, options, handle);
}

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

#define WW_TEXT(number) #number
#define WW_VERSION_TEXT(major, minor, patch) WW_TEXT(major) "." WW_TEXT(minor) "." WW_TEXT(patch)

const char* ww_version() {
  return WW_VERSION_TEXT(WW_VERSION_MAJOR, WW_VERSION_MINOR, WW_VERSION_PATCH);
}

const char* ww_status_name(ww_status status) {
  static constexpr const char* names[] = {"WW_SUCCESS",
                                          "WW_ERROR_INVALID_ARGUMENT",
                                          "WW_ERROR_UNSUPPORTED",
                                          "WW_ERROR_NO_DRIVER",
                                          "WW_ERROR_NO_DEVICE",
                                          "WW_ERROR_OLD_DRIVER",
                                          "WW_ERROR_UNSUPPORTED_DEVICE",
                                          "WW_ERROR_OUT_OF_MEMORY",
                                          "WW_ERROR_DRIVER",
                                          "WW_ERROR_BAD_FILE",
                                          "WW_ERROR_INTERNAL"};
  const auto index = static_cast<std::size_t>(status);
  return index < std::size(names) ? names[index] : "an unknown status";
}

const char* ww_last_error() { return last_error; }

ww_status ww_create_from(const ww_options* options, ww_handle** handle) {
  return create(nullptr, options, handle);
}

void ww_destroy(ww_handle* handle) {
  guarded([&] { delete handle; });
}

ww_status ww_load_tuning(ww_handle* handle, const char* path) {
  return guarded([&] { required(handle, "handle").load_tuning(&required(path, "path")); });
}

ww_status ww_current_device(ww_handle* handle, ww_device_info* info) {
  return guarded([&] { write_struct(info, "info", required(handle, "handle").device_of()); });
}

ww_status ww_known_device(const char* model, ww_device_info* info) {
  return guarded([&] { write_struct(info, "info", known_device(&required(model, "model"))); });
}

ww_status ww_allocate(ww_handle* handle, size_t bytes, void** pointer) {
  return with_driver(handle, "allocate device memory", [&](const Driver& driver) {
    required(pointer, "pointer") = nullptr;
    CUdeviceptr address = 0;
    const CUresult result = bytes == 0 ? CUDA_SUCCESS : driver.memory_allocate(&address, bytes);
    if (result == CUDA_SUCCESS) *pointer = reinterpret_cast<void*>(address);
    return result;
  });
}

ww_status ww_free(ww_handle* handle, void* pointer) {
  if (pointer == nullptr) return WW_SUCCESS;
  return with_driver(handle, "free device memory", [&](const Driver& driver) {
    return driver.memory_free(device_pointer(pointer));
  });
}

ww_status ww_copy_to_device(ww_handle* handle, void* to, const void* from, size_t bytes) {
  return with_driver(handle, "copy to the device", [&](const Driver& driver) {
    if (!anything_to_copy(to, from, bytes)) return CUDA_SUCCESS;
    // From pageable memory, the copy may return before it has arrived.
    const CUresult copied = driver.copy_to_device(device_pointer(to), from, bytes);
    return copied != CUDA_SUCCESS ? copied : driver.stream_synchronize(nullptr);
  });
}

ww_status ww_copy_to_host(ww_handle* handle, void* to, const void* from, size_t bytes) {
  return with_driver(handle, "copy to the host", [&](const Driver& driver) {
    if (!anything_to_copy(to, from, bytes)) return CUDA_SUCCESS;
    return driver.copy_to_host(to, device_pointer(from), bytes);
  });
}

ww_status ww_synchronize(ww_handle* handle, ww_stream stream) {
  return with_driver(
      handle, "finish the stream's work",
      [&](const Driver& driver) { return driver.stream_synchronize(stream); }, stream);
}
