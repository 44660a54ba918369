// The gradient of the sinks. A block adds up one head's queries, always in the same order.
#include "attention/mma_backward/statistics.cuh"
#include "attention/shared/problem.cuh"

using namespace attention;

struct Arguments {
  View<const Statistics> statistics;
  const float* sinks;
  float* dsinks;
  int entries, rows;
};

__global__ void __launch_bounds__(THREADS) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const int head = blockIdx.x;
  const float sink = a.sinks[head];
  float sum = 0;
  for (int entry = 0; entry < a.entries; ++entry) {
    for (int row = threadIdx.x; row < a.rows; row += THREADS) {
      const Statistics query = *a.statistics.at(entry, head, row);
      sum -= query.is_idle() ? 0 : query.probability(sink) * query.row_sum;
    }
  }
  sum = kit::block_sum(sum);
  if (threadIdx.x == 0) a.dsinks[head] = sum;
}
