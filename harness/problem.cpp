#include "harness/problem.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "lib/status.hpp"

namespace warpwright::harness {
namespace {

void resolve_fields(Problem& problem) {
  try {
    problem.values = runtime::resolve(problem).values;
  } catch (const runtime::StatusError& error) {
    throw std::invalid_argument(error.what());
  }
}

bool needs_addend(const Problem& problem) {
  return problem.scalar("beta") != 0 || problem.device_scalars;
}

bool are_alike(const Tensor& input, const Tensor& output) {
  return input.type == output.type && input.alignment == output.alignment &&
         input.axes == output.axes;
}

// A convolution's result is judged in the order of its memory, with its channels as the columns
// or else the rows. That is quicker, and shows the shape of a kernel's tiles.
void fold_around_channels(Tensor& tensor) {
  const auto [channels, inner] = tensor.axes[1];
  const int64_t outer = tensor.elements() / channels / inner;
  tensor.rank = 3;
  tensor.axes = {{{outer, channels * inner}, {channels, inner}, {inner, 1}}};
  if (inner == 1) tensor.axes = {{{1, 0}, {outer, channels}, {channels, 1}}};
}

}  // namespace

Problem::Problem(const Schema& operation)
    : runtime::Problem(operation), passing(operation.tensors.size(), Passing::usual) {
  for (const runtime::Scalar& each : operation.scalars) {
    const double value = each.has_default ? each.default_value : each.trials.at(0);
    scalars.push_back(each.type == WW_TYPE_F32 ? static_cast<float>(value) : value);
  }
}

int64_t Problem::get(std::string_view field, int64_t otherwise) const {
  const std::optional<size_t> index = schema->find_field(field);
  return index && values[*index] != runtime::unset ? values[*index] : otherwise;
}

double Problem::scalar(std::string_view name, double otherwise) const {
  const auto found = std::ranges::find(schema->scalars, name, &runtime::Scalar::name);
  return found == schema->scalars.end() ? otherwise : scalars[found - schema->scalars.begin()];
}

int Problem::type() const {
  const runtime::Field* field = type_field_of(*schema);
  return field == nullptr ? WW_TYPE_F32 : static_cast<ww_type>(get(field->name));
}

double Problem::operations() const {
  return static_cast<double>(runtime::evaluate(*this, schema->work));
}

Passing Problem::passing_of(size_t tensor) const {
  if (passing[tensor] != Passing::usual) return passing[tensor];
  const bool is_needed = !schema->tensors[tensor].may_be_null ||
                         (output_over(*schema, tensor) && needs_addend(*this)) ||
                         (scalar_in(*schema, tensor) && device_scalars);
  return is_needed ? Passing::separate : Passing::absent;
}

const runtime::Field* type_field_of(const Schema& schema) {
  const auto found = std::ranges::find(schema.fields, WW_FIELD_TYPE, &runtime::Field::role);
  return found == schema.fields.end() ? nullptr : &*found;
}

std::optional<size_t> output_over(const Schema& schema, size_t input) {
  for (size_t output = 0; output < schema.tensors.size(); ++output) {
    if (std::ranges::count(schema.tensors[output].may_be, schema.tensors[input].name) > 0)
      return output;
  }
  return std::nullopt;
}

std::optional<size_t> scalar_in(const Schema& schema, size_t tensor) {
  for (size_t index = 0; index < schema.scalars.size() && schema.is_built_in(); ++index) {
    const runtime::Scalar& scalar = schema.scalars[index];
    if (scalar.type == WW_TYPE_F32 && schema.tensors[tensor].name == scalar.name + "_pointer")
      return index;
  }
  return std::nullopt;
}

std::optional<size_t> saved_output(const Schema& schema, size_t input) {
  constexpr std::string_view prefix = "saved_";
  const std::string_view name = schema.tensors[input].name;
  if (!name.starts_with(prefix) || !schema.find_field("pass")) return std::nullopt;
  const std::optional<size_t> output = schema.find_tensor(name.substr(prefix.size()));
  return output && schema.tensors[*output].access == WW_WRITE ? output : std::nullopt;
}

bool is_windowed(const Schema& schema) {
  const auto has = [&](const char* name) { return schema.find_field(name).has_value(); };
  return std::ranges::all_of(
      std::array{"n", "c", "d", "h", "w", "t", "r", "s", "m", "p", "q", "pad_d", "pad_h", "pad_w",
                 "stride_d", "stride_h", "stride_w"},
      has);
}

int64_t dense_batch_stride(const Problem& problem, char operand) {
  if (problem["batch"] <= 1 || (operand >= 'c' && problem["sum_batch"] != 0)) return 0;
  const char* const rows = operand == 'a'   ? (problem["transpose_a"] != 0 ? "k" : "m")
                           : operand == 'b' ? (problem["transpose_b"] != 0 ? "n" : "k")
                                            : "m";
  return problem[rows] * problem[fmt::format("ld{}", operand)];
}

Problem resolved(Problem problem) {
  if (problem.operation() == "gemm" && problem.get("batch", 1) > 1) {
    Problem single = problem;
    single.set("batch", 1);
    resolve_fields(single);
    single.set("batch", problem["batch"]);
    for (const char operand : {'a', 'b', 'c', 'd'}) {
      const std::string stride = fmt::format("stride_{}", operand);
      problem.set(stride, problem.get(stride, dense_batch_stride(single, operand)));
    }
  }
  resolve_fields(problem);
  return problem;
}

Problem completed(const Problem& problem) {
  Problem complete = resolved(problem);
  const Schema& schema = *problem.schema;
  const std::vector<Tensor> tensors = tensors_of(complete);
  std::vector<bool> is_taken(tensors.size());
  for (size_t input = 0; input < tensors.size(); ++input) {
    const std::string& name = schema.tensors[input].name;
    if (problem.passing[input] == Passing::absent &&
        (!schema.tensors[input].may_be_null || needs_addend(problem))) {
      throw std::invalid_argument(
          fmt::format("{} is 'absent', but must be given{}", name,
                      schema.is_built_in() ? ", as beta is not 0, or is on the device" : ""));
    }
    if (problem.passing[input] != Passing::in_place) continue;
    const size_t output = output_over(schema, input).value();
    if (is_taken[output] || !are_alike(tensors[input], tensors[output])) {
      throw std::invalid_argument(fmt::format(
          "{} is 'in_place', but must be separate, as {} {}", name, schema.tensors[output].name,
          is_taken[output] ? "takes the place of another input"
                           : "differs from it in type, layout or alignment"));
    }
    is_taken[output] = true;
  }
  const auto is_f32 = [](const Tensor& tensor) { return tensor.type == WW_TYPE_F32; };
  if (problem.data >= data_tiny &&
      !(schema.is_built_in() && std::ranges::all_of(tensors, is_f32))) {
    throw std::invalid_argument(
        "data is 'tiny' or 'huge', but those are for products and convolutions of f32 tensors");
  }
  return complete;
}

std::vector<Tensor> tensors_of(const Problem& problem) {
  const std::vector<ww_tensor_shape> shapes = runtime::tensor_shapes(problem);
  std::vector<Tensor> tensors(shapes.size());
  for (size_t index = 0; index < shapes.size(); ++index) {
    const ww_tensor_shape& shape = shapes[index];
    if (shape.is_used == 0 || problem.passing_of(index) == Passing::absent) continue;
    Tensor& tensor =
        tensors[index] = {.type = shape.type, .rank = shape.rank, .alignment = shape.alignment};
    for (int axis = 0; axis < shape.rank; ++axis) {
      tensor.axes[axis] = {shape.extents[axis], shape.strides[axis]};
    }
    const std::string& name = problem.schema->tensors[index].name;
    if (problem.operation() == "conv" && (name == "result" || name == "addend")) {
      fold_around_channels(tensor);
    }
  }
  return tensors;
}

}  // namespace warpwright::harness
