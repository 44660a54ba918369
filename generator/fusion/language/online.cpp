#include "generator/fusion/language/online.hpp"

#include <optional>

namespace warpwright::fusion {
namespace {

bool reduces_by(const Node& node, Reducer reducer) {
  return node.op == Op::reduce && static_cast<Reducer>(node.immediate) == reducer;
}

bool is_count(const Program& program, NodeId id) {
  const Node& node = program.nodes[id];
  return node.op == Op::count || (node.op == Op::convert && is_count(program, node.arguments[0]));
}

// The online reducer that can add up `term`, if one can.
std::optional<Reducer> reducer_for(const Program& program, const Node& term) {
  const bool is_exponential = term.op == Op::function && term.function == "exp";
  const bool is_square = term.op == Op::multiply && term.arguments[0] == term.arguments[1];
  if (!term.type.is_real() || !(is_exponential || is_square)) return std::nullopt;
  const Node& difference = program.nodes[term.arguments[0]];
  if (difference.op != Op::subtract) return std::nullopt;

  const auto reduces_value = [&](const Node& node, Reducer reducer) {
    return reduces_by(node, reducer) && node.arguments[0] == difference.arguments[0];
  };
  const Node& center = program.nodes[difference.arguments[1]];
  if (is_exponential && reduces_value(center, Reducer::maximum)) return Reducer::exponentials;
  if (is_square && center.op == Op::divide && is_count(program, center.arguments[1]) &&
      reduces_value(program.nodes[center.arguments[0]], Reducer::sum)) {
    return Reducer::squares;
  }
  return std::nullopt;
}

}  // namespace

Program with_online_sums(Program program) {
  for (const NodeId id : program.reductions) {
    Node& node = program.nodes[id];
    Signature::Reduction& reduction = program.signature.reductions[node.slot];
    const NodeId term = node.arguments[0];
    const auto reducer = reducer_for(program, program.nodes[term]);
    if (reducer && reduces_by(node, Reducer::sum)) {
      node.immediate = static_cast<std::int64_t>(*reducer);
      node.arguments = program.nodes[program.nodes[term].arguments[0]].arguments;
      node.arguments.push_back(term);
      reduction.uses = program.uses[node.arguments[online_value]];
    }
    place_reduction(program, node, reduction);
  }
  return program;
}

}  // namespace warpwright::fusion
