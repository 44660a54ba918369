// A problem of any operation: its schema, and an integer for each field.
#pragma once

#include <cstring>

#include "lib/schema/schema.hpp"

namespace warpwright::runtime {

// The value of a field that was left out.
inline constexpr std::int64_t unset = std::numeric_limits<std::int64_t>::min();

// Everything here throws StatusError for a name or a value that the operation does not have.
struct Problem {
  // With every field unset.
  explicit Problem(const Schema& operation) : schema(&operation) {
    std::fill(std::fill_n(values.begin(), operation.fields.size(), unset), values.end(), 0);
  }

  // A built-in operation's problem is also a struct with a member for each field.
  template <typename Fields>
  requires requires { Fields::schema(); }
  Problem(const Fields& fields) : schema(&Fields::schema()) {
    static_assert(sizeof fields <= sizeof values);
    // With a size that it knows, GCC copies by string instructions, which are slow to start.
    const std::size_t count = schema->fields.size();
    std::memcpy(values.data(), &fields, count * sizeof values[0]);
    std::fill(values.begin() + count, values.end(), 0);
  }

  template <typename Fields>
  std::optional<Fields> as() const {
    std::optional<Fields> fields;
    if (schema == &Fields::schema()) {
      std::memcpy(static_cast<void*>(&fields.emplace()), values.data(), sizeof(Fields));
    }
    return fields;
  }

  std::int64_t operator[](std::string_view field) const;
  void set(std::string_view field, std::int64_t value);
  void set(std::string_view field, std::string_view text);

  bool operator==(const Problem& other) const {
    return schema == other.schema &&
           std::equal(values.begin(), values.begin() + schema->fields.size(), other.values.begin());
  }

  const Schema* schema;
  std::array<std::int64_t, max_fields> values;  // Zeros follow those of the schema.
};

// The problem as catalogs see it: checked, with defaults filled in, and in one canonical form. All
// that follows takes such a one.
Problem resolve(const Problem& given);
// The least that resolves to it: only the fields that to_text() gives.
Problem without_defaults(const Problem& problem);

// One for each of the schema's tensors.
std::vector<ww_tensor_shape> tensor_shapes(const Problem& problem);
std::int64_t evaluate(const Problem& problem, const Formula& formula);
// Whether there is nothing to write.
bool is_empty(const Problem& problem);

// "gemm m=8 n=16 k=32 transpose_b=1 type_a=f16": the operation, and each field that has no default
// or differs from it. Equal problems have equal text, which is how tuning files name them.
std::string to_text(const Problem& problem);
Problem parse_problem(std::string_view text, Schemas schemas);
std::string value_text(const Field& field, std::int64_t value);

// Each field's name and value: of all that can be given, or of those that to_text() gives.
using FieldTexts = std::vector<std::pair<std::string_view, std::string>>;
FieldTexts field_texts(const Problem& problem);
FieldTexts telling_field_texts(const Problem& problem);
// For a ww_problem.
std::vector<ww_field> given_fields(const Problem& problem);

}  // namespace warpwright::runtime
