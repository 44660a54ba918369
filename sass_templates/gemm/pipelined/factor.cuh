// One operand of wgmma: how TMA brings a step of it into a stage, and how wgmma finds it there.
//
// A step is 128 bytes of k. A k-major factor is one box, with a line of 128 bytes for each row. An
// mn-major one is a row of boxes, each with a line of `span` bytes for each k.
#pragma once

#include "common/wgmma.cuh"

namespace pipelined {

constexpr int step_bytes = 128;
constexpr int slices = step_bytes / 32;  // The wgmma instructions of a step.

// A tile has at most `Rows` of it.
template <class Element, int Rows>
struct Factor {
  static constexpr int depth = step_bytes / sizeof(Element);
  static constexpr int span = Rows % 64 == 0 ? 128 : Rows % 32 == 0 ? 64 : 32;
  static constexpr int box_bytes = span * depth;
  static constexpr int most_boxes = sizeof(Element) == 1 ? 1 : 2 * Rows / span;

  // Calls visit(offset in bytes, coordinates) for each box of a step.
  template <class Visit>
  __device__ void for_each_box(int first_row, int step, int matrix, Visit visit) const {
    const int layer = is_batched ? matrix : 0;
    const int inner = is_k_major ? step * depth : first_row;
    const int outer = is_k_major ? first_row : step * depth;
#pragma unroll
    for (int box = 0; box < most_boxes; ++box) {
      if (box == 0 || box < boxes) visit(box * box_bytes, {inner + box * span / 2, outer, layer});
    }
  }

  // The matrix descriptor for one slice of the rows that start at `address`. Its fields count units
  // of 16 bytes.
  template <bool IsKMajor>
  __device__ static uint64_t descriptor(uint32_t address, int slice) {
    constexpr uint32_t line = IsKMajor ? step_bytes : span;
    constexpr uint32_t swizzle = line == 128 ? 1 : line == 64 ? 2 : 3;
    constexpr uint32_t to_next_slice = IsKMajor ? 32 : 16 * line;
    constexpr uint32_t to_next_box = IsKMajor ? 16 : box_bytes;
    // In a cluster, an address has the block's rank in its high bits.
    const uint32_t start = address % (1 << 18) / 16;
    const uint32_t low = start + slice * to_next_slice / 16 + (to_next_box / 16 << 16);
    return uint64_t{swizzle << 30 | 8 * line / 16} << 32 | low;
  }

  int boxes;
  uint32_t is_k_major, is_batched;
};

}  // namespace pipelined
