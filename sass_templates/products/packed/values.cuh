// Scales and 4-bit floats as plain numbers, for the packer and the references.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "products/packed/layout.cuh"

namespace weight_only {

// To and from the 16 bits of the activations' type.
__device__ inline uint32_t bits_of(const Layout& layout, float value) {
  return layout.is_bf16 ? __bfloat16_as_ushort(__float2bfloat16_rn(value))
                        : __half_as_ushort(__float2half_rn(value));
}

__device__ inline float value_of(const Layout& layout, uint16_t bits) {
  return layout.is_bf16 ? __bfloat162float(__ushort_as_bfloat16(bits))
                        : __half2float(__ushort_as_half(bits));
}

__device__ inline float rounded(const Layout& layout, float value) {
  return value_of(layout, bits_of(layout, value));
}

// An exponent of 0 gives 0, and one of 255 gives Inf.
__device__ inline float power_of_two(uint32_t exponent) {
  return __uint_as_float((exponent & 0xff) << 23);
}

// The magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
__device__ inline float e2m1_value(uint32_t code) {
  return (0xc8643210 >> code % 8 * 4 & 0xf) * (code & 8 ? -0.5F : 0.5F);
}

}  // namespace weight_only
