// The C API: the typed front of norms and softmax, which sass_templates/norm/operation.py declares.
#include <warpwright/norm.h>

#include "lib/api/calls.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_norm_args> = 184;

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

namespace {

Problem problem_of(const ww_handle& handle, const ww_norm_args& args, bool is_backward) {
  Problem problem(require_schema(handle.schemas(), "norm"));
  const ww_field fields[] = {{"n", args.n},
                             {"c", args.c},
                             {"pixels", args.pixels},
                             {"groups", args.groups},
                             {"pass", is_backward},
                             {"layout", args.layout},
                             {"mode", args.mode},
                             {"type", args.type},
                             {"y_type", args.y_type},
                             {"parameter_type", args.parameter_type},
                             {"statistics_type", args.statistics_type},
                             {"parameters_only", is_backward && args.dx == nullptr && args.n > 0}};
  for (const ww_field& field : fields) problem.set(field.name, field.value);
  return problem;
}

ww_status normalize(ww_handle* handle, const ww_norm_args* given, bool is_backward,
                    ww_stream stream) {
  return guarded([&] {
    const ww_norm_args args = read_struct(given, "args");
    if (!(args.epsilon >= 0)) {
      fail(WW_ERROR_INVALID_ARGUMENT, "epsilon is ", std::to_string(args.epsilon),
           ", but it must be 0 or more");
    }
    const auto forward = [&](const void* tensor) { return is_backward ? nullptr : tensor; };
    const auto backward = [&](const void* tensor) { return is_backward ? tensor : nullptr; };
    const auto updated = [&](const void* tensor) {
      return args.mode == WW_NORM_FROZEN_BATCH ? nullptr : forward(tensor);
    };
    // In the declaration's order. The problem ignores those that it has no use for.
    // clang-format off
    const void* const tensors[] = {
        args.dy, args.dx, backward(args.dgain), backward(args.dbias),
        args.x, args.y, args.gain, forward(args.bias), forward(args.mean), forward(args.rstd),
        updated(args.running_mean), updated(args.running_variance),
        args.running_mean, args.running_variance, args.mean, args.rstd, args.y};
    // clang-format on
    const ww_scalar scalars[] = {{.real = args.epsilon}, {.real = args.momentum}};
    const ww_arguments general{sizeof general,     tensors,        std::size(tensors),  scalars,
                               std::size(scalars), args.workspace, args.workspace_bytes};
    Problem problem = problem_of(required(handle, "handle"), args, is_backward);
    fit_to_call(problem, general);
    call(*handle, problem, general, stream);
  });
}

}  // namespace

ww_status ww_norm(ww_handle* handle, const ww_norm_args* args, ww_stream stream) {
  return normalize(handle, args, false, stream);
}

ww_status ww_norm_gradient(ww_handle* handle, const ww_norm_args* args, ww_stream stream) {
  return normalize(handle, args, true, stream);
}
