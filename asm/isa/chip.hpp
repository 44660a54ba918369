// What differs from one GPU architecture to the next, apart from the instructions. The data is in
// asm/isa/tables/*.toml, and docs/isa.md explains each field.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace warpwright::sass {

enum class Feature : uint8_t { fp8_mma, stmatrix, tma, clusters, dependent_launch, wgmma };

// Which sections a cubin has, named for the first chip to have them.
enum class CubinLayout : uint8_t { ampere, hopper, blackwell };

// A kernel that declares N registers may name R0 to R(N-3).
inline constexpr int hidden_registers = 2;

struct Chip {
  // By target: sm_90 and sm_90a are one chip. For an unknown one, of() throws Error.
  static const Chip& of(std::string_view target);
  static const Chip* find(std::string_view target);
  static std::span<const Chip> all();  // The oldest first.

  bool has(Feature feature) const { return (features >> static_cast<int>(feature) & 1) != 0; }

  // How many warps an SM holds if each thread has this many registers.
  int warps_by_registers(int registers) const;
  // The most registers that each thread can have while an SM holds this many warps.
  int registers_by_warps(int warps) const;

  std::string_view name;  // Such as "sm_90".
  int capability = 0;
  uint32_t features = 0;
  bool stalls_confirmed = false;       // Such a GPU has run code that our passes timed.
  bool fp64_needs_stalls = false;      // Even where it also has scoreboards.
  bool barrier_drains_shared = false;  // NVIDIA's code lets a BAR stand for waits on LDS and STS.

  CubinLayout cubin_layout = CubinLayout::ampere;
  uint32_t elf_flags = 0;
  bool workaround_2861232 = false;  // ptxas marks each kernel with this attribute.

  int threads_per_block = 0;
  int threads_per_sm = 0;
  int blocks_per_sm = 0;
  int registers_per_thread = 0;
  int registers_per_sm = 0;
  uint32_t static_shared_bytes = 0;     // Also the most that a block gets without opting in.
  uint32_t shared_bytes_per_block = 0;  // With opting in.
  uint32_t shared_bytes_per_sm = 0;
  uint32_t reserved_shared_bytes = 0;  // What the system adds for each block.
  int fp32_lanes = 0;                  // Of an SM.

  uint32_t shared_base = 0;  // The address of a kernel's first byte of shared memory.

  // Where the driver puts things in constant bank 0.
  uint32_t block_dim = 0;
  uint32_t grid_dim = 0;
  uint32_t stack_pointer = 0;
  uint32_t dynamic_shared_bytes = 0;
  uint32_t sm_count = 0;
  uint32_t global_descriptor = 0;
  uint32_t parameter_base = 0;

  // What else ptxas's code reads there, on the chips where it does.
  using Offset = std::optional<uint32_t>;
  Offset shared_window, local_window;  // The generic addresses of those spaces,
  Offset bank_zero_address, parameter_address, constants_address;  // and of these.
  Offset grid_barrier;  // %envreg1 and %envreg2: its address, the upper word first.
  Offset reserved_shared_size;
  Offset reserved_shared_range;  // Where it ends, then where cooperative groups' part starts.
  Offset has_clusters, cluster_dim, cluster_reciprocals, cluster_counts, cluster_blocks;

  // A tensor core adds the products of this many bytes of k at once, and keeps this many bits of
  // each below the largest.
  int mma_sum_bytes = 0;
  int mma_sum_bits = 0;
  int fp8_sum_bits = 0;

  std::string_view timing_table;  // The text of its .timing file.
};

}  // namespace warpwright::sass
