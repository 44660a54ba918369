// The C API: planning, running and explaining products, convolutions and poolings.
#include "lib/api/boundary.hpp"
#include "lib/api/handle.hpp"

using namespace warpwright::runtime;

namespace {

Constraints read_constraints(const ww_plan_options* given) {
  Constraints constraints;
  if (given == nullptr) return constraints;
  const ww_plan_options options = read_struct(given, "options");
  if (options.variant != nullptr) constraints.variant = options.variant;
  if (options.knobs != nullptr) constraints.knobs = options.knobs;
  if (options.limit_workspace != 0) {
    constraints.limit_workspace(options.workspace_limit);
  } else if (options.workspace_limit != 0) {
    fail(WW_ERROR_INVALID_ARGUMENT, "workspace_limit is ", options.workspace_limit,
         ", but limit_workspace is 0; set it to 1");
  }
  constraints.ignore_tuning = options.ignore_tuning != 0;
  return constraints;
}

DeviceInfo read_device(const ww_device_info* given) {
  DeviceInfo device = read_struct(given, "device");
  device.name[sizeof device.name - 1] = '\0';
  if (device.sm_count < 1) {
    fail(WW_ERROR_INVALID_ARGUMENT, "device->sm_count is ", device.sm_count,
         ", but it must be positive");
  }
  return device;
}

template <typename Desc, typename Args>
ww_status call(ww_handle* handle, const Desc* desc, const Args* args, ww_stream stream) {
  return guarded([&] {
    required(handle, "handle").call(read_struct(desc, "desc"), read_struct(args, "args"), stream);
  });
}

template <typename Desc>
ww_status make_plan(ww_handle* handle, const Desc* desc, const ww_plan_options* options,
                    ww_plan** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    const Problem problem = make_problem(read_struct(desc, "desc"));
    *plan = new ww_plan{required(handle, "handle").plan(problem, read_constraints(options))};
  });
}

template <typename Args>
ww_status run(const ww_plan* plan, const Args* args, ww_stream stream) {
  return guarded([&] {
    const Plan& planned = *required(plan, "plan").plan;
    planned.run(planned.bind(read_struct(args, "args")), stream);
  });
}

void report_candidates(const Selector& selector, const Problem& problem, const DeviceInfo& device,
                       const Constraints& constraints, ww_candidate_callback callback,
                       void* user_data) {
  const std::optional<Choice> choice = selector.choose(problem, device, constraints);
  for (const Candidate& candidate : selector.rank(problem, device, constraints)) {
    const bool legal = candidate.reason == nullptr;
    const bool chosen = legal && choice && choice->candidate.variant == candidate.variant &&
                        choice->candidate.setting == candidate.setting;
    const std::string knobs =
        legal ? candidate.variant->rules().setting_text(candidate.setting) : "";
    const ww_candidate described =
        describe({candidate, chosen ? choice->why : WW_NOT_CHOSEN}, knobs, problem, device);
    callback(&described, user_data);
  }
}

template <typename Desc>
ww_status list_candidates(ww_handle* handle, const Desc* desc, const ww_plan_options* options,
                          const ww_device_info* device, ww_candidate_callback callback,
                          void* user_data) {
  return guarded([&] {
    const auto selector = required(handle, "handle").selector();
    required(callback, "callback");
    const Problem problem = make_problem(read_struct(desc, "desc"));
    const Constraints constraints = read_constraints(options);
    if (is_empty(problem)) return;
    report_candidates(*selector, problem,
                      device != nullptr ? read_device(device) : handle->current_device(),
                      constraints, callback, user_data);
  });
}

}  // namespace

ww_status ww_gemm(ww_handle* handle, const ww_gemm_desc* desc, const ww_gemm_args* args,
                  ww_stream stream) {
  return call(handle, desc, args, stream);
}

ww_status ww_gemm_plan(ww_handle* handle, const ww_gemm_desc* desc, const ww_plan_options* options,
                       ww_plan** plan) {
  return make_plan(handle, desc, options, plan);
}

ww_status ww_gemm_run(const ww_plan* plan, const ww_gemm_args* args, ww_stream stream) {
  return run(plan, args, stream);
}

ww_status ww_gemm_candidates(ww_handle* handle, const ww_gemm_desc* desc,
                             const ww_plan_options* options, const ww_device_info* device,
                             ww_candidate_callback callback, void* user_data) {
  return list_candidates(handle, desc, options, device, callback, user_data);
}

ww_status ww_conv(ww_handle* handle, const ww_conv_desc* desc, const ww_conv_args* args,
                  ww_stream stream) {
  return call(handle, desc, args, stream);
}

ww_status ww_conv_plan(ww_handle* handle, const ww_conv_desc* desc, const ww_plan_options* options,
                       ww_plan** plan) {
  return make_plan(handle, desc, options, plan);
}

ww_status ww_conv_run(const ww_plan* plan, const ww_conv_args* args, ww_stream stream) {
  return run(plan, args, stream);
}

ww_status ww_conv_candidates(ww_handle* handle, const ww_conv_desc* desc,
                             const ww_plan_options* options, const ww_device_info* device,
                             ww_candidate_callback callback, void* user_data) {
  return list_candidates(handle, desc, options, device, callback, user_data);
}

ww_status ww_pool(ww_handle* handle, const ww_pool_desc* desc, const ww_pool_args* args,
                  ww_stream stream) {
  return call(handle, desc, args, stream);
}

ww_status ww_pool_plan(ww_handle* handle, const ww_pool_desc* desc, const ww_plan_options* options,
                       ww_plan** plan) {
  return make_plan(handle, desc, options, plan);
}

ww_status ww_pool_run(const ww_plan* plan, const ww_pool_args* args, ww_stream stream) {
  return run(plan, args, stream);
}

ww_status ww_pool_candidates(ww_handle* handle, const ww_pool_desc* desc,
                             const ww_plan_options* options, const ww_device_info* device,
                             ww_candidate_callback callback, void* user_data) {
  return list_candidates(handle, desc, options, device, callback, user_data);
}

ww_status ww_conv_output_extents(const ww_conv_desc* desc, int64_t* extents) {
  return guarded([&] {
    const ConvProblem problem = make_problem(read_struct(desc, "desc"));
    std::ranges::copy(std::array{problem.k, problem.m, problem.p, problem.q},
                      &required(extents, "extents"));
  });
}

ww_status ww_pool_output_extents(const ww_pool_desc* desc, int64_t* extents) {
  return guarded([&] {
    const PoolProblem problem = make_problem(read_struct(desc, "desc"));
    std::ranges::copy(std::array{problem.k, problem.m, problem.p, problem.q},
                      &required(extents, "extents"));
  });
}

ww_status ww_conv_prepare_filter(const ww_plan* plan, const void* filter, void* prepared_filter,
                                 ww_stream stream) {
  return guarded(
      [&] { required(plan, "plan").plan->prepare_filter(filter, prepared_filter, stream); });
}

size_t ww_plan_prepared_filter_bytes(const ww_plan* plan) {
  return plan != nullptr ? plan->plan->prepared_filter_bytes() : 0;
}

size_t ww_plan_workspace_bytes(const ww_plan* plan) {
  return plan != nullptr ? plan->plan->candidate().workspace_bytes : 0;
}

const ww_candidate* ww_plan_candidate(const ww_plan* plan) {
  return plan != nullptr ? &plan->plan->candidate() : nullptr;
}

void ww_plan_destroy(ww_plan* plan) { delete plan; }
