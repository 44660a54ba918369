// Softmax and log-softmax, and their gradients.
#include "python/native/torch/norm.hpp"

namespace warpwright::pytorch {
namespace {

// On a GPU, PyTorch lets the softmax of an f16 tensor be f32.
Norm over_axis(Call& call, ww_norm_mode mode, const Tensor& like, std::int64_t axis, ww_type type,
               ww_type y_type) {
  Norm p = Norm::over(call, mode, like, axis_of(like, axis), axis_of(like, axis) + 1);
  require_valid(type == y_type ||
                (type == WW_TYPE_F16 && y_type == WW_TYPE_F32 && !call.is_emulated()));
  p.type = p.parameter_type = type;
  p.y_type = y_type;
  return p;
}

template <ww_norm_mode mode>
void softmax(Call& call) {
  const Tensor x = call.tensor(0);
  require_valid(!call.flag(2) || x.type == WW_TYPE_F16);
  const Norm p =
      over_axis(call, mode, x, call.integer(1), x.type, call.flag(2) ? WW_TYPE_F32 : x.type);
  const Tensor y = call.empty(x.shape, p.y_type);
  if (p.pixels == 1) call.slower_with("norm_staged");
  p.run(false, {{"x", p.whole(call.contiguous(x))}, {"y", p.whole(y)}});
  call.give(y);
}

template <ww_norm_mode mode>
void softmax_backward(Call& call) {
  const Tensor dy = call.tensor(0), y = call.tensor(1);
  require_valid(dy.shape == y.shape);
  const Norm p = over_axis(call, mode, dy, call.integer(2), type_of(call.integer(3)), dy.type);
  const Tensor dx = call.empty(y.shape, p.type);
  if (p.pixels == 1 && p.c > 1024) call.slower_with("norm_staged");
  p.run(true, {{"dy", p.whole(call.contiguous(dy))},
               {"forward_y", p.whole(call.contiguous(y))},
               {"dx", p.whole(dx)}});
  call.give(dx);
}

const Served served[] = {
    {"aten::_softmax", softmax<WW_NORM_SOFTMAX>},
    {"aten::_softmax_backward_data", softmax_backward<WW_NORM_SOFTMAX>},
    {"aten::_log_softmax", softmax<WW_NORM_LOG_SOFTMAX>},
    {"aten::_log_softmax_backward_data", softmax_backward<WW_NORM_LOG_SOFTMAX>},
};

}  // namespace
}  // namespace warpwright::pytorch
