// An operation as data: what its operation.py declares, and a catalog stores (docs/catalog.md).
// Every Formula is an expression over the operation's fields and the names of their values.
#pragma once

#include <warpwright/operation.h>

#include <cstdint>
#include <string>
#include <vector>

namespace warpwright::runtime {

using Formula = std::string;

// No GPU addresses more, and it keeps every product of a size and a small factor within 64 bits.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;
inline constexpr std::int64_t max_alignment = 16;

struct NamedNumber {
  std::string name;
  std::int64_t number = 0;

  bool operator==(const NamedNumber&) const = default;
};

struct Field {
  // When a problem's text has the field.
  enum class Shown : std::uint8_t { unless_default, always, never };

  std::string name;
  ww_field_role role = WW_FIELD_EXTENT;
  Formula value;  // Its default, or how it is derived. Empty if it must be given.
  // All that a type or a mode may be. A plain number, as of a flag, is named by its digits.
  std::vector<NamedNumber> values;
  Shown shown = Shown::unless_default;
  std::int64_t least = 0, most = max_elements;  // For a field without `values`.
  std::vector<std::int64_t> trials;             // What tests draw from.

  // A program uses few kinds of problem, so selection is specialised for each.
  bool is_of_kind() const { return role >= WW_FIELD_TYPE; }
  // Such as the pass or the main type. What tuning learns does not carry over between tasks.
  bool names_the_task() const { return is_of_kind() && (value.empty() || shown == Shown::always); }
  bool operator==(const Field&) const = default;
};

struct Tensor {
  std::string name;
  ww_access access = WW_READ;
  Formula type;
  std::vector<Formula> extents, strides;  // From the outermost. Strides count elements.
  Formula alignment;                      // Its field, or a number of bytes.
  Formula when = "1";
  std::vector<std::string> may_be;  // The inputs that this output may be, element for element.
  std::string flag;                 // Of an optional tensor: the field that says it is given.
  std::string fill = "normal";      // Or "positive", "indices" or "offsets", for tests.
  Formula fill_bound = "0";
  bool may_be_null = false;  // The pointer alone says whether it is given, as alpha_pointer does.

  bool operator==(const Tensor&) const = default;
};

struct Scalar {
  std::string name;
  ww_type type = WW_TYPE_F32;  // Or WW_TYPE_I64.
  bool has_default = false;
  double default_value = 0;
  std::vector<double> trials;

  bool operator==(const Scalar&) const = default;
};

inline ww_scalar default_of(const Scalar& scalar) {
  if (scalar.type == WW_TYPE_F32) return {.real = scalar.default_value};
  return {.integer = static_cast<std::int64_t>(scalar.default_value)};
}

struct Rule {
  Formula test;
  std::string message;  // Each {} takes the next of `values`.
  std::vector<Formula> values;

  bool operator==(const Rule&) const = default;
};

struct Declaration {
  std::string name;
  std::vector<Field> fields;
  std::vector<Tensor> tensors;
  std::vector<Scalar> scalars;
  std::vector<Rule> rules;
  Formula work = "0";

  bool operator==(const Declaration&) const = default;
};

}  // namespace warpwright::runtime
