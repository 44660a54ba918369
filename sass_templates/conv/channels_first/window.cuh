// How a filter slides over a channels-first tensor, the source. window.py is the host's half.
//
// A *patch* holds what a range of pixels and a range of taps need of the source, as it lies there:
//
//                 segment 0            segment 1                 A segment is an image, and a line
//     line 0      ..xxxxxxxxx....      ...xxxxxxxxxxxxx..        is a channel. Or else a segment is
//     line 1      .....xxxxxxxxx.      ......xxxxxxxxxxxxx       a row of pixels, and a line is one
//     line 2      xxxxxxxxx......      .xxxxxxxxxxxxx....        row of a channel's taps.
//
// An element's offset in the source is its segment's plus its line's, and a rest. Both are rounded
// down to packets of 16 bytes, so every copy is aligned, whatever the width and the size of a
// plane. What rounding took off is added to the pixel's or the tap's place in the patch.
#pragma once

#include "conv/channels_first/place.cuh"
#include "conv/implicit/places.cuh"

namespace channels_first {

using Divisor = implicit::QuickDivisor;

__device__ inline uint32_t quotient(uint32_t dividend, const Divisor& divisor) {
  divisor.take_from(dividend);
  return dividend;
}

__device__ inline uint32_t rounded_down(uint32_t offset) { return offset / packet * packet; }

// The pixels of an input gradient that lie whole strides apart, a phase, meet the same taps. Each
// phase is a product of its own. The other passes have one phase.
struct Axis {
  struct Phase {
    int number, taps;
    Divisor tap_divisor;
    int origin;         // Where in the source its first pixel meets its first tap.
    int filter_offset;  // Of that tap.
  };

  __device__ Phase phase(int number) const {
    uint32_t strides = number + pad_remainder;
    const int first_tap = phases.take_from(strides), missing = first_tap >= long_phases;
    return {number, static_cast<int>(most_taps.value - missing), missing ? fewer_taps : most_taps,
            static_cast<int>(origin + strides + missing * dilation.value),
            first_tap * filter_stride + missing * filter_step};
  }

  __device__ Place bit_of_tap(int tap) const { return first_bit << tap % 32; }

  __device__ Place bits_of_pixel(const Phase& phase, int pixel) const {
    const auto taps_before = [&](int coordinate) {
      const int distance = max(coordinate - phase.origin - pixel * stride, 0);
      return __funnelshift_lc(~0U, 0, quotient(distance + dilation.value - 1, dilation));
    };
    return (taps_before(0) | ~taps_before(sources)) * first_bit & bits;
  }

  Divisor pixels;  // Of a phase.
  int sources, stride, origin;
  Divisor dilation;
  Place first_bit, bits;  // Those of its taps. They are 0 if no tap reaches the padding.
  Divisor phases;
  int pad_remainder, long_phases;  // Phases that start at a later tap have one tap fewer.
  Divisor most_taps, fewer_taps;
  int filter_stride, filter_step;  // In the filter: between two taps, and two of a phase.
  int results, result_step;        // The result's extent, and the step between a phase's pixels.
};

struct Layer {
  Axis w, h;
  uint32_t channels;                // That a group sums over.
  uint32_t plane, image;            // The source's strides.
  uint32_t row_step, tap_row_step;  // In the source, between rows of pixels and rows of taps.
  uint32_t by_rows;                 // Whether a segment is a row of pixels.
  Divisor segment_pixels, image_segments;
  Divisor segment_pitch;  // Like all of the following, in elements of the patch.
  uint32_t line_pitch;
  uint32_t reach;  // No tap's place in its line is greater.
};

// One phase of one group.
struct Window {
  __device__ Window(const Layer& layer, uint32_t group, uint32_t phase)
      : layer(layer),
        group(group),
        w(layer.w.phase(layer.w.phases.take_from(phase))),
        h(layer.h.phase(phase)) {}

  __device__ int taps() const { return layer.channels * w.taps * h.taps; }

  const Layer& layer;
  uint32_t group;
  Axis::Phase w, h;
};

// A range of the pixels of all images.
class Pixels {
 public:
  struct Pixel {
    uint32_t image, y, x;
  };

  __device__ Pixels(const Window& window, uint32_t first, int count)
      : window_(window),
        layer_(window.layer),
        first_(first),
        count_(count),
        first_segment_(quotient(first, layer_.segment_pixels)),
        start_(rounded_down(position_of(0))) {}

  __device__ int count() const { return count_; }

  __device__ Pixel operator[](int index) const {
    uint32_t rest = first_ + index;
    const uint32_t x = layer_.w.pixels.take_from(rest), y = layer_.h.pixels.take_from(rest);
    return {rest, y, x};
  }

