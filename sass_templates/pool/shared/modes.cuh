// What each mode knows about a part of a window, for N windows side by side.
//
// A kernel makes parts of single elements, and joins them in the order j, t, r, s:
//
//   Part::of(values, tap, is_inside)    `tap` tells the elements of one window apart. In place of
//                                       the padding, pass the nearest element of the input
//   Part::empty(tap)                    a part with no elements, before the one at `tap`
//   earlier.then(later)
//
// The part that is a whole window gives the results. `weight` is 1 over what an average divides by.
//
//   pooled(weight)
//   summary()     all that the gradient needs to know of the window, 4 bytes for each at most
//   Part::add_share(total, summary, gradient, weight, values, tap)     for one of its elements
#pragma once

#include "common/packet.cuh"
#include "pool/shared/words.cuh"

namespace pool {

using kit::Packet;

// In the order of operation.py.
enum Mode : unsigned { max_mode, average_mode, average_with_padding_mode, l2_mode, lp_mode };

// With 16-bit elements, two share each instruction, and a tap must be below 0x7c00.
template <class T, int N>
struct Max {
  static constexpr int words = N * sizeof(T) / 4;
  static constexpr bool has_summary = true;
  using Words = Packet<uint32_t, words>;
  using Summary = Words;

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
      both.winner[i] =
          Word<T>::of_greater(greatest[i], winner[i], later.greatest[i], later.winner[i]);
    }
    return both;
  }

  __device__ Packet<T, N> pooled(float /*weight*/) const {
    return kit::bit_cast<Packet<T, N>>(greatest);
  }

  __device__ Summary summary() const { return winner; }

  __device__ static void add_share(Packet<float, N>& total, const Summary& winner,
                                   const Packet<float, N>& gradient, float /*weight*/,
                                   const Packet<T, N>& /*values*/, uint32_t tap) {
    for (int i = 0; i < words; ++i) {
      const int first = i * N / words;
      Word<T>::add_where_equal(winner[i], Word<T>::repeated(tap), &total[first], &gradient[first]);
    }
  }

  Words greatest;
  Words winner;  // The tap of the first greatest element.
};

// The sum of a function of each element, in f32.
template <class Part, class T, int N>
struct Summing {
  using Summary = Packet<float, N>;

  __device__ static Part of(const Packet<T, N>& values, uint32_t /*tap*/, bool is_inside = true) {
    Part part;
    for (int i = 0; i < N; ++i) part.sum[i] = is_inside ? Part::term(kit::widen(values[i])) : 0;
    return part;
  }

  __device__ static Part empty(uint32_t /*tap*/) { return {}; }

  __device__ Part then(const Part& later) const {
    Part both;
    for (int i = 0; i < N; ++i) both.sum[i] = sum[i] + later.sum[i];
    return both;
  }

  Packet<float, N> sum;
};

// Both kinds, which differ only in the weight. Their gradient does not depend on the input.
template <class T, int N>
struct Average : Summing<Average<T, N>, T, N> {
  static constexpr bool has_summary = false;

  __device__ static float term(float value) { return value; }

  __device__ Packet<T, N> pooled(float weight) const {
    Packet<float, N> mean;
    for (int i = 0; i < N; ++i) mean[i] = this->sum[i] * weight;
    return kit::narrow<T>(mean);
  }

  __device__ Packet<float, N> summary() const { return {}; }

  __device__ static void add_share(Packet<float, N>& total, const Packet<float, N>& /*summary*/,
                                   const Packet<float, N>& gradient, float weight,
                                   const Packet<T, N>& /*values*/, uint32_t /*tap*/) {
    for (int i = 0; i < N; ++i) total[i] = fmaf(gradient[i], weight, total[i]);
  }
};

template <class T, int N>
struct L2 : Summing<L2<T, N>, T, N> {
  static constexpr bool has_summary = true;

  __device__ static float term(float value) { return value * value; }

  __device__ Packet<T, N> pooled(float /*weight*/) const {
    Packet<float, N> norm;
    for (int i = 0; i < N; ++i) norm[i] = sqrtf(this->sum[i]);
    return kit::narrow<T>(norm);
  }

  __device__ Packet<float, N> summary() const {
    Packet<float, N> inverse_norm;
    for (int i = 0; i < N; ++i) inverse_norm[i] = rsqrtf(this->sum[i]);
    return inverse_norm;
  }

  // A window of zeros has no shares, even of an infinite gradient.
  __device__ static void add_share(Packet<float, N>& total, const Packet<float, N>& inverse_norm,
                                   const Packet<float, N>& gradient, float /*weight*/,
                                   const Packet<T, N>& values, uint32_t /*tap*/) {
    for (int i = 0; i < N; ++i) {
      const float sum = fmaf(gradient[i], kit::widen(values[i]) * inverse_norm[i], total[i]);
      total[i] = inverse_norm[i] == INFINITY ? total[i] : sum;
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
