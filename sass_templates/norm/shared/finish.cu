// The small step between a pass that sums and a pass that writes. Parts are added in a fixed order.
//
// In the first blocks, a team merges the parts of one set. It writes their total, or else the
// statistics and the coefficients of the set's channels. The other blocks add up dbias and dgain.
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "norm/shared/statistics.cuh"

namespace {

using namespace norms;

// `parts` is [part][set][run]. Each entry stands for part_size of a column's `size` elements.
struct Sets {
  // Passes each of this thread's entries, its place in the run, and its number of elements.
  template <class Visit>
  __device__ void for_each(unsigned set, Visit visit) const {
#pragma unroll 1
    for (unsigned entry = threadIdx.x; entry < (set < count ? entries : 0); entry += blockDim.x) {
      const auto [part, place] = run.divide(entry);
      visit(parts[(int64_t{part} * count + set) * run.value + place], place,
            static_cast<float>(min(part_size, size - part * part_size)));
    }
  }
  __device__ float elements() const { return static_cast<float>(size) * run.value; }

  Pairs parts, totals;
  kit::Divisor<uint32_t> run;
  unsigned count, blocks, entries, size, part_size;
};

// `parts` is [term][channel][spread]. A block adds up `width` channels of one of the two arrays.
struct Parameters {
  Pairs parts;
  Array dbias, dgain;
  unsigned entries, width, strips;
};

struct Arguments {
  Sets sets;
  Parameters parameters;
  kit::Divisor<uint32_t> spread, sets_per_image;
  unsigned channels, set_channels;
  float4* coefficients;  // Of each image's channels: see columns/apply.cu.
  Array gain, bias;
  Running running;
  StatisticsIn given;
  StatisticsOut statistics;
  unsigned is_forward, is_softmax, is_centered, trips;
};

__device__ unsigned first_channel(const Arguments& a, unsigned set) {
  return a.sets_per_image.divide(set).remainder * a.set_channels;
}

__device__ Pair merge(const Arguments& a, unsigned set) {
  Team team;
  if (!a.is_forward) {
    Pair sums{};
    a.sets.for_each(set, [&](Pair part, unsigned place, float) {
      const float gain = a.gain.get(first_channel(a, set) + a.spread.divide(place).quotient, 1);
      sums = sums + Pair{gain * part.first, gain * part.second};
    });
    return team.reduce(sums);
  }
  const auto each = [&](auto visit) {
    a.sets.for_each(set, [&](Pair part, unsigned, float n) { visit(part.first, part.second, n); });
  };
  if (a.is_softmax) return exponentials(team, each).rounded();
  return moments(team, a.sets.elements(), a.is_centered, each).rounded();
}

__device__ void finish_set(const Arguments& a, unsigned set) {
  const bool is_frozen = a.given.is_variance, exists = set < a.sets.count;
  const StatisticsIn::Bits given = a.given.bits(set, exists);
  const Pair total = merge(a, set);
  if (!exists) return;
  if (a.coefficients == nullptr) {
    if (threadIdx.x == 0) a.sets.totals.set(set, total);
    return;
  }

  const float count = a.sets.elements();
  Pair statistics = a.given.value_of(given);
  if (a.is_forward && !is_frozen) {
    statistics = {total.first, Standardize({0, total.second}, count, a.given.epsilon).rstd};
  }
  const auto [mean, rstd] = statistics;
  const NormGradient gradient(total, count, rstd, true);
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < a.set_channels; i += blockDim.x) {
    const unsigned channel = first_channel(a, set) + i;
    const float scale = a.gain.get(channel, 1) * rstd, bias = a.bias.get(channel, 0);
    a.coefficients[set * a.set_channels + i] =
        a.is_forward ? float4{mean, scale, bias, 0}
        : is_frozen  ? float4{0, 0, 0, scale}
                     : float4{mean, gradient.slope * rstd, gradient.offset, scale};
  }
  if (threadIdx.x != 0) return;
  a.statistics.set(set, mean, rstd);
  a.running.update(set, mean, total.second, count);
}

// finish_set() reads these one after another, while the whole GPU waits for it.
__device__ void prefetch_parameters(const Arguments& a, unsigned set) {
  if (a.coefficients == nullptr || set >= a.sets.count || threadIdx.x >= a.set_channels) return;
  const unsigned channel = first_channel(a, set) + threadIdx.x;
  a.gain.prefetch(channel), a.bias.prefetch(channel), a.running.prefetch(channel);
  a.given.prefetch(set);
}

__device__ void add_parameters(const Arguments& a, unsigned block) {
  const Parameters& p = a.parameters;
  const bool is_gain = block >= p.strips || !p.dbias;
  const unsigned thread = thread_index(), slices = block_size() / p.width, slice = thread / p.width;
  const unsigned channel = block % p.strips * p.width + thread % p.width;
  const unsigned entries = channel < a.channels ? p.entries : 0;
  const float* const parts = is_gain ? p.parts.second : p.parts.first;

  float sum = 0;
#pragma unroll 1
  for (unsigned first = slice; first < entries; first += AT_ONCE * slices) {
    float terms[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      const auto [term, place] = a.spread.divide(first + i * slices);
      const float* const from = parts + (int64_t{term} * a.channels + channel) * a.spread.value;
      terms[i] = first + i * slices < entries ? from[place] : 0;
    }
    for (const float term : terms) sum += term;
  }

  __shared__ float sums[1024];
#pragma unroll 1
  for (unsigned half = slices / 2; half > 0; half /= 2) {
    if (slice >= half && slice < 2 * half) sums[thread] = sum;
    __syncthreads();
    if (slice < half) sum += sums[thread + half * p.width];
  }
  const Array result = is_gain ? Array(p.dgain) : Array(p.dbias);
  if (slice == 0 && channel < a.channels) result.set(channel, sum);
}

}  // namespace

__global__ __launch_bounds__(1024) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const unsigned set = blockIdx.x * blockDim.y + threadIdx.y;
  if (blockIdx.x < a.sets.blocks) prefetch_parameters(a, set);
  kit::wait_for_previous_kernel().start_if_brief(a.trips);
  if (blockIdx.x >= a.sets.blocks) return add_parameters(a, blockIdx.x - a.sets.blocks);
  finish_set(a, set);
}
