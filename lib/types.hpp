// The one table of element types, and the names of the other public enumerations' values.
#pragma once

#include <warpwright/warpwright.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace warpwright::runtime {

struct ElementType {
  std::string_view name;
  int bits;
  int mantissa_bits = 0;  // Those that are stored; 0 for an integer.
};

// By ww_type.
inline constexpr ElementType element_types[] = {
    {"default", 0},  {"f32", 32, 23}, {"f16", 16, 10}, {"bf16", 16, 7},  {"e4m3", 8, 3},
    {"e5m2", 8, 2},  {"i8", 8},       {"i32", 32},     {"tf32", 32, 10}, {"f32_split", 32, 23},
    {"f64", 64, 52}, {"bool", 8},     {"u8", 8},       {"i16", 16},      {"u16", 16},
    {"u32", 32},     {"i64", 64},     {"u64", 64}};
static_assert(std::size(element_types) == WW_TYPE_U64 + 1);

// Both are 0 for a number that is no type.
constexpr std::int64_t element_bits(std::int64_t type) {
  return static_cast<std::uint64_t>(type) < std::size(element_types) ? element_types[type].bits : 0;
}
constexpr std::int64_t element_bytes(std::int64_t type) { return (element_bits(type) + 7) / 8; }

inline constexpr auto type_names = [] {
  std::array<std::string_view, std::size(element_types)> names;
  for (std::size_t type = 0; type < names.size(); ++type) names[type] = element_types[type].name;
  return names;
}();

// A new value goes at the end of its list. Variants from older catalogs are never given it.
inline constexpr std::string_view activation_names[] = {"none", "relu", "gelu", "silu",
                                                        "gelu_exact"};
inline constexpr std::string_view bias_axis_names[] = {"none", "per_column", "per_row"};
inline constexpr std::string_view broadcast_names[] = {"none", "per_column", "per_row", "scalar"};
inline constexpr std::string_view scale_mode_names[] = {"none", "per_tensor", "per_row"};
inline constexpr std::string_view rounding_names[] = {"nearest", "stochastic"};
inline constexpr std::string_view pass_names[] = {"forward", "input_gradient", "filter_gradient"};
inline constexpr std::string_view layout_names[] = {"channels_last", "channels_first",
                                                    "batch_last"};

}  // namespace warpwright::runtime
