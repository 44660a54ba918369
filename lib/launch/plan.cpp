#include "lib/launch/plan.hpp"

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

Inputs inputs_of(const Candidate& candidate, const Problem& problem, const DeviceInfo& device) {
  Inputs inputs = inputs_for(*candidate.variant, problem, device).value();
  candidate.variant->rules().set_knobs(candidate.setting, inputs);
  return inputs;
}

ww_candidate summarize(const Choice& choice, const std::string& knobs) {
  const Candidate& candidate = choice.candidate;
  const Variant& variant = *candidate.variant;
  return {.size = sizeof(ww_candidate),
          .variant = variant.name.data(),
          .family = variant.family.data(),
          .hash = variant.hash.data(),
          .knobs = knobs.c_str(),
          .reason = candidate.reason,
          .tile = {variant.tile[0], variant.tile[1], variant.tile[2]},
          .workspace_bytes = static_cast<std::size_t>(candidate.workspace_bytes),
          .predicted_us = candidate.predicted_ns / 1000,
          .choice = choice.why,
          .error_growth = 1};
}

Operand operand_of(PlainProduct::Tensor tensor) {
  constexpr Operand operands[] = {Operand::input, Operand::filter, Operand::output_gradient};
  return operands[static_cast<std::size_t>(tensor)];
}

}  // namespace

ww_candidate describe(const Choice& choice, const std::string& knobs, const Problem& problem,
                      const DeviceInfo& device) {
  ww_candidate described = summarize(choice, knobs);
  if (choice.candidate.reason != nullptr) return described;
  const Variant& variant = *choice.candidate.variant;
  const Steps& steps = variant.steps();
  Inputs inputs = inputs_of(choice.candidate, problem, device);
  inputs[resident_clusters_input] = 1;
  std::vector<std::int64_t> values(steps.graph.size());
  steps.graph.evaluate(inputs, values, steps.deciding);
  const auto is_zero = [&](NodeId node) { return values[node] == 0; };
  const auto takes_filter = [&](const format::Argument<NodeId>& argument) {
    return values[argument.value] == operand_code(Operand::filter);
  };
  const bool filter_is_prepared = !is_zero(variant.rules().prepared_filter_bytes);
  described.launches =
      static_cast<std::int32_t>(std::ranges::count_if(steps.steps, [&](auto& step) {
        return !is_zero(step.when) && std::ranges::none_of(step.grid, is_zero) &&
               !(filter_is_prepared && std::ranges::any_of(step.arguments, takes_filter));
      }));
  described.error_growth = static_cast<double>(values[variant.rules().error_growth]);
  return described;
}

Plan::Plan()
    : candidate_{.size = sizeof candidate_,
                 .variant = "",
                 .family = "",
                 .hash = "",
                 .knobs = "",
                 .error_growth = 1} {}

Plan::Plan(std::shared_ptr<Session> session, CUdevice device, const Problem& problem,
           const Choice& choice)
    : session_(std::move(session)),
      device_(device),
      problem_(problem),
      knobs_(choice.candidate.variant->rules().setting_text(choice.candidate.setting)),
      candidate_(summarize(choice, knobs_)) {
  const Variant& variant = *choice.candidate.variant;
  if (&variant.schema() != &schema_of(problem)) product_ = as_plain_product(problem);
  const Inputs inputs = inputs_of(choice.candidate, problem, session_->info(device));
  std::vector<std::int64_t> values(variant.steps().graph.size());
  variant.steps().graph.evaluate(inputs, values);
  prepared_filter_bytes_ = values[variant.rules().prepared_filter_bytes];
  for (const Steps::Step& step : variant.steps().steps) {
    if (auto launch = Launch::prepare(*session_, device, variant, step, inputs, values)) {
      while (epilogue_operands_ < max_epilogue_operands &&
             launch->takes(epilogue_operand(epilogue_operands_))) {
        ++epilogue_operands_;
      }
      const bool prepares = prepared_filter_bytes_ > 0 && launch->takes(Operand::filter);
      (prepares ? filter_preparation_ : launches_).push_back(std::move(*launch));
    }
  }
  candidate_.launches = static_cast<std::int32_t>(launches_.size());
  candidate_.error_growth = static_cast<double>(values[variant.rules().error_growth]);
}

template <typename Fields>
const Fields& Plan::problem_as(const char* operation) const {
  if (const auto* fields = std::get_if<Fields>(&problem_)) return *fields;
  fail(WW_ERROR_INVALID_ARGUMENT, "the plan is from ww_", schema_of(problem_).operation,
       "_plan(), but this call takes one from ww_", operation, "_plan()");
}

Binding Plan::bind(const ww_gemm_args& args) const {
  if (!session_) return {};
  return runtime::bind(problem_as<GemmProblem>("gemm"), args, epilogue_operands_);
}

Binding Plan::bind(const ww_conv_args& args) const {
  Binding binding =
      runtime::bind(problem_as<ConvProblem>("conv"), args, prepared_filter_bytes_ > 0);
  if (product_) {
    binding[Operand::a] = binding[operand_of(product_->a)];
    binding[Operand::b] = binding[operand_of(product_->b)];
  }
  return binding;
}

Binding Plan::bind(const ww_pool_args& args) const {
  return runtime::bind(problem_as<PoolProblem>("pool"), args);
}

void Plan::check_device() const {
  if (const CUdevice current = session_->current_device(device_); current != device_) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the plan was made for device ", device_,
         ", but this thread's context is on device ", current, "; make a plan for each device");
  }
}

void Plan::launch(const std::vector<Launch>& steps, const Binding& binding, CUstream stream) const {
  for (const Launch& step : steps) step.run(session_->driver(), binding, stream);
}

void Plan::run(const Binding& binding, CUstream stream) const {
  if (!session_) return;
  check_workspace(binding, candidate_.workspace_bytes);
  check_device();
  launch(launches_, binding, stream);
}

void Plan::prepare_filter(const void* filter, void* prepared, CUstream stream) const {
  const auto& problem = problem_as<ConvProblem>("conv");
  if (prepared_filter_bytes_ == 0) return;
  const Binding binding = runtime::bind(problem, filter, prepared);
  check_device();
  launch(filter_preparation_, binding, stream);
}

void Plan::run_with_pool(Binding binding, CUstream stream) const {
  if (binding[Operand::workspace] != 0 || candidate_.workspace_bytes == 0) {
    check_workspace(binding, candidate_.workspace_bytes);
    launch(launches_, binding, stream);
    return;
  }
  const Driver& driver = session_->driver();
  CUdeviceptr workspace = 0;
  const CUresult allocated = driver.memory_allocate_from_pool_async(
      &workspace, candidate_.workspace_bytes, session_->workspace_pool(device_), stream);
  if (allocated != CUDA_SUCCESS) {
    check(driver, allocated,
          concat("allocate a workspace of ", candidate_.workspace_bytes, " bytes"));
  }
  binding[Operand::workspace] = workspace;
  try {
    launch(launches_, binding, stream);
  } catch (...) {
    driver.memory_free_async(workspace, stream);
    throw;
  }
  check(driver, driver.memory_free_async(workspace, stream), "free the workspace");
}

}  // namespace warpwright::runtime
