// A block takes one row. KERNEL and ELEMENT are macros, which family.py sets for each variant.
#include <cstdint>

#include "common/elements.cuh"

__global__ void KERNEL(const ELEMENT* x, int64_t x_stride, const ELEMENT* bias, ELEMENT* y,
                       int64_t y_stride, int64_t columns, float scale) {
  x += blockIdx.x * x_stride;
  y += blockIdx.x * y_stride;
  for (int64_t column = threadIdx.x; column < columns; column += blockDim.x) {
    y[column] = kit::narrow<ELEMENT>(scale * kit::widen(x[column]) + kit::widen(bias[column]));
  }
}
