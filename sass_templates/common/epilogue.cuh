// D = activation(alpha * scales * sums + beta * C + bias), with output types chosen at launch.
// epilogue.py gives the arguments, and the macros that the kernel's context must have.
//
// A Place says where a tile lies. It is any struct with the members of MatrixPlace, below.
#pragma once

#include "common/activation.cuh"
#include "common/bands.cuh"
#include "common/custom.cuh"

namespace kit {

// The strides are in elements.
struct OutputLayout {
  int64_t m, n, ldc, ldd, stride_c, stride_d;
  uint32_t is_packed;
};

// A tile of one of a batch of row-major matrices. Rows and columns count from the tile's first.
struct MatrixPlace {
  __device__ MatrixPlace(const OutputLayout& layout, int64_t matrix, int64_t first_row,
                         int64_t first_column, int tile_rows, int tile_columns)
      : rows(min(layout.m - first_row, int64_t{tile_rows})),
        columns(min(layout.n - first_column, int64_t{tile_columns})),
        is_packed(layout.is_packed != 0),
        layout_(layout),
        matrix_(matrix),
        first_row_(first_row),
        first_column_(first_column) {}

  // The indices of a bias or a scale.
  __device__ int64_t row(int down) const { return first_row_ + down; }
  __device__ int64_t column(int right) const { return first_column_ + right; }

  // An element's offsets.
  __device__ int64_t in_c(int down, int right) const {
    return matrix_ * layout_.stride_c + row(down) * layout_.ldc + column(right);
  }
  __device__ int64_t in_d(int down, int right) const {
    return matrix_ * layout_.stride_d + row(down) * layout_.ldd + column(right);
  }

  // Only stochastic rounding needs this: the number of the element's quad in a dense D.
  __device__ int64_t quad(int down, int right) const {
    return (matrix_ * layout_.m + row(down)) * ((layout_.n + 3) / 4) + column(right) / 4;
  }

  int rows, columns;  // Those of the tile that exist.
  bool is_packed;     // Whether each 4 columns exist together, as one aligned packet of C and D.

 private:
  const OutputLayout& layout_;
  int64_t matrix_, first_row_, first_column_;
};

// A thread finishes several rows at once, so that their loads are in flight together.
template <class Value, int Height, int Width>
struct Patch {
  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (int down = 0; down < Height; ++down) {
#pragma unroll
      for (int right = 0; right < Width; ++right) visit(values[down][right], down, right);
    }
  }

  // For a long function. The rows take turns in the first one's registers, to keep the code short.
  template <class Function>
  __device__ void transform(Function function) {
#pragma unroll(Width == 1 ? Height : 1)
    for (int turn = 0; turn < Height; ++turn) {
      Packet<Value, Width> results;
      for (int right = 0; right < Width; ++right) results[right] = function(values[0][right]);
      for (int down = 1; down < Height; ++down) values[down - 1] = values[down];
      values[Height - 1] = results;
    }
  }

  int row, column;  // In the tile.
  Packet<Value, Width> values[Height];
};

namespace detail {

// Calls visit() with a value of the floating-point type that has this number.
template <class Visit>
__device__ void with_type(uint32_t type, Visit visit) {
  type == TYPE_F32 ? visit(f32{}) : type == TYPE_F16 ? visit(f16{}) : visit(bf16{});
}

}  // namespace detail

struct Epilogue {
  // Call this once, before the main loop. A kernel multiplies nothing if alpha is then 0.
  __device__ void read_scalars(bool has_terms) {
    if (alpha_pointer != nullptr) alpha = *alpha_pointer;
    if (beta_pointer != nullptr) beta = *beta_pointer;
    if (!has_terms) alpha = 0;
  }

  __device__ bool is_simple() const {
#ifdef IS_CUSTOM
    return false;
#else
    return beta == 0 && scale_a == nullptr && scale_b == nullptr && bias_axis != BIAS_PER_ROW &&
           (activation == 0 || activation == ACTIVATION_RELU);
#endif
  }

