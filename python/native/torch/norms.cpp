// Layer, RMS, group and batch norm, and their gradients.
#include <limits>

#include "python/native/torch/norm.hpp"

namespace warpwright::pytorch {
namespace {

struct Gradients {
  Tensor dx, dgain, dbias;
};

// Runs a norm's backward pass, for the results that the last argument's mask asks for. dx gets the
// strides of x, which is dense. In a frozen batch norm, the statistics are the running ones.
Gradients differentiate(Norm& p, const Tensor& dy, const Tensor& x, const Tensor& gain,
                        const Tensor& mean, const Tensor& scale, const Axes& mask,
                        double epsilon = 0) {
  Call& call = p.call;
  const bool wants_dbias = mask.size() > 2 && mask[2] != 0;
  require_valid(dy.shape == x.shape && dy.type == x.type);
  require(gain || (mask[1] == 0 && !wants_dbias), "it has no weight");
  const Gradients results{mask[0] != 0 ? call.empty(x.shape, x.type, x.strides) : Tensor{},
                          mask[1] != 0 ? call.empty(gain.shape, gain.type) : Tensor{},
                          wants_dbias ? call.empty(gain.shape, gain.type) : Tensor{}};
  const bool is_frozen = p.mode == WW_NORM_FROZEN_BATCH;
  if (!is_frozen) p.statistics_type = scale.type;
  p.run(true,
        {{"dy", p.whole(call.arranged(dy, x.strides))},
         {"x", p.whole(x)},
         {"gain", p.flat(gain)},
         {is_frozen ? "frozen_mean" : "saved_mean", p.flat(mean)},
         {is_frozen ? "frozen_variance" : "saved_rstd", p.flat(scale)},
         {"dx", p.whole(results.dx)},
         {"dgain", p.flat(results.dgain)},
         {"dbias", p.flat(results.dbias)}},
        {{"epsilon", epsilon}}, mask[0] != 0);
  return results;
}

bool fits(const Tensor& parameter, const Axes& shape) {
  return !parameter || parameter.shape == shape;
}

// ---- Layer and RMS norm ----

Norm over_last_axes(Call& call, ww_norm_mode mode, const Tensor& x, const Axes& axes,
                    const Tensor& gain) {
  const std::int64_t first = std::ssize(x.shape) - std::ssize(axes);
  require_valid(axes.size() > 0 && first >= 0 && fits(gain, axes) &&
                std::equal(axes.begin(), axes.end(), x.shape.begin() + first));
  return Norm::over(call, mode, x, first, std::ssize(x.shape));
}

template <ww_norm_mode mode>
void row_norm(Call& call) {
  constexpr bool is_layer = mode == WW_NORM_LAYER;
  const Tensor given = call.tensor(0), gain = call.optional_tensor(2);
  const Tensor bias = is_layer ? call.optional_tensor(3) : Tensor{};
  const Axes axes = call.integers(1);
  Norm p = over_last_axes(call, mode, given, axes, gain);
  require_valid(fits(bias, axes));
  // The CPU's kernels, for which the emulator stands in, keep statistics in the parameters' type.
  if (is_layer && call.is_emulated()) p.statistics_type = given.type;
  const double epsilon = call.is_none(-1) ? std::numeric_limits<float>::epsilon() : call.real(-1);

  Axes statistics = given.shape;
  for (std::ptrdiff_t axis = -std::ssize(axes); axis < 0; ++axis) statistics[axis] = 1;
  const Tensor x = call.contiguous(given), y = call.empty(x.shape, x.type);
  const Tensor mean = is_layer ? call.empty(statistics, p.statistics_type) : Tensor{};
  const Tensor rstd = call.empty(statistics, p.statistics_type);
  p.run(false,
        {{"x", p.whole(x)},
         {"gain", p.flat(gain)},
         {"bias", p.flat(bias)},
         {"y", p.whole(y)},
         {"mean", p.flat(mean)},
         {"rstd", p.flat(rstd)}},
        {{"epsilon", epsilon}});
  is_layer ? call.give(y, mean, rstd) : call.give(y, rstd);
}

void layer_norm_backward(Call& call) {
  const Tensor x = call.contiguous(call.tensor(1)), gain = call.optional_tensor(5);
  const Tensor bias = call.optional_tensor(6);
  const Axes axes = call.integers(2), mask = call.integers(-1, 3);
  require_valid(bias ? bias.shape == axes && bias.type == x.type : mask[2] == 0);
  Norm p = over_last_axes(call, WW_NORM_LAYER, x, axes, gain);
  const auto [dx, dgain, dbias] =
      differentiate(p, call.tensor(0), x, gain, call.tensor(3), call.tensor(4), mask);
  call.give(dx, dgain, dbias);
}

void rms_norm_backward(Call& call) {
  const Tensor x = call.contiguous(call.tensor(1)), gain = call.optional_tensor(4);
  Norm p = over_last_axes(call, WW_NORM_RMS, x, call.integers(2), gain);
  const Gradients results =
      differentiate(p, call.tensor(0), x, gain, {}, call.tensor(3), call.integers(-1, 2));
  call.give(results.dx, results.dgain);
}

// ---- Group norm ----

// The batch, the channels, the pixels and the groups are the arguments from `place`.
Norm over_groups(Call& call, const Tensor& x, const Tensor& gain, std::ptrdiff_t place) {
  require_valid(x.rank() >= 2);
  require(x.is_contiguous(), "its input is not contiguous");
  Norm p = Norm::over(call, WW_NORM_GROUP, x, 1, 2);
  p.groups = call.integer(place + 3);
  p.statistics_type = x.type;
  require_valid(call.integer(place) == p.n && call.integer(place + 1) == p.c &&
                call.integer(place + 2) == p.pixels && p.groups > 0 && p.c % p.groups == 0 &&
                fits(gain, {p.c}));
  return p;
}

void group_norm(Call& call) {
  const Tensor x = call.tensor(0), gain = call.optional_tensor(1), bias = call.optional_tensor(2);
  const Norm p = over_groups(call, x, gain, 3);
  require_valid(fits(bias, {p.c}));
  const Tensor y = call.empty(x.shape, x.type);
  const Tensor mean = call.empty({p.n, p.groups}, x.type), rstd = call.empty_like(mean);
  p.run(false,
        {{"x", p.whole(x)},
         {"gain", p.flat(gain)},
         {"bias", p.flat(bias)},
         {"y", p.whole(y)},
         {"mean", p.flat(mean)},
         {"rstd", p.flat(rstd)}},
        {{"epsilon", call.real(-1)}});
  call.give(y, mean, rstd);
}

void group_norm_backward(Call& call) {
  const Tensor x = call.tensor(1), gain = call.optional_tensor(4);
  Norm p = over_groups(call, x, gain, 5);
  const auto [dx, dgain, dbias] = differentiate(p, call.tensor(0), x, gain, call.tensor(2),
                                                call.tensor(3), call.integers(-1, 3));
  call.give(dx, dgain, dbias);
}

// ---- Batch norm ----

// `parameters` all have an element for each channel, and one type.
Norm over_batch(Call& call, const Tensor& x, bool is_training,
                std::initializer_list<Tensor> parameters) {
  require_valid(x.rank() >= 2);
  Norm p = Norm::over(call, is_training ? WW_NORM_BATCH : WW_NORM_FROZEN_BATCH, x, 1, 2);
  p.channels_last = !x.is_contiguous();
  require(x.has_strides(image_strides(x.shape, p.channels_last)),
          "its input is dense in neither layout");
  for (const Tensor& each : parameters) {
    require_valid(fits(each, {p.c}));
    if (each) p.parameter_type = each.type;
  }
  if (call.is_emulated()) p.statistics_type = p.parameter_type;
  const bool is_unaligned = p.n < 16 && p.pixels % 8 != 0;
  if (!p.channels_last && p.pixels > 1 && (x.size() < 1 << 20 || is_unaligned)) {
    call.slower("a small or unaligned batch norm with the channels first");
  }
  return p;
}

// cuDNN has a kernel of its own for this kind, which is as fast as ours.
bool is_cudnns_best(const Norm& p) {
  return p.mode == WW_NORM_BATCH && p.type == WW_TYPE_F16 && (p.channels_last || p.pixels == 1);
}

void mark_if_slower_than_cudnn(const Norm& p) {
  const bool is_one_launch = !p.channels_last || p.mode == WW_NORM_FROZEN_BATCH;
  if (is_cudnns_best(p) || (is_one_launch && p.n * p.pixels <= 1 << 15)) {
    p.call.slower("a batch norm that suits cuDNN");
  }
}

// cuDNN's operator has PyTorch's arguments, and one more result: a reserve, which we leave empty.
// In inference, it and the CPU's kernel save no statistics.
template <bool is_cudnn>
void batch_norm(Call& call) {
  const Tensor x = call.tensor(0), gain = call.optional_tensor(1), bias = call.optional_tensor(2);
  const Tensor running_mean = call.optional_tensor(3), running_variance = call.optional_tensor(4);
  const bool is_training = call.flag(5);
  require_valid(running_mean ? static_cast<bool>(running_variance)
                             : is_training && !running_variance);
  require_valid(!is_cudnn || (gain.type == WW_TYPE_F32 && bias &&
                              x.suggests_channels_last() == !x.is_contiguous()));
  require(call.real(7) > 0, "its epsilon is not positive");
  const Norm p = over_batch(call, x, is_training, {gain, bias, running_mean, running_variance});

  if (is_cudnn) {
    require(!is_cudnns_best(p), "cuDNN's backward pass may need what its forward pass reserves");
    mark_if_slower_than_cudnn(p);
  }

  const bool saves = is_training || !(is_cudnn || call.is_emulated());
  const Tensor y = call.empty(x.shape, x.type, x.strides);
  const Tensor mean = call.empty({saves ? p.c : 0}, p.statistics_type);
  const Tensor rstd = call.empty(mean.shape, mean.type);
  const Tensor reserve = is_cudnn ? call.empty({0}, WW_TYPE_U8) : Tensor{};
  p.run(false,
        {{"x", p.whole(x)},
         {"gain", p.flat(gain)},
         {"bias", p.flat(bias)},
         {"y", p.whole(y)},
         {is_training ? "running_mean" : "frozen_mean", running_mean},
         {is_training ? "running_variance" : "frozen_variance", running_variance},
         {"mean", saves ? mean : Tensor{}},
         {"rstd", saves ? rstd : Tensor{}}},
        {{"momentum", call.real(6)}, {"epsilon", call.real(7)}});
  is_cudnn ? call.give(y, mean, rstd, reserve) : call.give(y, mean, rstd);
}

void batch_norm_backward(Call& call) {
  const Tensor x = call.tensor(1), gain = call.optional_tensor(2);
  const bool is_training = call.flag(7);
  const Tensor mean = call.tensor(is_training ? 5 : 3), scale = call.tensor(is_training ? 6 : 4);
  Norm p = over_batch(call, x, is_training, {gain, is_training ? Tensor{} : mean});
  const Axes mask = call.integers(-1, 3);
  require(is_training || !p.channels_last || mask[0] == 0,
          "PyTorch gives a frozen batch norm's gradient with the channels first");
  const auto [dx, dgain, dbias] =
      differentiate(p, call.tensor(0), x, gain, mean, scale, mask, call.real(8));
  call.give(dx, dgain, dbias);
}

void cudnn_batch_norm_backward(Call& call) {
  const Tensor x = call.tensor(0), gain = call.tensor(2);
  Norm p = over_batch(call, x, true, {gain});
  mark_if_slower_than_cudnn(p);
  const auto [dx, dgain, dbias] =
      differentiate(p, call.tensor(1), x, gain, call.tensor(5), call.tensor(6), {1, 1, 1});
  call.give(dx, dgain, dbias);
}

const Served served[] = {
    {"aten::native_layer_norm", row_norm<WW_NORM_LAYER>},
    {"aten::native_layer_norm_backward", layer_norm_backward},
    {"aten::_fused_rms_norm", row_norm<WW_NORM_RMS>},
    {"aten::_fused_rms_norm_backward", rms_norm_backward},
    {"aten::native_group_norm", group_norm},
    {"aten::native_group_norm_backward", group_norm_backward},
    {"aten::native_batch_norm", batch_norm<false>},
    {"aten::_native_batch_norm_legit", batch_norm<false>},
    {"aten::native_batch_norm_backward", batch_norm_backward},
    {"aten::cudnn_batch_norm", batch_norm<true>},
    {"aten::cudnn_batch_norm_backward", cudnn_batch_norm_backward},
};

}  // namespace
}  // namespace warpwright::pytorch
