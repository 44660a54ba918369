// What a device can address: its own allocations, at made-up addresses with wide gaps between them,
// and those parts of the host's memory that have been given to it.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "emulator/memory/storage.hpp"

namespace warpwright::emulator {

// `heap` is what a kernel's malloc gives.
enum class Residence : uint8_t { device, heap, managed, pinned };

// The host writes such memory directly, so all its bytes count as initialized.
constexpr bool is_on_host(Residence residence) { return residence >= Residence::managed; }

struct Range {
  uint64_t address = 0;
  uint64_t bytes = 0;
  Residence residence = Residence::device;
};

class GlobalMemory {
 public:
  // Allocations of different devices never overlap, so a pointer used on the wrong one faults.
  explicit GlobalMemory(int device = 0);

  uint64_t allocate(uint64_t bytes, Residence residence = Residence::device);
  // Gives an address to bytes that the caller keeps alive.
  uint64_t expose(Place place, uint64_t bytes);
  // Likewise for the host's memory, which keeps its address.
  void pin(Range range, const std::shared_ptr<const void>& owner = nullptr);
  bool release(uint64_t address);  // False unless an allocation starts there.
  void clear();
  size_t allocation_count() const { return entries_.size(); }
  uint64_t allocated_bytes() const { return used(Residence::device); }

  static bool is_made_up(uint64_t address);  // And so not the host's.
  std::optional<Range> range_of(uint64_t address) const;
  // Nothing unless one allocation holds all of the bytes.
  std::optional<Place> find(uint64_t address, uint64_t bytes) const;
  // Likewise, but throws a Fault that describes the nearest allocation.
  Place at(uint64_t address, uint64_t bytes) const;
  uint64_t heap_room() const { return heap_limit - std::min(heap_limit, used(Residence::heap)); }

  uint64_t heap_limit = 8 << 20;
  uint64_t stack_limit = 1024;  // Of each thread of a kernel that calls functions.

 private:
  struct Entry {
    Range range;
    Place place;
    std::shared_ptr<const void> owner;
  };

  uint64_t used(Residence residence) const { return used_[static_cast<int>(residence)]; }
  uint64_t next_address(uint64_t bytes);
  uint64_t add(const Entry& entry);
  const Entry* entry_of(uint64_t address, uint64_t bytes) const;

  std::map<uint64_t, Entry> entries_;
  uint64_t next_;
  std::array<uint64_t, 4> used_{};  // Bytes, by residence.
};

// An allocation that lasts as long as this object.
class Allocation {
 public:
  Allocation(GlobalMemory& memory, uint64_t bytes, Residence residence = Residence::device)
      : memory_(memory), address_(memory.allocate(bytes, residence)) {}
  Allocation(GlobalMemory& memory, Place place, uint64_t bytes)
      : memory_(memory), address_(memory.expose(place, bytes)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { memory_.release(address_); }

  uint64_t address() const { return address_; }
  Place place() const { return memory_.at(address_, 0); }

 private:
  GlobalMemory& memory_;
  uint64_t address_;
};

}  // namespace warpwright::emulator
