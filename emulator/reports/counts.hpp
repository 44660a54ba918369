// What the profile counts, and the rules for the cost of an access, as an H100's counters show
// them.
#pragma once

#include <string_view>

#include "emulator/core/lanes.hpp"

namespace warpwright::emulator {

// Of one instruction, source line or kernel. Several threads may add to it at once.
class Counts {
 public:
  enum Counter : uint8_t {
    instructions,        // One for each warp, or each of its paths, that executes one.
    lanes,               // On those paths, whatever their guards.
    divergent_branches,  // Those that split a path.
    wavefronts,          // Passes through the banks of shared memory,
    bank_conflicts,      // and those of them that another layout would save.
    sectors,             // Of global memory.
    bytes_used           // Distinct bytes that the lanes asked for, in those sectors.
  };
  static constexpr std::array<const char*, 7> names = {
      "instructions",   "lanes",   "divergent_branches", "wavefronts",
      "bank_conflicts", "sectors", "bytes_used"};

  uint64_t operator[](Counter counter) const { return values[counter]; }
  void add(Counter counter, uint64_t amount);
  Counts& operator+=(const Counts& other);

  std::array<uint64_t, names.size()> values{};
};

inline constexpr uint32_t sector_bytes = 32;

// One instruction's access, by one warp.
struct Traffic {
  enum class Use : uint8_t { load, atomic, other };

  Use use;
  const WideLanes& addresses;
  uint32_t bytes;  // Of a lane.
};

void count_shared(Counts& counts, const Traffic& traffic, LaneMask lanes);
void count_global(Counts& counts, const Traffic& traffic, LaneMask lanes);
// Both sides of a cp.async.cg, which passes by the L1 cache and its banks.
void count_bypass(Counts& counts, const Traffic& source, const WideLanes& targets, LaneMask lanes);

}  // namespace warpwright::emulator
