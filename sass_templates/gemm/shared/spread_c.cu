// Repeats each value of a C that is one column, or one number, along a dense row of the workspace.
#include <cstdint>

template <class Bits>
__device__ void fill_row(void* row, int64_t n, const void* c, int64_t offset) {
  const Bits value = static_cast<const Bits*>(c)[offset];
  for (int64_t column = threadIdx.x; column < n; column += blockDim.x) {
    static_cast<Bits*>(row)[column] = value;
  }
}

// There are `rows` in all, and `height` in each matrix. C is null where beta is 0.
__global__ void KERNEL(const void* c, char* spread, int64_t rows, int64_t height, int64_t n,
                       int64_t ldc, int64_t stride_c, unsigned element_bytes) {
  for (int64_t row = blockIdx.x; row < rows && c != nullptr; row += gridDim.x) {
    const int64_t offset = row / height * stride_c + row % height * ldc;
    char* to = spread + row * n * element_bytes;
    element_bytes == 2 ? fill_row<uint16_t>(to, n, c, offset)
                       : fill_row<uint32_t>(to, n, c, offset);
  }
}
