// Neighbouring elements that a thread loads or stores at once.
#pragma once

#include <type_traits>

#include "common/elements.cuh"

namespace kit {

// By default as many elements as the widest access takes. N is a power of two.
template <class T, int N = 16 / sizeof(T)>
struct Packet {
  static constexpr int size = N;

  __device__ T& operator[](int index) { return elements[index]; }
  __device__ const T& operator[](int index) const { return elements[index]; }

  T elements[N];
};

namespace detail {

// A packet's bits as the units of its accesses. The compiler would split a copy of its elements.
template <int Bytes>
using Unit = std::conditional_t<
    Bytes >= 16, uint4,
    std::conditional_t<Bytes == 8, uint2, std::conditional_t<Bytes == 4, uint32_t, uint16_t>>>;
template <int Bytes>
using Units = Packet<Unit<Bytes>, Bytes / sizeof(Unit<Bytes>)>;

template <class T>
__device__ uint32_t narrow_pair(float low, float high) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    static_assert(std::is_same_v<T, bf16>, "the type must be f32, f16 or bf16");
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

}  // namespace detail

// `from` is aligned to the packet's size, or to 16 bytes. N = 0 stands for a packet of 16 bytes.
// Unless it `is_wanted`, nothing is read and the packet is zeros.
template <int N = 0, class T>
__device__ auto load(const T* from, bool is_wanted = true) {
  using Result = Packet<T, N == 0 ? Packet<T>::size : N>;
  using Units = detail::Units<sizeof(Result)>;
  Units units{};
  if (is_wanted) units = *reinterpret_cast<const Units*>(from);
  return bit_cast<Result>(units);
}

// `to` is aligned likewise.
template <class T, int N>
__device__ void store(T* to, const Packet<T, N>& packet) {
  using Units = detail::Units<sizeof packet>;
  *reinterpret_cast<Units*>(to) = bit_cast<Units>(packet);
}

template <int N, class T>
__device__ Packet<T, N> filled(T value) {
  Packet<T, N> packet;
  for (int i = 0; i < N; ++i) packet[i] = value;
  return packet;
}

template <class T, int N>
__device__ Packet<float, N> widen(const Packet<T, N>& packet) {
  Packet<float, N> wide;
  for (int i = 0; i < N; ++i) wide[i] = widen(packet[i]);
  return wide;
}

// One instruction rounds two values to a 16-bit type.
template <class T, int N>
__device__ Packet<T, N> narrow(const Packet<float, N>& wide) {
  if constexpr (std::is_same_v<T, f32>) {
    return wide;
  } else if constexpr (N == 1) {
    return {narrow<T>(wide[0])};
  } else {
    Packet<uint32_t, N / 2> pairs;
    for (int i = 0; i < N / 2; ++i) pairs[i] = detail::narrow_pair<T>(wide[2 * i], wide[2 * i + 1]);
    return bit_cast<Packet<T, N>>(pairs);
  }
}

}  // namespace kit
