#include "lib/expression/program.hpp"

#include <map>

namespace warpwright::runtime {
namespace {

constexpr auto test = static_cast<std::uint32_t>(Operation::constant);  // No run has that.

std::vector<NodeId> operands_of(const Node& node) {
  std::vector<NodeId> operands = {node.a, node.b, node.c};
  operands.resize(operand_count(node.operation));
  return operands;
}

// For each node, the fewest runs that must follow its own.
std::vector<int> runs_after(const Graph& graph, const std::vector<std::vector<NodeId>>& readers) {
  std::vector<int> runs(graph.size());
  for (auto id = static_cast<NodeId>(graph.size()); id-- > 0;) {
    for (const NodeId reader : readers[id]) {
      const bool changes = graph[reader].operation != graph[id].operation;
      runs[id] = std::max(runs[id], runs[reader] + changes);
    }
  }
  return runs;
}

// Appends those of `nodes` that `order` lacks. Each run costs mispredicted branches. To make them
// few, it always takes the operation with the most ready nodes on the longest paths.
void append_in_runs(const Graph& graph, std::span<const NodeId> nodes, std::vector<NodeId>& order) {
  std::vector<bool> is_placed(graph.size());
  for (const NodeId id : order) is_placed[id] = true;
  std::vector<std::vector<NodeId>> readers(graph.size());
  std::vector<int> awaited(graph.size());
  std::map<Operation, std::vector<NodeId>> ready;
  for (const NodeId id : nodes) {
    if (is_placed[id]) continue;
    for (const NodeId operand : operands_of(graph[id])) {
      if (is_placed[operand]) continue;
      readers[operand].push_back(id);
      ++awaited[id];
    }
    if (awaited[id] == 0) ready[graph[id].operation].push_back(id);
  }
  const std::vector<int> following = runs_after(graph, readers);
  const auto urgency = [&](const auto& entry) {
    const auto path = [&](NodeId id) { return following[id]; };
    const int longest = path(std::ranges::max(entry.second, {}, path));
    return std::pair(longest, std::ranges::count(entry.second, longest, path));
  };
  while (!ready.empty()) {
    const auto run = std::ranges::max_element(ready, {}, urgency);
    for (std::size_t index = 0; index < run->second.size(); ++index) {
      order.push_back(run->second[index]);
      for (const NodeId reader : readers[order.back()]) {
        if (--awaited[reader] == 0) ready[graph[reader].operation].push_back(reader);
      }
    }
    ready.erase(run);
  }
}

// Constants, inputs, what the condition needs, and then the rest.
std::vector<NodeId> in_runs(const Graph& graph, std::span<const NodeId> nodes,
                            std::optional<NodeId> condition) {
  std::vector<NodeId> order;
  for (const Operation leaf : {Operation::constant, Operation::input}) {
    std::ranges::copy_if(nodes, std::back_inserter(order),
                         [&](NodeId id) { return graph[id].operation == leaf; });
  }
  if (condition) append_in_runs(graph, graph.needed_by({&*condition, 1}), order);
  append_in_runs(graph, nodes, order);
  return order;
}

template <std::size_t Count, typename Compute>
[[gnu::always_inline]] inline void apply(Words nodes, Program::Slots& values, Compute compute) {
  constexpr std::size_t words = 1 + Count, second = std::min<std::size_t>(2, Count);
  for (std::size_t at = 0; at < nodes.size(); at += words) {
    values[nodes[at]] =
        compute(values[nodes[at + 1]], values[nodes[at + second]], values[nodes[at + Count]]);
  }
}

}  // namespace

std::string Words::encode(std::span<const std::uint32_t> numbers) {
  const std::vector<Word> words(numbers.begin(), numbers.end());
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word)};
}

std::string Program::compile(const Graph& graph, std::span<NodeId> results,
                             std::optional<NodeId> condition) {
  std::vector<NodeId> kept(results.begin(), results.end());
  if (condition) kept.push_back(*condition);
  const std::vector<NodeId> order = in_runs(graph, graph.needed_by(kept), condition);
  if (order.size() > max_nodes) {
    fail(WW_ERROR_BAD_FILE, "a variant's requirements and costs have ", order.size(),
         " operations, but may have ", max_nodes, "; simplify them");
  }
  std::vector<std::uint32_t> readers(graph.size());
  for (const NodeId result : kept) ++readers[result];
  for (const NodeId id : order) {
    for (const NodeId operand : operands_of(graph[id])) ++readers[operand];
  }

  std::vector<std::uint32_t> constants, inputs, runs, slots, slot_of(graph.size()), vacant;
  std::uint32_t slot_count = 0;
  for (const NodeId id : order) {
    const Node& node = graph[id];
    const std::vector<NodeId> operands = operands_of(node);
    for (const NodeId operand : operands) {
      if (--readers[operand] == 0) vacant.push_back(slot_of[operand]);
    }
    if (vacant.empty()) vacant.push_back(slot_count++);
    slot_of[id] = vacant.back();
    vacant.pop_back();

    if (node.operation == Operation::constant) {
      constants.insert(constants.end(), {node.a, node.a >> 16, node.b, node.b >> 16});
    } else if (node.operation == Operation::input) {
      inputs.push_back(node.a);
    } else {
      const auto operation = static_cast<std::uint32_t>(node.operation);
      if (runs.empty() || runs.end()[-2] != operation) runs.insert(runs.end(), {operation, 0});
      ++runs.back();
      slots.push_back(slot_of[id]);
      for (const NodeId operand : operands) slots.push_back(slot_of[operand]);
    }
    if (id == condition) runs.insert(runs.end(), {test, slot_of[id]});
  }
  for (NodeId& result : results) result = slot_of[result];

  const std::array counts = {
      slot_count, static_cast<std::uint32_t>(constants.size() / words_in_constant),
      static_cast<std::uint32_t>(inputs.size()), static_cast<std::uint32_t>(runs.size() / 2)};
  return Words::encode(counts) + Words::encode(constants) + Words::encode(inputs) +
         Words::encode(runs) + Words::encode(slots);
}

Program::Program(std::string_view code) : slots_(code) {
  const Words counts = slots_.take(4);
  require_sound(counts[1] + counts[2] <= counts[0]);
  slot_count_ = counts[0];
  constants_ = slots_.take(counts[1] * words_in_constant);
  inputs_ = slots_.take(counts[2]);
  runs_ = slots_.take(counts[3] * 2);
}

[[gnu::flatten]] bool Program::run(std::span<const std::int64_t> inputs, Slots& values) const {
  std::memcpy(values.data(), constants_.bytes().data(), constants_.bytes().size());
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    require_sound(inputs_[index] < inputs.size());
    values[constants_.size() / words_in_constant + index] = inputs[inputs_[index]];
  }
  Words rest = slots_;
  for (std::size_t run = 0; run < runs_.size(); run += 2) {
    switch (runs_[run]) {
#define WW_CASE(name, count, value)                                                             \
  case static_cast<std::size_t>(Operation::name):                                               \
    apply<count>(rest.take(runs_[run + 1] * (1 + (count))), values,                             \
                 [](const std::int64_t& a, [[maybe_unused]] const std::int64_t& b,              \
                    [[maybe_unused]] const std::int64_t& c) -> std::int64_t { return value; }); \
    break;
      WW_OPERATIONS(WW_CASE)
#undef WW_CASE
      default:
        require_sound(runs_[run] == test);
        if (values[runs_[run + 1]] == 0) return false;
    }
  }
  return true;
}

}  // namespace warpwright::runtime
