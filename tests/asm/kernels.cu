// Kernels for nvcc to compile and the tests to take apart. All have one signature, run in blocks
// of 128 threads, write at most 8 floats a thread, and give the same bits every time.
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>
#include <cstdio>

// `in` has 2^22 values in [-1, 1). `map` views it as rows of 2,048, in boxes of 32 by 32.
#define KERNEL(name) \
  extern "C" __global__ void name(float* out, const float* in, int rounds, const void* map)

namespace {

constexpr int block_threads = 128;

__device__ int thread() { return blockIdx.x * block_threads + threadIdx.x; }
__device__ int spread(int round) { return (thread() + round * 135168) & ((1 << 22) - 1); }
__device__ uint32_t bits(const float* in, int round) { return __float_as_uint(in[spread(round)]); }
__device__ uint32_t shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

__device__ __noinline__ float polynomial(float x) { return (x * 0.25f - 0.5f) * x + 0.125f; }
__device__ __noinline__ float nested(float x) { return polynomial(x) / (2 + polynomial(-x)); }
__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

}  // namespace

__device__ float (*functions[2])(float) = {polynomial, nested};
__constant__ float weights[8] = {3, -1, 4, -1, 5, -9, 2, -6};
__device__ int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};

KERNEL(stream) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) sum += in[spread(round)];
  out[thread()] = sum;
}

KERNEL(outer_product) {
  __shared__ float4 tile[block_threads * 2];
  for (int i = threadIdx.x; i < block_threads * 2; i += block_threads) {
    tile[i] = reinterpret_cast<const float4*>(in)[blockIdx.x % 4096 * 256 + i];
  }
  __syncthreads();
  float sums[4][8] = {};
  for (int k = 0; k < rounds * 8; ++k) {
    const float4 a = tile[(k + threadIdx.x / 8) % 256];
    const float4 b[2] = {tile[(k * 2 + threadIdx.x % 8) % 256], tile[(k + 77) % 256]};
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 8; ++j) sums[i][j] += (&a.x)[i] * (&b[j / 4].x)[j % 4];
    }
  }
  for (int j = 0; j < 8; ++j)
    out[thread() * 8 + j] = sums[0][j] * sums[1][j] + sums[2][j] * sums[3][j];
}

KERNEL(transcendental) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    const float x = in[spread(round)];
    sum += sinf(x * 1e6f) + expf(x) + logf(2 + x);
  }
  out[thread()] = sum;
}

KERNEL(float_division) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    sum += sqrtf(fabsf(in[spread(round)]) * 1e-38f) / (in[spread(round + 1)] * 1e-39f + 3e-39f);
  }
  out[thread()] = sum;
}

KERNEL(long_division) {
  uint64_t state = thread();
  for (int round = 0; round < rounds; ++round) {
    state = state * 6364136223846793005 + state / (bits(in, round) | 1);
  }
  out[thread()] = static_cast<float>(state % 1000003);
}

KERNEL(double_precision) {
  double sum = 1;
  for (int round = 0; round < rounds; ++round) sum = sqrt(sum + 2) / (in[spread(round)] + 2.5);
  out[thread()] = static_cast<float>(sum);
}

KERNEL(half_precision) {
  __half2 sum = __floats2half2_rn(0, 0);
  for (int round = 0; round < rounds; ++round) {
    const __half2 x = __floats2half2_rn(in[spread(round)], in[spread(round + 1)]);
    sum = __hmax2(__hfma2(__habs2(x), __lowhigh2highlow(x), sum), __hneg2(sum));
  }
  out[thread()] = __low2float(sum) - __high2float(sum);
}

KERNEL(jump_table) {
  float x = 1;
  for (int round = 0; round < rounds; ++round) {
    const float y = in[spread(round)];
    switch (static_cast<int>(y * 5 + 5)) {
      case 0:
        x = x * 0.5f + in[1];
        break;
      case 1:
        x = polynomial(y);
        break;
      case 2:
        x /= y + 3;
        break;
      case 3:
        x += in[7];
        break;
      case 4:
        x = __expf(-fabsf(x));
        break;
      case 5:
        x -= in[9] * y;
        break;
      case 6:
        x = in[11] + y;
        break;
      case 7:
        x *= in[12];
        break;
      case 8:
        x = in[32] * x + 1;
        break;
      case 9:
        x = sqrtf(fabsf(x));
        break;
    }
  }
  out[thread()] = x;
}

KERNEL(direct_calls) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) sum += nested(in[spread(round)]);
  out[thread()] = sum;
}

KERNEL(indirect_calls) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    sum += functions[(round + threadIdx.x / 16) % 2](in[spread(round)]);
  }
  out[thread()] = sum;
}

