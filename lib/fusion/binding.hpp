// An expression's views, laid over the tensors of one call and broadcast to one shape.
#pragma once

#include "lib/fusion/signature.hpp"

namespace warpwright::fusion {

// Extents or strides, innermost first: axis 0 here is the caller's last. Broadcasting pads the end.
using Shape = std::vector<std::int64_t>;

// As the caller would write it: "(2, 3)".
std::string to_text(const Shape& shape);

struct BoundView {
  std::string_view name;
  std::uint64_t address = 0;
  std::int32_t type = 0;
  int bytes = 0;  // Of an element; 0 without memory.
  Shape shape;
  Shape strides;      // In bytes, and 0 where the extent is 1.
  Mask inserted = 0;  // The axes that the tensor itself lacks.
  std::int64_t table_extent = 1;
  std::int64_t table_stride = 0;
};

// Checks the tensor, and throws StatusError with `name` in the message.
BoundView read_tensor(const ww_tensor& tensor, std::string_view name);

// The caller's `axis` as an index into a Shape. Throws StatusError if it is out of range.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);

struct Binding {
  Shape shape;
  std::vector<BoundView> views;  // Each has the rank of `shape`.
  Mask reduced_axes = 0;
  Mask once = 0;  // The output views that have an extent of 1 on the reduced axes.

  bool writes_nothing() const;
};

// Each throws StatusError for operands that the expression cannot take. Where the reduced axes
// have one element, an output is whole unless it is among the views `rather_once`.
Binding bind(const Signature& signature, std::span<const ww_operand> operands, Mask rather_once);
Shape infer_shape(const Signature& signature, std::span<const ww_operand> operands,
                  const Signature::Output& output);

}  // namespace warpwright::fusion
