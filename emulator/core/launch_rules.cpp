#include "emulator/core/launch_rules.hpp"

#include <fmt/core.h>

#include "emulator/core/kernel.hpp"

namespace warpwright::emulator {
namespace {

std::string text(const Extent& extent) {
  return fmt::format("{}x{}x{}", extent[0], extent[1], extent[2]);
}

bool within(const Extent& extent, const Extent& most) {
  return std::ranges::equal(
      extent, most, [](uint32_t size, uint32_t limit) { return size >= 1 && size <= limit; });
}

uint64_t shared_footprint(const Kernel& kernel, uint64_t dynamic_bytes) {
  return kernel.chip().reserved_shared_bytes + kernel.static_shared_bytes() + dynamic_bytes;
}

std::string broken_rule(const Kernel& kernel, const Launch& launch) {
  const sass::CubinKernel& image = kernel.image();
  const sass::Chip& chip = kernel.chip();
  const uint64_t threads = volume(launch.block);
  if (!within(launch.grid, limit::grid)) {
    return fmt::format("the grid is {}, and must be from 1x1x1 to {}", text(launch.grid),
                       text(limit::grid));
  }
  const uint64_t most_threads =
      volume(image.max_threads) != 0 ? volume(image.max_threads) : chip.threads_per_block;
  if (!within(launch.block, limit::block) || threads > most_threads) {
    return fmt::format("the block is {}, and must have 1 to {} threads within {}",
                       text(launch.block), most_threads, text(limit::block));
  }
  if (volume(image.required_threads) != 0 && launch.block != image.required_threads) {
    return fmt::format("the block is {}, and the kernel requires {}", text(launch.block),
                       text(image.required_threads));
  }
  if (volume(launch.cluster) > 1 && !chip.has(sass::Feature::clusters)) {
    return fmt::format("the cluster is {}, and {} has no clusters", text(launch.cluster),
                       chip.name);
  }
  if (!within(launch.cluster, launch.grid) || volume(launch.cluster) > limit::cluster ||
      !std::ranges::equal(launch.grid, launch.cluster,
                          [](uint32_t whole, uint32_t part) { return whole % part == 0; })) {
    return fmt::format("the cluster is {}, and must divide the grid {} and have at most {} blocks",
                       text(launch.cluster), text(launch.grid), limit::cluster);
  }
  if (volume(image.required_cluster) != 0 && launch.cluster != image.required_cluster) {
    return fmt::format("the cluster is {}, and the kernel requires {}", text(launch.cluster),
                       text(image.required_cluster));
  }
  if (blocks_per_sm(kernel, threads, launch.dynamic_shared_bytes) == 0) {
    return fmt::format(
        "a block has {} threads of {} registers and {} bytes of shared memory, and an SM has {} "
        "registers and {} bytes",
        threads, kernel.allocated_registers(),
        shared_footprint(kernel, launch.dynamic_shared_bytes), chip.registers_per_sm,
        chip.shared_bytes_per_sm);
  }
  if (launch.parameters.size() != image.parameter_bytes) {
    return fmt::format("it was given {} bytes of parameters, and takes {}",
                       launch.parameters.size(), image.parameter_bytes);
  }
  return {};
}

}  // namespace

std::vector<std::string> targets_of(const sass::Chip& chip) {
  std::vector<std::string> targets{fmt::format("{}a", chip.name)};
  for (int minor = chip.capability % 10; minor >= 0; --minor) {
    const std::string name = fmt::format("sm_{}{}", chip.capability / 10, minor);
    if (sass::Chip::find(name) != nullptr) targets.insert(targets.end(), {name + "f", name});
  }
  return targets;
}

int blocks_per_sm(const Kernel& kernel, uint64_t threads, uint64_t dynamic_shared_bytes) {
  const sass::Chip& chip = kernel.chip();
  const uint64_t warps = std::max<uint64_t>((threads + warp_size - 1) / warp_size, 1);
  return std::min({static_cast<uint64_t>(chip.blocks_per_sm),
                   chip.warps_by_registers(kernel.allocated_registers()) / warps,
                   chip.shared_bytes_per_sm / shared_footprint(kernel, dynamic_shared_bytes)});
}

void check_launch(const Kernel& kernel, const Launch& launch) {
  const std::string rule = broken_rule(kernel, launch);
  if (rule.empty()) return;
  throw Error(Failure::bad_input,
              fmt::format("kernel '{}' cannot be launched: {}", kernel.image().name, rule));
}

}  // namespace warpwright::emulator
