// Says why nothing can run a problem, and finds the nearest problem that something can.
#include <deque>
#include <set>

#include "lib/operations/gemm.hpp"
#include "lib/selection/selector.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

constexpr std::size_t most_problems_tried = 3000;

// With aligned pointers, and with strides that are padded or else their defaults.
Problem laid_out_anew(const Problem& problem, Problem given, bool is_dense) {
  for (const std::size_t index : problem.schema->given_fields()) {
    const ww_field_role role = problem.schema->fields[index].role;
    if (role == WW_FIELD_ALIGNMENT) given.values[index] = unset;
    if (role != WW_FIELD_STRIDE) continue;
    given.values[index] =
        is_dense ? unset : ceil_div(problem.values[index], max_alignment) * max_alignment;
  }
  return given;
}

// Single changes, from the least to the most drastic. Some give no valid problem.
std::vector<Problem> edits_of(const Problem& problem) {
  const Schema& schema = *problem.schema;
  const Problem given = without_defaults(problem);
  std::vector<Problem> edits;
  const auto add = [&](std::size_t index, std::int64_t value) {
    edits.emplace_back(given).values[index] = value;
  };
  // Another pass or epilogue is another task, and not another way to do this one.
  std::vector<std::size_t> free_fields(schema.kind_fields().begin(), schema.kind_fields().end());
  std::erase_if(free_fields, [&](std::size_t index) {
    const Field& field = schema.fields[index];
    return field.shown != Field::Shown::unless_default || field.name == "epilogue";
  });
  for (const std::size_t index : free_fields) {
    if (given.values[index] != unset && !schema.fields[index].value.empty()) add(index, unset);
  }
  for (const bool is_dense : {false, true})
    edits.push_back(laid_out_anew(problem, given, is_dense));
  for (const ww_field_role role : {WW_FIELD_MODE, WW_FIELD_TYPE}) {
    for (const std::size_t index : free_fields) {
      const Field& field = schema.fields[index];
      if (field.role != role) continue;
      for (const NamedNumber& value : field.values) add(index, value.number);
      if (field.name == "max_error_growth") add(index, field.most);
    }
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
std::optional<Problem> nearest_supported(const VariantSet& variants, const Problem& problem,
                                         const DeviceInfo& device) {
  std::set seen = {problem.values};
  for (std::deque queue = {problem}; !queue.empty() && seen.size() < most_problems_tried;
       queue.pop_front()) {
    for (Problem changed : edits_of(queue.front())) {
      try {
        changed = resolve(changed);
      } catch (const StatusError&) {
        continue;
      }
      if (!seen.insert(changed.values).second) continue;
      if (supported(variants, changed, device)) return changed;
      queue.push_back(changed);
    }
  }
  return std::nullopt;
}

// "transpose_b = 1, type_d = f32": the fields that a caller would have to change.
std::string describe_difference(const Problem& original, const Problem& changed) {
  const Problem before = without_defaults(original), after = without_defaults(changed);
  std::vector<std::string> changes;
  for (const std::size_t index : changed.schema->given_fields()) {
    if (before.values[index] == after.values[index]) continue;
    const Field& field = changed.schema->fields[index];
    changes.push_back(concat(field.name, " = ", value_text(field, changed.values[index])));
  }
  return join(changes);
}

}  // namespace

std::optional<StatusError> unsupported_device(const VariantSet& variants,
                                              const DeviceInfo& device) {
  std::set<std::string_view> targets;
  for (const Variant& variant : variants.variants()) {
    if (variants.runs_on(variant, device.compute_capability)) return std::nullopt;
    for (const std::string_view target : variants.targets(variant)) targets.insert(target);
  }
  const std::string list = join(targets);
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
  const std::vector<Candidate> ranked = selector.rank(problem, device, constraints);
  if (!ranked.empty() && ranked[0].reason == nullptr) {
    return make_error(WW_ERROR_UNSUPPORTED,
                      "only variants that must first be verified on this GPU run ", subject,
                      ", such as ", ranked[0].variant->name,
                      "; run `warpwright tune` on it, or name the variant");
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
  const std::optional<GemmProblem> product = problem.as<GemmProblem>();
  const std::optional<Problem> nearest = nearest_supported(variants, problem, device);
  return make_error(
      WW_ERROR_UNSUPPORTED, "no variant runs ", subject,
      nearest ? "; the nearest supported problem has " + describe_difference(problem, *nearest)
              : "",
      product && product->epilogue != 0
          ? "; the handle needs a library whose spec gives that epilogue to a fitting variant"
          : "; `warpwright explain` gives each variant's reason");
}

}  // namespace warpwright::runtime
