// Says why nothing can run a problem, and finds the nearest problem that something can.
#include <functional>
#include <set>

#include "lib/selection/selector.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

using Edit = std::function<void(Problem&)>;

constexpr std::size_t most_edits = 4;

void pad_and_align(Problem& p) {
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

void use_operand_type(Problem& p, ww_type type) {
  const Problem usual = make_problem(ww_gemm_desc_of(type, 1, 1, 1));
  p.type_a = p.type_b = type;
  p.type_c = p.type_d = p.type_bias = usual.type_d;
  p.type_compute = usual.type_compute;
}

// Single changes, from the least to the most drastic.
std::vector<Edit> list_edits() {
  std::vector<Edit> edits = {
      [](Problem& p) { p.type_bias = p.type_d; },
      [](Problem& p) { p.type_c = p.type_d; },
      [](Problem& p) { p.type_b = p.type_a; },
      [](Problem& p) { p.type_compute = p.type_a == WW_TYPE_I8 ? WW_TYPE_I32 : WW_TYPE_F32; },
      [](Problem& p) { p.scale_mode_a = p.scale_mode_b = WW_SCALE_NONE; },
      pad_and_align,
      [](Problem& p) { flip(p.transpose_a, p.lda, p.m, p.k); },
      [](Problem& p) { flip(p.transpose_b, p.ldb, p.k, p.n); },
  };
  for (const auto mode :
       {&Problem::fast_accumulation, &Problem::batch_invariant, &Problem::activation,
        &Problem::c_after_activation, &Problem::bias_axis, &Problem::sum_batch}) {
    edits.emplace_back([mode](Problem& p) { p.*mode = 0; });
  }
  for (const ww_type type : {WW_TYPE_F32, WW_TYPE_BF16, WW_TYPE_F16, WW_TYPE_I32}) {
    edits.emplace_back([type](Problem& p) { p.type_c = p.type_d = p.type_bias = type; });
  }
  for (const ww_type type : {WW_TYPE_BF16, WW_TYPE_F16, WW_TYPE_F32, WW_TYPE_E4M3, WW_TYPE_I8}) {
    edits.emplace_back([type](Problem& p) { use_operand_type(p, type); });
  }
  return edits;
}

bool supported(const VariantSet& variants, const Problem& problem, const DeviceInfo& device) {
  const Inputs inputs = make_inputs(problem, device);
  std::vector<Candidate> legal;
  return std::ranges::any_of(variants.screen(inputs), [&](const Variant* variant) {
    return add_candidates(*variant, inputs, {}, unlimited_workspace, nullptr, legal) == nullptr;
  });
}

// A breadth-first search over sets of edits.
std::optional<Problem> nearest_supported(const VariantSet& variants, const Problem& problem,
                                         const DeviceInfo& device) {
  const std::vector<Edit> edits = list_edits();
  std::set<Inputs> seen = {make_inputs(problem, device)};
  std::vector<Problem> frontier = {problem};
  for (std::size_t depth = 0; depth < most_edits; ++depth) {
    std::vector<Problem> next;
    for (const Problem& start : frontier) {
      for (const Edit& edit : edits) {
        Problem changed = start;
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
  const std::optional<Problem> nearest = nearest_supported(variants, problem, device);
  return make_error(
      WW_ERROR_UNSUPPORTED, "no variant runs ", subject,
      nearest ? "; the nearest supported problem has " + describe_difference(problem, *nearest)
              : "",
      "; `warpwright explain` gives each variant's reason");
}

}  // namespace warpwright::runtime
