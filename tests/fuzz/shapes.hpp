// What must hold for any shape file: it gives problems that can be described, or an Error.
#pragma once

#include "harness/shapes/shape_file.hpp"
#include "lib/catalog/release_0_1.hpp"
#include "support/error.hpp"

namespace warpwright::harness {

// The length chooses the operation, since reading the file for each would be slow.
inline void survive_shapes(std::span<const uint8_t> input) {
  const std::string_view bytes(reinterpret_cast<const char*>(input.data()), input.size());
  const runtime::Schemas operations = runtime::basic_schemas();
  const Schema& operation = *operations[input.size() % operations.size()];
  try {
    for (const Shape& shape : parse_shapes(bytes, "input.csv", operation, {})) {
      describe(shape.problem);
      tensors_of(shape.problem);
    }
  } catch (const Error&) {
    return;
  }
}

}  // namespace warpwright::harness
