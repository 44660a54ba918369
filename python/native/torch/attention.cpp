// The operators among which scaled_dot_product_attention chooses. Each has its own conventions for
// its results, which we keep, so that either pass may be PyTorch's.
#include <warpwright/attention.h>

#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {
namespace {

const Axes heads_inside_rows = {0, 2, 1, 3};

class Attention {
 public:
  // q, k and v start at `place`. The scale is every operator's last argument.
  Attention(Call& call, std::ptrdiff_t place, double dropout, bool is_causal,
            ww_diagonal diagonal = WW_DIAGONAL_TOP_LEFT)
      : q(call.tensor(place)), k(call.tensor(place + 1)), v(call.tensor(place + 2)), call_(call) {
    require(q.is_16_bit(), "we have no kernel for its type");
    require(dropout == 0, "it has dropout");
    require_valid(q.rank() == 4 && k.rank() == 4);
    if (!call.is_none(-1)) scale_ = call.real(-1);
    if (!is_causal) return;
    require(diagonal == WW_DIAGONAL_TOP_LEFT || q.shape[2] <= k.shape[2], "a query sees no key");
    causal_ = q.shape[2] == k.shape[2] ? WW_DIAGONAL_EQUAL_LENGTHS : diagonal;
  }

  void add_mask(const Tensor& mask) {
    if (!mask) return;
    require_valid(mask.type == q.type && (mask.rank() == 2 || mask.rank() == 4));
    mask_ = mask.widened(4);
    for (int axis = 0; axis < 4; ++axis) {
      const std::int64_t whole = axis < 3 ? q.shape[axis] : k.shape[2];
      if (mask_.strides[axis] == 0 && mask_.shape[axis] == whole) mask_.shape[axis] = 1;
    }
  }

  Axes lse_shape() const { return {q.shape[0], q.shape[1], q.shape[2]}; }
  Tensor empty_by_rows(const Tensor& like) const {
    return call_.empty(like.shape, like.type, strides_in_order(like.shape, heads_inside_rows));
  }

  void forward(const Tensor& o, const Tensor& lse) const {
    if (!mask_ && q.shape[3] <= 64 && k.shape[2] <= 128 && q.shape[2] > 128) {
      call_.slower("attention of many queries to one tile of keys");
    }
    run(0, {{"q", q}, {"k", k}, {"v", v}, {"mask", mask_}, {"o", o}, {"lse", lse}});
  }

  // The output's gradient is the first argument.
  void backward(const Tensor& o, const Tensor& lse, const Tensor& dq, const Tensor& dk,
                const Tensor& dv) const {
    Tensor o_gradient = call_.tensor(0);
    if (!o_gradient.has_aligned_rows() || std::ranges::count(o_gradient.strides, 0) > 0) {
      o_gradient = call_.contiguous(o_gradient);
    }
    // clang-format off
    run(1, {{"q", q}, {"k", k}, {"v", v}, {"mask", mask_}, {"saved_o", o}, {"saved_lse", lse},
            {"o_gradient", o_gradient}, {"dq", dq}, {"dk", dk}, {"dv", dv}});
    // clang-format on
  }

  const Tensor q, k, v;

 private:
  void run(int pass, Tensors tensors) const {
    const Axes mask_shape =
        mask_ ? mask_.shape : Axes{q.shape[0], q.shape[1], q.shape[2], k.shape[2]};
    call_.slower_with("attention_mma");
    // clang-format off
    call_.run("attention", {
        {"pass", pass}, {"type", q.type}, {"causal", causal_}, {"batch", q.shape[0]},
        {"heads", q.shape[1]}, {"kv_heads", k.shape[1]}, {"q_len", q.shape[2]},
        {"kv_len", k.shape[2]}, {"head_dim", q.shape[3]},
        {"mask_type", mask_ ? mask_.type : WW_TYPE_BOOL}, {"mask_batch", mask_shape[0]},
        {"mask_heads", mask_shape[1]}, {"mask_rows", mask_shape[2]}, {"mask_columns", mask_shape[3]}},
        tensors, {{"scale", scale_}});
    // clang-format on
  }

