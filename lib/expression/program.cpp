#include "lib/expression/program.hpp"

namespace warpwright::runtime {

Program::Program(const Graph& graph, std::span<NodeId* const> results) {
  std::vector<NodeId> roots;
  roots.reserve(results.size());
  for (const NodeId* result : results) roots.push_back(*result);
  std::vector<std::uint32_t> depth(graph.size());
  std::vector<std::uint64_t> order;  // Depth, operation and node, from the high bits down.
  for (const NodeId id : graph.needed_by(roots)) {
    const Node& node = graph[id];
    if (operand_count(node.operation) > 0) {
      depth[id] = 1 + std::max({depth[node.a], depth[node.b], depth[node.c]});
    }
    order.push_back((std::uint64_t{depth[id]} << 8 | static_cast<int>(node.operation)) << 32 | id);
  }
  std::ranges::sort(order);

  std::vector<NodeId> place(graph.size());
  for (const std::uint64_t key : order) {
    const auto id = static_cast<NodeId>(key);
    const Node& node = graph[id];
    const NodeId index = place[id] = static_cast<NodeId>(operands_.size());
    operands_.push_back(operand_count(node.operation) == 0
                            ? Operands{node.a, 0, 0}
                            : Operands{place[node.a], place[node.b], place[node.c]});
    if (node.operation == Operation::constant) {
      constants_.push_back(node.constant());
    } else if (!runs_.empty() && runs_.back().operation == node.operation) {
      ++runs_.back().end;
    } else {
      runs_.push_back({node.operation, index, index + 1});
    }
  }
  for (NodeId* result : results) *result = place[*result];
}

void Program::run(std::span<const std::int64_t> inputs, std::int64_t* values) const {
  std::ranges::copy(constants_, values);
  const Operands* const operands = operands_.data();
  for (const auto [operation, begin, end] : runs_) {
    switch (operation) {
#define WW_CASE(name, count, value)                                      \
  case Operation::name:                                                  \
    for (std::size_t index = begin; index < end; ++index) {              \
      [[maybe_unused]] const std::int64_t a = values[operands[index].a], \
                                          b = values[operands[index].b], \
                                          c = values[operands[index].c]; \
      values[index] = value;                                             \
    }                                                                    \
    break;
      WW_OPERATIONS(WW_CASE)
#undef WW_CASE
      default:
        for (NodeId index = begin; index < end; ++index) values[index] = inputs[operands[index].a];
    }
  }
}

}  // namespace warpwright::runtime
