// What the emulator keeps in a CUtensorMap. The real layout is opaque, so this one is our own.
#pragma once

#include <array>
#include <cstdint>

namespace warpwright::emulator {

struct TensorMap {
  static constexpr uint32_t encoded = 0x70616d74;  // "tmap"
  static constexpr int most_dimensions = 5;

  enum class Element : uint8_t { unsigned_integer, signed_integer, f16, bf16, f32, tf32, f64 };

  uint32_t mark = encoded;
  uint8_t rank = 0;
  uint8_t element_bytes = 0;
  Element element = Element::unsigned_integer;
  uint8_t swizzle_bytes = 0;  // 0, 32, 64 or 128.
  uint64_t address = 0;
  std::array<uint64_t, most_dimensions> extents{};
  std::array<uint64_t, most_dimensions> strides{};  // In bytes.
  std::array<uint16_t, most_dimensions> box{};
  std::array<uint8_t, most_dimensions> steps{};  // Between the elements of the box that are moved.
  bool fills_with_nan = false;
  // An im2col map's box is channels by pixels. Its corners are offsets from the first and the last
  // pixel of an image, from w outwards.
  bool is_im2col = false;
  std::array<int16_t, most_dimensions - 2> lower{}, upper{};

  // The spatial axes share 16 bits, in a corner and in an instruction's offsets.
  int spatial_bits() const { return 16 / (rank - 2); }
};

// TMA and wgmma spread a tile over the banks by mixing an address's 128-byte row into its 16-byte
// column.
constexpr uint32_t swizzled(uint32_t address, uint32_t swizzle_bytes) {
  return swizzle_bytes == 0 ? address : address ^ (address >> 3 & (swizzle_bytes - 16));
}

}  // namespace warpwright::emulator
