// Programs that use TMA, mbarriers, clusters and wgmma. Most take a `mistake` to make on purpose.
#include <cuda.h>

#include <cstdint>

#include "mistake.hpp"

#define PTX(...) asm volatile(__VA_ARGS__)

namespace {

__device__ uint32_t shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ uint32_t in_block(uint32_t address, uint32_t rank) {
  PTX("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__device__ void sync_cluster() {
  PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
__device__ void fence_proxy() { PTX("fence.proxy.async;" ::: "memory"); }

struct Barrier {
  __device__ void initialize(int count) {
    PTX("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared(this)), "r"(count) : "memory");
  }
  __device__ void arrive() {
    PTX("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared(this)) : "memory");
  }
  __device__ void expect(int bytes) {
    PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared(this)), "r"(bytes)
        : "memory");
  }
  __device__ void wait(int parity) {
    PTX("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(shared(this)),
        "r"(parity)
        : "memory");
  }

  uint64_t state;
};

__device__ void load_box(void* to, const CUtensorMap& map, int row, int column, Barrier& barrier) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(shared(to)),
      "l"(&map), "r"(column), "r"(row), "r"(shared(&barrier))
      : "memory");
}

__device__ void finish_stores() {
  PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

}  // namespace

// Shows the first 1,024 words of shared memory after one box has been loaded over all ones.
extern "C" __global__ void show_box(const __grid_constant__ CUtensorMap map, uint32_t* out, int row,
                                    int column, int bytes) {
  __shared__ __align__(1024) uint32_t tile[1024];
  __shared__ Barrier full;
  tile[threadIdx.x] = ~0U;
  if (threadIdx.x == 0) full.initialize(1);
  fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) {
    full.expect(bytes);
    load_box(tile, map, row, column, full);
  }
  full.wait(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

// Loads 64 pixels of 4 words each through an im2col map of rank 4 or 5.
extern "C" __global__ void show_pixels(const __grid_constant__ CUtensorMap map, uint32_t* out,
                                       int rank, int4 first, short4 shift) {
  __shared__ __align__(1024) uint32_t tile[256];
  __shared__ Barrier full;
  if (threadIdx.x == 0) full.initialize(1);
  fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) full.expect(sizeof tile);
  if (threadIdx.x == 0 && rank == 4) {
    PTX("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        "[%0], [%1, {4, %2, %3, %4}], [%5], {%6, %7};" ::"r"(shared(tile)),
        "l"(&map), "r"(first.x), "r"(first.y), "r"(first.w), "r"(shared(&full)), "h"(shift.x),
        "h"(shift.y)
        : "memory");
  } else if (threadIdx.x == 0) {
    PTX("cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        "[%0], [%1, {4, %2, %3, %4, %5}], [%6], {%7, %8, %9};" ::"r"(shared(tile)),
        "l"(&map), "r"(first.x), "r"(first.y), "r"(first.z), "r"(first.w), "r"(shared(&full)),
        "h"(shift.x), "h"(shift.y), "h"(shift.z)
        : "memory");
  }
  full.wait(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

// Stores a box whose words count up from 1, and then adds it again.
extern "C" __global__ void store_box(const __grid_constant__ CUtensorMap map, int row, int column,
                                     Mistake mistake) {
  __shared__ __align__(1024) uint32_t tile[256];
  tile[threadIdx.x] = threadIdx.x + 1;
  if (mistake != Mistake::no_proxy_fence) fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) {
    PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
        "r"(column), "r"(row), "r"(shared(tile))
        : "memory");
    finish_stores();
    PTX("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%1, %2}], [%3];" ::
            "l"(&map),
        "r"(column), "r"(row), "r"(shared(tile))
        : "memory");
    if (mistake != Mistake::no_wait) finish_stores();
  }
  __syncthreads();
  static_cast<volatile uint32_t*>(tile)[threadIdx.x] = 0;
}

// Adds half of its index to each of 64 floats.
extern "C" __global__ void add_bulk(float* sums) {
  __shared__ __align__(16) float terms[64];
  terms[threadIdx.x] = 0.5f * threadIdx.x;
  fence_proxy();
  __syncthreads();
  if (threadIdx.x != 0) return;
  PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 256;" ::"l"(sums),
      "r"(shared(terms))
      : "memory");
  finish_stores();
}