  __device__ Place place_of(int index) const {
    const Pixel pixel = (*this)[index];
    const Place bits =
        layer_.w.bits_of_pixel(window_.w, pixel.x) | layer_.h.bits_of_pixel(window_.h, pixel.y);
    return index < count_ ? bits | (position_of(index) - start_) * sizeof(Element) : nowhere;
  }

  // How many packets a line has, and where in the source each lies, less the line's offset.
  __device__ int packets() const {
    return (position_of(count_ - 1) + layer_.reach - start_) / packet + 1;
  }
  __device__ uint32_t offset_of_packet(int number) const {
    uint32_t segment = start_ + number * packet;
    const uint32_t rest = layer_.segment_pitch.take_from(segment);
    segment += first_segment_;
    const uint32_t y = layer_.image_segments.take_from(segment);
    return rounded_down(offset_of_segment(segment, y)) + rest;
  }

 private:
  __device__ uint32_t offset_of_segment(uint32_t image, uint32_t y) const {
    return image * layer_.image + y * layer_.row_step + window_.h.origin * layer_.w.sources +
           window_.w.origin;
  }

  // In a line that would start with the first segment.
  __device__ uint32_t position_of(int index) const {
    const auto [image, y, x] = (*this)[index];
    const uint32_t segment_y = layer_.by_rows != 0 ? y : 0;
    const uint32_t segment = image * layer_.image_segments.value + segment_y - first_segment_;
    return segment * layer_.segment_pitch.value + offset_of_segment(image, segment_y) % packet +
           (y - segment_y) * layer_.row_step + x * layer_.w.stride;
  }

  const Window& window_;
  const Layer& layer_;
  uint32_t first_;
  int count_;
  uint32_t first_segment_, start_;
};

// A range of the taps of all a group's channels, in the order of a channels-first filter.
class Taps {
 public:
  struct Tap {
    uint32_t channel, y, x;
  };

  __device__ Taps(const Window& window, uint32_t first, int count)
      : window_(window),
        layer_(window.layer),
        first_(first),
        count_(count),
        channel_lines_(layer_.by_rows != 0 ? window.h.tap_divisor : Divisor{1, 1U << 31, 31}),
        first_line_(line_of(0)) {}

  __device__ int count() const { return count_; }

  __device__ Tap operator[](int index) const {
    uint32_t rest = first_ + index;
    const uint32_t x = window_.w.tap_divisor.take_from(rest);
    const uint32_t y = window_.h.tap_divisor.take_from(rest);
    return {rest, y, x};
  }

  __device__ Place place_of(int index) const {
    const auto [channel, y, x] = (*this)[index];
    const uint32_t line_y = layer_.by_rows != 0 ? y : 0;
    const uint32_t position = (line_of(index) - first_line_) * layer_.line_pitch +
                              exact_offset(channel, line_y) % packet +
                              (y - line_y) * layer_.tap_row_step + x * layer_.w.dilation.value;
    const Place bits = layer_.w.bit_of_tap(x) | layer_.h.bit_of_tap(y);
    return index < count_ ? bits | position * sizeof(Element) : nowhere;
  }

  // How many lines a patch has, and where in the source each lies.
  __device__ int lines() const { return line_of(count_ - 1) - first_line_ + 1; }
  __device__ uint32_t offset_of_line(int number) const {
    uint32_t channel = first_line_ + number;
    const uint32_t y = channel_lines_.take_from(channel);
    return rounded_down(exact_offset(channel, y));
  }

 private:
  __device__ uint32_t line_of(int index) const {
    const Tap tap = (*this)[index];
    return tap.channel * channel_lines_.value + (layer_.by_rows != 0 ? tap.y : 0);
  }

  __device__ uint32_t exact_offset(uint32_t channel, uint32_t y) const {
    return (window_.group * layer_.channels + channel) * layer_.plane + y * layer_.tap_row_step;
  }

  const Window& window_;
  const Layer& layer_;
  uint32_t first_;
  int count_;
  Divisor channel_lines_;
  uint32_t first_line_;
};

// The product's other operand, which has no padding: the filter, or the output gradient.
struct Dense {
  __device__ uint32_t offset_of_column(uint32_t group, uint32_t column) const {
    return group * group_stride + column * column_stride;
  }

  __device__ uint32_t offset_of(const Window& window, Taps::Tap tap) const {
    return origin + window.h.filter_offset + window.w.filter_offset + tap.channel * term_stride +
           tap.y * window.layer.h.filter_step + tap.x * window.layer.w.filter_step;
  }
  __device__ uint32_t offset_of(const Window& window, Pixels::Pixel pixel) const {
    return pixel.image * term_stride + pixel.y * window.layer.w.pixels.value + pixel.x;
  }

  const Element* data;
  uint32_t columns;  // Of a group.
  uint32_t origin, group_stride, column_stride;
  uint32_t term_stride;  // Between the channels of its terms, or their images.
};

}  // namespace channels_first
