// What every call to the driver shares: the lock, injected failures, and errors as results.
#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "emulator/core/fault.hpp"
#include "emulator/driver/environment.hpp"
#include "emulator/driver/system.hpp"
#include "support/error.hpp"

namespace warpwright::emulator {
namespace {

using runtime::Driver;

std::mutex driver_mutex;
thread_local Refusal last_refusal{CUDA_SUCCESS, ""};

// Never destroyed: other static objects may give their handles back while the process exits.
std::unique_ptr<System>& system_slot() {
  static auto* const slot = new std::unique_ptr<System>();
  return *slot;
}

#define WW_FUNCTION_NAME(member, function) #function,
constexpr std::string_view function_names[] = {WW_DRIVER_ENTRIES(WW_FUNCTION_NAME)};
#undef WW_FUNCTION_NAME

void add_failure(System& system, const InjectedFailure& failure) {
  if (std::ranges::count(function_names, failure.function) == 0) {
    throw Error(Failure::bad_input,
                fmt::format("cannot make '{}' fail: the driver table has no such function",
                            failure.function),
                {"lib/driver.hpp lists them"});
  }
  system.failures.push_back(failure);
}

template <auto member, int index, typename... Arguments>
CUresult guarded(Arguments... arguments) {
  return attempt(function_names[index], [&] {
    const auto function = unguarded_driver().*member;
    require(function != nullptr, "the emulator lacks this function", CUDA_ERROR_NOT_SUPPORTED);
    function(arguments...);
  });
}

CUresult error_name(CUresult result, const char** name) {
  switch (result) {
#define WW_NAME(code) \
  case code:          \
    *name = #code;    \
    return CUDA_SUCCESS;
    WW_NAME(CUDA_SUCCESS)
    WW_NAME(CUDA_ERROR_INVALID_VALUE)
    WW_NAME(CUDA_ERROR_OUT_OF_MEMORY)
    WW_NAME(CUDA_ERROR_NO_DEVICE)
    WW_NAME(CUDA_ERROR_INVALID_DEVICE)
    WW_NAME(CUDA_ERROR_INVALID_IMAGE)
    WW_NAME(CUDA_ERROR_INVALID_CONTEXT)
    WW_NAME(CUDA_ERROR_NO_BINARY_FOR_GPU)
    WW_NAME(CUDA_ERROR_INVALID_HANDLE)
    WW_NAME(CUDA_ERROR_ILLEGAL_STATE)
    WW_NAME(CUDA_ERROR_NOT_FOUND)
    WW_NAME(CUDA_ERROR_ASSERT)
    WW_NAME(CUDA_ERROR_LAUNCH_FAILED)
    WW_NAME(CUDA_ERROR_NOT_SUPPORTED)
    WW_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    WW_NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    WW_NAME(CUDA_ERROR_INVALID_CLUSTER_SIZE)
#undef WW_NAME
    default:
      *name = "CUDA_ERROR_UNKNOWN";
      return CUDA_SUCCESS;
  }
}

// The text lasts until the thread's next failure.
CUresult error_string(CUresult result, const char** text) {
  if (result != last_refusal.result) return error_name(result, text);
  *text = last_refusal.reason.c_str();
  return CUDA_SUCCESS;
}

}  // namespace

System& the_system() {
  if (!system_slot()) {
    auto system = std::make_unique<System>(configuration_from_environment());
    for (const auto& failure : failures_from_environment()) add_failure(*system, failure);
    system_slot() = std::move(system);
  }
  return *system_slot();
}

CUresult attempt(std::string_view function, const std::function<void()>& body) {
  const std::lock_guard lock(driver_mutex);
  try {
    for (InjectedFailure& failure : the_system().failures) {
      if (failure.function != function || failure.times == 0) continue;
      if (failure.after > 0) {
        --failure.after;
        continue;
      }
      --failure.times;
      throw Refusal{failure.result, fmt::format("a failure was injected into {}", function)};
    }
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    last_refusal = refusal;
  } catch (const Fault& fault) {
    last_refusal = {CUDA_ERROR_INVALID_VALUE, fault.message};
  } catch (const FailedAssertion& assertion) {
    the_system().flush_printed();
    last_refusal = {CUDA_ERROR_ASSERT, assertion.what()};
  } catch (const Error& error) {
    const bool ran = error.failure() == Failure::check;
    if (ran) the_system().flush_printed();
    last_refusal = {ran ? CUDA_ERROR_LAUNCH_FAILED : CUDA_ERROR_INVALID_VALUE, error};
  } catch (const std::bad_alloc&) {
    last_refusal = {CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory"};
  }
  return last_refusal.result;
}

const Driver& unguarded_driver() {
  static const Driver table = [] {
    Driver parts;
    for (const auto provide :
         {provide_devices, provide_kernels, provide_memory, provide_streams, provide_tensor_maps}) {
      provide(parts);
    }
    return parts;
  }();
  return table;
}

const Driver& driver() {
  static const Driver table = [] {
    enum Index : uint8_t {
#define WW_INDEX(member, function) member,
      WW_DRIVER_ENTRIES(WW_INDEX)
#undef WW_INDEX
    };
    Driver entries;
#define WW_GUARD(member, function) entries.member = guarded<&Driver::member, Index::member>;
    WW_DRIVER_ENTRIES(WW_GUARD)
#undef WW_GUARD
    entries.get_error_name = error_name;
    entries.get_error_string = error_string;
    return entries;
  }();
  return table;
}

void reset(const Configuration& configuration) {
  const std::lock_guard lock(driver_mutex);
  system_slot() = std::make_unique<System>(configuration);
}

void inject(const InjectedFailure& failure) {
  const std::lock_guard lock(driver_mutex);
  add_failure(the_system(), failure);
}

Statistics statistics() {
  const std::lock_guard lock(driver_mutex);
  Statistics now = the_system().statistics;
  now.libraries = the_system().libraries.all().size();
  for (const Device& device : the_system().devices) {
    now.allocations += device.memory.allocation_count();
  }
  return now;
}

}  // namespace warpwright::emulator
