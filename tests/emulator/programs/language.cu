// Programs on the parts of CUDA C++ that need more than an instruction: the ABI and the libraries.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <mma.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace groups = cooperative_groups;

namespace {
__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __noinline__ int triple(int x) { return 3 * x; }
__device__ __noinline__ int square(int x) { return x * x; }

struct Shape {
  __device__ virtual int corners() const { return 0; }
};
struct Triangle : Shape {
  __device__ int corners() const override { return 3; }
};
}  // namespace

__device__ int (*functions[2])(int) = {triple, square};

extern "C" __global__ void call_through_pointers(int* out) {
  const Shape circle;
  const Triangle triangle;
  const Shape* volatile shape = threadIdx.x % 3 == 0 ? &circle : &triangle;
  out[thread_index()] = functions[threadIdx.x % 2](thread_index()) + shape->corners();
}

struct Table {
  int entries[8];
};
__constant__ Table odd_numbers = {{1, 3, 5, 7, 9, 11, 13, 15}};

extern "C" __global__ void point_at_constants(int* out, const __grid_constant__ Table given) {
  const Table* volatile table = threadIdx.x % 2 == 0 ? &given : &odd_numbers;
  out[thread_index()] = table->entries[threadIdx.x % 8];
}

extern "C" __global__ void describe_launch(unsigned* out) {
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(out[0]));
  asm("mov.u32 %0, %%total_smem_size;" : "=r"(out[1]));
  asm("mov.u32 %0, %%nwarpid;" : "=r"(out[2]));
  out[3] = gridDim.x + 10 * gridDim.y + 100 * gridDim.z;
  out[4] = blockDim.x + 10 * blockDim.y + 100 * blockDim.z;
}

extern "C" __global__ void describe_cluster(unsigned* out) {
#if __CUDA_ARCH__ >= 900
  const auto digits = [](dim3 extent) { return extent.x + 10 * extent.y + 100 * extent.z; };
  out += 5 * (blockIdx.y * gridDim.x + blockIdx.x);
  out[0] = digits(__clusterDim());
  out[1] = digits(__clusterGridDimInClusters());
  out[2] = digits(__clusterIdx());
  out[3] = digits(__clusterRelativeBlockIdx());
  out[4] = __clusterSizeInBlocks() + 10 * __clusterDimIsSpecified();
#endif
}

extern "C" __global__ void swap_between_blocks(int* x) {
  const int other = x[thread_index() ^ blockDim.x];
  groups::this_grid().sync();
  x[thread_index()] = other;
}

// A tile of several warps meets in the shared memory that the system reserves.
extern "C" __global__ void sum_in_wide_tiles(int* x) {
  const auto tile = groups::tiled_partition<64>(groups::this_thread_block());
  x[thread_index()] = groups::reduce(tile, x[thread_index()], groups::plus<int>());
}

extern "C" __global__ void reverse_behind_barrier(int* out, const int* in, bool waits) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int copied[64], stored[64];
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  for (int round = 0; round < 3; ++round) {
    cuda::memcpy_async(&copied[threadIdx.x], &in[thread_index()], sizeof(int), barrier);
    stored[threadIdx.x] = round;
    auto token = barrier.arrive();
    if (waits) barrier.wait(std::move(token));
    out[thread_index()] = copied[63 - threadIdx.x] + stored[63 - threadIdx.x];
    barrier.arrive_and_wait();
  }
}

// The halves of one warp produce and consume, so ptxas sets up the barriers in a loop over lanes.
extern "C" __global__ void pass_through_pipeline(int* out, const int* in, int rounds) {
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  __shared__ int stages[2][16];
  const bool produces = threadIdx.x < 16;
  const int column = threadIdx.x % 16;
  auto pipeline =
      cuda::make_pipeline(groups::this_thread_block(), &state,
                          produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
  for (int round = 0; round < rounds; ++round) {
    if (produces) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&stages[round % 2][column], &in[16 * round + column],
                         cuda::aligned_size_t<4>(4), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      out[16 * round + column] = stages[round % 2][15 - column];
      pipeline.consumer_release();
    }
  }
}

extern "C" __global__ void double_functions(double* out, const double* x) {
  const int i = thread_index();
  const double size = fabs(x[i]);
  out[i] = sin(x[i]) + log(size) + pow(size, 0.01) + atan2(x[i], 3.0) + erf(x[i]) + exp(-size);
}

template <typename Element, typename Sum, int side, int depth>
__device__ void multiply_tiles(Sum* d, const Element* a, const Element* b) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, side, side, depth, Element, row_major> left;
  fragment<matrix_b, side, side, depth, Element, row_major> right;
  fragment<accumulator, side, side, depth, Sum> sums;
  load_matrix_sync(left, a, depth);
  load_matrix_sync(right, b, side);
  fill_fragment(sums, 0);
  mma_sync(sums, left, right, sums);
  store_matrix_sync(d, sums, side, mem_row_major);
}

extern "C" __global__ void wmma_f16(float* d, const half* a, const half* b) {
  multiply_tiles<half, float, 16, 16>(d, a, b);
}
extern "C" __global__ void wmma_i8(int* d, const signed char* a, const signed char* b) {
  multiply_tiles<signed char, int, 16, 16>(d, a, b);
}
extern "C" __global__ void wmma_f64(double* d, const double* a, const double* b) {
  multiply_tiles<double, double, 8, 4>(d, a, b);
}
