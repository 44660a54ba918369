// Barriers between the warps of a block that have different roles, and a ring of stages. sm_90.
#pragma once

#include "common/fragment.cuh"

namespace kit {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The block's dynamic shared memory, as one struct.
template <class Layout>
__device__ Layout& shared_memory() {
  extern __shared__ __align__(1024) unsigned char dynamic_shared[];
  return *reinterpret_cast<Layout*>(dynamic_shared);
}

__device__ inline uint32_t cluster_rank() {
  uint32_t rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// The same place in the shared memory of the cluster's block `rank`.
__device__ inline uint32_t in_block(uint32_t rank, uint32_t address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// True for one lane. All lanes call it together.
__device__ inline bool elect_one() {
  uint32_t is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(is_elected));
  return is_elected != 0;
}

// One of the block's hardware barriers, from 1 to 15. `threads` counts all that arrive or wait.
struct NamedBarrier {
  __device__ void arrive() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
  }
  __device__ void arrive_and_wait() const {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
  }

  int number, threads;
};

// An mbarrier in shared memory. A phase ends when all arrivals, and all expected bytes, have come.
class Barrier {
 public:
  // One thread calls this, and then the block calls publish_barriers().
  __device__ void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  // At this barrier's twin in the cluster's block `rank`, which must not have ended.
  __device__ void arrive_at(uint32_t rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(rank, address()))
                 : "memory");
  }
  // Once the thread's earlier cp.async copies have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address())
                 : "memory");
  }
  __device__ void arrive_expecting(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  // Returns once the latest phase of this parity has ended.
  __device__ void wait(uint32_t parity) {
    asm volatile(
        "{ .reg .pred p; retry: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
        "  @!p bra retry; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }
  __device__ uint32_t address() const { return shared_address(this); }

 private:
  uint64_t state_;
};

__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
}

// Kept apart from the ring's stages, whose alignment would waste shared memory.
template <int Stages>
struct RingBarriers {
  __device__ void initialize(int reading_warps, int writing_warps = 1) {
    for (int stage = 0; stage < Stages; ++stage) {
      full[stage].initialize(writing_warps);
      empty[stage].initialize(reading_warps);
    }
  }

  Barrier full[Stages], empty[Stages];
};

// One thread's place in a ring of stages, which one thread fills and whole warps read, in order.
template <class Stage, int Stages>
class Ring {
 public:
  struct Claim {
    Stage& stage;
    Barrier& full;  // For the copies to complete.
  };

  __device__ Ring(Stage (&stages)[Stages], RingBarriers<Stages>& barriers)
      : stages_(stages), barriers_(barriers) {}

  // The loader waits until the next stage is free, and promises to copy `bytes` into it.
  __device__ Claim claim(uint32_t bytes = sizeof(Stage)) {
    const Claim claim{stages_[index_], barriers_.full[index_]};
    barriers_.empty[index_].wait(parity_ ^ 1);
    claim.full.arrive_expecting(bytes);
    advance();
    return claim;
  }

  // Warps that fill a stage with their own stores wait with this until it is free.
  __device__ Stage& reserve() {
    barriers_.empty[index_].wait(parity_ ^ 1);
    return stages_[index_];
  }

  // All their lanes call this after the stores. The next stage becomes the current one.
  __device__ void publish() {
    __syncwarp();
    if (elect_one()) barriers_.full[index_].arrive();
    advance();
  }

  // For threads that fill it with cp.async. Each of them counts as a writer.
  __device__ void publish_copies() {
    barriers_.full[index_].arrive_after_copies();
    advance();
  }

  // The loader waits for every release, so that its block outlives those from other blocks.
  __device__ void drain() {
    for (int stage = 0; stage < Stages; ++stage) {
      reserve();
      advance();
    }
  }

  __device__ uint32_t index() const { return index_; }

  // A reader waits until its current stage is full.
  __device__ Stage& acquire() {
    barriers_.full[index_].wait(parity_);
    return stages_[index_];
  }

  // All lanes call it, once the warp has finished reading. The next stage becomes the current one.
  __device__ void release() {
    if (elect_one()) barriers_.empty[index_].arrive();
    advance();
  }

  // The same where `sharers` neighbouring blocks, a power of two, multicast into each other's
  // stages.
  __device__ void release(int sharers) {
    __syncwarp();
    if (lane_index() < sharers) barriers_.empty[index_].arrive_at(cluster_rank() ^ lane_index());
    advance();
  }

  // For readers that take the stages in turn.
  __device__ void skip(int count) {
    for (int i = 0; i < count; ++i) advance();
  }

 private:
  __device__ void advance() {
    if (++index_ < Stages) return;
    index_ = 0;
    parity_ ^= 1;
  }

  Stage (&stages_)[Stages];
  RingBarriers<Stages>& barriers_;
  uint32_t index_ = 0, parity_ = 0;
};

}  // namespace kit
