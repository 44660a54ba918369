// The products and sums for which PyTorch has no vectorised kernel: an operand is broadcast or
// strided, or the types differ.
#include "python/native/torch/call.hpp"
#include "python/native/torch/strided.hpp"

namespace warpwright::pytorch {
namespace {

// In 16 bits, this gives about a block to each SM. A smaller call is bound by the host anyway.
constexpr std::int64_t least_operand_elements = 1 << 20;

bool is_slow_arithmetic(std::span<const Value> arguments) {
  Object *const first = arguments[0].object, *const second = arguments[1].object;
  if (std::max(elements_in(first), elements_in(second)) < least_operand_elements) return false;
  if (arguments[0].kind() != Kind::tensor || arguments[1].kind() != Kind::tensor) return false;
  // Without axes, an operand may be a Python number or on the host, and has other rules for types.
  const Layout a = layout_of(first), b = layout_of(second);
  if (a.shape.empty() || b.shape.empty()) return false;
  for (const Value& alpha : arguments.subspan(2)) {
    if (alpha.kind() != Kind::integer || alpha.integer != 1) return false;
  }
  const std::int32_t a_type = dtype_in(first), b_type = dtype_in(second);
  if (a_type == b_type && (are_dense_alike(a, b) || are_dense_alike(b, a))) return false;
  return is_float_dtype(a_type) && is_float_dtype(b_type);
}

// ---- The result's strides, as TensorIterator chooses them ----

// Whether `inner` belongs outside of `outer`. The first operand that can tell decides.
std::optional<bool> are_reversed(std::span<const Tensor> operands, const Axes& shape,
                                 std::int64_t outer, std::int64_t inner) {
  for (const Tensor& operand : operands) {
    const auto is_broadcast = [&](std::int64_t axis) {
      return operand.shape[axis] != shape[axis] || operand.strides[axis] == 0;
    };
    if (is_broadcast(outer) || is_broadcast(inner)) continue;
    const std::int64_t excess = operand.strides[inner] - operand.strides[outer];
    if (excess != 0) return excess > 0;
    if (shape[inner] > shape[outer]) return true;
  }
  return std::nullopt;
}

Axes result_strides(const Tensor& a, const Tensor& b, const Axes& shape) {
  // These cases differ from the sort below only in the strides of axes with one element.
  if (a.shape == b.shape) {
    const Axes first = contiguous_strides(shape);
    for (const Axes& usual : {first, shape.size() == 4 ? image_strides(shape, true) : first}) {
      if (a.has_strides(usual) && b.has_strides(usual)) return usual;
    }
    const Layout layout{a.shape, a.strides};
    if (a.strides == b.strides && are_dense_alike(layout, layout)) return a.strides;
  }
  // Axes may be unordered, so the outcome depends on the very steps of this insertion sort.
  const Tensor operands[] = {a.widened(shape.size()), b.widened(shape.size())};
  Axes order = usual_order(shape.size());
  for (std::ptrdiff_t start = std::ssize(order) - 1; start-- > 0;) {
    for (auto outer = start, inner = start + 1; inner < std::ssize(order); ++inner) {
      const std::optional<bool> swaps = are_reversed(operands, shape, order[outer], order[inner]);
      if (!swaps) continue;
      if (!*swaps) break;
      std::swap(order[outer], order[inner]);
      outer = inner;
    }
  }
  return strides_in_order(shape, order);
}

// ---- The operators ----

// The values of the field `mode`.
enum class Arithmetic : std::uint8_t { multiply, add };

// Both modes are commutative, even for NaN, of which a GPU makes only one.
void combine(Call& call, Arithmetic mode, const Tensor& result, Tensor first, Tensor second) {
  if (first.type != result.type) std::swap(first, second);
  require(first.type == result.type, "it mixes f16 and bf16");
  const Tensor operands[] = {first.widened(result.rank()), second.widened(result.rank())};
  std::vector<Axis> axes = merged_axes(result, operands);
  fill_up(axes);
  const Axis &columns = axes[0], &rows = axes[1], &inner = axes[2], &outer = axes[3];
  const auto [a_step, b_step] = std::pair(columns.from_strides[0], columns.from_strides[1]);
  require(std::max(a_step, b_step) == 1, "its operands have no contiguous axis in common");

  const std::int64_t packet = result.is_16_bit() ? 8 : 4;
  const auto view = [&](std::size_t i) {
    const bool per_row = columns.from_strides[i] == 0;
    const Tensor operand =
        operands[i].viewed({outer.extent, inner.extent, rows.extent, per_row ? 1 : columns.extent},
                           {outer.from_strides[i], inner.from_strides[i], rows.from_strides[i], 1});
    require(per_row || has_packets(operand, packet), "its rows are not aligned");
    return operand;
  };
  const Tensor a = view(0), b = view(1);
  const Tensor y = result.viewed({outer.extent, inner.extent, rows.extent, columns.extent},
                                 {outer.to_stride, inner.to_stride, rows.to_stride, 1});
  // clang-format off
  call.run("broadcast", {
      {"outer", outer.extent}, {"inner", inner.extent}, {"rows", rows.extent},
      {"columns", columns.extent}, {"type", a.type}, {"b_type", b.type},
      {"mode", static_cast<std::int64_t>(mode)},
      {"a_per_row", a_step == 0}, {"b_per_row", b_step == 0}},
      {{"a", a}, {"b", b}, {"y", y}});
  // clang-format on
  call.give(result);
}

template <Arithmetic mode>
void into_new(Call& call) {
  const Tensor a = call.tensor(0), b = call.tensor(1);
  const std::size_t rank = std::max(a.rank(), b.rank());
  Axes shape = a.widened(rank).shape;
  for (std::ptrdiff_t axis = -std::ssize(b.shape); axis < 0; ++axis) {
    require_valid(shape[axis] == b.shape[axis] || shape[axis] == 1 || b.shape[axis] == 1);
    shape[axis] = std::max(shape[axis], b.shape[axis]);
  }
  const ww_type type = a.type == b.type ? a.type : WW_TYPE_F32;
  combine(call, mode, call.empty(shape, type, result_strides(a, b, shape)), a, b);
}

template <Arithmetic mode>
void in_place(Call& call) {
  const Tensor a = call.tensor(0), b = call.tensor(1);
  require(a.type == b.type || a.type == WW_TYPE_F32, "it narrows its result");
  combine(call, mode, a, a, b);
}

const Served served[] = {{"aten::mul.Tensor", into_new<Arithmetic::multiply>, is_slow_arithmetic},
                         {"aten::add.Tensor", into_new<Arithmetic::add>, is_slow_arithmetic},
                         {"aten::mul_.Tensor", in_place<Arithmetic::multiply>, is_slow_arithmetic},
                         {"aten::add_.Tensor", in_place<Arithmetic::add>, is_slow_arithmetic}};

}  // namespace
}  // namespace warpwright::pytorch
