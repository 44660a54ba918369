// From an address to its bytes, with every check that an access must pass.
#pragma once

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {

enum class Space : uint8_t { global, shared, local, generic };

// A byte of some block's shared memory.
struct SharedAddress {
  Block* block;
  uint32_t offset;
};

// One instruction's reads, or its writes. Each function throws a Fault for an access that is out of
// bounds, misaligned or in a race.
class Accessor {
 public:
  Accessor(Step& step, bool write) : Accessor(step, write, Route::direct, step.warp.now) {}
  Accessor(Step& step, bool write, Route route, Moment moment);

  // `bytes` is a power of two, and also the alignment.
  Place at(Space space, uint64_t address, uint32_t bytes);
  Place global(uint64_t address, uint64_t bytes);
  Place shared(SharedAddress address, uint32_t bytes);

  SharedAddress in_block(uint32_t address) const;    // Disregards the rank, as wgmma and TMA do.
  SharedAddress in_cluster(uint32_t address) const;  // In the block of that rank.

  // Whether `address` leads to memory that outlives the kernel.
  static bool is_global(Space space, uint64_t address);

 private:
  SharedAddress in_own_block(uint32_t address) const;
  Place local(uint32_t address, uint32_t bytes);

  Step& step_;
  SharedAccess access_;
};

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
