// A product on the FFMA pipes, for every chip from sm_80. Unless it CONVERTS its operands, it has a
// main loop for each layout, beside the one for any strides and alignment.
//
// Shared memory: the ring of stages, whose place the bands of sums then take.
// Registers: the thread's sums, and its factors for two values of k.

#include "gemm/portable/loaders.cuh"
#include "gemm/shared/chunk_loader.cuh"
#include "products/fma/main_loop.cuh"

using Tiling = TILING;
using Sums = simt::Sums<Tiling>;
using Step = Window<Tiling::depth>;

template <template <class, int> class LoaderA, template <class, int> class LoaderB>
__device__ void multiply(Sums& sums, uint32_t shared, const Step& a, const Step& b, int steps) {
  using StageA = simt::Stage<Tiling::rows, Tiling::depth>;
  using StageB = simt::Stage<Tiling::columns, Tiling::depth>;
  simt::multiply(sums, shared, LoaderA<StageA, Tiling::threads>(a),
                 LoaderB<StageB, Tiling::threads>(b), steps);
}

__device__ __forceinline__ void multiply_in_layout(Sums& sums, uint32_t shared, const Step& a,
                                                   const Step& b, int steps) {
  if constexpr (!CONVERTS) {
    const bool turns_a = a.operand.is_k_major, turns_b = b.operand.is_k_major;
    if (turns_a && turns_b)
      return multiply<TurningLoader, TurningLoader>(sums, shared, a, b, steps);
    if (turns_a && b.operand.is_chunked) {
      return multiply<TurningLoader, ChunkLoader>(sums, shared, a, b, steps);
    }
    if (a.operand.is_chunked && turns_b) {
      return multiply<ChunkLoader, TurningLoader>(sums, shared, a, b, steps);
    }
    if (a.operand.is_chunked && b.operand.is_chunked) {
      return multiply<ChunkLoader, ChunkLoader>(sums, shared, a, b, steps);
    }
  }
  multiply<ElementLoader, ElementLoader>(sums, shared, a, b, steps);
}

__global__ void __launch_bounds__(Tiling::threads, BLOCKS) KERNEL(KERNEL_PARAMETERS) {
  compute_pieces<Tiling, Sums, PATCH_HEIGHT>(KERNEL_ARGUMENTS, multiply_in_layout);
}
