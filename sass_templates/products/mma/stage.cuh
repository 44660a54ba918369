// One step of one operand in shared memory, and the reading of its fragments.
#pragma once

#include "products/mma/kinds.cuh"

namespace mma {

// `Rows` along m or n, by `Depth` along k. They lie in lines that run along k if `IsKMajor`, and
// else along the rows. A line's chunks of 16 bytes are swizzled by its number, so that the lines
// which a fragment reads together are in different banks.
template <class ElementType, int Rows, int Depth, bool IsKMajor>
struct Stage {
  using Element = ElementType;
  static constexpr int rows = Rows, depth = Depth, size = sizeof(Element);
  static constexpr bool is_k_major = IsKMajor;
  static constexpr int lines = IsKMajor ? Rows : Depth;
  static constexpr int line_bytes = (IsKMajor ? Depth : Rows) * size, bytes = lines * line_bytes;
  // ldmatrix transposes only 16-bit elements.
  static constexpr bool uses_ldmatrix = IsKMajor || size == 2;
  static_assert(IsKMajor || size > 1, "8-bit elements must lie along k");
  static_assert(line_bytes % 128 == 0 ||
                (uses_ldmatrix && line_bytes % 32 == 0 && line_bytes < 96));

  // The address of an element. Its row and k are each a thread's own part and a constant, which
  // must have no bit in common. All but three bits of the constants become an immediate offset.
  __device__ uint32_t at(int row, int k, int more_rows = 0, int more_k = 0) const {
    const uint32_t own = IsKMajor ? offset(row, k) : offset(k, row);
    const uint32_t more = IsKMajor ? offset(more_rows, more_k) : offset(more_k, more_rows);
    return address + (own ^ (more & 112)) + (more & ~112);
  }

  // The Words of 16 rows, over the slice that starts at k. All lanes call it together.
  template <bool IsA>
  __device__ Words read(uint32_t lane, int row, int k, int more_rows, int more_k) const {
    constexpr int half_slice = 16 / size;
    const auto row_of = [](int quarter) { return 8 * (IsA ? quarter % 2 : quarter / 2); };
    const auto k_of = [](int quarter) { return half_slice * (IsA ? quarter / 2 : quarter % 2); };
    if constexpr (uses_ldmatrix) {  // Lanes 8 q to 8 q + 7 point to the lines of quarter q.
      row += row_of(lane / 8) + (IsKMajor ? lane % 8 : 0);
      k += k_of(lane / 8) + (IsKMajor ? 0 : lane % 8);
      return kit::detail::load_matrices<!IsKMajor>(at(row, k, more_rows, more_k));
    } else {
      Words words;
      for (int quarter = 0; quarter < 4; ++quarter) {
        words[quarter] = *kit::in_shared<uint32_t>(
            at(row + lane / 4, k + lane % 4, more_rows + row_of(quarter), more_k + k_of(quarter)));
      }
      return words;
    }
  }

  uint32_t address;  // In the shared window, and a multiple of 128.

 private:
  // ldmatrix reads one chunk of each of 8 lines, and plain loads two chunks of each of 4.
  __device__ static uint32_t offset(uint32_t line, uint32_t element) {
    constexpr int lines_in_128_bytes = line_bytes < 128 ? 128 / line_bytes : 1;
    const uint32_t swizzle = uses_ldmatrix ? line % 8 / lines_in_128_bytes : line % 4 * 2;
    return line * line_bytes + (element * size ^ swizzle * 16);
  }
};

// Deals a stage's chunks to a block's threads, so that neighbouring threads take neighbouring
// chunks. A thread's copy number `index` is at row() + more_rows(index) and k() + more_k(index).
template <class Stage, int Threads>
struct Chunks {
  static constexpr int elements = 16 / Stage::size, in_line = Stage::line_bytes / 16;
  // The threads on one line: as few as cover 128 bytes and fill the block. The rest of the line is
  // taken in panels, which need no pointer of their own.
  static constexpr int fewest = Threads / (Stage::lines & -Stage::lines) > 8
                                    ? Threads / (Stage::lines & -Stage::lines)
                                    : 8;
  static constexpr int across = (in_line & -in_line) < fewest ? in_line & -in_line : fewest;
  static constexpr int panels = in_line / across, lines_at_once = Threads / across;
  static constexpr int copies = (Stage::lines + lines_at_once - 1) / lines_at_once * panels;
  static_assert(Stage::lines % lines_at_once == 0 || Stage::lines < lines_at_once);

  __device__ int line() const { return thread / across; }
  __device__ int element() const { return thread % across * elements; }
  __device__ static constexpr int more_lines(int index) { return index / panels * lines_at_once; }
  __device__ static constexpr int more_elements(int index) {
    return index % panels * across * elements;
  }

  __device__ int row() const { return Stage::is_k_major ? line() : element(); }
  __device__ int k() const { return Stage::is_k_major ? element() : line(); }
  __device__ static constexpr int more_rows(int index) {
    return Stage::is_k_major ? more_lines(index) : more_elements(index);
  }
  __device__ static constexpr int more_k(int index) {
    return Stage::is_k_major ? more_elements(index) : more_lines(index);
  }

  // A small stage has fewer chunks than the block has threads.
  __device__ bool takes_part() const {
    return Stage::lines >= lines_at_once || line() < Stage::lines;
  }

  __device__ uint32_t address(Stage stage, int index) const {
    return stage.at(row(), k(), more_rows(index), more_k(index));
  }

  uint32_t thread = kit::fresh_thread_index();
};

}  // namespace mma
