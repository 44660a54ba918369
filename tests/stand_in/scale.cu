// The program whose kernel the tests of `compare` edit. The kernel updates its buffer in place,
// reaches it through another, and uses variables, so running it twice would show.
#include <cstdio>

__constant__ float gain;
__device__ int launches;

extern "C" __global__ void scale(float** values, float* sums) {
  float& value = (*values)[threadIdx.x];
  value = value * gain + 0.25F;
  sums[threadIdx.x] = value + 1.5F;
  if (threadIdx.x == 0) ++launches;
}

int main() {
  float *values, *sums, **pointer, host[64];
  for (int i = 0; i < 64; ++i) host[i] = i;
  cudaMalloc(&values, sizeof host);
  cudaMalloc(&sums, sizeof host);
  cudaMalloc(&pointer, sizeof values);
  cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemcpy(pointer, &values, sizeof values, cudaMemcpyHostToDevice);
  for (const float factor : {2.0F, 3.0F}) {
    cudaMemcpyToSymbol(gain, &factor, sizeof factor);
    scale<<<1, 64>>>(pointer, sums);
  }
  int count = 0;
  cudaMemcpy(host, sums, sizeof host, cudaMemcpyDeviceToHost);
  cudaMemcpyFromSymbol(&count, launches, sizeof count);
  std::printf("%g after %d launches\n", host[1], count);
}
