// A problem of the operation `norm`, and PyTorch's tensors as its operands.
#pragma once

#include <warpwright/norm.h>

#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {

inline std::int64_t axis_of(const Tensor& tensor, std::int64_t axis) {
  const std::int64_t rank = std::ssize(tensor.shape);
  require_valid(axis >= -rank && axis < rank);
  return axis < 0 ? axis + rank : axis;
}

inline std::int64_t product_of(const Axes& shape, std::int64_t first, std::int64_t end) {
  return Axes(std::span(shape.begin() + first, shape.begin() + end)).product();
}

struct Norm {
  // Of a dense tensor whose channels are the axes from `first` to before `end`.
  static Norm over(Call& call, ww_norm_mode mode, const Tensor& x, std::int64_t first,
                   std::int64_t end) {
    require(x.is_float(), "we have no kernel for its type");
    return {call,
            mode,
            x.type,
            x.type,
            x.type,
            WW_TYPE_F32,
            product_of(x.shape, 0, first),
            product_of(x.shape, first, end),
            product_of(x.shape, end, std::ssize(x.shape))};
  }

  Tensor whole(const Tensor& tensor) const {
    return tensor.viewed({n, c, pixels},
                         channels_last ? Axes{c * pixels, 1, c} : Axes{c * pixels, pixels, 1});
  }
  Tensor flat(const Tensor& tensor) const {
    return tensor ? call.contiguous(tensor).viewed({tensor.size()}) : Tensor{};
  }

  void run(bool is_backward, Tensors tensors, Scalars scalars = {}, bool has_dx = true) const {
    const bool is_last = channels_last || pixels == 1;
    // clang-format off
    call.run("norm", {
        {"pass", is_backward}, {"mode", mode}, {"parameters_only", !has_dx},
        {"layout", is_last ? WW_LAYOUT_CHANNELS_LAST : WW_LAYOUT_CHANNELS_FIRST},
        {"n", n}, {"c", c}, {"pixels", pixels}, {"groups", groups},
        {"type", type}, {"y_type", y_type}, {"parameter_type", parameter_type},
        {"statistics_type", statistics_type}},
        tensors, scalars);
    // clang-format on
  }

  Call& call;
  ww_norm_mode mode;
  ww_type type, y_type, parameter_type, statistics_type;
  std::int64_t n, c, pixels, groups = 1;
  bool channels_last = false;
};

}  // namespace warpwright::pytorch
