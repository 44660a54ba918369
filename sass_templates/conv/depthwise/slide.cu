// The forward pass or the input gradient. A thread slides the filter over 4 pixels of a row of the
// result, `spacing` apart, for 1 or 4 channels.
//
// With 4 channels, 2^across threads share the pixels, and shared memory holds their filters as f32,
// [tap][thread across][4]. With 1, neighbours mostly have the same filter, and read it where it is.
#include "common/async_copy.cuh"
#include "common/divisor.cuh"
#include "conv/shared/epilogue.cuh"

namespace {

constexpr int threads = THREADS, channels = CHANNELS, pixels = 4;

using Divisor = kit::Divisor<uint32_t>;
using Values = kit::Packet<float, channels>;

// Result x meets tap t at (x * scale + start + t * step) / divisor - lead in the source, if that is
// whole. The lead keeps what is divided from being negative.
struct Axis {
  __device__ bool meets(uint32_t dividend, uint32_t& source) const {
    if (divisor.value != 1 && divisor.take_from(dividend) != 0) return false;
    source = dividend - lead;
    return true;
  }

  Divisor places;  // Of the threads.
  uint32_t sources, taps, scale, start;
  int step;
  uint32_t lead;
  Divisor divisor;
};

struct Strides {
  int64_t n, c, d, h, w;
};

struct Filter {
  const void* data;
  int64_t stride, tap_stride;
};

struct Arguments {
  conv::Epilogue epilogue;
  const char* source;
  Strides source_bytes, result_strides;
  Filter filter;
  uint32_t type, across, count;
  // The threads are in the order of the result. These are the digits before and after the pixel.
  Divisor first_channels, first_images, last_channels;
  Axis w, h, d;
  uint32_t result_channels, result_width, spacing, source_spacing;
  uint32_t terms;   // The source's channels that add up to one of the result,
  Divisor sharers;  // or the result's channels that read the same one of the source.
};

__device__ float weight_at(const Arguments& a, int64_t index) {
  float weight;
  conv::with_type(a.type, [&]<class T>(T) {
    weight = kit::widen(static_cast<const T*>(a.filter.data)[index]);
  });
  return weight;
}

__device__ void stage_filters(const Arguments& a, float* to) {
  const uint32_t count = 4 << a.across, first = blockIdx.y * count;
  const uint32_t taps = a.w.taps * a.h.taps * a.d.taps;
  const uint32_t elements = min(count, a.result_channels - first) * taps;
#pragma unroll 1
  for (uint32_t at = threadIdx.x; at < elements; at += threads) {
    to[at % taps * count + at / taps] = weight_at(a, int64_t{first} * taps + at);
  }
  __syncthreads();
}

// Adds the terms of one row of the filter, whose weights `weights_of(tap)` gives.
template <class WeightsOf>
__device__ void add_row(const Arguments& a, const char* row, uint32_t dividend, Values* sums,
                        WeightsOf weights_of) {
  const auto pixel_bytes = static_cast<uint32_t>(a.source_bytes.w);
  conv::with_type(a.type, [&]<class T>(T) {
#pragma unroll 1
    for (uint32_t tap = 0; tap < a.w.taps; ++tap, dividend += a.w.step) {
      uint32_t first;
      if (!a.w.meets(dividend, first)) continue;
      const Values weights = weights_of(T{}, tap);
      kit::Packet<T, channels> seen[pixels];
      for (int p = 0; p < pixels; ++p) {
        const uint32_t x = first + p * a.source_spacing;
        const auto* from = reinterpret_cast<const T*>(row + uint64_t{x} * pixel_bytes);
        seen[p] = conv::load_if<channels>(from, x < a.w.sources);
      }
      for (int p = 0; p < pixels; ++p) {
        for (int i = 0; i < channels; ++i) {
          sums[p][i] = fmaf(kit::widen(seen[p][i]), weights[i], sums[p][i]);
        }
      }
    }
  });
}

__device__ void store(const Arguments& a, int64_t at, uint32_t channel, uint32_t x, Values* sums) {
  const conv::Epilogue& epilogue = a.epilogue;
  for (int i = 0; i < channels; ++i) {
    const conv::Scaling scaling = epilogue.scaling(channel + i);
    for (int p = 0; p < pixels; ++p) sums[p][i] = scaling(sums[p][i]);
  }
  const int64_t apart = a.spacing * a.result_strides.w;
  if (epilogue.only_scales()) {
    conv::with_type(epilogue.type_result, [&]<class T>(T) {
      for (int p = 0; p < pixels; ++p) {
        epilogue.store<T>(at + p * apart, sums[p], x + p * a.spacing < a.result_width);
      }
    });
    return;
  }
#pragma unroll 1
  for (; x < a.result_width; x += a.spacing, at += apart) {
    epilogue.finish(at, sums[0]);
    for (int p = 1; p < pixels; ++p) sums[p - 1] = sums[p];
  }
}

}  // namespace

__global__ __launch_bounds__(threads, 4) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  extern __shared__ __align__(16) float filters[];
  uint32_t index = blockIdx.x * threads + threadIdx.x, slot = 0, channel = 0, image = 0;
  if constexpr (channels == 4) {
    stage_filters(a, filters);
    slot = index & ((1 << a.across) - 1);
    channel = 4 * ((blockIdx.y << a.across) + slot);
    index >>= a.across;
  }
  if (index >= a.count || channel >= a.result_channels) return;
  if constexpr (channels == 1) {
    channel = a.first_channels.take_from(index);
    image = a.first_images.take_from(index);
  }
  const uint32_t x = a.w.places.take_from(index), y = a.h.places.take_from(index);
  const uint32_t z = a.d.places.take_from(index);
  if constexpr (channels == 1) channel += a.last_channels.take_from(index);
  image += index;

  Values sums[pixels]{};
  const uint32_t terms = channels == 1 ? a.terms : 1;
  for (uint32_t term = 0; term < terms; ++term) {
    const uint32_t filter = channel * terms + term;
    const uint32_t source_channel = channels == 1 ? a.sharers.divide(filter).quotient : channel;
    const char* volume = a.source + image * a.source_bytes.n + source_channel * a.source_bytes.c;
#pragma unroll 1
    for (uint32_t tap_d = 0; tap_d < a.d.taps; ++tap_d) {
      uint32_t plane, row;
      if (!a.d.meets(z * a.d.scale + a.d.start + tap_d * a.d.step, plane)) continue;
      if (plane >= a.d.sources) continue;
#pragma unroll 1
      for (uint32_t tap_h = 0; tap_h < a.h.taps; ++tap_h) {
        if (!a.h.meets(y * a.h.scale + a.h.start + tap_h * a.h.step, row)) continue;
        if (row >= a.h.sources) continue;
        const uint32_t first_tap = (tap_d * a.h.taps + tap_h) * a.w.taps;
        const auto weights_of = [&]<class T>(T, uint32_t tap) {
          if constexpr (channels == 4) {
            return kit::load<channels>(filters + 4 * (((first_tap + tap) << a.across) + slot));
          } else {
            const T* first = static_cast<const T*>(a.filter.data) + filter * a.filter.stride;
            return kit::widen(kit::load<channels>(first + (first_tap + tap) * a.filter.tap_stride));
          }
        };
        add_row(a, kit::fresh(volume + plane * a.source_bytes.d + row * a.source_bytes.h),
                x * a.w.scale + a.w.start, sums, weights_of);
      }
    }
  }
  const auto& [n, c, d, h, w] = a.result_strides;
  store(a, image * n + channel * c + z * d + y * h + x * w, channel, x, sums);
}
