// Devices and their properties.
#include <cuda_profiler_api.h>

#include "stand_in/runtime/runtime.hpp"

namespace warpwright::stand_in {
namespace {

// The properties that are left at zero are those of features that the emulator lacks.
cudaError_t describe(cudaDeviceProp* properties, int device) {
  cudaDeviceProp& is = *properties = {};
  check(cuDeviceGetName(is.name, sizeof is.name, device));
  check(cuDeviceGetUuid(&is.uuid, device));
  check(cuDeviceTotalMem(&is.totalGlobalMem, device));
  const auto read = [&](auto& property, CUdevice_attribute which) {
    int value = 0;
    check(cuDeviceGetAttribute(&value, which, device));
    property = value;
  };
#define WW_READ(property, attribute) read(is.property, CU_DEVICE_ATTRIBUTE_##attribute)
  WW_READ(major, COMPUTE_CAPABILITY_MAJOR);
  WW_READ(minor, COMPUTE_CAPABILITY_MINOR);
  WW_READ(multiProcessorCount, MULTIPROCESSOR_COUNT);
  WW_READ(warpSize, WARP_SIZE);
  WW_READ(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
  WW_READ(maxThreadsDim[0], MAX_BLOCK_DIM_X);
  WW_READ(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
  WW_READ(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
  WW_READ(maxGridSize[0], MAX_GRID_DIM_X);
  WW_READ(maxGridSize[1], MAX_GRID_DIM_Y);
  WW_READ(maxGridSize[2], MAX_GRID_DIM_Z);
  WW_READ(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
  WW_READ(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
  WW_READ(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
  WW_READ(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
  WW_READ(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
  WW_READ(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  WW_READ(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  WW_READ(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK);
  WW_READ(totalConstMem, TOTAL_CONSTANT_MEMORY);
  WW_READ(l2CacheSize, L2_CACHE_SIZE);
  WW_READ(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH);
  WW_READ(memPitch, MAX_PITCH);
  WW_READ(textureAlignment, TEXTURE_ALIGNMENT);
  WW_READ(pciBusID, PCI_BUS_ID);
  WW_READ(asyncEngineCount, ASYNC_ENGINE_COUNT);
  WW_READ(concurrentKernels, CONCURRENT_KERNELS);
  WW_READ(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED);
  WW_READ(unifiedAddressing, UNIFIED_ADDRESSING);
  WW_READ(canMapHostMemory, CAN_MAP_HOST_MEMORY);
  WW_READ(hostRegisterSupported, HOST_REGISTER_SUPPORTED);
  WW_READ(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
  WW_READ(managedMemory, MANAGED_MEMORY);
  WW_READ(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS);
  WW_READ(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED);
  WW_READ(cooperativeLaunch, COOPERATIVE_LAUNCH);
  WW_READ(clusterLaunch, CLUSTER_LAUNCH);
  return cudaSuccess;
}

cudaError_t reset() {
  CUdevice device = 0;
  check(cuCtxGetDevice(&device));
  check(cuDevicePrimaryCtxReset(device));
  locate_managed_variables();
  cudaGetLastError();
  return cudaSuccess;
}

cudaError_t find_in_driver(const char* name, void** address, unsigned version,
                           unsigned long long flags, cudaDriverEntryPointQueryResult* status) {
  return call(cuGetProcAddress, name, address, version, flags, status);
}

}  // namespace

CUcontext context_of(int device) {
  CUcontext context = nullptr;
  check(cuDevicePrimaryCtxRetain(&context, device));
  return context;
}

void provide_devices(Table& table) {
  WW_ENTRY(cudaDriverGetVersion) = as<cuDriverGetVersion>;
  WW_ENTRY(cudaRuntimeGetVersion) = [](int* version) {
    return *version = CUDART_VERSION, cudaSuccess;
  };
  WW_ENTRY(cudaGetDriverEntryPointByVersion) = find_in_driver;
  WW_ENTRY(cudaGetDriverEntryPoint) = [](const char* name, void** address, auto... rest) {
    return find_in_driver(name, address, CUDART_VERSION, rest...);
  };
  WW_ENTRY(cudaGetDeviceCount) = as<cuDeviceGetCount>;
  WW_ENTRY(cudaGetDevice) = as<cuCtxGetDevice>;
  WW_ENTRY(cudaSetDevice) = [](int device) { return call(cuCtxSetCurrent, context_of(device)); };
  WW_ENTRY(cudaInitDevice) = succeed;
  WW_ENTRY(cudaGetDeviceFlags) = as<cuCtxGetFlags>;
  WW_ENTRY(cudaSetDeviceFlags) = succeed;
  WW_ENTRY(cudaGetDeviceProperties) = describe;
  WW_ENTRY(cudaDeviceGetAttribute) = as<cuDeviceGetAttribute>;
  WW_ENTRY(cudaDeviceGetPCIBusId) = as<cuDeviceGetPCIBusId>;
  WW_ENTRY(cudaDeviceCanAccessPeer) = as<cuDeviceCanAccessPeer>;
  WW_ENTRY(cudaDeviceGetLimit) = as<cuCtxGetLimit>;
  WW_ENTRY(cudaDeviceSetLimit) = as<cuCtxSetLimit>;
  WW_ENTRY(cudaDeviceGetCacheConfig) = as<cuCtxGetCacheConfig>;
  WW_ENTRY(cudaDeviceSetCacheConfig) = as<cuCtxSetCacheConfig>;
  WW_ENTRY(cudaDeviceSetSharedMemConfig) = succeed;
  WW_ENTRY(cudaDeviceGetStreamPriorityRange) = as<cuCtxGetStreamPriorityRange>;
  WW_ENTRY(cudaCtxResetPersistingL2Cache) = as<cuCtxResetPersistingL2Cache>;
  WW_ENTRY(cudaDeviceSynchronize) = [] { return call(cuCtxSynchronize); };
  WW_ENTRY(cudaDeviceReset) = reset;
  WW_ENTRY(cudaProfilerStart) = succeed;
  WW_ENTRY(cudaProfilerStop) = succeed;
}

}  // namespace warpwright::stand_in