// In a cluster of two, each block fetches half of 64 words for both. Then each sends the other its
// rank by st.async, reads the other's copy, and writes its own copy out with a bulk store.
extern "C" __global__ void __cluster_dims__(2, 1, 1)
    exchange(uint32_t* out, const uint32_t* in, Mistake mistake) {
  __shared__ __align__(128) uint32_t words[64], message;
  __shared__ Barrier full;
  const uint32_t rank = blockIdx.x % 2;
  if (threadIdx.x == 0) full.initialize(1);
  fence_proxy();
  __syncthreads();
  if (mistake != Mistake::no_first_barrier) sync_cluster();
  if (threadIdx.x == 0) {
    full.expect(sizeof words + sizeof message);
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        "[%0], [%1], 128, [%2], %3;" ::"r"(shared(words + 32 * rank)),
        "l"(in + 32 * blockIdx.x), "r"(shared(&full)), "h"(uint16_t{3})
        : "memory");
    PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
            in_block(shared(&message), 1 - rank)),
        "r"(rank), "r"(in_block(shared(&full), 1 - rank))
        : "memory");
  }
  full.wait(0);
  sync_cluster();
  if (mistake == Mistake::early_exit && rank == 0) return;
  if (mistake == Mistake::early_exit) {
    for (int i = 0; i < 2000; ++i) __nanosleep(1);
  }
  uint32_t theirs = 0;
  PTX("ld.shared::cluster.u32 %0, [%1];"
      : "=r"(theirs)
      : "r"(in_block(shared(words + threadIdx.x), 1 - rank))
      : "memory");
  out[128 * blockIdx.x + threadIdx.x] = theirs + message;
  if (threadIdx.x == 0) {
    PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" ::"l"(out +
                                                                             128 * blockIdx.x + 64),
        "r"(shared(words))
        : "memory");
    finish_stores();
  }
  sync_cluster();
}

// Reverses 64 words that cp.async delivers to an mbarrier, in both of the ways that it can.
extern "C" __global__ void copy_to_barrier(uint32_t* out, const uint32_t* in) {
  __shared__ uint32_t words[64];
  __shared__ Barrier full;
  if (threadIdx.x == 0) full.initialize(64);
  __syncthreads();
  PTX("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared(words + threadIdx.x)),
      "l"(in + threadIdx.x)
      : "memory");
  if (threadIdx.x < 32) {
    PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared(&full)) : "memory");
  } else {
    PTX("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared(&full)) : "memory");
    full.arrive();
  }
  full.wait(0);
  out[threadIdx.x] = words[63 - threadIdx.x];
}

// d (64 x 8) = a (64 x k) * b (8 x k) transposed, in 8-bit integers, through two stages. The first
// warpgroup loads and the second multiplies.
extern "C" __global__ void __launch_bounds__(256, 2)
    pipeline(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, int* d,
             int k, Mistake mistake) {
  __shared__ __align__(1024) struct { int8_t a[64 * 128], b[8 * 128]; } stages[2];
  __shared__ Barrier full[2], empty[2];
  if (threadIdx.x < 2) {
    full[threadIdx.x].initialize(1);
    empty[threadIdx.x].initialize(1);
  }
  fence_proxy();
  __syncthreads();
  if (threadIdx.x < 128) {
    PTX("setmaxnreg.dec.sync.aligned.u32 40;");
    for (int step = 0; threadIdx.x == 0 && 128 * step < k; ++step) {
      const int stage = step % 2;
      empty[stage].wait(step / 2 % 2 ^ 1);
      full[stage].expect(sizeof stages[0] + (mistake == Mistake::wrong_byte_count ? 16 : 0));
      load_box(stages[stage].a, a, 0, 128 * step, full[stage]);
      load_box(stages[stage].b, b, 0, 128 * step, full[stage]);
    }
    return;
  }
  PTX("setmaxnreg.inc.sync.aligned.u32 160;");
  const auto describe = [](const void* start) {
    return 0x4000004000000000 | (shared(start) >> 4 & 0x3fff);
  };
  int sums[4] = {};
  for (int step = 0; 128 * step < k; ++step) {
    const int stage = step % 2;
    if (mistake != Mistake::no_wait) full[stage].wait(step / 2 % 2);
    if (mistake == Mistake::early_release && threadIdx.x == 128) empty[stage].arrive();
    PTX("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int slice = 0; slice < 128; slice += 32) {
      PTX("wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 1;"
          : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
          : "l"(describe(stages[stage].a + slice)), "l"(describe(stages[stage].b + slice))
          : "memory");
    }
    PTX("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])::"memory");
    if (mistake != Mistake::early_release && threadIdx.x == 128) empty[stage].arrive();
  }
  const int lane = threadIdx.x % 32, row = threadIdx.x % 128 / 32 * 16 + lane / 4;
  for (int i = 0; i < 4; ++i) d[(row + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = sums[i];
}

// Each thread writes where it is among the clusters.
extern "C" __global__ void locate(uint32_t* out) {
  uint32_t rank = 0, x = 0, y = 0, count = 0;
  PTX("mov.u32 %0, %%cluster_ctarank; mov.u32 %1, %%clusterid.x; mov.u32 %2, %%clusterid.y;"
      "mov.u32 %3, %%nclusterid.x;"
      : "=r"(rank), "=r"(x), "=r"(y), "=r"(count));
  out[blockIdx.y * gridDim.x + blockIdx.x] = 100 * (y * count + x) + rank;
}
