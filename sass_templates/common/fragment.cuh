// A warp's 16 rows of a matrix in registers, as mma.sync and wgmma lay them out.
//
// The four lanes of a quad share two rows, 8 apart. Of every 8 columns, each lane has two
// neighbours.
#pragma once

#include "common/packet.cuh"

namespace kit {

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % 32); }

// The shuffle shows the compiler that all lanes agree, so that it uses uniform registers.
__device__ inline int warp_index() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }

// One value for each of a lane's two rows.
template <class T>
using RowPair = Packet<T, 2>;

// Among the warp's 16.
__device__ inline int row_of(int half) { return lane_index() / 4 + 8 * half; }

// Combines the values of the four lanes that share a row. Each of them gets the result.
template <class Combine>
__device__ float quad_reduce(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(~0U, value, 1));
  return combine(value, __shfl_xor_sync(~0U, value, 2));
}

// An accumulator.
template <int Columns>
struct Fragment {
  static_assert(Columns % 8 == 0);
  static constexpr int size = Columns / 2;

  // Which of the lane's two rows a value is in, and its column less the lane's first.
  __device__ static constexpr int half(int index) { return index / 2 % 2; }
  __device__ static constexpr int offset(int index) { return index / 4 * 8 + index % 2; }
  __device__ static int first_column() { return lane_index() % 4 * 2; }

  // Calls visit(value, half, offset) for each of the lane's values.
  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (int index = 0; index < size; ++index) visit(values[index], half(index), offset(index));
  }

  __device__ Fragment& operator*=(const RowPair<float>& factors) {
    for_each([&](float& value, int half, int) { value *= factors[half]; });
    return *this;
  }

  __device__ float& operator[](int index) { return values[index]; }
  __device__ const float& operator[](int index) const { return values[index]; }

  float values[size];
};

// The same rows in a 16-bit type. Each four words are the first operand of one step of 16 columns.
template <class T, int Columns>
struct Operand {
  uint32_t words[Columns / 4];
};

template <class T, int Columns>
__device__ Operand<T, Columns> as_operand(const Fragment<Columns>& fragment) {
  Operand<T, Columns> operand;
#pragma unroll
  for (int i = 0; i < Columns / 4; ++i) {
    operand.words[i] = detail::narrow_pair<T>(fragment[2 * i], fragment[2 * i + 1]);
  }
  return operand;
}

// Whether any of the lane's values is Inf or NaN.
template <int Columns>
__device__ bool has_non_finite(const Fragment<Columns>& fragment) {
  float probes[4] = {};
#pragma unroll
  for (int i = 0; i < fragment.size; ++i) probes[i % 4] = fmaf(fragment[i], 0, probes[i % 4]);
  return isnan((probes[0] + probes[1]) + (probes[2] + probes[3]));
}

namespace detail {

// The quad's lanes each have one word of four packets, and end with the four words of one.
__device__ inline void transpose_in_quad(Packet<uint32_t, 4>& words) {
#pragma unroll
  for (int distance = 1; distance <= 2; distance *= 2) {
    const bool is_upper = (lane_index() & distance) != 0;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if ((low & distance) != 0) continue;
      const int high = low + distance;
      const uint32_t taken = __shfl_xor_sync(~0U, is_upper ? words[low] : words[high], distance);
      words[low] = is_upper ? taken : words[low];
      words[high] = is_upper ? words[high] : taken;
    }
  }
}

}  // namespace detail

// Stores the first `rows` rows and `columns` columns, 16 bytes for a lane at a time. The pointer,
// the stride and `columns` are multiples of 16 bytes. All lanes call it together.
template <class T, int Columns>
__device__ void store_rows(T* first_row, int64_t stride, const Operand<T, Columns>& operand,
                           int rows, int columns) {
  static_assert(Columns % 32 == 0);
  const int first_column = lane_index() % 4 * 8;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    T* const row = first_row + row_of(half) * stride + first_column;
    const int columns_left = row_of(half) < rows ? columns - first_column : 0;
#pragma unroll
    for (int column = 0; column < Columns; column += 32) {
      Packet<uint32_t, 4> words;
      for (int i = 0; i < 4; ++i) words[i] = operand.words[column / 4 + 2 * i + half];
      detail::transpose_in_quad(words);
      if (column < columns_left) store(row + column, bit_cast<Packet<T>>(words));
    }
  }
}

}  // namespace kit
