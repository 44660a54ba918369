#include "emulator/memory/global_memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <atomic>
#include <utility>
#include <vector>

#include "emulator/core/fault.hpp"

namespace warpwright::emulator {
namespace {

constexpr uint64_t first_address = uint64_t{1} << 56;
constexpr uint64_t device_span = uint64_t{1} << 56;
constexpr uint64_t page = uint64_t{1} << 32;
constexpr uint64_t host_gap = uint64_t{1} << 24;

// An allocation starts just below a multiple of 4 GiB, which exposes address arithmetic that drops
// a carry, and has no more than the alignment that the driver promises.
constexpr uint64_t promised_alignment = 256;

std::shared_ptr<uint8_t> map_pages(uint64_t hint, uint64_t bytes) {
  void* pages = mmap(reinterpret_cast<void*>(hint), bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<uint8_t*>(pages), [bytes](uint8_t* start) { munmap(start, bytes); }};
}

// Asking for addresses makes them the same in every run, and leaves gaps between them.
uint64_t next_host_address(uint64_t bytes) {
  static std::atomic<uint64_t> next = uint64_t{1} << 45;
  return next.fetch_add((bytes / host_gap + 2) * host_gap);
}

}  // namespace

GlobalMemory::GlobalMemory(int device) : next_(first_address + device * device_span) {}

uint64_t GlobalMemory::next_address(uint64_t bytes) {
  return std::exchange(next_, next_ + (bytes / page + 3) * page) + page - promised_alignment;
}

uint64_t GlobalMemory::add(const Entry& entry) {
  const Range range = entry.range;
  if (entries_.try_emplace(range.address, entry).second) {
    used_[static_cast<int>(range.residence)] += range.bytes;
  }
  return range.address;
}

uint64_t GlobalMemory::allocate(uint64_t bytes, Residence residence) {
  if (!is_on_host(residence)) {
    const auto storage = std::make_shared<Storage>(bytes);
    return add({{next_address(bytes), bytes, residence}, storage->at(0), storage});
  }
  const auto pages = map_pages(next_host_address(bytes), bytes);
  const auto address = reinterpret_cast<uintptr_t>(pages.get());
  pin({address, bytes, residence}, pages);
  return address;
}

uint64_t GlobalMemory::expose(Place place, uint64_t bytes) {
  return add({{next_address(bytes), bytes}, place});
}

void GlobalMemory::pin(Range range, const std::shared_ptr<const void>& owner) {
  const auto kept = std::make_shared<std::pair<std::vector<uint8_t>, std::shared_ptr<const void>>>(
      std::vector<uint8_t>(range.bytes, 1), owner);
  add({range, {reinterpret_cast<uint8_t*>(range.address), kept->first.data()}, kept});
}

bool GlobalMemory::release(uint64_t address) {
  const auto node = entries_.extract(address);
  if (node.empty()) return false;
  const Range& range = node.mapped().range;
  used_[static_cast<int>(range.residence)] -= range.bytes;
  return true;
}

void GlobalMemory::clear() {
  entries_.clear();
  used_ = {};
}

bool GlobalMemory::is_made_up(uint64_t address) { return address >= first_address; }

const GlobalMemory::Entry* GlobalMemory::entry_of(uint64_t address, uint64_t bytes) const {
  auto found = entries_.upper_bound(address);
  if (found == entries_.begin()) return nullptr;
  const auto& [start, entry] = *--found;
  const uint64_t offset = address - start;
  return offset <= entry.range.bytes && bytes <= entry.range.bytes - offset ? &entry : nullptr;
}

std::optional<Range> GlobalMemory::range_of(uint64_t address) const {
  const Entry* entry = entry_of(address, 1);
  return entry != nullptr ? std::optional(entry->range) : std::nullopt;
}

std::optional<Place> GlobalMemory::find(uint64_t address, uint64_t bytes) const {
  const Entry* entry = entry_of(address, bytes);
  if (entry == nullptr) return std::nullopt;
  return entry->place + (address - entry->range.address);
}

Place GlobalMemory::at(uint64_t address, uint64_t bytes) const {
  if (const auto place = find(address, bytes)) return *place;
  Fault fault{Kind::out_of_bounds,
              fmt::format("{} bytes at global address {:#x} are out of bounds", bytes, address)};
  const bool on_host = !is_made_up(address);
  const uint64_t reach = on_host ? host_gap / 2 : page;
  auto nearest = entries_.upper_bound(address + reach);
  const Range range = nearest != entries_.begin() ? (--nearest)->second.range : Range();
  if (range.bytes != 0 && address < range.address + range.bytes + reach) {
    fault.notes.push_back(
        {fmt::format("that is offset {} in the allocation of {} bytes at {:#x}",
                     static_cast<int64_t>(address - range.address), range.bytes, range.address)});
  } else {
    fault.notes.push_back({on_host ? "that is neither device, managed nor pinned memory"
                                   : "no allocation is near: it may have been freed"});
  }
  throw fault;
}

}  // namespace warpwright::emulator
