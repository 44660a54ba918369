// The loaders that copy single elements. A warp takes 8 of k, which are one sector if they are
// neighbours, by 4 rows.
#pragma once

#include "gemm/shared/problem.cuh"

// For f32 that lies along k, at any alignment. The copies turn it to lie along the rows.
template <class StageType, int Threads>
class TurningLoader {
 public:
  using Stage = StageType;
  static constexpr int rows_at_once = Threads / 8, in_row = Stage::depth / 8;
  static constexpr int copies = Stage::rows / rows_at_once * in_row;

  __device__ explicit TurningLoader(const Window<Stage::depth>& window)
      : window_(window), from_(window.template at<float>(row_, k_)) {}

  __device__ void copy(Stage stage, int index, bool is_wanted) {
    const int down = index / in_row * rows_at_once, along = index % in_row * 8;
    if (along == 0) {
      line_ = down == 0 ? from_ : kit::fresh(line_ + rows_at_once * window_.operand.row_stride);
    }
    const int depth = is_wanted && down < window_.rows - row_ ? window_.depth() - k_ : 0;
    kit::copy_or_zero<4>(stage.at(row_, k_, down, along), line_ + along, along < depth);
  }

  __device__ int run_steps() const { return window_.run_steps(); }
  __device__ void advance() { from_ += Stage::depth; }
  __device__ void end_run(int steps) { from_ += window_.end_run(steps); }

 private:
  uint32_t thread_ = kit::fresh_thread_index();
  int row_ = thread_ / 8, k_ = thread_ % 8;
  Window<Stage::depth> window_;
  const float *from_, *line_;
};

// For any strides and alignment, and with CONVERTS for any floating-point type.
template <class StageType, int Threads>
class ElementLoader {
 public:
  using Stage = StageType;
  static constexpr int copies = 1;

  __device__ explicit ElementLoader(const Window<Stage::depth>& window) : window_(window) {}

  __device__ void copy(Stage stage, int, bool is_wanted) const {
    const uint32_t thread = kit::fresh_thread_index();
    const int k = thread % 8, depth = is_wanted ? window_.depth() - k : 0;
#pragma unroll 1
    for (int row = thread / 8; row < Stage::rows; row += Threads / 8) {
#pragma unroll
      for (int along = 0; along < Stage::depth; along += 8) {
        const bool is_inside = row < window_.rows && along < depth;
        const uint32_t to = stage.at(row, k, 0, along);
        if (CONVERTS && window_.operand.type != TYPE_F32) {
          *kit::in_shared<float>(to) = is_inside ? widened(row, k + along) : 0;
        } else {
          kit::copy_or_zero<4>(to, window_.template at<float>(row, k + along), is_inside);
        }
      }
    }
  }

  __device__ int run_steps() const { return window_.run_steps(); }
  __device__ void advance() { window_.advance(); }
  __device__ void end_run(int steps) { window_.end_run(steps); }

 private:
  // An 8-bit float's fields are moved into those of an f16.
  __device__ float widened(int row, int k) const {
    const uint32_t type = window_.operand.type;
    if (type == TYPE_F16) return kit::widen(*window_.template at<kit::f16>(row, k));
    if (type == TYPE_BF16) return kit::widen(*window_.template at<kit::bf16>(row, k));
    const uint32_t bits = *window_.template at<uint8_t>(row, k), magnitude = bits & 0x7F;
    if (type == TYPE_E5M2) return kit::widen(__ushort_as_half(bits << 8));
    const float value = 256 * kit::widen(__ushort_as_half((bits & 0x80) << 8 | magnitude << 7));
    return magnitude == 0x7F ? NAN : value;
  }

  Window<Stage::depth> window_;
};
