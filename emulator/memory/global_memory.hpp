// Device allocations, at made-up addresses with wide gaps between them.
#pragma once

#include <map>
#include <optional>

#include "emulator/memory/storage.hpp"

namespace warpwright::emulator {

class GlobalMemory {
 public:
  // Allocations of different devices never overlap, so a pointer used on the wrong one faults.
  explicit GlobalMemory(int device = 0);

  uint64_t allocate(uint64_t bytes);
  bool release(uint64_t address);  // False unless an allocation starts there.
  size_t allocation_count() const { return allocations_.size(); }
  uint64_t allocated_bytes() const;

  // Nothing unless one allocation holds all of the bytes.
  std::optional<Place> find(uint64_t address, uint64_t bytes) const;
  // Likewise, but throws a Fault that describes the nearest allocation.
  Place at(uint64_t address, uint64_t bytes) const;

 private:
  std::map<uint64_t, Storage> allocations_;
  uint64_t next_;
};

}  // namespace warpwright::emulator
