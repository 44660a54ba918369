// Channels last: a warp takes one band of 32 channels, a lane each, and streams its rows through
// shared memory of its own. The warps of a block have the same channels, and neighbouring bands.
#pragma once

#include "common/fragment.cuh"
#include "conv/depthwise_tiled/square.cuh"

namespace depthwise {

template <class Window>
constexpr int stages = Window::down == 1 ? 4 : 3;

struct Layer {
  struct Place : Band {
    uint32_t image;
    int rows;
  };

  // Takes the block's channels off its number.
  __device__ uint32_t take_first_channel(uint32_t& block) const {
    return 32 * channel_blocks.take_from(block);
  }

  template <class Window>
  __device__ Place place_of(uint32_t item) const {
    const uint32_t strip = strips.take_from(item), row = bands.take_from(item) * rows;
    const Band band = band_at<Window>(h, w, row, strip);
    return {band, item, min(rows, h.results - band.top)};
  }

  uint32_t window;
  Elements elements;
  Axis h, w;
  int channels, rows;  // The rows of a band.
  Divisor channel_blocks, strips, bands;
  uint32_t items;  // The bands of all strips and images.
};

// Like kit::copy_or_zero. A warp wants as little as 64 bytes of a pixel, so L2 is asked to fetch
// the channels of the neighbouring blocks in the same visit to memory.
__device__ inline void copy_or_zero(uint32_t to, const char* from, uint32_t is_inside) {
  asm volatile(
      "{ .reg .pred is_outside; setp.eq.u32 is_outside, %2, 0; "
      "cp.async.cg.shared.global.L2::256B [%0], [%1], 16, is_outside; }" ::"r"(to),
      "l"(from), "r"(is_inside));
}

// A ring of stages, each with `Rows` rows of `Pixels` pixels. Padding arrives as zeros. A lane
// reads the channels of its group.
template <int Pixels, int Rows, int Group = 1>
class Queue {
 public:
  // The queue starts at row `top + first` of an image, and needs those from `top` to `top + count`.
  __device__ Queue(const Layer& layer, uint32_t memory, const void* tensor, int height, int width,
                   uint32_t image, uint32_t channel, int top, int left, int first, int count)
      : elements_(layer.elements), channels_(layer.channels) {
    const int size = elements_.size(), lane = kit::lane_index();
    const int pixel = left + (size == 4 ? lane / 8 : lane / 4), byte = lane * 16 & (32 * size - 1);
    const int least = max(top, 0);
    row_ = top + first - least;
    rows_ = max(min(top + count, height) - least, 0);
    pitch_ = width * channels_ * size;
    next_ = static_cast<const char*>(tensor) + (int64_t{image} * height + top + first) * pitch_ +
            ((int64_t{pixel} * channels_ + channel) * size + byte);
    const int end =
        channel * size + byte < channels_ * size ? max(min(width, left + Pixels), 0) : 0;
    for (int i = 0; i < copies(4); ++i) {
      inside_ |= is_below(pixel + i * (size == 4 ? 4 : 8), end) << i;
    }
    // Or the compiler works these out again in every step.
    write_ = kit::fresh(memory + 16 * lane);
    read_ = kit::fresh(memory + size * (lane / Group * Group));
    row_bytes_ = kit::fresh(row_bytes(elements_));
  }

  __device__ static int stage_bytes(Elements elements) { return Rows * row_bytes(elements); }

  __device__ void request(int stage) {
    for (int row = 0; row < Rows; ++row, ++row_, next_ += pitch_) {
      const uint32_t to = write_ + (stage * Rows + row) * row_bytes_;
      const uint32_t inside = is_below(row_, rows_) ? inside_ : 0;
      for (int i = 0; i < copies(4); ++i) {
        if (i == copies(2) && elements_.size() == 2) break;
        copy_or_zero(to + 512 * i, next_ + 16 * i * channels_, inside & (1 << i));
      }
    }
  }

  __device__ auto read(int stage) const {
    kit::Packet<Row<Pixels>, Rows * Group> rows;
    for (int row = 0; row < Rows; ++row) {
      const uint32_t address = read_ + (stage * Rows + row) * row_bytes_;
      if constexpr (Group == 1) {
        rows[row] = elements_.read<Pixels, 32>(address);
      } else {
        conv::with_type(elements_.type, [&]<class T>(T) {
          for (int x = 0; x < Pixels; ++x) {
            const auto members = kit::widen(kit::load<Group>(kit::in_shared<T>(address) + 32 * x));
            for (int i = 0; i < Group; ++i) rows[row * Group + i][x] = members[i];
          }
        });
      }
    }
    return rows;
  }

 private:
  // The warp copies 512 bytes at a time.
  static constexpr int copies(int size) { return (Pixels * 32 * size + 511) / 512; }
  __device__ static int row_bytes(Elements elements) {
    return 512 * (elements.size() == 4 ? copies(4) : copies(2));
  }

  Elements elements_;
  const char* next_;
  int channels_, pitch_, row_, rows_;
  uint32_t inside_ = 0, write_, read_, row_bytes_;
};

// The source under a band, from the given step on.
template <class Window>
struct SourceQueue : Queue<Window::span, Window::down, Window::group> {
  __device__ SourceQueue(const Layer& layer, uint32_t memory, const void* source,
                         const Layer::Place& place, uint32_t channel, int step)
      : SourceQueue::Queue(layer, memory, source, layer.h.sources, layer.w.sources, place.image,
                           channel, place.source_top, place.source_left, Window::source_row(step),
                           Window::reach(place.rows)) {}

  __device__ static int bytes(Elements elements) {
    return stages<Window> * SourceQueue::stage_bytes(elements);
  }
};

// Keeps all stages but one of some queues in flight.
template <int Stages>
class Pipeline {
 public:
  template <class... Queues>
  __device__ explicit Pipeline(Queues&... queues) {
#pragma unroll 1
    for (int stage = 0; stage < Stages - 1; ++stage) {
      (queues.request(stage), ...);
      kit::commit_copies();
    }
  }

  // Refills the stage that was read last, and returns the next one.
  template <class... Queues>
  __device__ int advance(Queues&... queues) {
    kit::wait_for_copies<Stages - 2, 32>();
    (queues.request(stage_), ...);
    kit::commit_copies();
    return stage_ = stage_ == Stages - 1 ? 0 : stage_ + 1;
  }

  __device__ static void drain() { kit::wait_for_copies<0, 32>(); }

 private:
  int stage_ = Stages - 1;
};

}  // namespace depthwise
