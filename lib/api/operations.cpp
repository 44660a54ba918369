// The C API: planning, running and explaining, and the typed fronts of products and convolutions.
#include "lib/api/calls.hpp"

namespace warpwright::runtime {
namespace {

ww_plan_options read_options(const ww_plan_options* given) {
  const ww_plan_options options =
      given != nullptr ? read_struct(given, "options") : ww_plan_options{};
  if (options.reserved != 0) reject_field("reserved", options.reserved, "it must be 0");
  return options;
}

std::string_view reference_of(const Problem& problem, const VariantSet& variants) {
  const Variant* reference = variants.find(problem.schema->name + "_reference");
  if (reference == nullptr || !reference->is_reference) {
    fail(WW_ERROR_UNSUPPORTED, "no catalog has a reference for ", problem.schema->name);
  }
  return reference->name;
}

Constraints read_constraints(const ww_plan_options& options, const Problem& problem,
                             const Handle& handle) {
  Constraints constraints;
  if (options.variant != nullptr) constraints.variant = options.variant;
  if (options.reference != 0)
    constraints.variant = reference_of(problem, handle.selector()->variants());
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
  return with_rates(device);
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
ww_status plan_typed(ww_handle* handle, const Desc* desc, const ww_plan_options* options,
                     ww_plan** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    *plan = make_plan(required(handle, "handle"), make_problem(read_struct(desc, "desc")), options);
  });
}

template <typename Desc>
ww_status list_typed(ww_handle* handle, const Desc* desc, const ww_plan_options* options,
                     const ww_device_info* device, ww_candidate_callback callback,
                     void* user_data) {
  return guarded([&] {
    list_candidates(required(handle, "handle"), make_problem(read_struct(desc, "desc")), options,
                    device, callback, user_data);
  });
}

}  // namespace

ww_plan* make_plan(Handle& handle, const Problem& problem, const ww_plan_options* given) {
  const ww_plan_options options = read_options(given);
  const Constraints constraints = read_constraints(options, problem, handle);
  // An empty product needs no GPU.
  if (const auto product = problem.as<GemmProblem>(); product && product->empty()) {
    return new ww_plan{std::make_shared<Plan>(problem)};
  }
  const Session::Scope scope(*handle.session(), options.stream);
  return new ww_plan{handle.plan(problem, constraints, scope.context())};
}

void list_candidates(Handle& handle, const Problem& problem, const ww_plan_options* given,
                     const ww_device_info* device, ww_candidate_callback callback,
                     void* user_data) {
  required(callback, "callback");
  const ww_plan_options options = read_options(given);
  const Constraints constraints = read_constraints(options, problem, handle);
  if (is_empty(problem)) return;
  const DeviceInfo info =
      device != nullptr ? read_device(device) : handle.device_of(options.stream);
  handle.notice_foreign_tuning(info);
  report_candidates(*handle.selector(), problem, info, constraints, callback, user_data);
}

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

ww_status ww_gemm(ww_handle* handle, const ww_gemm_desc* desc, const ww_gemm_args* args,
                  ww_stream stream) {
  return guarded([&] {
    required(handle, "handle");
    const ww_gemm_args arguments = read_struct(args, "args");
    const GemmProblem problem = problem_of_call(read_struct(desc, "desc"), arguments);
    if (!problem.empty()) call(*handle, problem, arguments, stream);
  });
}

ww_status ww_gemm_plan(ww_handle* handle, const ww_gemm_desc* desc, const ww_plan_options* options,
                       ww_plan** plan) {
  return plan_typed(handle, desc, options, plan);
}

ww_status ww_gemm_run(const ww_plan* plan, const ww_gemm_args* args, ww_stream stream) {
  return run(plan, args, stream);
}

ww_status ww_gemm_candidates(ww_handle* handle, const ww_gemm_desc* desc,
                             const ww_plan_options* options, const ww_device_info* device,
                             ww_candidate_callback callback, void* user_data) {
  return list_typed(handle, desc, options, device, callback, user_data);
}

ww_status ww_conv(ww_handle* handle, const ww_conv_desc* desc, const ww_conv_args* args,
                  ww_stream stream) {
  return guarded([&] {
    const ww_conv_args arguments = read_struct(args, "args");
    call(required(handle, "handle"), problem_of_call(read_struct(desc, "desc"), arguments),
         arguments, stream);
  });
}

ww_status ww_conv_plan(ww_handle* handle, const ww_conv_desc* desc, const ww_plan_options* options,
                       ww_plan** plan) {
  return plan_typed(handle, desc, options, plan);
}

ww_status ww_conv_run(const ww_plan* plan, const ww_conv_args* args, ww_stream stream) {
  return run(plan, args, stream);
}

ww_status ww_conv_candidates(ww_handle* handle, const ww_conv_desc* desc,
                             const ww_plan_options* options, const ww_device_info* device,
                             ww_candidate_callback callback, void* user_data) {
  return list_typed(handle, desc, options, device, callback, user_data);
}

ww_status ww_conv_output_extents(const ww_conv_desc* desc, int64_t* extents) {
  return guarded([&] {
    const ConvProblem conv = make_problem(read_struct(desc, "desc"));
    std::ranges::copy(std::array{conv.k, conv.m, conv.p, conv.q}, &required(extents, "extents"));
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

void ww_plan_destroy(ww_plan* plan) {
  guarded([&] { delete plan; });
}
