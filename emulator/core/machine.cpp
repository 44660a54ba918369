#include "emulator/core/machine.hpp"

#include <fmt/core.h>

#include "emulator/core/fault.hpp"
#include "emulator/core/kernel.hpp"

namespace warpwright::emulator {
namespace {

// What the driver puts in constant bank 0 of an sm_90 kernel, as ptxas's code reads it.
namespace bank_offset {
constexpr uint32_t block = 0x0, grid = 0xc, shared_window = 0x18, local_window = 0x20;
constexpr uint32_t stack_pointer = 0x28, dynamic_shared_bytes = 0x2c, sm_count = 0x10c;
constexpr uint32_t reserved_shared = 0x114, has_clusters = 0x140, cluster = 0x144;
constexpr uint32_t cluster_reciprocal = 0x150, clusters = 0x15c, cluster_blocks = 0x188;
constexpr uint32_t parameter_address = 0x198;
constexpr uint32_t grid_barrier_high = 0x44, grid_barrier_low = 0x48;  // %envreg1 and %envreg2.
}  // namespace bank_offset

// Code finds its cluster by truncating index * reciprocal, so the reciprocal must not be low.
float reciprocal_rounded_up(uint32_t size) {
  const float nearest = 1.0F / static_cast<float>(size);
  return double{nearest} * size < 1 ? as_float(bits_of(nearest) + 1) : nearest;
}

void fill_bank_zero(const Grid& grid) {
  const sass::CubinKernel& image = grid.kernel.image();
  const Launch& launch = grid.launch;
  const auto put = [&](uint32_t offset, const auto& value) {
    grid.bank_zero.at(offset).assign(&value, sizeof value);
  };
  grid.bank_zero.at(0).fill(0, grid.bank_zero.size());
  put(bank_offset::block, launch.block);
  put(bank_offset::grid, launch.grid);
  put(bank_offset::shared_window, uint64_t{window::shared} << 32);
  put(bank_offset::local_window, uint64_t{window::local} << 32);
  put(bank_offset::stack_pointer, grid.kernel.local_bytes());
  put(bank_offset::dynamic_shared_bytes, launch.dynamic_shared_bytes);
  put(bank_offset::sm_count, grid.settings.sm_count);
  put(bank_offset::reserved_shared, reserved_shared_bytes);
  put(bank_offset::has_clusters, uint32_t{volume(launch.cluster) > 1 || image.explicit_cluster});
  put(bank_offset::cluster, launch.cluster);
  for (int axis = 0; axis < 3; ++axis) {
    put(bank_offset::cluster_reciprocal + 4 * axis, reciprocal_rounded_up(launch.cluster[axis]));
  }
  put(bank_offset::clusters, grid.clusters);
  put(bank_offset::cluster_blocks, static_cast<uint32_t>(volume(launch.cluster)));
  put(bank_offset::parameter_address, uint64_t{window::parameters} << 32 | image.parameter_base);
  if (grid.barrier) {
    put(bank_offset::grid_barrier_high, static_cast<uint32_t>(grid.barrier->address() >> 32));
    put(bank_offset::grid_barrier_low, static_cast<uint32_t>(grid.barrier->address()));
  }
  std::ranges::copy(launch.parameters, grid.bank_zero.at(image.parameter_base).data);
}

}  // namespace

Grid::Grid(Kernel& kernel, const Launch& launch, GlobalMemory& memory, const Settings& settings)
    : kernel(kernel),
      launch(launch),
      memory(memory),
      settings(settings),
      clusters{launch.grid[0] / launch.cluster[0], launch.grid[1] / launch.cluster[1],
               launch.grid[2] / launch.cluster[2]},
      shared_bytes(kernel.static_shared_end() + launch.dynamic_shared_bytes),
      bank_zero(kernel.bank_zero_bytes()) {
  constexpr uint64_t barrier_bytes = 8;
  if (launch.cooperative) barrier.emplace(memory, barrier_bytes).place().fill(0, barrier_bytes);
  fill_bank_zero(*this);
}

Place Grid::constant(int bank, uint32_t offset, uint32_t bytes) const {
  const Storage* storage = bank == 0 ? &bank_zero : kernel.bank(bank);
  if (storage != nullptr && storage->holds(offset, bytes)) return storage->at(offset);
  throw Fault{fmt::format("c[{:#x}][{:#x}] is out of bounds: the bank has {:#x} bytes", bank,
                          offset, storage != nullptr ? storage->size() : 0)};
}

void Barrier::arrive(Warp& warp, std::optional<Outcome>* ticket) {
  warp.release(outcome.clock);
  ++arrived;
  ++warp.block.cluster.events;
  if (ticket != nullptr) tickets.push_back(ticket);
}

void Barrier::open() {
  for (auto* ticket : tickets) *ticket = outcome;
  *this = {};
}

Warp::Warp(Block& block, int index, LaneMask lanes)
    : block(block),
      index(index),
      paths(lanes),
      register_limit(block.cluster.grid.kernel.allocated_registers()),
      local(uint64_t{warp_size} * block.cluster.grid.kernel.local_bytes()),
      now(block.cluster.new_agent()),
      copies(block.cluster.new_agent()),
      bulk_stores(block.cluster.new_agent()),
      multiplications(index % warps_per_warpgroup == 0 ? block.cluster.new_agent()
                                                       : block.warps[index - 1].multiplications) {
  clock.see(now);
  if (!block.cluster.grid.launch.dependent) clock.see(previous_kernel);
}

Extent Warp::thread(int lane) const {
  return coordinates(index * warp_size + lane, block.cluster.grid.launch.block);
}

void Warp::release(Clock& into) {
  into.join(clock);
  start_epoch();
}

void Warp::start_epoch() {
  ++now.epoch;
  clock.see(now);
}

Block::Block(Cluster& cluster, int rank, const Extent& index)
    : cluster(cluster),
      rank(rank),
      index(index),
      shared(cluster.grid.shared_bytes),
      races(cluster.grid.shared_bytes) {
  for (auto left = static_cast<int>(volume(cluster.grid.launch.block)); left > 0;
       left -= warp_size) {
    warps.emplace_back(*this, live_warps++, left >= warp_size ? all_lanes : lane_bit(left) - 1);
  }
  cluster.live_warps += live_warps;
}

void Block::open_if_complete(Barrier& barrier) {
  // On silicon a count that names the whole block also shrinks as warps exit.
  const bool everyone = barrier.expected == 0 || barrier.expected == warps.size();
  if (barrier.arrived == 0 || barrier.arrived < (everyone ? live_warps : barrier.expected)) return;
  barrier.outcome.clock.join(retired);
  barrier.open();
}

void Block::retire(Warp& warp) {
  warp.release(retired);
  --live_warps;
  --cluster.live_warps;
  ++cluster.events;
  for (Barrier& barrier : barriers) open_if_complete(barrier);
  // A warp that has arrived at the cluster's barrier need not stay to wait.
  cluster.barrier.arrived -= std::erase(cluster.barrier.tickets, &warp.cluster_barrier);
  cluster.open_if_complete();
}

Cluster::Cluster(Grid& grid, uint64_t number) : grid(grid), number(number) {
  const Extent& size = grid.launch.cluster;
  const Extent place = coordinates(number, grid.clusters);
  for (uint32_t rank = 0; rank < volume(size); ++rank) {
    Extent index = coordinates(rank, size);
    for (int axis = 0; axis < 3; ++axis) index[axis] += place[axis] * size[axis];
    blocks.emplace_back(*this, rank, index);
  }
}

void Cluster::open_if_complete() {
  if (barrier.arrived == 0 || barrier.arrived < live_warps) return;
  for (const Block& block : blocks) barrier.outcome.clock.join(block.retired);
  barrier.open();
}

}  // namespace warpwright::emulator
