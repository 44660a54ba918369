// Calls through pointers, which one kernel takes and another uses. The last launch is a mistake.
#include <cstdio>

using Function = float (*)(const float*);
__constant__ float factor = 4;
__device__ Function functions[2];

__device__ __noinline__ float scale(const float* value) {
  return *value * factor;  // The test names this line.
}

__device__ __noinline__ float halve(const float* value) {
  if (*value == 1) printf("halving %g\n", *value);
  return *value / (factor - 2);
}

__global__ void choose() {
  functions[0] = scale;
  functions[1] = halve;
}

__global__ void apply(float* values) {
  values[threadIdx.x] = functions[threadIdx.x % 2](values + threadIdx.x);
}

int main() {
  float* values = nullptr;
  cudaMallocManaged(&values, 4 * sizeof(float));
  for (int i = 0; i < 4; ++i) values[i] = i;
  choose<<<1, 1>>>();
  apply<<<1, 4>>>(values);
  cudaDeviceSynchronize();
  std::printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  apply<<<1, 5>>>(values);
}
