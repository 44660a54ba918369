// CUB's scan, in which each block waits for those before it.
#include <cstdio>
#include <cub/device/device_scan.cuh>

int main() {
  constexpr int count = 200'000;
  int* values = nullptr;
  cudaMallocManaged(&values, count * sizeof(int));
  for (int i = 0; i < count; ++i) values[i] = 1;
  void* workspace = nullptr;
  size_t bytes = 0;
  cub::DeviceScan::ExclusiveSum(workspace, bytes, values, count);
  cudaMalloc(&workspace, bytes);
  cub::DeviceScan::ExclusiveSum(workspace, bytes, values, count);
  cudaDeviceSynchronize();
  int right = 0;
  for (int i = 0; i < count; ++i) right += values[i] == i;
  std::printf("%d are right\n", right);
}
