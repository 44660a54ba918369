#include "lib/catalog/division.hpp"

#include "lib/expression/program.hpp"

namespace warpwright::runtime {
namespace {

std::size_t combinations(const Rules& rules, std::uint64_t knobs) {
  std::size_t count = 1;
  for (std::size_t knob = 0; knob < rules.knobs.size(); ++knob) {
    if ((knobs >> knob & 1) != 0) count *= rules.knobs[knob].values.size();
  }
  return count;
}

// Those that become constants once the knobs are.
std::vector<bool> nodes_of_knobs_alone(const Graph& graph) {
  std::vector<bool> is_one(graph.size(), true);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.operation == Operation::input) {
      is_one[id] = node.a >= first_knob_input;
    } else if (node.operation != Operation::constant) {
      is_one[id] = is_one[node.a] && is_one[node.b] && is_one[node.c];
    }
  }
  return is_one;
}

// The results, and those of the nodes behind them that no hoisted node stands in front of.
std::vector<NodeId> needed_up_to_hoisted(const Graph& graph, std::span<const NodeId> results,
                                         const std::vector<bool>& is_hoisted) {
  std::vector<bool> is_needed(graph.size());
  for (const NodeId id : results) is_needed[id] = true;
  std::vector<NodeId> needed;
  for (auto id = static_cast<NodeId>(graph.size()); id-- > 0;) {
    if (!is_needed[id]) continue;
    needed.push_back(id);
    const Node& node = graph[id];
    if (!is_hoisted[id]) is_needed[node.a] = is_needed[node.b] = is_needed[node.c] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

}  // namespace

Division::Division(const Rules& rules, std::span<const NodeId> tests)
    : is_hoisted(nodes_of_knobs_alone(rules.graph)) {
  // A copy takes about as long as a few lanes do. A test's is worth more: it may spare a whole row.
  const std::size_t most_copies = 3 + rules.setting_count / 12;
  const std::size_t most_copies_of_test = 8 + rules.setting_count / 2;
  const std::vector<std::uint64_t> knobs_of = rules.graph.dependencies(first_knob_input);
  const auto copies_of = [&](NodeId id) { return combinations(rules, knobs_of[id]); };
  for (const NodeId id : rules.needed)
    is_hoisted[id] = is_hoisted[id] || copies_of(id) <= most_copies;

  std::vector<NodeId> wanted = {rules.only_if_tuned, rules.workspace_bytes};
  for (const Rules::Term& term : rules.cost) wanted.push_back(term.nanoseconds);
  const std::size_t first_test = wanted.size();
  for (const NodeId test : tests) {
    const bool hoists = is_hoisted[test] || copies_of(test) <= most_copies_of_test;
    (hoists ? hoisted_tests : wanted).push_back(test);
  }
  for (const NodeId id : rules.graph.needed_by(hoisted_tests)) is_hoisted[id] = true;

  const std::vector<NodeId> needed = needed_up_to_hoisted(rules.graph, wanted, is_hoisted);
  for (const NodeId id : needed) {
    if (is_hoisted[id]) (knobs_of[id] != 0 ? varying : common).push_back(id);
  }
  Graph graph;
  std::vector<NodeId> copies(rules.graph.size());
  for (const NodeId id : varying) copies[id] = graph.input(graph.size());
  for (const NodeId id : common) copies[id] = graph.input(graph.size());
  for (const NodeId id : needed) {
    const Node& node = rules.graph[id];
    if (!is_hoisted[id])
      copies[id] = graph.apply(node.operation, copies[node.a], copies[node.b], copies[node.c]);
  }

  NodeId legal = graph.constant(1);
  for (const NodeId test : std::span(wanted).subspan(first_test))
    legal = graph.apply(Operation::logical_and, legal, copies[test]);
  results = {legal};
  for (const NodeId id : std::span(wanted).first(first_test)) results.push_back(copies[id]);
  program = Program::compile(graph, results);
}

}  // namespace warpwright::runtime
