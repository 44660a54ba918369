// Maximum or average over 3 x 3 windows at a STRIDE of 1 or 2, or its gradient.
//
// A thread takes LANES values of each pixel: a packet of its channels or batch, or with BY_PLANES
// its element in each of so many planes. It slides down a strip of the image, joins each row of a
// window as the row arrives, and keeps that part for the windows below.
//
// In the gradient, a thread owns a column of cells, each STRIDE x STRIDE pixels of the input. It
// follows every window that reaches them, and adds up their shares in registers:
//
//     stride 1:  a b c . .      stride 2:  a a b . .       a, b, c: where its windows begin
//                . . # . .                 . . # # .       #: its pixels
//
// Neighbouring threads load the same pixels, which L1 serves. No shared memory.
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "pool/shared/modes.cuh"

using Element = ELEMENT;
using Values = kit::Packet<Element, LANES>;
using Sums = kit::Packet<float, LANES>;

constexpr int window = 3;
constexpr int kept_rows = window - STRIDE;  // Those that a window shares with the one below it.
// How many windows a thread follows side by side, and how many pixels wide they are together.
constexpr int reach = IS_FORWARD ? 1 : (window + STRIDE - 1) / STRIDE;
constexpr int span = (reach - 1) * STRIDE + window;
constexpr int first_own = (reach - 1) * STRIDE;  // The pixel of the span at which its cell begins.

struct Axis {
  __device__ int start_of(int window_index) const { return window_index * STRIDE - pad; }
  __device__ int nearest(int pixel) const { return min(max(pixel, 0), size - 1); }
  __device__ bool has_pixel(int pixel) const { return unsigned(pixel) < unsigned(size); }
  __device__ bool has_window(int index) const { return unsigned(index) < unsigned(windows); }

  // What an average counts. It is not 0 even for a window that does not exist.
  __device__ int counted(int window_index, unsigned mode) const {
    const int start = start_of(window_index);
    if (mode == pool::average_mode) return nearest(start + window - 1) - nearest(start) + 1;
    return max(min(end - start, window), 1);
  }

  int size, windows, pad;
  int end;  // Of the padding after the input.
};

// One thread's values in a tensor. Rows count from its own image's first.
template <class T>
struct Image {
  using Pixel = kit::Packet<std::remove_const_t<T>, LANES>;
  static constexpr int run = BY_PLANES ? 1 : LANES;  // The elements of one access.
  using Runs = kit::Packet<kit::Packet<std::remove_const_t<T>, run>, LANES / run>;

  __device__ T* at(int row, int column, int plane) const {
    return tensor + uint64_t{first + plane * plane_runs + row * row_runs + column * depth} * run;
  }

  __device__ Pixel load(int row, int column, bool is_wanted = true) const {
    Runs runs;
    for (int i = 0; i < Runs::size; ++i) runs[i] = kit::load<run>(at(row, column, i), is_wanted);
    return kit::bit_cast<Pixel>(runs);
  }

  __device__ void store(int row, int column, const Pixel& pixel) const {
    const auto runs = kit::bit_cast<Runs>(pixel);
    for (int i = 0; i < Runs::size; ++i) kit::store(at(row, column, i), runs[i]);
  }

  __device__ void prefetch(int row, int column) const {
    for (int i = 0; i < Runs::size; ++i) kit::prefetch(at(row, column, i));
  }

  T* tensor;
  uint32_t first, plane_runs, row_runs, depth;
};

// The windows that a thread follows, of which the top row is complete after each advance().
template <class Part>
class Strip {
 public:
  // `top` and `left` are of the first window.
  __device__ Strip(Image<const Element> input, Axis down, Axis across, int top, int left)
      : input_(input), down_(down), across_(across), top_(top), left_(left) {
#pragma unroll
    for (int i = 0; i < kept_rows; ++i) take_row(top, i, open_ + 1);
  }

  // Completes the windows of the row `index`.
  __device__ void advance(int index) {
    for (int later = 1; later < depth; ++later) {
      for (int k = 0; k < reach; ++k) open_[later - 1][k] = open_[later][k];
    }
#pragma unroll
    for (int i = kept_rows; i < window; ++i) take_row(index, i, open_);
  }

  // Asks L2 for this thread's share of what advance(index) will load.
  __device__ void prefetch(int index) const {
    for (int i = kept_rows; i < window; ++i) {
      for (int j = first_own; j < first_own + STRIDE; ++j) {
        input_.prefetch(down_.nearest(down_.start_of(index) + i),
                        across_.nearest(across_.start_of(left_) + j));
      }
    }
  }

