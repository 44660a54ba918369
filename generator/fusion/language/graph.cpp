#include "generator/fusion/language/graph.hpp"

#include <bit>
#include <cmath>

#include "lib/fusion/scalar_limits.hpp"

namespace warpwright::fusion {
namespace {

using Kind = Signature::View::Kind;

constexpr std::size_t max_nodes = 2000;
constexpr std::int64_t largest_multiplied_power = 8;

bool can_hold(const TypeInfo& wide, const TypeInfo& narrow) {
  if (wide.code == narrow.code || wide.code == WW_TYPE_F64) return true;
  if (narrow.category == Category::boolean) return true;
  return wide.category >= narrow.category && wide.bytes > narrow.bytes;
}

// Booleans, then integers, then reals.
int standing(Type type) { return type.is_real() ? 2 : type.is_integer() ? 1 : 0; }

}  // namespace

Type common_type(Type a, Type b) {
  if (a.is_weak != b.is_weak) {
    const auto [weak, strong] = a.is_weak ? std::pair(a, b) : std::pair(b, a);
    return standing(weak) > standing(strong) ? Type{weak.code} : strong;
  }
  // So that an 8-bit integer leaves bf16 as it is, although f16 comes first.
  if (can_hold(a.info(), b.info())) return a;
  if (can_hold(b.info(), a.info())) return b;
  const auto holds_both = [&](const TypeInfo& type) {
    return can_hold(type, a.info()) && can_hold(type, b.info());
  };
  return {std::ranges::find_if(types, holds_both)->code, a.is_weak};
}

Graph::Graph(std::vector<Declaration> operands) { draft_.signature.operands = std::move(operands); }

std::optional<std::int64_t> Graph::integer_literal(NodeId id) const {
  const Node& node = (*this)[id];
  if (node.op != Op::constant || node.type != Type{WW_TYPE_I64, true}) return std::nullopt;
  return node.immediate;
}

std::optional<int> Graph::tensor_of(NodeId id) const {
  if ((*this)[id].op != Op::load) return std::nullopt;
  return draft_.signature.views[(*this)[id].slot].operand;
}

NodeId Graph::add(Node node) {
  const auto [found, is_new] = known_.try_emplace(node, static_cast<NodeId>(draft_.nodes.size()));
  if (is_new) draft_.nodes.push_back(std::move(node));
  if (draft_.nodes.size() > max_nodes) {
    reject("an expression has at most ", max_nodes, " operations; split this one");
  }
  return found->second;
}

NodeId Graph::add(Node node, const Signature::View& view) {
  node.slot = add_view(view);
  return add(std::move(node));
}

int Graph::add_view(const Signature::View& view) {
  auto& views = draft_.signature.views;
  if (std::ranges::count(views, view) == 0) views.push_back(view);
  return static_cast<int>(std::ranges::find(views, view) - views.begin());
}

NodeId Graph::integer(std::int64_t value) {
  return add({.op = Op::constant, .type = {WW_TYPE_I64, true}, .immediate = value});
}

NodeId Graph::real(double value) {
  return add({.op = Op::constant,
              .type = {WW_TYPE_F64, true},
              .immediate = std::bit_cast<std::int64_t>(value)});
}

NodeId Graph::operand(int index) {
  const Declaration& declared = operands()[index];
  if (declared.kind != WW_OPERAND_TENSOR) {
    const ww_type code = declared.kind == WW_OPERAND_REAL ? WW_TYPE_F64 : WW_TYPE_I64;
    return add({.op = Op::scalar, .type = {code, true}, .slot = index});
  }
  if (declared.type == any_type) {
    reject("'", declared.name, "' is read before it is assigned, and so needs a type");
  }
  return add({Op::load, {declared.type}}, {.operand = index});
}

NodeId Graph::random_bits() {
  return add({.op = Op::random, .type = {WW_TYPE_U32}, .immediate = draws_++}, {Kind::serial});
}

// A literal is checked now, and what depends on scalars at each call.
void Graph::require_fit(NodeId id, Type to) {
  if (type(id) != Type{WW_TYPE_I64, true} || to == type(id) || to.is(Category::boolean)) return;
  const ww_type code = to.is_real() ? WW_TYPE_I64 : to.code;
  if (const auto value = integer_literal(id)) {
    if (!fits(*value, Type{code}.info())) reject(*value, " does not fit in ", to.info().name);
    return;
  }
  if (code == WW_TYPE_I64 && (*this)[id].op == Op::scalar) return;
  if (!scalar_steps_.require_fit(draft_, id, code) && code != WW_TYPE_I64) {
    reject("this integer is chosen on the device, and may not fit in ", to.info().name,
           "; cast it with i64() first");
  }
}

NodeId Graph::convert(NodeId id, Type to) {
  require_fit(id, to);
  if (!to.is_real()) id = settle(id);
  return type(id) == to ? id : add({Op::convert, to, {id}});
}

NodeId Graph::cast(NodeId id, ww_type to) {
  const Op op = (*this)[id].op;
  const bool is_exact = op == Op::load || op == Op::gather || op == Op::cast;
  if (!Type{to}.is_half()) return convert(id, {to});
  return is_exact && type(id) == Type{to} ? id : add({Op::cast, {to}, {id}});
}

NodeId Graph::settle(NodeId id) { return type(id).is_half() ? cast(id, type(id).code) : id; }

NodeId Graph::to_real(NodeId id) {
  const Type from = type(id);
  if (from.is_real()) return id;
  return convert(id, from.is_weak ? Type{WW_TYPE_F64, true} : common_type(from, {WW_TYPE_F16}));
}

NodeId Graph::negate(NodeId id) {
  if (type(id).is(Category::boolean)) reject("a bool cannot be negated; use ~");
  if (const auto value = integer_literal(id); value && *value != INT64_MIN) return integer(-*value);
  return add({Op::negate, type(id), {id}});
}

NodeId Graph::invert(NodeId id) {
  if (type(id).is_real()) reject("~ takes an integer or a bool, not ", type(id).info().name);
  const NodeId ones = add({.op = Op::constant, .type = {WW_TYPE_I64}, .immediate = -1});
  return add({Op::bit_xor, type(id), {id, convert(ones, type(id))}});
}

// Python's integers do not wrap, so what outgrows i64 becomes a real.
std::optional<NodeId> Graph::fold(Op op, std::int64_t a, std::int64_t b) {
  const auto x = static_cast<double>(a), y = static_cast<double>(b);
  std::int64_t exact = 1;
  switch (op) {
    case Op::add:
      return __builtin_add_overflow(a, b, &exact) ? real(x + y) : integer(exact);
    case Op::subtract:
      return __builtin_sub_overflow(a, b, &exact) ? real(x - y) : integer(exact);
    case Op::multiply:
      return __builtin_mul_overflow(a, b, &exact) ? real(x * y) : integer(exact);
    case Op::shift_left:
      if (b < 0) reject("the count of a shift is ", b, ", but it must not be negative");
      return b < 63 ? fold(Op::multiply, a, std::int64_t{1} << b) : real(x * std::exp2(y));
    case Op::shift_right:
      if (b < 0) reject("the count of a shift is ", b, ", but it must not be negative");
      return integer(a >> std::min<std::int64_t>(b, 63));
    case Op::power: {
      bool is_integer = b >= 0 && b < 64;
      while (is_integer && b-- > 0) is_integer = !__builtin_mul_overflow(exact, a, &exact);
      return is_integer ? integer(exact) : real(std::pow(x, y));
    }
    default:
      return std::nullopt;
  }
}

NodeId Graph::binary(Op op, NodeId a, NodeId b) {
  if (const auto x = integer_literal(a), y = integer_literal(b); x && y) {
    if (const auto folded = fold(op, *x, *y)) return *folded;
  }
  Type result = common_type(type(a), type(b));
  const bool is_bitwise = op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor;
  const bool is_shift = op == Op::shift_left || op == Op::shift_right;
  if ((is_bitwise || is_shift) && result.is_real()) {
    reject(is_shift ? "<< and >>" : "&, | and ^", " take integers or bools of a common type, not ",
           type(a).info().name, " and ", type(b).info().name);
  }
  if (op == Op::divide && !result.is_real()) result.code = WW_TYPE_F64;
  if (result.is(Category::boolean) && !is_bitwise) {
    if (op == Op::subtract) reject("bools cannot be subtracted; use ^");
    if (op == Op::add || op == Op::maximum) return binary(Op::bit_or, a, b);
    if (op == Op::multiply || op == Op::minimum) return binary(Op::bit_and, a, b);
    result.code = WW_TYPE_I8;
  }
  a = convert(a, result);
  if (op == Op::power) return power(a, b);
  b = convert(b, result);
  const bool jumps = op == Op::quotient || op == Op::remainder;
  return add({op, result, {jumps ? settle(a) : a, jumps ? settle(b) : b}});
}

NodeId Graph::power(NodeId base, NodeId exponent) {
  const auto count = integer_literal(exponent);
  if (type(base).is_weak) {
    if (!count || *count < 0) base = to_real(base);  // So that 2**-n is not 0.
  } else if (count && *count < 0 && !type(base).is_real()) {
    reject("an integer cannot be raised to a negative power");
  }
  if (!count || *count < 1 || *count > largest_multiplied_power) {
    return add({Op::power, type(base), {base, convert(exponent, type(base))}});
  }
  if (*count == 1) return base;
  const NodeId root = power(base, integer(*count / 2));
  const NodeId square = binary(Op::multiply, root, root);
  return *count % 2 == 0 ? square : binary(Op::multiply, square, base);
}

NodeId Graph::compare(Op op, NodeId a, NodeId b) {
  const Type common = common_type(type(a), type(b));
  if (type(a).is_integer() && type(b).is_integer()) {
    // Integers compare by value, even where no type holds both.
    const auto may_exceed = [&](NodeId id) {
      const auto value = integer_literal(id);
      return type(id).is_weak && !(value && fits(*value, common.info()));
    };
    if (common.is_real() || may_exceed(a) || may_exceed(b)) return add({op, {}, {a, b}});
  }
  return add({op, {}, {cast(a, common.code), cast(b, common.code)}});
}

NodeId Graph::select(NodeId condition, NodeId a, NodeId b) {
  const Type result = common_type(type(a), type(b));
  return add(
      {Op::select, result, {convert(condition, {}), convert(a, result), convert(b, result)}});
}

NodeId Graph::reduce(Reducer reducer, NodeId id, std::vector<int> axes) {
  const Type given{type(id).code};
  Type working = given;
  if (!given.is_real() && reducer < Reducer::minimum) {
    if (reducer == Reducer::compensated_sum) reducer = Reducer::sum;
    working.code = given.is(Category::unsigned_integer) ? WW_TYPE_U64 : WW_TYPE_I64;
  } else if (!given.is_real() && given.info().bytes < 4) {
    working.code = WW_TYPE_I32;  // Threads exchange whole registers.
  }
  std::ranges::sort(axes);
  Node node{.op = Op::reduce,
            .type = working,
            .arguments = {convert(id, working)},
            .immediate = static_cast<std::int64_t>(reducer),
            .axes = std::move(axes)};
  if (reducer >= Reducer::argmin) {
    node.type = {WW_TYPE_I64};
    node.arguments.push_back(add({Op::offset, node.type}, {Kind::position}));
  }
  const NodeId result = add(std::move(node));
  return reducer == Reducer::minimum || reducer == Reducer::maximum ? convert(result, given)
                                                                    : result;
}

void Graph::store(const Signature::View& view, Program::Output output) {
  auto& declared = draft_.signature.outputs;
  const auto earlier = std::ranges::find(declared, view.operand, [&](const auto& other) {
    return draft_.signature.views[other.view].operand;
  });
  if (earlier != declared.end()) {
    if (view.kind == Kind::table) {
      reject("'", operands()[view.operand].name, "' is assigned before this scatter, but one ",
             "kernel cannot order the two; evaluate them apart");
    }
    draft_.outputs.erase(draft_.outputs.begin() + (earlier - declared.begin()));
    declared.erase(earlier);
  }
  declared.push_back({.view = add_view(view)});
  draft_.outputs.push_back(output);
}

}  // namespace warpwright::fusion
