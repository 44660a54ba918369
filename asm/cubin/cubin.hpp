// What a loader needs to know about the kernels in a cubin, whichever tool wrote it.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "asm/cubin/debug_table.hpp"
#include "asm/cubin/elf.hpp"

namespace warpwright::sass {

struct ParameterSlot {
  uint32_t offset = 0;  // From CubinKernel::parameter_base.
  uint32_t size = 0;
};

struct CubinKernel {
  std::string name;
  uint32_t section = 0;  // Of its code, in Elf::sections.
  Bytes code;            // With the functions that it calls, and before relocation.

  uint32_t parameter_base = 0;  // In constant bank 0.
  uint32_t parameter_bytes = 0;
  std::vector<ParameterSlot> parameters;

  uint32_t registers = 0;
  uint32_t barriers = 0;
  // Where static shared memory ends, counting the 1,024 bytes that sm_90 and later reserve at
  // address 0. It is 0 for a kernel that declares none.
  uint32_t shared_bytes = 0;
  bool uses_reserved_shared = false;
  uint32_t frame_bytes = 0;  // Local memory of a thread: the kernel's own, and with its callees'.
  uint32_t stack_bytes = 0;

  // All zero when the kernel does not say.
  std::array<uint32_t, 3> max_threads{};
  std::array<uint32_t, 3> required_threads{};
  std::array<uint32_t, 3> required_cluster{};
  bool explicit_cluster = false;

  std::map<int, uint32_t> constant_banks;  // Bank to section: its own, and those of the file.
  DebugTable debug;                        // Empty unless we assembled it.
};

// A __device__ or __constant__ variable is a symbol of `elf`. Its address reaches the code through
// the relocations of bank 4: see relocations_of.
struct Cubin {
  std::string target;  // Such as "sm_90a".
  std::vector<CubinKernel> kernels;
  Elf elf;

  const CubinKernel* find_kernel(std::string_view name) const;  // Null when there is none.
};

// `name` stands for the file in errors. To start from a fatbin, see select_cubin.
Cubin read_cubin(ByteView file, const std::string& name);

std::string target_of(const Elf& elf);

// The relocations that apply to a section.
std::vector<Relocation> relocations_of(const Elf& elf, uint32_t section);

}  // namespace warpwright::sass
