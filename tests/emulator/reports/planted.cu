// One bug in each kernel. A comment "bug: KIND" marks the line that its report must name, and
// "cause" another line that a note must name. Each runs as 2 blocks of 64 threads, on an array
// `data` of 128 zeros and an uninitialized array `fresh`.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cuda/ptx>

#define KERNEL(name) extern "C" __global__ void name(int* data, int* fresh)

namespace {

__constant__ int weights[4] = {1, 2, 3, 4};

__device__ int right_neighbour(const int* row, int i) {
  return row[i + 1];  // bug: out-of-bounds, in global_overrun
}

__device__ __noinline__ void count(int* counter) {
  atomicAdd(counter, 1);  // bug: uninitialized, in uninitialized_counter
}

}  // namespace

KERNEL(global_overrun) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  fresh[i] = right_neighbour(data, i);  // inlined
}

KERNEL(uninitialized_counter) {
  count(fresh + threadIdx.x);
  data[0] = 1;
}

KERNEL(null_pointer) {
  int* const* table = reinterpret_cast<int**>(data);
  table[1][threadIdx.x] = 7;  // bug: out-of-bounds
}

KERNEL(shared_overrun) {
  __shared__ int tile[64];
  tile[threadIdx.x * 2] = data[threadIdx.x];  // bug: out-of-bounds
  __syncthreads();
  fresh[threadIdx.x] = tile[threadIdx.x / 2 * 2];
}

KERNEL(stack_overrun) {
  volatile int history[64] = {};
  history[data[0] + 2 * threadIdx.x] = 1;  // bug: out-of-bounds
  fresh[threadIdx.x] = history[data[1]];
}

KERNEL(constant_overrun) {
  const int weight = weights[threadIdx.x];  // bug: out-of-bounds
  fresh[threadIdx.x] = weight;
}

KERNEL(misaligned_vector) {
  const int4 four = *reinterpret_cast<int4*>(data + threadIdx.x);  // bug: misaligned
  fresh[threadIdx.x] = four.x + four.y + four.z + four.w;
}

KERNEL(uninitialized_result) {
  __shared__ int partial[64];
  if (threadIdx.x < 60) partial[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  const int mirrored = partial[63 - threadIdx.x];  // cause
  fresh[threadIdx.x] = 2 * mirrored;               // bug: uninitialized
}

KERNEL(uninitialized_index) {
  const int index = fresh[threadIdx.x];  // cause
  data[index] = 1;                       // bug: uninitialized
}

KERNEL(missing_barrier) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];        // cause
  fresh[threadIdx.x] = tile[63 - threadIdx.x];  // bug: race
}

KERNEL(tile_reused_early) {
  __shared__ int tile[64];
  int sum = 0;
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
    tile[threadIdx.x] = pass;  // cause
    __syncthreads();
    sum += tile[63 - threadIdx.x];  // bug: race
  }
  fresh[threadIdx.x] = sum;
}

KERNEL(two_writers) {
  __shared__ volatile int winner;
  winner = threadIdx.x / 32;  // bug: race
  __syncthreads();
  fresh[threadIdx.x] = winner;
}

KERNEL(copy_not_awaited) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(tile + threadIdx.x, data + threadIdx.x, 4);  // cause
  __pipeline_commit();
  __syncthreads();
  const int copied = tile[63 - threadIdx.x];  // bug: race
  fresh[threadIdx.x] = copied;
}

KERNEL(no_proxy_fence) {
  namespace ptx = cuda::ptx;
  __shared__ __align__(16) int tile[64];
  tile[threadIdx.x] = 1;  // cause
  __syncthreads();
  if (threadIdx.x != 0) return;
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, fresh, tile, 256);  // bug: missing-fence
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

// The tests launch it as a programmatic dependent.
KERNEL(dependent_reads_early) {
  const int early = *static_cast<volatile int*>(data);  // bug: early-access
  asm volatile("griddepcontrol.wait;" ::: "memory");
  fresh[threadIdx.x] = early;
}

KERNEL(dependent_signals_early) {
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");  // bug: early-signal
  asm volatile("griddepcontrol.wait;" ::: "memory");
  fresh[threadIdx.x] = 1;
}

KERNEL(barriers_differ) {
  asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 32));  // bug: deadlock
  fresh[threadIdx.x] = 1;
}

KERNEL(barrier_counts_differ) {
  asm volatile("bar.sync 1, %0;" ::"r"(64 + threadIdx.x / 32 * 32));  // bug: illegal
  fresh[threadIdx.x] = 1;
}

KERNEL(failed_check) {
  if (data[threadIdx.x] == 0) __trap();  // bug: trap
  fresh[threadIdx.x] = 1;
}
