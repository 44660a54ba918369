#include "lib/selection/ranking.hpp"

#include <utility>

#include "lib/operations/product.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

std::string list_knobs(const Variant& variant) {
  std::string text;
  for (const format::Knob& knob : variant.knobs()) {
    text += concat(text.empty() ? "" : ", ", knob.name);
    char separator = '=';
    for (const std::int64_t value : knob.values) {
      text += std::exchange(separator, '|') + std::to_string(value);
    }
  }
  return text.empty() ? "none" : text;
}

// Null if it has none of that name.
const TermWeights* find_owner(const decltype(CostModel::variants)& owners, std::string_view name) {
  const auto found = owners.find(name);
  return found == owners.end() ? nullptr : &found->second;
}

const double* find_weight(const TermWeights* weights, std::string_view term) {
  if (weights == nullptr) return nullptr;
  for (const auto& [name, weight] : *weights) {
    if (name == term) return &weight;
  }
  return nullptr;
}

}  // namespace

KnobFilter::KnobFilter(const Variant& variant, std::string_view text) {
  const std::vector<format::Knob>& knobs = variant.knobs();
  for (const std::string_view word : split_words(text, ", ")) {
    const Assignment assignment(word);
    const auto knob = std::ranges::find(knobs, assignment.name, &format::Knob::name);
    const auto value = parse_integer(assignment.value);
    if (knob == knobs.end() || !value || std::ranges::count(knob->values, *value) == 0) {
      fail(WW_ERROR_INVALID_ARGUMENT, "knobs has '", word, "', but those of ", variant.name,
           " are: ", list_knobs(variant));
    }
    std::int64_t period = 1;
    for (const format::Knob& later : std::span(knob + 1, knobs.end()))
      period = saturating_multiply(period, std::ssize(later.values));
    fixed_.push_back({knob->values, period, *value});
  }
}

std::optional<KnobFilter> KnobFilter::if_valid(const Variant& variant, std::string_view text) {
  try {
    return KnobFilter(variant, text);
  } catch (const StatusError&) {
    return std::nullopt;
  }
}

bool KnobFilter::admits(std::size_t setting) const {
  return std::ranges::all_of(fixed_, [&](const Fixed& knob) {
    const std::int64_t turn = quotient(static_cast<std::int64_t>(setting), knob.period);
    return knob.values[turn % knob.values.size()] == knob.value;
  });
}

std::optional<Inputs> inputs_for(const Variant& variant, const Problem& problem,
                                 const DeviceInfo& device) {
  if (&variant.schema() == problem.schema) return make_inputs(problem, device);
  const auto product = variant.operation == "gemm" ? as_plain_product(problem) : std::nullopt;
  return product ? std::optional(make_inputs(product->problem, device)) : std::nullopt;
}

std::vector<double> term_weights(const Variant& variant, const CostModel* model) {
  std::vector<std::string_view> terms;
  for (const Rules::Term& term : variant.rules().cost) terms.push_back(term.name);
  return term_weights(variant, terms, model);
}

std::vector<double> term_weights(const Variant& variant, std::span<const std::string_view> terms,
                                 const CostModel* model) {
  std::vector<double> weights(terms.size(), 1.0);
  if (model == nullptr) return weights;
  const TermWeights* own = find_owner(model->variants, variant.name);
  const TermWeights* of_family = find_owner(model->families, variant.family);
  for (std::size_t index = 0; index < terms.size(); ++index) {
    const double* weight = find_weight(own, terms[index]);
    if (weight == nullptr) weight = find_weight(of_family, terms[index]);
    if (weight != nullptr) weights[index] = *weight;
  }
  return weights;
}

const char* add_candidates(const Variant& variant, Inputs inputs, const KnobFilter& filter,
                           std::int64_t workspace_limit, const CostModel* model,
                           std::vector<Candidate>& candidates) {
  const Rules& rules = variant.rules();
  const std::vector<double> weights = term_weights(variant, model);
  const std::size_t count_before = candidates.size();
  // The reason given is that of the setting that came closest to passing.
  const char* reason = "the knobs contradict each other";
  std::ptrdiff_t most_passed = -1;
  std::vector<std::int64_t> values(rules.graph.size());
  std::optional<std::size_t> evaluated;
  for (std::size_t setting = 0; setting < rules.setting_count; ++setting) {
    if (!filter.admits(setting)) continue;
    rules.set_knobs(setting, inputs);
    rules.graph.evaluate(inputs, values,
                         evaluated ? rules.outdated(*evaluated, setting) : rules.needed);
    evaluated = setting;
    const auto failed = std::ranges::find_if(
        rules.tests, [&](const Rules::Test& test) { return values[test.passes] == 0; });
    if (failed != rules.tests.end() && !failed->uses_knobs) return failed->reason;
    const std::int64_t workspace = values[rules.workspace_bytes];
    if (failed == rules.tests.end() && workspace <= workspace_limit) {
      double predicted = weights.empty() ? unknown_cost : 0;
      for (std::size_t index = 0; index < weights.size(); ++index) {
        predicted += weights[index] * static_cast<double>(values[rules.cost[index].nanoseconds]);
      }
      candidates.push_back(
          {&variant, setting, workspace, predicted, nullptr, values[rules.only_if_tuned] != 0});
    } else if (failed - rules.tests.begin() > most_passed) {
      most_passed = failed - rules.tests.begin();
      reason =
          failed != rules.tests.end() ? failed->reason : "it needs more workspace than the limit";
    }
  }
  return candidates.size() > count_before ? nullptr : reason;
}

CostTerms cost_terms(const Candidate& candidate, Inputs inputs) {
  const Rules& rules = candidate.variant->rules();
  std::vector<std::int64_t> values(rules.graph.size());
  rules.set_knobs(candidate.setting, inputs);
  rules.graph.evaluate(inputs, values);
  CostTerms terms;
  terms.reserve(rules.cost.size());
  for (const Rules::Term& term : rules.cost)
    terms.push_back({term.name, static_cast<double>(values[term.nanoseconds])});
  return terms;
}

}  // namespace warpwright::runtime
