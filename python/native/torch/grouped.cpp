// _grouped_mm, in the three forms that a mixture of experts and its gradients take.
#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {
namespace {

enum Pass : std::uint8_t { forward, input_gradient, weight_gradient };

// PyTorch also checks the strides of axes with one element.
bool has_tma_rows(const Tensor& tensor) {
  return tensor.has_aligned_rows() && tensor.strides[-1] == 1 && tensor.strides[-2] % 8 == 0 &&
         tensor.strides[-2] >= tensor.shape[-1];
}

// Its rows are padded to 16 bytes.
Tensor new_result(Call& call, const Axes& shape, ww_type type) {
  Axes padded = shape;
  padded[-1] = (shape[-1] + 7) / 8 * 8;
  return call.empty(shape, type, contiguous_strides(padded));
}

void grouped_mm(Call& call) {
  const Tensor a = call.tensor(0), b = call.tensor(1);
  require(a.is_16_bit(), "we have no kernel for its type");
  require(a.rank() == 2, "its first operand has a matrix for each group");
  const Tensor ends = call.tensor(2);
  require_valid(call.is_none(3) && (call.is_none(4) || type_of(call.integer(4)) == a.type));
  require_valid(ends.rank() == 1 && (b.rank() == 2 || b.rank() == 3) && a.shape[1] == b.shape[-2]);

  const auto run = [&](Pass pass, std::int64_t rows, std::int64_t n, std::int64_t k,
                       Tensors tensors) {
    call.slower_with("experts_portable");
    call.run("experts",
             {{"pass", pass},
              {"experts", ends.size()},
              {"rows", rows},
              {"n", n},
              {"k", k},
              {"type", a.type}},
             tensors);
  };
  const char* const strides = "we have no kernel for its strides";
  const std::int64_t m = a.shape[0], terms = a.shape[1], columns = b.shape[-1];
  if (b.rank() == 2) {
    require(has_tma_rows(a.transposed()) && has_tma_rows(b), strides);
    const Tensor d = new_result(call, {ends.size(), m, columns}, a.type);
    run(weight_gradient, terms, m, columns,
        {{"ends", ends}, {"dy", a.transposed()}, {"x", b}, {"dw", d}});
    return call.give(d);
  }
  require(has_tma_rows(a) && (has_tma_rows(b) || has_tma_rows(b.transposed())), strides);
  const Tensor d = new_result(call, {m, columns}, a.type);
  if (has_tma_rows(b)) {
    run(input_gradient, m, terms, columns, {{"ends", ends}, {"dy", a}, {"w", b}, {"dx", d}});
  } else {
    run(forward, m, columns, terms, {{"ends", ends}, {"x", a}, {"w", b.transposed()}, {"y", d}});
  }
  call.give(d);
}

const Served served[] = {{"aten::_grouped_mm", grouped_mm}};

}  // namespace
}  // namespace warpwright::pytorch
