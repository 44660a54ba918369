// Ways to reach shared and global memory. nsight_compute.csv has what a GPU counted for each.
// Every kernel runs as 4 blocks of 128 threads, on two arrays of 64 Ki words.
#include <cuda_pipeline.h>

#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(uint32_t* out, const uint32_t* in)

namespace {

constexpr int threads = 128, shared_words = 8192;

__device__ int lane() { return threadIdx.x % 32; }
__device__ int warp() { return threadIdx.x / 32; }
__device__ int thread() { return blockIdx.x * threads + threadIdx.x; }

__device__ uint32_t scatter(uint32_t x) {
  x = (x + 1) * 0x9e3779b1;
  x = (x ^ x >> 15) * 0x85ebca6b;
  return x >> 12;
}

__device__ uint32_t sum(uint32_t x) { return x; }
__device__ uint32_t sum(uint2 x) { return x.x + x.y; }
__device__ uint32_t sum(uint4 x) { return x.x + x.y + x.z + x.w; }

// The block's shared memory, initialized without conflicts.
template <typename Element = uint32_t>
__device__ Element* filled() {
  __shared__ __align__(128) uint32_t words[shared_words];
  for (int i = threadIdx.x; i < shared_words; i += threads) words[i] = i;
  __syncthreads();
  return reinterpret_cast<Element*>(words);
}

// Each thread reads the elements index(0) to index(15).
template <typename Element, typename Index>
__device__ void gather(uint32_t* out, const Element* from, Index index) {
  uint32_t total = 0;
#pragma unroll 1
  for (int i = 0; i < 16; ++i) total += sum(from[index(i)]);
  out[thread()] = total;
}

// Each warp writes 16 times to its own quarter of shared memory.
template <typename Element, typename Index>
__device__ void spread(uint32_t* out, Element value, Index index) {
  constexpr int quarter = shared_words / sizeof(Element);
  Element* tile = filled<Element>();
#pragma unroll 1
  for (int i = 0; i < 16; ++i) tile[warp() * quarter + index(i) % quarter] = value;
  __syncthreads();
  out[thread()] = reinterpret_cast<uint32_t*>(tile)[threadIdx.x];
}

template <typename Row>
__device__ void load_matrices(uint32_t* out, Row row) {
  const uint4* tile = filled<uint4>();
  uint32_t total = 0;
#pragma unroll 1
  for (int i = 0; i < 16; ++i) {
    uint4 x;
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(tile + row(i)));
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                 : "r"(address));
    total += sum(x);
  }
  out[thread()] = total;
}

template <typename Element = uint4>
__device__ void copy_tile(uint32_t* out, const uint32_t* in, int to, int from) {
  Element* tile = filled<Element>();
  __pipeline_memcpy_async(tile + to, reinterpret_cast<const Element*>(in) + from, sizeof(Element));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  out[thread()] = reinterpret_cast<uint32_t*>(tile)[threadIdx.x];
}

template <typename Element>
__device__ void copy_async(uint32_t* out, const uint32_t* in, int to_stride, int from_stride) {
  copy_tile<Element>(out, in, threadIdx.x * to_stride, thread() * from_stride);
}

template <int Pitch>
__device__ void transpose(uint32_t* out, const uint32_t* in) {
  __shared__ uint32_t tile[32][Pitch];
  const int corner = blockIdx.x * 32;
  for (int row = warp(); row < 32; row += 4) tile[row][lane()] = in[row * 128 + corner + lane()];
  __syncthreads();
  for (int row = warp(); row < 32; row += 4) out[(corner + row) * 32 + lane()] = tile[lane()][row];
}

template <typename Index>
__device__ void add_in_shared(uint32_t* out, Index index) {
  uint32_t* bins = filled();
#pragma unroll 1
  for (int i = 0; i < 16; ++i) atomicAdd(bins + index(i), threadIdx.x);
  __syncthreads();
  out[thread()] = bins[threadIdx.x];
}

}  // namespace

KERNEL(transpose_plain) { transpose<32>(out, in); }
KERNEL(transpose_padded) { transpose<33>(out, in); }

KERNEL(load_4_strides) {
  gather(out, filled(), [](int i) { return lane() * (i + 1); });
}
KERNEL(load_4_scattered) {
  gather(out, filled(), [](int i) { return scatter(thread() * 16 + i) % 512; });
}
KERNEL(load_4_broadcasts) {
  gather(out, filled(), [](int i) { return (lane() >> i % 6) * 32; });
}
KERNEL(load_2_strides) {
  gather(out, filled<uint16_t>(), [](int i) { return lane() * (i + 1); });
}
KERNEL(load_8_strides) {
  gather(out, filled<uint2>(), [](int i) { return lane() * (i + 1); });
}
KERNEL(load_8_scattered) {
  gather(out, filled<uint2>(), [](int i) { return scatter(thread() * 16 + i) % 256; });
}
KERNEL(load_8_broadcasts) {
  gather(out, filled<uint2>(), [](int i) { return (lane() >> i % 6) * (i / 2 + 1); });
}
KERNEL(load_16_strides) {
  gather(out, filled<uint4>(), [](int i) { return lane() * (i + 1); });
}
KERNEL(load_16_scattered) {
  gather(out, filled<uint4>(), [](int i) { return scatter(thread() * 16 + i) % 128; });
}
KERNEL(load_16_broadcasts) {
  gather(out, filled<uint4>(), [](int i) { return (lane() >> i % 6) * (i / 2 + 1); });
}

