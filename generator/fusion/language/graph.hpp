// Builds a Program's nodes by NumPy's rules of promotion. Equal nodes are made once.
#pragma once

#include <map>
#include <optional>

#include "generator/fusion/language/program.hpp"
#include "generator/fusion/language/scalar_steps.hpp"
#include "lib/status.hpp"

namespace warpwright::fusion {

// What is wrong with an operation. The parser adds where it is.
struct Rejection {
  std::string message;
};

template <typename... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw Rejection{runtime::concat(parts...)};
}

Type common_type(Type a, Type b);

// Everything throws Rejection.
class Graph {
 public:
  explicit Graph(std::vector<Declaration> operands);

  const std::vector<Declaration>& operands() const { return draft_.signature.operands; }
  const Node& operator[](NodeId id) const { return draft_.nodes[id]; }
  Type type(NodeId id) const { return draft_.nodes[id].type; }
  std::optional<std::int64_t> integer_literal(NodeId id) const;
  // The operand that the node loads, if it does no more than that.
  std::optional<int> tensor_of(NodeId id) const;

  NodeId add(Node node);
  NodeId add(Node node, const Signature::View& view);
  NodeId integer(std::int64_t value);
  NodeId real(double value);
  NodeId operand(int index);
  NodeId random_bits();

  NodeId convert(NodeId id, Type to);
  NodeId cast(NodeId id, ww_type to);
  // Rounds a 16-bit value to its type, for an operation that jumps: 6 / 3 must not truncate to 1.
  NodeId settle(NodeId id);
  // To the type in which NumPy would take its square root.
  NodeId to_real(NodeId id);

  NodeId negate(NodeId id);
  NodeId invert(NodeId id);
  NodeId binary(Op op, NodeId a, NodeId b);
  NodeId compare(Op op, NodeId a, NodeId b);
  NodeId select(NodeId condition, NodeId a, NodeId b);
  NodeId reduce(Reducer reducer, NodeId id, std::vector<int> axes);

  // Replaces any earlier output to the view's operand, which a scatter must not have.
  void store(const Signature::View& view, Program::Output output);
  Program finish() && { return fusion::finish(std::move(draft_)); }

 private:
  int add_view(const Signature::View& view);
  void require_fit(NodeId id, Type to);
  std::optional<NodeId> fold(Op op, std::int64_t a, std::int64_t b);
  NodeId power(NodeId base, NodeId exponent);

  Program draft_;
  std::map<Node, NodeId> known_;
  ScalarSteps scalar_steps_;
  std::int64_t draws_ = 0;
};

}  // namespace warpwright::fusion
