#include "lib/operations/slide.hpp"

#include "lib/operations/fields.hpp"

namespace warpwright::runtime {

void Slide::settle(std::int32_t padding) {
  const std::string_view axis(letters, 1), side(letters + 1, 1);
  const auto check = [&](const char* prefix, std::int64_t value, std::int64_t least) {
    if (value >= least && value <= max_window_extent) return;
    reject_range(concat(prefix, axis), value, least, max_window_extent);
  };
  check("", extent, 1);
  check_range(side, window, 1, max_window_extent);
  check("pad_", pad, 0);
  check("extra_pad_", extra_pad, -max_window_extent);
  check("stride_", stride, 1);
  check("dilation_", dilation, 1);
  if (padding != WW_PADDING_GIVEN) {
    if (padding != WW_PADDING_SAME && padding != WW_PADDING_SAME_LOWER) {
      reject_field("padding", padding, "it must be a ww_padding");
    }
    if (pad != 0 || extra_pad != 0) {
      reject_field(concat(pad != 0 ? "pad_" : "extra_pad_", axis), pad != 0 ? pad : extra_pad,
                   "it must be 0, since `padding` asks for the pads to be worked out");
    }
    const std::int64_t total = std::max<std::int64_t>(reach() - 1 - (extent - 1) % stride, 0);
    pad = (total + (padding == WW_PADDING_SAME_LOWER)) / 2;
    extra_pad = total - 2 * pad;
  }
  if (std::max(padded(), padded() - extra_pad) > max_window_extent) {
    reject_field(concat("pad_", axis), pad, "then ", axis, " = ", extent,
                 extra_pad > 0 ? concat(" with extra_pad_", axis, " = ", extra_pad) : "",
                 " would be padded to more than 2^31 - 1");
  }
}

std::int64_t Slide::count_windows(bool ceil_mode) const {
  const std::int64_t room = padded() - reach() + (ceil_mode ? stride - 1 : 0);
  if (room < 0) {
    const std::string_view axis(letters, 1), side(letters + 1, 1);
    fail(WW_ERROR_INVALID_ARGUMENT, "the output is empty: ", side, " = ", window,
         dilation > 1 ? concat(" with dilation_", axis, " = ", dilation) : "", " spans ", reach(),
         " elements, but ", axis, " = ", extent, " with pad_", axis, " = ", pad,
         extra_pad != 0 ? concat(" and extra_pad_", axis, " = ", extra_pad) : "", " has only ",
         padded());
  }
  // Rounding up adds no window that would start after the input.
  return (ceil_mode ? std::min(room, pad + extent - 1) : room) / stride + 1;
}

std::int64_t Slide::least_extra_pad() const {
  if (extra_pad == 0) return 0;
  const std::int64_t needed = extra_pad - (padded() - reach()) % stride;
  return std::clamp<std::int64_t>(0, needed, needed + stride - 1);
}

}  // namespace warpwright::runtime
