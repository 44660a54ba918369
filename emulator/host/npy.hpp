// NumPy's .npy files: dense, little-endian arrays in C order.
#pragma once

#include <string>
#include <vector>

#include "asm/cubin/bytes.hpp"

namespace warpwright::emulator {

struct Array {
  char kind = 'u';  // NumPy's: f, i, u, b, or V for a type that it does not know, such as bfloat16.
  uint32_t element_bytes = 1;
  std::vector<uint64_t> shape;
  sass::Bytes data;

  // From the shape. Throws Error when it would not fit in any memory.
  uint64_t byte_count() const;
};

Array parse_npy(sass::ByteView file, const std::string& name);  // Throws Error.
sass::Bytes format_npy(const Array& array);

}  // namespace warpwright::emulator