  // From sums to D. The patch's first row and all of its columns exist.
  template <class Place, int Height, int Width>
  __device__ void finish(Patch<float, Height, Width> patch, const Place& place) const {
    const auto exists = [&](int down) { return down == 0 || patch.row + down < place.rows; };
    const auto row = [&](int down) { return place.row(patch.row + (exists(down) ? down : 0)); };
    const int64_t column = place.column(patch.column);

    Packet<float, Width> addends[Height] = {};
    if (beta != 0) {
      detail::with_type(type_c, [&]<class T>(T) {
#pragma unroll
        for (int down = 0; down < Height; ++down) {
          const T* from = static_cast<const T*>(c) + place.in_c(patch.row + down, patch.column);
          addends[down] = widen(load<Width>(from, exists(down)));
        }
      });
    }
    const auto add_c = [&](float& x, int down, int right) {
      x = fmaf(beta, addends[down][right], x);
    };

    patch.for_each([&](float& x, int, int) { x = __fmul_rn(x, alpha); });
    if (scale_a != nullptr && alpha != 0) {
      patch.for_each([&](float& x, int down, int) { x *= scale_a[row(down) * scale_a_step]; });
    }
    if (scale_b != nullptr && alpha != 0) {
      patch.for_each(
          [&](float& x, int, int right) { x *= scale_b[(column + right) * scale_b_step]; });
    }
    if (bias_axis != 0) {
      const bool is_per_row = bias_axis == BIAS_PER_ROW;
      float biases[Height > Width ? Height : Width];
      detail::with_type(type_bias, [&]<class T>(T) {
#pragma unroll
        for (int i = 0; i < Height || i < Width; ++i) {
          const int64_t index = is_per_row ? row(i % Height) : column + i % Width;
          biases[i] = widen(static_cast<const T*>(bias)[index]);
        }
      });
      patch.for_each([&](float& x, int down, int right) {
        x = __fadd_rn(x, is_per_row ? biases[down] : biases[right]);
      });
    }
    if (c_after_activation == 0) patch.for_each(add_c);
    if (activation == ACTIVATION_RELU) {
      patch.for_each([](float& x, int, int) { x = relu(x); });
    } else if (activation != 0) {
      patch.transform([&](float x) { return activate(x, activation); });
    }
    if (c_after_activation != 0) patch.for_each(add_c);
#ifdef IS_CUSTOM
#pragma unroll
    for (int down = 0; down < Height; ++down) {
      if (exists(down)) custom.apply(patch.values[down], place, patch.row + down, patch.column);
    }
#endif
    detail::with_type(type_d, [&]<class T>(T) {
#pragma unroll
      for (int down = 0; down < Height; ++down) {
        T* to = static_cast<T*>(d) + place.in_d(patch.row + down, patch.column);
        if (exists(down)) store(to, narrow<T>(patch.values[down]));
      }
    });
  }

  // Integer sums. If D is i32, so are C and the bias, and there are no scales.
  template <class Place, int Height, int Width>
  __device__ void finish(Patch<int, Height, Width> patch, const Place& place) const {
    if (type_d != TYPE_I32) {
      Patch<float, Height, Width> real{patch.row, patch.column};
      real.for_each([&](float& x, int down, int right) { x = patch.values[down][right]; });
      return finish(real, place);
    }
    // Most GPUs are slow at f64, so a plain product goes around it.
    const bool is_plain = alpha == 1 && beta == 0 && bias_axis == 0 && activation == 0;
#pragma unroll
    for (int down = 0; down < Height; ++down) {
      const int row = patch.row + down;
      if (row >= place.rows) break;
      for (int right = 0; right < Width && !is_plain; ++right) {
        int& sum = patch.values[down][right];
        sum = finished_integer(sum, place, row, patch.column + right);
      }
      store(static_cast<int*>(d) + place.in_d(row, patch.column), patch.values[down]);
    }
  }

