// 16-bit channels last, with any number of channels and any alignment: a thread loads the elements
// of its own band straight into registers. Threads are numbered by channel and then by band, with
// no gaps, so a warp's access is a few runs of memory, and no lane is idle for want of a channel.
#pragma once

#include "conv/depthwise_tiled/square.cuh"

namespace depthwise {

struct Layer {
  struct Place : Band {
    uint32_t image;
    int rows;
  };

  // The channels are cut into slices of about equal width. A block has threads of only one.
  struct Seat {
    uint32_t block;                // Among those of the slice.
    uint32_t first_channel, slot;  // The threads of one channel have a slot each.
    int channels, own;             // The slice's channels, and the thread's among them.
  };

  __device__ Seat seat() const {
    const auto [block, slice] = slices.divide(blockIdx.x);
    const auto [slot, own] = slice_channels.divide(block * threads + threadIdx.x);
    const uint32_t first = slice * slice_channels.value;
    return {block, first, slot, static_cast<int>(min(channels - first, slice_channels.value)),
            static_cast<int>(own)};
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
  Divisor slices, slice_channels, strips, bands;
  uint32_t items;  // The bands of all strips and images.
};

// Bit i tells whether 0 <= first + i < end.
__device__ inline uint32_t bits_inside(int first, int end) {
  const auto bits_below = [](int count) { return __funnelshift_lc(~0U, 0, max(count, 0)); };
  return bits_below(end - first) & ~bits_below(-first);
}

// The address of pixel x of a row, in one instruction.
template <class Byte>
__device__ Byte* pixel_at(Byte* row, uint32_t x, uint32_t pixel_bytes) {
  return row + uint64_t{x} * kit::fresh(pixel_bytes);
}

// Unlike conv::load_if, this fills a whole register, so nothing waits to zero its upper half.
__device__ inline uint32_t word_if(const void* from, uint32_t is_wanted) {
  uint32_t word = 0;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.nc.u16 %0, [%1]; }"
               : "+r"(word)
               : "l"(from), "r"(is_wanted));
  return word;
}

__device__ inline float widen(uint32_t word, bool is_f16) {
  return is_f16 ? kit::widen(__ushort_as_half(word)) : __uint_as_float(word << 16);
}

// Gives `Rows` rows of `Pixels` pixels at a time, with zeros for padding. The next rows are on
// their way to registers meanwhile. Those are too few bytes to keep memory busy, so L2 prefetches
// more.
template <int Pixels, int Rows>
class Stream {
 public:
  // The stream starts at row `top + first` of an image, and needs those from `top` to `top +
  // count`.
  __device__ Stream(const Layer& layer, const void* tensor, int height, int width, uint32_t image,
                    uint32_t channel, int top, int left, int first, int count)
      : is_f16_(layer.elements.type == TYPE_F16), pixel_bytes_(2 * layer.channels) {
    const int least = max(top, 0);
    row_ = top + first - least;
    rows_ = max(min(top + count, height) - least, 0);
    pitch_ = width * pixel_bytes_;
    next_ = static_cast<const char*>(tensor) + (int64_t{image} * height + top + first) * pitch_ +
            (left * pixel_bytes_ + 2 * static_cast<int>(channel));
    inside_ = bits_inside(left, width);
    request();
#pragma unroll 1
    for (int row = 0; row < ahead + Rows; ++row) prefetch(row);
  }

  // This waits for all the thread's loads, so read every stream before any advances.
  __device__ kit::Packet<Row<Pixels>, Rows> read() const {
    kit::Packet<Row<Pixels>, Rows> rows;
    const auto widen_all = [&](bool is_f16) {
      for (int row = 0; row < Rows; ++row) {
        for (int x = 0; x < Pixels; ++x) rows[row][x] = widen(words_[row][x], is_f16);
      }
    };
    is_f16_ ? widen_all(true) : widen_all(false);
    return rows;
  }

  __device__ void advance() {
    request();
    for (int row = ahead; row < ahead + Rows; ++row) prefetch(row);
  }

 private:
  static constexpr int ahead = 2;  // The rows between those that are loaded and those prefetched.

  __device__ void request() {
#pragma unroll
    for (int row = 0; row < Rows; ++row, ++row_, next_ += pitch_) {
      const uint32_t inside = is_below(row_, rows_) ? inside_ : 0;
#pragma unroll
      for (int x = 0; x < Pixels; ++x) {
        words_[row][x] = word_if(pixel_at(next_, x, pixel_bytes_), inside & (1 << x));
      }
    }
  }

  // Neighbouring lanes have the same sectors, so each asks for only one pixel in eight.
  __device__ void prefetch(int row) const {
    const int own = threadIdx.x % 8;
    const uint32_t inside = is_below(row_ + row, rows_) ? inside_ >> own : 0;
    for (int x = 0; x < Pixels - 1; x += 8) {
      const char* address = next_ + (row * pitch_ + (own + x) * pixel_bytes_);
      asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p prefetch.global.L2 [%0]; }"
                   :
                   : "l"(address), "r"(inside & (1 << x)));
    }
  }

  bool is_f16_;
  const char* next_;
  int pixel_bytes_, pitch_, row_, rows_;
  uint32_t inside_, words_[Rows][Pixels];
};

// The source under a band, from the given step on.
template <class Window>
struct SourceStream : Stream<Window::span, Window::down> {
  __device__ SourceStream(const Layer& layer, const void* source, const Layer::Place& place,
                          uint32_t channel, int step)
      : SourceStream::Stream(layer, source, layer.h.sources, layer.w.sources, place.image, channel,
                             place.source_top, place.source_left, Window::source_row(step),
                             Window::reach(place.rows)) {}
};

}  // namespace depthwise
