// Instructions that the toolkit's libraries have few of.

// With more reductions in flight than scoreboards, ptxas relies on their order.
extern "C" __global__ void reductions(unsigned* bounds) {
  const unsigned value = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    atomicMin(&bounds[i], value + i);
    atomicMax(&bounds[8 + i], value ^ i);
  }
}

extern "C" __global__ void clocks(unsigned* total, int rounds) {
  unsigned cycles = 0;
  for (int round = 0; round < rounds; ++round) {
    const unsigned start = clock();
    __syncthreads();
    cycles += clock() - start;
  }
  *total = cycles;
}

extern "C" __global__ void products(const uint4* factors, int4* sums, int rounds) {
  __shared__ uint4 staged[256];
  staged[threadIdx.x] = factors[threadIdx.x];
  __syncthreads();
  int4 sum[4] = {};
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int step = 0; step < 8; ++step) {
      const uint4 factor = staged[(threadIdx.x + round + 32 * step) % 256];
#pragma unroll
      for (int4& each : sum) {
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};"
            : "+r"(each.x), "+r"(each.y), "+r"(each.z), "+r"(each.w)
            : "r"(factor.x), "r"(factor.y), "r"((&each - sum) % 2 ? factor.z : factor.w));
      }
    }
  }
  for (int i = 0; i < 4; ++i) sums[4 * threadIdx.x + i] = sum[i];
}
