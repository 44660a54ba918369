// The filter gradient. A block takes 9 taps of some filters, and one part of the output's pixels.
//
// 2^across threads lie along the filters, with 1 or 4 each, and the rest along the pixels. Their
// sums are added by shuffles, and then through shared memory, in order.
#include "common/async_copy.cuh"
#include "common/divisor.cuh"
#include "conv/shared/epilogue.cuh"

namespace {

constexpr int threads = THREADS, warps = threads / 32, channels = CHANNELS;
constexpr int taps = BLOCK_TAPS, most_across = MOST_ACROSS;

using Divisor = kit::Divisor<uint32_t>;
using Values = kit::Packet<float, channels>;

struct Axis {
  __device__ uint32_t take_start(uint32_t& pixel) const {
    return outputs.take_from(pixel) * stride - pad;
  }
  __device__ uint32_t take_offset(uint32_t& tap) const { return taps.take_from(tap) * dilation; }

  Divisor outputs, taps;
  uint32_t size, stride, dilation, pad;
};

// The pixels of an image are evenly spaced in every layout. These count bytes.
struct Tensor {
  const char* data;
  int64_t image, channel;
  uint32_t pixel;
};

struct Arguments {
  conv::PartialSums partial_sums;
  Tensor input, gradient;
  int64_t filter_stride, tap_stride;
  uint32_t type, across, filters, sharers, all_taps, pixels, part_pixels;
  Divisor tap_blocks;
  Divisor first_images;  // The batch, if it is the fastest digit of a pixel's number.
  Axis w, h, d;
};

// A place in an image, or a move within it. Places before the image wrap round.
struct alignas(16) Place {
  uint32_t w, h, d, pixel;
};

__device__ Place place_at(const Arguments& a, uint32_t w, uint32_t h, uint32_t d) {
  return {w, h, d, (d * a.h.size + h) * a.w.size + w};
}

template <class T>
__device__ void add_pixel(const Arguments& a, const char* input, const char* gradients,
                          uint32_t index, const Place* moves, Values* sums) {
  uint32_t image = a.first_images.take_from(index);
  const uint32_t number = index;
  const uint32_t w = a.w.take_start(index), h = a.h.take_start(index), d = a.d.take_start(index);
  const Place corner = place_at(a, w, h, d);
  const uint32_t pixel = number - index * a.w.outputs.value * a.h.outputs.value * a.d.outputs.value;
  image += index;
  input = kit::fresh(input + image * a.input.image);
  const auto load = [](const char* first, uint64_t pixel, uint32_t bytes, bool is_wanted) {
    return conv::load_if<channels>(reinterpret_cast<const T*>(first + pixel * bytes), is_wanted);
  };
  const Values gradient =
      kit::widen(load(gradients + image * a.gradient.image, pixel, a.gradient.pixel, true));
  const uint32_t pixel_bytes = kit::fresh(a.input.pixel);  // Or it is widened to 64 bits.
  kit::Packet<T, channels> seen[taps];
#pragma unroll
  for (int tap = 0; tap < taps; ++tap) {
    const Place move = moves[tap];
    const bool is_inside =
        (w + move.w < a.w.size) & (h + move.h < a.h.size) & (d + move.d < a.d.size);
    seen[tap] = load(input, corner.pixel + move.pixel, pixel_bytes, is_inside);
  }
#pragma unroll
  for (int tap = 0; tap < taps; ++tap) {
    for (int i = 0; i < channels; ++i) {
      sums[tap][i] = fmaf(kit::widen(seen[tap][i]), gradient[i], sums[tap][i]);
    }
  }
}

}  // namespace

__global__ __launch_bounds__(threads, 2) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  __shared__ Place moves[taps];
  __shared__ float of_warps[warps][taps][most_across * channels];
  const auto [filter_block, tap_block] = a.tap_blocks.divide(blockIdx.x);
  const uint32_t first_tap = tap_block * taps, first_filter = filter_block * channels << a.across;
  if (threadIdx.x < taps) {
    uint32_t tap = first_tap + threadIdx.x;
    const uint32_t w = a.w.take_offset(tap), h = a.h.take_offset(tap), d = a.d.take_offset(tap);
    // A tap that does not exist lies outside every image.
    moves[threadIdx.x] = place_at(a, w, h, tap == 0 ? d : 1U << 31);
  }
  __syncthreads();

  const uint32_t slot = threadIdx.x & ((1 << a.across) - 1),
                 filter = first_filter + slot * channels;
  const char* input =
      a.input.data + (channels == 1 ? filter / a.sharers : filter) * a.input.channel;
  const char* gradients = a.gradient.data + filter * a.gradient.channel;
  const uint32_t first = blockIdx.y * a.part_pixels;
  const uint32_t end = filter < a.filters ? min(first + a.part_pixels, a.pixels) : 0;
  Values sums[taps]{};
  conv::with_type(a.type, [&]<class T>(T) {
#pragma unroll 1
    for (uint32_t at = first + (threadIdx.x >> a.across); at < end; at += threads >> a.across) {
      add_pixel<T>(a, input, gradients, at, moves, sums);
    }
  });

#pragma unroll 1
  for (int distance = 1 << a.across; distance < 32; distance *= 2) {
#pragma unroll
    for (Values& values : sums) {
      for (float& sum : values.elements) sum += __shfl_xor_sync(~0U, sum, distance);
    }
  }
  if (threadIdx.x % 32 == slot) {
#pragma unroll
    for (int tap = 0; tap < taps; ++tap) {
      for (int i = 0; i < channels; ++i) {
        of_warps[threadIdx.x / 32][tap][slot * channels + i] = sums[tap][i];
      }
    }
  }
  __syncthreads();
#pragma unroll 1
  for (uint32_t cell = threadIdx.x; cell < taps * channels << a.across; cell += threads) {
    const uint32_t which = cell / taps, tap = cell % taps;
    if (first_filter + which >= a.filters || first_tap + tap >= a.all_taps) continue;
    float sum = 0;
    for (const auto& of_warp : of_warps) sum += of_warp[tap][which];
    a.partial_sums.store(
        blockIdx.y, (first_filter + which) * a.filter_stride + (first_tap + tap) * a.tap_stride,
        sum);
  }
}
