// What the ELF reader and writer must agree on.
#pragma once

#include "asm/cubin/elf.hpp"

namespace warpwright::sass {

inline constexpr uint16_t cuda_machine = 190;
inline constexpr uint64_t largest_alignment = 1 << 16;
inline constexpr uint64_t largest_gap = 1 << 24;

struct SegmentExtent {
  uint64_t file_bytes = 0;
  uint64_t memory_bytes = 0;
};

// Of a segment that covers sections, without its extra bytes. `offsets` are those of all sections.
SegmentExtent extent_of(const Segment& segment, const Elf& elf,
                        const std::vector<uint64_t>& offsets);

}  // namespace warpwright::sass
