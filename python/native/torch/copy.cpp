// The copies that transpose. contiguous(), clone(), to() and reshape() all end in copy_.
#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {
namespace {

// A smaller copy takes a launch's time, whatever its kernel.
constexpr std::int64_t least_elements = 1 << 16;

std::ptrdiff_t contiguous_axis(const Layout& layout) {
  std::ptrdiff_t axis = std::ssize(layout.shape) - 1;
  while (axis >= 0 && (layout.shape[axis] == 1 || layout.strides[axis] != 1)) --axis;
  return axis;
}

// The kernel of PyTorch follows the target's order, so it then reads a sector for each element.
bool is_large_transposition(const Layout& to, const Layout& from) {
  std::int64_t elements = 1;
  for (const std::int64_t extent : to.shape) elements *= extent;
  if (elements < least_elements || !std::ranges::equal(to.shape, from.shape)) return false;
  const std::ptrdiff_t written = contiguous_axis(to), read = contiguous_axis(from);
  return written >= 0 && read >= 0 && written != read;
}

struct Axis {
  std::int64_t extent = 1, to_stride = 0, from_stride = 0;
};

// From the target's innermost. Axes that continue one another in both tensors become one.
std::vector<Axis> merged_axes(const Tensor& to, const Tensor& from) {
  std::vector<Axis> axes, merged;
  for (std::ptrdiff_t axis = 0; axis < std::ssize(to.shape); ++axis) {
    if (to.shape[axis] > 1) axes.push_back({to.shape[axis], to.strides[axis], from.strides[axis]});
  }
  std::ranges::sort(axes, {}, &Axis::to_stride);
  std::int64_t span = 1;
  for (const Axis& axis : axes) {
    require(axis.to_stride >= span, "its target may overlap itself");
    span += (axis.extent - 1) * axis.to_stride;
    if (!merged.empty() && axis.to_stride == merged.back().extent * merged.back().to_stride &&
        axis.from_stride == merged.back().extent * merged.back().from_stride) {
      merged.back().extent *= axis.extent;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

void copy(Call& call) {
  const Tensor to = call.tensor(0), from = call.tensor(1);
  require(to.is_float() && from.is_float(), "we have no kernel for its type");
  require_valid(to.shape == from.shape);

  std::vector<Axis> axes = merged_axes(to, from);
  const auto take = [&](std::int64_t Axis::*stride) {
    const auto found = std::ranges::find(axes, 1, stride);
    require(found != axes.end(), "it does not transpose");
    const Axis axis = *found;
    axes.erase(found);
    return axis;
  };
  const Axis rows = take(&Axis::to_stride), columns = take(&Axis::from_stride);
  require(axes.size() <= 2, "it permutes more than four axes");
  axes.resize(2);
  const Axis inner = axes[0], outer = axes[1];

  const Tensor x = from.viewed({outer.extent, inner.extent, rows.extent, columns.extent},
                               {outer.from_stride, inner.from_stride, rows.from_stride, 1});
  const Tensor y = to.viewed({outer.extent, inner.extent, columns.extent, rows.extent},
                             {outer.to_stride, inner.to_stride, columns.to_stride, 1});
  call.slower("a copy, until it has won a race");
  // clang-format off
  call.run("transpose", {
      {"outer", outer.extent}, {"inner", inner.extent}, {"rows", rows.extent},
      {"columns", columns.extent}, {"type", from.type}, {"y_type", to.type}},
      {{"x", x}, {"y", y}});
  // clang-format on
  call.give(to);
}

const Served served[] = {{"aten::copy_", copy, is_large_transposition}};

}  // namespace
}  // namespace warpwright::pytorch
