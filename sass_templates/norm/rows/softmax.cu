// Softmax and log-softmax, or their gradient. A team reads its row once, into registers. From
// sm_90 on, the blocks of a cluster can share a row, such as a language model's logits.
#include "norm/rows/edges.cuh"
#if __CUDA_ARCH__ >= 900
#include "common/cluster.cuh"
#endif

namespace {

using namespace norms;

struct Arguments {
  Rows rows;
  Array input, dy, result;  // x and y; or y, dy and dx.
  unsigned is_log, is_cluster;
};

// Each block of a cluster, which is one team, sends its part to all of them.
class Exchange {
 public:
#if __CUDA_ARCH__ >= 900
  __device__ void open(unsigned blocks) {
    if (threadIdx.x == 0) {
      full_.initialize(1);
      full_.arrive_expecting(blocks * sizeof(Pair));
    }
    kit::cluster_publish_barriers();
  }
  __device__ void share(unsigned blocks, Pair part) {
    kit::cluster_wait();
    if (threadIdx.x < blocks) {
      kit::send_to_block(threadIdx.x, parts_[kit::cluster_rank()], part, full_);
    }
    full_.wait(0);
  }
#else
  __device__ void open(unsigned) { __trap(); }
  __device__ void share(unsigned, Pair) {}
#endif

  template <class Visit>
  __device__ void for_each(unsigned blocks, Visit visit) const {
#pragma unroll 1
    for (unsigned block = 0; block < blocks; ++block)
      visit(parts_[block].first, parts_[block].second);
  }

 private:
  Pair parts_[CLUSTER];
#if __CUDA_ARCH__ >= 900
  kit::Barrier full_;
#endif
};

}  // namespace

__global__ __maxnreg__(IS_FORWARD ? 64 : 96) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Phase& phase = a.rows.phase;
  const unsigned segments = a.rows.segments.value;
  const auto [group, segment] = a.rows.segments.divide(phase.in_order(blockIdx.x, gridDim.x));
  const unsigned row = group * blockDim.y + threadIdx.y;
  const Array x = IS_FORWARD ? a.input : a.result;  // Or dx, which has its type.
  const int64_t offset = a.rows.offset(row);
  Share share(a.rows, x, segment);
  const Edges edges(share, offset, x.packet_size());
  const auto for_each = [&](auto visit) { share.for_each(visit), edges.for_each(visit); };
  __shared__ Exchange exchange;
  if (a.is_cluster) exchange.open(segments);
  const kit::NextKernel next = kit::wait_for_previous_kernel();
  if (!a.is_cluster) next.start_if_brief(2);

  Pair total = phase.total(row);
  constexpr int size = Share::size + Edges::size;
  float values[size], dy[size];
  const Edges::Bits input_edges = edges.load(a.input);
  Team team;
  if constexpr (IS_FORWARD) {
    share.read(
        offset, [&](int i, float x) { values[i] = x; }, a.input);
    Edges::convert(input_edges, a.input, values);
    if (!phase.is_last()) {
      const auto each = [&](auto use) { for_each([&](int i) { use(values[i]); }); };
      total = exponentials(team, each).rounded();
    }
  } else {
    const Edges::Bits dy_edges = edges.load(a.dy);
    share.read(
        offset, [&](int i, float y, float g) { values[i] = y, dy[i] = g; }, a.input, a.dy);
    Edges::convert(input_edges, a.input, values), Edges::convert(dy_edges, a.dy, dy);
    if (!phase.is_last()) {
      for_each([&](int i) { total.first += softmax_term(values[i], dy[i], a.is_log); });
      total.first = team.reduce(total.first);
    }
  }
  if (row >= phase.rows) return;
  if (phase.is_first()) return phase.save(segment, row, total);

  if (a.is_cluster) {
    exchange.share(segments, total);
    if constexpr (IS_FORWARD) {
      const Alone alone;
      total = exponentials(alone, [&](auto use) { exchange.for_each(segments, use); }).rounded();
    } else {
      total = {};
      exchange.for_each(segments, [&](float sum, float) { total.first += sum; });
    }
  }

  if constexpr (IS_FORWARD) {
    with_softmax({total.first, total.second}, a.is_log, [&](auto function) {
      for (float& value : values) value = function(value);
    });
  } else {
    with_softmax_gradient(total.first, a.is_log, [&](auto function) {
      for (int i = 0; i < size; ++i) values[i] = function(values[i], dy[i]);
    });
  }
  share.write(offset, values, a.result);
  edges.write(values, a.result);
}
