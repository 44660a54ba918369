// Layer and RMS norm. A team reads its row once, into registers.
#include "norm/rows/share.cuh"

namespace {

using namespace norms;

struct Arguments {
  Rows rows;
  Array x, y, gain, bias;
  float *mean, *rstd;
  float epsilon;
  unsigned is_centered;
};

}  // namespace

// With 64 registers, ptxas spills a few for some chips.
__global__ __maxnreg__(72) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Phase& phase = a.rows.phase;
  const auto [group, segment] = a.rows.segments.divide(phase.in_order(blockIdx.x, gridDim.x));
  const unsigned row = group * blockDim.y + threadIdx.y;
  const Share share(a.rows, a.x, segment);
  kit::wait_for_previous_kernel().start_if_brief(3);

  const Pair total = phase.total(row);
  Share::Values x;
  share.read(
      a.rows.offset(row), [&](int i, float value) { x[i] = value; }, a.x);

  Summary summary{total.first, total.second};
  if (!phase.is_last()) {
    Team team;
    summary = moments(team, share.count, a.is_centered,
                      [&](auto use) { share.for_each([&](int i) { use(x[i]); }); });
  }
  if (row >= phase.rows) return;
  if (phase.is_first()) return phase.save(segment, row, summary.rounded());

  const Standardize standardize(summary, a.rows.columns, a.epsilon);
  if (threadIdx.x == 0 && segment == 0) {
    if (a.mean != nullptr) a.mean[row] = summary.rounded().first;
    if (a.rstd != nullptr) a.rstd[row] = standardize.rstd;
  }
  for (float& value : x.elements) value = standardize(value);
  const Share same(a.rows, a.x, segment);  // Its places are cheaper to work out again than to keep.
  if (a.bias) {
    const auto affine = [&](int i, float gain, float bias) { x[i] = fmaf(x[i], gain, bias); };
    same.read<8>(0, affine, a.gain, a.bias);
  } else if (a.gain) {
    same.read<16>(
        0, [&](int i, float gain) { x[i] *= gain; }, a.gain);
  }
  same.write(a.rows.offset(row), x, a.y);
}
