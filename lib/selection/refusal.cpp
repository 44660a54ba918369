// Says why nothing can run a problem, and finds the nearest problem that something can.
#include <functional>
#include <set>

#include "lib/selection/selector.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

template <typename Fields>
using Edits = std::vector<std::function<void(Fields&)>>;

constexpr std::size_t most_edits = 4;

void pad_and_align(GemmProblem& p) {
  for (std::int64_t* pitch :
       {&p.lda, &p.ldb, &p.ldc, &p.ldd, &p.stride_a, &p.stride_b, &p.stride_c, &p.stride_d}) {
    *pitch = ceil_div(*pitch, max_alignment) * max_alignment;
  }
  p.align_a = p.align_b = p.align_c = p.align_d = p.align_bias = max_alignment;
}

void flip(std::int64_t& transpose, std::int64_t& leading, std::int64_t rows, std::int64_t columns) {
  transpose = !transpose;
  leading = std::max<std::int64_t>(1, transpose ? rows : columns);
}

void use_operand_type(GemmProblem& p, ww_type type) {
  const GemmProblem usual = make_problem(ww_gemm_desc_of(type, 1, 1, 1));
  p.type_a = p.type_b = type;
  p.type_c = p.type_d = p.type_bias = usual.type_d;
  p.type_compute = usual.type_compute;
}

// Single changes, from the least to the most drastic.
Edits<GemmProblem> list_edits(const GemmProblem& /*problem*/) {
  Edits<GemmProblem> edits = {
      [](GemmProblem& p) { p.type_bias = p.type_d; },
      [](GemmProblem& p) { p.type_c = p.type_d; },
      [](GemmProblem& p) { p.type_b = p.type_a; },
      [](GemmProblem& p) { p.type_compute = p.type_a == WW_TYPE_I8 ? WW_TYPE_I32 : WW_TYPE_F32; },
      [](GemmProblem& p) { p.scale_mode_a = p.scale_mode_b = WW_SCALE_NONE; },
      pad_and_align,
      [](GemmProblem& p) { p.rounding = p.mantissa_bits = 0; },
      [](GemmProblem& p) { flip(p.transpose_a, p.lda, p.m, p.k); },
      [](GemmProblem& p) { flip(p.transpose_b, p.ldb, p.k, p.n); },
  };
  for (const auto mode :
       {&GemmProblem::fast_accumulation, &GemmProblem::batch_invariant, &GemmProblem::activation,
        &GemmProblem::c_after_activation, &GemmProblem::bias_axis, &GemmProblem::sum_batch}) {
    edits.emplace_back([mode](GemmProblem& p) { p.*mode = 0; });
  }
  for (const ww_type type : {WW_TYPE_F32, WW_TYPE_BF16, WW_TYPE_F16, WW_TYPE_I32}) {
    edits.emplace_back([type](GemmProblem& p) { p.type_c = p.type_d = p.type_bias = type; });
  }
  for (const ww_type type : {WW_TYPE_BF16, WW_TYPE_F16, WW_TYPE_F32, WW_TYPE_E4M3, WW_TYPE_I8}) {
    edits.emplace_back([type](GemmProblem& p) { use_operand_type(p, type); });
  }
  return edits;
}

// The edits that convolution and pooling share.
template <typename Fields>
void add_tensor_edits(Edits<Fields>& edits) {
  edits.emplace_back(
      [](Fields& p) { p.align_input = p.align_output_gradient = p.align_result = max_alignment; });
  for (const ww_layout layout :
       {WW_LAYOUT_CHANNELS_LAST, WW_LAYOUT_CHANNELS_FIRST, WW_LAYOUT_BATCH_LAST}) {
    edits.emplace_back([layout](Fields& p) { p.layout = layout; });
  }
}

Edits<ConvProblem> list_edits(const ConvProblem& /*problem*/) {
  Edits<ConvProblem> edits = {
      [](ConvProblem& p) {
        p.direct_only = 0;
        p.max_error_growth = INT32_MAX;
      },
      [](ConvProblem& p) { p.type_compute = WW_TYPE_F32; },
      [](ConvProblem& p) { p.type_result = p.type; },
      [](ConvProblem& p) { p.activation = 0; },
      [](ConvProblem& p) { p.has_bias = 0; },
      [](ConvProblem& p) { p.align_filter = p.align_addend = p.align_bias = max_alignment; },
  };
  add_tensor_edits(edits);
  for (const ww_type type : {WW_TYPE_BF16, WW_TYPE_F16, WW_TYPE_F32}) {
    edits.emplace_back([type](ConvProblem& p) {
      p.type = p.type_result = type;
      p.type_compute = WW_TYPE_F32;
    });
  }
  return edits;
}

