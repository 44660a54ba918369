// The epilogue of a product or a convolution, the bound on its error, and data to suit that bound.
#include "harness/oracle/products.hpp"

namespace warpwright::harness {
namespace {

constexpr double f32_roundoff = 0x1p-24;
// Hopper's tensor cores keep 14 bits of a sum of 8-bit floats.
constexpr double narrow_roundoff = 0x1p-13;

int result_type(const Problem& problem) {
  return problem.get("type_d", problem.get("type_result"));
}

// The most terms that reach one element of the result.
double longest_sum(const Problem& problem) {
  const char* const of_passes[] = {"c / groups * t * r * s", "k / groups * t * r * s",
                                   "n * m * p * q"};
  const bool is_product = problem.operation() == "gemm";
  return runtime::evaluate(problem,
                           is_product ? "sum_batch ? k * batch : k" : of_passes[problem["pass"]]);
}

bool is_fast(const Problem& problem) {
  return is_8_bit_float(problem.type()) && problem["fast_accumulation"] != 0;
}

// Whether the operands are cut to tf32, so that the bound need not allow for the cut.
bool has_tf32_operands(const Problem& problem) {
  return problem["type_compute"] == WW_TYPE_TF32 && problem.data == data_bounded;
}

// e4m3 has no Inf, so one that is planted there is its largest number.
bool has_outliers(const Problem& problem) {
  const bool saturates = problem.type() == WW_TYPE_E4M3 || problem.get("type_b") == WW_TYPE_E4M3;
  return problem.planted == planted_outlier || (problem.planted == planted_inf && saturates);
}

bool has_exact_sum(const Problem& problem, double terms) {
  if (problem["type_compute"] == WW_TYPE_I32) return true;
  if (problem.error_growth > 1 || has_outliers(problem)) return false;
  // A sum of k terms from -4 to 4 stays far below 16 sqrt(k).
  const double roundoff = is_fast(problem) ? narrow_roundoff : f32_roundoff;
  return problem.data == data_integers && 16 * std::sqrt(terms) * roundoff < 1;
}

// Errors of rounding to nearest add up as the root of their number. Tensor cores cut instead, and
// those errors add up in full.
double summation_error(const Problem& problem, double terms) {
  if (has_exact_sum(problem, terms)) return 0;
  const double rounded = f32_roundoff * (8 + 2 * std::sqrt(terms));
  const double cut = f32_roundoff * (problem.data == data_positive ? terms : terms / 4);
  if (is_8_bit_float(problem.type())) {
    const double drift = is_fast(problem) ? std::sqrt(terms) + terms / 32 : 0;
    return rounded + narrow_roundoff * (16 + drift);
  }
  switch (problem["type_compute"]) {
    case WW_TYPE_TF32:
      return rounded + cut + (has_tf32_operands(problem) && problem.error_growth == 1 ? 0 : 0x1p-9);
    case WW_TYPE_F32_SPLIT:  // Its short runs on the tensor cores are added up in f32.
      return rounded + f32_roundoff * std::min(terms, 512.0) / 2;
    default:
      return problem.type() == WW_TYPE_F32 ? rounded : rounded + cut;
  }
}

bool has_exact_epilogue(const Problem& problem, double terms) {
  const double alpha = problem.scalar("alpha"), beta = problem.scalar("beta");
  if (problem.data == data_integers && problem.planted != planted_outlier &&
      has_exact_sum(problem, terms)) {
    const auto is_short = [](double value) {
      return std::abs(value) <= 4 && std::fmod(value, 0.25) == 0;
    };
    return is_short(alpha) && is_short(beta);
  }
  // A plain integer product must not pass through f32.
  return result_type(problem) == WW_TYPE_I32 && alpha == 1 && beta == 0 &&
         problem["bias_axis"] == WW_BIAS_NONE && problem["scale_mode_a"] == WW_SCALE_NONE &&
         problem["scale_mode_b"] == WW_SCALE_NONE && problem["activation"] <= WW_ACTIVATION_RELU;
}

// Stochastic rounding may move a result by a whole last place, and not by half of one.
Rounding final_rounding(const Problem& problem) {
  const Rounding nearest = rounding_of(result_type(problem));
  if (problem.get("rounding") == WW_ROUND_NEAREST) return nearest;
  const int kept_bits = problem["mantissa_bits"];
  const double growth = kept_bits == 0 ? 2 : std::ldexp(1 / nearest.relative, -kept_bits);
  return {growth * nearest.relative, growth * nearest.absolute};
}

Bound bound_of(const Problem& problem) {
  const double terms = longest_sum(problem);
  const Rounding rounding = final_rounding(problem);
  const double summation = problem.error_growth * summation_error(problem, terms);
  // A transform spreads its errors over a tile, even to the elements that have few terms or none.
  const double spread = problem.error_growth > 1
                            ? summation * std::sqrt(terms) * std::abs(problem.scalar("alpha"))
                            : 0;
  return {.summation = summation,
          .epilogue = has_exact_epilogue(problem, terms) ? 0 : 6 * f32_roundoff,
          // Narrow outputs may use the hardware's tanh, which is good to 11 bits.
          .gate = size_of(result_type(problem)) < 4 ? 0x1p-11 : 0x1p-19,
          .rounding = {rounding.relative, rounding.absolute + spread}};
}

// A vector along the rows (axis 1) or the columns (2) of D, or one value, with the extents of D.
Tensor broadcast(const Tensor& vector, Tensor d, int axis) {
  for (Axis& each : d.axes) each.stride = 0;
  d.axes[axis].stride = vector.elements() > 1 ? 1 : 0;
  d.type = vector.type;
  d.address = vector.address;
  return d;
}

// The powers of two of A and B: one is at an end of f32's range, and their product is well inside.
std::array<int, 2> extreme_exponents(const Problem& problem) {
  const int step = problem.seed / 2 % 1000;
  std::array exponents = {-140 + (10 + 7 * step) % 31, 50 + 13 * step % 51};
  if (problem.data == data_huge) exponents = {125 - step % 3 * (step % 7), -30 - 13 * step % 91};
  if (problem.seed % 2 == 1) std::swap(exponents[0], exponents[1]);
  return exponents;
}

}  // namespace

Roles::Roles(const Problem& problem) {
  const auto find = [&](const char* name) { return problem.schema->find_tensor(name).value(); };
  const bool is_product = problem.operation() == "gemm";
  const int64_t pass = problem.get("pass");
  a = find(is_product ? "a" : pass == WW_PASS_FORWARD ? "input" : "output_gradient");
  b = find(is_product ? "b" : pass == WW_PASS_FILTER_GRADIENT ? "input" : "filter");
  c = find(is_product ? "c" : "addend");
  bias = find("bias");
  d = find(is_product ? "d" : "result");
}

Finish finish_of(const Problem& problem, const std::vector<Tensor>& tensors) {
  const Roles roles(problem);
  const Tensor& d = tensors[roles.d];
  const auto scale = [&](const char* name, int axis) {
    const std::optional<size_t> index = problem.schema->find_tensor(name);
    return index ? broadcast(tensors[*index], d, axis) : Tensor();
  };
  // A convolution's channels are the columns if they are the innermost axis.
  const bool is_per_row = problem.operation() == "gemm"
                              ? problem["bias_axis"] == WW_BIAS_PER_ROW
                              : runtime::tensor_shapes(problem)[roles.d].strides[1] > 1;
  return {tensors[roles.c],
          broadcast(tensors[roles.bias], d, is_per_row ? 1 : 2),
          scale("scale_a", 1),
          scale("scale_b", 2),
          problem.scalar("alpha"),
          problem.scalar("beta"),
          static_cast<int>(problem["activation"]),
          problem.get("c_after_activation") != 0,
          d.type,
          bound_of(problem)};
}

bool adapt_filling(const Problem& problem, size_t tensor, Fill& fill) {
  const Roles roles(problem);
  const bool is_factor = tensor == roles.a || tensor == roles.b;
  // Integers use less of their range, if the result would overflow f16.
  if (fill.scale > 1 && result_type(problem) == WW_TYPE_F16) fill.scale = 3;
  if (problem.data >= data_tiny && (is_factor || tensor == roles.c || tensor == roles.bias)) {
    const auto [of_a, of_b] = extreme_exponents(problem);
    fill.scale = power_of_two((tensor == roles.b ? 0 : of_a) + (tensor == roles.a ? 0 : of_b));
  }
  if (is_factor && has_tf32_operands(problem)) fill.kept_bits = ~0U << 13;
  if (is_factor) return problem.scalar("alpha") != 0 || problem.operation() != "gemm";
  return tensor != roles.c || problem.scalar("beta") != 0;
}

}  // namespace warpwright::harness
