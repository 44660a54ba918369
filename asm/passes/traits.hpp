// What the passes know of an instruction beyond the ISA's classes: how it is timed and queued.
#pragma once

#include "asm/isa/isa.hpp"

namespace warpwright::sass {

// Instructions of one queue pass a stage in the order of their issue.
enum class Queue : uint8_t {
  none,
  memory,  // Loads, stores and shuffles, as they read their registers.
  shared,  // Shared-memory loads and shuffles, as they return.
  copy,
  bulk,
  mbarrier,
  remote,  // st.async, to another block of the cluster.
  special,
  transpose,
  reduction,
  texture,
  transcendent,
  fp64,
  tensor,
  warpgroup,
};

struct Traits {
  Symbol timing_class;              // Its row and column in the timing table.
  Queue read_queue = Queue::none;   // In which it reads its sources.
  Queue write_queue = Queue::none;  // In which it writes its results.
  // For variable latency: usual cycles until the sources are read and the results written. These
  // steer choices, and no result depends on them.
  int read_cycles = 0;
  int write_cycles = 0;
  bool reads_uniforms_late = false;  // Most instructions read uniform registers as they issue.
  bool fences = false;               // The next memory access must wait until it has finished.
  Symbol chain_class;  // Of a warpgroup MMA, as the next one takes over its accumulators.
};

Traits traits_of(const Instruction& instruction, const InstructionClass& kind);

inline constexpr int pipe_count = static_cast<int>(Pipe::other) + 1;

// The least cycles for which an instruction keeps its pipe from taking another.
constexpr int pipe_cycles(Pipe pipe, const Chip& chip) {
  if (pipe == Pipe::fma) return 4 * 32 / chip.fp32_lanes;  // Four schedulers share the lanes.
  return pipe == Pipe::transcendent || pipe == Pipe::memory ? 4 : 2;
}

// Whether it runs in one of the arithmetic pipes that read through the reuse cache.
bool uses_reuse_cache(const InstructionClass& kind);

// The counter that WARPGROUP.DEPBAR waits on, which we treat as a seventh scoreboard.
inline constexpr int warpgroup_scoreboard = Control::scoreboard_count;

// DEPBAR and WARPGROUP.DEPBAR: wait until at most `outstanding` operations count on `scoreboard`,
// and none on those in `drained`.
struct CountedWait {
  int scoreboard = 0;
  int outstanding = 0;
  uint8_t drained = 0;
};

std::optional<CountedWait> counted_wait(const Instruction& instruction);

// Whether it closes a group of warpgroup operations.
bool commits_warpgroup(const Instruction& instruction, const InstructionClass& kind);

}  // namespace warpwright::sass
