// PyTorch's tensors as served operators see them, and PyTorch's rules for their strides.
#pragma once

#include <warpwright/warpwright.h>

#include <algorithm>
#include <array>
#include <initializer_list>

#include "python/native/torch/libtorch.hpp"

namespace warpwright::pytorch {

// Thrown to leave a call to PyTorch's own kernel. report() shows the reason.
struct Left {
  std::string reason;
  bool may_pass = false;  // The same arguments may be served next time.
};

[[noreturn]] void leave(const char* reason);

inline void require(bool condition, const char* reason_to_leave) {
  if (!condition) leave(reason_to_leave);
}

// For arguments that PyTorch's kernel may refuse, so that the error is its own.
inline void require_valid(bool condition) { require(condition, "its arguments may be invalid"); }

// A number for each of a tensor's axes.
class Axes {
 public:
  Axes() = default;
  Axes(std::initializer_list<std::int64_t> values) : Axes(std::span(values)) {}
  explicit Axes(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  std::size_t size() const { return size_; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }
  // A negative axis counts from the end.
  std::int64_t operator[](std::ptrdiff_t axis) const { return values_[place(axis)]; }
  std::int64_t& operator[](std::ptrdiff_t axis) { return values_[place(axis)]; }
  bool operator==(const Axes& other) const { return std::ranges::equal(*this, other); }

  void push_back(std::int64_t value) {
    require(size_ < values_.size(), "a tensor has more than 8 axes");
    values_[size_++] = value;
  }
  std::int64_t product() const;

 private:
  std::size_t place(std::ptrdiff_t axis) const {
    const std::size_t index = axis < 0 ? size_ + axis : axis;
    require_valid(index < size_);
    return index;
  }

  std::array<std::int64_t, 8> values_{};
  std::size_t size_ = 0;
};

Axes usual_order(std::size_t rank);  // 0, 1, 2 and so on.
// Dense strides. `order` names the axes from the outermost.
Axes strides_in_order(const Axes& shape, const Axes& order);
Axes contiguous_strides(const Axes& shape);
Axes image_strides(const Axes& shape, bool channels_last);

struct Tensor {
  Object* object = nullptr;  // Null in a view of ours, which only Call::run() takes.
  void* data = nullptr;
  ww_type type = WW_TYPE_DEFAULT;
  Axes shape, strides;

  explicit operator bool() const { return type != WW_TYPE_DEFAULT; }  // False for None.
  std::size_t rank() const { return shape.size(); }
  std::int64_t size() const { return shape.product(); }
  bool is_16_bit() const { return type == WW_TYPE_F16 || type == WW_TYPE_BF16; }
  bool is_float() const { return type == WW_TYPE_F32 || is_16_bit(); }

  // These ignore the strides of axes with one element.
  bool has_strides(const Axes& wanted) const;
  bool is_contiguous() const { return has_strides(contiguous_strides(shape)); }
  bool has_rows() const;  // The last axis is contiguous, and the rows of a matrix keep apart.
  bool has_aligned_rows() const;  // They also start on 16 bytes.

  // Whether suggest_memory_format() would say so. It need not be dense.
  bool suggests_channels_last() const;

  // Views of the same memory. A view of None is None.
  Tensor viewed(const Axes& new_shape, const Axes& new_strides) const;
  Tensor viewed(const Axes& new_shape) const;  // With contiguous strides.
  Tensor transposed() const;                   // In its last two axes.
  // With axes of one element inserted before `axis`, until it has that rank.
  Tensor widened(std::size_t new_rank, std::size_t axis = 0) const;
};

// The strides that empty_like() gives.
Axes strides_like(const Tensor& tensor);

// From a c10::ScalarType, and to one. A type that we lack is WW_TYPE_DEFAULT.
ww_type type_of(std::int64_t dtype);
std::int32_t dtype_of(ww_type type);

}  // namespace warpwright::pytorch
