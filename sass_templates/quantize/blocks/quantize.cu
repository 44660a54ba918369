// Quantizes a square of 128 rows and columns in each block, and reads it once.
//
// Eight lanes share a row, with 16 elements each. A thread keeps those of four rows in registers.
#include <cuda_fp8.h>

#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "common/packet.cuh"
#include "common/reduce.cuh"

namespace {

using Element = ELEMENT;
constexpr int side = 128, width = 16, lanes = side / width, threads = 256;
constexpr int rows_at_once = threads / lanes, passes = side / rows_at_once;

template <class T>
struct Matrices {
  __device__ T* row(int64_t row) const {
    return data + blockIdx.y * matrix_stride + row * row_stride;
  }

  T* data;
  int64_t matrix_stride, row_stride;
};

struct Arguments {
  Matrices<const Element> x;
  Matrices<uint8_t> y;
  Matrices<float> scales;
  int64_t scales_block_stride;
  kit::Divisor<uint32_t> k_blocks;
  int rows, k, shares_scale;
};

// The first `count` elements, and zeros. A variant that is aligned has all of them or none.
__device__ kit::Packet<Element, width> load_some(const Element* from, int count) {
  if constexpr (IS_ALIGNED) {
    return kit::load<width>(from, count > 0);
  } else {
    kit::Packet<Element, width> packet;
    for (int i = 0; i < width; ++i) packet[i] = i < count ? from[i] : Element{};
    return packet;
  }
}

__device__ void store_some(uint8_t* to, const kit::Packet<uint8_t, width>& packet, int count) {
  if constexpr (IS_ALIGNED) {
    if (count > 0) kit::store(to, packet);
  } else {
    for (int i = 0; i < width; ++i) {
      if (i < count) to[i] = packet[i];
    }
  }
}

__device__ kit::Packet<uint8_t, width> rounded(const kit::Packet<Element, width>& values,
                                               float factor) {
  kit::Packet<__nv_fp8x2_storage_t, width / 2> pairs;
  for (int i = 0; i < pairs.size; ++i) {
    const float2 pair{kit::widen(values[2 * i]) * factor, kit::widen(values[2 * i + 1]) * factor};
    pairs[i] = __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
  }
  return kit::bit_cast<kit::Packet<uint8_t, width>>(pairs);
}

}  // namespace

__global__ __launch_bounds__(threads) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const auto [band, block] = a.k_blocks.divide(blockIdx.x);
  const int first_row = band * side + threadIdx.x / lanes;
  const int column = block * side + threadIdx.x % lanes * width;
  const auto count_in = [&](int row) { return row < a.rows ? a.k - column : 0; };
  kit::wait_for_previous_kernel().start_if_brief(1);

  kit::Packet<Element, width> values[passes];
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    const int row = first_row + pass * rows_at_once;
    values[pass] = load_some(a.x.row(row) + column, count_in(row));
  }

  constexpr kit::Max greater;
  float greatest[passes], of_square = 0;
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    float own = 448 * 0x1p-126F;  // So that a block of zeros has a scale with an inverse.
    for (int i = 0; i < width; ++i) own = greater(own, fabsf(kit::widen(values[pass][i])));
    for (int distance = 1; distance < lanes; distance *= 2) {
      own = greater(own, __shfl_xor_sync(~0U, own, distance));
    }
    greatest[pass] = own;
    of_square = greater(of_square, own);
  }
  if (a.shares_scale) of_square = kit::block_reduce(of_square, greater);

#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    const int row = first_row + pass * rows_at_once;
    if (row >= a.rows) break;
    const float scale = (a.shares_scale ? of_square : greatest[pass]) / 448;
    store_some(a.y.row(row) + column, rounded(values[pass], 1 / scale), count_in(row));
    if (threadIdx.x % lanes == 0 && (!a.shares_scale || row % side == 0)) {
      a.scales.row(a.shares_scale ? band : row)[block * a.scales_block_stride] = scale;
    }
  }
}
