// Arrays whose type is known only at launch. Arithmetic is in f32 whatever the type, so one kernel
// serves all three, and only its loads and stores branch.
#pragma once

#include "common/dependent.cuh"
#include "common/packet.cuh"

namespace norms {

using Bytes16 = kit::Packet<uint32_t, 4>;

template <class T>
__device__ kit::Packet<float, kit::Packet<T>::size> widen(const Bytes16& words) {
  if constexpr (std::is_same_v<T, kit::bf16>) {
    // The toolkit's conversion takes two instructions for the upper half of a word.
    kit::Packet<uint32_t, 8> wide;
    for (int i = 0; i < 4; ++i) wide[2 * i] = words[i] << 16, wide[2 * i + 1] = words[i] & ~0xffffU;
    return kit::bit_cast<kit::Packet<float, 8>>(wide);
  } else {
    return kit::widen(kit::bit_cast<kit::Packet<T>>(words));
  }
}

__device__ inline Bytes16 load_bytes(const void* from, bool is_wanted) {
  return kit::load(static_cast<const uint32_t*>(from), is_wanted);
}

struct Array {
  // What 16 bytes hold. In f32 the last four are zeros.
  using Values = kit::Packet<float, 8>;

  __device__ explicit operator bool() const { return data != nullptr; }
  __device__ bool is_f32() const { return type == F32_CODE; }
  __device__ unsigned packet_size() const { return is_f32() ? 4 : 8; }
  __device__ unsigned element_bytes() const { return is_f32() ? 4 : 2; }
  __device__ char* at(int64_t index) const { return data + index * (is_f32() ? 4 : 2); }

  // Calls `use` with the array as a typed pointer.
  template <class Use>
  __device__ void with_type(Use use) const {
    if (type == BF16_CODE) return use(reinterpret_cast<kit::bf16*>(data));
    if (is_f32()) return use(reinterpret_cast<kit::f32*>(data));
    use(reinterpret_cast<kit::f16*>(data));
  }

  __device__ void prefetch(int64_t index) const {
    if (data != nullptr) kit::prefetch(at(index));
  }

  // An element is read in two steps, so that several can be in flight.
  __device__ uint32_t bits(int64_t index, bool is_wanted = true) const {
    uint32_t bits = 0;
    if (is_wanted && is_f32()) bits = reinterpret_cast<const uint32_t*>(data)[index];
    if (is_wanted && !is_f32()) bits = reinterpret_cast<const uint16_t*>(data)[index];
    return bits;
  }
  __device__ float value_of(uint32_t bits) const {
    const float half = kit::widen(kit::bit_cast<kit::f16>(static_cast<uint16_t>(bits)));
    return type == F16_CODE ? half : kit::bit_cast<float>(is_f32() ? bits : bits << 16);
  }
  __device__ float operator[](int64_t index) const { return value_of(bits(index)); }
  __device__ float get(int64_t index, float if_absent) const {
    const float value = value_of(bits(index, data != nullptr));
    return data != nullptr ? value : if_absent;
  }
  __device__ void set(int64_t index, float value) const {
    with_type([&]<class T>(T* elements) { elements[index] = kit::narrow<T>(value); });
  }

  __device__ Values unpack(const Bytes16& words) const {
    Values values{};
    with_type([&]<class T>(T*) {
      const auto wide = widen<T>(words);
      for (int i = 0; i < wide.size; ++i) values[i] = wide[i];
    });
    return values;
  }
  __device__ Bytes16 pack(const Values& values) const {
    Bytes16 words;
    with_type([&]<class T>(T*) {
      kit::Packet<float, kit::Packet<T>::size> wide;
      for (int i = 0; i < wide.size; ++i) wide[i] = values[i];
      words = kit::bit_cast<Bytes16>(kit::narrow<T>(wide));
    });
    return words;
  }

  char* data;
  unsigned type;
};

}  // namespace norms
