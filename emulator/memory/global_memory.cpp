#include "emulator/memory/global_memory.hpp"

#include <fmt/core.h>

#include "emulator/core/fault.hpp"

namespace warpwright::emulator {
namespace {

constexpr uint64_t first_address = uint64_t{1} << 56;
constexpr uint64_t device_span = uint64_t{1} << 56;
constexpr uint64_t page = uint64_t{1} << 32;

// An allocation starts just below a multiple of 4 GiB, which exposes address arithmetic that drops
// a carry, and has no more than the alignment that the driver promises.
constexpr uint64_t promised_alignment = 256;

}  // namespace

GlobalMemory::GlobalMemory(int device) : next_(first_address + device * device_span) {}

uint64_t GlobalMemory::allocate(uint64_t bytes) {
  const uint64_t address = next_ + page - promised_alignment;
  allocations_.emplace(address, Storage(bytes));
  next_ += (bytes / page + 3) * page;
  return address;
}

bool GlobalMemory::release(uint64_t address) { return allocations_.erase(address) != 0; }

uint64_t GlobalMemory::allocated_bytes() const {
  uint64_t total = 0;
  for (const auto& [address, storage] : allocations_) total += storage.size();
  return total;
}

std::optional<Place> GlobalMemory::find(uint64_t address, uint64_t bytes) const {
  auto found = allocations_.upper_bound(address);
  if (found == allocations_.begin()) return std::nullopt;
  const auto& [start, storage] = *--found;
  if (!storage.holds(address - start, bytes)) return std::nullopt;
  return storage.at(address - start);
}

Place GlobalMemory::at(uint64_t address, uint64_t bytes) const {
  if (const auto place = find(address, bytes)) return *place;
  Fault fault{fmt::format("{} bytes at global address {:#x} are out of bounds", bytes, address)};
  auto nearest = allocations_.upper_bound(address + page);
  if (nearest != allocations_.begin()) {
    const auto& [start, storage] = *--nearest;
    fault.notes.push_back(
        {fmt::format("that is offset {} in the allocation of {} bytes at {:#x}",
                     static_cast<int64_t>(address - start), storage.size(), start)});
  }
  throw fault;
}

}  // namespace warpwright::emulator
