// The state of a running kernel: a grid of clusters, of blocks, of warps.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "asm/isa/chip.hpp"
#include "emulator/core/launch.hpp"
#include "emulator/core/paths.hpp"
#include "emulator/core/registers.hpp"
#include "emulator/core/scoreboard.hpp"
#include "emulator/memory/global_memory.hpp"
#include "emulator/memory/race_detector.hpp"

namespace warpwright::emulator {

struct Block;
struct Cluster;
class Counts;
struct Sightings;

// The upper words of generic addresses that lead elsewhere than to global memory. They are above
// the host's addresses, which managed and pinned memory have.
namespace window {
inline constexpr uint32_t shared = 0x17f01, local = 0x17f02, constants = 0x17f05,
                          parameters = 0x17f03;
inline constexpr uint32_t system_calls = 0x17f04;  // The lower word is the function's symbol.
}  // namespace window

// Bits 24 and up of a shared address select a block of the cluster.
inline constexpr int block_rank_shift = 24;

struct Grid {
  Grid(Kernel& kernel, const Launch& launch, GlobalMemory& memory, const Settings& settings,
       Reporter& reporter);

  // Throws a Fault when the bank is too short.
  Place constant(int bank, uint32_t offset, uint32_t bytes) const;

  // The system reserves some of a block's shared memory: before the kernel's own, or after it.
  uint32_t reserved_shared_start() const;
  uint32_t allocated_shared_bytes() const;

  Kernel& kernel;
  const sass::Chip& chip;
  const Launch& launch;
  GlobalMemory& memory;
  const Settings& settings;
  Reporter& reporter;
  Counts* counts;  // One for each instruction, or null if there is no profile.
  Extent clusters;
  uint32_t shared_bytes;  // Where the kernel's own shared memory ends.
  uint32_t local_bytes;   // Of one thread.
  Storage bank_zero;
  std::optional<Allocation> barrier;  // What the blocks of a cooperative launch meet at.
  uint64_t executed = 0;  // Instructions of earlier rounds, which also serve as the time.
};

// Warps that wait for each other: one of a block's 16 barriers, or the cluster's.
struct Barrier {
  struct Outcome {
    Clock clock;
    uint32_t votes = 0;  // For BAR.RED.
    uint32_t voters = 0;
  };

  // The outcome goes to `ticket`, unless that is null, when the barrier opens.
  void arrive(Warp& warp, std::optional<Outcome>* ticket);
  void open();

  uint32_t arrived = 0;   // Warps.
  uint32_t expected = 0;  // 0 stands for all that have not exited.
  Outcome outcome;
  std::vector<std::optional<Outcome>*> tickets;
};

// An mbarrier. Its state is kept here and not in its eight bytes, whose layout is not documented.
struct TransactionBarrier {
  int64_t expected = 0;
  int64_t pending = 0;  // Arrivals.
  int64_t bytes = 0;    // Announced, less those delivered.
  uint32_t phase = 0;
  Agent transfers = 0;
  Clock arrivals;
  Clock completed;
};

// What the arrivals at an mbarrier in memory have seen: see instructions/polled_barrier.hpp.
struct PolledBarrier {
  Clock arrivals;
  Clock completed;
};

struct Warp {
  Warp(Block& block, int index, LaneMask lanes);

  Extent thread(int lane) const;
  // Hands what the warp has done so far to a barrier's clock.
  void release(Clock& into);
  void start_epoch();

  Block& block;
  int index;
  Registers registers;
  Paths paths;
  Scoreboard scoreboard;
  int register_limit;
  Storage local;  // Lane after lane.

  Clock clock;
  Moment now;              // Of its own accesses.
  Moment copies;           // Of the cp.async group that it is filling.
  Moment bulk_stores;      // Likewise for TMA stores,
  Moment multiplications;  // and for wgmma, where a warpgroup's warps share the agent.

  bool at_barrier = false;
  std::optional<Barrier::Outcome> block_barrier;  // Set when the barrier opens.
  std::optional<Barrier::Outcome> cluster_barrier;
  uint32_t barrier_result = 0;  // Of the last BAR.RED.
  const char* stalled_on = nullptr;
  int turn_left = 0;    // Instructions.
  bool parked = false;  // Before an instruction that must wait for the end of the round.
  uint32_t cycles_since_signal = 0;  // The least that it has taken since its block's signal.
};

struct Block {
  Block(Cluster& cluster, int rank, const Extent& index);

  void open_if_complete(Barrier& barrier);
  void retire(Warp& warp);

  Cluster& cluster;
  int rank;
  Extent index;
  Storage shared;
  RaceDetector races;
  std::deque<Warp> warps;
  uint32_t live_warps = 0;
  int free_registers = 0;  // Per lane, summed over the warps that gave them up.
  std::array<Barrier, 16> barriers;
  std::map<uint32_t, TransactionBarrier> transaction_barriers;  // By address.
  std::map<uint32_t, PolledBarrier> polled_barriers;            // By the address that is polled.
  Clock retired;                   // An exited warp counts as having arrived at every barrier.
  std::optional<uint32_t> signal;  // The offset of the PREEXIT that let the next kernel start.
};

struct Cluster {
  Cluster(Grid& grid, uint64_t number);

  Moment new_agent() { return {++agents, 1}; }
  void open_if_complete();

  Grid& grid;
  uint64_t number;
  Agent agents = previous_kernel.agent;
  uint32_t live_warps = 0;
  uint64_t executed = 0;  // Instructions in this round.
  uint64_t events = 0;    // Changes in this round that another warp could be waiting for.
  std::shared_ptr<Sightings> sightings;  // Faults in this round, or null.
  Barrier barrier;
  std::deque<Block> blocks;
};

}  // namespace warpwright::emulator
