#include "generator/fusion/language/program.hpp"

#include <bit>

#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

constexpr std::size_t max_reductions = 16;

bool has_view(Op op) { return op >= Op::load && op <= Op::random; }

int weight_of(const Node& node) {
  const int scale = node.type.info().bytes == 8 ? 3 : 1;
  switch (node.op) {
    case Op::constant:
    case Op::scalar:
    case Op::count:
      return 0;
    case Op::load:
    case Op::reduce:
      return 3;
    case Op::gather:
    case Op::stochastic:
      return 8;
    case Op::divide:
    case Op::sigmoid:
      return node.type.is_half() ? 4 : 12 * scale;
    case Op::function:
      if (node.function == "sin" || node.function == "cos" || node.function == "tan")
        return 100 * scale;
      return node.type.is_half() && node.function.starts_with("exp") ? 2 : 20 * scale;
    case Op::random:
      return 30;
    case Op::quotient:
    case Op::remainder:
    case Op::power:
      return 70 * scale;
    default:
      return 1;
  }
}

std::vector<bool> find_needed(const Program& program) {
  std::vector<bool> needed(program.nodes.size());
  for (const Program::Output& output : program.outputs) {
    needed[output.value] = true;
    if (output.index >= 0) needed[output.index] = true;
  }
  for (std::size_t id = needed.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const NodeId argument : program.nodes[id].arguments) needed[argument] = true;
  }
  return needed;
}

void operator|=(Signature::Uses& uses, const Signature::Uses& more) {
  uses.views |= more.views;
  uses.reductions |= more.reductions;
}

int add_view(Signature& signature, const Signature::View& view) {
  const auto index = std::ranges::find(signature.views, view) - signature.views.begin();
  if (index == std::ssize(signature.views)) signature.views.push_back(view);
  if (signature.views.size() > max_views) {
    runtime::fail(WW_ERROR_UNSUPPORTED, "the expression reads and writes more than ", max_views,
                  " tensors, counting each way of indexing one");
  }
  return static_cast<int>(index);
}

// Gives what the reduction's users use.
Signature::Uses add_reduction(Program& program, Node& node, const Signature::Uses& uses) {
  auto& reductions = program.signature.reductions;
  if (reductions.size() == max_reductions) {
    runtime::fail(WW_ERROR_UNSUPPORTED, "the expression has more than ", max_reductions,
                  " different reductions");
  }
  Signature::Reduction reduction{
      .uses = uses,
      .axes = node.axes,
      .needs_elements = static_cast<Reducer>(node.immediate) >= Reducer::minimum};
  place_reduction(program, node, reduction);
  node.slot = static_cast<int>(reductions.size());
  reductions.push_back(std::move(reduction));
  program.reductions.push_back(static_cast<NodeId>(program.nodes.size()));
  return {.reductions = bit(node.slot)};
}

}  // namespace

std::vector<Type> state_of(const Program& program, const Node& reduction) {
  const auto reducer = static_cast<Reducer>(reduction.immediate);
  const Type type = reduction.type;
  if (reducer == Reducer::squares) return {type, type, type, type};
  if (reducer == Reducer::compensated_sum || reducer == Reducer::exponentials) return {type, type};
  std::vector<Type> fields;
  fields.reserve(reduction.arguments.size());
  for (const NodeId argument : reduction.arguments) fields.push_back(program.nodes[argument].type);
  return fields;
}

void place_reduction(const Program& program, const Node& node, Signature::Reduction& reduction) {
  reduction.pass = reduction.state_bytes = 0;
  for (Mask rest = reduction.uses.reductions; rest != 0; rest &= rest - 1) {
    const Signature::Reduction& earlier = program.signature.reductions[std::countr_zero(rest)];
    reduction.pass = std::max(reduction.pass, earlier.pass + 1);
  }
  for (const Type field : state_of(program, node)) {
    reduction.state_bytes += std::max(field.info().bytes, 4);
  }
}

Program finish(Program draft) {
  if (draft.outputs.empty()) {
    runtime::fail(WW_ERROR_INVALID_ARGUMENT, "the expression assigns to none of its tensors");
  }
  Program program{.signature = {.operands = draft.signature.operands,
                                .scalar_steps = draft.signature.scalar_steps,
                                .scalar_limits = draft.signature.scalar_limits}};
  Signature& signature = program.signature;
  const std::vector<bool> needed = find_needed(draft);
  std::vector<NodeId> new_ids(needed.size());
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    Node& node = draft.nodes[id];
    Signature::Uses uses;
    for (NodeId& argument : node.arguments) {
      argument = new_ids[argument];
      uses |= program.uses[argument];
    }
    if (has_view(node.op)) {
      node.slot = add_view(signature, draft.signature.views[node.slot]);
      uses.views |= bit(node.slot);
    }
    if (node.op == Op::reduce) uses = add_reduction(program, node, uses);
    signature.weight += weight_of(node);
    new_ids[id] = static_cast<NodeId>(program.nodes.size());
    program.nodes.push_back(std::move(node));
    program.uses.push_back(uses);
  }
  for (std::size_t index = 0; index < draft.outputs.size(); ++index) {
    const auto [value, place] = draft.outputs[index];
    program.outputs.push_back({new_ids[value], place >= 0 ? new_ids[place] : -1});
    Signature::Output output{
        program.uses[new_ids[value]],
        add_view(signature, draft.signature.views[draft.signature.outputs[index].view]),
        program.nodes[new_ids[value]].type.code};
    if (place >= 0) output.uses |= program.uses[new_ids[place]];
    signature.weight += program.type_of(output.view) == any_type ? 150 : 2;
    signature.outputs.push_back(output);
  }
  return program;
}

}  // namespace warpwright::fusion
