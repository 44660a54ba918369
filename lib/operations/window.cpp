#include "lib/operations/window.hpp"

#include "lib/expression/graph.hpp"

namespace warpwright::runtime {
namespace {

// So that every coordinate fits a kernel's 32-bit integers.
constexpr std::int64_t max_extent = INT32_MAX;

void check_range(const char* prefix, std::string_view name, std::int64_t value,
                 std::int64_t least) {
  if (value >= least && value <= max_extent) return;
  reject_field(concat(prefix, name), value, "it must be from ", least, " to 2^31 - 1");
}

}  // namespace

std::int64_t tensor_extent(const char* field, std::int64_t value) {
  check_range("", field, value, 1);
  return value;
}

std::int64_t count_windows(const char* names, const Slide& slide) {
  const std::string_view axis(names, 1), side(names + 1, 1);
  check_range("", axis, slide.extent, 1);
  check_range("", side, slide.window, 1);
  check_range("pad_", axis, slide.pad, 0);
  check_range("stride_", axis, slide.stride, 1);
  check_range("dilation_", axis, slide.dilation, 1);
  const std::int64_t padded = slide.extent + 2 * slide.pad;
  const std::int64_t reach = slide.dilation * (slide.window - 1) + 1;
  if (padded > max_extent) {
    reject_field(concat("pad_", axis), slide.pad, "then ", axis, " = ", slide.extent,
                 " would be padded to more than 2^31 - 1");
  }
  if (reach > padded) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the output is empty: ", side, " = ", slide.window,
         slide.dilation > 1 ? concat(" with dilation_", axis, " = ", slide.dilation) : "",
         " spans ", reach, " elements, but ", axis, " = ", slide.extent, " with pad_", axis, " = ",
         slide.pad, " has only ", padded);
  }
  return (padded - reach) / slide.stride + 1;
}

void check_tensor_size(const char* tensor, std::initializer_list<std::int64_t> extents) {
  std::int64_t elements = 1;
  for (const std::int64_t extent : extents) elements = saturating_multiply(elements, extent);
  if (elements <= max_elements) return;
  std::string shape;
  for (const std::int64_t extent : extents) shape += concat(shape.empty() ? "" : " x ", extent);
  fail(WW_ERROR_INVALID_ARGUMENT, "the ", tensor, " is ", shape,
       ", but no tensor may have more than 2^48 elements");
}

std::int64_t tensor_type(std::int64_t type) {
  if (type < WW_TYPE_F32 || type > WW_TYPE_BF16) {
    reject_field("type", type, "it must be WW_TYPE_F32, WW_TYPE_F16 or WW_TYPE_BF16");
  }
  return type;
}

}  // namespace warpwright::runtime
