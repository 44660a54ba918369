// The last pass, which has work only if a result is Inf or NaN. The tensor cores multiply a hidden
// pair's operands by zero, so that result may not be its row's own. A warp adds each such row up
// again, over the pairs that are visible.
#include "attention/hopper_backward/problem.cuh"
#include "attention/shared/softmax.cuh"
#include "common/dependent.cuh"

namespace attention {

using Element = ELEMENT;
using Row = kit::Packet<float, 8>;  // A lane's share.

struct Arguments {
  Backward<Element> problem;
  View<const Element> q, k, v, o_gradient;
  View<const float> saved_lse;
};

enum class Gradient { dq, dk, dv };

__device__ float dot(const Row& a, const Row& b) {
  float sum = 0;
  for (int i = 0; i < Row::size; ++i) sum = fmaf(a[i], b[i], sum);
  return kit::warp_sum(sum);
}

// `head` and `row` are a query's for dq, and a key's otherwise.
template <Gradient gradient>
__device__ void redo_row(const Arguments& arguments, Element* result, int batch, int head,
                         int row) {
  const Backward<Element>& problem = arguments.problem;
  const int column = kit::lane_index() * Row::size, group = problem.heads / problem.kv_heads;
  const bool has_columns = column < problem.scale.head_dim;
  const auto read = [&](const Element* from) {
    return kit::widen(kit::load(from + column, has_columns));
  };
  bool is_finite = true;
  for (const float value : read(result).elements) is_finite &= isfinite(value);
  if (__all_sync(~0U, is_finite)) return;

  constexpr bool is_dq = gradient == Gradient::dq;
  const float scale = problem.scale.value();
  const Range heads = is_dq ? Range{head, head + 1} : Range{head * group, (head + 1) * group};
  const Range others = is_dq ? problem.band.keys_of(row) : problem.band.queries_of(row);
  const int kv_head = heads.begin / group;
  Row sums{};
  bool is_settled = false;  // Nothing changes a NaN, which spares a diverged model a long wait.
  for (int q_head = heads.begin; q_head < heads.end; ++q_head) {
    for (int other = others.begin; other < others.end && !is_settled; ++other) {
      const int query = is_dq ? row : other, key = is_dq ? other : row;
      const float lse = *arguments.saved_lse.at(batch, q_head, query);
      if (lse == -infinity) continue;
      const Row q = read(arguments.q.at(batch, q_head, query));
      const Row k = read(arguments.k.at(batch, kv_head, key));
      const Row o_gradient = read(arguments.o_gradient.at(batch, q_head, query));
      const float exponent = __fmul_rn(dot(q, k), scale) - lse;
      float factor = expf(exponent > 0 ? 0 : exponent);
      if (gradient != Gradient::dv) {
        const float delta =
            problem.deltas[problem.strip_of(batch, q_head, query)][query % strip_rows];
        factor *= (dot(o_gradient, read(arguments.v.at(batch, kv_head, key))) - delta) * scale;
      }
      const Row& terms = is_dq ? k : gradient == Gradient::dk ? q : o_gradient;
      bool is_nan = true;
      for (int i = 0; i < Row::size; ++i)
        is_nan &= isnan(sums[i] = fmaf(factor, terms[i], sums[i]));
      is_settled = __all_sync(~0U, is_nan || !has_columns);
    }
  }
  if (has_columns) kit::store(result + column, kit::narrow<Element>(sums));
}

template <Gradient gradient>
__device__ void redo(const Arguments& arguments, View<Element> result, int heads, int rows) {
  const int warps = blockDim.x / 32;
  const int64_t count = int64_t{arguments.problem.batches} * heads * rows;
  for (int64_t at = blockIdx.x * warps + kit::warp_index(); at < count; at += gridDim.x * warps) {
    const int row = at % rows, head = at / rows % heads, batch = at / rows / heads;
    redo_row<gradient>(arguments, result.at(batch, head, row), batch, head, row);
  }
}

}  // namespace attention

__global__ void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const Arguments arguments = KERNEL_ARGUMENTS;
  const Backward<Element>& problem = arguments.problem;
  kit::wait_for_previous_kernel();
  if (!problem.status->is_spoiled) return;
  redo<Gradient::dq>(arguments, problem.dq, problem.heads, problem.band.q_len);
  redo<Gradient::dk>(arguments, problem.dk, problem.kv_heads, problem.band.kv_len);
  redo<Gradient::dv>(arguments, problem.dv, problem.kv_heads, problem.band.kv_len);
}
