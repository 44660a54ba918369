// Products on the tensor cores of every chip from sm_80, from tiles in shared memory.
#pragma once

#include "common/async_copy.cuh"
#include "common/fragment.cuh"

namespace kit {

// A matrix of 16-bit elements in shared memory. The packets of a row are swizzled by its number,
// so that the same packet of 8 neighbouring rows lies in different banks.
template <class T, int Rows, int Columns>
struct Tile {
  static_assert(sizeof(T) == 2 && Rows % 16 == 0 && Columns % 64 == 0);
  static constexpr int row_bytes = 2 * Columns, bytes = Rows * row_bytes;

  // The address of a packet. Its row and column are each a lane's own part, and a constant.
  __device__ uint32_t at(int row, int column, int more_rows = 0, int more_columns = 0) const {
    const int packet = (column / 8 + more_columns % 64 / 8) ^ (row + more_rows % 8) % 8;
    return address + (row * row_bytes + packet * 16) + more_rows * row_bytes +
           more_columns / 64 * 128;
  }

  // This tile as a stack of lower ones.
  template <int PartRows>
  __device__ Tile<T, PartRows, Columns> part(int index) const {
    return {address + index * PartRows * row_bytes};
  }

  uint32_t address;  // In the shared window, and a multiple of 128.
};

// Like load() and store(), at any address if it is not `is_aligned`.
template <class T>
__device__ Packet<T> load_anywhere(const T* from, bool is_aligned) {
  if (is_aligned) return load(from);
  Packet<T> packet;
  for (int i = 0; i < packet.size; ++i) packet[i] = from[i];
  return packet;
}

template <class T>
__device__ void store_anywhere(T* to, const Packet<T>& packet, bool is_aligned) {
  if (is_aligned) return store(to, packet);
  // Were these not volatile, the compiler would split the aligned store to share code with them.
  const auto halves = bit_cast<Packet<uint16_t>>(packet);
  for (int i = 0; i < packet.size; ++i) reinterpret_cast<volatile uint16_t*>(to)[i] = halves[i];
}

// Starts to fill a tile with the first `rows` rows and `columns` columns of a matrix, and with
// zeros beyond. `start_of(row)` points to a row; it is called for absent rows too, which are not
// read. `columns` is a multiple of 8. The Threads are a warp or the whole block.
template <int Threads, class T, int Rows, int Columns, class StartOf>
__device__ void copy_async(Tile<T, Rows, Columns> tile, int rows, int columns, bool is_aligned,
                           StartOf start_of) {
  constexpr int rows_at_once = Threads / 8;
  const int row = threadIdx.x % Threads / 8, column = threadIdx.x % 8 * 8;
  if (Rows < rows_at_once && row >= Rows) return;
  if (is_aligned) [[likely]] {
#pragma unroll
    for (int down = 0; down < Rows; down += rows_at_once) {
      const T* from = start_of(row + down) + column;
      asm("" : "+l"(from));  // Or the compiler works out each copy's address afresh.
#pragma unroll
      for (int right = 0; right < Columns; right += 64) {
        const int bytes = row + down < rows && column + right < columns ? 16 : 0;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                         tile.at(row, column, down, right)),
                     "l"(from + right), "r"(bytes));
      }
    }
    return;
  }
#pragma unroll 1
  for (int down = 0; down < Rows; down += rows_at_once) {
#pragma unroll 1
    for (int right = 0; right < Columns; right += 64) {
      Packet<T> packet{};
      if (row + down < rows && column + right < columns) {
        packet = load_anywhere(start_of(row + down) + column + right, false);
      }
      store(in_shared<T>(tile.at(row, column, down, right)), packet);
    }
  }
}

namespace detail {

// Four matrices of 8 x 8. Each lane names one of their rows.
template <bool Transposes>
__device__ Packet<uint32_t, 4> load_matrices(uint32_t address) {
  Packet<uint32_t, 4> words;
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  }
  return words;
}

// Adds a product of 16 x 16 by 16 x 8.
template <class T>
__device__ void mma(float* sum, const uint32_t* a, const uint32_t* b) {
#define KIT_MMA(type)                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])               \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, f16>) {
    KIT_MMA("f16");
  } else {
    KIT_MMA("bf16");
  }
#undef KIT_MMA
}

}  // namespace detail

// The dot product of each row of `a` with each row of `b`. All lanes call it together.
template <class T, int Rows, int Depth>
__device__ Fragment<Rows> multiply_transposed(Tile<T, 16, Depth> a, Tile<T, Rows, Depth> b) {
  const int lane = lane_index();
  Fragment<Rows> product{};
#pragma unroll
  for (int k = 0; k < Depth; k += 16) {
    const auto left = detail::load_matrices<false>(a.at(lane % 16, lane / 16 * 8, 0, k));
#pragma unroll
    for (int n = 0; n < Rows; n += 16) {
      const auto right =
          detail::load_matrices<false>(b.at(lane % 8 + lane / 16 * 8, lane & 8, n, k));
      detail::mma<T>(&product[n / 2], &left[0], &right[0]);
      detail::mma<T>(&product[n / 2 + 4], &left[0], &right[2]);
    }
  }
  return product;
}

// sum += a * b. All lanes call it together.
template <class T, int Columns, int Depth>
__device__ void multiply_add(Fragment<Columns>& sum, const Operand<T, Depth>& a,
                             Tile<T, Depth, Columns> b) {
  const int lane = lane_index();
#pragma unroll
  for (int k = 0; k < Depth; k += 16) {
#pragma unroll
    for (int n = 0; n < Columns; n += 16) {
      const auto right = detail::load_matrices<true>(b.at(lane % 16, lane / 16 * 8, k, n));
      detail::mma<T>(&sum[n / 2], &a.words[k / 4], &right[0]);
      detail::mma<T>(&sum[n / 2 + 4], &a.words[k / 4], &right[2]);
    }
  }
}

}  // namespace kit
