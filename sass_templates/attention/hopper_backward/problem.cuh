// What the kernels of the backward pass share: the problem, and the layout of the workspace.
#pragma once

#include "attention/shared/problem.cuh"
#include "attention/shared/softmax.cuh"
#include "common/wgmma.cuh"

namespace attention {

// A wgmma has this many rows. The workspace pads each head's queries to whole strips.
inline constexpr int strip_rows = 64;

// One number for each query of a strip, ordered so that one load gives a lane four of its columns.
struct alignas(16) StripNumbers {
  __device__ float& operator[](int row) {
    return values[row / 16 * 16 + row % 8 / 2 * 4 + row % 16 / 8 * 2 + row % 2];
  }

  float values[strip_rows];
};

// What prepare.cu clears for the later passes.
struct Status {
  unsigned next_ticket;
  int is_spoiled;  // Some result is Inf or NaN.
};

template <class T>
struct Backward {
  __device__ int64_t strip_of(int batch, int head, int query) const {
    return (int64_t{batch} * heads + head) * strips + query / strip_rows;
  }

  // Where blocks that share a key tile leave their sums: [dk or dv, parts, batch, kv_heads,
  // kv_len].
  __device__ float* partial_row(int is_dv, int part, int batch, int kv_head, int key) const {
    const int64_t entry = int64_t{is_dv * parts + part} * batches + batch;
    return partials + ((entry * kv_heads + kv_head) * band.kv_len + key) * scale.head_dim;
  }

  // A warp stores 16 rows of dq, from `column` on.
  template <int Columns>
  __device__ void store_dq(kit::Fragment<Columns>& sums, float factor, int batch, int head,
                           int query, int column) const {
    sums *= kit::filled<2>(factor);
    if (kit::has_non_finite(sums)) status->is_spoiled = 1;
    kit::store_rows(dq.at(batch, head, query) + column, dq.row_stride, kit::as_operand<T>(sums),
                    band.q_len - query, scale.head_dim - column);
  }

  View<T> dq, dk, dv;
  Scale scale;
  Band band;
  int batches, heads, kv_heads;
  int strips, parts;
  StripNumbers* offsets;  // The log-sum-exp in base 2; +Inf for a query that sees nothing.
  StripNumbers* deltas;   // rowsum(o_gradient * o).
  int* turns;             // For each piece of dq, how many key tiles have added theirs.
  float* partials;
  Status* status;
};

// Turns exponents into P. The pins keep this between the start of a wgmma and its wait.
template <int Columns>
__device__ void exponentiate(kit::Fragment<Columns>& scores) {
  kit::pin(scores);
  scores.for_each([](float& score, int, int) { score = fast_exp2(score); });
  kit::pin(scores);
}

}  // namespace attention
