// Batch and group norm of a strip that stays in shared memory. A thread takes the moments of its
// columns as they arrive. The block merges those for each cell, and the cluster for each set.
#include "norm/held/strip.cuh"

namespace {

using namespace norms;
using Values = Access::Values;

struct Arguments {
  Holding holding;
  Array x, y, gain, bias;
  StatisticsOut statistics;
  Running running;
  float epsilon;
};

__device__ void exchange_moments(const Strip<1>& strip) {
  Moments own;
  strip.for_each_batch([&](auto each) {
    if (own.count == 0) own.mean = strip.first_packet();
    own.add([&](auto use) { each([&](const Values* x) { use(x[0]); }); });
  });

  const float share = inverse(strip.part_size());
  Values sums;
  for (int j = 0; j < Values::size; ++j) sums[j] = own.count * own.mean[j];
  strip.add_up(sums, [&](Cell& cell, float sum) { cell.center = sum * share; });

  const Values center = strip.of_columns(&Cell::center);
  Values distances, squares;
  for (int j = 0; j < Values::size; ++j) {
    const float distance = own.mean[j] - center[j];
    distances[j] = own.count * distance, squares[j] = fmaf(distances[j], distance, own.squares[j]);
  }
  strip.exchange(distances, squares, [&](const Cell& cell, Pair sums) {
    return corrected(cell.center, sums, share).rounded();
  });
}

}  // namespace

__global__ __maxnreg__(REGISTERS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Array inputs[] = {a.x};
  const Strip<1> strip(a.holding, inputs);
  const kit::NextKernel next = kit::wait_for_previous_kernel();
  strip.start_copies();
  strip.for_each_cell([&](Cell& cell, auto place) {
    a.running.prefetch(place.channel);
    cell.gain = a.gain.get(place.channel, 1), cell.bias = a.bias.get(place.channel, 0);
  });
  exchange_moments(strip);
  next.start_if_brief(4);

  const Alone alone;
  strip.for_each_cell([&](Cell& cell, auto) {
    const auto each = [&](auto use) {
      strip.for_each_part(cell, [&](Pair part, float size) { use(part.first, part.second, size); });
    };
    cell.total = moments(alone, strip.cell_size(), true, each).rounded();
  });
  __syncthreads();
  const float count = strip.set_size();
  strip.for_each_cell([&](Cell& cell, auto place) {
    const auto each = [&](auto use) {
      strip.for_each_member(place.set, [&](const Cell& member) {
        use(member.total.first, member.total.second, strip.cell_size());
      });
    };
    const auto [mean, squares] =
        strip.has_groups() ? moments(alone, count, true, each).rounded() : cell.total;
    cell.rstd = Standardize({0, squares}, count, a.epsilon).rstd, cell.squares = squares;
    cell.center = mean, cell.slope = cell.gain * cell.rstd, cell.offset = cell.bias;
  });
  strip.write(a.y);

  strip.for_each_cell([&](const Cell& cell, auto place) {
    if (!strip.is_first_part() || place.cell != place.set * a.holding.set_cells.value) return;
    a.statistics.set(place.set, cell.center, cell.rstd);
    a.running.update(place.set, cell.center, cell.squares, count);
  });
}
