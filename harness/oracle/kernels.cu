// The harness's own kernels. Every block has 256 threads.
#include "harness/oracle/sums.hpp"

namespace warpwright::harness {
namespace {

constexpr int threads = 256;
constexpr unsigned whole_warp = 0xffffffff;

template <typename Step, typename... More>
__device__ void for_each_index(const Step& step, int64_t count, More&... more) {
  const int64_t first = int64_t{blockIdx.x} * threads + threadIdx.x;
  for (int64_t index = first; index < count; index += gridDim.x * threads) step(index, more...);
}

template <typename Number>
__device__ void add_up(Number* total, Number part) {
  for (int distance = 16; distance > 0; distance /= 2) {
    part += __shfl_xor_sync(whole_warp, part, distance);
  }
  if (threadIdx.x % 32 == 0 && part != 0) atomicAdd(total, part);
}

template <typename Step>
__device__ void keep_tally(const Step& step, int64_t count, Tally* total) {
  using Count = unsigned long long;
  Tally part;
  for_each_index(step, count, part);
  add_up<Count>(reinterpret_cast<Count*>(&total->wrong), part.wrong);
  add_up<Count>(reinterpret_cast<Count*>(&total->written_in_result), part.written_in_result);
  add_up<Count>(reinterpret_cast<Count*>(&total->written_in_buffer), part.written_in_buffer);
  add_up<Count>(reinterpret_cast<Count*>(&total->written_in_guards), part.written_in_guards);
  add_up(&total->squared_error, part.squared_error);
  add_up(&total->squared_expected, part.squared_expected);
  for (int distance = 16; distance > 0; distance /= 2) {
    part.worst = fmax(part.worst, __shfl_xor_sync(whole_warp, part.worst, distance));
  }
  // Positive numbers are in the order of their bits.
  if (threadIdx.x % 32 == 0 && part.worst > 0) {
    atomicMax(reinterpret_cast<Count*>(&total->worst), std::bit_cast<Count>(part.worst));
  }
}

constexpr int depth = 16;                        // The terms that a block multiplies at a time.
using Stage = double[depth][Product::tile + 2];  // The two more spread a line over the banks.

struct Corner {
  int64_t image, group, row, column;
};

// Copies a tile's lines of A or B, with zeros beyond the matrix, and says whether all that this
// thread copied is finite. Neighbouring threads read neighbouring elements of a plain matrix.
__device__ bool load_stage(Stage& stage, const View& view, const Corner& at, int64_t lines,
                           int64_t terms) {
  const bool is_along_terms = view.column_stride == 1;
  bool is_finite = true;
#pragma unroll 1
  for (int slot = threadIdx.x; slot < depth * Product::tile; slot += threads) {
    const int line = is_along_terms ? slot / depth : slot % Product::tile;
    const int term = is_along_terms ? slot % depth : slot / Product::tile;
    const bool is_inside = at.row + line < lines && at.column + term < terms;
    const double value =
        is_inside ? view.read(at.image, at.group, at.row + line, at.column + term) : 0;
    stage[term][line] = value;
    is_finite = is_finite && std::isfinite(value);
  }
  return is_finite;
}

}  // namespace

// Thread (y, x) has the rows y + 16 i and the columns x + 16 j of its block's tile.
extern "C" __global__ void __launch_bounds__(threads, 2)
    multiply(const __grid_constant__ Product product) {
  __shared__ Stage a, b;
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  const unsigned across = product.tiles_across(), down = product.tiles_down();
  const unsigned groups = product.groups, matrix = blockIdx.x / across / down;
  const int64_t image = matrix / groups, group = matrix % groups;
  const int64_t row = int64_t{blockIdx.x / across % down} * Product::tile;
  const int64_t column = int64_t{blockIdx.x % across} * Product::tile;

  Sums sums[4][4];
  for (int64_t first = 0; first < product.k; first += depth) {
    const bool a_is_finite =
        load_stage(a, product.a, {image, group, row, first}, product.m, product.k);
    const bool b_is_finite =
        load_stage(b, product.b, {image, group, column, first}, product.n, product.k);
    const auto for_each_term = [&](const auto& add) {
#pragma unroll 1
      for (int term = 0; term < depth; ++term) {
#pragma unroll
        for (int at = 0; at < 16; ++at) {
          add(sums[at / 4][at % 4], a[term][y + at / 4 * 16], b[term][x + at % 4 * 16]);
        }
      }
    };
    // Among finite numbers, padding is a zero like any other.
    if (__syncthreads_and(a_is_finite && b_is_finite)) {
      for_each_term([](Sums& sum, double left, double right) {
        sum.products += left * right;
        sum.squares += (left * left) * (right * right);
      });
    } else {
      for_each_term([](Sums& sum, double left, double right) { sum.add(left, right); });
    }
    __syncthreads();
  }

#pragma unroll
  for (int at = 0; at < 16; ++at) {
    const int64_t i = row + y + at / 4 * 16, j = column + x + at % 4 * 16;
    if (i >= product.m || j >= product.n) continue;
    const int64_t offset = product.d.offset_of(image, group, i, j);
    if (offset < 0) continue;
    const Sums& part = sums[at / 4][at % 4];
    Sums& total = reinterpret_cast<Sums*>(product.d.address)[offset];
    atomicAdd(&total.products, part.products);
    atomicAdd(&total.squares, part.squares);
    if (part.may_be_nan) total.may_be_nan = true;
  }
}

#define WW_STEP_KERNEL(name, Step)                                                    \
  extern "C" __global__ void name(const __grid_constant__ Step step, int64_t count) { \
    for_each_index(step, count);                                                      \
  }
WW_STEP_KERNEL(fill, Fill)
WW_STEP_KERNEL(finish, Finish)
WW_STEP_KERNEL(settle, Settle)
WW_STEP_KERNEL(overwrite, Overwrite)

extern "C" __global__ void compare(const __grid_constant__ Compare step, int64_t count,
                                   Tally* total) {
  keep_tally(step, count, total);
}

extern "C" __global__ void count_written(CountWritten step, int64_t count, Tally* total) {
  keep_tally(step, count, total);
}

// It stands between timed calls as another library's kernel would: it lets no successor start
// early.
extern "C" __global__ void spacer(int /*unused*/) {}

}  // namespace warpwright::harness
