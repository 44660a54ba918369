// From the consumers' sums to D, whose rows may start anywhere.
#pragma once

#include "common/epilogue.cuh"
#include "common/fragment.cuh"

namespace copyless {

using Stored = STORED;  // What D and the bias are, unless they are f32.

// A tile's sums in shared memory. An address has a term for the row of each operand, so a reader
// can go along either. The terms are skewed so that a warp's fragment falls in different banks, and
// so does every fourth row of either operand. Both pitches count words.
struct Band {
  static constexpr int first_pitch = 20, second_pitch = 164;

  __device__ static constexpr uint32_t of_first(uint32_t row) {
    return 4 * (row % 8 * first_pitch + row / 8);
  }
  __device__ static constexpr uint32_t of_second(uint32_t row) {
    return 4 * (row * second_pitch + row / 8);
  }

  template <int Width>
  __device__ void write(const kit::Fragment<Width>& sums, kit::RowPair<int> first,
                        int second_rows) const {
    const uint32_t corner = address + of_second(sums.first_column());
#pragma unroll
    for (int i = 0; i < sums.size; ++i) {
      if (i % 16 == 0 && sums.offset(i) >= second_rows) break;
      *kit::in_shared<float>(corner + of_first(first[sums.half(i)]) + of_second(sums.offset(i))) =
          sums[i];
    }
  }

  uint32_t address;
};

// Rows or columns of D.
struct Span {
  __device__ int operator[](int index) const { return first + index * step; }

  int first, step, count;
};

// For kit::Epilogue. Rows count within the tile, but columns within D, as they may be scattered.
struct Place {
  __device__ int64_t row(int down) const { return down_span[down]; }
  __device__ int64_t column(int right) const { return right; }
  __device__ int64_t in_c(int down, int right) const {
    return matrix * layout.stride_c + row(down) * layout.ldc + column(right);
  }
  __device__ int64_t in_d(int down, int right) const {
    return matrix * layout.stride_d + row(down) * layout.ldd + column(right);
  }
  __device__ int64_t quad(int down, int right) const {
    return (matrix * layout.m + row(down)) * ((layout.n + 3) / 4) + right / 4;
  }

  const kit::OutputLayout& layout;
  int matrix;
  Span down_span, right_span;
  int rows = down_span.count, columns = right_span.count;
};

// A band, by the rows and columns of D.
struct BandSums {
  __device__ uint32_t of_row(int row) const {
    return band.address + (first_is_a ? Band::of_first(row) : Band::of_second(row));
  }
  __device__ uint32_t of_column(int column) const {
    return first_is_a ? Band::of_second(column) : Band::of_first(column);
  }
  __device__ uint32_t of_eight_rows() const { return of_row(8) - of_row(0); }

  __device__ static float at(uint32_t address) { return *kit::in_shared<float>(address); }

  Band band;
  bool first_is_a;
};

struct Output {
  static constexpr int warps = 8;

  // All consumers call it.
  __device__ void finish(Band band, int matrix, Span first, Span second, int warp) const {
    if (first.count <= 0 || second.count <= 0) return;
    const BandSums sums{band, first_is_a != 0};
    const Place place{layout, matrix, first_is_a ? first : second, first_is_a ? second : first};
    if (!epilogue.is_simple() || place.right_span.step != 1) return finish_any(sums, place, warp);
    with_type(epilogue.type_d, [&]<class T>(T) { finish_simply<T>(sums, place, warp); });
  }

  template <class Visit>
  __device__ static void with_type(uint32_t type, Visit visit) {
    type == TYPE_F32 ? visit(float{}) : visit(Stored{});
  }

  // A warp goes along 8 rows at once, element by element.
  __device__ void finish_any(const BandSums& sums, const Place& place, int warp) const {
    constexpr int height = 8;
#pragma unroll 1
    for (int row = height * warp; row < place.rows; row += height * warps) {
#pragma unroll 1
      for (int column = kit::lane_index(); column < place.columns; column += 32) {
        kit::Patch<float, height, 1> patch{row, place.right_span[column]};
        patch.for_each([&](float& sum, int down, int) {
          sum = sums.at(sums.of_row(row + down) + sums.of_column(column));
        });
        epilogue.finish(patch, place);
      }
    }
  }

  // For alpha, a bias for each column, and ReLU. A warp takes every eighth row, so that all its
  // rows have their aligned packets in the same columns. Up to 3 elements are left at either end.
  template <class T>
  __device__ void finish_simply(const BandSums& sums, const Place& place, int warp) const {
    const T* const row = static_cast<T*>(epilogue.d) + place.in_d(warp, place.right_span.first);
    const int head =
        min(static_cast<int>(-(reinterpret_cast<uintptr_t>(row) / sizeof(T)) % 4), place.columns);
    const int packets = (place.columns - head) / 4, lane = kit::lane_index();

    // Lanes that a narrow tile has no packets for take other rows.
    const int across_log = packets > 16 ? 5 : packets > 8 ? 4 : packets > 4 ? 3 : 2;
#pragma unroll 1
    for (int packet = lane & ((1 << across_log) - 1); packet < packets; packet += 32) {
      finish_columns<T, 4>(sums, place, head + 4 * packet, warp + warps * (lane >> across_log),
                           32 >> across_log);
    }
    const bool is_head = lane % 8 < 4;
    const int column = lane % 4 + (is_head ? 0 : head + 4 * packets);
    if (column < (is_head ? head : place.columns))
      finish_columns<T, 1>(sums, place, column, warp + warps * (lane / 8), 4);
  }

  // Goes down from `row`, 8 * `eights` rows at a time.
  template <class T, int Width>
  __device__ void finish_columns(const BandSums& sums, const Place& place, int column, int row,
                                 int eights) const {
    const int right = place.right_span.first + column;
    auto biases = kit::filled<Width>(-0.0F);
    if (epilogue.bias_axis != 0) {
      with_type(epilogue.type_bias, [&]<class Bias>(Bias) {
        const Bias* const bias = static_cast<const Bias*>(epilogue.bias) + right;
        for (int i = 0; i < Width; ++i) biases[i] = kit::widen(bias[i]);
      });
    }
    T* to = static_cast<T*>(epilogue.d) + place.in_d(row, right);
    const int64_t stride = 8 * eights * place.down_span.step * layout.ldd;
    uint32_t from = sums.of_row(row), offsets[Width];
    for (int i = 0; i < Width; ++i) offsets[i] = sums.of_column(column + i);
    const uint32_t from_step = eights * sums.of_eight_rows();
    // Loads go first, since the compiler does not move them past a store.
    constexpr int at_once = 4;
#pragma unroll 1
    for (; row < place.rows; row += 8 * eights * at_once) {
      const auto exists = [&](int down) { return row + 8 * eights * down < place.rows; };
      kit::Patch<float, at_once, Width> patch;
      for (int down = 0; down < at_once; ++down) {
        for (int i = 0; i < Width; ++i) patch.values[down][i] = sums.at(from + offsets[i]);
        if (exists(down + 1)) from += from_step;
      }
      patch.for_each(
          [&](float& x, int, int i) { x = __fadd_rn(__fmul_rn(x, epilogue.alpha), biases[i]); });
      if (epilogue.activation != 0) patch.for_each([](float& x, int, int) { x = kit::relu(x); });
      for (int down = 0; down < at_once; ++down, to += stride) {
        if (exists(down)) kit::store(to, kit::narrow<T>(patch.values[down]));
      }
    }
  }

  kit::OutputLayout layout;
  kit::Epilogue epilogue;
  int first_is_a;
};

}  // namespace copyless
