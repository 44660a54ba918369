// Channels first: a block takes some whole planes of an image, or some whole rows of one plane.
// Either way its tile of each tensor is one run of memory, which it copies in packets of 16 bytes
// whatever the width. A thread takes one band. Padding is not stored, but masked.
#pragma once

#include "conv/depthwise_tiled/tiles.cuh"

namespace depthwise {

// A tile's elements of one tensor: from row `top` of its first plane, to `bottom` of its last.
struct Run {
  __device__ Run(int64_t plane, int planes, int height, int width, int top, int rows)
      : top(min(max(top, 0), height)),
        bottom(min(max(top + rows, 0), height)),
        height(height),
        width(width),
        first((plane * height + this->top) * width),
        count(((planes - 1) * height + bottom - this->top) * width) {}

  // In shared memory a run starts this far in, so that it is aligned as in the tensor.
  __device__ int lead() const { return static_cast<int>(first) & 7; }

  __device__ int index_of(int plane, int row, int column) const {
    return lead() + (plane * height + row - top) * width + column;
  }

  // Packets may reach beyond the run, but not beyond the tensor's whole packets, which end at byte
  // `packed`: compute-sanitizer takes a shorter cp.async there for a read of all 16 bytes.
  __device__ void copy(uint32_t to, const void* tensor, int64_t packed, Elements elements) const {
    const int64_t start = (first - lead()) * elements.size();
    const char* from = static_cast<const char*>(tensor) + start;
    const int bytes = count > 0 ? (lead() + count) * elements.size() : 0;
    const int end = min(int64_t{bytes}, packed - start);
#pragma unroll 1
    for (int at = 16 * threadIdx.x; at < end; at += 16 * threads) {
      kit::copy_or_zero<16>(to + at, from + at, true);
    }
    if (const int at = end + threadIdx.x; at < bytes) *kit::in_shared<char>(to + at) = from[at];
  }

  int top, bottom, height, width;
  int64_t first;
  int count;
};

// The bits of those of N places, from `first` on, that are from 0 to below `end`.
template <int N>
__device__ uint32_t inside_mask(int first, int end) {
  const auto below = [](int count) { return (1U << min(max(count, 0), N)) - 1; };
  return below(end - first) & ~below(-first);
}

// A thread's view of a run in shared memory, from the corner of its band.
class Reader {
 public:
  __device__ Reader(const Run& run, uint32_t memory, Elements elements, int plane, int top,
                    int left)
      : elements_(elements),
        address_(memory + run.index_of(plane, top, left) * elements.size()),
        top_(top - run.top),
        rows_(run.bottom - run.top),
        left_(left),
        width_(run.width),
        height_(run.height) {}

  template <int N>
  __device__ Row<N> row(int row, int later_plane = 0) const {
    const uint32_t wanted = inside_mask<N>(left_, width_);
    return read<N>(later_plane * height_ + row, is_below(top_ + row, rows_) ? wanted : 0);
  }

  // N rows of a plane that has one column.
  template <int N>
  __device__ Row<N> column(int row) const {
    return read<N>(row, inside_mask<N>(top_ + row, rows_));
  }

 private:
  template <int N>
  __device__ Row<N> read(int row, uint32_t wanted) const {
    return elements_.read<N, 1>(address_ + row * (width_ * elements_.size()), wanted);
  }

  Elements elements_;
  uint32_t address_;
  int top_, rows_, left_, width_, height_;
};

struct Layer {
  uint32_t window;
  Elements elements;
  Axis h, w;
  int channels, taps;
  int rows, planes;       // Of a band, and of a tile.
  Divisor strips, bands;  // Of a tile's plane.
  Divisor slices;         // The tiles that share a plane.
  Divisor channel_blocks;
  int64_t packed_sources, packed_results;  // Each tensor's bytes, rounded down to whole packets.
};

// A block's tile, and this thread's band in it. The slices of all images count up to `number`.
template <class Window>
struct Tile {
  __device__ Tile(const Layer& layer, uint32_t channel, uint32_t number) : layer(layer) {
    const int first_row = layer.slices.take_from(number) * layer.bands.value * layer.rows;
    first_plane = int64_t{number} * layer.channels + channel;
    planes = min(layer.planes, layer.channels - channel);
    whole = band_at<Window>(layer.h, layer.w, first_row, 0);
    uint32_t rest = threadIdx.x;
    const uint32_t strip = layer.strips.take_from(rest);
    const int row = first_row + layer.bands.take_from(rest) * layer.rows;
    band = band_at<Window>(layer.h, layer.w, row, strip);
    plane = rest;
  }

  __device__ Run sources() const {
    return {first_plane,     planes,           layer.h.sources,
            layer.w.sources, whole.source_top, Window::reach(rows(), layer.taps)};
  }

  __device__ Run results() const {
    return {first_plane, planes, layer.h.results, layer.w.results, whole.top, rows()};
  }

  __device__ int source_plane() const { return plane / Window::group * Window::group; }
  __device__ int rows() const { return layer.bands.value * layer.rows; }
  __device__ bool has_band() const { return plane < planes && band.top < layer.h.results; }

  const Layer& layer;
  int64_t first_plane;
  int planes, plane;
  Band whole, band;
};

}  // namespace depthwise
