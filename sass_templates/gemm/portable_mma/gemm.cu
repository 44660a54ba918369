// A tensor-core product for every chip from sm_80. It has a main loop for each of its LAYOUTS, and
// one for operands that cp.async cannot take.
//
// Shared memory: the ring of stages, whose place the bands of sums then take.
// Registers: the warp's sums, and its fragments of two slices of k.

#include "gemm/portable_mma/element_loader.cuh"
#include "gemm/shared/chunk_loader.cuh"
#include "products/mma/main_loop.cuh"

using Tiling = TILING;
using Sums = mma::Sums<Tiling>;
using Step = Window<Tiling::depth>;

template <template <class, int> class Loader, bool IsAKMajor, bool IsBKMajor>
__device__ void multiply(Sums& sums, uint32_t shared, const Step& a, const Step& b, int steps) {
  using StageA = mma::Stage<Tiling::Element, Tiling::rows, Tiling::depth, IsAKMajor>;
  using StageB = mma::Stage<Tiling::Element, Tiling::columns, Tiling::depth, IsBKMajor>;
  mma::multiply(sums, shared, Loader<StageA, Tiling::threads>(a),
                Loader<StageB, Tiling::threads>(b), steps);
}

// A layout's number has a bit for each operand that lies along k: 2 for A, and 1 for B.
template <int... Layouts>
__device__ void multiply_in_layout(Sums& sums, uint32_t shared, const Step& a, const Step& b,
                                   int steps) {
  const uint32_t layout = 2 * a.operand.is_k_major + b.operand.is_k_major;
  const bool is_done =
      a.operand.is_chunked && b.operand.is_chunked &&
      ((layout == Layouts &&
        (multiply<ChunkLoader, Layouts / 2 != 0, Layouts % 2 != 0>(sums, shared, a, b, steps),
         true)) ||
       ...);
  if (!is_done) multiply<ElementLoader, true, true>(sums, shared, a, b, steps);
}

__global__ void __launch_bounds__(Tiling::threads, BLOCKS) KERNEL(KERNEL_PARAMETERS) {
  compute_pieces<Tiling, Sums, PATCH_HEIGHT>(
      KERNEL_ARGUMENTS, [](Sums& sums, uint32_t shared, const Step& a, const Step& b, int steps) {
        multiply_in_layout<LAYOUTS>(sums, shared, a, b, steps);
      });
}
