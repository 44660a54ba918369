#include "harness/device/calls.hpp"

#include "harness/device/status.hpp"

namespace warpwright::harness {
namespace {

template <typename Fields>
std::optional<Fields> fields_of(const Problem& problem) {
  return problem.windowed ? problem.windowed->as<Fields>() : std::nullopt;
}

Calls convolution_calls(const runtime::ConvProblem& problem, const Owned<ww_plan*>& plan) {
  const size_t prepared_bytes = (ww_plan_prepared_filter_bytes(plan.get()) + 255) / 256 * 256;
  Calls calls = {prepared_bytes + ww_plan_workspace_bytes(plan.get())};
  calls.launch = [=](const ww_gemm_args& given, CUstream stream) {
    ww_conv_args args = conv_arguments(problem, given);
    if (prepared_bytes > 0) {
      args.filter = nullptr;
      args.prepared_filter = args.workspace;
      args.workspace = static_cast<char*>(args.workspace) + prepared_bytes;
      args.workspace_bytes -= prepared_bytes;
    }
    require(ww_conv_run(plan.get(), &args, stream));
  };
  if (prepared_bytes > 0) {
    calls.prepare = [plan](const ww_gemm_args& args, CUstream stream) {
      require(ww_conv_prepare_filter(plan.get(), args.b, args.workspace, stream));
    };
  }
  return calls;
}

}  // namespace

ww_status make_plan(ww_handle* handle, const Problem& problem, const ww_plan_options* options,
                    ww_plan** plan) {
  if (const auto conv = fields_of<runtime::ConvProblem>(problem)) {
    const ww_conv_desc desc = to_desc(*conv);
    return ww_conv_plan(handle, &desc, options, plan);
  }
  if (const auto pool = fields_of<runtime::PoolProblem>(problem)) {
    const ww_pool_desc desc = to_desc(*pool);
    return ww_pool_plan(handle, &desc, options, plan);
  }
  return ww_gemm_plan(handle, &problem, options, plan);
}

ww_status list_candidates(ww_handle* handle, const Problem& problem, const ww_plan_options* options,
                          const ww_device_info* device, ww_candidate_callback callback,
                          void* user_data) {
  if (const auto conv = fields_of<runtime::ConvProblem>(problem)) {
    const ww_conv_desc desc = to_desc(*conv);
    return ww_conv_candidates(handle, &desc, options, device, callback, user_data);
  }
  if (const auto pool = fields_of<runtime::PoolProblem>(problem)) {
    const ww_pool_desc desc = to_desc(*pool);
    return ww_pool_candidates(handle, &desc, options, device, callback, user_data);
  }
  return ww_gemm_candidates(handle, &problem, options, device, callback, user_data);
}

ww_conv_args conv_arguments(const runtime::ConvProblem& problem, const ww_gemm_args& args) {
  const bool is_forward = problem.pass == WW_PASS_FORWARD;
  return {.size = sizeof(ww_conv_args),
          .input = is_forward              ? args.a
                   : problem.reads_input() ? args.b
                                           : nullptr,
          .filter = problem.reads_filter() ? args.b : nullptr,
          .output_gradient = is_forward ? nullptr : args.a,
          .addend = args.c,
          .result = args.d,
          .bias = args.bias,
          .alpha = args.alpha,
          .beta = args.beta,
          .alpha_pointer = args.alpha_pointer,
          .beta_pointer = args.beta_pointer,
          .workspace = args.workspace,
          .workspace_bytes = args.workspace_bytes};
}

ww_pool_args pool_arguments(const ww_gemm_args& args) {
  return {sizeof(ww_pool_args), args.a, args.b, args.d, args.workspace, args.workspace_bytes};
}

Calls calls_of(const Problem& problem, const Owned<ww_plan*>& plan) {
  if (const auto conv = fields_of<runtime::ConvProblem>(problem)) {
    return convolution_calls(*conv, plan);
  }
  const bool is_pooling = problem.windowed.has_value();
  return {ww_plan_workspace_bytes(plan.get()), [=](const ww_gemm_args& args, CUstream stream) {
            if (!is_pooling) return require(ww_gemm_run(plan.get(), &args, stream));
            const ww_pool_args tensors = pool_arguments(args);
            require(ww_pool_run(plan.get(), &tensors, stream));
          }};
}

}  // namespace warpwright::harness
