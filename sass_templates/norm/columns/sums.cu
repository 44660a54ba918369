// Sums up one part of each column: forward its mean and the squares about that, and backward the
// sums of dy and of dy z, where z is x standardized.
#include "norm/shared/walk.cuh"

namespace {

using namespace norms;
using Values = Access::Values;

struct Arguments {
  Columns columns;
  Array x, dy;
  StatisticsIn saved;
  kit::Divisor<uint32_t> set_columns;
  Pairs parts;  // [part][column]
};

struct Sums {
  Values first{}, second{};
  float count = 0;
};

__device__ Sums moments(const Arguments& a, const Walk& walk, const kit::NextKernel& next) {
  Moments own;
  const unsigned trips = walk.trips(LOADS);
#pragma unroll 1
  for (unsigned trip = 0; trip < trips; ++trip) {
    next.start_if_brief(4 * (trips - trip));
    Access x[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      x[i].load(a.x, walk.offset(trip * LOADS + i), walk.has(trip * LOADS + i));
    }
    if (trip == 0) own.mean = x[0].values(a.x);
    own.add([&](auto use) {
#pragma unroll
      for (int i = 0; i < LOADS; ++i) {
        if (!walk.has(trip * LOADS + i)) break;
        use(x[i].values(a.x));
      }
    });
  }
  return {own.mean, own.squares, own.count};
}

__device__ Sums products(const Arguments& a, const Walk& walk, const kit::NextKernel& next) {
  constexpr int rows = LOADS / 2;
  // The first rows arrive while the statistics do.
#pragma unroll 1
  for (unsigned step = 0; step < rows && walk.has(step); ++step) {
    Array{a.x.data, a.dy.type}.prefetch(walk.offset(step)), a.dy.prefetch(walk.offset(step));
  }
  StatisticsIn::Bits bits[Access::size];
  for (int j = 0; j < Access::size; ++j) {
    bits[j] = a.saved.bits(a.set_columns.divide(walk.column(j)).quotient);
  }
  Values mean;
  for (int j = 0; j < Access::size; ++j) mean[j] = a.saved.value_of(bits[j]).first;

  Sums sums;
  const unsigned trips = walk.trips(rows);
#pragma unroll 1
  for (unsigned trip = 0; trip < trips; ++trip) {
    next.start_if_brief(4 * (trips - trip));
    Access x[rows], dy[rows];
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      const unsigned step = trip * rows + i;
      x[i].load({a.x.data, a.dy.type}, walk.offset(step), walk.has(step) && a.x);
      dy[i].load(a.dy, walk.offset(step), walk.has(step));
    }
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      const Values values = x[i].values(a.dy), gradients = dy[i].values(a.dy);
      for (int j = 0; j < Access::size; ++j) {
        sums.first[j] += gradients[j], sums.second[j] += gradients[j] * (values[j] - mean[j]);
      }
    }
  }
  for (int j = 0; j < Access::size; ++j) sums.second[j] *= a.saved.value_of(bits[j]).second;
  return sums;
}

// Halves the block's rows of sums until one is left.
__device__ void save(const Arguments& a, const Walk& walk, const Sums& sums) {
  constexpr int size = Access::size;
  __shared__ __align__(16) float first[THREADS * size], second[THREADS * size],
      counts[THREADS * size];
  const unsigned pitch = walk.across * size, own = walk.y * pitch + walk.x * size;
  kit::store(first + own, sums.first);
  kit::store(second + own, sums.second);
  kit::store(counts + own, kit::filled<size>(sums.count));
  __syncthreads();
#pragma unroll 1
  for (unsigned left = walk.down; left > 1; left -= left / 2) {
#pragma unroll 1
    for (unsigned to = thread_index(); to < left / 2 * pitch; to += block_size()) {
      const unsigned from = to + (left - left / 2) * pitch;
      if (a.dy) {
        first[to] += first[from], second[to] += second[from];
      } else if (counts[from] > 0) {
        const float count = counts[to] + counts[from], distance = first[from] - first[to];
        const float shift = distance * (counts[from] * inverse(count));
        first[to] += shift;
        second[to] += second[from] + distance * shift * counts[to];
        counts[to] = count;
      }
    }
    __syncthreads();
  }
#pragma unroll 1
  for (unsigned i = thread_index(); i < pitch; i += block_size()) {
    const unsigned packet = walk.first_packet + i / size, packets = a.columns.all_packets;
    if (packet >= packets || i % size >= walk.width) continue;
    a.parts.set((int64_t{walk.part} * packets + packet) * walk.width + i % size,
                {first[i], second[i]});
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Walk walk(a.columns, Access::width(a.x), blockIdx.x);
  const kit::NextKernel next = kit::wait_for_previous_kernel();
  save(a, walk, a.dy ? products(a, walk, next) : moments(a, walk, next));
}
