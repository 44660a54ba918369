// Finds accesses to one block's shared memory that no synchronization orders.
#pragma once

#include <cstdint>
#include <vector>

#include "emulator/core/fault.hpp"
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

  // Returns a Fault if the access conflicts with one that `clock` has not seen, and otherwise null.
  const Fault* record(const SharedAccess& access, const Clock& clock, uint32_t address,
                      uint32_t bytes);
  // Likewise for a write that is not by the asynchronous proxy. Bit i of `unchanged` says that it
  // leaves its byte i as it was. Stores of one value do not conflict with each other, nor with the
  // reads that follow any of them.
  const Fault* record_store(const SharedAccess& access, const Clock& clock, uint32_t address,
                            uint32_t bytes, uint32_t unchanged);

 private:
  // A byte's history is a chain that ends in the last write. It holds the reads since, and the
  // stores that repeated the write's value with no order to it. Neighbours nearly always have the
  // same history, so they share the chain, and it is checked once for all of them.
  using History = uint32_t;  // In entries_; 0 is the empty history.
  struct Entry {
    SharedAccess access;
    History earlier = 0;
    History write = 0;
    uint32_t extended_by = 0;  // The last access to meet this history, and what came of it.
    History extension = 0;
  };

  void begin(const SharedAccess& access);
  History extend(History history, const Clock& clock, uint32_t address);
  History add_write(History history, const Clock& clock, uint32_t address);
  History add_read(History history, const Clock& clock, uint32_t address);
  History add_to_chain(History history);
  bool precedes(const SharedAccess& earlier, const Clock& clock) const;
  bool repeats_a_store(History history, const Clock& clock) const;
  void require_order(History history, const Clock& clock, uint32_t address);
  void report(const SharedAccess& earlier, uint32_t address);

  std::vector<History> histories_;  // One for each byte.
  // What each byte's last write ended, which a store that repeats it must also follow. It reaches
  // only as far as ordinary stores and cp.async have.
  std::vector<History> replaced_;
  std::vector<Entry> entries_;
  SharedAccess current_;
  uint32_t serial_ = 0;  // Of current_.
  History current_write_ = 0;
  std::optional<Fault> fault_;
};

}  // namespace warpwright::emulator
