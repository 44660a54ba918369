#include "lib/launch/plan.hpp"

#include <numeric>

#include "lib/expression/parser.hpp"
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
          .predicted_us = variant.has_cost ? candidate.predicted_ns / 1000 : 0,
          .choice = choice.why,
          .error_growth = 1};
}

using Sources = std::array<Operand, max_operands>;

// Where each operand of the variant's operation comes from. What the problem does not use is null.
Sources sources_of(const Variant& variant, const Problem& problem,
                   std::span<const ww_tensor_shape> shapes) {
  const Schema& schema = *problem.schema;
  Sources own;
  std::iota(own.begin(), own.end(), 0);
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    if (shapes[index].is_used == 0) own[first_tensor_operand + index] = null_operand;
  }
  // An empty sum stays 0 whatever alpha is.
  if (const auto product = problem.as<GemmProblem>(); product && product->k == 0) {
    own[schema.operand("alpha")] = null_operand;
  }
  if (&variant.schema() == &schema) return own;

  const PlainProduct product = as_plain_product(problem).value();
  const auto factor = [&](PlainProduct::Tensor tensor) {
    return schema.tensors[static_cast<int>(tensor)].name.c_str();
  };
  Sources sources = {null_operand, workspace_operand};
  for (const auto& [to, from] : {std::pair{"a", factor(product.a)},
                                 {"b", factor(product.b)},
                                 {"c", "addend"},
                                 {"d", "result"}}) {
    sources[variant.schema().operand(to)] = own[schema.operand(from)];
  }
  for (const char* name : {"bias", "alpha", "beta", "alpha_pointer", "beta_pointer"}) {
    sources[variant.schema().operand(name)] = own[schema.operand(name)];
  }
  return sources;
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
    return values[argument.value] == opaque_number(conv_schema().operand("filter"));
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

Plan::Plan(const Problem& problem)
    : problem_(problem),
      candidate_{.size = sizeof candidate_,
                 .variant = "",
                 .family = "",
                 .hash = "",
                 .knobs = "",
                 .error_growth = 1} {}

Plan::Plan(std::shared_ptr<Session> session, const Context& context, const Problem& problem,
           const Choice& choice)
    : session_(std::move(session)),
      context_(&context),
      problem_(problem),
      knobs_(choice.candidate.variant->rules().setting_text(choice.candidate.setting)),
      candidate_(summarize(choice, knobs_)) {
  const Variant& variant = *choice.candidate.variant;
  const Inputs inputs = inputs_of(choice.candidate, problem, context.info);
  std::vector<std::int64_t> values(variant.steps().graph.size());
  variant.steps().graph.evaluate(inputs, values);
  prepared_filter_bytes_ = values[variant.rules().prepared_filter_bytes];
  for (const Steps::Step& step : variant.steps().steps) {
    if (auto launch = Launch::prepare(*session_, context, variant, step, inputs, values)) {
      const bool prepares =
          prepared_filter_bytes_ > 0 && launch->takes(conv_schema().operand("filter"));
      (prepares ? filter_preparation_ : launches_).push_back(std::move(*launch));
    }
  }
  candidate_.launches = static_cast<std::int32_t>(launches_.size());
  candidate_.error_growth = static_cast<double>(values[variant.rules().error_growth]);
  prepare_binding(variant);
  if (choice.why == WW_CHOSEN_BY_TUNING && choice.winner != nullptr && !choice.is_for_product &&
      choice.winner->rival_us > 0) {
    race_us_.emplace(choice.winner->median_us, choice.winner->rival_us);
  }
}

