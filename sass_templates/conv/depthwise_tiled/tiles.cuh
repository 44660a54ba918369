// What the kernels of both layouts share: the cuts of an image, and elements in shared memory.
#pragma once

#include "common/async_copy.cuh"
#include "common/divisor.cuh"
#include "conv/shared/epilogue.cuh"

namespace depthwise {

constexpr int threads = 128, warps = threads / 32;

using Divisor = kit::Divisor<uint32_t>;
template <int N>
using Row = kit::Packet<float, N>;

// A kernel has code for a few windows. Returns visit(the one at `index`).
template <class First, class... Others, class Visit>
__device__ auto with_window(uint32_t index, Visit visit) {
  if constexpr (sizeof...(Others) > 0) {
    if (index > 0) return with_window<Others...>(index - 1, visit);
  }
  return visit(First{});
}

// Whether 0 <= index < end.
__device__ inline bool is_below(int index, int end) {
  return static_cast<uint32_t>(index) < static_cast<uint32_t>(end);
}

// The source is the tensor under the window. The results are the window's places: elements of the
// result or, in the filter gradient, of the output gradient.
struct Axis {
  int sources, results;
  int origin;  // The first source of the first cut, which is negative if it is padding.
  int shift;   // The first cut starts this far before the first result.
};

// A thread's share of one channel: some rows of a strip of results, and the source under them.
struct Band {
  int top, left, source_top, source_left;
};

template <class Window>
__device__ Band band_at(const Axis& h, const Axis& w, int row, int strip) {
  constexpr int down = Window::down, up = Window::up;
  const int column = strip * Window::width;
  return {row - (up > 1 ? h.shift : 0), column - (up > 1 ? w.shift : 0), h.origin + row * down / up,
          w.origin + column * down / up};
}

struct Elements {
  __device__ int size() const { return type == TYPE_F32 ? 4 : 2; }

  // N elements that lie `Pitch` apart in shared memory. Each bit of `wanted` that is clear gives 0.
  template <int N, int Pitch>
  __device__ Row<N> read(uint32_t address, uint32_t wanted = ~0U) const {
    const auto words_of = [&]<class Word>(Word) {
      kit::Packet<uint32_t, N> words;
      for (int i = 0; i < N; ++i) {
        words[i] = (wanted >> i & 1) != 0 ? kit::in_shared<Word>(address)[i * Pitch] : 0;
      }
      return words;
    };
    if (type == TYPE_F32) return kit::bit_cast<Row<N>>(words_of(uint32_t{}));
    const auto words = words_of(uint16_t{});
    Row<N> row;
    if (type == TYPE_F16) {
      for (int i = 0; i < N; ++i) row[i] = kit::widen(__ushort_as_half(words[i]));
    } else {
      for (int i = 0; i < N; ++i) row[i] = __uint_as_float(words[i] << 16);
    }
    return row;
  }

  uint32_t type;
};

// One filter for each channel, with its weights side by side, as they are in both layouts.
struct Filters {
  // The block widens `count` filters into shared memory. Returns where filter `wanted` of those
  // will be after a barrier. Reversing all the elements turns each filter round.
  __device__ const float* stage(float* to, Elements elements, int taps, uint32_t first, int count,
                                int wanted) const {
    constexpr int batch = 7;
    const int last = count * taps - 1;
#pragma unroll 1
    for (int start = threadIdx.x; start <= last; start += batch * threads) {
      Row<batch> values;
      conv::with_type(elements.type, [&]<class T>(T) {
        const T* from = static_cast<const T*>(data) + int64_t{first} * taps + start;
        for (int i = 0; i < batch; ++i) {
          values[i] =
              kit::widen(conv::load_if<1>(from + i * threads, start + i * threads <= last)[0]);
        }
      });
      for (int i = 0; i < batch; ++i) {
        const int at = start + i * threads;
        if (at <= last) to[are_reversed ? last - at : at] = values[i];
      }
    }
    return to + (are_reversed ? count - 1 - wanted : wanted) * taps;
  }

  const void* data;
  uint32_t are_reversed;
};

}  // namespace depthwise
