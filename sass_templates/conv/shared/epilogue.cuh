// result = activation(alpha * sum + beta * addend + bias), in a type that is chosen at launch.
#pragma once

#include "common/activation.cuh"
#include "conv/implicit/types.cuh"
#include "conv/shared/predicated.cuh"

namespace conv {

template <class Visit>
__device__ void with_type(uint32_t type, Visit visit) {
  implicit::with_type<kit::bf16, kit::f16, kit::f32>(type, visit);
}

// The first half of the epilogue, for the sums of one channel.
struct Scaling {
  __device__ float operator()(float sum) const { return fmaf(alpha, sum, bias); }

  float alpha, bias = -0.0F;  // Adding this changes no value, not even a zero's sign.
};

// epilogue_arguments() of epilogue.py gives the members. Offsets count elements.
struct Epilogue {
  __device__ Scaling scaling() const { return {alpha_pointer != nullptr ? *alpha_pointer : alpha}; }

  __device__ Scaling scaling(uint32_t channel) const {
    Scaling scaling = this->scaling();
    if (bias == nullptr) return scaling;
    with_type(type_result,
              [&]<class T>(T) { scaling.bias = kit::widen(static_cast<const T*>(bias)[channel]); });
    return scaling;
  }

  // Whether store() may take the place of finish().
  __device__ bool only_scales() const { return (read_beta() == 0) & (activation == 0); }

  template <class T, int N>
  __device__ void store(int64_t offset, const kit::Packet<float, N>& scaled,
                        bool is_wanted = true) const {
    store_if(static_cast<T*>(result) + offset, kit::narrow<T>(scaled), is_wanted);
  }

  // The second half. Its code is long, so call it from one place.
  template <bool Activates = true, int N>
  __device__ void finish(int64_t offset, kit::Packet<float, N> scaled) const {
    if (const float beta = read_beta(); beta != 0) {
      with_type(type_result, [&]<class T>(T) {
        const auto terms = kit::widen(kit::load<N>(static_cast<const T*>(addend) + offset));
        for (int i = 0; i < N; ++i) scaled[i] = fmaf(beta, terms[i], scaled[i]);
      });
    }
    if constexpr (Activates) {
      kit::with_activation(activation, [&](auto function) {
        for (float& value : scaled.elements) value = function(value);
      });
    }
    with_type(type_result, [&]<class T>(T) { store<T>(offset, scaled); });
  }

  __device__ float read_beta() const { return beta_pointer != nullptr ? *beta_pointer : beta; }

  void* result;
  const void *addend, *bias;
  const float *alpha_pointer, *beta_pointer;
  float alpha, beta;
  uint32_t type_result, activation;
};

// Where a filter gradient goes: to the result, or to a part of the workspace. See partial_sums.py.
struct PartialSums {
  __device__ void store(uint32_t part, int64_t element, float sum) const {
    epilogue.finish<false>(part * part_stride + element, kit::filled<1>(epilogue.scaling()(sum)));
  }

  uint64_t part_stride;
  Epilogue epilogue;
};

}  // namespace conv
