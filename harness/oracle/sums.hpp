// The float64 reference of products and convolutions, for the host and the device alike. A
// convolution is a product of matrices whose elements are looked up in its tensors, so that one
// plain loop serves every pass and layout.
#pragma once

#include "harness/oracle/steps.hpp"

namespace warpwright::harness {

// What a row or a column adds to an element's offset, and to its coordinates in a tensor.
struct Place {
  int64_t offset = 0;
  std::array<int32_t, 3> coordinates = {};
};

// A matrix for each image and group.
struct View {
  int type = WW_TYPE_F32;
  uint64_t address = 0;
  int64_t image_stride = 0, group_stride = 0;
  int64_t row_stride = 0, column_stride = 0;        // Of a plain matrix.
  const Place *rows = nullptr, *columns = nullptr;  // Of any other.
  std::array<int32_t, 3> limits = {1, 1, 1};        // Of the coordinates.

  // -1 if the element is padding.
  constexpr int64_t offset_of(int64_t image, int64_t group, int64_t row, int64_t column) const {
    const int64_t first = image * image_stride + group * group_stride;
    if (rows == nullptr) return first + row * row_stride + column * column_stride;
    const Place down = rows[row], across = columns[column];
    for (int axis = 0; axis < 3; ++axis) {
      const int32_t coordinate = down.coordinates[axis] + across.coordinates[axis];
      if (coordinate < 0 || coordinate >= limits[axis]) return -1;
    }
    return first + down.offset + across.offset;
  }

  // Padding reads as -0, and no element does.
  WW_ANYWHERE double read(int64_t image, int64_t group, int64_t row, int64_t column) const {
    const int64_t offset = offset_of(image, group, row, column);
    if (offset < 0) return -0.0;
    const double value = from_bits(type, load_bits(address, offset, size_of(type)));
    return value == 0 ? 0 : value;
  }
};

constexpr bool is_padding(double factor) { return std::bit_cast<int64_t>(factor) == INT64_MIN; }

// Of the terms of one element of D, and of their squares. Finish puts its Expectation in its place.
struct Sums {
  double products = 0;
  double squares = 0;
  bool may_be_nan = false;

  WW_ANYWHERE void add(double a, double b) {
    const double term = a * b;
    if (std::isnan(term) && (is_padding(a) || is_padding(b))) {
      may_be_nan = true;
    } else {
      products += term;
      squares += term * term;
    }
  }
};

static_assert(sizeof(Sums) == sizeof(Expectation));

// For each image and group, D[i][j] gains the sum over t of A[i][t] B[j][t]. D's elements are Sums;
// they may coincide, and then add up.
struct Product {
  View a, b, d;
  int64_t m = 0, n = 0, k = 0, images = 1, groups = 1;

  static constexpr int tile = 64;  // The side of the part of D that one block of kernels.cu makes.
  constexpr int64_t tiles_down() const { return (m + tile - 1) / tile; }
  constexpr int64_t tiles_across() const { return (n + tile - 1) / tile; }
};

// How far a computed element may be from its float64 value.
//
// With P the sum of the products and R the root of the sum of their squares, no partial sum is
// likely to be much above 4 R + |P|, and each addition rounds at that size:
//
//   error     = summation * (4 R + |P|) * |alpha * scales|
//             + epilogue * (|alpha * scales * P| + |beta * C| + |bias|)
//   error     = 1.25 * error + gate * |x|                  after GELU or SiLU of x
//   tolerance = error + relative * (|D| + error) + absolute
//
// The worst-case bound, k u sum|a b|, would hide a whole dropped term from k = 4096 on.
struct Bound {
  double summation = 0;
  double epilogue = 0;
  double gate = 0;
  Rounding rounding;
};

WW_ANYWHERE inline double activate(int activation, double x) {
  if (activation == WW_ACTIVATION_NONE) return x;
  if (activation == WW_ACTIVATION_RELU || x == -infinity) return x < 0 ? 0 : x;
  if (activation == WW_ACTIVATION_GELU_EXACT) return x * std::erfc(x * -0.7071067811865476) / 2;
  // GELU's 0.5 (1 + tanh(z)) is the logistic function of 2 z.
  const double gelu = 1.5957691216057308 * (x + 0.044715 * x * x * x);
  return x / (1 + std::exp(activation == WW_ACTIVATION_GELU ? -gelu : -x));
}

// The epilogue, and the bound. Each tensor is absent, or is broadcast to the extents of D.
struct Finish {
  Tensor c, bias, scale_a, scale_b;
  double alpha = 1, beta = 0;
  int activation = WW_ACTIVATION_NONE;
  bool c_after_activation = false;
  int type = WW_TYPE_F32;
  Bound bound;
  uint64_t sums = 0;

  WW_ANYWHERE void operator()(int64_t index) const {
    const auto read = [index](const Tensor& tensor, double otherwise) {
      if (tensor.address == 0) return otherwise;
      return from_bits(tensor.type,
                       load_bits(tensor.address, tensor.offset_of(index), size_of(tensor.type)));
    };
    const Sums sum = reinterpret_cast<const Sums*>(sums)[index];
    const double factor = alpha * read(scale_a, 1) * read(scale_b, 1);
    const double product = factor * sum.products, shift = read(bias, 0);
    const double addend = beta == 0 ? 0 : beta * read(c, 0);
    const double x = product + shift + (c_after_activation ? 0 : addend);

    double error = bound.summation * (4 * std::sqrt(sum.squares) + std::abs(sum.products));
    error = error * std::abs(factor) +
            bound.epilogue * (std::abs(product) + std::abs(addend) + std::abs(shift));
    if (activation >= WW_ACTIVATION_GELU) error = 1.25 * error + bound.gate * std::abs(x);
    // An infinite sum has no error, but an activation or saturation can make it a number again.
    if (!std::isfinite(error)) error = 0;
    const double value = activate(activation, x) + (c_after_activation ? addend : 0);
    if (std::isinf(x) && std::isfinite(value) && c_after_activation) {
      error = bound.epilogue * std::abs(addend);
    }
    Expectation expected = rounded(type, bound.rounding, value, error);
    expected.may_be_nan = sum.may_be_nan;
    reinterpret_cast<Expectation*>(sums)[index] = expected;
  }
};

}  // namespace warpwright::harness
