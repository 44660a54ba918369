#include "lib/launch/plan.hpp"

#include <cstdio>

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

[[noreturn]] void reject_pointer(const char* name, const void* pointer, std::int64_t alignment,
                                 const char* why_needed) {
  if (pointer == nullptr) fail(WW_ERROR_INVALID_ARGUMENT, name, " is null, but ", why_needed);
  char text[32];
  std::snprintf(text, sizeof text, "%p", pointer);
  fail(WW_ERROR_INVALID_ARGUMENT, name, " is ", text, ", but it must be a multiple of ", alignment,
       alignment == workspace_alignment ? " bytes"
                                        : " bytes (a plan allows less, down to an element, if the "
                                          "descriptor's align_ fields do)");
}

// The address of an operand that is needed, else 0.
inline std::uint64_t address(const char* name, const void* pointer, std::int64_t alignment,
                             bool needed, const char* why_needed) {
  if (!needed) return 0;
  const auto bits = reinterpret_cast<std::uint64_t>(pointer);
  if (bits == 0 || (bits & (alignment - 1)) != 0)
    reject_pointer(name, pointer, alignment, why_needed);
  return bits;
}

}  // namespace

ww_candidate describe(const Choice& choice, const std::string& knobs) {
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
          .choice = choice.why};
}

int count_launches(const Candidate& candidate, Inputs inputs) {
  inputs[resident_clusters_input] = 1;
  candidate.variant->rules().set_knobs(candidate.setting, inputs);
  const Steps& steps = candidate.variant->steps();
  std::vector<std::int64_t> values(steps.graph.size());
  steps.graph.evaluate(inputs, values, steps.deciding);
  const auto is_zero = [&](NodeId node) { return values[node] == 0; };
  return static_cast<int>(std::ranges::count_if(steps.steps, [&](auto& step) {
    return !is_zero(step.when) && std::ranges::none_of(step.grid, is_zero);
  }));
}

Plan::Plan()
    : candidate_{.size = sizeof candidate_, .variant = "", .family = "", .hash = "", .knobs = ""} {}

Plan::Plan(std::shared_ptr<Session> session, CUdevice device, const Problem& problem,
           const Choice& choice)
    : session_(std::move(session)),
      device_(device),
      problem_(problem),
      knobs_(choice.candidate.variant->rules().setting_text(choice.candidate.setting)),
      candidate_(describe(choice, knobs_)) {
  const Variant& variant = *choice.candidate.variant;
  Inputs inputs = make_inputs(problem, session_->info(device));
  variant.rules().set_knobs(choice.candidate.setting, inputs);
  std::vector<std::int64_t> values(variant.steps().graph.size());
  variant.steps().graph.evaluate(inputs, values);
  for (const Steps::Step& step : variant.steps().steps) {
    if (auto launch = Launch::prepare(*session_, device, variant, step, inputs, values)) {
      launches_.push_back(std::move(*launch));
    }
  }
  candidate_.launches = static_cast<std::int32_t>(launches_.size());
}

OperandValues Plan::bind(const ww_gemm_args& args) const {
  const Problem& p = problem_;
  const bool reads_c = args.beta != 0 || args.beta_pointer != nullptr;
  if (reads_c && args.c == args.d &&
      (p.ldc != p.ldd || p.stride_c != p.stride_d ||
       element_bytes(p.type_c) != element_bytes(p.type_d))) {
    fail(WW_ERROR_INVALID_ARGUMENT, "c is d, so they must be laid out alike, but ldc is ", p.ldc,
         ", ldd ", p.ldd, ", stride_c ", p.stride_c, ", stride_d ", p.stride_d, ", type_c ",
         type_names[p.type_c], " and type_d ", type_names[p.type_d]);
  }
  // In the order of Operand.
  return {0,
          address("a", args.a, p.align_a, p.k > 0, "k is not 0"),
          address("b", args.b, p.align_b, p.k > 0, "k is not 0"),
          address("c", args.c, p.align_c, reads_c, "beta is not 0, or is on the device"),
          address("d", args.d, p.align_d, true, "the product is not empty"),
          address("bias", args.bias, p.align_bias, p.bias_axis != 0, "bias_axis is set"),
          address("scale_a", args.scale_a, 4, p.scale_mode_a != 0, "scale_mode_a is set"),
          address("scale_b", args.scale_b, 4, p.scale_mode_b != 0, "scale_mode_b is set"),
          address("alpha_pointer", args.alpha_pointer, 4, args.alpha_pointer != nullptr, ""),
          address("beta_pointer", args.beta_pointer, 4, args.beta_pointer != nullptr, ""),
          reinterpret_cast<std::uint64_t>(args.workspace),
          std::bit_cast<std::uint32_t>(args.alpha),
          std::bit_cast<std::uint32_t>(args.beta)};
}

void Plan::check_workspace(const ww_gemm_args& args) const {
  if (args.workspace_bytes < candidate_.workspace_bytes) {
    fail(WW_ERROR_INVALID_ARGUMENT, "workspace_bytes is ", args.workspace_bytes,
         ", but the plan needs ", candidate_.workspace_bytes,
         "; pass that much, or plan with a workspace limit");
  }
  address("workspace", args.workspace, workspace_alignment, candidate_.workspace_bytes > 0,
          "the plan needs one");
}

void Plan::launch(const OperandValues& operands, CUstream stream) const {
  for (const Launch& step : launches_) step.run(session_->driver(), operands, stream);
}

void Plan::run(const ww_gemm_args& args, CUstream stream) const {
  if (!session_) return;
  const OperandValues operands = bind(args);
  check_workspace(args);
  if (const CUdevice current = session_->current_device(device_); current != device_) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the plan was made for device ", device_,
         ", but this thread's context is on device ", current, "; make a plan for each device");
  }
  launch(operands, stream);
}

void Plan::run_with_pool(const ww_gemm_args& args, CUstream stream) const {
  OperandValues operands = bind(args);
  if (args.workspace != nullptr || candidate_.workspace_bytes == 0) {
    check_workspace(args);
    launch(operands, stream);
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
  operands[static_cast<std::size_t>(Operand::workspace)] = workspace;
  try {
    launch(operands, stream);
  } catch (...) {
    driver.memory_free_async(workspace, stream);
    throw;
  }
  check(driver, driver.memory_free_async(workspace, stream), "free the workspace");
}

}  // namespace warpwright::runtime
