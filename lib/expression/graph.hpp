// Integer expressions as a graph in which every node follows its operands, equal nodes are one
// node, and whatever is constant has been folded.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "lib/types.hpp"

namespace warpwright::runtime {

// OPERATION(name, operand count, value). Catalogs hold their numbers, so a new one goes last.
#define WW_OPERATIONS(OPERATION)                                                          \
  OPERATION(add, 2, saturating_add(a, b))                                                 \
  OPERATION(subtract, 2, saturating_subtract(a, b))                                       \
  OPERATION(multiply, 2, saturating_multiply(a, b))                                       \
  OPERATION(divide, 2, quotient(a, b))                                                    \
  OPERATION(remainder, 2, b == 0 || b == -1 ? 0 : a % b)                                  \
  OPERATION(ceil_div, 2, ceil_div(a, b))                                                  \
  OPERATION(shift_left, 2, saturating_shift(a, b))                                        \
  OPERATION(shift_right, 2, a >> std::clamp<std::int64_t>(b, 0, 63))                      \
  OPERATION(bit_and, 2, (a & b))                                                          \
  OPERATION(bit_or, 2, a | b)                                                             \
  OPERATION(bit_xor, 2, a ^ b)                                                            \
  OPERATION(less, 2, a < b)                                                               \
  OPERATION(less_equal, 2, a <= b)                                                        \
  OPERATION(equal, 2, a == b)                                                             \
  OPERATION(not_equal, 2, a != b)                                                         \
  OPERATION(logical_and, 2, (a != 0) & (b != 0))                                          \
  OPERATION(logical_or, 2, (a | b) != 0)                                                  \
  OPERATION(min, 2, std::min(a, b))                                                       \
  OPERATION(max, 2, std::max(a, b))                                                       \
  OPERATION(ceil_log2, 1, a <= 1 ? 0 : std::bit_width(static_cast<std::uint64_t>(a - 1))) \
  OPERATION(bits_of, 1, element_bits(a))                                                  \
  OPERATION(size_of, 1, element_bytes(a))                                                 \
  OPERATION(select, 3, a != 0 ? b : c)                                                    \
  OPERATION(gcd, 2, a > 0 && b > 0 ? std::gcd(a, b) : 0)

enum class Operation : std::uint8_t {
  constant,
  input,
#define WW_NAME(name, count, value) name,
  WW_OPERATIONS(WW_NAME)
#undef WW_NAME
};

inline std::int64_t saturated(bool negative) {
  return negative ? std::numeric_limits<std::int64_t>::min()
                  : std::numeric_limits<std::int64_t>::max();
}

inline std::int64_t saturating_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? saturated(a < 0) : sum;
}

inline std::int64_t saturating_subtract(std::int64_t a, std::int64_t b) {
  std::int64_t difference = 0;
  return __builtin_sub_overflow(a, b, &difference) ? saturated(a < 0) : difference;
}

inline std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? saturated((a < 0) != (b < 0)) : product;
}

inline std::int64_t saturating_shift(std::int64_t a, std::int64_t b) {
  if (b > 62) return a == 0 ? 0 : saturated(a < 0);
  return saturating_multiply(a, std::int64_t{1} << std::max<std::int64_t>(b, 0));
}

// Most operands fit 32 bits, and many CPUs divide those several times faster.
inline bool fit_32_bits(std::int64_t a, std::int64_t b) { return ((a | b) >> 31) == 0; }

inline std::int64_t quotient(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (fit_32_bits(a, b)) return static_cast<std::uint32_t>(a) / static_cast<std::uint32_t>(b);
  return b == -1 ? saturating_subtract(0, a) : a / b;
}

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (fit_32_bits(a, b)) {
    return static_cast<std::uint32_t>(a + b - 1) / static_cast<std::uint32_t>(b);
  }
  return b == -1 ? quotient(a, b) : a / b + (a % b != 0 && (a < 0) == (b < 0));
}

[[gnu::always_inline]] inline std::int64_t compute(Operation operation, std::int64_t a,
                                                   std::int64_t b, std::int64_t c) {
  switch (operation) {
#define WW_CASE(name, count, value) \
  case Operation::name:             \
    return value;
    WW_OPERATIONS(WW_CASE)
#undef WW_CASE
    default:
      return 0;
  }
}

int operand_count(Operation operation);

using NodeId = std::uint32_t;

// An input keeps its index in `a`; a constant keeps its low half in `a` and its high half in `b`.
struct Node {
  Operation operation = Operation::constant;
  NodeId a = 0, b = 0, c = 0;

  std::int64_t constant() const { return static_cast<std::int64_t>(std::uint64_t{b} << 32 | a); }
  bool operator==(const Node&) const = default;
};

class Graph {
 public:
  NodeId constant(std::int64_t value);
  NodeId input(std::size_t index);
  NodeId apply(Operation operation, NodeId a, NodeId b = 0, NodeId c = 0);

  std::size_t size() const { return nodes_.size(); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  std::optional<std::int64_t> constant_value(NodeId id) const;

  // Computes the first values.size() nodes.
  void evaluate(std::span<const std::int64_t> inputs, std::span<std::int64_t> values) const;
  // Computes just these nodes again, in order.
  void evaluate(std::span<const std::int64_t> inputs, std::span<std::int64_t> values,
                std::span<const NodeId> nodes) const;

  // `results` and the nodes that they are computed from, in order.
  std::vector<NodeId> needed_by(std::span<const NodeId> results) const;
  // For each node, a bit for each of the 64 inputs from `first_input` on which it depends.
  std::vector<std::uint64_t> dependencies(std::size_t first_input) const;

 private:
  NodeId intern(const Node& node);
  std::size_t find_slot(const Node& node) const;
  std::optional<NodeId> simplify(Operation operation, NodeId a, NodeId b, NodeId c);
  NodeId truth(NodeId id);

  static constexpr NodeId vacant = ~NodeId{0};
  std::vector<Node> nodes_;
  std::vector<NodeId> slots_;  // An open-addressed index of nodes_.
};

}  // namespace warpwright::runtime
