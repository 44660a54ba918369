// How a warp's sums reach D. They are 16 rows of it by Width columns or, if the factors are
// swapped, Width rows by 16 columns. Either way they turn through the warp's own shared memory.
//
// Plain outputs, with at most alpha, scales per tensor, a bias per column and ReLU, have all that
// they need in hand before the main loop ends. The others take the kit's epilogue.
#pragma once

#include "common/epilogue.cuh"
#include "gemm/pipelined/pipeline.cuh"
#include "gemm/pipelined/store.cuh"

template <class Stored, int Width>
struct Output {
  using Sums = kit::Fragment<Width>;
  static constexpr bool may_swap = Width <= 32;
  static constexpr int patch_rows = 4, most_trips = (Width + 31) / 32;

  struct Destination {
    int matrix, row, column;  // Of the warp's first output.
    int bias_index;           // Of its first column.
    int64_t offset;
    float factor;
    bool is_plain;
  };

  // Every consumer calls it after the wait for the previous kernel. They share `biases`.
  __device__ Destination prepare(pipelined::Corner corner, int warp, float* biases) {
    const int along_first = corner.first + 16 * warp;
    const int row = swaps() ? corner.second : along_first;
    const int column = swaps() ? along_first : corner.second;
    epilogue.read_scalars(true);
    float factor = epilogue.alpha;
    if constexpr (IS_SCALED) {
      if (epilogue.scale_a != nullptr) factor *= *epilogue.scale_a;
      if (epilogue.scale_b != nullptr) factor *= *epilogue.scale_b;
    }
    const int first_column = swaps() ? corner.first : corner.second;
    const int index = 32 * warp + kit::lane_index();
    const bool has_bias =
        may_be_plain && epilogue.bias_axis != 0 && first_column + index < layout.n;
    biases[index] =
        has_bias ? kit::widen(static_cast<const Stored*>(epilogue.bias)[first_column + index])
                 : -0.0F;
    const int64_t offset = corner.matrix * layout.stride_d + row * layout.ldd + column;
    const bool is_plain = may_be_plain && epilogue.beta == 0 && epilogue.alpha != 0;
    return {corner.matrix,      row,    column,  column - first_column,
            kit::fresh(offset), factor, is_plain};
  }

  __device__ __forceinline__ void store(Sums& sums, const Destination& to, const float* biases,
                                        unsigned char* staging) const {
    if (__builtin_expect(!to.is_plain, false)) {
      return store_generally(sums, to, reinterpret_cast<float*>(staging));
    }
    if constexpr (may_swap) {
      if (is_swapped) return store_plainly<true>(sums, to, biases + to.bias_index, staging);
    }
    store_plainly<false>(sums, to, biases, staging);
  }

  kit::OutputLayout layout;
  uint32_t is_swapped, may_be_plain;
  kit::Epilogue epilogue;

 private:
  __device__ bool swaps() const { return may_swap && is_swapped; }

  template <bool IsSwapped>
  __device__ __forceinline__ void store_plainly(Sums& sums, const Destination& to,
                                                const float* biases, unsigned char* staging) const {
    sums.for_each([&](float& x, int half, int offset) {
      x = fmaf(x, to.factor, biases[IsSwapped ? kit::row_of(half) : Sums::first_column() + offset]);
    });
    if (epilogue.activation != 0) sums.for_each([](float& x, int, int) { x = kit::relu(x); });
    const auto packed = kit::as_operand<Stored>(sums);

    constexpr int rows = IsSwapped ? Width : 16, columns = IsSwapped ? 16 : Width;
    // The padding keeps stmatrix free of bank conflicts.
    const auto staged = reinterpret_cast<Stored(*)[columns + 8]>(staging);
    const int lane = kit::lane_index();
#pragma unroll
    for (int i = 0; i < Width; i += 16) {
      store_matrices<IsSwapped>(IsSwapped ? &staged[i + lane / 16 * 8 + lane % 8][lane & 8]
                                          : &staged[lane % 16][i + lane / 16 * 8],
                                packed.words + i / 4);
    }
    __syncwarp();

    constexpr int lanes_across = columns % 64 == 0 ? 8 : columns % 32 == 0 ? 4 : 2;
    const int down = lane / lanes_across, right = lane % lanes_across * 8;
    const int rows_left = static_cast<int>(layout.m) - to.row - down;
    const int columns_left = static_cast<int>(layout.n) - to.column - right;
#pragma unroll
    for (int row = 0; row < rows; row += 32 / lanes_across) {
      Stored* const line =
          static_cast<Stored*>(epilogue.d) + to.offset + (down + row) * layout.ldd + right;
#pragma unroll
      for (int column = 0; column < columns; column += 8 * lanes_across) {
        const auto packet = kit::load(&staged[down + row][right + column]);
        pipelined::store_if(row < rows_left && column < columns_left, line + column, packet);
      }
    }
  }

  template <bool Transposes>
  __device__ static void store_matrices(Stored* row, const uint32_t* words) {
#define LEAN_STORE(modifier)                                                          \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" modifier                               \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(kit::shared_address(row)), \
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])             \
               : "memory")
    if constexpr (Transposes) {
      LEAN_STORE(".trans");
    } else {
      LEAN_STORE("");
    }
#undef LEAN_STORE
  }

  __device__ __forceinline__ void store_generally(Sums& sums, const Destination& to,
                                                  float* staging) const {
    const int rows = swaps() ? Width : 16, columns = swaps() ? 16 : Width;
    const int pitch = swaps() ? 16 + 4 : Width + 8;
    sums.for_each([&](float x, int half, int offset) {
      const int first = kit::row_of(half), second = Sums::first_column() + offset;
      staging[swaps() ? second * pitch + first : first * pitch + second] = x;
    });
    __syncwarp();
    const kit::MatrixPlace place(layout, to.matrix, to.row, to.column, rows, columns);
#pragma unroll 1
    for (int number = kit::lane_index(); number < Width; number += 32) {
      kit::Patch<float, patch_rows, 4> patch;
      patch.row = (swaps() ? number / 4 : number / (Width / 4)) * patch_rows;
      patch.column = (swaps() ? number % 4 : number % (Width / 4)) * 4;
      if (patch.row >= place.rows || patch.column >= place.columns) continue;
      // With an alpha of 0, even a NaN in A or B must not reach D.
      for (int down = 0; down < patch_rows; ++down) {
        patch.values[down] =
            kit::load(staging + (patch.row + down) * pitch + patch.column, epilogue.alpha != 0);
      }
      epilogue.finish(patch, place);
    }
  }
};