  Call& call_;
  Tensor mask_;
  double scale_ = WW_ATTENTION_USUAL_SCALE;
  ww_diagonal causal_ = WW_DIAGONAL_NONE;
};

// The backends differ in the log-sum-exp of a row that is wholly masked, so theirs and ours must
// not meet. Our kernels for masks are also the slower ones, except in decoding.
void require_no_mask(const Call& call, std::ptrdiff_t place) {
  require(call.is_none(place), "it has a mask and gradients");
}

void require_no_debug_mask(const Call& call, std::ptrdiff_t place) {
  require(!call.flag(place), "it asks for the debug mask");
}

void require_cudnns_present_results() {
  require(libtorch_release() >= 210, "this PyTorch lays out cuDNN's results otherwise");
}

void flash(Call& call) {
  const Attention a(call, 0, call.real(3), call.flag(4), WW_DIAGONAL_BOTTOM_RIGHT);
  require_no_debug_mask(call, 5);
  const Tensor o = call.empty_like(a.q), lse = call.empty(a.lse_shape(), WW_TYPE_F32);
  a.forward(o, lse);
  call.give(o, lse, Tensor{}, Tensor{}, a.q.shape[2], a.k.shape[2], call.empty({2}, WW_TYPE_U64),
            call.empty({}, WW_TYPE_U64), call.empty({0}, o.type));
}

void flash_backward(Call& call) {
  const Attention a(call, 1, call.real(10), call.flag(11), WW_DIAGONAL_BOTTOM_RIGHT);
  require(call.is_none(6) && call.is_none(7), "its sequences are packed");
  const Tensor dq = call.empty_like(a.q), dk = call.empty_like(a.k), dv = call.empty_like(a.v);
  a.backward(call.tensor(4), call.tensor(5), dq, dk, dv);
  call.give(dq, dk, dv);
}

void cudnn(Call& call) {
  require_cudnns_present_results();
  Attention a(call, 0, call.real(5), call.flag(6));
  require_no_debug_mask(call, 7);
  const bool has_lse = call.flag(4);
  if (has_lse) require_no_mask(call, 3);
  a.add_mask(call.optional_tensor(3));
  Axes lse_shape = a.lse_shape();
  lse_shape.push_back(1);
  const Tensor o = call.empty_like(a.q);
  const Tensor lse = has_lse ? call.empty(lse_shape, WW_TYPE_F32) : Tensor{};
  a.forward(o, lse.viewed(a.lse_shape()));
  call.give(o, lse, Tensor{}, Tensor{}, a.q.shape[2], a.k.shape[2], call.empty({}, WW_TYPE_I64),
            call.empty({}, WW_TYPE_I64), Tensor{});
}

void cudnn_backward(Call& call) {
  require_cudnns_present_results();
  const Attention a(call, 1, call.real(13), call.flag(14));
  require_no_mask(call, 8);
  require(call.is_none(9) && call.is_none(10), "its sequences are packed");
  const Tensor lse = call.contiguous(call.tensor(5));
  require_valid(lse.size() == a.lse_shape().product());
  const Tensor dq = call.empty_like(a.q), dk = call.empty_like(a.k), dv = call.empty_like(a.v);
  a.backward(call.tensor(4), lse.viewed(a.lse_shape()), dq, dk, dv);
  call.give(dq, dk, dv);
}

void efficient(Call& call) {
  Attention a(call, 0, call.real(5), call.flag(6));
  require_valid(a.q.shape[1] == a.k.shape[1]);
  const bool has_lse = call.flag(4);
  if (has_lse) require_no_mask(call, 3);
  require(!has_lse || a.q.shape[2] % 32 == 0, "its log-sum-exp is padded");
  a.add_mask(call.optional_tensor(3));
  Axes lse_shape = a.lse_shape();
  if (!has_lse) lse_shape[2] = 0;
  const Tensor o = a.empty_by_rows(a.q), lse = call.empty(lse_shape, WW_TYPE_F32);
  a.forward(o, has_lse ? lse : Tensor{});
  call.give(o, lse, call.empty({}, WW_TYPE_I64), call.empty({}, WW_TYPE_I64));
}

void efficient_backward(Call& call) {
  const Attention a(call, 1, call.real(9), call.flag(11));
  require_no_mask(call, 4);
  const Tensor lse = call.tensor(6);
  require_valid(lse.rank() == 3 && lse.shape[0] == a.q.shape[0] && lse.shape[1] == a.q.shape[1] &&
                lse.shape[2] >= a.q.shape[2]);
  const Tensor dq = a.empty_by_rows(a.q), dk = a.empty_by_rows(a.k), dv = a.empty_by_rows(a.v);
  a.backward(call.tensor(5), lse.viewed(a.lse_shape(), lse.strides), dq, dk, dv);
  call.give(dq, dk, dv, Tensor{});
}

// These two have a kernel only on the CPU, and so serve the emulator.
void on_cpu(Call& call) {
  Attention a(call, 0, call.real(3), call.flag(4));
  a.add_mask(call.optional_tensor(5));
  const Tensor o = call.empty_like(a.q), lse = call.empty(a.lse_shape(), WW_TYPE_F32);
  a.forward(o, lse);
  call.give(o, call.arranged(lse, strides_in_order(lse.shape, {0, 2, 1})));
}

void on_cpu_backward(Call& call) {
  Attention a(call, 1, call.real(6), call.flag(7));
  a.add_mask(call.optional_tensor(8));
  const Tensor dq = a.empty_by_rows(a.q), dk = a.empty_by_rows(a.k), dv = a.empty_by_rows(a.v);
  a.backward(call.tensor(4), call.contiguous(call.tensor(5)), dq, dk, dv);
  call.give(dq, dk, dv);
}

const Served served[] = {
    {"aten::_scaled_dot_product_flash_attention", flash},
    {"aten::_scaled_dot_product_flash_attention_backward", flash_backward},
    {"aten::_scaled_dot_product_cudnn_attention", cudnn},
    {"aten::_scaled_dot_product_cudnn_attention_backward", cudnn_backward},
    {"aten::_scaled_dot_product_efficient_attention", efficient},
    {"aten::_scaled_dot_product_efficient_attention_backward", efficient_backward},
    {"aten::_scaled_dot_product_flash_attention_for_cpu", on_cpu},
    {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", on_cpu_backward},
};

}  // namespace
}  // namespace warpwright::pytorch
