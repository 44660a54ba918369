// The C API: planning, running and explaining products.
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
    constraints.workspace_limit = static_cast<std::int64_t>(
        std::min<std::size_t>(options.workspace_limit, unlimited_workspace));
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

}  // namespace

ww_status ww_gemm(ww_handle* handle, const ww_gemm_desc* desc, const ww_gemm_args* args,
                  ww_stream stream) {
  return guarded([&] {
    required(handle, "handle").gemm(read_struct(desc, "desc"), read_struct(args, "args"), stream);
  });
}

ww_status ww_gemm_plan(ww_handle* handle, const ww_gemm_desc* desc, const ww_plan_options* options,
                       ww_plan** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    const Problem problem = make_problem(read_struct(desc, "desc"));
    *plan = new ww_plan{required(handle, "handle").plan(problem, read_constraints(options))};
  });
}

ww_status ww_gemm_run(const ww_plan* plan, const ww_gemm_args* args, ww_stream stream) {
  return guarded([&] { required(plan, "plan").plan->run(read_struct(args, "args"), stream); });
}

size_t ww_plan_workspace_bytes(const ww_plan* plan) {
  return plan != nullptr ? plan->plan->candidate().workspace_bytes : 0;
}

const ww_candidate* ww_plan_candidate(const ww_plan* plan) {
  return plan != nullptr ? &plan->plan->candidate() : nullptr;
}

void ww_plan_destroy(ww_plan* plan) { delete plan; }

ww_status ww_gemm_candidates(ww_handle* handle, const ww_gemm_desc* desc,
                             const ww_plan_options* options, const ww_device_info* device,
                             ww_candidate_callback callback, void* user_data) {
  return guarded([&] {
    const auto selector = required(handle, "handle").selector();
    required(callback, "callback");
    const Problem problem = make_problem(read_struct(desc, "desc"));
    const Constraints constraints = read_constraints(options);
    if (problem.empty()) return;
    const DeviceInfo info = device != nullptr ? read_device(device) : handle->current_device();
    const std::optional<Choice> choice = selector->choose(problem, info, constraints);
    for (const Candidate& candidate : selector->rank(problem, info, constraints)) {
      const bool legal = candidate.reason == nullptr;
      const bool chosen = legal && choice && choice->candidate.variant == candidate.variant &&
                          choice->candidate.setting == candidate.setting;
      const std::string knobs =
          legal ? candidate.variant->rules().setting_text(candidate.setting) : "";
      ww_candidate described = describe({candidate, chosen ? choice->why : WW_NOT_CHOSEN}, knobs);
      if (legal) described.launches = count_launches(candidate, make_inputs(problem, info));
      callback(&described, user_data);
    }
  });
}
