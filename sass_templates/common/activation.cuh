// The activations of activation.ptx.j2, instruction for instruction. NaN stays NaN.
#pragma once

namespace kit {
namespace detail {

constexpr double log2_e = 1.4426950408889634;

__device__ inline float at_least(float x, float least) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(least));
  return x;
}

// x * sigmoid(y), given exponent = -y * log2(e). The sigmoid is 0 well above -1000, and the floor
// keeps -Inf from meeting that 0.
__device__ inline float times_sigmoid(float x, float exponent) {
  float power, sigmoid;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(sigmoid) : "f"(power + 1));
  return at_least(x, -1000) * sigmoid;
}

}  // namespace detail

__device__ inline float relu(float x) { return detail::at_least(x, 0); }

__device__ inline float silu(float x) {
  return detail::times_sigmoid(x, x * static_cast<float>(-detail::log2_e));
}

// 0.5 x (1 + tanh(u)) = x sigmoid(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
__device__ inline float gelu(float x) {
  constexpr double linear = -2 * 0.7978845608028654 * detail::log2_e, cubic = linear * 0.044715;
  return detail::times_sigmoid(x, x * fmaf(x * x, cubic, linear));
}

#ifdef ACTIVATION_RELU  // ACTIVATION_CODES of activation.py is in the kernel's context.
__device__ inline float activate(float x, unsigned activation) {
  if (activation == ACTIVATION_RELU) return relu(x);
  if (activation == ACTIVATION_GELU) return gelu(x);
  return activation == ACTIVATION_SILU ? silu(x) : x;
}
#endif

}  // namespace kit
