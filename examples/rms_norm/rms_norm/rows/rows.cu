#include "common/packet.cuh"
#include "common/reduce.cuh"

// A block takes one row, and reads it twice: the second time from the cache.
template <class T, int width>
__global__ void normalize(long columns, float epsilon, const T* gain, const T* x, long x_stride,
                          const T* residual, long residual_stride, T* y, long y_stride, T* sum,
                          long sum_stride) {
  const long row = blockIdx.x, first = threadIdx.x * width, step = blockDim.x * width;
  const auto add = [&](long column) {
    auto values = kit::widen(kit::load<width>(x + row * x_stride + column));
    const auto others = kit::widen(kit::load<width>(residual + row * residual_stride + column));
    for (int i = 0; i < width; ++i) values[i] += others[i];
    return values;
  };
  float squares = 0;
  for (long column = first; column < columns; column += step) {
    const auto values = add(column);
    for (int i = 0; i < width; ++i) squares += values[i] * values[i];
  }
  const float scale = rsqrtf(kit::block_sum(squares) / columns + epsilon);
  for (long column = first; column < columns; column += step) {
    auto values = add(column);
    kit::store(sum + row * sum_stride + column, kit::narrow<T>(values));
    const auto gains = kit::widen(kit::load<width>(gain + column));
    for (int i = 0; i < width; ++i) values[i] *= scale * gains[i];
    kit::store(y + row * y_stride + column, kit::narrow<T>(values));
  }
}
