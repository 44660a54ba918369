#include "lib/expression/graph.hpp"

#include <utility>

namespace warpwright::runtime {
namespace {

[[gnu::always_inline]] inline std::int64_t value_of(const Node& node,
                                                    std::span<const std::int64_t> inputs,
                                                    std::span<const std::int64_t> values) {
  if (node.operation == Operation::constant) return node.constant();
  if (node.operation == Operation::input) return inputs[node.a];
  return compute(node.operation, values[node.a], values[node.b], values[node.c]);
}

bool commutes(Operation operation) {
  using enum Operation;
  constexpr Operation commuting[] = {add,       multiply,    bit_and,    bit_or, bit_xor, equal,
                                     not_equal, logical_and, logical_or, min,    max};
  return std::ranges::find(commuting, operation) != std::end(commuting);
}

}  // namespace

int operand_count(Operation operation) {
#define WW_COUNT(name, count, value) count,
  static constexpr int counts[] = {0, 0, WW_OPERATIONS(WW_COUNT)};
#undef WW_COUNT
  return counts[static_cast<int>(operation)];
}

NodeId Graph::constant(std::int64_t value) {
  return intern(
      {Operation::constant, static_cast<NodeId>(value), static_cast<NodeId>(value >> 32)});
}

NodeId Graph::input(std::size_t index) {
  return intern({Operation::input, static_cast<NodeId>(index)});
}

std::optional<std::int64_t> Graph::constant_value(NodeId id) const {
  if (nodes_[id].operation != Operation::constant) return std::nullopt;
  return nodes_[id].constant();
}

NodeId Graph::apply(Operation operation, NodeId a, NodeId b, NodeId c) {
  const int count = operand_count(operation);
  if (count < 2) b = a;
  if (count < 3) c = a;
  const auto x = constant_value(a), y = constant_value(b), z = constant_value(c);
  if (x && y && z) return constant(compute(operation, *x, *y, *z));
  // A constant goes to the right, where simplify() looks for it.
  if (!y && (x || a > b) && commutes(operation)) {
    std::swap(a, b);
    c = a;
  }
  if (const auto simpler = simplify(operation, a, b, c)) return *simpler;
  return intern({operation, a, b, c});
}

NodeId Graph::truth(NodeId id) {
  const Operation operation = nodes_[id].operation;
  const bool boolean = operation >= Operation::less && operation <= Operation::logical_or;
  return boolean ? id : apply(Operation::not_equal, id, constant(0));
}

std::optional<NodeId> Graph::simplify(Operation operation, NodeId a, NodeId b, NodeId c) {
  using enum Operation;
  if (operation == select) {
    if (const auto condition = constant_value(a)) return *condition != 0 ? b : c;
    return b == c ? std::optional(b) : std::nullopt;
  }
  if (a == b && (operation == min || operation == max)) return a;
  const bool divides = operation == divide || operation == ceil_div || operation == remainder;
  if (divides && constant_value(a) == 0) return a;

  const auto right = constant_value(b);
  if (!right) return std::nullopt;
  if (operation == logical_and) return *right != 0 ? truth(a) : b;
  if (operation == logical_or) return *right != 0 ? this->constant(1) : truth(a);
  if (*right == 0 && (operation == add || operation == subtract || operation == bit_or)) return a;
  if (*right == 0 && operation == multiply) return b;
  if (*right == 1 && operation == remainder) return this->constant(0);
  if (*right == 1 && (operation == multiply || divides)) return a;
  return std::nullopt;
}

std::size_t Graph::find_slot(const Node& node) const {
  auto hash = static_cast<std::uint64_t>(node.operation);
  for (const NodeId part : {node.a, node.b, node.c}) hash = (hash + part) * 0x9e3779b97f4a7c15;
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = (hash >> 32) & mask;
  while (slots_[slot] != vacant && nodes_[slots_[slot]] != node) slot = (slot + 1) & mask;
  return slot;
}

NodeId Graph::intern(const Node& node) {
  if (2 * nodes_.size() >= slots_.size()) {
    slots_.assign(std::max<std::size_t>(1024, 4 * slots_.size()), vacant);
    for (NodeId id = 0; id < nodes_.size(); ++id) slots_[find_slot(nodes_[id])] = id;
  }
  NodeId& id = slots_[find_slot(node)];
  if (id == vacant) {
    nodes_.push_back(node);
    id = static_cast<NodeId>(nodes_.size() - 1);
  }
  return id;
}

void Graph::evaluate(std::span<const std::int64_t> inputs, std::span<std::int64_t> values) const {
  for (std::size_t id = 0; id < values.size(); ++id)
    values[id] = value_of(nodes_[id], inputs, values);
}

void Graph::evaluate(std::span<const std::int64_t> inputs, std::span<std::int64_t> values,
                     std::span<const NodeId> nodes) const {
  for (const NodeId id : nodes) values[id] = value_of(nodes_[id], inputs, values);
}

std::vector<NodeId> Graph::needed_by(std::span<const NodeId> results) const {
  std::vector<bool> needed(nodes_.size());
  for (const NodeId result : results) needed[result] = true;
  for (std::size_t id = nodes_.size(); id-- > 0;) {
    const Node& node = nodes_[id];
    if (!needed[id] || operand_count(node.operation) == 0) continue;
    needed[node.a] = needed[node.b] = needed[node.c] = true;
  }
  std::vector<NodeId> ids;
  for (NodeId id = 0; id < needed.size(); ++id) {
    if (needed[id]) ids.push_back(id);
  }
  return ids;
}

std::vector<std::uint64_t> Graph::dependencies(std::size_t first_input) const {
  std::vector<std::uint64_t> masks(nodes_.size());
  for (std::size_t id = 0; id < nodes_.size(); ++id) {
    const Node& node = nodes_[id];
    if (node.operation == Operation::input) {
      masks[id] = node.a - first_input < 64 ? std::uint64_t{1} << (node.a - first_input) : 0;
    } else if (node.operation != Operation::constant) {
      masks[id] = masks[node.a] | masks[node.b] | masks[node.c];
    }
  }
  return masks;
}

}  // namespace warpwright::runtime
