// An expression once it is parsed and typed: a graph of a few primitive operations.
#pragma once

#include <array>
#include <compare>

#include "lib/fusion/signature.hpp"

namespace warpwright::fusion {

// A value of f16 or bf16 is held as an f32, and is rounded only by `cast` and when it is stored.
struct Type {
  ww_type code = WW_TYPE_BOOL;
  bool is_weak = false;  // A literal or a scalar, which adapts to the tensor that it meets.

  const TypeInfo& info() const { return *find_type(code); }
  bool is(Category category) const { return info().category == category; }
  bool is_real() const { return is(Category::real); }
  bool is_integer() const { return is(Category::signed_integer) || is(Category::unsigned_integer); }
  bool is_half() const { return code == WW_TYPE_F16 || code == WW_TYPE_BF16; }
  auto operator<=>(const Type&) const = default;
};

enum class Op : std::uint8_t {
  constant,  // `immediate` has the bits of an i64, u64 or f64, or is a bool.
  scalar,    // The operand `slot`.
  count,     // Of the elements that a reduction runs over.
  load,      // These four use the view `slot`.
  gather,
  offset,
  random,   // 32 bits. `immediate` tells the draws of one expression apart.
  reduce,   // The reduction `slot`, by the Reducer `immediate`.
  convert,  // Promotion.
  cast,
  add,
  subtract,
  multiply,
  divide,
  quotient,   // Toward zero.
  remainder,  // With the dividend's sign.
  power,
  minimum,
  maximum,
  negate,
  absolute,
  copy_sign,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  less,
  less_equal,
  equal,
  not_equal,
  select,
  sigmoid,
  function,    // libdevice's `function`.
  stochastic,  // Rounds an f32 by random bits, keeping `immediate` bits of mantissa.
};

enum class Reducer : std::uint8_t {
  sum,
  compensated_sum,
  product,
  exponentials,  // These two are made by with_online_sums().
  squares,
  minimum,
  maximum,
  argmin,
  argmax
};

using NodeId = int;

struct Node {
  Op op;
  Type type;
  std::vector<NodeId> arguments;  // Each comes before its users.
  int slot = -1;
  std::int64_t immediate = 0;
  std::string_view function;
  std::vector<int> axes;

  auto operator<=>(const Node&) const = default;
};

struct Program {
  struct Output {
    NodeId value;
    NodeId index = -1;  // Where it is scattered.
  };

  Signature signature;
  std::vector<Node> nodes;
  std::vector<Signature::Uses> uses;  // By node.
  std::vector<NodeId> reductions;     // These two are in the signature's order.
  std::vector<Output> outputs;

  // That of the view's elements in memory.
  ww_type type_of(std::size_t view) const {
    return signature.operands[signature.views[view].operand].type;
  }
};

// The fields that a reduction carries from one element to the next.
std::vector<Type> state_of(const Program& program, const Node& reduction);

// Sets the reduction's pass and the size of its state, from what it uses and from its node.
void place_reduction(const Program& program, const Node& node, Signature::Reduction& reduction);

// Drops what no output needs, and completes the signature, which so far has its operands, its views
// and its outputs' views. Throws StatusError beyond the limits of one kernel.
Program finish(Program draft);

}  // namespace warpwright::fusion
