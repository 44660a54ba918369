// The loader of an operand whose lines start and end on 16 bytes, for either main loop.
#pragma once

#include "gemm/shared/problem.cuh"
#include "products/mma/stage.cuh"

template <class StageType, int Threads>
class ChunkLoader {
 public:
  using Stage = StageType;
  using Chunks = mma::Chunks<Stage, Threads>;
  static constexpr int copies = Chunks::copies;

  __device__ explicit ChunkLoader(const Window<Stage::depth>& window)
      : window_(window),
        from_(window.template at<Element>(chunks_.row(), chunks_.k())),
        line_stride_(
            kit::fresh(Stage::is_k_major ? window.operand.row_stride : window.operand.k_stride)) {}

  // One pointer walks down the lines, since the compiler would keep each multiple of the stride in
  // two registers.
  __device__ void copy(Stage stage, int index, bool is_wanted) {
    if (index == 0) line_ = from_;
    if (index > 0 && index % Chunks::panels == 0) line_ = down(line_, Chunks::lines_at_once);
    const int rows = window_.rows - chunks_.row();
    const int depth = (tests_each_step ? k_left_ : window_.depth()) - chunks_.k();
    const int lines = Stage::is_k_major ? rows : depth, length = Stage::is_k_major ? depth : rows;
    int limit = is_wanted && Chunks::more_elements(index) < length ? lines : 0;
    if (tests_each_step) limit = kit::fresh(limit);
    if (!chunks_.takes_part()) return;
    kit::copy_or_zero<16>(chunks_.address(stage, index), line_ + Chunks::more_elements(index),
                          Chunks::more_lines(index) < limit);
  }

  __device__ int run_steps() const { return window_.run_steps(); }
  __device__ void advance() {
    from_ += Stage::is_k_major ? Stage::depth : Stage::depth * line_stride_;
    k_left_ -= Stage::depth;
  }
  __device__ void end_run(int steps) {
    from_ += window_.end_run(steps);
    k_left_ = window_.k_left();
  }

 private:
  using Element = Stage::Element;
  // ptxas keeps the tests of a run in predicates, of which a thread has 7. More of them it packs
  // into a register, which is slower than testing again against a bound that moves.
  static constexpr bool tests_each_step = copies > 4;

  __device__ const Element* down(const Element* line, int lines) const {
    return kit::fresh(line + lines * line_stride_);
  }

  Chunks chunks_;
  Window<Stage::depth> window_;
  const Element *from_, *line_;
  int64_t line_stride_;
  int k_left_ = window_.k_left();
};
