// What the operations' problems share: the values of their fields, and the checks on them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>

#include "lib/status.hpp"

namespace warpwright::runtime {

// For the lists of fields.
#define WW_DECLARE_FIELD(name) std::int64_t name = 0;
#define WW_COPY_FIELD_TO_DESC(name) desc.name = static_cast<decltype(desc.name)>(problem.name);

inline constexpr std::int64_t max_alignment = 16;
// No GPU addresses more, and it keeps every product of a size and a small factor within 64 bits.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;

// The names of the values of the public enumerations.
inline constexpr std::string_view type_names[] = {"default", "f32", "f16", "bf16", "e4m3",
                                                  "e5m2",    "i8",  "i32", "tf32", "f32_split"};
inline constexpr std::string_view activation_names[] = {"none", "relu", "gelu", "silu"};
inline constexpr std::string_view bias_axis_names[] = {"none", "per_column", "per_row"};
inline constexpr std::string_view scale_mode_names[] = {"none", "per_tensor", "per_row"};
inline constexpr std::string_view rounding_names[] = {"nearest", "stochastic"};
inline constexpr std::string_view pass_names[] = {"forward", "input_gradient", "filter_gradient"};
inline constexpr std::string_view layout_names[] = {"channels_last", "channels_first",
                                                    "batch_last"};
inline constexpr std::string_view pool_mode_names[] = {"max", "average", "average_with_padding",
                                                       "l2"};

constexpr std::int64_t element_bytes(std::int64_t type) {
  if (type == WW_TYPE_F16 || type == WW_TYPE_BF16) return 2;
  return type == WW_TYPE_E4M3 || type == WW_TYPE_E5M2 || type == WW_TYPE_I8 ? 1 : 4;
}

template <typename... Parts>
[[noreturn]] void reject_field(std::string_view field, std::int64_t value, const Parts&... rule) {
  fail(WW_ERROR_INVALID_ARGUMENT, field, " is ", value, ", but ", rule...);
}

inline std::int64_t enumerated(const char* field, std::int64_t value, std::int64_t last,
                               const char* enumeration) {
  if (value < 0 || value > last) reject_field(field, value, "it must be a ", enumeration);
  return value;
}

inline std::int64_t alignment(const char* field, std::int64_t value, std::int64_t type) {
  if (value == 0) return max_alignment;
  if (value < element_bytes(type) || !std::has_single_bit(static_cast<std::uint64_t>(value))) {
    reject_field(field, value, "it must be a power of two, and at least the ", element_bytes(type),
                 " bytes of an element");
  }
  return std::min(value, max_alignment);
}

}  // namespace warpwright::runtime
