// The copies for which PyTorch has no vectorised kernel. contiguous(), clone(), to() and reshape()
// all end in copy_, and stack() ends in cat.
#include "python/native/torch/call.hpp"
#include "python/native/torch/strided.hpp"

namespace warpwright::pytorch {
namespace {

// A smaller copy takes a launch's time, whatever its kernel.
constexpr std::int64_t least_elements = 1 << 18;

// ---- Which calls we look at ----

// Counted from the end, as broadcasting does: the last axis is 1. It is 0 if there is none.
std::size_t contiguous_axis(const Layout& layout) {
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    if (layout.shape[axis] > 1 && layout.strides[axis] == 1) return layout.shape.size() - axis;
  }
  return 0;
}

bool is_row_major(const Layout& layout) {
  std::int64_t dense = 1;
  for (std::size_t axis = layout.shape.size(); axis-- > 0; dense *= layout.shape[axis]) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != dense) return false;
  }
  return true;
}

// Between tensors that are dense alike, PyTorch has memcpy, and a vectorised cast from f32.
bool is_slow_copy(std::span<const Value> arguments) {
  Object *const to = arguments[0].object, *const from = arguments[1].object;
  const Layout written = layout_of(to);
  if (elements_of(written) < least_elements) return false;
  const Layout read = layout_of(from);
  if (contiguous_axis(written) == 0 || contiguous_axis(read) == 0 || is_lazy(to) || is_lazy(from)) {
    return false;
  }
  const TensorFacts target = facts_of(to), source = facts_of(from);
  // `x[:, :n] += 1` ends with a copy of that part to itself, which PyTorch skips.
  if (target.device != source.device || target.data == source.data) return false;
  const bool is_vectorised = source.dtype == target.dtype || type_of(source.dtype) == WW_TYPE_F32;
  return is_float_dtype(target.dtype) && is_float_dtype(source.dtype) &&
         !(is_vectorised && are_dense_alike(written, read));
}

// cat skips a vector without elements, whatever the shape of the other parts.
bool is_skipped(std::span<const std::int64_t> shape) { return shape.size() == 1 && shape[0] == 0; }

// PyTorch's cat is vectorised only if all parts are contiguous. Ours takes parts of one shape.
bool is_slow_cat(std::span<const Value> arguments) {
  if (arguments[0].kind() != Kind::list || arguments[0].items().size() > most_sources) return false;
  Layout previous;
  bool has_gaps = false;
  for (const Value& item : arguments[0].items()) {
    if (item.kind() != Kind::tensor) return false;
    const Layout part = layout_of(item.object);
    if (is_skipped(part.shape)) continue;
    if (elements_of(part) < least_elements || contiguous_axis(part) != 1) return false;
    if (!previous.shape.empty() && !std::ranges::equal(previous.shape, part.shape)) return false;
    has_gaps = has_gaps || !is_row_major(part);
    previous = part;
  }
  return has_gaps;
}

// ---- How we copy ----

// Removes the innermost axis but the first that has this stride in the source, if there is one.
Axis take_axis(std::vector<Axis>& axes, std::int64_t from_stride) {
  const auto found = std::find_if(axes.begin() + 1, axes.end(), [&](const Axis& axis) {
    return axis.from_strides[0] == from_stride;
  });
  if (found == axes.end()) return {};
  const Axis axis = *found;
  axes.erase(found);
  return axis;
}

void transpose(Call& call, const Tensor& to, const Tensor& from, std::vector<Axis> axes) {
  const Axis columns = take_axis(axes, 1);
  require(columns.extent > 1, "its source has no contiguous axis");
  axes.insert(axes.begin(), columns);
  fill_up(axes);
  const Axis &rows = axes[1], &inner = axes[2], &outer = axes[3];
  const Tensor x =
      from.viewed({outer.extent, inner.extent, rows.extent, columns.extent},
                  {outer.from_strides[0], inner.from_strides[0], rows.from_strides[0], 1});
  const Tensor y = to.viewed({outer.extent, inner.extent, columns.extent, rows.extent},
                             {outer.to_stride, inner.to_stride, columns.to_stride, 1});
  // A block takes no more than one matrix.
  if (rows.extent * columns.extent < 4096) call.slower("a copy that transposes small matrices");
  // clang-format off
  call.run("transpose", {
      {"outer", outer.extent}, {"inner", inner.extent}, {"rows", rows.extent},
      {"columns", columns.extent}, {"type", from.type}, {"y_type", to.type}},
      {{"x", x}, {"y", y}});
  // clang-format on
}

