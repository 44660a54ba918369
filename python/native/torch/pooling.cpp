// Maximum and average pooling of images, and their gradients. PyTorch pools rows as images too.
#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {
namespace {

class Pooling {
 public:
  // The window, the stride and the padding start at `place`. Three more arguments say the rest.
  Pooling(Call& call, const Tensor& x, std::ptrdiff_t place, bool is_maximum)
      : y_shape(x.shape), call_(call), x_(x), channels_last_(x.suggests_channels_last()) {
    require(x.is_float(), "we have no kernel for its type");
    require_valid(x.rank() == 3 || x.rank() == 4);
    window_ = call.integers(place, 2);
    stride_ = call.integers(place + 1).size() == 0 ? window_ : call.integers(place + 1, 2);
    padding_ = call.integers(place + 2, 2);
    if (is_maximum) {
      require(call.integers(place + 3, 2) == Axes{1, 1}, "its window is dilated");
    } else {
      mode_ = call.flag(place + 4) ? WW_POOL_AVERAGE_WITH_PADDING : WW_POOL_AVERAGE;
      require(call.is_none(place + 5), "it has a divisor of its own");
    }
    const bool rounds_up = call.flag(place + (is_maximum ? 4 : 3));
    for (const int axis : {-2, -1}) {
      const std::int64_t stride = stride_[axis], pad = padding_[axis], side = window_[axis];
      require_valid(std::min(stride, side) > 0 && std::max(stride, side) < INT32_MAX && pad >= 0 &&
                    pad <= side / 2 && x.shape[axis] + 2 * pad >= side);
      const std::int64_t room = x.shape[axis] + 2 * pad - side, whole = room / stride + 1;
      // A partial window must start before the input ends.
      const bool has_partial =
          rounds_up && room % stride != 0 && whole * stride < x.shape[axis] + pad;
      y_shape[axis] = whole + has_partial;
      has_partial_windows_ |= has_partial;
    }
  }

  Tensor empty(const Axes& shape, ww_type type) const {
    return call_.empty(shape, type, image_strides(shape, channels_last_));
  }

  // As the runtime has it: dense, and with five axes.
  Tensor operand(const Tensor& tensor) const {
    if (!tensor) return {};
    const Tensor dense = call_.arranged(tensor, image_strides(tensor.shape, channels_last_));
    return dense.widened(4).widened(5, 2);
  }

  void run(ww_pass pass, Tensors tensors) const {
    // clang-format off
    call_.run("pool", {
        {"pass", pass}, {"mode", mode_}, {"type", x_.type}, {"has_indices", mode_ == WW_POOL_MAX},
        {"layout", channels_last_ ? WW_LAYOUT_CHANNELS_LAST : WW_LAYOUT_CHANNELS_FIRST},
        {"n", x_.rank() == 4 ? x_.shape[0] : 1}, {"c", x_.shape[-3]},
        {"h", x_.shape[-2]}, {"w", x_.shape[-1]}, {"r", window_[0]}, {"s", window_[1]},
        {"pad_h", padding_[0]}, {"pad_w", padding_[1]},
        {"stride_h", stride_[0]}, {"stride_w", stride_[1]}, {"ceil_mode", has_partial_windows_}},
        tensors);
    // clang-format on
  }

  Axes y_shape;

 private:
  Call& call_;
  const Tensor& x_;
  bool channels_last_, has_partial_windows_ = false;
  ww_pool_mode mode_ = WW_POOL_MAX;
  Axes window_, stride_, padding_;
};

template <bool is_maximum>
void pool(Call& call) {
  const Tensor x = call.tensor(0);
  const Pooling p(call, x, 1, is_maximum);
  const Tensor y = p.empty(p.y_shape, x.type);
  const Tensor indices = is_maximum ? p.empty(p.y_shape, WW_TYPE_I64) : Tensor{};
  p.run(WW_PASS_FORWARD,
        {{"input", p.operand(x)}, {"result", p.operand(y)}, {"indices", p.operand(indices)}});
  is_maximum ? call.give(y, indices) : call.give(y);
}

// Of x it reads only the shape and the layout.
template <bool is_maximum>
void pool_backward(Call& call) {
  const Tensor dy = call.tensor(0), x = call.tensor(1);
  const Tensor indices = is_maximum ? call.tensor(7) : Tensor{};
  const Pooling p(call, x, 2, is_maximum);
  require_valid(dy.shape == p.y_shape && (!indices || indices.shape == p.y_shape));
  const Tensor dx = p.empty(x.shape, x.type);
  p.run(WW_PASS_INPUT_GRADIENT, {{"output_gradient", p.operand(dy)},
                                 {"saved_indices", p.operand(indices)},
                                 {"result", p.operand(dx)}});
  call.give(dx);
}

const Served served[] = {
    {"aten::max_pool2d_with_indices", pool<true>},
    {"aten::max_pool2d_with_indices_backward", pool_backward<true>},
    {"aten::avg_pool2d", pool<false>},
    {"aten::avg_pool2d_backward", pool_backward<false>},
};

}  // namespace
}  // namespace warpwright::pytorch
