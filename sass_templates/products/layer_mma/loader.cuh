// A loader for products/mma/main_loop.cuh, of a matrix whose lines may lie anywhere.
#pragma once

#include <cuda_fp8.h>

#include "products/mma/main_loop.cuh"

namespace layer {

// The first `count` of 8 elements, and zeros. e4m3 becomes f16, which holds it exactly.
template <class Element, bool IsAligned, class Stored>
__device__ void copy_chunk(uint32_t to, const Stored* from, int count) {
  if constexpr (IsAligned && std::is_same_v<Stored, Element>) {
    kit::copy_or_zero<16>(to, from, count > 0);
  } else {
    kit::Packet<Stored, 8> stored = kit::load<8>(from, IsAligned && count > 0);
    if constexpr (!IsAligned) {
      for (int i = 0; i < 8; ++i) stored[i] = i < count ? from[i] : Stored{};
    }
    kit::Packet<Element, 8> chunk;
    for (int i = 0; i < 8; ++i) chunk[i] = static_cast<Element>(stored[i]);
    kit::store(kit::in_shared<Element>(to), chunk);
  }
}

// Lines of `length` elements. line_of(index) gives a line's number in memory, or -1 for zeros.
template <class Stored, class LineOf>
struct Lines {
  const Stored* data;
  int64_t stride;
  int length;
  LineOf line_of;
};

// The tile takes the lines from `first` on, and the sum runs along them. Or, unless the stage is
// k-major, it takes the elements from `first` on, and the sum runs over the lines. Lines
// that are aligned start and end on 16 bytes.
template <class StageType, int Threads, bool IsAligned, class Stored, class LineOf>
class Loader {
 public:
  using Stage = StageType;
  using Chunks = mma::Chunks<Stage, Threads>;
  static constexpr int copies = Chunks::copies;

  __device__ Loader(const Lines<Stored, LineOf>& lines, int first, int first_term)
      : lines_(lines), row_(first + chunks_.row()), term_(first_term + chunks_.k()) {
#pragma unroll
    for (int index = 0; index < copies && Stage::is_k_major; ++index) {
      own_lines_[index] = lines.line_of(row_ + Chunks::more_rows(index));
    }
  }

  __device__ void copy(Stage stage, int index, bool is_wanted) const {
    if (!chunks_.takes_part()) return;
    const int term = term_ + Chunks::more_k(index);
    const int line = !is_wanted ? -1 : Stage::is_k_major ? own_lines_[index] : lines_.line_of(term);
    const int element = Stage::is_k_major ? term : row_ + Chunks::more_rows(index);
    copy_chunk<typename Stage::Element, IsAligned>(chunks_.address(stage, index),
                                                   lines_.data + line * lines_.stride + element,
                                                   line < 0 ? 0 : lines_.length - element);
  }

  __device__ void advance() { term_ += Stage::depth; }

 private:
  Chunks chunks_;
  Lines<Stored, LineOf> lines_;
  int row_, term_, own_lines_[copies];
};

}  // namespace layer
