// A problem as catalogs see it: checked, with defaults filled in, and in one canonical form.
#pragma once

#include <array>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lib/operations/conv.hpp"
#include "lib/operations/gemm.hpp"
#include "lib/operations/pool.hpp"

namespace warpwright::runtime {

using Problem = std::variant<GemmProblem, ConvProblem, PoolProblem>;

// An operation's fields, in the order of its problem's members: what follows from the others, the
// rest of the shape, and the kind. The shape changes from call to call. A program uses few kinds,
// so selection is specialised for each.
struct Schema {
  std::string_view operation;
  std::span<const std::string_view> fields;
  std::size_t first_given;
  std::size_t first_kind;
};

// In the order of Problem's alternatives.
extern const std::array<Schema, std::variant_size_v<Problem>> schemas;

inline const Schema& schema_of(const Problem& problem) { return schemas[problem.index()]; }
// Null if there is no such operation.
const Schema* find_schema(std::string_view operation);
// The names of a field's values, from 0; none if it is a number.
std::span<const std::string_view> value_names(std::string_view field);

inline constexpr std::size_t max_fields = 42;
using FieldValues = std::array<std::int64_t, max_fields>;

// Followed by zeros.
FieldValues field_values(const Problem& problem);

// Whether there is nothing to do.
inline bool is_empty(const Problem& problem) {
  const auto* product = std::get_if<GemmProblem>(&problem);
  return product != nullptr && product->empty();
}

// "gemm m=8 n=16 k=32 transpose_b=1 type_a=f16": the operation, and each field that has no default
// or differs from it. Equal problems have equal text, which is how tuning files name them.
std::string to_text(const Problem& problem);
// Throws StatusError, as make_problem() does.
Problem parse_problem(std::string_view text);

// Each field's name and value: of those in the descriptor, or of those that to_text() gives.
using FieldTexts = std::vector<std::pair<std::string_view, std::string>>;
FieldTexts field_texts(const Problem& problem);
FieldTexts telling_field_texts(const Problem& problem);

// "transpose_b = 1, type_d = f32": the fields in which `changed` differs from `original`.
std::string describe_difference(const Problem& original, const Problem& changed);

// It leaves out the kind, since few kinds share a shape.
std::size_t hash_of_shape(const Problem& problem);

}  // namespace warpwright::runtime
