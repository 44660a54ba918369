// The gradients of batch and group norm, for a strip of x and dy that stays in shared memory. A
// cell's parts are the sums of dy and of dy z, where z is x standardized.
#include "norm/held/strip.cuh"

namespace {

using namespace norms;
using Values = Access::Values;

struct Arguments {
  Holding holding;
  Array x, dy, dx, gain;
  StatisticsIn saved;
  Array dbias, dgain;  // By cell. In group norm they are in the workspace, for finish.cu.
};

__device__ void exchange_products(const Strip<2>& strip) {
  const Values mean = strip.of_columns(&Cell::center);
  Values sums{}, products{};
  strip.for_each_batch([&](auto each) {
    each([&](const Values* inputs) {
      const Values &x = inputs[0], &dy = inputs[1];
      for (int j = 0; j < Values::size; ++j)
        sums[j] += dy[j], products[j] += dy[j] * (x[j] - mean[j]);
    });
  });
  strip.exchange(sums, products, [](const Cell& cell, Pair part) {
    return Pair{part.first, part.second * cell.rstd};
  });
}

}  // namespace

__global__ __maxnreg__(REGISTERS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Array inputs[] = {a.x, a.dy};
  const Strip<2> strip(a.holding, inputs);
  const kit::NextKernel next = kit::wait_for_previous_kernel();
  // All threads need the means, so those must not queue behind the copies.
  strip.for_each_cell([&](Cell& cell, auto place) {
    a.gain.prefetch(place.channel), a.saved.prefetch(place.set);  // Else they come one by one.
    const auto [mean, rstd] = a.saved[place.set];
    cell.gain = a.gain.get(place.channel, 1), cell.center = mean, cell.rstd = rstd;
  });
  strip.start_copies();
  __syncthreads();
  exchange_products(strip);
  next.start_if_brief(2);

  strip.for_each_cell([&](Cell& cell, auto place) {
    Pair total{};
    strip.for_each_part(cell, [&](Pair part, float) { total = total + part; });
    cell.total = total;
    if (strip.is_first_part() && a.dbias) a.dbias.set(place.cell, total.first);
    if (strip.is_first_part() && a.dgain) a.dgain.set(place.cell, total.second);
  });
  __syncthreads();
  strip.for_each_cell([&](Cell& cell, auto place) {
    Pair sums{};
    strip.for_each_member(place.set, [&](const Cell& member) {
      sums = sums + Pair{member.gain * member.total.first, member.gain * member.total.second};
    });
    const NormGradient gradient(sums, strip.set_size(), cell.rstd, true);
    cell.slope = gradient.slope * cell.rstd, cell.offset = gradient.offset;
    cell.scale = cell.gain * cell.rstd;
  });
  strip.write(a.dx);
}