Edits<PoolProblem> list_edits(const PoolProblem& /*problem*/) {
  Edits<PoolProblem> edits;
  add_tensor_edits(edits);
  for (const ww_type type : {WW_TYPE_BF16, WW_TYPE_F16, WW_TYPE_F32}) {
    edits.emplace_back([type](PoolProblem& p) { p.type = type; });
  }
  return edits;
}

bool supported(const VariantSet& variants, const Problem& problem, const DeviceInfo& device) {
  const Inputs inputs = make_inputs(problem, device);
  std::vector<Candidate> legal;
  return std::ranges::any_of(variants.screen(problem, device), [&](const Variant* variant) {
    return add_candidates(*variant, inputs, {}, unlimited_workspace, nullptr, legal) == nullptr;
  });
}

// A breadth-first search over sets of edits.
template <typename Fields>
std::optional<Problem> nearest_supported(const VariantSet& variants, const Fields& problem,
                                         const DeviceInfo& device) {
  const Edits<Fields> edits = list_edits(problem);
  std::set<Inputs> seen = {make_inputs(problem, device)};
  std::vector<Fields> frontier = {problem};
  for (std::size_t depth = 0; depth < most_edits; ++depth) {
    std::vector<Fields> next;
    for (const Fields& start : frontier) {
      for (const auto& edit : edits) {
        Fields changed = start;
        edit(changed);
        if (!seen.insert(make_inputs(changed, device)).second) continue;
        if (supported(variants, changed, device)) return changed;
        next.push_back(changed);
      }
    }
    frontier = std::move(next);
  }
  return std::nullopt;
}

}  // namespace

std::optional<StatusError> unsupported_device(const VariantSet& variants,
                                              const DeviceInfo& device) {
  std::set<std::string_view> targets;
  for (const Variant& variant : variants.variants()) {
    if (variants.runs_on(variant, device.compute_capability)) return std::nullopt;
    for (const std::string_view target : variants.targets(variant)) targets.insert(target);
  }
  std::string list;
  for (const std::string_view target : targets) list += concat(list.empty() ? "" : ", ", target);
  return make_error(WW_ERROR_UNSUPPORTED_DEVICE, "this GPU is not supported: ", device.name,
                    " has compute capability ", device.compute_capability / 10, ".",
                    device.compute_capability % 10, ", and the kernels were built for ",
                    list.empty() ? "nothing" : list,
                    device.compute_capability < 80 ? "; Warpwright needs 8.0 or later"
                                                   : "; generate a library for its architecture");
}

StatusError refusal(const Selector& selector, const Problem& problem, const DeviceInfo& device,
                    const Constraints& constraints) {
  const VariantSet& variants = selector.variants();
  if (const auto error = unsupported_device(variants, device)) return *error;
  const std::string subject = concat("'", to_text(problem), "' on ", device.name);
  if (!constraints.variant.empty()) {
    return make_error(WW_ERROR_UNSUPPORTED, constraints.variant,
                      constraints.knobs.empty() ? "" : " with ", constraints.knobs, " cannot run ",
                      subject, ": ", selector.rank(problem, device, constraints).front().reason);
  }
  if (constraints.workspace_limit != unlimited_workspace) {
    std::int64_t least = unlimited_workspace;
    for (const Candidate& candidate : selector.rank(problem, device, {})) {
      if (candidate.reason == nullptr) least = std::min(least, candidate.workspace_bytes);
    }
    if (least != unlimited_workspace) {
      return make_error(WW_ERROR_UNSUPPORTED, "the workspace is limited to ",
                        constraints.workspace_limit, " bytes, but ", subject, " needs at least ",
                        least);
    }
  }
  const auto* product = std::get_if<GemmProblem>(&problem);
  const std::optional<Problem> nearest = std::visit(
      [&](const auto& fields) { return nearest_supported(variants, fields, device); }, problem);
  return make_error(
      WW_ERROR_UNSUPPORTED, "no variant runs ", subject,
      nearest ? "; the nearest supported problem has " + describe_difference(problem, *nearest)
              : "",
      product != nullptr && product->epilogue != 0
          ? "; the handle needs a library whose spec gives that epilogue to a fitting variant"
          : "; `warpwright explain` gives each variant's reason");
}

}  // namespace warpwright::runtime
