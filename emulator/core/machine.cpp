#include "emulator/core/machine.hpp"

#include <fmt/core.h>

#include "emulator/core/bank_zero.hpp"
#include "emulator/core/fault.hpp"
#include "emulator/core/kernel.hpp"
#include "emulator/reports/reporter.hpp"

namespace warpwright::emulator {

Grid::Grid(Kernel& kernel, const Launch& launch, GlobalMemory& memory, const Settings& settings,
           Reporter& reporter)
    : kernel(kernel),
      chip(kernel.chip()),
      launch(launch),
      memory(memory),
      settings(settings),
      reporter(reporter),
      counts(reporter.begin_launch(kernel)),
      clusters{launch.grid[0] / launch.cluster[0], launch.grid[1] / launch.cluster[1],
               launch.grid[2] / launch.cluster[2]},
      shared_bytes(kernel.static_shared_end() + launch.dynamic_shared_bytes),
      local_bytes(kernel.local_bytes(memory.stack_limit)),
      bank_zero(kernel.bank_zero_bytes()) {
  constexpr uint64_t barrier_bytes = 8;
  if (launch.cooperative) barrier.emplace(memory, barrier_bytes).place().fill(0, barrier_bytes);
  fill_bank_zero(*this);
}

uint32_t Grid::reserved_shared_start() const {
  return chip.shared_base != 0 ? 0 : sass::round_up(shared_bytes, 128);
}

uint32_t Grid::allocated_shared_bytes() const {
  return std::max(shared_bytes, reserved_shared_start() + chip.reserved_shared_bytes);
}

Place Grid::constant(int bank, uint32_t offset, uint32_t bytes) const {
  const Storage* storage = bank == 0 ? &bank_zero : kernel.bank(bank);
  if (storage != nullptr && storage->holds(offset, bytes)) return storage->at(offset);
  throw Fault{Kind::out_of_bounds,
              fmt::format("c[{:#x}][{:#x}] is out of bounds: the bank has {:#x} bytes", bank,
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
      local(uint64_t{warp_size} * block.cluster.grid.local_bytes),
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
      shared(cluster.grid.allocated_shared_bytes()),
      races(cluster.grid.shared_bytes) {
  shared.at(cluster.grid.reserved_shared_start()).fill(0, cluster.grid.chip.reserved_shared_bytes);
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