  __device__ const Part& whole(int k) const { return open_[0][k]; }

  // Numbers the strip's pixels, in rows of 8.
  __device__ uint32_t tap_of(int row, int column) const {
    return (row - down_.start_of(top_)) * 8 + column - across_.start_of(left_);
  }

  // Where in the image each of the first window's maxima lies.
  __device__ kit::Packet<int64_t, LANES> indices() const {
    using Tap = std::conditional_t<sizeof(Element) == 2, uint16_t, uint32_t>;
    const auto taps = kit::bit_cast<kit::Packet<Tap, LANES>>(whole(0).winner);
    const int origin = down_.start_of(top_) * across_.size + across_.start_of(left_);
    kit::Packet<int64_t, LANES> indices;
    for (int i = 0; i < LANES; ++i) indices[i] = origin + taps[i] / 8 * across_.size + taps[i] % 8;
    return indices;
  }

 private:
  static constexpr int depth = (window + STRIDE - 1) / STRIDE;

  // Adds row i of the windows of the row `index` to them, in open[0], and to those below them.
  __device__ void take_row(int index, int i, Part (*open)[reach]) {
    const int wanted_row = down_.start_of(index) + i, row = down_.nearest(wanted_row);
    Part pixels[span];
    for (int j = 0; j < span; ++j) {
      const int wanted_column = across_.start_of(left_) + j,
                column = across_.nearest(wanted_column);
      pixels[j] = Part::of(input_.load(row, column), tap_of(row, column),
                           row == wanted_row && column == wanted_column);
    }
    for (int k = 0; k < reach; ++k) {
      const Part* first = pixels + k * STRIDE;
      const Part part = first[0].then(first[1]).then(first[2]);
      for (int later = 0; later * STRIDE <= i; ++later) {
        open[later][k] = later * STRIDE == i ? part : open[later][k].then(part);
      }
    }
  }

  Image<const Element> input_;
  Axis down_, across_;
  int top_, left_;
  Part open_[depth][reach];
};

// What one thread does. `column`, and `top` to `bottom`, count outputs, or cells in the gradient.
// The cell (i, j) begins where the window (i, j) does.
struct Task {
  __device__ float weight(int row, int window_column) const {
    // A step of Newton's method rounds the reciprocal, without the branch of a division.
    const float count = down.counted(row, mode) * across.counted(window_column, mode);
    const float estimate = __fdividef(1, count);
    return fmaf(fmaf(-count, estimate, 1), estimate, estimate);
  }

  // The strips of a block differ in length, but none is longer than `rows`.
  __device__ void signal(const kit::NextKernel& next, int row) const {
    next.start_if_brief(top + rows - row);
  }

  template <class Part, bool WithIndices = false>
  __device__ void forward() const {
    const kit::NextKernel next = kit::wait_for_previous_kernel();
    Strip<Part> strip(input, down, across, top, column);
#pragma unroll 1
    for (int row = top; row < bottom; ++row) {
      signal(next, row);
      strip.advance(row);
      result.store(row, column, strip.whole(0).pooled(weight(row, column)));
      if constexpr (WithIndices) indices.store(row, column, strip.indices());
    }
  }

  // With indices, Part is one whose gradient reads no input.
  template <class Part, bool WithIndices = false>
  __device__ void gradient() const {
    const kit::NextKernel next = kit::wait_for_previous_kernel();
    const int left = column - (reach - 1), first = max(top - (reach - 1), 0);
    Strip<Part> strip(input, down, across, first, left);
    Sums totals[window][STRIDE] = {};  // Of its pixels in the rows of the current windows.
#pragma unroll 1
    for (int row = first; row < bottom; ++row) {
      signal(next, row);
      // Few warps fit an SM, so they ask early. On an H100 that saves up to 7%.
      if (row + 1 < bottom) {
        if (Part::has_summary) strip.prefetch(row + 1);
        output_gradient.prefetch(min(row + 1, down.windows - 1), min(column, across.windows - 1));
      }
      Values gradients[reach];
      for (int k = 0; k < reach; ++k) {
        gradients[k] = output_gradient.load(row, left + k,
                                            down.has_window(row) && across.has_window(left + k));
      }
      strip.advance(row);
      for (int k = 0; k < reach; ++k) {
        if constexpr (WithIndices) {
          add_to_winners(totals, gradients[k], row, k);
        } else {
          add_shares(totals, strip, gradients[k], row, k);
        }
      }
      if (row >= top) store_cell(totals, row);
      for (int i = 0; i < window; ++i) {
        for (int j = 0; j < STRIDE; ++j) {
          totals[i][j] = i < kept_rows ? totals[i + STRIDE][j] : Sums();
        }
      }
    }
  }