KERNEL(recursion) { out[thread()] = static_cast<float>(fibonacci(4 + bits(in, 0) % 5)); }

KERNEL(system_call) {
  const int printed = thread() == 5 ? printf("%.0s", "") : 0;
  out[thread()] = in[spread(rounds)] + static_cast<float>(printed);
}

KERNEL(tables) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    sum += weights[round % 8] * static_cast<float>(primes[bits(in, round) % 8]);
  }
  out[thread()] = sum;
}

KERNEL(local_sort) {
  float sorted[16];
  for (int i = 0; i < 16; ++i) {
    const float x = in[spread(i)];
    int place = i;
    for (; place > 0 && sorted[place - 1] > x; --place) sorted[place] = sorted[place - 1];
    sorted[place] = x;
  }
  out[thread()] = sorted[threadIdx.x % 16];
}

KERNEL(shuffles) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    float x = in[spread(round)];
    for (int distance = 16; distance > 0; distance /= 2) x += __shfl_xor_sync(~0U, x, distance);
    sum += x * static_cast<float>(__popc(__ballot_sync(~0U, in[spread(round)] > x)));
  }
  out[thread()] = sum;
}

KERNEL(histogram) {
  __shared__ unsigned counts[block_threads];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (int round = 0; round < rounds; ++round) atomicAdd(&counts[bits(in, round) >> 8 & 127], 1);
  __syncthreads();
  atomicAdd(reinterpret_cast<unsigned*>(out) + blockIdx.x % 64 * 128 + threadIdx.x,
            counts[threadIdx.x]);
}

#if __CUDA_ARCH__ >= 800
KERNEL(async_copy) {
  __shared__ float stages[2][block_threads];
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" ::"r"(
                     shared_address(&stages[round % 2][threadIdx.x])),
                 "l"(in + spread(round))
                 : "memory");
    __syncthreads();
    sum += stages[round % 2][threadIdx.x ^ 77];
  }
  out[thread()] = sum;
}
#endif

KERNEL(warp_mma) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) __half tile[2048];
  for (int i = 0; i < 16; ++i) tile[i * block_threads + threadIdx.x] = in[spread(i)];
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int round = 0; round < rounds * 4; ++round) {
    load_matrix_sync(a, tile + round % 8 * 256, 16);
    load_matrix_sync(b, tile + (round + threadIdx.x / 32) % 8 * 256, 16);
    mma_sync(sum, a, b, sum);
  }
  store_matrix_sync(out + thread() / 32 * 256, sum, 16, mem_row_major);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

KERNEL(warpgroup_mma) {
  __shared__ __align__(128) __half tile[2048];
  for (int i = 0; i < 16; ++i) tile[i * block_threads + threadIdx.x] = in[spread(i)];
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  const uint64_t a = (shared_address(tile) & 0x3ffff) >> 4 | 8 << 16 | uint64_t{16} << 32;
  float d[8] = {};
  for (int round = 0; round < rounds * 4; ++round) {
    asm volatile(
        "wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16"
        " {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 0;"
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]),
          "+f"(d[7])
        : "l"(a), "l"(a + 128 + round % 4 * 32)
        : "memory");
  }
  for (int j = 0; j < 8; ++j) out[thread() * 8 + j] = d[j];
}

KERNEL(tensor_copy) {
  __shared__ __align__(128) float box[1024];
  __shared__ uint64_t arrived;
  const uint32_t barrier = shared_address(&arrived);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
  }
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    __syncthreads();
    if (threadIdx.x == 0) {
      asm volatile(
          "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 4096;"
          "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%1], [%2, {%3, %4}], [%0];" ::"r"(barrier),
          "r"(shared_address(box)), "l"(map), "r"(round % 64 * 32), "r"(blockIdx.x % 64 * 32)
          : "memory");
    }
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        " @!done bra again; }" ::"r"(barrier),
        "r"(round % 2)
        : "memory");
    for (int i = 0; i < 8; ++i) sum += box[i * block_threads + threadIdx.x];
  }
  out[thread()] = sum;
}

extern "C" __global__ void __cluster_dims__(2)
    cluster_exchange(float* out, const float* in, int rounds, const void* map) {
  __shared__ float mine[block_threads];
  uint32_t theirs = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(theirs)
      : "r"(shared_address(mine + threadIdx.x)), "r"(~blockIdx.x & 1));
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    mine[threadIdx.x] = in[spread(round)];
    float x = 0;
    asm volatile(
        "barrier.cluster.arrive; barrier.cluster.wait; ld.shared::cluster.f32 %0, [%1];"
        "barrier.cluster.arrive; barrier.cluster.wait;"
        : "=f"(x)
        : "r"(theirs)
        : "memory");
    sum += x;
  }
  out[thread()] = sum;
}

#endif
