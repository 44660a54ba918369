// The loader for any strides and alignment. It goes element by element, to a stage along k.
#pragma once

#include "gemm/shared/problem.cuh"

template <class StageType, int Threads>
class ElementLoader {
 public:
  using Stage = StageType;
  static constexpr int copies = 1;

  __device__ explicit ElementLoader(const Window<Stage::depth>& window) : window_(window) {}

  __device__ void copy(Stage stage, int, bool is_wanted) const {
    using Bits = std::conditional_t<Stage::size == 1, uint8_t, kit::detail::Unit<Stage::size>>;
    constexpr unsigned quads_in_line = Stage::depth / 4;
    if (!is_wanted) return;
    const uint32_t thread = kit::fresh_thread_index();
#pragma unroll 1
    for (unsigned number = thread; number < Stage::rows * quads_in_line; number += Threads) {
      // Neighbouring threads take neighbours in global memory.
      const bool is_k_major = window_.operand.is_k_major != 0;
      const int row = is_k_major ? number / quads_in_line : number % Stage::rows;
      const int k = (is_k_major ? number % quads_in_line : number / Stage::rows) * 4;
      const int left = row < window_.rows ? window_.depth() - k : 0;
      const Bits* from = window_.template at<Bits>(row, k);
      kit::Packet<Bits, 4> quad{};
      for (int i = 0; i < 4; ++i, from += window_.operand.k_stride) {
        if (i < left) quad[i] = *from;
      }
      kit::store(kit::in_shared<Bits>(stage.at(row, k)), quad);
    }
  }

  __device__ int run_steps() const { return window_.run_steps(); }
  __device__ void advance() { window_.advance(); }
  __device__ void end_run(int steps) { window_.end_run(steps); }

 private:
  Window<Stage::depth> window_;
};
