// The element types under the names that specs use, and their conversions to and from f32.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

namespace kit {

using f32 = float;
using f16 = __half;
using bf16 = __nv_bfloat16;

__device__ inline float widen(f32 value) { return value; }
__device__ inline float widen(f16 value) { return __half2float(value); }
__device__ inline float widen(bf16 value) { return __bfloat162float(value); }

// Rounds to nearest.
template <class T>
__device__ T narrow(float value) {
  return T(value);
}

// nvcc compiles the same thing, written with memcpy, to accesses of single bytes.
template <class To, class From>
__device__ To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace kit
