// convolution and convolution_backward, plain and transposed, over one to three axes.
#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {
namespace {

// A transposed convolution is the input gradient of a plain one with the same weight, whose input
// is shaped like the transposed one's output.
class Convolution {
 public:
  // The stride and the five arguments that follow it start at `place`.
  Convolution(Call& call, const Tensor& x, const Tensor& weight, std::ptrdiff_t place)
      : call_(call), weight_shape_(weight.shape), type_(x.type) {
    require(x.is_float(), "we have no kernel for its type");
    // PyTorch's own kernels lay out their results by other rules.
    require(call.settings().uses_cudnn, "torch.backends.cudnn.enabled is off");
    require_valid(x.rank() >= 3 && x.rank() <= 5 && weight.rank() == x.rank() &&
                  weight.type == x.type);
    const std::size_t axes = x.rank() - 2;
    stride_ = call.integers(place, axes);
    padding_ = call.integers(place + 1, axes);
    dilation_ = call.integers(place + 2, axes);
    is_transposed = call.flag(place + 3);
    groups_ = call.integer(place + 5);
    require_valid(groups_ > 0 && groups_ <= weight.shape[0] &&
                  x.shape[1] == (is_transposed ? weight.shape[0] : weight.shape[1] * groups_));
    find_output_shape(x, call.integers(place + 4, axes));
    input_shape_ = is_transposed ? y_shape : x.shape;

    channels_last_ = x.suggests_channels_last() || weight.suggests_channels_last();
    require(axes > 1 || weight.is_contiguous(), "its weight has one axis and is not contiguous");
  }

  Tensor arranged(const Tensor& tensor) const {
    return call_.arranged(tensor, image_strides(tensor.shape, channels_last_));
  }

  // cuDNN lays out a gradient as its operands suggest. One that is dense in both layouts, as with
  // a single channel, may not suggest the layer's.
  void require_layout(const Axes& shape, bool is_suggested) const {
    const Tensor gradient{.shape = shape, .strides = image_strides(shape, channels_last_)};
    require(is_suggested || gradient.is_contiguous(), "its operands suggest different layouts");
  }

  // Of `input`, `filter` and `output`, a pass reads the two that its result is not shaped like.
  Tensor run(ww_pass pass, const Axes& shape, const Tensor& input, const Tensor& filter,
             const Tensor& output, const Tensor& bias = {}) const {
    const auto in_3d = [](const Tensor& tensor) { return tensor.widened(5, 2); };
    // The depth, height or width of something that has only the last of them.
    const auto of = [&](const Axes& values, int back, std::int64_t otherwise) {
      return back > std::ssize(stride_) ? otherwise : values[-back];
    };
    const Tensor result = call_.empty(shape, type_, image_strides(shape, channels_last_));
    mark_if_slower(static_cast<bool>(bias));
    // clang-format off
    call_.run("conv", {
        {"pass", pass}, {"type", type_}, {"has_bias", static_cast<bool>(bias)},
        {"type_compute", uses_tf32() ? WW_TYPE_TF32 : WW_TYPE_F32},
        {"layout", channels_last_ ? WW_LAYOUT_CHANNELS_LAST : WW_LAYOUT_CHANNELS_FIRST},
        {"max_error_growth", call_.settings().max_error_growth},
        {"n", input_shape_[0]}, {"c", input_shape_[1]}, {"k", weight_shape_[0]}, {"groups", groups_},
        {"d", of(input_shape_, 3, 1)}, {"h", of(input_shape_, 2, 1)}, {"w", input_shape_[-1]},
        {"t", of(weight_shape_, 3, 1)}, {"r", of(weight_shape_, 2, 1)}, {"s", weight_shape_[-1]},
        {"pad_d", of(padding_, 3, 0)}, {"pad_h", of(padding_, 2, 0)}, {"pad_w", padding_[-1]},
        {"stride_d", of(stride_, 3, 1)}, {"stride_h", of(stride_, 2, 1)}, {"stride_w", stride_[-1]},
        {"dilation_d", of(dilation_, 3, 1)}, {"dilation_h", of(dilation_, 2, 1)},
        {"dilation_w", dilation_[-1]}},
        {{"input", in_3d(input)}, {"filter", in_3d(filter)}, {"output_gradient", in_3d(output)},
         {"bias", bias}, {"result", in_3d(result)}});
    // clang-format on
    return result;
  }

  bool is_transposed;
  Axes y_shape;

