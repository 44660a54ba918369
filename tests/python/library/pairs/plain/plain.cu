extern "C" __global__ void KERNEL(long columns, long sign, float factor, const float* x,
                                  long x_stride, const float* other, float* y, long y_stride,
                                  float* flipped) {
  const long row = blockIdx.x;
  for (long column = threadIdx.x; column < columns; column += blockDim.x) {
    const float value =
        (sign ? -factor : factor) * (x[row * x_stride + column] + other[2 * column]);
    y[row * y_stride + column] = value;
    if (flipped != nullptr) flipped[column * gridDim.x + row] = value;
  }
}
