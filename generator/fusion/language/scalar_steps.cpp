#include "generator/fusion/language/scalar_steps.hpp"

#include <algorithm>

namespace warpwright::fusion {
namespace {

using Step = Signature::ScalarStep;

constexpr std::pair<Op, Step::Kind> counterparts[] = {
    {Op::add, Step::add},           {Op::subtract, Step::subtract},
    {Op::multiply, Step::multiply}, {Op::quotient, Step::quotient},
    {Op::power, Step::power},       {Op::remainder, Step::remainder},
    {Op::bit_and, Step::bit_and},   {Op::bit_or, Step::bit_or},
    {Op::bit_xor, Step::bit_xor},   {Op::less, Step::less},
    {Op::select, Step::select}};

}  // namespace

bool ScalarSteps::require_fit(Program& program, NodeId id, ww_type type) {
  auto& limits = program.signature.scalar_limits;
  if (const std::optional<int> step = step_of(program, id)) {
    const Signature::ScalarLimit limit{*step, type};
    if (std::ranges::count(limits, limit) == 0) limits.push_back(limit);
    return true;
  }
  // Where the device chooses, both choices must fit.
  const Node& node = program.nodes[id];
  if (node.op != Op::select) return false;
  if (!choices_.emplace(id, type).second) return true;
  return require_fit(program, node.arguments[1], type) &&
         require_fit(program, node.arguments[2], type);
}

std::optional<int> ScalarSteps::step_of(Program& program, NodeId id) {
  if (!steps_.contains(id)) steps_.emplace(id, translate(program, program.nodes[id]));
  return steps_.at(id);
}

std::optional<int> ScalarSteps::translate(Program& program, const Node& node) {
  auto& steps = program.signature.scalar_steps;
  const auto add = [&](Step::Kind kind, std::vector<int> arguments, std::int64_t value = 0) {
    steps.push_back({kind, value, std::move(arguments)});
    return static_cast<int>(steps.size()) - 1;
  };
  const bool is_bool = node.type.is(Category::boolean);
  if (node.type.code != WW_TYPE_I64 && !is_bool) return std::nullopt;
  if (node.op == Op::constant) return add(Step::constant, {}, node.immediate);
  if (node.op == Op::scalar) return add(Step::scalar, {}, node.slot);

  std::vector<int> given;
  for (const NodeId argument : node.arguments) {
    const std::optional<int> step = step_of(program, argument);
    if (!step) return std::nullopt;
    given.push_back(*step);
  }
  const auto* counterpart =
      std::ranges::find(counterparts, node.op, &std::pair<Op, Step::Kind>::first);
  if (counterpart != std::end(counterparts)) return add(counterpart->second, given);
  if (given.empty()) return std::nullopt;

  const int a = given.front(), b = given.back(), zero = add(Step::constant, {});
  const auto less = [&](int left, int right) { return add(Step::less, {left, right}); };
  const auto differ = [&](int left, int right) {
    return add(Step::bit_or, {less(left, right), less(right, left)});
  };
  const auto opposite = [&](int truth) { return less(truth, add(Step::constant, {}, 1)); };
  switch (node.op) {
    case Op::convert:
      return is_bool ? differ(a, zero) : a;
    case Op::negate:
      return add(Step::subtract, {zero, a});
    case Op::absolute:
      return add(Step::select, {less(a, zero), add(Step::subtract, {zero, a}), a});
    case Op::minimum:
      return add(Step::select, {less(a, b), a, b});
    case Op::maximum:
      return add(Step::select, {less(a, b), b, a});
    case Op::less_equal:
      return opposite(less(b, a));
    case Op::equal:
      return opposite(differ(a, b));
    case Op::not_equal:
      return differ(a, b);
    default:
      return std::nullopt;
  }
}

}  // namespace warpwright::fusion
