// Programs whose threads exchange data: shuffles, votes, barriers, atomics and copies.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cstdint>

namespace {
constexpr unsigned all_lanes = 0xffffffff;
__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
}  // namespace

extern "C" __global__ void block_sum(float* total, const float* x) {
  __shared__ float partial[32];
  float sum = x[thread_index()];
  for (int distance = 16; distance > 0; distance /= 2) {
    sum += __shfl_down_sync(all_lanes, sum, distance);
  }
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) sum += partial[warp];
  atomicAdd(total, sum);
}

extern "C" __global__ void prefix_sum(int* x) {
  extern __shared__ int running[];
  running[threadIdx.x] = x[thread_index()];
  for (unsigned distance = 1; distance < blockDim.x; distance *= 2) {
    __syncthreads();
    const int before = threadIdx.x >= distance ? running[threadIdx.x - distance] : 0;
    __syncthreads();
    running[threadIdx.x] += before;
  }
  x[thread_index()] = running[threadIdx.x];
}

extern "C" __global__ void transpose(uint16_t* out, const uint16_t* in, int rows, int columns) {
  __shared__ uint16_t tile[16][17];
  const int row = blockIdx.y * 16, column = blockIdx.x * 16, x = threadIdx.x, y = threadIdx.y;
  if (row + y < rows && column + x < columns) tile[y][x] = in[(row + y) * columns + column + x];
  __syncthreads();
  if (column + y < columns && row + x < rows) out[(column + y) * rows + row + x] = tile[x][y];
}

extern "C" __global__ void histogram(unsigned* counts, const uint8_t* x) {
  __shared__ unsigned mine[16];
  if (threadIdx.x < 16) mine[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&mine[x[thread_index()] % 16], 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], mine[threadIdx.x]);
}

extern "C" __global__ void keep_positive(int* out, int* count, const int* x) {
  const int value = x[thread_index()], lane = threadIdx.x % 32;
  const unsigned keepers = __ballot_sync(all_lanes, value > 0);
  int first = lane == 0 ? atomicAdd(count, __popc(keepers)) : 0;
  first = __shfl_sync(all_lanes, first, 0);
  if (value > 0) out[first + __popc(keepers & ((1u << lane) - 1))] = value;
}

extern "C" __global__ void warp_statistics(int* out, const int* x) {
  const int i = thread_index();
  out[3 * i] = __reduce_max_sync(all_lanes, x[i]);
  out[3 * i + 1] = __popc(__match_any_sync(all_lanes, x[i] & 3));
  out[3 * i + 2] = __syncthreads_count(x[i] > 0);
}

extern "C" __global__ void vote_in_quads(int* out, const int* x) {
  const int i = thread_index();
  out[i] = __all_sync(0xfu << (threadIdx.x & 28), x[i] % 4 != 0);
}

extern "C" __global__ void softmax(float* rows, int length) {
  float* row = rows + blockIdx.x * length;
  float largest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < length; i += 32) largest = fmaxf(largest, row[i]);
  for (int bit = 1; bit < 32; bit *= 2) {
    largest = fmaxf(largest, __shfl_xor_sync(all_lanes, largest, bit));
  }
  for (int i = threadIdx.x; i < length; i += 32) sum += __expf(row[i] - largest);
  for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(all_lanes, sum, bit);
  for (int i = threadIdx.x; i < length; i += 32) row[i] = __expf(row[i] - largest) / sum;
}

extern "C" __global__ void reverse_through_copy(int4* out, const int4* in) {
  __shared__ int4 staged[64];
  __pipeline_memcpy_async(&staged[threadIdx.x], &in[thread_index()], sizeof(int4));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  out[thread_index()] = staged[63 - threadIdx.x];
}

// c = a * b for square matrices whose side is a multiple of 16.
extern "C" __global__ void tiled_product(float* c, const float* a, const float* b, int side) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k = 0; k < side; k += 16) {
    a_tile[y][x] = a[row * side + k + x];
    b_tile[y][x] = b[(k + y) * side + column];
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  c[row * side + column] = sum;
}

extern "C" __global__ void extremes(long long* largest, float* shared_total, const int* x) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicMax(largest, static_cast<long long>(x[thread_index()]) << 20);
  atomicAdd(&total, static_cast<float>(x[thread_index()]));
  __syncthreads();
  if (threadIdx.x == 0) shared_total[blockIdx.x] = total;
}

// The pointer is shared or global by lane, so the access must be generic.
extern "C" __global__ void generic_pointer(int* out, int* scratch) {
  __shared__ int nearby[64];
  int* volatile slot = threadIdx.x % 2 == 0 ? &nearby[threadIdx.x] : &scratch[thread_index()];
  *slot = thread_index() * 7;
  __syncwarp();
  out[thread_index()] = *slot + 1;
}

extern "C" __global__ void tell_spaces(int* out) {
  __shared__ int nearby;
  int own;
  int* volatile slot = threadIdx.x % 3 == 0 ? &nearby : threadIdx.x % 3 == 1 ? &own : out;
  out[thread_index()] = __isShared(slot) + 2 * __isLocal(slot) + 4 * __isGlobal(slot);
}

// nvcc makes the first a generic ATOM, and branches on its predicate.
extern "C" __global__ void packed_atomics(__half2* pair, float4* four) {
  atomicAdd(pair, __floats2half2_rn(1, 2));
#if __CUDA_ARCH__ >= 900
  atomicAdd(four, make_float4(1, 2, 3, 4));
#else
  for (int i = 0; i < 4; ++i) atomicAdd(&four->x + i, i + 1);
#endif
}
