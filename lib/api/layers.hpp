// What the typed fronts of linear.h and quantized.h share.
#pragma once

#include <warpwright/quantized.h>

#include "lib/api/calls.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_packing> = 56;

struct NamedPointer {
  const char* name;
  const void* pointer;
};

// Tensors that are not named are null.
inline void call_with(ww_handle& handle, Problem problem, std::initializer_list<NamedPointer> given,
                      void* workspace, std::size_t workspace_bytes, ww_stream stream) {
  std::vector<const void*> tensors(problem.schema->tensors.size());
  for (const auto& [name, pointer] : given) {
    if (pointer != nullptr) tensors[problem.schema->find_tensor(name).value()] = pointer;
  }
  const ww_arguments args{.size = sizeof args,
                          .tensors = tensors.data(),
                          .tensor_count = tensors.size(),
                          .workspace = workspace,
                          .workspace_bytes = workspace_bytes};
  fit_to_call(problem, args);
  call(handle, problem, args, stream);
}

}  // namespace warpwright::runtime
