// warpwright::linear.detached, the fused linear layer. _linear.py defines it, and its fallback.
#include "lib/types.hpp"
#include "python/native/torch/product.hpp"

namespace warpwright::pytorch {
namespace {

constexpr std::string_view gate_names[] = {"none", "concatenated", "interleaved"};

std::int64_t number_of(std::string_view name, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  require_valid(found != names.end());
  return found - names.begin();
}

// With all its leading axes as one.
Tensor as_matrix(Call& call, const Tensor& tensor, bool needs_rows) {
  if (!tensor || (tensor.rank() == 2 && (!needs_rows || tensor.has_rows()))) return tensor;
  return call.contiguous(tensor).viewed({tensor.size() / tensor.shape[-1], tensor.shape[-1]});
}

void linear(Call& call) {
  const Tensor x = call.tensor(0), weight = call.tensor(1), residual = call.optional_tensor(3);
  const Tensor bias = call.contiguous(call.optional_tensor(2));
  const auto activation =
      static_cast<ww_activation>(number_of(call.text(4), runtime::activation_names));
  const std::int64_t gate = number_of(call.text(5), gate_names);
  require(gate == 0 ? x.is_float() : x.is_16_bit(), "we have no kernel for its type");
  require_valid(weight.rank() == 2 && weight.type == x.type && weight.shape[1] == x.shape[-1]);

  Axes shape = x.shape;
  shape[-1] = weight.shape[0] / (gate == 0 ? 1 : 2);
  require_valid(shape[-1] > 0 && (!residual || residual.shape == shape));
  const Tensor y = call.empty(shape, x.type);
  const Tensor rows = as_matrix(call, x, gate != 0), addend = as_matrix(call, residual, true);
  const Tensor result = as_matrix(call, y, true);
  if (gate == 0) {
    const bool is_matrix = weight.has_rows() || weight.transposed().has_rows();
    multiply(call, {.a = rows,
                    .b = (is_matrix ? weight : call.contiguous(weight)).transposed(),
                    .c = addend,
                    .d = result,
                    .bias = bias,
                    .activation = activation,
                    .c_after_activation = addend && activation != WW_ACTIVATION_NONE});
  } else {
    call.slower_with("linear_portable");
    call.run("linear",
             {{"m", rows.shape[0]},
              {"n", shape[-1]},
              {"k", rows.shape[1]},
              {"type", x.type},
              {"activation", activation},
              {"gate", gate}},
             {{"x", rows}, {"w", weight}, {"bias", bias}, {"residual", addend}, {"y", result}});
  }
  call.give(y);
}

const Served served[] = {{"warpwright::linear.detached", linear}};

}  // namespace
}  // namespace warpwright::pytorch
