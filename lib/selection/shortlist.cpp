#include "lib/selection/shortlist.hpp"

namespace warpwright::runtime {
namespace {

// Copies node `id` of `from` into `to`, where only the shape is unknown.
NodeId specialize(const Graph& from, NodeId id, const Inputs& inputs, const Schema& schema,
                  const std::vector<NodeId>& copies, Graph& to) {
  const Node& node = from[id];
  if (node.operation == Operation::constant) return to.constant(node.constant());
  if (node.operation == Operation::input) {
    const bool is_shape = node.a < schema.fields.size() && !schema.fields[node.a].is_of_kind();
    return is_shape ? to.input(node.a) : to.constant(inputs[node.a]);
  }
  return to.apply(node.operation, copies[node.a], copies[node.b], copies[node.c]);
}

}  // namespace

Shortlist::Shortlist(std::span<const Variant* const> variants, Inputs inputs,
                     const CostModel* model) {
  Graph graph;
  for (const Variant* variant : variants) add(*variant, inputs, model, graph);
  std::vector<NodeId*> results;
  for (Entry& entry : entries_)
    results.insert(results.end(), {&entry.legal, &entry.workspace_bytes});
  for (Term& term : terms_) results.push_back(&term.nanoseconds);
  program_ = Program(graph, results);
}

void Shortlist::add(const Variant& variant, Inputs& inputs, const CostModel* model, Graph& graph) {
  const Rules& rules = variant.rules();
  const std::vector<double> weights = term_weights(variant, model);
  std::vector<NodeId> copies(rules.graph.size());
  std::vector<std::vector<NodeId>> seen;

  for (std::uint32_t setting = 0; setting < rules.setting_count; ++setting) {
    rules.set_knobs(setting, inputs);
    const std::span<const NodeId> outdated =
        setting == 0 ? rules.needed : rules.outdated(setting - 1, setting);
    if (outdated.empty()) continue;
    for (const NodeId id : outdated)
      copies[id] = specialize(rules.graph, id, inputs, variant.schema(), copies, graph);

    // Tests that all settings share come first, so that they share their conjunction too.
    NodeId legal = graph.constant(1);
    for (const bool with_knobs : {false, true}) {
      for (const Rules::Test& test : rules.tests) {
        if (test.uses_knobs != with_knobs) continue;
        legal = graph.apply(Operation::logical_and, legal, copies[test.passes]);
      }
    }
    if (graph.constant_value(legal) == 0) continue;

    // A setting that nothing tells apart from an earlier one can never win.
    std::vector<NodeId> results = {legal, copies[rules.workspace_bytes]};
    for (const Rules::Term& term : rules.cost) results.push_back(copies[term.nanoseconds]);
    if (std::ranges::find(seen, results) != seen.end()) continue;

    const auto first_term = static_cast<std::uint32_t>(terms_.size());
    for (std::size_t index = 0; index < weights.size(); ++index) {
      const NodeId term = results[2 + index];
      if (weights[index] != 0 && graph.constant_value(term) != 0) {
        terms_.push_back({term, weights[index]});
      }
    }
    entries_.push_back({&variant, setting, legal, results[1], first_term,
                        static_cast<std::uint32_t>(terms_.size()),
                        weights.empty() ? unknown_cost : 0});
    seen.push_back(std::move(results));
  }
}

std::optional<Candidate> Shortlist::best(const Inputs& inputs, std::int64_t workspace_limit) const {
  const auto values = std::make_unique_for_overwrite<std::int64_t[]>(program_.size());
  program_.run(inputs, values.get());
  std::optional<Candidate> best;
  for (const Entry& entry : entries_) {
    const std::int64_t workspace = values[entry.workspace_bytes];
    if (values[entry.legal] == 0 || workspace > workspace_limit) continue;
    double predicted = entry.least_cost;
    for (std::uint32_t index = entry.first_term; index < entry.end_term; ++index) {
      predicted += terms_[index].weight * static_cast<double>(values[terms_[index].nanoseconds]);
    }
    if (!best || predicted < best->predicted_ns) {
      best = Candidate{entry.variant, entry.setting, workspace, predicted};
    }
  }
  return best;
}

}  // namespace warpwright::runtime
