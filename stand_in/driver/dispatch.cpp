// What becomes of a call to the driver, and of its failure.
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "stand_in/driver/driver.hpp"
#include "stand_in/verdict.hpp"

namespace warpwright::stand_in {
namespace {

std::atomic<bool> assertion_has_failed = false;

const Table& table() {
  static const Table* const entries = [] {
    auto* table = new Table;  // Never destroyed: a program's static objects call CUDA as it exits.
#define WW_TAKE_OVER(member, function) \
  table->slot<decltype(::function)>(WW_NAME(function)) = base().member;
#define WW_NAME(function) #function
    WW_DRIVER_ENTRIES(WW_TAKE_OVER)
    for (const auto provide :
         {provide_devices, provide_graphs, provide_kernels, provide_memory, provide_streams}) {
      provide(*table);
    }
    return table;
  }();
  return *entries;
}

std::string reason_for(CUresult result) {
  const char* reason = nullptr;
  emulator::driver().get_error_string(result, &reason);
  return reason;
}

// Many programs never check a call, and a test must not pass because of that.
CUresult after_failure(std::string_view name, CUresult result) {
  const std::string reason = reason_for(result);
  if (result == CUDA_ERROR_LAUNCH_FAILED) stop(Error(Failure::check, reason));
  if (result == CUDA_ERROR_NOT_SUPPORTED)
    stop(Error(Failure::missing, fmt::format("{}: {}", name, reason)));
  if (result == CUDA_ERROR_ASSERT) {
    note_program_error(reason);
    assertion_has_failed = true;
    return CUDA_SUCCESS;  // As on a GPU, it is a later call that learns of it.
  }
  const auto has = [&](std::string_view word) { return name.find(word) != name.npos; };
  if (has("Launch") || has("Memcpy") || has("Memset")) {
    note_program_error(fmt::format("error: {} failed: {}", name, reason));
  } else if (has("Load")) {
    fmt::print(stderr, "warning: {} failed: {}\n", name, reason);
  }
  return result;
}

}  // namespace

void forget_failed_assertion() { assertion_has_failed = false; }

Word dispatch(std::string_view name, const Arguments& arguments) {
  const Function function = table()[name];
  name = name.substr(0, name.find('_'));
  const bool outlives_failure = name.starts_with("cuDevice") || name.ends_with("Current") ||
                                name == "cuCtxGetDevice" || name == "cuCtxDestroy";
  if (assertion_has_failed && !outlives_failure) return CUDA_ERROR_ASSERT;

  thread_local bool is_within_call = false;
  if (std::exchange(is_within_call, true)) return CUDA_ERROR_NOT_PERMITTED;  // From a callback.
  const CUresult result = emulator::attempt(name, [&] {
    the_system().configuration.blocks_in_order = true;
    std::apply(function, arguments);
  });
  is_within_call = false;
  return result == CUDA_SUCCESS ? result : after_failure(name, result);
}

}  // namespace warpwright::stand_in

using namespace warpwright;

CUresult cuGetErrorName(CUresult result, const char** name) {
#define WW_ERROR(code) {code, #code},
  static constexpr std::pair<CUresult, const char*> names[] = {
#include "errors.inc"
  };
  const auto* found = std::ranges::find(names, result, [](const auto& each) { return each.first; });
  *name = found != std::end(names) ? found->second : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The emulator's own reason, if this was the thread's last failure. The text is never freed.
CUresult cuGetErrorString(CUresult result, const char** text) {
  const std::string reason = result == CUDA_SUCCESS ? "no error" : stand_in::reason_for(result);
  if (reason.starts_with("CUDA_")) return cuGetErrorName(result, text);
  thread_local auto* const given = new std::set<std::string>;
  *text = given->insert(reason).first->c_str();
  return CUDA_SUCCESS;
}

// A function's signature changes with CUDA's version, and the nth signature is exported as NAME_vn.
CUresult cuGetProcAddress(const char* name, void** address, int version, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* status) {
#define WW_SIGNATURE(function, since) {#function, since},
  static constexpr std::pair<std::string_view, int> signatures[] = {
#include "signatures.inc"
  };
  const auto count = std::ranges::count_if(
      signatures, [&](const auto& each) { return each.first == name && each.second <= version; });
  Dl_info own;
  dladdr(&signatures, &own);
  const std::string symbol = count > 1 ? fmt::format("{}_v{}", name, count) : name;
  *address = dlsym(dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD), symbol.c_str());
  if (status != nullptr) {
    *status =
        *address != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}

// NVIDIA's runtime and libraries ask for this, and what it leads to is not documented.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* which) {
  // NVRTC does without the table that it asks for.
  if (std::memcmp(which->bytes, "\xda\x91\x51\xd3", 4) == 0) return CUDA_ERROR_NOT_FOUND;
  Dl_info caller{.dli_fname = "the program"};
  dladdr(__builtin_return_address(0), &caller);
  const std::string_view file = caller.dli_fname;
  if (file.substr(file.rfind('/') + 1).starts_with("libcu")) stand_in::stop_at_unsupported(file);
  stand_in::stop(
      Error(Failure::bad_input,
            fmt::format("{} has the static CUDA runtime, which cannot be emulated", file),
            {"add -cudart shared to nvcc's flags, or in CMake set CMAKE_CUDA_RUNTIME_LIBRARY to "
             "Shared"}));
}

// `warpwright compare` reports this in place of a time.
extern "C" uint64_t warpwright_emulated_instructions() {
  return emulator::statistics().instructions;
}
