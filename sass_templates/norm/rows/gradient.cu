// The gradients of layer and RMS norm, in one pass over x and dy.
//
// A block stays, and takes rows in turn. So a thread keeps the same columns, and adds up their
// dgain and dbias in registers. Those leave no room for the next row, which is fetched into L2
// instead.
#include "norm/rows/share.cuh"

namespace {

using namespace norms;

struct Arguments {
  Rows rows;
  Array x, dy, dx, gain;
  const float *mean, *rstd;
  Pairs sums;  // [group][column], of dbias and dgain. Each may be absent.
  unsigned groups, turns, ahead, is_eager, is_centered;
};

using Quad = kit::Packet<float, 4>;

// It holds each thread's gains, and in the end its sums.
__shared__ __align__(16) float scratch[THREADS * Share::size];

__device__ float* own_gains(int i) { return scratch + i * THREADS + 4 * thread_index(); }

// A gain of 0 keeps places beyond the segment out of the row's sums.
__device__ void stage_gains(const Share& share, const Array& array) {
  Share::Values gain{};
  share.for_each([&](int i) { gain[i] = 1; });
  if (array)
    share.read(
        0, [&](int i, float value) { gain[i] *= value; }, array);
#pragma unroll
  for (int i = 0; i < Share::size; i += 4) {
    kit::store(own_gains(i), Quad{gain[i], gain[i + 1], gain[i + 2], gain[i + 3]});
  }
}

// Adds up the teams' sums, for each column of the segment.
__device__ void save_sums(const Share& share, const Share::Values& sums, float* to) {
  __syncthreads();
  const unsigned pitch = blockDim.x * Share::size;
#pragma unroll
  for (int i = 0; i < Share::size; i += 4) {
    const Quad quad{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
    kit::store(scratch + threadIdx.y * pitch + share.place(i), quad);
  }
  __syncthreads();
#pragma unroll 1
  for (unsigned place = 4 * thread_index(); place < share.count; place += 4 * block_size()) {
    Quad total{};
#pragma unroll 8  // Short rows have up to 192 teams, whose loads would each be waited for.
    for (unsigned team = 0; team < blockDim.y; ++team) {
      const auto quad = kit::load(scratch + team * pitch + place);
      for (int i = 0; i < 4; ++i) total[i] += quad[i];
    }
    kit::store(to + share.start + place, total);
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS, 1) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Phase& phase = a.rows.phase;
  const auto [group, segment] = a.rows.segments.divide(phase.in_order(blockIdx.x, gridDim.x));
  const Share share(a.rows, a.dy, segment);
  const int step = (phase.is_last() ? -a.groups : a.groups) * blockDim.y;
  const unsigned lines = share.start + min(threadIdx.x * Share::size, share.count - 1);
  unsigned row = (phase.in_order(0, a.turns) * a.groups + group) * blockDim.y + threadIdx.y;
  const auto prefetch = [&](unsigned later) {
    const int64_t offset = a.rows.offset(later) + lines;
    kit::prefetch(a.dy.at(offset));
    kit::prefetch(Array{a.x.data, a.dy.type}.at(offset));
    // Else each turn waits for its statistics, behind the prefetches that it has just issued.
    const bool is_wanted = a.is_eager && threadIdx.x == 0 && later < phase.rows;
    if (is_wanted && a.mean != nullptr) kit::prefetch(a.mean + later);
    if (is_wanted && a.rstd != nullptr) kit::prefetch(a.rstd + later);
  };
  // The first rows arrive while the gains do.
#pragma unroll 1
  for (unsigned turn = 0; a.is_eager && turn < min(max(a.ahead, 1U), a.turns); ++turn) {
    prefetch(row + turn * step);
  }
  const kit::NextKernel next = kit::wait_for_previous_kernel();
  stage_gains(share, a.gain);

  Share::Values dgain{}, dbias{};
  Team team;
#pragma unroll 1
  for (unsigned left = a.turns; left > 0; --left, row += step) {
    next.start_if_brief(4 * left);
    if (a.ahead > 0 && left > a.ahead) prefetch(row + a.ahead * step);

    const bool exists = row < phase.rows;
    const float mean = exists && a.mean != nullptr ? a.mean[row] : 0;
    const float rstd = exists && a.rstd != nullptr ? a.rstd[row] : 0;
    Pair sums = phase.total(row), own{};
    Share::Values z, g;
    share.read(
        a.rows.offset(row), [&](int i, float x, float dy) { z[i] = x, g[i] = dy; }, a.x, a.dy);
#pragma unroll
    for (int i = 0; i < Share::size; ++i) {
      z[i] = (z[i] - mean) * rstd;
      if (exists) dbias[i] += g[i], dgain[i] += g[i] * z[i];
      g[i] *= kit::load(own_gains(i / 4 * 4))[i % 4];
      own = own + Pair{g[i], g[i] * z[i]};
    }
    if (!phase.is_last()) sums = team.reduce(own);

    if (exists && phase.is_first()) {
      phase.save(segment, row, sums);
    } else if (exists && a.dx) {
      const NormGradient gradient(sums, a.rows.columns, rstd, a.is_centered);
      for (int i = 0; i < Share::size; ++i) g[i] = gradient(g[i], z[i]);
      share.write(a.rows.offset(row), g, a.dx);
    }
  }

  if (phase.is_first()) return;
  const int64_t own_sums = int64_t{group} * a.rows.columns;
  if (a.sums.first != nullptr) save_sums(share, dbias, a.sums.first + own_sums);
  if (a.sums.second != nullptr) save_sums(share, dgain, a.sums.second + own_sums);
}
