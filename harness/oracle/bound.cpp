#include "harness/oracle/bound.hpp"

#include <algorithm>
#include <cmath>

#include "harness/numbers.hpp"

namespace warpwright::harness {
namespace {

constexpr double f32_roundoff = 0x1p-24;
// Hopper's tensor cores keep 14 bits of a sum of 8-bit floats.
constexpr double narrow_roundoff = 0x1p-13;

bool is_multiple(double value, double step) {
  return std::abs(value) <= 4 && std::fmod(value, step) == 0;
}

std::optional<runtime::PoolProblem> pooling_of(const Problem& problem) {
  return problem.windowed ? problem.windowed->as<runtime::PoolProblem>() : std::nullopt;
}

bool has_exact_sum(const Problem& problem) {
  if (problem.error_growth > 1 || problem.planted == planted_outlier) return false;
  if (const auto pool = pooling_of(problem)) {
    return pool->mode == WW_POOL_MAX &&
           (pool->pass == WW_PASS_FORWARD || problem.data == data_integers);
  }
  if (problem.type_compute == WW_TYPE_I32) return true;
  // A sum of k terms from -4 to 4 stays far below 16 sqrt(k).
  const double roundoff = problem.fast_accumulation ? narrow_roundoff : f32_roundoff;
  return problem.data == data_integers && 16 * std::sqrt(problem.terms()) * roundoff < 1;
}

// Errors of rounding to nearest add up as the root of their number. Tensor cores cut instead, and
// those errors add up in full.
double summation_error(const Problem& problem) {
  if (has_exact_sum(problem)) return 0;
  const double terms = problem.terms();
  const double rounded = f32_roundoff * (8 + 2 * std::sqrt(terms));
  if (pooling_of(problem).has_value()) return rounded;
  const double cut = f32_roundoff * (problem.data == data_positive ? terms : terms / 4);
  if (is_8_bit_float(problem.type_a)) {
    const double drift = problem.fast_accumulation ? std::sqrt(terms) + terms / 32 : 0;
    return rounded + narrow_roundoff * (16 + drift);
  }
  switch (problem.type_compute) {
    case WW_TYPE_TF32:
      return rounded + cut + (has_tf32_operands(problem) && problem.error_growth == 1 ? 0 : 0x1p-9);
    case WW_TYPE_F32_SPLIT:  // Its short runs on the tensor cores are added up in f32.
      return rounded + f32_roundoff * std::min(terms, 512.0) / 2;
    default:
      return problem.type_a == WW_TYPE_F32 ? rounded : rounded + cut;
  }
}

bool has_exact_epilogue(const Problem& problem) {
  if (pooling_of(problem).has_value()) return has_exact_sum(problem);
  if (problem.data == data_integers && has_exact_sum(problem)) {
    return is_multiple(problem.alpha, 0.25) && is_multiple(problem.beta, 0.25);
  }
  // A plain integer product must not pass through f32.
  return problem.type_d == WW_TYPE_I32 && problem.alpha == 1 && problem.beta == 0 &&
         problem.bias_axis == WW_BIAS_NONE && problem.scale_mode_a == WW_SCALE_NONE &&
         problem.scale_mode_b == WW_SCALE_NONE && problem.activation <= WW_ACTIVATION_RELU;
}

// Stochastic rounding may move a result by a whole last place, and not by half of one.
Rounding final_rounding(const Problem& problem) {
  const Rounding nearest = rounding_of(problem.type_d);
  if (problem.rounding == WW_ROUND_NEAREST) return nearest;
  const double growth =
      problem.mantissa_bits == 0 ? 2 : std::ldexp(1 / nearest.relative, -problem.mantissa_bits);
  return {growth * nearest.relative, growth * nearest.absolute};
}

}  // namespace

Bound bound_of(const Problem& problem) {
  const Rounding rounding = final_rounding(problem);
  const double summation = problem.error_growth * summation_error(problem);
  // A transform spreads its errors over a tile, even to the elements that have few terms or none.
  const double spread = problem.error_growth > 1
                            ? summation * std::sqrt(problem.terms()) * std::abs(problem.alpha)
                            : 0;
  return {.summation = summation,
          .epilogue = has_exact_epilogue(problem) ? 0 : 6 * f32_roundoff,
          // Narrow outputs may use the hardware's tanh, which is good to 11 bits.
          .gate = size_of(problem.type_d) < 4 ? 0x1p-11 : 0x1p-19,
          .rounding = {rounding.relative, rounding.absolute + spread}};
}

bool has_tf32_operands(const Problem& problem) {
  return problem.type_compute == WW_TYPE_TF32 && problem.data == data_bounded;
}

}  // namespace warpwright::harness
