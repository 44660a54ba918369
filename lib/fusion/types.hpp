// The element types of tensors.
#pragma once

#include <warpwright/tensor.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace warpwright::fusion {

enum class Category : std::uint8_t { boolean, unsigned_integer, signed_integer, real };

struct TypeInfo {
  ww_type code;
  std::string_view name;
  Category category;
  int bytes;
};

// Narrower types come first, so the first that can hold two others is their common type.
inline constexpr TypeInfo types[] = {
    {WW_TYPE_BOOL, "bool", Category::boolean, 1},
    {WW_TYPE_U8, "u8", Category::unsigned_integer, 1},
    {WW_TYPE_I8, "i8", Category::signed_integer, 1},
    {WW_TYPE_U16, "u16", Category::unsigned_integer, 2},
    {WW_TYPE_I16, "i16", Category::signed_integer, 2},
    {WW_TYPE_U32, "u32", Category::unsigned_integer, 4},
    {WW_TYPE_I32, "i32", Category::signed_integer, 4},
    {WW_TYPE_U64, "u64", Category::unsigned_integer, 8},
    {WW_TYPE_I64, "i64", Category::signed_integer, 8},
    {WW_TYPE_F16, "f16", Category::real, 2},
    {WW_TYPE_BF16, "bf16", Category::real, 2},
    {WW_TYPE_F32, "f32", Category::real, 4},
    {WW_TYPE_F64, "f64", Category::real, 8},
};

// Declares an output whose type is an argument of the kernel.
inline constexpr ww_type any_type = WW_TYPE_DEFAULT;

// Each gives null for what is no tensor's type.
inline const TypeInfo* find_type(std::int64_t code) {
  const auto* found = std::ranges::find(types, code, &TypeInfo::code);
  return found != std::end(types) ? found : nullptr;
}
inline const TypeInfo* find_type(std::string_view name) {
  const auto* found = std::ranges::find(types, name, &TypeInfo::name);
  return found != std::end(types) ? found : nullptr;
}

}  // namespace warpwright::fusion
