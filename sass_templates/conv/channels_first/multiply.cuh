// The main loop of a consumer warp: it gathers its rows of A from the patches, and multiplies.
#pragma once

#include "conv/channels_first/results.cuh"
#include "conv/channels_first/wgmma.cuh"
#include "products/loops/from_registers.cuh"

namespace channels_first {

using Terms = kit::Packet<Place, 4 * word_terms>;  // A lane's, in one turn.

__device__ inline Words gather(kit::RowPair<Place> rows, const Terms& terms, uint32_t zero) {
  Words words;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const auto address = [&](int term) {
      return address_of(rows[i % 2], terms[i / 2 * word_terms + term], zero);
    };
    if constexpr (word_terms == 1) {  // The tensor cores would truncate.
      asm("cvt.rn.tf32.f32 %0, %1;"
          : "=r"(words.words[i])
          : "f"(*kit::in_shared<float>(address(0))));
    } else {
      words.words[i] = __byte_perm(*kit::in_shared<uint16_t>(address(0)),
                                   *kit::in_shared<uint16_t>(address(1)), 0x5410);
    }
  }
  return words;
}

// If `needs_fence`, B was written by a warp, and not by TMA.
__device__ __forceinline__ void multiply(Sums (&sums)[blocks], const Table& table,
                                         StageCursor& stages, uint32_t zero, int warp,
                                         uint32_t type, bool needs_fence) {
  kit::RowPair<Place> rows[blocks];
#pragma unroll
  for (int block = 0; block < blocks; ++block) {
    for (int half = 0; half < 2; ++half) {
      rows[block][half] = table.rows[warp / 4 * group_rows + row_of(warp, block, half)];
    }
  }
  const auto start = [&](const Stage& stage, int, int turn) {
    if (turn == 0 && needs_fence) kit::fence_for_async_readers();
    const Terms terms = kit::load<Terms::size>(stage.terms[turn][kit::lane_index() % 4]);
    Words words[blocks];
#pragma unroll
    for (int block = 0; block < blocks; ++block) words[block] = gather(rows[block], terms, zero);
    implicit::with_type<OPERAND_TYPES>(type, [&]<class T>(T) {
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        start_turn<T>(sums[block], words[block], kit::rows_of(stage.dense), turn);
      }
    });
  };
  const unsigned turns = uniform(table.turns);
  loops::multiply_from_registers(sums, stages, turns / 2, turns % 2 == 1, start, [](int) {});
}

}  // namespace channels_first
