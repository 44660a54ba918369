// The main loop of a consumer warp: it gathers its rows of A from the patches, and multiplies.
#pragma once

#include "conv/channels_first/results.cuh"
#include "conv/channels_first/wgmma.cuh"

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

// The tensor cores work on one turn while the warp gathers the next. If `needs_fence`, B was
// written by a warp, and not by TMA.
__device__ __forceinline__ void multiply(Sums (&sums)[blocks], const Table& table,
                                         StageCursor& stages, uint32_t zero, int warp,
                                         uint32_t type, bool needs_fence) {
  kit::RowPair<Place> rows[blocks];
#pragma unroll
  for (int block = 0; block < blocks; ++block) {
    for (int half = 0; half < 2; ++half) {
      rows[block][half] = table.rows[warp / 4 * group_rows + row_of(warp, block, half)];
    }
    // With plain zeros, ptxas serialises the loop.
    sums[block].for_each([](float& sum, int, int) {
      asm volatile("mov.f32 %0, 0.0;" : "=f"(sum));
    });
  }
  const auto take_turn = [&](const Stage& stage, int turn) {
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
    kit::wait_for<blocks>();
  };
  // A stage is released in the next step, once its last products have finished.
  kit::Barrier* held = nullptr;
  const auto release = [&] {
    if (held != nullptr && kit::elect_one()) held->arrive();
  };
  const auto start_step = [&]() -> const Stage& {
    const Stage& stage = stages.wait_until_full();
    if (needs_fence) kit::fence_for_async_readers();
    take_turn(stage, 0);
    release();
    held = &stages.empty();
    stages.advance();
    return stage;
  };
  int turns = uniform(table.turns);
#pragma unroll 1
  for (; turns >= 2; turns -= 2) take_turn(start_step(), 1);
  if (turns == 1) start_step();
#pragma unroll
  for (Sums& block : sums) kit::wait_for(block);
  release();
}

}  // namespace channels_first