// The target has `axes` for each of the slices.
void copy_rows(Call& call, const Tensor& to, std::span<const Tensor> sources,
               std::vector<Axis> axes, const Axis& slices) {
  fill_up(axes);
  const Axis &columns = axes[0], &rows = axes[1], &inner = axes[2], &outer = axes[3];
  const Tensor y =
      to.viewed({slices.extent, outer.extent, inner.extent, rows.extent, columns.extent},
                {slices.to_stride, outer.to_stride, inner.to_stride, rows.to_stride, 1});
  const std::int64_t packet = to.is_16_bit() && sources[0].is_16_bit() ? 8 : 4;
  bool is_aligned = has_packets(y, packet);
  std::array<Tensor, most_sources> x;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    require_valid(columns.from_strides[i] == 1);
    x[i] =
        sources[i].viewed({outer.extent, inner.extent, rows.extent, columns.extent},
                          {outer.from_strides[i], inner.from_strides[i], rows.from_strides[i], 1});
    is_aligned = is_aligned && has_packets(x[i], packet);
  }
  if (!is_aligned) call.slower("a copy of unaligned rows");
  // clang-format off
  call.run("strided_copy", {
      {"slices", slices.extent}, {"outer", outer.extent}, {"inner", inner.extent},
      {"rows", rows.extent}, {"columns", columns.extent}, {"type", x[0].type}, {"y_type", to.type}},
      {{"x", x[0]}, {"x1", x[1]}, {"x2", x[2]}, {"x3", x[3]}, {"y", y}});
  // clang-format on
}

void copy(Call& call) {
  const Tensor to = call.tensor(0), from = call.tensor(1).widened(to.rank());
  std::vector<Axis> axes = merged_axes(to, {&from, 1});
  if (axes[0].from_strides[0] != 1) {
    transpose(call, to, from, std::move(axes));
  } else {
    // Slices spare repeated reads, but a small source would leave blocks idle, and stays in the
    // cache anyway. Short rows would be written in parts of lines.
    std::int64_t distinct = 1;
    for (const Axis& axis : axes) distinct *= axis.from_strides[0] == 0 ? 1 : axis.extent;
    const bool has_slices = distinct >= 1 << 16 && axes[0].extent >= 32;
    const Axis slices = has_slices ? take_axis(axes, 0) : Axis{};
    copy_rows(call, to, {&from, 1}, std::move(axes), slices);
  }
  call.give(to);
}

void cat(Call& call) {
  std::vector<Tensor> parts = call.tensors(0);
  for (const Tensor& part : parts) {
    require(part.is_float(), "we have no kernel for its type");
    require(part.type == parts[0].type, "its parts' types differ");
    require(!part.suggests_channels_last(), "its result may have the channels last");
  }
  std::erase_if(parts, [](const Tensor& part) { return is_skipped(part.shape); });

  const std::int64_t axis = call.integer(1), length = parts[0].shape[axis];
  Axes shape = parts[0].shape;
  shape[axis] *= std::ssize(parts);
  const Tensor whole = call.empty(shape, parts[0].type);
  const Tensor first = whole.viewed(parts[0].shape, whole.strides);
  copy_rows(call, first, parts, merged_axes(first, parts),
            {std::ssize(parts), length * whole.strides[axis]});
  call.give(whole);
}

const Served served[] = {{"aten::copy_", copy, is_slow_copy}, {"aten::cat", cat, is_slow_cat}};

}  // namespace
}  // namespace warpwright::pytorch
