// Small, but with a jump table, a call, a table of functions and relocations.
__device__ __noinline__ float twice(float x) { return x + x; }
__device__ float (*table[1])(float) = {twice};

extern "C" __global__ void seed(float* x, int n) {
  float value = x[threadIdx.x];
  switch (n) {
    case 0:
      value += x[1];
      break;
    case 1:
      value = twice(value);
      break;
    case 2:
      value = table[n - blockIdx.x](value);
      break;
    case 3:
      value = __shfl_xor_sync(~0U, value, 1);
      break;
    case 4:
      value *= x[5];
      break;
  }
  x[threadIdx.x] = value;
}
