// A problem of any operation, with all that is needed to repeat it.
#pragma once

#include <string>
#include <vector>

#include "harness/oracle/steps.hpp"
#include "lib/problem.hpp"

namespace warpwright::harness {

using runtime::Schema;

// A few elements of the inputs that stand out, to show which outputs they reach.
enum Planted : int32_t { planted_none, planted_inf, planted_nan, planted_outlier };

// How a call passes an input that may be left out, or may be the same memory as an output.
enum class Passing : uint8_t { absent, separate, in_place, usual };

struct Problem : runtime::Problem {
  // With every field unset, and all else at its default.
  explicit Problem(const Schema& operation);

  const std::string& operation() const { return schema->name; }
  // These two give `otherwise` if the operation has no such thing.
  int64_t get(std::string_view field, int64_t otherwise = 0) const;
  double scalar(std::string_view name, double otherwise = 0) const;
  // The type of most of its tensors: that of its first field that is a type.
  int type() const;
  double operations() const;
  // Never Passing::usual.
  Passing passing_of(size_t tensor) const;

  std::vector<double> scalars;   // In the schema's order.
  std::vector<Passing> passing;  // For each tensor.
  bool device_scalars = false;   // Scalars are passed by pointer.
  int32_t data = data_bounded;
  int32_t planted = planted_none;
  int32_t seed = 0;
  double error_growth = 1;  // Of the candidate that is being judged.
  int64_t sample = 1;       // A declared reference may compute only about one in so many elements.
};

const runtime::Field* type_field_of(const Schema& schema);
// The output that may be the same memory as this input.
std::optional<size_t> output_over(const Schema& schema, size_t input);
// The scalar that this tensor holds, if scalars are passed by pointer.
std::optional<size_t> scalar_in(const Schema& schema, size_t tensor);
// An input called saved_x holds what the first pass wrote to its output x.
std::optional<size_t> saved_output(const Schema& schema, size_t input);
// Whether it has a batch, channels, and a window that slides along d, h and w, as conv does.
bool is_windowed(const Schema& schema);

// The stride between a product's matrices if they adjoin. `operand` is 'a' to 'd'.
int64_t dense_batch_stride(const Problem& problem, char operand);

// These two throw std::invalid_argument. The first fills in and checks the fields as the runtime
// does, except that a product's batch is by default dense. The second checks the rest too.
Problem resolved(Problem problem);
Problem completed(const Problem& problem);

// One for each of the schema's, with no address. One that is not passed has no elements.
std::vector<Tensor> tensors_of(const Problem& problem);

}  // namespace warpwright::harness
