// What each mode knows about a part of a window, for N windows side by side.
//
// A kernel makes parts of single elements, and joins them in the order j, t, r, s:
//
//   Part::of(values, tap, is_inside)    `tap` tells the elements of one window apart. For an
//   element
//                                       of the padding, pass the nearest one of the input instead
//   Part::empty(tap)                    a part with no elements, before the one at `tap`
//   earlier.then(later)
//
// The part that is a whole window gives the results. `weight` is 1 over what an average divides by.
//
//   pooled(weight)
//   add_share(total, gradient, weight, values, tap)    adds one element's share of the gradient
//
// A share needs only the window's `summary`.
#pragma once

#include "common/packet.cuh"
#include "pool/shared/words.cuh"

namespace pool {

using kit::Packet;

// The runtime's numbers.
enum Mode : unsigned { max_mode, average_mode, average_with_padding_mode, l2_mode };

// With 16-bit elements, two share each instruction, and a tap must be below 0x7c00.
template <class T, int N>
struct Max {
  static constexpr bool has_summary = true;

  __device__ static Max of(const Packet<T, N>& values, uint32_t tap, bool /*is_inside*/ = true) {
    return {kit::bit_cast<Words>(values), kit::filled<words>(Word<T>::repeated(tap))};
  }

  __device__ static Max empty(uint32_t tap) {
    return of(kit::filled<N>(kit::narrow<T>(-INFINITY)), tap);
  }

  __device__ Max then(const Max& later) const {
    Max both;
    for (int i = 0; i < words; ++i) {
      both.greatest[i] = Word<T>::greater(greatest[i], later.greatest[i]);
      both.summary[i] =
          Word<T>::of_greater(greatest[i], summary[i], later.greatest[i], later.summary[i]);
    }
    return both;
  }

  __device__ Packet<T, N> pooled(float /*weight*/) const {
    return kit::bit_cast<Packet<T, N>>(greatest);
  }

  __device__ void add_share(Packet<float, N>& total, const Packet<float, N>& gradient,
                            float /*weight*/, const Packet<T, N>& /*values*/, uint32_t tap) const {
    for (int i = 0; i < words; ++i) {
      const int first = i * N / words;
      Word<T>::add_where_equal(summary[i], Word<T>::repeated(tap), &total[first], &gradient[first]);
    }
  }

  static constexpr int words = N * sizeof(T) / 4;
  using Words = Packet<uint32_t, words>;

  Words greatest;
  Words summary;  // The tap of the first greatest element.
};

// The sum of a function of each element, in f32.
template <class Part, class T, int N>
struct Summing {
  __device__ static Part of(const Packet<T, N>& values, uint32_t /*tap*/, bool is_inside = true) {
    Part part;
    for (int i = 0; i < N; ++i) part.summary[i] = is_inside ? Part::term(kit::widen(values[i])) : 0;
    return part;
  }

  __device__ static Part empty(uint32_t /*tap*/) { return {}; }

  __device__ Part then(const Part& later) const {
    Part both;
    for (int i = 0; i < N; ++i) both.summary[i] = summary[i] + later.summary[i];
    return both;
  }

  Packet<float, N> summary;
};

// Both kinds, which differ only in the weight. A share does not depend on the sum.
template <class T, int N>
struct Average : Summing<Average<T, N>, T, N> {
  static constexpr bool has_summary = false;

  __device__ static float term(float value) { return value; }

  __device__ Packet<T, N> pooled(float weight) const {
    Packet<float, N> mean;
    for (int i = 0; i < N; ++i) mean[i] = this->summary[i] * weight;
    return kit::narrow<T>(mean);
  }

  __device__ void add_share(Packet<float, N>& total, const Packet<float, N>& gradient, float weight,
                            const Packet<T, N>& /*values*/, uint32_t /*tap*/) const {
    for (int i = 0; i < N; ++i) total[i] = fmaf(gradient[i], weight, total[i]);
  }
};

template <class T, int N>
struct L2 : Summing<L2<T, N>, T, N> {
  static constexpr bool has_summary = true;

  __device__ static float term(float value) { return value * value; }

  __device__ Packet<T, N> pooled(float /*weight*/) const {
    Packet<float, N> norm;
    for (int i = 0; i < N; ++i) norm[i] = sqrtf(this->summary[i]);
    return kit::narrow<T>(norm);
  }

  // A window of zeros has no shares, even of an infinite gradient.
  __device__ void add_share(Packet<float, N>& total, const Packet<float, N>& gradient,
                            float /*weight*/, const Packet<T, N>& values, uint32_t /*tap*/) const {
    for (int i = 0; i < N; ++i) {
      const float squares = this->summary[i];
      const float sum = fmaf(gradient[i], kit::widen(values[i]) * rsqrtf(squares), total[i]);
      total[i] = squares == 0 ? total[i] : sum;
    }
  }
};

// Calls body(part), whose argument gives nothing but the type of the mode's parts.
template <class T, int N, class Body>
__device__ void with_mode(unsigned mode, Body body) {
  if (mode == max_mode) return body(Max<T, N>());
  if (mode == l2_mode) return body(L2<T, N>());
  body(Average<T, N>());
}

}  // namespace pool
