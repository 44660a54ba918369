// The checks of fields that all operations share, and helpers for declaring one in C++.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "lib/problem.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {

// For the lists of a built-in operation's fields.
#define WW_DECLARE_FIELD(name) std::int64_t name = 0;
#define WW_COPY_FIELD_TO_DESC(name) copy_field(#name, problem.name, desc.name);

// So that every coordinate of a window fits a kernel's 32-bit integers.
inline constexpr std::int64_t max_window_extent = INT32_MAX;

template <typename... Parts>
[[noreturn]] void reject_field(std::string_view field, std::int64_t value, const Parts&... rule) {
  fail(WW_ERROR_INVALID_ARGUMENT, field, " is ", value, ", but ", rule...);
}

[[noreturn]] void reject_range(std::string_view field, std::int64_t value, std::int64_t least,
                               std::int64_t most);

inline std::int64_t check_range(std::string_view field, std::int64_t value, std::int64_t least,
                                std::int64_t most) {
  if (value < least || value > most) reject_range(field, value, least, most);
  return value;
}

template <typename Integer>
void copy_field(const char* field, std::int64_t value, Integer& to) {
  if (!std::in_range<Integer>(value)) reject_field(field, value, "it must fit 32 bits");
  to = static_cast<Integer>(value);
}

inline std::int64_t enumerated(const char* field, std::int64_t value,
                               std::span<const std::string_view> names, const char* enumeration) {
  if (value < 0 || value >= std::ssize(names)) {
    reject_field(field, value, "it must be a ", enumeration);
  }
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

void check_tensor_size(std::string_view tensor, std::span<const std::int64_t> extents);

// Appends a field like `model` for each of the names, which spaces separate.
void add_fields(Declaration& operation, std::string_view names, const Field& model);
// A mode that is by default the first of its values.
Field mode_of(std::span<const std::string_view> names);
Field flag();
inline Field alignment_field() { return {.role = WW_FIELD_ALIGNMENT, .value = "16"}; }
inline Field always_shown(Field field) {
  field.shown = Field::Shown::always;
  return field;
}
Field type_of(std::initializer_list<ww_type> types, Formula default_type = "");

// An f32 or a count on the device, which a run may give in place of a scalar.
Tensor device_scalar(std::string name, Formula type = "f32", Formula when = "1");
// A dense tensor of a batch, channels, d, h and w, in the problem's `layout`.
Tensor dense_tensor(const std::string& name, Formula type, std::vector<Formula> extents,
                    Formula when = "1");

}  // namespace warpwright::runtime
