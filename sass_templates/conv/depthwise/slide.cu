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

// A tap, and the source that it meets. Sources before the first wrap round.
struct Meeting {
  uint32_t tap, source;
};

// Result x meets tap t at (x * scale + start - t * dilation) / divisor - lead in the source, if
// that is whole. The lead keeps what is divided from being negative. The forward pass divides by 1.
struct Axis {
  __device__ Meeting first(uint32_t x) const {
    Meeting at{0, x * scale + start};
    if (divisor.value > 1) {
#pragma unroll 1
      while (at.tap < taps && divisor.divide(at.source).remainder != 0) {
        at = {at.tap + 1, at.source - dilation};
      }
      divisor.take_from(at.source);
    }
    return {at.tap, at.source - lead};
  }

  __device__ Meeting next(Meeting at) const { return {at.tap + period, at.source + step}; }

  Divisor places;  // Of the threads.
  uint32_t sources, taps, scale, start, dilation, lead;
  Divisor divisor;
  uint32_t period;
  int step;
};

struct Strides {
  int64_t n, c, d, h, w;
};

struct Filter {
  const char* data;
  int64_t bytes, tap_bytes;  // From one filter to the next, and from one tap.
};

struct Arguments {
  conv::Epilogue epilogue;
  const char* source;
  Strides source_bytes, result_strides;
  Filter filter;
  uint32_t pixel_bytes, type, across, count;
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
    weight = kit::widen(reinterpret_cast<const T*>(a.filter.data)[index]);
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

// Adds the terms of one row of the filter. `weights` is its first tap, and `apart` the bytes to the
// next: in shared memory with 4 channels, and otherwise in the filter itself.
__device__ void add_row(const Arguments& a, const char* row, Meeting first, const char* weights,
                        int64_t apart, Values* sums) {
  weights += first.tap * apart;
  conv::with_type(a.type, [&]<class T>(T) {
    using Weight = std::conditional_t<channels == 4, float, T>;
#pragma unroll 1
    for (Meeting at = first; at.tap < a.w.taps; at = a.w.next(at), weights += a.w.period * apart) {
      const auto weight = kit::load<channels>(reinterpret_cast<const Weight*>(weights));
      const uint32_t pixel_bytes = kit::fresh(a.pixel_bytes);  // Or it is widened to 64 bits.
      kit::Packet<T, channels> seen[pixels];
      for (int p = 0; p < pixels; ++p) {
        const uint32_t x = at.source + p * a.source_spacing;
        const auto* from = reinterpret_cast<const T*>(row + uint64_t{x} * pixel_bytes);
        seen[p] = conv::load_if<channels>(from, x < a.w.sources);
      }
      for (int p = 0; p < pixels; ++p) {
        for (int i = 0; i < channels; ++i) {
          sums[p][i] = fmaf(kit::widen(seen[p][i]), kit::widen(weight[i]), sums[p][i]);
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

  const Meeting first_w = a.w.first(x), first_h = a.h.first(y), first_d = a.d.first(z);
  Values sums[pixels]{};
  const uint32_t terms = channels == 1 ? a.terms : 1;
  for (uint32_t term = 0; term < terms; ++term) {
    const uint32_t filter = channel * terms + term;
    const uint32_t source_channel = channels == 1 ? a.sharers.divide(filter).quotient : channel;
    const char* volume = a.source + image * a.source_bytes.n + source_channel * a.source_bytes.c;
    const char* weights = channels == 4 ? reinterpret_cast<const char*>(filters + 4 * slot)
                                        : a.filter.data + filter * a.filter.bytes;
    const int64_t apart = channels == 4 ? 16 << a.across : a.filter.tap_bytes;
#pragma unroll 1
    for (Meeting plane = first_d; plane.tap < a.d.taps; plane = a.d.next(plane)) {
      if (plane.source >= a.d.sources) continue;
#pragma unroll 1
      for (Meeting row = first_h; row.tap < a.h.taps; row = a.h.next(row)) {
        if (row.source >= a.h.sources) continue;
        const int64_t offset = plane.source * a.source_bytes.d + row.source * a.source_bytes.h;
        const uint32_t first_tap = (plane.tap * a.h.taps + row.tap) * a.w.taps;
        add_row(a, kit::fresh(volume + offset), first_w, weights + first_tap * apart, apart, sums);
      }
    }
  }
  const auto& [n, c, d, h, w] = a.result_strides;
  store(a, image * n + channel * c + z * d + y * h + x * w, channel, x, sums);
}
