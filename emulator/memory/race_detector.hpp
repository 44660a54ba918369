// Finds accesses to one block's shared memory that no synchronization orders.
#pragma once

#include <cstdint>
#include <vector>

#include "emulator/memory/clock.hpp"

namespace warpwright::emulator {

// TMA and wgmma reach shared memory by a path of their own, the asynchronous proxy.
enum class Route : uint8_t { direct, async_copy, async_proxy };

// One instruction's reads or writes, by one warp. Lanes of a warp never race with each other.
struct SharedAccess {
  Moment moment;
  uint32_t offset = 0;  // Of the instruction.
  uint8_t block_rank = 0;
  uint8_t warp = 0;
  Route route = Route::direct;
  bool write = false;  // Atomic operations count as reads: they conflict only with plain writes.

  bool operator==(const SharedAccess&) const = default;
};

class RaceDetector {
 public:
  explicit RaceDetector(uint32_t bytes);

  // Throws a Fault if the access conflicts with one that `clock` has not seen.
  void record(const SharedAccess& access, const Clock& clock, uint32_t address, uint32_t bytes);

 private:
  // A byte's history is a chain of reads that ends in the last write. Neighbours nearly always have
  // the same history, so they share the chain, and it is checked once for all of them.
  using History = uint32_t;  // In entries_; 0 is the empty history.
  struct Entry {
    SharedAccess access;
    History earlier = 0;
    History write = 0;
    uint32_t extended_by = 0;  // The last access to meet this history, and what came of it.
    History extension = 0;
  };

  History extend(History history, const Clock& clock, uint32_t address);
  History add_write(History history, const Clock& clock, uint32_t address);
  History add_read(History history, const Clock& clock, uint32_t address);
  [[noreturn]] void report(const SharedAccess& earlier, uint32_t address) const;

  std::vector<History> histories_;  // One for each byte.
  std::vector<Entry> entries_;
  SharedAccess current_;
  uint32_t serial_ = 0;  // Of current_.
  History current_write_ = 0;
};

}  // namespace warpwright::emulator
