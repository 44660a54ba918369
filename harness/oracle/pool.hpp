// The float64 reference of pooling, for the host and the device alike.
#pragma once

#include "harness/oracle/product.hpp"

namespace warpwright::harness {

// Each mode's value is the sum of a window's elements, weighted by its derivatives. The arrays are
// along the channels, d, h and w.
struct Pooling {
  using Axes = std::array<int64_t, 4>;

  int mode, type;
  uint64_t input, gradient;  // Null if they are not read.
  Axes extents, taps, outputs, pad, stride, input_strides, output_strides;
  int64_t input_image, output_image;
  Sums* sums;

  WW_ANYWHERE void operator()(int64_t index) const {
    Axes start = {};
    int64_t output = 0;
    for (int axis = 3; axis >= 0; index /= outputs[axis--]) {
      start[axis] = index % outputs[axis] * stride[axis] - pad[axis];
      output += index % outputs[axis] * output_strides[axis];
    }
    output += index * output_image;
    const int64_t all = taps[0] * taps[1] * taps[2] * taps[3];
    const auto read = [&](uint64_t address, int64_t offset) {
      return address == 0 ? 0 : from_bits(type, load_bits(address, offset, size_of(type)));
    };
    const auto for_each_tap = [&](const auto& visit) {
      for (int64_t tap = 0; tap < all; ++tap) {
        int64_t offset = index * input_image, rest = tap;
        bool is_inside = true;
        for (int axis = 3; axis >= 0; rest /= taps[axis--]) {
          const int64_t at = start[axis] + rest % taps[axis];
          is_inside = is_inside && at >= 0 && at < extents[axis];
          offset += at * input_strides[axis];
        }
        if (is_inside) visit(offset, read(input, offset));
      }
    };
    double greatest = 0, squares = 0, count = 0;
    int64_t winner = -1;
    for_each_tap([&](int64_t offset, double x) {
      if (winner < 0 || x > greatest) winner = offset, greatest = x;
      squares += x * x;
      ++count;
    });
    for_each_tap([&](int64_t offset, double x) {
      double weight = 1 / (mode == WW_POOL_AVERAGE ? count : all);
      if (mode == WW_POOL_MAX) weight = offset == winner ? 1 : 0;
      if (mode == WW_POOL_L2) weight = squares == 0 ? 0 : x / std::sqrt(squares);
      const double term = weight * (gradient == 0 ? x : read(gradient, output));
      Sums& total = sums[gradient == 0 ? output : offset];
#ifdef __CUDA_ARCH__
      atomicAdd(&total.products, term);
      atomicAdd(&total.squares, term * term);
#else
      total.add(term, 1);
#endif
    });
  }
};

}  // namespace warpwright::harness
