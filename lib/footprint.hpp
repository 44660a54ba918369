// The bytes that a strided view touches, and whether two views keep apart.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

namespace warpwright::runtime {

// A start, plus any of each dimension's steps, plus an element.
class Footprint {
 public:
  // The strides count `unit` bytes.
  Footprint(std::uintptr_t address, std::int64_t element_bytes, std::span<const std::int64_t> shape,
            std::span<const std::int64_t> strides, std::int64_t unit)
      : start_(static_cast<std::int64_t>(address)), bytes_(element_bytes) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) add(strides[axis] * unit, shape[axis]);
  }

  // One more dimension, with a stride in bytes.
  void add(std::int64_t stride, std::int64_t extent) {
    is_empty_ |= extent == 0;
    if (extent <= 1) return;
    const Dimension added{std::abs(stride), extent};
    if (stride < 0) start_ -= added.reach();
    dimensions_.insert(std::ranges::upper_bound(dimensions_, added.stride, {}, &Dimension::stride),
                       added);
  }

  bool is_empty() const { return is_empty_; }

  bool may_repeat() const {
    std::int64_t covered = bytes_;
    for (const Dimension& dimension : dimensions_) {
      if (dimension.stride < covered) return !is_empty_;
      covered += dimension.reach();
    }
    return false;
  }

  // False only if they surely keep apart.
  bool may_overlap(const Footprint& other) const {
    if (is_empty_ || other.is_empty_) return false;
    if (start_ + length() <= other.start_ || other.start_ + other.length() <= start_) return false;
    return !interleaves_with(other) && !other.interleaves_with(*this);
  }

 private:
  struct Dimension {
    std::int64_t stride, extent;
    std::int64_t reach() const { return stride * (extent - 1); }
  };

  // Its length, without the dimensions that step by a multiple of `period`.
  std::int64_t length(std::int64_t period = 0) const {
    std::int64_t total = bytes_;
    for (const Dimension& dimension : dimensions_) {
      if (period == 0 || dimension.stride % period != 0) total += dimension.reach();
    }
    return total;
  }

  // Views such as two column ranges of a matrix each keep to their part of a period.
  bool interleaves_with(const Footprint& other) const {
    return std::ranges::any_of(dimensions_, [&](const Dimension& dimension) {
      const std::int64_t period = dimension.stride;
      if (period == 0) return false;
      const std::int64_t distance = ((other.start_ - start_) % period + period) % period;
      return length(period) <= distance && distance + other.length(period) <= period;
    });
  }

  std::int64_t start_, bytes_;
  bool is_empty_ = false;
  std::vector<Dimension> dimensions_;  // By ascending stride.
};

}  // namespace warpwright::runtime
