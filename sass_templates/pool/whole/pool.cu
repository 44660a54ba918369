// Global pooling, whose one window is the whole image, or its gradient, where a pixel's channels or
// batch are contiguous.
//
// Along x, each thread takes one packet of every pixel. Along y, the threads of a block share the
// pixels out in runs, and their parts meet in 16 KiB of shared memory at most.
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "pool/shared/modes.cuh"

using Element = ELEMENT;
constexpr int lanes = kit::Packet<Element>::size;
using Sums = kit::Packet<float, lanes>;

__shared__ uint4 meeting[THREADS * sizeof(pool::Max<float, lanes>) / sizeof(uint4)];

// A thread's run of pixels.
struct Run {
  __device__ uint64_t offset(uint32_t pixel) const {
    return uint64_t{origin + pixel * depth} * lanes;
  }

  // Calls use(pixel, values, is_inside), with AtOnce loads in flight. The last pixel repeats.
  template <int AtOnce, bool Reads, class Use>
  __device__ void for_each(const Element* input, Use use) const {
#pragma unroll 1
    for (uint32_t start = first; start < end; start += AtOnce) {
      kit::Packet<Element> values[AtOnce] = {};
      for (int i = 0; Reads && i < AtOnce; ++i) {
        values[i] = kit::load(input + offset(min(start + i, end - 1)));
      }
      for (int i = 0; i < AtOnce; ++i) use(start + i, kit::widen(values[i]), start + i < end);
    }
  }

  uint32_t origin, depth, first, end;
};

template <class Part>
__device__ Part join_own(const Element* input, const Run& run) {
  Part part = Part::empty(run.first);
  run.for_each<AT_ONCE, true>(input, [&](uint32_t pixel, const Sums& values, bool is_inside) {
    part = part.then(Part::of(values, pixel, is_inside));
  });
  return part;
}

// Only the threads that want the whole window get it.
template <class Part>
__device__ Part join_runs(Part own, bool is_wanted) {
  using Units = kit::Packet<uint4, sizeof(Part) / sizeof(uint4)>;
  const auto place = [](int unit, unsigned run) -> uint4& {
    return meeting[unit * THREADS + run * blockDim.x + threadIdx.x];
  };
  const auto part_of = [&](unsigned run) {
    Units units;
    for (int unit = 0; unit < Units::size; ++unit) units[unit] = place(unit, run);
    return kit::bit_cast<Part>(units);
  };
  const auto units = kit::bit_cast<Units>(own);
  for (int unit = 0; unit < Units::size; ++unit) place(unit, threadIdx.y) = units[unit];
  __syncthreads();
  if (!is_wanted) return own;
  Part whole = part_of(0);
#pragma unroll 1
  for (unsigned run = 1; run < blockDim.y; ++run) whole = whole.then(part_of(run));
  return whole;
}

__global__ void __launch_bounds__(THREADS, 4)
    KERNEL(const Element* input, const Element* output_gradient, Element* result, unsigned count,
           unsigned depth, unsigned depth_inverse, unsigned pixels, unsigned run_pixels,
           unsigned mode, unsigned is_forward) {
  // Threads past the end have no pixels, but take part in the barrier.
  const uint32_t output = blockIdx.x * blockDim.x + threadIdx.x;
  const bool exists = output < count;
  const auto [image, packet] = kit::Divisor<uint32_t>{depth, depth_inverse}.divide(output);
  const uint32_t first = threadIdx.y * run_pixels;
  const Run run{image * pixels * depth + packet, depth, first,
                exists ? min(first + run_pixels, pixels) : 0};
  const float weight = __frcp_rn(pixels);

  // A gradient may go over its pixels again, in steps half as long.
  kit::wait_for_previous_kernel().start_if_brief(3 * (run_pixels / AT_ONCE + 1));
  pool::with_mode<float, lanes>(mode, [&]<class Part>(Part whole) {
    if (is_forward || Part::has_summary) {
      whole = join_runs(join_own<Part>(input, run), !is_forward || threadIdx.y == 0);
    }
    if (!exists) return;
    const uint64_t output_offset = uint64_t{output} * lanes;
    if (is_forward) {
      if (threadIdx.y != 0) return;
      return kit::store(result + output_offset, kit::narrow<Element>(whole.pooled(weight)));
    }
    const Sums gradient = kit::widen(kit::load(output_gradient + output_offset));
    const auto summary = whole.summary();
    constexpr bool reads = std::is_same_v<Part, pool::L2<float, lanes>>;
    run.for_each<AT_ONCE / 2, reads>(
        input, [&](uint32_t pixel, const Sums& values, bool is_inside) {
          Sums total{};
          Part::add_share(total, summary, gradient, weight, values, pixel);
          if (is_inside) kit::store(result + run.offset(pixel), kit::narrow<Element>(total));
        });
  });
}
