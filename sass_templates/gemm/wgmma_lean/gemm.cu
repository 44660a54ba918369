// One tile for each block, with as little as possible before the first load and after the last
// wgmma.
//
//   warps 0-3   take turns to load the steps with TMA
//   the others  one or two warpgroups, each with 64 rows of the first factor by WIDTH of the second
//
// The grid counts tiles of the first factor in x, tiles of the second in y, and matrices and parts
// of k in z, so a block finds its work without dividing. With few rows, B is the first factor.
// Shared memory: a Header, the ring of stages, which later stages the output, and the inboxes.

#if IS_SCALED
#include <cuda_fp8.h>
#endif

#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "gemm/wgmma_lean/output.cuh"
#include "gemm/wgmma_lean/split.cuh"

using Cursor = pipelined::Cursor<ELEMENT, WIDTH>;
constexpr int loaders = 4, most_consumers = 8;

struct alignas(1024) Header {
  __device__ unsigned char* ring() { return reinterpret_cast<unsigned char*>(this + 1); }

  pipelined::Barriers stages;
  kit::Barrier inboxes[most_consumers];
  alignas(8) float biases[256];
};
static_assert(sizeof(Header) == HEADER_BYTES);

struct Product {
  __device__ void load(Header& header, pipelined::Corner corner, int part, int loader) const {
    const int end = split.first_step(part + 1);
    int step = split.first_step(part) + loader;
    const bool has_work = step < end;
    Cursor cursor(pipeline, header.stages, header.ring(), loader);
    const kit::NextKernel next = kit::wait_for_previous_kernel();
    pipeline.with_sharing([&](auto sharing) {
#pragma unroll 1
      for (; step < end; step += loaders, cursor.advance(loaders))
        cursor.load(corner, step, sharing);
    });
    // What is left is at most two rings of stages, and the output.
    if (has_work) next.start_if_brief(2 + Output<STORED, WIDTH>::most_trips);
    if (pipeline.sharers == 1) return;
#pragma unroll 1
    for (; step < end + pipeline.stages; step += loaders, cursor.advance(loaders)) {
      cursor.wait_until_empty();
    }
  }

  __device__ __forceinline__ void consume(Header& header, pipelined::Corner corner, int part,
                                          int warp) {
    const kit::NamedBarrier consumers{1, static_cast<int>(2 * rows)};
    const auto exchange = split.exchange<WIDTH>(header.ring(), header.inboxes, part, warp);
    kit::wait_for_previous_kernel();
    const auto destination = output.prepare(corner, warp, header.biases);

    kit::Fragment<WIDTH> sums[1];
    const int steps = split.first_step(part + 1) - split.first_step(part);
    Cursor(pipeline, header.stages, header.ring()).multiply(sums, warp / 4 * 64, steps, [](int) {});
    exchange.send(sums[0]);
    consumers.arrive_and_wait();  // The ring is free, and the biases are there.
    if (!exchange.is_owner()) return;
    exchange.receive(sums[0]);
    output.store(sums[0], destination, header.biases, header.ring() + warp * STAGING_BYTES);
  }

  __device__ __forceinline__ void run() {
    Header& header = kit::shared_memory<Header>();
    const int warp = kit::warp_index();
    pipeline.initialize(header.stages, warp, rows / 16);
    if (warp < most_consumers && kit::elect_one()) header.inboxes[warp].initialize(1);
    const auto [matrix, part] = split.parts.divide(blockIdx.z);
    const pipelined::Corner corner{static_cast<int>(blockIdx.x * rows),
                                   static_cast<int>(blockIdx.y) * WIDTH, static_cast<int>(matrix)};
    kit::publish_barriers();

    // Only a loader that multicasts needs its peers before it starts.
    const bool is_shared = pipeline.sharers > 1, is_cluster = is_shared || split.parts.value > 1;
    const bool waits_first = is_shared || warp >= loaders;
    if (is_cluster) kit::cluster_publish_barriers();
    if (is_cluster && waits_first) kit::cluster_wait();
    if (warp >= loaders) return consume(header, corner, part, warp - loaders);
    if (kit::elect_one()) load(header, corner, part, warp);
    __syncwarp();
    if (is_cluster && !waits_first) kit::cluster_wait();
  }

  pipelined::Pipeline<ELEMENT, WIDTH> pipeline;
  uint32_t rows;  // Of the first factor in a tile.
  Split split;
  Output<STORED, WIDTH> output;
};

__global__ __launch_bounds__(32 * (loaders + most_consumers),
                             BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  Product product = KERNEL_ARGUMENTS;
  product.run();
}