 private:
  void find_output_shape(const Tensor& x, const Axes& output_padding) {
    constexpr std::int64_t most = 1 << 20;  // So that nothing below overflows.
    y_shape = {x.shape[0], is_transposed ? weight_shape_[1] * groups_ : weight_shape_[0]};
    for (int axis = 0; axis < std::ssize(stride_); ++axis) {
      const std::int64_t stride = stride_[axis], pad = padding_[axis], extra = output_padding[axis];
      require_valid(std::min(stride, dilation_[axis]) > 0 && std::min(pad, extra) >= 0 &&
                    std::max({stride, dilation_[axis], pad}) < most &&
                    (is_transposed || extra == 0));
      require(extra < stride, "its output padding is not below the stride");
      const std::int64_t extent = x.shape[2 + axis];
      const std::int64_t span = dilation_[axis] * (weight_shape_[2 + axis] - 1) + 1;
      const std::int64_t room = is_transposed ? (extent - 1) * stride - 2 * pad + span + extra - 1
                                              : extent + 2 * pad - span;
      require_valid(room >= 0);
      y_shape.push_back(room / (is_transposed ? 1 : stride) + 1);
    }
  }

  bool uses_tf32() const { return type_ == WW_TYPE_F32 && call_.settings().tf32_in_convolutions; }

  void mark_if_slower(bool has_bias) const {
    const bool is_pointwise = weight_shape_.product() == weight_shape_[0] * weight_shape_[1];
    const bool is_tall_and_narrow = std::min(weight_shape_[0], weight_shape_[1]) < 64 &&
                                    y_shape.product() / y_shape[1] >= 1 << 16;
    if (groups_ > 1 && weight_shape_[1] == 1) {
      if (channels_last_) call_.slower_unless("conv_depthwise_tiled");
    } else if (type_ != WW_TYPE_F32 && is_pointwise && is_tall_and_narrow && channels_last_ &&
               !has_bias) {
      call_.slower("a 16-bit 1 x 1 convolution of many pixels with few channels");
    }
    // In tf32, the portable kernel's filter gradient is mostly faster than cuDNN's.
    if (!uses_tf32()) call_.slower_with("conv_portable");
  }

  Call& call_;
  Axes weight_shape_, input_shape_, stride_, padding_, dilation_;
  std::int64_t groups_;
  ww_type type_;
  bool channels_last_;
};

void convolution(Call& call) {
  const Tensor given_x = call.tensor(0), given_weight = call.tensor(1);
  const Convolution layer(call, given_x, given_weight, 3);
  const Tensor x = layer.arranged(given_x), weight = layer.arranged(given_weight);
  const Tensor bias = call.contiguous(call.optional_tensor(2));
  call.give(layer.is_transposed
                ? layer.run(WW_PASS_INPUT_GRADIENT, layer.y_shape, {}, weight, x, bias)
                : layer.run(WW_PASS_FORWARD, layer.y_shape, x, weight, {}, bias));
}

void convolution_backward(Call& call) {
  const Tensor given_dy = call.tensor(0), x = call.tensor(1), weight = call.tensor(2);
  const Convolution layer(call, x, weight, 4);
  const Axes is_wanted = call.integers(10);
  require_valid(given_dy.shape == layer.y_shape && given_dy.type == x.type);
  require(is_wanted[0] != 0 || is_wanted[1] != 0, "it asks only for the bias's gradient");

  const Tensor dy = layer.arranged(given_dy);
  Tensor dx, dweight, dbias;
  if (is_wanted[0] != 0) {
    const Tensor filter = layer.arranged(weight);
    const bool dy_suggests = !layer.is_transposed || dy.suggests_channels_last();
    layer.require_layout(x.shape, dy_suggests || filter.suggests_channels_last());
    dx = layer.is_transposed ? layer.run(WW_PASS_FORWARD, x.shape, dy, filter, {})
                             : layer.run(WW_PASS_INPUT_GRADIENT, x.shape, {}, filter, dy);
  }
  if (is_wanted[1] != 0) {
    const Tensor input = layer.arranged(x);
    layer.require_layout(weight.shape, input.suggests_channels_last());
    dweight = layer.is_transposed ? layer.run(WW_PASS_FILTER_GRADIENT, weight.shape, dy, {}, input)
                                  : layer.run(WW_PASS_FILTER_GRADIENT, weight.shape, input, {}, dy);
  }
  if (is_wanted[2] != 0) {
    Axes all_but_channels = {0};
    for (int axis = 2; axis < std::ssize(dy.shape); ++axis) all_but_channels.push_back(axis);
    dbias = call.sum(dy, all_but_channels);
  }
  call.give(dx, dweight, dbias);
}

const Served served[] = {
    {"aten::convolution", convolution},
    {"aten::convolution_backward", convolution_backward},
};

}  // namespace
}  // namespace warpwright::pytorch
