// From an address to its bytes, with every check that an access must pass.
#pragma once

#include "emulator/instructions/decoder.hpp"
#include "emulator/reports/counts.hpp"

namespace warpwright::emulator {

enum class Space : uint8_t { global, shared, local, generic };

// A byte of some block's shared memory.
struct SharedAddress {
  Block* block;
  uint32_t offset;
};

// Room for the most that a lane moves.
struct LaneBytes {
  Place place() { return {data.data(), defined.data()}; }

  std::array<uint8_t, 32> data, defined;
};

// One instruction's reads, or its writes. Each function reports an access that is out of bounds,
// misaligned or in a race.
class Accessor {
 public:
  Accessor(Step& step, bool write) : Accessor(step, write, Route::direct, step.warp.now) {}
  Accessor(Step& step, bool write, Route route, Moment moment);

  // `bytes` is a power of two, and also the alignment. If the launch goes on after a wrong address,
  // the access is to a stand-in that holds zeros.
  Place at(Space space, uint64_t address, uint32_t bytes);
  // A lane's store. Unlike those through at(), it may repeat another warp's without a race.
  void put(Space space, uint64_t address, Place value, uint32_t bytes);
  // These two throw their Fault for a wrong address, so the launch ends.
  Place global(uint64_t address, uint64_t bytes);
  Place shared(SharedAddress address, uint32_t bytes);

  SharedAddress in_block(uint32_t address) const;    // Disregards the rank, as wgmma and TMA do.
  SharedAddress in_cluster(uint32_t address) const;  // In the block of that rank.

  // Whether `address` leads to memory that outlives the kernel.
  static bool is_global(Space space, uint64_t address);

 private:
  Place locate(Space space, uint64_t address, uint32_t bytes);
  SharedAddress in_own_block(uint32_t address) const;
  Place local(uint32_t address, uint32_t bytes);

  Step& step_;
  Block& block_;  // The step's block and grid, which every lane would otherwise look up.
  const Grid& grid_;
  SharedAccess access_;
  Place stored_;  // What put() is storing.
  LaneBytes stand_in_;
};

// Adds the access of the step's lanes to the profile.
void count_traffic(const Step& step, Space space, const Traffic& traffic);
inline void profile(const Step& step, Space space, const Traffic& traffic) {
  if (step.grid().counts != nullptr) count_traffic(step, space, traffic);
}

void require_aligned(uint64_t address, uint32_t alignment);

// Cache policies, scopes and memory orders, none of which matters without caches.
void ignore_memory_hints(Decoder& decoder);

// Registers, and their taint, to and from memory.
class Words {
 public:
  static constexpr int most = 4;

  Words() = default;
  Words(Step& step, Slot first, uint32_t bytes);

  void load(int lane, Place from, uint32_t bytes, int first_word = 0);
  void store(int lane, Place to, uint32_t bytes, int first_word = 0) const;
  void write(Step& step, Slot first, uint32_t bytes);
  Taint taint(uint32_t bytes) const;

  std::array<Lanes, most> values{};
  std::array<Taint, most> taints{};
};

}  // namespace warpwright::emulator
