// The results of attention when no query has a key: zeros, and a log-sum-exp of the sink alone.
#include "attention/shared/problem.cuh"

using attention::View;

struct Arguments {
  View<uint16_t> o;
  View<float> lse;
  View<uint16_t> dq, dk, dv;
  const float* sinks;
  float* dsinks;
  int q_batch, heads, q_len, kv_batch, kv_heads, kv_rows, head_dim;
};

// Gives each element of a tensor, if it is present, the value for its head.
template <class T, class Value>
__device__ void fill(View<T> tensor, int batch, int heads, int rows, int columns, Value value) {
  const int64_t count = tensor.data ? int64_t{batch} * rows * heads * columns : 0;
  const int threads = gridDim.x * blockDim.x;
  for (int64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += threads) {
    const int64_t row = index / columns, head = row / rows;
    tensor.at(head / heads, head % heads, row % rows)[index % columns] = value(head % heads);
  }
}

__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const auto zero = [](int /*head*/) { return 0; };
  const auto sink = [&](int head) { return a.sinks ? a.sinks[head] : -INFINITY; };
  fill(a.o, a.q_batch, a.heads, a.q_len, a.head_dim, zero);
  fill(a.lse, a.q_batch, a.heads, a.q_len, 1, sink);
  fill(a.dq, a.q_batch, a.heads, a.q_len, a.head_dim, zero);
  fill(a.dk, a.kv_batch, a.kv_heads, a.kv_rows, a.head_dim, zero);
  fill(a.dv, a.kv_batch, a.kv_heads, a.kv_rows, a.head_dim, zero);
  fill(View<float>{a.dsinks, 0, 1, 0}, 1, a.heads, 1, 1, zero);
}
