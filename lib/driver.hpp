// The table of CUDA driver entry points. The runtime and the tools reach a device only through it,
// so the emulator, or a test's faulty driver, can stand in for libcuda.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace warpwright::runtime {

// ENTRY(member, function): every entry has the signature and meaning of the CUDA function.
// context_get_resource is null in a driver from before green contexts.
#define WW_DRIVER_ENTRIES(ENTRY)                                         \
  ENTRY(init, cuInit)                                                    \
  ENTRY(driver_get_version, cuDriverGetVersion)                          \
  ENTRY(get_error_name, cuGetErrorName)                                  \
  ENTRY(get_error_string, cuGetErrorString)                              \
  ENTRY(device_get_count, cuDeviceGetCount)                              \
  ENTRY(device_get, cuDeviceGet)                                         \
  ENTRY(device_get_name, cuDeviceGetName)                                \
  ENTRY(device_get_attribute, cuDeviceGetAttribute)                      \
  ENTRY(device_total_memory, cuDeviceTotalMem)                           \
  ENTRY(primary_context_retain, cuDevicePrimaryCtxRetain)                \
  ENTRY(primary_context_release, cuDevicePrimaryCtxRelease)              \
  ENTRY(context_get_current, cuCtxGetCurrent)                            \
  ENTRY(context_set_current, cuCtxSetCurrent)                            \
  ENTRY(context_get_device, cuCtxGetDevice)                              \
  ENTRY(context_get_id, cuCtxGetId)                                      \
  ENTRY(context_get_resource, cuCtxGetDevResource)                       \
  ENTRY(context_synchronize, cuCtxSynchronize)                           \
  ENTRY(library_load_data, cuLibraryLoadData)                            \
  ENTRY(library_unload, cuLibraryUnload)                                 \
  ENTRY(library_get_kernel, cuLibraryGetKernel)                          \
  ENTRY(kernel_get_function, cuKernelGetFunction)                        \
  ENTRY(kernel_set_attribute, cuKernelSetAttribute)                      \
  ENTRY(launch_kernel, cuLaunchKernelEx)                                 \
  ENTRY(occupancy_max_active_clusters, cuOccupancyMaxActiveClusters)     \
  ENTRY(tensor_map_encode_tiled, cuTensorMapEncodeTiled)                 \
  ENTRY(tensor_map_encode_im2col, cuTensorMapEncodeIm2col)               \
  ENTRY(tensor_map_replace_address, cuTensorMapReplaceAddress)           \
  ENTRY(memory_get_info, cuMemGetInfo)                                   \
  ENTRY(memory_allocate, cuMemAlloc)                                     \
  ENTRY(memory_free, cuMemFree)                                          \
  ENTRY(memory_pool_create, cuMemPoolCreate)                             \
  ENTRY(memory_pool_destroy, cuMemPoolDestroy)                           \
  ENTRY(memory_pool_set_attribute, cuMemPoolSetAttribute)                \
  ENTRY(memory_allocate_from_pool_async, cuMemAllocFromPoolAsync)        \
  ENTRY(memory_free_async, cuMemFreeAsync)                               \
  ENTRY(host_allocate, cuMemHostAlloc)                                   \
  ENTRY(host_free, cuMemFreeHost)                                        \
  ENTRY(pointer_get_attribute, cuPointerGetAttribute)                    \
  ENTRY(copy_to_device, cuMemcpyHtoD)                                    \
  ENTRY(copy_to_host, cuMemcpyDtoH)                                      \
  ENTRY(copy_to_device_async, cuMemcpyHtoDAsync)                         \
  ENTRY(copy_to_host_async, cuMemcpyDtoHAsync)                           \
  ENTRY(copy_on_device_async, cuMemcpyDtoDAsync)                         \
  ENTRY(set_bytes_async, cuMemsetD8Async)                                \
  ENTRY(stream_create, cuStreamCreate)                                   \
  ENTRY(stream_destroy, cuStreamDestroy)                                 \
  ENTRY(stream_get_context, cuStreamGetCtx)                              \
  ENTRY(stream_synchronize, cuStreamSynchronize)                         \
  ENTRY(stream_query, cuStreamQuery)                                     \
  ENTRY(stream_wait_event, cuStreamWaitEvent)                            \
  ENTRY(stream_begin_capture, cuStreamBeginCapture)                      \
  ENTRY(stream_end_capture, cuStreamEndCapture)                          \
  ENTRY(stream_is_capturing, cuStreamIsCapturing)                        \
  ENTRY(thread_exchange_capture_mode, cuThreadExchangeStreamCaptureMode) \
  ENTRY(event_create, cuEventCreate)                                     \
  ENTRY(event_destroy, cuEventDestroy)                                   \
  ENTRY(event_record, cuEventRecord)                                     \
  ENTRY(event_synchronize, cuEventSynchronize)                           \
  ENTRY(event_query, cuEventQuery)                                       \
  ENTRY(event_elapsed_time, cuEventElapsedTime)                          \
  ENTRY(graph_instantiate, cuGraphInstantiateWithFlags)                  \
  ENTRY(graph_launch, cuGraphLaunch)                                     \
  ENTRY(graph_destroy, cuGraphDestroy)                                   \
  ENTRY(graph_exec_destroy, cuGraphExecDestroy)

struct Driver {
#define WW_DECLARE_ENTRY(member, function) decltype(&::function) member = nullptr;  // NOLINT
  WW_DRIVER_ENTRIES(WW_DECLARE_ENTRY)
#undef WW_DECLARE_ENTRY
};

// libwarpwright_emulator.so exports a function of this type, with C linkage, under this name. It
// returns null unless `table_bytes` is its own sizeof(Driver).
using EmulatorEntry = const Driver* (*)(std::size_t table_bytes);
inline constexpr const char* emulator_entry_name = "warpwright_emulator_driver";

// The initialised driver for "gpu" or "emulator"; "" stands for WARPWRIGHT_DEVICE, else "gpu".
// Throws StatusError (lib/status.hpp) naming what is missing.
const Driver& open_driver(std::string_view device);

// Throws StatusError for no GPU or an old driver.
void initialize(const Driver& driver);

[[noreturn]] void reject_result(const Driver& driver, CUresult result, std::string_view action);

// Throws StatusError unless `result` is success. `action` completes "could not ...".
inline void check(const Driver& driver, CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) reject_result(driver, result, action);
}

}  // namespace warpwright::runtime
