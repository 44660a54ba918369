// A filter or a pooling's window, sliding along one axis of the input.
#pragma once

#include <cstdint>

namespace warpwright::runtime {

// The functions throw StatusError, naming a descriptor's field.
struct Slide {
  const char* letters;  // Those of the input's extent and of the window's, such as "hr".
  std::int64_t extent, window, pad, extra_pad, stride, dilation;

  std::int64_t reach() const { return dilation * (window - 1) + 1; }
  std::int64_t padded() const { return extent + 2 * pad + extra_pad; }

  // Checks the numbers, and works out the two pads if `padding`, a ww_padding, asks for that.
  void settle(std::int32_t padding);

  // The output's extent. With `ceil_mode`, the last window may reach beyond the padding.
  std::int64_t count_windows(bool ceil_mode = false) const;

  // The extra_pad nearest to 0 that gives as many windows. It makes no other difference to a sum.
  std::int64_t least_extra_pad() const;
};

}  // namespace warpwright::runtime
