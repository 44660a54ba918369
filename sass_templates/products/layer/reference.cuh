// What the references of `linear` and `experts` share: a product's error, and the epilogue.
#pragma once

constexpr Index scale_block = 128;

// A sum of products, with the bound that docs/measuring.md gives for tensor cores.
class Sum {
 public:
  __device__ void add(double term) {
    value_ += term;
    squares_ += term * term;
    ++terms_;
  }

  // `term_error` is the relative error that each term may have besides.
  __device__ Expected total(double term_error = 0) const {
    const double growth = sum_error(terms_) + 0x1p-24 * terms_ / 4 + term_error;
    return {value_, growth * (4 * sqrt(squares_) + fabs(value_))};
  }

 private:
  double value_ = 0, squares_ = 0, terms_ = 0;
};

// The tensor cores add up 8-bit products with fewer bits than an f32 has.
__device__ inline double term_error(const Problem& p) {
  return p.weights == Weights::e4m3_block ? 0x1p-9 : 0;
}

// Whether NaN is right too, beside an infinite value.
__device__ inline bool may_be_nan(Expected result) {
  return isinf(result.value) && result.tolerance < 0;
}

// Inf and NaN are matched exactly, and so is what an activation makes of them.
__device__ inline Expected settled(Expected result) {
  if (may_be_nan(result)) return result;
  return {result.value,
          isfinite(result.value) && isfinite(result.tolerance) ? result.tolerance : 0};
}

__device__ inline Expected plus(Expected sum, double addend) {
  if (may_be_nan(sum)) return {sum.value + addend, sum.tolerance};
  return {sum.value + addend, sum.tolerance + 0x1p-23 * (fabs(sum.value) + fabs(addend))};
}

// How much of x a smooth activation lets through.
__device__ inline double share_of(const Problem& p, double x) {
  const double inner = 1.5957691216057308 * (x + 0.044715 * x * x * x);
  return p.activation == Activation::gelu_exact ? erfc(-x * M_SQRT1_2) / 2
         : p.activation == Activation::gelu     ? 1 / (1 + exp(-inner))
                                                : 1 / (1 + exp(-x));
}

// Whether the activation of a sum may be 0 in f32 although it is not in exact arithmetic. The first
// to underflow is gelu_exact, at a share of 2^-83.
__device__ inline bool may_vanish(const Problem& p, Expected sum) {
  if (fabs(sum.value) <= sum.tolerance) return true;
  const bool is_smooth = p.activation != Activation::none && p.activation != Activation::relu;
  return is_smooth && share_of(p, sum.value - sum.tolerance) < 0x1p-80;
}

__device__ inline Expected activated(const Problem& p, Expected sum) {
  const double x = sum.value;
  if (p.activation == Activation::none || isnan(x)) return sum;
  if (p.activation == Activation::relu || isinf(x)) return settled({fmax(x, 0.0), sum.tolerance});
  // No activation is steeper than 1.13, and kernels approximate the exponential.
  return {x * share_of(p, x), 1.13 * sum.tolerance + 0x1p-20 * fabs(x)};
}

// One element of y. `product(weight_row)` is x times that row of the weights, with its bias.
template <class Product>
__device__ Expected finished(const Problem& p, Index column, const Product& product) {
  const bool is_interleaved = p.gate == Gate::interleaved;
  const Expected sum = product(is_interleaved ? 2 * column : column), first = activated(p, sum);
  if (p.gate == Gate::none) return first;
  const Expected up = product(is_interleaved ? 2 * column + 1 : p.n + column);
  const double value = first.value * up.value;
  // 0 times Inf is NaN.
  if (isinf(value) && isinf(up.value) && isfinite(sum.value) && may_vanish(p, sum)) {
    return {value, -1};
  }
  return {value, first.tolerance * (fabs(up.value) + up.tolerance) +
                     up.tolerance * fabs(first.value) + 0x1p-23 * fabs(value)};
}
