#include "python/native/torch/tensor.hpp"

#include <numeric>

#include "lib/types.hpp"

namespace warpwright::pytorch {
namespace {

// By ww_type. Saved models hold these numbers, so every release has the same.
constexpr std::int32_t dtypes[] = {-1, 6, 5, 15, 24, 23, 1, 3, -1, -1, 7, 11, 0, 2, 27, 28, 4, 29};
static_assert(std::size(dtypes) == WW_TYPE_U64 + 1);

Axes channels_last_order(std::size_t rank) {
  Axes order = {0};
  while (order.size() < rank - 1) order.push_back(std::ssize(order) + 1);
  order.push_back(1);
  return order;
}

}  // namespace

void leave(const char* reason) { throw Left{reason}; }

std::int64_t Axes::product() const {
  return std::accumulate(begin(), end(), std::int64_t{1}, std::multiplies());
}

Axes usual_order(std::size_t rank) {
  Axes order;
  while (order.size() < rank) order.push_back(std::ssize(order));
  return order;
}

Axes strides_in_order(const Axes& shape, const Axes& order) {
  Axes strides = shape;
  std::int64_t stride = 1;
  for (std::ptrdiff_t place = std::ssize(order); place-- > 0;) {
    strides[order[place]] = stride;
    stride *= std::max<std::int64_t>(shape[order[place]], 1);
  }
  return strides;
}

Axes contiguous_strides(const Axes& shape) {
  return strides_in_order(shape, usual_order(shape.size()));
}

Axes image_strides(const Axes& shape, bool channels_last) {
  return strides_in_order(shape, (channels_last ? channels_last_order : usual_order)(shape.size()));
}

bool Tensor::has_strides(const Axes& wanted) const {
  for (std::ptrdiff_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 1 && strides[axis] != wanted[axis]) return false;
  }
  return true;
}

bool Tensor::has_rows() const {
  return (shape[-1] == 1 || strides[-1] == 1) && (shape[-2] == 1 || strides[-2] >= shape[-1]);
}

bool Tensor::has_aligned_rows() const {
  auto bits = reinterpret_cast<std::int64_t>(data);
  for (std::ptrdiff_t axis = 0; axis + 1 < std::ssize(shape); ++axis) {
    if (shape[axis] > 1) bits |= strides[axis] * runtime::element_bytes(type);
  }
  return has_rows() && bits % 16 == 0;
}

bool Tensor::suggests_channels_last() const {
  if ((rank() != 4 && rank() != 5) || strides[1] == 0) return false;
  const Axes order = channels_last_order(rank());
  std::int64_t reach = 0;
  for (std::ptrdiff_t place = std::ssize(order); place-- > 0;) {
    const std::int64_t axis = order[place];
    // An image of one element could be either, and counts as contiguous.
    if (strides[axis] < reach || (axis == 0 && reach == strides[1])) return false;
    reach = strides[axis] * shape[axis];
  }
  return true;
}

Tensor Tensor::viewed(const Axes& new_shape, const Axes& new_strides) const {
  return {nullptr, data, type, new_shape, new_strides};
}

Tensor Tensor::viewed(const Axes& new_shape) const {
  return viewed(new_shape, contiguous_strides(new_shape));
}

Tensor Tensor::transposed() const {
  if (!*this) return {};
  Tensor view = viewed(shape, strides);
  std::swap(view.shape[-1], view.shape[-2]);
  std::swap(view.strides[-1], view.strides[-2]);
  return view;
}

Tensor Tensor::widened(std::size_t new_rank, std::size_t axis) const {
  if (!*this) return {};
  require_valid(axis <= rank() && rank() <= new_rank);
  Tensor view = viewed({}, {});
  const std::size_t added = new_rank - rank();
  for (std::size_t place = 0; place < new_rank; ++place) {
    const bool is_new = place >= axis && place < axis + added;
    const std::ptrdiff_t old = place < axis ? place : place - added;
    view.shape.push_back(is_new ? 1 : shape[old]);
    view.strides.push_back(is_new ? 0 : strides[old]);
  }
  return view;
}

Axes strides_like(const Tensor& tensor) {
  Axes order = usual_order(tensor.rank());
  for (std::ptrdiff_t next = 0; next < std::ssize(order); ++next) {
    require(tensor.shape[next] == 1 || tensor.strides[next] > 0, "a tensor is expanded");
    for (auto at = next; at > 0 && tensor.strides[order[at - 1]] < tensor.strides[next]; --at) {
      std::swap(order[at - 1], order[at]);
    }
  }
  const Axes dense = strides_in_order(tensor.shape, order);
  return tensor.has_strides(dense) ? tensor.strides : dense;
}

ww_type type_of(std::int64_t dtype) {
  const auto* found = std::ranges::find(dtypes, dtype);
  return found == std::end(dtypes) ? WW_TYPE_DEFAULT : static_cast<ww_type>(found - dtypes);
}

std::int32_t dtype_of(ww_type type) { return dtypes[type]; }

}  // namespace warpwright::pytorch
