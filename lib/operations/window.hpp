// The checks that convolution and pooling share. Each throws StatusError with the numbers.
#pragma once

#include <initializer_list>

#include "lib/operations/fields.hpp"

namespace warpwright::runtime {

// A window sliding along one axis of the input.
struct Slide {
  std::int64_t extent, window, pad, stride, dilation = 1;
};

// Checks each member, and gives the output's extent. `names` are the letters of the input's extent
// and of the window's, as in "hr".
std::int64_t count_windows(const char* names, const Slide& slide);

// From 1 to 2^31 - 1.
std::int64_t tensor_extent(const char* field, std::int64_t value);
void check_tensor_size(const char* tensor, std::initializer_list<std::int64_t> extents);
std::int64_t tensor_type(std::int64_t type);

constexpr std::int64_t or_default(std::int64_t value, std::int64_t fallback) {
  return value != 0 ? value : fallback;
}

}  // namespace warpwright::runtime
