// Where a tensor's elements lie, for the host and the device alike.
#pragma once

#include <array>

#include "harness/numbers.hpp"

namespace warpwright::harness {

struct Axis {
  int64_t extent = 1;
  int64_t stride = 0;  // In elements.

  bool operator==(const Axis&) const = default;
};

// An element's index counts in row-major order of the axes, whatever their strides.
struct Tensor {
  static constexpr int most_axes = 8;

  int type = WW_TYPE_F32;
  int rank = 1;
  std::array<Axis, most_axes> axes = {Axis{0}};  // The outermost comes first.
  uint64_t address = 0;
  int alignment = 16;  // What the problem promises of the address, in bytes.

  constexpr int64_t elements() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= axes[axis].extent;
    return count;
  }

  // In elements from the first.
  constexpr int64_t offset_of(int64_t index) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      offset += index % axes[axis].extent * axes[axis].stride;
      index /= axes[axis].extent;
    }
    return offset + index * axes[0].stride;
  }

  // From the first element to the last.
  constexpr int64_t span_bytes() const {
    return elements() == 0 ? 0 : (offset_of(elements() - 1) + 1) * size_of(type);
  }

  // The same memory, with an axis along which it repeats counted once.
  constexpr Tensor distinct() const {
    Tensor tensor = *this;
    for (Axis& axis : tensor.axes) {
      if (axis.stride == 0) axis.extent = std::min<int64_t>(axis.extent, 1);
    }
    return tensor;
  }
};

// These two need an address in the memory of the processor that runs them.
WW_ANYWHERE inline uint64_t load_bits(uint64_t address, int64_t offset, int bytes) {
  if (bytes == 1) return reinterpret_cast<const uint8_t*>(address)[offset];
  if (bytes == 2) return reinterpret_cast<const uint16_t*>(address)[offset];
  if (bytes == 4) return reinterpret_cast<const uint32_t*>(address)[offset];
  return reinterpret_cast<const uint64_t*>(address)[offset];
}

WW_ANYWHERE inline void store_bits(uint64_t address, int64_t offset, int bytes, uint64_t bits) {
  if (bytes == 1) reinterpret_cast<uint8_t*>(address)[offset] = bits;
  if (bytes == 2) reinterpret_cast<uint16_t*>(address)[offset] = bits;
  if (bytes == 4) reinterpret_cast<uint32_t*>(address)[offset] = bits;
  if (bytes == 8) reinterpret_cast<uint64_t*>(address)[offset] = bits;
}

}  // namespace warpwright::harness
