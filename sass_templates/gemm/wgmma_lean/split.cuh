// Split-K inside a cluster, in one hop. The blocks of a split own a tile's warps in turn. Each warp
// sends its sums to its twin in the owner, which adds them to its own in the order of the parts.
#pragma once

#include "common/cluster.cuh"
#include "common/divisor.cuh"

// One warp's view. Its inbox has a slot for each other part.
template <int Width>
struct Exchange {
  using Sums = kit::Fragment<Width>;
  using Slot = float4[Sums::size / 4][32];

  __device__ bool is_owner() const { return part == owner; }

  __device__ void send(const Sums& sums) const {
    if (is_owner()) return;
    Slot& slot = inbox[part - (part > owner)];
#pragma unroll
    for (int i = 0; i < Sums::size; i += 4) {
      kit::send_to_block(owner_rank, slot[i / 4][kit::lane_index()],
                         float4{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}, full);
    }
  }

  __device__ void receive(Sums& sums) const {
    if (others == 0) return;
    full.wait(0);
#pragma unroll 1
    for (uint32_t other = 0; other < others; ++other) {
#pragma unroll
      for (int i = 0; i < Sums::size; i += 4) {
        const float4 more = inbox[other][i / 4][kit::lane_index()];
        sums[i] += more.x, sums[i + 1] += more.y, sums[i + 2] += more.z, sums[i + 3] += more.w;
      }
    }
  }

  Slot* inbox;
  kit::Barrier& full;
  uint32_t part, others, owner, owner_rank;
};

struct Split {
  // The parts differ by one step at most.
  __device__ int first_step(int part) const { return parts.divide(part * steps).quotient; }

  // Each consumer warp calls it once, before its main loop.
  template <int Width>
  __device__ Exchange<Width> exchange(unsigned char* ring, kit::Barrier* barriers, uint32_t part,
                                      int warp) const {
    using Slot = Exchange<Width>::Slot;
    const auto [turn, owner] = parts.divide(warp);
    const uint32_t others = parts.value - 1;
    if (others > 0 && part == owner && kit::elect_one()) {
      barriers[warp].arrive_expecting(others * sizeof(Slot));
    }
    return {reinterpret_cast<Slot*>(ring + ring_bytes) + turn * others,
            barriers[warp],
            part,
            others,
            owner,
            kit::cluster_rank() + (owner - part) * rank_step};
  }

  kit::Divisor<uint32_t> parts;
  uint32_t steps;      // Of all parts.
  uint32_t rank_step;  // From one part's block to the next one's.
  uint32_t ring_bytes;
};
