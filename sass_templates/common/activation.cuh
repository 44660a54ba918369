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

// x Phi(x) = max(x, 0) - |x| Phi(-|x|), with the polynomial of activation.ptx.j2 for log2
// Phi(-|x|).
__device__ inline float gelu_exact(float x) {
  constexpr float coefficients[] = {-1.89034154e-06F, 2.85575934e-05F, -0.00013761624F,
                                    -0.000245970732F, 0.00719293999F,  -0.0525751635F,
                                    -0.459186345F,    -1.15110719F,    -1};
  float tail = coefficients[0];
#pragma unroll
  for (int i = 1; i < 9; ++i) tail = fmaf(tail, fabsf(x), coefficients[i]);
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
  return fmaf(-fminf(fabsf(x), 1000), tail, relu(x));
}

#ifdef ACTIVATION_RELU  // ACTIVATION_CODES of activation.py is in the kernel's context.
// Calls use(function) with the named activation, or not at all. So many values share one branch.
template <class Use>
__device__ void with_activation(unsigned activation, Use use) {
  if (activation == ACTIVATION_RELU) {
    use([](float x) { return relu(x); });
  } else if (activation == ACTIVATION_GELU) {
    use([](float x) { return gelu(x); });
  } else if (activation == ACTIVATION_SILU) {
    use([](float x) { return silu(x); });
  } else if (activation == ACTIVATION_GELU_EXACT) {
    use([](float x) { return gelu_exact(x); });
  }
}

__device__ inline float activate(float x, unsigned activation) {
  with_activation(activation, [&](auto function) { x = function(x); });
  return x;
}
#endif

}  // namespace kit
