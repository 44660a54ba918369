// The operands of one call, of any operation.
#pragma once

#include <functional>

#include "harness/device/device.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

struct Arguments {
  // With the problem's scalars, and every tensor null.
  explicit Arguments(const Problem& problem)
      : schema(problem.schema), tensors(schema->tensors.size()), scalars(schema->scalars.size()) {
    for (size_t index = 0; index < scalars.size(); ++index) {
      const double value = problem.scalars[index];
      const bool is_real = schema->scalars[index].type == WW_TYPE_F32;
      scalars[index] =
          is_real ? ww_scalar{.real = value} : ww_scalar{.integer = std::llrint(value)};
    }
  }

  void*& operator[](std::string_view tensor) {
    return tensors[schema->find_tensor(tensor).value()];
  }
  void* operator[](std::string_view tensor) const {
    return tensors[schema->find_tensor(tensor).value()];
  }
  ww_scalar& scalar(std::string_view name) { return scalars[index_of_scalar(name)]; }
  ww_scalar scalar(std::string_view name) const { return scalars[index_of_scalar(name)]; }

  // It points into this.
  ww_arguments view() const {
    return {sizeof(ww_arguments), tensors.data(), tensors.size(), scalars.data(),
            scalars.size(),       workspace,      workspace_bytes};
  }

  const Schema* schema;
  std::vector<void*> tensors;  // In the schema's order, like the scalars.
  std::vector<ww_scalar> scalars;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;

 private:
  size_t index_of_scalar(std::string_view name) const {
    return schema->operand(name) - schema->first_scalar_operand();
  }
};

using Launch = std::function<void(const Arguments&, CUstream)>;

}  // namespace warpwright::harness