  // f64 holds every i32. The result is rounded and saturated.
  template <class Place>
  __device__ int finished_integer(int sum, const Place& place, int row, int column) const {
    double x = __dmul_rn(sum, alpha);
    if (bias_axis != 0) {
      const int64_t index = bias_axis == BIAS_PER_ROW ? place.row(row) : place.column(column);
      x = __dadd_rn(x, static_cast<const int*>(bias)[index]);
    }
    const double addend = beta == 0 ? 0 : static_cast<const int*>(c)[place.in_c(row, column)];
    if (c_after_activation == 0) x = fma(double{beta}, addend, x);
    if (activation == ACTIVATION_RELU) x = fmax(x, 0.0);
    if (c_after_activation != 0) x = fma(double{beta}, addend, x);
    return __double2int_rn(x);
  }

  const void* c;
  void* d;
  const void* bias;
  const float *scale_a, *scale_b, *alpha_pointer, *beta_pointer;
  float alpha, beta;
  uint32_t type_c, type_d, type_bias, bias_axis;
  uint32_t scale_a_step, scale_b_step;  // 0 where one value serves the whole operand, else 1.
  uint32_t activation, c_after_activation;
#ifdef IS_CUSTOM
  Custom custom;
#endif
};

namespace detail {

template <int Height, int Width, class Band, class Place>
__device__ void finish_patches(const Band& band, const Epilogue& epilogue, const Place& place) {
  constexpr unsigned across = Band::columns / Width;
#pragma unroll 1
  for (unsigned number = fresh_thread_index(); number < Band::rows / Height * across;
       number += Band::threads) {
    Patch<typename Band::Value, Height, Width> patch;
    patch.row = band.first_row + number / across * Height;
    patch.column = number % across * Width;
    if (patch.row >= place.rows) break;
    if (patch.column >= place.columns) continue;
#pragma unroll
    for (int down = 0; down < Height; ++down) {
      patch.values[down] = band.template read<Width>(patch.row + down, patch.column);
    }
    epilogue.finish(patch, place);
  }
}

// Most products want no more than alpha, a bias for each column and ReLU. A thread then keeps its
// columns and goes down the rows, in a loop without a branch.
template <class Band, class Place>
__device__ void finish_simply(const Band& band, const Epilogue& epilogue, const Place& place) {
  constexpr int across = Band::columns / 4, rows_at_once = Band::threads / across;
  const uint32_t thread = fresh_thread_index();
  const int column = thread % across * 4, first_row = band.first_row + thread / across;
  if (column >= place.columns) return;
  auto biases = filled<4>(-0.0F);
  if (epilogue.bias_axis != 0) {
    with_type(epilogue.type_bias, [&]<class T>(T) {
      const T* bias = static_cast<const T*>(epilogue.bias) + place.column(column);
      for (int i = 0; i < 4; ++i) biases[i] = widen(bias[i]);
    });
  }
  const float least = epilogue.activation == ACTIVATION_RELU ? 0 : -INFINITY;
  with_type(epilogue.type_d, [&]<class T>(T) {
#pragma unroll 4
    for (int down = 0; down < Band::rows; down += rows_at_once) {
      const int row = first_row + down;
      auto values = band.template read<4>(row, column);
      for (int i = 0; i < 4; ++i) {
        values[i] = at_least(__fadd_rn(__fmul_rn(values[i], epilogue.alpha), biases[i]), least);
      }
      T* to = static_cast<T*>(epilogue.d) + place.in_d(row, column);
      if (row < place.rows) store(to, narrow<T>(values));
    }
  });
}

}  // namespace detail

// Finishes those rows of a band that exist. The whole block calls it.
template <int Height = 4, class Band, class Place>
__device__ void finish_band(const Band& band, const Epilogue& epilogue, const Place& place) {
  // Where a thread has few rows, the general loop is as fast.
  constexpr int quads = Band::rows * Band::columns / 4;
  if constexpr (std::is_same_v<typename Band::Value, float> && quads % (4 * Band::threads) == 0 &&
                4 * Band::threads % Band::columns == 0 && Height > 1) {
    if (place.is_packed && epilogue.is_simple())
      return detail::finish_simply(band, epilogue, place);
  }
  place.is_packed ? detail::finish_patches<Height, 4>(band, epilogue, place)
                  : detail::finish_patches<Height, 1>(band, epilogue, place);
}

}  // namespace kit
