// The code for one element: conversions and the primitive operations.
#pragma once

#include "generator/fusion/kernels/ir.hpp"
#include "generator/fusion/language/program.hpp"

namespace warpwright::fusion {

// The IR types of a value in registers, and of an element in memory.
std::string working_type(Type type);
std::string memory_type(Type type);

ir::Value from_memory(const ir::Value& element, Type type);
ir::Value to_memory(const ir::Value& value, Type from, Type to);

ir::Value is_less(const ir::Value& a, const ir::Value& b, Type type);
// A NaN wins.
ir::Value extreme(Op op, const ir::Value& a, const ir::Value& b, Type type);

// Results of f16 and bf16 may always use the hardware's approximations, good to 15 bits or more.
// `relaxed` extends that to f32, and lets multiplications fuse with additions.
enum class Precision : std::uint8_t { by_type, relaxed };

// A node that depends on nothing but the values of its arguments.
ir::Value compute(ir::Writer& writer, const Program& program, const Node& node,
                  const ir::Values& arguments, Precision precision = Precision::by_type);

}  // namespace warpwright::fusion
