#include "emulator/core/bank_zero.hpp"

#include "emulator/core/kernel.hpp"

namespace warpwright::emulator {
namespace {

constexpr uint32_t groups_scratch = 128;  // Within the reserved shared memory.

// Code finds its cluster by truncating index * reciprocal, so the reciprocal must not be low.
float reciprocal_rounded_up(uint32_t size) {
  const float nearest = 1.0F / static_cast<float>(size);
  return double{nearest} * size < 1 ? as_float(bits_of(nearest) + 1) : nearest;
}

uint64_t start_of(uint32_t window) { return uint64_t{window} << 32; }

}  // namespace

void fill_bank_zero(const Grid& grid) {
  const sass::Chip& chip = grid.chip;
  const sass::CubinKernel& image = grid.kernel.image();
  const Launch& launch = grid.launch;
  const auto put = [&](sass::Chip::Offset offset, const auto& value) {
    if (offset) grid.bank_zero.at(*offset).assign(&value, sizeof value);
  };
  grid.bank_zero.at(0).fill(0, grid.bank_zero.size());
  put(chip.block_dim, launch.block);
  put(chip.grid_dim, launch.grid);
  put(chip.stack_pointer, grid.local_bytes);
  put(chip.dynamic_shared_bytes, launch.dynamic_shared_bytes);
  put(chip.sm_count, grid.settings.sm_count);

  put(chip.shared_window, start_of(window::shared));
  put(chip.local_window, start_of(window::local));
  put(chip.constants_address, start_of(window::constants));
  put(chip.bank_zero_address, start_of(window::parameters));
  put(chip.parameter_address, start_of(window::parameters) + image.parameter_base);

  const uint32_t reserved = grid.reserved_shared_start();
  put(chip.reserved_shared_size, chip.reserved_shared_bytes);
  put(chip.reserved_shared_range,
      std::array{reserved + chip.reserved_shared_bytes, reserved + groups_scratch});

  std::array<float, 3> reciprocals{};
  std::ranges::transform(launch.cluster, reciprocals.begin(), reciprocal_rounded_up);
  put(chip.has_clusters, uint32_t{volume(launch.cluster) > 1 || image.explicit_cluster});
  put(chip.cluster_dim, launch.cluster);
  put(chip.cluster_reciprocals, reciprocals);
  put(chip.cluster_counts, grid.clusters);
  put(chip.cluster_blocks, static_cast<uint32_t>(volume(launch.cluster)));
  if (grid.barrier) put(chip.grid_barrier, std::rotl(grid.barrier->address(), 32));

  std::ranges::copy(launch.parameters, grid.bank_zero.at(image.parameter_base).data);
}

}  // namespace warpwright::emulator