  // Of the k-th window that the thread follows.
  template <class Part>
  __device__ void add_shares(Sums (&totals)[window][STRIDE], const Strip<Part>& strip,
                             const Values& gradient, int row, int k) const {
    const float its_weight = weight(row, column - (reach - 1) + k);
    for (int i = 0; i < window; ++i) {
      for (int j = 0; j < STRIDE && first_own + j < k * STRIDE + window; ++j) {
        const uint32_t tap = strip.tap_of(down.start_of(row) + i, across.start_of(column) + j);
        Part::add_share(totals[i][j], strip.whole(k).summary(), kit::widen(gradient), its_weight,
                        Values(), tap);
      }
    }
  }

  __device__ void add_to_winners(Sums (&totals)[window][STRIDE], const Values& gradient, int row,
                                 int k) const {
    const int index = column - (reach - 1) + k;
    const auto winners = indices.load(row, index, down.has_window(row) && across.has_window(index));
    const Sums shares = kit::widen(gradient);
    for (int i = 0; i < window; ++i) {
      for (int j = 0; j < STRIDE && first_own + j < k * STRIDE + window; ++j) {
        const int own = (down.start_of(row) + i) * across.size + across.start_of(column) + j;
        for (int lane = 0; lane < LANES; ++lane) {
          if (int(winners[lane]) == own) totals[i][j][lane] += shares[lane];
        }
      }
    }
  }

  __device__ void store_cell(const Sums (&totals)[window][STRIDE], int row) const {
    for (int i = 0; i < STRIDE; ++i) {
      for (int j = 0; j < STRIDE; ++j) {
        const int y = down.start_of(row) + i, x = across.start_of(column) + j;
        const Values rounded = kit::narrow<Element>(totals[i][j]);
        if (down.has_pixel(y) && across.has_pixel(x)) result.store(y, x, rounded);
      }
    }
  }

  Image<const Element> input, output_gradient;
  Image<Element> result;
  Image<int64_t> indices;
  Axis down, across;
  int column, top, bottom, rows;
  unsigned mode;
};

struct Arguments {
  const Element *input, *output_gradient;
  Element* result;
  int64_t* indices;
  unsigned count;
  // From the fastest, threads run along a pixel's packets, the columns, the strips and the images.
  kit::Divisor<uint32_t> depth, columns, strips;
  int rows, first_row, end_row, first_column;
  Axis down, across;
  unsigned mode;
};

__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  uint32_t index = blockIdx.x * THREADS + threadIdx.x;
  if (index >= a.count) return;
  const uint32_t packet = a.depth.take_from(index);
  const int column = a.first_column + a.columns.take_from(index);
  const int top = a.first_row + a.strips.take_from(index) * a.rows;
  const auto image = [&]<class T>(T* tensor, bool is_pooled) {
    const uint32_t height = is_pooled ? a.down.windows : a.down.size;
    const uint32_t depth = BY_PLANES ? 1 : a.depth.value, planes = BY_PLANES ? LANES : 1;
    const uint32_t row_runs = (is_pooled ? a.across.windows : a.across.size) * depth;
    const uint32_t plane_runs = height * row_runs;
    return Image<T>{tensor, index * planes * plane_runs + packet, plane_runs, row_runs, depth};
  };
  const Task task{
      .input = image(a.input, false),
      .output_gradient = image(a.output_gradient, true),
      .result = image(a.result, IS_FORWARD),
      .indices = image(a.indices, true),
      .down = a.down,
      .across = a.across,
      .column = column,
      .top = top,
      .bottom = min(top + a.rows, a.end_row),
      .rows = a.rows,
      .mode = a.mode,
  };

  const auto run = [&]<class Part>(Part) {
    if constexpr (IS_FORWARD) {
      task.forward<Part>();
    } else {
      task.gradient<Part>();
    }
  };
  using Max = pool::Max<Element, LANES>;
  using Average = pool::Average<Element, LANES>;
  if (a.indices != nullptr) {
    if constexpr (IS_FORWARD) {
      return task.forward<Max, true>();
    } else {
      return task.gradient<Average, true>();
    }
  }
  if (a.mode == pool::max_mode) return run(Max());
  run(Average());
}
