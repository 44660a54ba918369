// Messages between the blocks of a cluster, with no fence on either side. sm_90.
#pragma once

#include "common/barrier.cuh"

namespace kit {

// Tells the cluster that this block has started and has initialized its barriers. Every thread
// calls this, and later cluster_wait(), which returns once all blocks have. Whole warps call them
// together.
__device__ inline void cluster_publish_barriers() {
  __syncwarp();
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed.aligned;" ::
                   : "memory");
}
__device__ inline void cluster_wait() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// Writes `value` to the block `rank`'s own `place` in shared memory, and counts its bytes on that
// block's `full`. The receiver must not end before they have come.
template <class T>
__device__ void send_to_block(unsigned rank, T& place, const T& value, Barrier& full) {
  static_assert(alignof(T) >= 8);
  const uint32_t to = in_block(rank, shared_address(&place));
  const uint32_t barrier = in_block(rank, full.address());
  if constexpr (alignof(T) >= 16) {
    const auto words = bit_cast<Packet<uint32_t, sizeof(T) / 4>>(value);
    for (int i = 0; i < words.size; i += 4) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
          " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to + 4 * i),
          "r"(words[i]), "r"(words[i + 1]), "r"(words[i + 2]), "r"(words[i + 3]), "r"(barrier)
          : "memory");
    }
  } else {
    const auto words = bit_cast<Packet<uint64_t, sizeof(T) / 8>>(value);
    for (int i = 0; i < words.size; ++i) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(to +
                                                                                            8 * i),
          "l"(words[i]), "r"(barrier)
          : "memory");
    }
  }
}

}  // namespace kit
