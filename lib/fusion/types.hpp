// The element types of tensors.
#pragma once

#include <warpwright/tensor.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "lib/types.hpp"

namespace warpwright::fusion {

enum class Category : std::uint8_t { boolean, unsigned_integer, signed_integer, real };

struct TypeInfo {
  ww_type code;
  Category category;
  std::string_view name = runtime::type_names[code];
  int bytes = static_cast<int>(runtime::element_bytes(code));
};

// Narrower types come first, so the first that can hold two others is their common type.
inline constexpr TypeInfo types[] = {
    {WW_TYPE_BOOL, Category::boolean},       {WW_TYPE_U8, Category::unsigned_integer},
    {WW_TYPE_I8, Category::signed_integer},  {WW_TYPE_U16, Category::unsigned_integer},
    {WW_TYPE_I16, Category::signed_integer}, {WW_TYPE_U32, Category::unsigned_integer},
    {WW_TYPE_I32, Category::signed_integer}, {WW_TYPE_U64, Category::unsigned_integer},
    {WW_TYPE_I64, Category::signed_integer}, {WW_TYPE_F16, Category::real},
    {WW_TYPE_BF16, Category::real},          {WW_TYPE_F32, Category::real},
    {WW_TYPE_F64, Category::real},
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
