// The forward pass or the input gradient of an f32 layer whose groups are too small to fill a tile.
//
// A thread sums 4 channels of one group, for 4 pixels of the result. 2^across neighbouring threads
// lie along the channels, and the rest along the pixels. Shared memory holds the weights of the
// block's channels, as [tap][summed channel][thread across][4].
//
// A tap that meets no pixel is left out, rather than multiplied by 0: it may be infinite.
#include "common/activation.cuh"
#include "common/divisor.cuh"
#include "common/packet.cuh"

namespace {

constexpr int threads = THREADS;
constexpr int pixels = PIXELS;
constexpr int width = WIDTH;  // How many of the summed channels one load takes.

using Quad = kit::Packet<float, 4>;
using Divisor = kit::Divisor<uint32_t>;

// Result pixel x meets tap t at (x * scale + origin + t * step) / divisor in the source, if whole.
struct Axis {
  Divisor results;
  int sources, taps, scale, origin, step;
  Divisor divisor;

  __device__ int take_start(uint32_t& pixel) const {
    return static_cast<int>(results.take_from(pixel)) * scale + origin;
  }

  // Appends the coordinate to the number of a source pixel.
  __device__ bool meets(int start, int tap, uint32_t& pixel) const {
    auto position = static_cast<uint32_t>(start + tap * step);
    bool is_whole = true;
    if (TRANSPOSED && divisor.value > 1) {
      const bool is_ahead = static_cast<int>(position) >= 0;
      is_whole = is_ahead & (divisor.take_from(position) == 0);
    }
    pixel = pixel * sources + position;
    return is_whole & (position < static_cast<uint32_t>(sources));
  }
};

struct Epilogue {
  float* result;
  const float *addend, *bias, *alpha_pointer, *beta_pointer;
  float alpha, beta;
  unsigned activation;
};

// The pixels of an image are evenly spaced in every layout, so one stride serves w, h and d.
struct Strides {
  int64_t image, channel, pixel;
};

struct Filter {
  const float* data;
  int64_t group, channel, summed, tap;  // Strides.
};

struct Arguments {
  Epilogue epilogue;
  const float* source;  // The input or the output gradient.
  Strides source_strides, result_strides;
  Filter filter;
  unsigned across, groups, summed, channels, result_pixels;
  Axis w, h, d;
};

struct Window {
  int w, h, d;
  uint32_t image;
};

}  // namespace

__global__ __launch_bounds__(threads, 2) void KERNEL(KERNEL_PARAMETERS) {
  Arguments arguments = KERNEL_ARGUMENTS;
  auto& [epilogue, source, source_strides, result_strides, filter, across, groups, summed, channels,
         result_pixels, w, h, d] = arguments;
  const unsigned slot = threadIdx.x & ((1 << across) - 1), row = threadIdx.x >> across;
  const unsigned rows = threads >> across, group_quads = (channels + 3) / 4;
  const unsigned quad = (blockIdx.y << across) + slot;
  const unsigned group = quad / group_quads, first_channel = quad % group_quads * 4;
  const unsigned count = group < groups ? min(channels - first_channel, 4U) : 0;

  extern __shared__ float4 shared[];
  filter.data += group * filter.group + first_channel * filter.channel;
  for (unsigned term = row; term < d.taps * h.taps * w.taps * summed; term += rows) {
    const float* first = filter.data + term / summed * filter.tap + term % summed * filter.summed;
    Quad weights;
    for (int i = 0; i < 4; ++i) weights[i] = i < count ? first[i * filter.channel] : 0;
    shared[(term << across) + slot] = kit::bit_cast<float4>(weights);
  }
  __syncthreads();
  const unsigned first_pixel = blockIdx.x * rows * pixels + row;
  if (count == 0 || first_pixel >= result_pixels) return;

  Window windows[pixels];
  for (int p = 0; p < pixels; ++p) {
    uint32_t rest = min(first_pixel + p * rows, result_pixels - 1);
    windows[p] = {w.take_start(rest), h.take_start(rest), d.take_start(rest), rest};
  }
  source += group * summed * source_strides.channel;
  const float4* next_weights = shared + slot;
  Quad sums[pixels]{};
  for (int tap_d = 0; tap_d < d.taps; ++tap_d) {
    for (int tap_h = 0; tap_h < h.taps; ++tap_h) {
#pragma unroll 1
      for (int tap_w = 0; tap_w < w.taps; ++tap_w) {
        const float* seen[pixels];
        bool meets[pixels];
        for (int p = 0; p < pixels; ++p) {
          uint32_t pixel = 0;
          meets[p] = d.meets(windows[p].d, tap_d, pixel) & h.meets(windows[p].h, tap_h, pixel) &
                     w.meets(windows[p].w, tap_w, pixel);
          seen[p] = source + windows[p].image * source_strides.image + pixel * source_strides.pixel;
        }
#pragma unroll 1
        for (unsigned term = 0; term < summed; term += width) {
          kit::Packet<float, width> values[pixels];
          for (int p = 0; p < pixels; ++p) {
            values[p] = kit::load<width>(seen[p] + term * source_strides.channel, meets[p]);
          }
          for (int j = 0; j < width; ++j, next_weights += 1 << across) {
            const auto weights = kit::bit_cast<Quad>(*next_weights);
            for (int p = 0; p < pixels; ++p) {
              for (int i = 0; i < 4; ++i) {
                if (meets[p]) sums[p][i] = fmaf(values[p][j], weights[i], sums[p][i]);
              }
            }
          }
        }
      }
    }
  }

  auto [result, addend, bias, alpha_pointer, beta_pointer, alpha, beta, activation] = epilogue;
  if (alpha_pointer != nullptr) alpha = *alpha_pointer;
  if (beta_pointer != nullptr) beta = *beta_pointer;
  const unsigned channel = group * channels + first_channel;
  const unsigned image_pixels = w.results.value * h.results.value * d.results.value;
#pragma unroll
  for (int p = 0; p < pixels; ++p) {
    const unsigned pixel = first_pixel + p * rows, image = windows[p].image;
    if (pixel >= result_pixels) break;
    const int64_t at = image * result_strides.image +
                       (pixel - image * image_pixels) * result_strides.pixel +
                       channel * result_strides.channel;
    for (int i = 0; i < 4; ++i) {
      if (i >= count) continue;
      float value = alpha * sums[p][i];
      if (beta != 0) value = fmaf(beta, addend[at + i * result_strides.channel], value);
      if (bias != nullptr) value += bias[channel + i];
      sums[p][i] = kit::activate(value, activation);
      if (width == 1) result[at + i * result_strides.channel] = sums[p][i];
    }
    if (width == 4) kit::store(result + at, sums[p]);
  }
}
