// Writes y or dx as (x - center) slope + offset + dy scale, with those four numbers from finish.cu.
// Blocks and rows go in the opposite order to sums.cu's, so that the first are still in L2.
#include "norm/shared/walk.cuh"

namespace {

using namespace norms;
using Values = Access::Values;

struct Arguments {
  Columns columns;
  Array x, dy, result;  // All have one type. Each input may be absent.
  kit::Divisor<uint32_t> spread;
  const float4* coefficients;
};

template <bool HasDy>
__device__ void apply(const Arguments& a, const Walk& walk, const float4* coefficients,
                      const kit::NextKernel& next) {
  constexpr int rows = HasDy ? LOADS / 2 : LOADS;
#pragma unroll 1
  for (unsigned left = walk.trips(rows); left > 0; --left) {
    next.start_if_brief(4 * left);
    const unsigned first = (left - 1) * rows;
    Access x[rows], dy[rows];
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      const int64_t offset = walk.offset(first + i);
      x[i].load({a.x.data, a.result.type}, offset, walk.has(first + i) && (!HasDy || a.x));
      if constexpr (HasDy) dy[i].load({a.dy.data, a.result.type}, offset, walk.has(first + i));
    }
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      if (!walk.has(first + i)) break;
      Values values = x[i].values(a.result);
      for (int j = 0; j < Access::size; ++j) {
        values[j] = fmaf(values[j] - coefficients[j].x, coefficients[j].y, coefficients[j].z);
      }
      if constexpr (HasDy) {
        const Values gradients = dy[i].values(a.result);
        for (int j = 0; j < Access::size; ++j) values[j] += gradients[j] * coefficients[j].w;
      }
      Access::store(a.result, walk.offset(first + i), values);
    }
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Walk walk(a.columns, Access::width(a.result), gridDim.x - 1 - blockIdx.x);
  const kit::NextKernel next = kit::wait_for_previous_kernel();
  float4 coefficients[Access::size];
#pragma unroll
  for (int j = 0; j < Access::size; ++j) {
    coefficients[j] = a.coefficients[a.spread.divide(walk.column(j)).quotient];
  }
  a.dy ? apply<true>(a, walk, coefficients, next) : apply<false>(a, walk, coefficients, next);
}
