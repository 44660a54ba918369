#include "asm/isa/chip.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "asm/isa/embedded.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

constexpr std::array<std::string_view, 6> feature_names{"fp8_mma",  "stmatrix",         "tma",
                                                        "clusters", "dependent_launch", "wgmma"};

constexpr std::array<std::string_view, 3> layout_names{R"("ampere")", R"("hopper")",
                                                       R"("blackwell")"};

// Each scheduler has its own part of the register file, and hands out registers in eights.
constexpr int schedulers = 4, register_granule = 8, warp_size = 32;

// A record is the part of TOML that needs no parser: one "key = value" a line.
std::string value_of(const EmbeddedFile& record, std::string_view key) {
  const std::string start = fmt::format("\n{} = ", key);
  const size_t found = record.text.find(start);
  if (found == std::string_view::npos) {
    throw Error(Failure::bad_input, fmt::format("the record of {} has no {}", record.stem, key));
  }
  const std::string_view rest = record.text.substr(found + start.size());
  return std::string(rest.substr(0, rest.find('\n')));
}

Chip read_chip(const EmbeddedFile& record) {
  Chip chip{.name = record.stem};
  const auto read = [&](auto& field, std::string_view key) {
    field = std::stoi(value_of(record, key), nullptr, 0);
  };
  read(chip.capability, "capability");
  read(chip.stalls_confirmed, "stalls_confirmed");
  read(chip.fp64_needs_stalls, "fp64_needs_stalls");
  read(chip.barrier_drains_shared, "barrier_drains_shared");
  read(chip.elf_flags, "elf_flags");
  read(chip.workaround_2861232, "workaround_2861232");
  chip.cubin_layout = static_cast<CubinLayout>(
      std::ranges::find(layout_names, value_of(record, "cubin_layout")) - layout_names.begin());
  read(chip.threads_per_block, "threads_per_block");
  read(chip.threads_per_sm, "threads_per_sm");
  read(chip.blocks_per_sm, "blocks_per_sm");
  read(chip.registers_per_thread, "registers_per_thread");
  read(chip.registers_per_sm, "registers_per_sm");
  read(chip.static_shared_bytes, "static_shared_bytes");
  read(chip.shared_bytes_per_block, "shared_bytes_per_block");
  read(chip.shared_bytes_per_sm, "shared_bytes_per_sm");
  read(chip.reserved_shared_bytes, "reserved_shared_bytes");
  read(chip.fp32_lanes, "fp32_lanes");
  read(chip.shared_base, "shared_base");
  read(chip.block_dim, "block_dim");
  read(chip.grid_dim, "grid_dim");
  read(chip.stack_pointer, "stack_pointer");
  read(chip.dynamic_shared_bytes, "dynamic_shared_bytes");
  read(chip.sm_count, "sm_count");
  read(chip.global_descriptor, "global_descriptor");
  read(chip.parameter_base, "parameter_base");
  read(chip.mma_sum_bytes, "mma_sum_bytes");
  read(chip.mma_sum_bits, "mma_sum_bits");
  read(chip.fp8_sum_bits, "fp8_sum_bits");
  const auto read_if_given = [&](Chip::Offset& field, std::string_view key) {
    if (record.text.find(fmt::format("\n{} = ", key)) != std::string_view::npos) read(field, key);
  };
  read_if_given(chip.shared_window, "shared_window");
  read_if_given(chip.local_window, "local_window");
  read_if_given(chip.bank_zero_address, "bank_zero_address");
  read_if_given(chip.parameter_address, "parameter_address");
  read_if_given(chip.constants_address, "constants_address");
  read_if_given(chip.grid_barrier, "grid_barrier");
  read_if_given(chip.reserved_shared_size, "reserved_shared_size");
  read_if_given(chip.reserved_shared_range, "reserved_shared_range");
  read_if_given(chip.has_clusters, "has_clusters");
  read_if_given(chip.cluster_dim, "cluster_dim");
  read_if_given(chip.cluster_reciprocals, "cluster_reciprocals");
  read_if_given(chip.cluster_counts, "cluster_counts");
  read_if_given(chip.cluster_blocks, "cluster_blocks");
  const std::string features = value_of(record, "features");
  for (size_t bit = 0; bit < feature_names.size(); ++bit) {
    if (features.find(fmt::format("\"{}\"", feature_names[bit])) != std::string::npos) {
      chip.features |= 1U << bit;
    }
  }
  for (const EmbeddedFile& table : embedded_timing_tables()) {
    if (table.stem == chip.name) chip.timing_table = table.text;
  }
  return chip;
}

}  // namespace

std::span<const Chip> Chip::all() {
  static const std::vector<Chip> chips = [] {
    std::vector<Chip> result(embedded_chip_records().size());
    std::ranges::transform(embedded_chip_records(), result.begin(), read_chip);
    return result;
  }();
  return chips;
}

const Chip* Chip::find(std::string_view target) {
  if (target.ends_with('a') || target.ends_with('f')) target.remove_suffix(1);
  const auto found = std::ranges::find(all(), target, &Chip::name);
  return found == all().end() ? nullptr : &*found;
}

const Chip& Chip::of(std::string_view target) {
  if (const Chip* chip = find(target)) return *chip;
  std::vector<std::string> names;
  for (const Chip& chip : all()) names.emplace_back(chip.name);
  throw Error(Failure::bad_input, fmt::format("'{}' is not a known chip", target),
              {"the chips are " + join(names, ", ")});
}

int Chip::warps_by_registers(int registers) const {
  const int granules = (std::max(registers, 1) + register_granule - 1) / register_granule;
  const int per_scheduler =
      registers_per_sm / (schedulers * warp_size * register_granule * granules);
  return std::min(threads_per_sm / warp_size, schedulers * per_scheduler);
}

int Chip::registers_by_warps(int warps) const {
  const int per_scheduler = (std::max(warps, 1) + schedulers - 1) / schedulers;
  const int granules =
      registers_per_sm / (schedulers * warp_size * register_granule * per_scheduler);
  return std::min(registers_per_thread, granules * register_granule);
}

}  // namespace warpwright::sass
