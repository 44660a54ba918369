// Adds up again the sums of an input gradient that its inserted zeros have spoiled.
//
// A row of sums is a patch of the input, and the rearranged filter has zeros where a tap does not
// reach one of its pixels. Zero times an Inf or a NaN of the output gradient is NaN. Such a value
// leaves no finite sum in its row, so a thread looks at a row's first sum, and with finite data
// that is all.

namespace {

// As in unfolding.py: the coordinate is origin + pixel * pixel_step + tap * tap_step.
struct Axis {
  int extent, origin, pixels, pixel_step, taps, tap_step;

  // Takes this axis's pixel off the end of a row's number.
  __device__ int take_start(long long& row) const {
    const int pixel = static_cast<int>(row % pixels);
    row /= pixels;
    return origin + pixel * pixel_step;
  }

  __device__ bool holds(int coordinate) const { return coordinate >= 0 && coordinate < extent; }
};

struct Arguments {
  float* sums;
  long long rows;
  int columns;
  const float* gradient;
  int filters;
  const float* weights;
  long long weights_pitch;
  int channels, patch, stride_w, stride_h, filter_w, filter_h;
  Axis w, h, d;
};

// Whether a tap of the patch's window is one of the filter's, for the patch's pixel `phase`.
__device__ bool is_in_filter(int tap, int phase, int patch, int stride, int filter) {
  const long long position = phase + static_cast<long long>(tap - (patch - 1)) * stride;
  return position >= 0 && position < filter;
}

}  // namespace

__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Axis &w = a.w, &h = a.h, &d = a.d;
  long long row = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= a.rows) return;
  float* sums = a.sums + row * a.columns;
  if (isfinite(sums[0])) return;

  const int start_w = w.take_start(row), start_h = h.take_start(row), start_d = d.take_start(row);
  const long long image = row;

  for (int column = 0; column < a.columns; ++column) {
    if (!isnan(sums[column])) continue;
    const int phase = column / a.channels;
    const int phase_w = phase % (a.patch * a.stride_w), phase_h = phase / (a.patch * a.stride_w);
    float sum = 0;
    for (int tap = 0; tap < d.taps * h.taps * w.taps && !isnan(sum); ++tap) {
      const int tap_w = tap % w.taps, tap_h = tap / w.taps % h.taps, tap_d = tap / w.taps / h.taps;
      const int x = start_w + tap_w * w.tap_step, y = start_h + tap_h * h.tap_step,
                z = start_d + tap_d * d.tap_step;
      if (!w.holds(x) || !h.holds(y) || !d.holds(z)) continue;
      if (!is_in_filter(tap_w, phase_w, a.patch, a.stride_w, a.filter_w)) continue;
      if (!is_in_filter(tap_h, phase_h, a.patch, a.stride_h, a.filter_h)) continue;
      const long long pixel = ((image * d.extent + z) * h.extent + y) * w.extent + x;
      const long long first = static_cast<long long>(tap) * a.filters;
#pragma unroll 1
      for (int filter = 0; filter < a.filters; ++filter) {
        const float weight = a.weights[(first + filter) * a.weights_pitch + column];
        sum = fmaf(a.gradient[pixel * a.filters + filter], weight, sum);
      }
    }
    sums[column] = sum;
  }
}
