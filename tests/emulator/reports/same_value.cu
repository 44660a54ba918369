// Stores of one value to one place in shared memory, from warps that nothing orders. Each kernel
// runs as one block of 128 threads.
#include <cuda_pipeline.h>

#define KERNEL(name) extern "C" __global__ void name(int* data, int* fresh)

namespace {
__shared__ volatile int flag;
}

KERNEL(fine_before_a_barrier) {
  flag = data[0] + 5;
  __syncthreads();
  fresh[threadIdx.x] = flag;
}

KERNEL(fine_with_no_barrier) {
  for (int i = 0; i < 3; ++i) {
    flag = data[0] + 5;
    fresh[threadIdx.x] = flag;
  }
}

KERNEL(fine_as_copies) {
  __shared__ int4 tile[32];
  __pipeline_memcpy_async(tile + threadIdx.x % 32, reinterpret_cast<int4*>(data) + threadIdx.x % 32,
                          16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  fresh[threadIdx.x] = tile[threadIdx.x % 32].y + 5;
}

KERNEL(racing_with_another_value) {
  flag = 5;
  if (threadIdx.x == 0) flag = 6;
}

KERNEL(racing_with_an_earlier_value) {
  if (threadIdx.x == 0) flag = 6;
  flag = 5;
}

KERNEL(racing_with_an_earlier_read) {
  if (threadIdx.x == 0) flag = 6;
  __syncthreads();
  if (threadIdx.x == 0) fresh[0] = flag;
  flag = 5;
}

KERNEL(racing_with_a_warp_that_only_reads) {
  if (threadIdx.x >= 32) flag = 5;
  data[threadIdx.x] = flag & data[threadIdx.x];
}

KERNEL(racing_in_one_byte) { flag = threadIdx.x / 32 << 24; }
