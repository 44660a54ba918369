// What every call to the runtime shares: a context, and the thread's last error.
#include <algorithm>
#include <utility>

#include "stand_in/runtime/runtime.hpp"

namespace warpwright::stand_in {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local bool has_own_default_stream = false;

const Table& table() {
  static const Table* const entries = [] {
    auto* table = new Table;  // Never destroyed: a program's static objects call CUDA as it exits.
    for (const auto provide :
         {provide_devices, provide_graphs, provide_kernels, provide_memory, provide_streams}) {
      provide(*table);
    }
    return table;
  }();
  return *entries;
}

void ensure_context() {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context != nullptr) return;
  if (const CUresult result = cuInit(0); result == CUDA_ERROR_INVALID_VALUE) {
    stop(Error(Failure::bad_input, cudaGetErrorString(static_cast<cudaError_t>(result))));
  }
  check(cuCtxSetCurrent(context_of(0)));
}

}  // namespace

CUstream resolve(cudaStream_t stream) {
  return stream == nullptr && has_own_default_stream ? CU_STREAM_PER_THREAD : stream;
}

Word dispatch(std::string_view name, const Arguments& arguments) {
  has_own_default_stream = without_stream_suffix(name) != name;
  cudaError_t result = cudaSuccess;
  try {
    ensure_context();
    result = static_cast<cudaError_t>(static_cast<uint32_t>(std::apply(table()[name], arguments)));
  } catch (const cudaError_t error) {
    result = error;
  }
  if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
  return result;
}

}  // namespace warpwright::stand_in

using warpwright::stand_in::last_error;

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
#define WW_ERROR(code) {code, #code},
  static constexpr std::pair<cudaError_t, const char*> names[] = {
#include "errors.inc"
  };
  const auto* found = std::ranges::find(names, error, [](const auto& each) { return each.first; });
  return found != std::end(names) ? found->second : "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = nullptr;
  const bool has_reason = cuGetErrorString(static_cast<CUresult>(error), &text) == CUDA_SUCCESS &&
                          !std::string_view(text).starts_with("CUDA_");
  return has_reason ? text : cudaGetErrorName(error);
}