KERNEL(store_4_strides) {
  spread(out, 1U, [](int i) { return lane() * (i + 1); });
}
KERNEL(store_8_strides) {
  spread(out, make_uint2(1, 2), [](int i) { return lane() * (i + 1); });
}
KERNEL(store_16_scattered) {
  spread(out, make_uint4(1, 2, 3, 4), [](int i) { return scatter(thread() * 16 + i); });
}

KERNEL(ldmatrix_strides) {
  load_matrices(out, [](int i) { return lane() * (i + 1); });
}
KERNEL(ldmatrix_swizzled) {
  load_matrices(out,
                [](int i) { return lane() % 16 * 8 + ((lane() / 16 + i * 2) % 8 ^ lane() % 8); });
}

KERNEL(copy_4_dense) { copy_async<uint32_t>(out, in, 1, 1); }
KERNEL(copy_4_spaced) { copy_async<uint32_t>(out, in, 4, 1); }
KERNEL(copy_16_dense) { copy_async<uint4>(out, in, 1, 1); }
KERNEL(copy_16_spaced) { copy_async<uint4>(out, in, 4, 1); }
KERNEL(copy_16_gathered) { copy_async<uint4>(out, in, 1, 3); }

KERNEL(atomic_shared_strides) {
  add_in_shared(out, [](int i) { return lane() * (i + 1); });
}
KERNEL(atomic_shared_histogram) {
  add_in_shared(out, [](int i) { return scatter(thread() * 16 + i) % 64; });
}
KERNEL(atomic_global_histogram) { atomicAdd(out + scatter(thread()) % 256, threadIdx.x); }
KERNEL(atomic_global_returning) {
  out[4096 + thread()] = atomicMax(out + thread() * 3, threadIdx.x);
}

KERNEL(global_4_strides) {
  gather(out, in, [](int i) { return thread() * (i + 1) + i; });
}
KERNEL(global_1_offsets) {
  gather(out, reinterpret_cast<const uint8_t*>(in), [](int i) { return thread() + i * 5; });
}
KERNEL(global_8_scattered) {
  gather(out, reinterpret_cast<const uint2*>(in),
         [](int i) { return scatter(thread() * 16 + i) % 256; });
}
KERNEL(global_16_broadcasts) {
  gather(out, reinterpret_cast<const uint4*>(in), [](int i) { return (thread() >> i % 6) + i; });
}
KERNEL(global_16_stores) {
  reinterpret_cast<uint4*>(out)[thread() * 3 / 2] = make_uint4(1, 2, 3, 4);
}

KERNEL(atomic_shared_counting) {
  uint32_t* bins = filled();
  atomicAdd(bins + scatter(thread()) % 24 * 4, 1);
  __syncthreads();
  out[thread()] = bins[threadIdx.x];
}
KERNEL(atomic_shared_8) {
  auto* bins = filled<unsigned long long>();
  out[thread()] = atomicExch(bins + scatter(thread()) % 48, 1ULL);
}
KERNEL(atomic_global_8) {
  atomicAdd(reinterpret_cast<unsigned long long*>(out) + scatter(thread()) % 40, threadIdx.x);
}
KERNEL(atomic_global_floats) {
  atomicAdd(reinterpret_cast<float*>(out) + thread() / 3 % 7 * 5, 1.0F);
}

KERNEL(copy_8_spaced) { copy_async<uint2>(out, in, 6, 1); }
KERNEL(copy_16_swizzled) {
  copy_tile(out, in, threadIdx.x ^ threadIdx.x / 8 % 8, thread() / 8 * 64 + lane() % 8);
}
KERNEL(copy_16_padded) {
  copy_tile(out, in, threadIdx.x / 4 * 5 + lane() % 4, thread() / 4 * 33 + lane() % 4);
}
KERNEL(copy_16_scattered) { copy_tile(out, in, threadIdx.x * 37 % 128, scatter(thread()) % 64); }
KERNEL(copy_16_broadcast) { copy_tile(out, in, threadIdx.x + 1, warp()); }

KERNEL(stmatrix_two) {
  uint4* tile = filled<uint4>();
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(tile + threadIdx.x * 6));
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %1};" ::"r"(address),
               "r"(lane())
               : "memory");
  __syncthreads();
  out[thread()] = sum(tile[threadIdx.x]);
}

KERNEL(generic_pointers) {
  const uint32_t* tile = filled();
  gather(out, lane() % 3 == in[0] ? in : tile, [](int i) { return lane() * (i + 1); });
}

KERNEL(divergent_16) {
  const uint4* tile = filled<uint4>();
  uint32_t total = 0;
#pragma unroll 1
  for (int i = 0; i < 16; ++i) {
    if (scatter(thread() * 16 + i) % 16 <= i) total += sum(tile[scatter(thread() + i) % 24]);
    __syncwarp();
  }
  out[thread()] = total;
}

// The textbook reduction with conflicts, in which ever fewer lanes take part.
KERNEL(divergent_reduction) {
  uint32_t* sums = filled();
  for (int step = 1; step < 2 * threads; step *= 2) {
    const int index = 2 * step * threadIdx.x;
    if (index < 2 * threads) sums[index] += sums[index + step];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

KERNEL(divergent_loop) {
  const uint2* pairs = filled<uint2>();
  uint32_t total = 0;
#pragma unroll 1
  for (uint32_t i = 0; i < scatter(thread()) % 16; ++i)
    total += sum(pairs[lane() * 2 + i]) + in[thread() * 2 + i];
  out[thread()] = total;
}