// The variant has a say in which tensors a run takes.
void Plan::prepare_binding(const Variant& variant) {
  const Schema& schema = *problem_.schema;
  std::vector<ww_tensor_shape> shapes = tensor_shapes(problem_);
  if (prepared_filter_bytes_ > 0) {
    const std::size_t filter = *schema.find_tensor("filter"),
                      prepared = *schema.find_tensor("prepared_filter");
    std::vector<ww_tensor_shape> both(shapes.size());
    both[filter] = std::exchange(shapes[filter], {});
    both[prepared] = shapes[prepared] = {{static_cast<std::int64_t>(prepared_filter_bytes_)},
                                         {1},
                                         1,
                                         WW_TYPE_U8,
                                         workspace_alignment,
                                         1};
    preparation_binder_ = Binder(schema, both, 0, prepared);
    for (Launch& launch : filter_preparation_) launch.connect(sources_of(variant, problem_, both));
  }
  if (const auto product = problem_.as<GemmProblem>(); product && product->epilogue != 0) {
    const std::size_t first = *schema.find_tensor("epilogue_operand_0");
    epilogue_operands_ = 0;
    for (std::size_t index = 0; index < max_epilogue_operands; ++index) {
      const auto takes_it = [&](const Launch& launch) {
        return launch.takes(first_tensor_operand + first + index);
      };
      if (std::ranges::none_of(launches_, takes_it)) continue;
      ++*epilogue_operands_;
      // A catalog of release 0.1 does not say, so there only the first element is checked.
      const NamedNumber kind = index < variant.epilogue_operands.size()
                                   ? variant.epilogue_operands[index]
                                   : NamedNumber{"scalar", WW_TYPE_F16};
      shapes[first + index] =
          epilogue_operand_shape(*product, kind.name, static_cast<std::int32_t>(kind.number));
    }
  }
  for (std::size_t index = 0; variant.is_reference && index < shapes.size(); ++index) {
    if (schema.tensors[index].access == WW_WRITE) shapes[index].is_used = 0;
  }
  binder_ = Binder(schema, shapes, candidate_.workspace_bytes);
  const Sources sources = sources_of(variant, problem_, shapes);
  for (Launch& launch : launches_) launch.connect(sources);
}

void Plan::reject_operation(std::string_view operation) const {
  fail(WW_ERROR_INVALID_ARGUMENT, "the plan is for ", problem_.schema->name,
       ", but this call takes one from ww_", operation, "_plan()");
}

void Plan::launch(const std::vector<Launch>& steps, const Binding& binding, CUstream stream) const {
  for (const Launch& step : steps) step.run(session_->driver(), binding, stream);
}

void Plan::launch_in_context(const std::vector<Launch>& steps, const Binding& binding,
                             CUstream stream) const {
  const Session::Scope scope(*session_, stream, context_->device);
  const Context& context = scope.context();
  if (context.device != context_->device) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the plan was made for device ", context_->device,
         ", but the stream's context is on device ", context.device,
         "; make a plan for each device");
  }
  if (context.info.sm_count < context_->info.sm_count &&
      std::ranges::any_of(steps, &Launch::needs_its_sms)) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the plan was made for ", context_->info.sm_count,
         " SMs, but the stream's context has ", context.info.sm_count,
         "; plan with ww_plan_options.stream");
  }
  launch(steps, binding, stream);
}

void Plan::run(Binding&& binding, CUstream stream) const {
  if (!session_) return;
  binder_.check(binding);
  launch_in_context(launches_, binding, stream);
}

void Plan::prepare_filter(const void* filter, void* prepared, CUstream stream) const {
  require_operation("conv");
  if (prepared_filter_bytes_ == 0) return;
  const Schema& schema = *problem_.schema;
  Binding binding{};
  binding.values[schema.operand("filter")] = reinterpret_cast<std::uint64_t>(filter);
  binding.values[schema.operand("prepared_filter")] = reinterpret_cast<std::uint64_t>(prepared);
  preparation_binder_.check(binding);
  launch_in_context(filter_preparation_, binding, stream);
}

void Plan::run_with_pool(Binding&& binding, CUstream stream) const {
  if (!session_) return;
  binder_.check(binding, true);
  if (binding.values[workspace_operand] != 0 || candidate_.workspace_bytes == 0) {
    return launch(launches_, binding, stream);
  }
  const Driver& driver = session_->driver();
  CUdeviceptr workspace = 0;
  const CUresult allocated = driver.memory_allocate_from_pool_async(
      &workspace, candidate_.workspace_bytes, session_->workspace_pool(context_->device), stream);
  if (allocated != CUDA_SUCCESS) {
    check(driver, allocated,
          concat("allocate a workspace of ", candidate_.workspace_bytes, " bytes"));
  }
  binding.values[workspace_operand] = workspace;
  try {
    launch(launches_, binding, stream);
  } catch (...) {
    driver.memory_free_async(workspace, stream);
    throw;
  }
  check(driver, driver.memory_free_async(workspace, stream), "free the workspace");
}

}  // namespace warpwright::runtime
