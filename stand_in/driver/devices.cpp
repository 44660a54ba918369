// Devices and contexts. A context that a program creates is its device's primary one.
#include <cstdio>

#include "stand_in/driver/driver.hpp"

namespace warpwright::stand_in {
namespace {

thread_local std::vector<CUcontext> covered_contexts;

CUresult push(CUcontext context) {
  const auto covered = emulator::this_thread().context;
  base().context_set_current(context);
  covered_contexts.push_back(covered);
  return CUDA_SUCCESS;
}

CUresult pop(CUcontext* context) {
  if (context != nullptr) *context = the_system().current_device().context;
  if (covered_contexts.empty()) return base().context_set_current(nullptr);
  base().context_set_current(covered_contexts.back());
  covered_contexts.pop_back();
  return CUDA_SUCCESS;
}

// A null context stands for the current one.
CUresult within(CUcontext context, const std::function<void()>& action) {
  push(context != nullptr ? context : emulator::this_thread().context);
  try {
    action();
  } catch (...) {
    pop(nullptr);
    throw;
  }
  return pop(nullptr);
}

CUresult create_context(CUcontext* context, unsigned /*flags*/, CUdevice device) {
  push(the_system().device(device).context);
  return give(context, the_system().device(device).context);
}

CUresult destroy_context(CUcontext context) {
  the_system().flush_printed();
  forget_failed_assertion();
  return context == emulator::this_thread().context ? pop(nullptr) : CUDA_SUCCESS;
}

CUresult reset(CUdevice ordinal) {
  Device& device = the_system().device(ordinal);
  the_system().flush_printed();
  forget_failed_assertion();
  for (auto& [handle, library] : the_system().libraries.all()) library->modules.erase(ordinal);
  device.memory.clear();
  return CUDA_SUCCESS;
}

// Only the limits of the heap and the stack have an effect.
uint64_t& limit(CUlimit which) {
  static std::array<uint64_t, CU_LIMIT_MAX> others{0, 1 << 20};  // The second is printf's.
  require(which < CU_LIMIT_MAX, "there is no such limit", CUDA_ERROR_UNSUPPORTED_LIMIT);
  if (which == CU_LIMIT_STACK_SIZE) return the_system().current_device().memory.stack_limit;
  return which == CU_LIMIT_MALLOC_HEAP_SIZE ? the_system().current_device().memory.heap_limit
                                            : others[which];
}

CUresult identify(CUuuid* uuid, CUdevice device) {
  return give(uuid, CUuuid{{'w', 'w', static_cast<char>(the_system().device(device).ordinal)}});
}

}  // namespace

void provide_devices(Table& table) {
  WW_ENTRY(cuDeviceGetUuid) = identify;
  WW_ENTRY(cuDeviceGetPCIBusId) = [](char* text, int length, CUdevice device) {
    std::snprintf(text, length, "0000:%02x:00.0", the_system().device(device).ordinal);
    return CUDA_SUCCESS;
  };
  WW_ENTRY(cuDeviceComputeCapability) = [](int* major, int* minor, CUdevice device) {
    base().device_get_attribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    return base().device_get_attribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  };
  WW_ENTRY(cuDeviceCanAccessPeer) = [](int* can, CUdevice, CUdevice) { return give(can, 0); };
  WW_ENTRY(cuDevicePrimaryCtxReset) = reset;
  WW_ENTRY(cuDevicePrimaryCtxSetFlags) = succeed;
  WW_ENTRY(cuDevicePrimaryCtxGetState) = [](CUdevice, unsigned* flags, int* active) {
    give(flags, 0);
    return give(active, 1);
  };

  WW_ENTRY(cuCtxCreate_v4) = [](CUcontext* context, CUctxCreateParams*, unsigned flags,
                                CUdevice device) { return create_context(context, flags, device); };
  WW_ENTRY(cuCtxDestroy) = destroy_context;
  WW_ENTRY(cuCtxPushCurrent) = push;
  WW_ENTRY(cuCtxPopCurrent) = pop;
  table.slot<CUresult(CUdevice*, CUcontext)>("cuCtxGetDevice_v2") = [](CUdevice* device,
                                                                       CUcontext context) {
    return within(context, [&] { base().context_get_device(device); });
  };
  table.slot<CUresult(CUcontext)>("cuCtxSynchronize_v2") = [](CUcontext context) {
    return within(context, base().context_synchronize);
  };
  WW_ENTRY(cuCtxGetApiVersion) = [](CUcontext, unsigned* version) { return give(version, 3020); };
  WW_ENTRY(cuCtxGetFlags) = [](unsigned* flags) { return give(flags, CU_CTX_MAP_HOST); };
  WW_ENTRY(cuCtxGetLimit) = [](size_t* value, CUlimit which) { return give(value, limit(which)); };
  WW_ENTRY(cuCtxSetLimit) = [](CUlimit which, size_t value) { return give(&limit(which), value); };
  WW_ENTRY(cuCtxGetCacheConfig) = [](CUfunc_cache* config) { return give(config, 0); };
  WW_ENTRY(cuCtxSetCacheConfig) = succeed;
  WW_ENTRY(cuCtxSetSharedMemConfig) = succeed;
  WW_ENTRY(cuCtxResetPersistingL2Cache) = succeed;
  WW_ENTRY(cuCtxGetStreamPriorityRange) = [](int* least, int* greatest) {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
    return CUDA_SUCCESS;
  };
  table.slot<CUresult()>("cuProfilerStart") = succeed;
  table.slot<CUresult()>("cuProfilerStop") = succeed;

  // The names that CUDA 12's header gives these.
  table.slot<decltype(create_context)>("cuCtxCreate_v2") = create_context;
  table.slot<decltype(identify)>("cuDeviceGetUuid") = identify;
  table.slot<decltype(cuEventElapsedTime)>("cuEventElapsedTime") = base().event_elapsed_time;
}

}  // namespace warpwright::stand_in
