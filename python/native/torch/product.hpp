// The matrix product behind mm, its relatives, the scaled product and the fused linear layer.
#pragma once

#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {

// d = activation(alpha * scale_a * scale_b * a @ b + beta * c + bias), for matrices or batches.
struct Product {
  Tensor a, b;                    // With any strides, unless they are views of ours.
  Tensor c, d;                    // With rows.
  Tensor bias, scale_a, scale_b;  // Contiguous vectors.
  double alpha = 1, beta = 1;
  ww_bias_axis bias_axis = WW_BIAS_PER_COLUMN;
  ww_activation activation = WW_ACTIVATION_NONE;
  bool c_after_activation = false, fast_accumulation = false;
};

void multiply(Call& call, const Product& product);

}  // namespace warpwright::pytorch
