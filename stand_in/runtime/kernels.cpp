// Launches, and what can be asked about a kernel.
#include <vector>

#include "stand_in/runtime/runtime.hpp"

namespace warpwright::stand_in {
namespace {

// What stands between <<< and >>>. The kernel's arguments may launch others meanwhile.
thread_local std::vector<cudaLaunchConfig_t> configurations;

CUlaunchConfig configuration_of(const cudaLaunchConfig_t& launch) {
  if (launch.dynamicSmemBytes > UINT32_MAX) throw cudaErrorInvalidValue;
  return {launch.gridDim.x,
          launch.gridDim.y,
          launch.gridDim.z,
          launch.blockDim.x,
          launch.blockDim.y,
          launch.blockDim.z,
          static_cast<unsigned>(launch.dynamicSmemBytes),
          resolve(launch.stream),
          adapt<CUlaunchAttribute*>(launch.attrs),
          launch.numAttrs};
}

cudaError_t launch_with(const cudaLaunchConfig_t* launch, const void* kernel, void** arguments) {
  const CUlaunchConfig configuration = configuration_of(*launch);
  return call(cuLaunchKernelEx, &configuration, kernel, arguments, static_cast<void**>(nullptr));
}

template <bool cooperative>
cudaError_t launch(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                   cudaStream_t stream) {
  cudaLaunchAttribute together{.id = cudaLaunchAttributeCooperative, .val = {.cooperative = 1}};
  const cudaLaunchConfig_t launch{grid, block, shared_bytes, stream, &together, cooperative};
  return launch_with(&launch, kernel, arguments);
}

cudaError_t describe(cudaFuncAttributes* attributes, const void* kernel) {
  cudaFuncAttributes& is = *attributes = {};
  const auto read = [function = function_of(kernel)](auto& field, CUfunction_attribute which) {
    int value = 0;
    check(cuFuncGetAttribute(&value, which, function));
    field = value;
  };
  read(is.sharedSizeBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  read(is.constSizeBytes, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  read(is.localSizeBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  read(is.maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  read(is.numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  read(is.ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  read(is.binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  read(is.maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  read(is.preferredShmemCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  read(is.clusterDimMustBeSet, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
  read(is.requiredClusterWidth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  read(is.requiredClusterHeight, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
  read(is.requiredClusterDepth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
  read(is.nonPortableClusterSizeAllowed, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  return cudaSuccess;
}

}  // namespace

void provide_kernels(Table& table) {
  table.slot<decltype(cudaLaunchKernel)>("__cudaLaunchKernel") = launch<false>;
  WW_ENTRY(cudaLaunchKernel) = launch<false>;
  WW_ENTRY(cudaLaunchCooperativeKernel) = launch<true>;
  WW_ENTRY(cudaLaunchKernelExC) = launch_with;

  WW_ENTRY(cudaFuncGetAttributes) = describe;
  WW_ENTRY(cudaFuncSetAttribute) = as<cuFuncSetAttribute>;
  WW_ENTRY(cudaFuncSetCacheConfig) = as<cuFuncSetCacheConfig>;
  WW_ENTRY(cudaFuncSetSharedMemConfig) = succeed;
  WW_ENTRY(cudaFuncGetName) = as<cuFuncGetName>;
  WW_ENTRY(cudaFuncGetParamInfo) = as<cuFuncGetParamInfo>;
  // The emulator's kernels and functions have the same handles.
  constexpr auto get_handle = [](auto* handle, const void* kernel) {
    *reinterpret_cast<CUfunction*>(handle) = function_of(kernel);
    return cudaSuccess;
  };
  WW_ENTRY(cudaGetFuncBySymbol) = get_handle;
  WW_ENTRY(cudaGetKernel) = get_handle;
  WW_ENTRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor) =
      as<cuOccupancyMaxActiveBlocksPerMultiprocessor>;
  WW_ENTRY(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) =
      as<cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags>;
  WW_ENTRY(cudaOccupancyMaxActiveClusters) = [](int* count, const void* kernel,
                                                const cudaLaunchConfig_t* launch) {
    const CUlaunchConfig configuration = configuration_of(*launch);
    return call(cuOccupancyMaxActiveClusters, count, kernel, &configuration);
  };

  WW_ENTRY(cudaLibraryLoadData) = as<cuLibraryLoadData>;
  WW_ENTRY(cudaLibraryLoadFromFile) = as<cuLibraryLoadFromFile>;
  WW_ENTRY(cudaLibraryUnload) = as<cuLibraryUnload>;
  WW_ENTRY(cudaLibraryGetKernel) = as<cuLibraryGetKernel>;
  WW_ENTRY(cudaLibraryGetGlobal) = as<cuLibraryGetGlobal>;
  WW_ENTRY(cudaLibraryGetManaged) = as<cuLibraryGetManaged>;
}

// nvcc turns <<<...>>> into these, and __cudaLaunchKernel.
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  const cudaLaunchConfig_t launch = configurations.back();
  configurations.pop_back();
  std::tie(*grid, *block, *shared_bytes, *stream) =
      std::tie(launch.gridDim, launch.blockDim, launch.dynamicSmemBytes, launch.stream);
  return cudaSuccess;
}

// The caller keeps the answer for good, so any failure is left to the launch.
cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return cudaSuccess;
}
}

}  // namespace warpwright::stand_in
