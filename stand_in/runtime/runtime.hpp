// The stand-in for libcudart: the runtime API on top of the driver API. The two share their error
// codes, handles, flags and enumerations, so most of it is a list of which call means which.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <type_traits>

#include "stand_in/entries.hpp"

namespace warpwright::stand_in {

// An entry may throw its error.
inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw static_cast<cudaError_t>(result);
}

// The null stream is the thread's own in a program built with --default-stream per-thread.
CUstream resolve(cudaStream_t stream);

// A kernel is named by its host function, or by a cudaKernel_t.
CUfunction function_of(const void* kernel);
CUdeviceptr address_of_symbol(const void* symbol, size_t* bytes = nullptr);
void locate_managed_variables();

CUDA_MEMCPY3D box_of(const cudaMemcpy3DParms& copy);
CUcontext context_of(int device);

// One of the runtime's arguments as the driver takes it.
template <typename To, typename From>
To adapt(From value) {
  if constexpr (std::is_same_v<To, CUstream>) {
    return resolve(value);
  } else if constexpr (std::is_same_v<To, CUfunction>) {
    return function_of(value);
  } else {
    return std::bit_cast<To>(value);
  }
}

template <typename... Parameters, typename... Values>
cudaError_t call(CUresult (*function)(Parameters...), Values... values) {
  return static_cast<cudaError_t>(function(adapt<Parameters>(values)...));
}

// The runtime function that passes its arguments to one of the driver's, and then `more`.
template <auto function, auto... more>
inline constexpr auto as = [](auto... values) { return call(function, values..., more...); };

inline constexpr auto succeed = [](auto...) { return cudaSuccess; };

void provide_devices(Table& table);
void provide_graphs(Table& table);
void provide_kernels(Table& table);
void provide_memory(Table& table);
void provide_streams(Table& table);

}  // namespace warpwright::stand_in
