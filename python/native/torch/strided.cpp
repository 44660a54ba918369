#include "python/native/torch/strided.hpp"

#include "lib/types.hpp"

namespace warpwright::pytorch {

bool is_float_dtype(std::int32_t dtype) { return Tensor{.type = type_of(dtype)}.is_float(); }

bool are_dense_alike(const Layout& to, const Layout& from) {
  if (elements_of(to) != elements_of(from) || from.shape.size() > to.shape.size()) return false;
  std::int64_t span = 1;
  for (std::size_t axis = 0; axis < from.shape.size(); ++axis) {
    if (from.shape[axis] == 1) continue;
    if (from.strides[axis] != to.strides.last(from.shape.size())[axis]) return false;
    span += (from.shape[axis] - 1) * from.strides[axis];
  }
  return span == elements_of(to);
}

std::vector<Axis> merged_axes(const Tensor& to, std::span<const Tensor> sources) {
  std::vector<Axis> axes, merged;
  axes.reserve(to.rank());
  merged.reserve(to.rank() + 4);
  for (std::ptrdiff_t place = 0; place < std::ssize(to.shape); ++place) {
    Axis axis{to.shape[place], to.strides[place]};
    for (std::size_t index = 0; index < sources.size(); ++index) {
      const Tensor& from = sources[index];
      require_valid(from.shape[place] == axis.extent || from.shape[place] == 1);
      axis.from_strides[index] = from.shape[place] == 1 ? 0 : from.strides[place];
    }
    if (axis.extent > 1) axes.push_back(axis);
  }
  std::ranges::sort(axes, {}, &Axis::to_stride);
  std::int64_t span = 1;
  for (const Axis& axis : axes) {
    require(axis.to_stride >= span, "its target may overlap itself");
    span += (axis.extent - 1) * axis.to_stride;
    if (!merged.empty() && merged.back().is_continued_by(axis)) {
      merged.back().extent *= axis.extent;
    } else {
      merged.push_back(axis);
    }
  }
  require_valid(!merged.empty() && merged[0].to_stride == 1);
  return merged;
}

void fill_up(std::vector<Axis>& axes) {
  require(axes.size() <= 4, "it has more than four axes, once merged");
  axes.resize(4);
}

bool has_packets(const Tensor& view, std::int64_t packet) {
  const auto start = reinterpret_cast<std::int64_t>(view.data) / runtime::element_bytes(view.type);
  std::int64_t bits = start | view.shape[-1];
  for (std::ptrdiff_t axis = -2; axis >= -std::ssize(view.shape); --axis)
    bits |= view.strides[axis];
  return bits % packet == 0;
}

}  // namespace warpwright::pytorch
