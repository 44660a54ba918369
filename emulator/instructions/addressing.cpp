#include "emulator/instructions/addressing.hpp"

#include <fmt/core.h>

#include "asm/isa/isa.hpp"
#include "emulator/core/kernel.hpp"

namespace warpwright::emulator {
namespace {

constexpr int user_constants = 3;  // The bank of __constant__ variables.

// Cooperative groups order their accesses to this memory by flags, so it is not checked for races.
bool is_reserved_for_kernel(const Grid& grid, uint32_t offset, uint32_t bytes) {
  const uint32_t start = grid.reserved_shared_start();
  return grid.kernel.image().uses_reserved_shared && offset >= start &&
         uint64_t{offset - start} + bytes <= grid.chip.reserved_shared_bytes;
}

// A bit for each byte of `place` that already holds `value`'s, if that is known.
uint32_t unchanged_bytes(Place place, Place value, uint32_t bytes) {
  uint32_t unchanged = 0;
  for (uint32_t byte = 0; value.data != nullptr && byte < bytes; ++byte) {
    const int difference =
        (place.data[byte] ^ value.data[byte]) | (place.defined[byte] ^ value.defined[byte]);
    unchanged |= uint32_t{difference == 0} << byte;
  }
  return unchanged;
}

}  // namespace

Accessor::Accessor(Step& step, bool write, Route route, Moment moment)
    : step_(step),
      block_(step.block()),
      grid_(step.grid()),
      access_{moment,
              step.offset,
              static_cast<uint8_t>(step.block().rank),
              static_cast<uint8_t>(step.warp.index),
              route,
              write} {
  if (write) ++step.cluster().events;
}

bool Accessor::is_global(Space space, uint64_t address) {
  const uint64_t upper = address >> 32;
  return space == Space::global ||
         (space == Space::generic && upper != window::shared && upper != window::local &&
          upper != window::parameters && upper != window::constants);
}

Place Accessor::at(Space space, uint64_t address, uint32_t bytes) {
  Place place = stand_in_.place();
  if (!step_.check([&] { place = locate(space, address, bytes); })) place.fill(0, bytes);
  return place;
}

void Accessor::put(Space space, uint64_t address, Place value, uint32_t bytes) {
  stored_ = value;
  at(space, address, bytes).copy_from(value, bytes);
  stored_ = {};
}

inline Place Accessor::locate(Space space, uint64_t address, uint32_t bytes) {
  require_aligned(address, bytes);
  const auto low = static_cast<uint32_t>(address);
  if (space == Space::shared) return shared(in_own_block(low), bytes);
  if (space == Space::local || (space == Space::generic && address >> 32 == window::local)) {
    return local(low, bytes);
  }
  if (space == Space::generic && address >> 32 == window::shared) {
    return shared(in_cluster(low), bytes);
  }
  return global(address, bytes);
}

Place Accessor::global(uint64_t address, uint64_t bytes) {
  if (address >> 32 == window::parameters && !access_.write) {
    return grid_.constant(0, static_cast<uint32_t>(address), bytes);
  }
  if (address >> 32 == window::constants && !access_.write) {
    return grid_.constant(user_constants, static_cast<uint32_t>(address), bytes);
  }
  if (!step_.warp.clock.has_seen(previous_kernel)) {
    step_.report({Kind::early_access,
                  "global memory is accessed while the previous kernel may still be running",
                  {{"this launch is a programmatic dependent: put griddepcontrol.wait (ACQBULK) "
                    "before the first access"}}});
  }
  return grid_.memory.at(address, bytes);
}

SharedAddress Accessor::in_block(uint32_t address) const {
  return {&block_, address % (1U << block_rank_shift)};
}

// An H100 raises "illegal instruction" for an LDS whose rank is beyond the cluster.
inline SharedAddress Accessor::in_own_block(uint32_t address) const {
  const int rank = block_.rank;
  if (static_cast<int>(address >> block_rank_shift) != rank) {
    throw Fault{Kind::out_of_bounds,
                fmt::format("shared address {:#x} is out of bounds", address),
                {{fmt::format("its top byte must be the block's rank in its cluster, {}", rank)}}};
  }
  return in_block(address);
}

SharedAddress Accessor::in_cluster(uint32_t address) const {
  auto& blocks = step_.cluster().blocks;
  const uint32_t rank = address >> block_rank_shift;
  if (rank >= blocks.size()) {
    throw Fault{Kind::out_of_bounds,
                fmt::format("shared address {:#x} is in block {} of a cluster of {}", address, rank,
                            blocks.size())};
  }
  return {&blocks[rank], in_block(address).offset};
}

Place Accessor::shared(SharedAddress address, uint32_t bytes) {
  Block& block = *address.block;
  if (address.offset < grid_.chip.shared_base ||
      uint64_t{address.offset} + bytes > grid_.shared_bytes) {
    if (is_reserved_for_kernel(grid_, address.offset, bytes))
      return block.shared.at(address.offset);
    throw Fault{
        Kind::out_of_bounds,
        fmt::format("{} bytes at shared address {:#x} are out of bounds", bytes, address.offset),
        {{fmt::format("the block's shared memory is {:#x} to {:#x}", grid_.chip.shared_base,
                      grid_.shared_bytes)}}};
  }
  if (block.live_warps == 0) {
    throw Fault{Kind::out_of_bounds,
                fmt::format("the shared memory of the cluster's block {} is accessed after that "
                            "block has exited",
                            block.rank),
                {{"pass the cluster's barrier before any block exits"}}};
  }
  const Place place = block.shared.at(address.offset);
  const Clock& clock = step_.warp.clock;
  const Fault* race = access_.write && access_.route != Route::async_proxy
                          ? block.races.record_store(access_, clock, address.offset, bytes,
                                                     unchanged_bytes(place, stored_, bytes))
                          : block.races.record(access_, clock, address.offset, bytes);
  if (race != nullptr) step_.report(*race);
  return place;
}

Place Accessor::local(uint32_t address, uint32_t bytes) {
  const uint64_t size = step_.warp.local.size() / warp_size;
  if (uint64_t{address} + bytes > size) {
    throw Fault{Kind::out_of_bounds,
                fmt::format("{} bytes at local address {:#x} are out of bounds: a thread has {:#x}",
                            bytes, address, size)};
  }
  return step_.warp.local.at(step_.lane * size + address);
}

void count_traffic(const Step& step, Space space, const Traffic& traffic) {
  const auto is_global = [&](uint64_t address) { return Accessor::is_global(space, address); };
  const auto is_shared = [&](uint64_t address) {
    return space == Space::shared || (space == Space::generic && address >> 32 == window::shared);
  };
  Counts& counts = *step.counts();
  count_global(counts, traffic, step.lanes & lanes_where(is_global, traffic.addresses));
  count_shared(counts, traffic, step.lanes & lanes_where(is_shared, traffic.addresses));
}

void require_aligned(uint64_t address, uint32_t alignment) {
  if ((address & (alignment - 1)) == 0) return;
  throw Fault{
      Kind::misaligned,
      fmt::format("address {:#x} is misaligned: it must be a multiple of {}", address, alignment)};
}

void ignore_memory_hints(Decoder& decoder) {
  decoder.ignore({"E", "EF", "EL", "EU", "LU", "NA", "CONSTANT", "STRONG", "MMIO", "PRIVATE", "CTA",
                  "SM", "GPU", "SYS", "LTC64B", "LTC128B", "LTC256B", "BYPASS", "EXPLICIT"});
}

Words::Words(Step& step, Slot first, uint32_t bytes) {
  for (int word = 0; 4U * word < bytes; ++word) {
    values[word] = step.warp.registers.value(first + word);
    taints[word] = step.warp.registers.taint(first + word);
  }
}

void Words::load(int lane, Place from, uint32_t bytes, int first_word) {
  constexpr uint32_t all_defined = 0x01010101;
  if (bytes < 4) {
    std::memcpy(&values[first_word][lane], from.data, bytes);
    if (from.is_defined(bytes)) return;
  } else {
    uint32_t defined = all_defined;
    for (uint32_t word = 0; word < bytes / 4; ++word) {
      uint32_t flags = 0;
      std::memcpy(&values[first_word + word][lane], from.data + 4 * word, 4);
      std::memcpy(&flags, from.defined + 4 * word, 4);
      defined &= flags;
    }
    if (defined == all_defined) return;
  }
  for (uint32_t byte = 0; byte < bytes; ++byte) {
    if (from.defined[byte] == 0) taints[first_word + byte / 4].bytes[byte % 4] |= lane_bit(lane);
  }
}

void Words::store(int lane, Place to, uint32_t bytes, int first_word) const {
  for (uint32_t byte = 0; byte < bytes; ++byte) {
    const uint32_t word = first_word + byte / 4;
    to.data[byte] = values[word][lane] >> (8 * (byte % 4));
    to.defined[byte] = has_lane(taints[word].bytes[byte % 4], lane) ? 0 : 1;
  }
}

void Words::write(Step& step, Slot first, uint32_t bytes) {
  for (int word = 0; 4U * word < bytes; ++word) {
    taints[word].origin = step.offset;
    step.write(first + word, values[word], taints[word]);
  }
}

Taint Words::taint(uint32_t bytes) const {
  Taint all = taints[0].field(0, static_cast<int>(bytes));
  for (uint32_t word = 1; word < bytes / 4; ++word) all = all | taints[word];
  return all;
}

}  // namespace warpwright::emulator
