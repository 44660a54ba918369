#include "generator/fusion/kernels/arithmetic.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <numbers>

namespace warpwright::fusion {
namespace {

using ir::Value;
using ir::Values;

bool is_signed(Type type) { return type.is(Category::signed_integer); }

std::string_view intrinsic_suffix(const Value& real) {
  return real.type == "float" ? "f32" : "f64";
}

Value resize_real(const Value& value, const std::string& type) {
  return ir::cast(type == "double" ? "fpext" : "fptrunc", value, type);
}

Value widen(const Value& value, Type from, const std::string& type) {
  return ir::cast(is_signed(from) ? "sext" : "zext", value, type);
}

Value convert(const Value& value, Type from, Type to) {
  const std::string type = working_type(to);
  if (value.type == type) return value;
  if (to.is(Category::boolean)) {
    return ir::compare(from.is_real() ? "fcmp une" : "icmp ne", value, value.like(0));
  }
  if (from.is_real() && to.is_real()) return resize_real(value, type);
  if (to.is_real()) return ir::cast(is_signed(from) ? "sitofp" : "uitofp", value, type);
  if (from.is_real()) {
    const std::string saturating = fmt::format("llvm.fpto{}i.sat.{}.{}", is_signed(to) ? 's' : 'u',
                                               type, intrinsic_suffix(value));
    return value.writer->call(type, saturating, {value});
  }
  return to.info().bytes < from.info().bytes ? ir::cast("trunc", value, type)
                                             : widen(value, from, type);
}

Value libdevice(std::string_view name, const Values& arguments) {
  const Value& first = arguments[0];
  return first.writer->call(
      first.type, fmt::format("__nv_{}{}", name, first.type == "float" ? "f" : ""), arguments);
}

Value approximate(std::string_view instruction, const Value& value) {
  return value.writer->assembly("float", fmt::format("{}.f32 $0, $1;", instruction), {value});
}

Value comparison(Op op, Value a, Type a_type, Value b, Type b_type) {
  if (a_type.code != b_type.code) {  // Two integers.
    const bool is_huge = a_type.code == WW_TYPE_U64 || b_type.code == WW_TYPE_U64;
    a = widen(a, a_type, is_huge ? "i128" : "i64");
    b = widen(b, b_type, a.type);
    a_type.code = WW_TYPE_I64;
  }
  constexpr std::string_view tests[][3] = {{"fcmp olt", "icmp slt", "icmp ult"},
                                           {"fcmp ole", "icmp sle", "icmp ule"},
                                           {"fcmp oeq", "icmp eq", "icmp eq"},
                                           {"fcmp une", "icmp ne", "icmp ne"}};
  const auto& row = tests[static_cast<int>(op) - static_cast<int>(Op::less)];
  return ir::compare(row[a_type.is_real() ? 0 : is_signed(a_type) ? 1 : 2], a, b);
}

// As in NumPy, a divisor of zero gives zero, and the most negative number over -1 wraps.
Value divide_integers(Op op, const Value& a, const Value& b, Type type) {
  const bool is_quotient = op == Op::quotient;
  const Value negates = is_signed(type) ? b == -1 : a.writer->constant(0, "i1");
  const Value divisor = select((b == 0) | negates, b.like(1), b);
  Value result = ir::binary(
      fmt::format("{}{}", is_signed(type) ? 's' : 'u', is_quotient ? "div" : "rem"), a, divisor);
  if (!is_quotient) return result;
  return select(b == 0, a.like(0), select(negates, a.like(0) - a, result));
}

Value copy_sign(const Value& magnitude, const Value& sign) {
  return sign.writer->call(sign.type, fmt::format("llvm.copysign.{}", intrinsic_suffix(sign)),
                           {magnitude, sign});
}

Value real_quotient(const Value& a, const Value& b) {
  const Value multiple = ir::binary("fsub", a, libdevice("fmod", {a, b}));
  const Value by_zero = ir::compare("fcmp oeq", b, b.like(0));
  // The subtraction gives +0 whatever the dividend's sign.
  return libdevice("rint", {ir::binary("fdiv", select(by_zero, a, copy_sign(multiple, a)), b)});
}

// A negative exponent gives the reciprocal, truncated.
Value integer_power(const Value& base, const Value& exponent, Type type) {
  ir::Writer& writer = *base.writer;
  const ir::Variable result(base.like(1)), square(base), rest(exponent);
  writer.repeat([&] { return ir::compare("icmp ne", rest.get(), base.like(0)); },
                [&] {
                  const Value factor = select((rest.get() & 1) == 1, square.get(), base.like(1));
                  result.set(result.get() * factor);
                  square.set(square.get() * square.get());
                  rest.set(rest.get() >> 1);
                });
  if (!is_signed(type)) return result.get();
  const Value vanishes = (exponent < 0) & ((base < -1) | (base.like(1) < base));
  return select(vanishes, base.like(0), result.get());
}

// As in NumPy, a count that is negative, or not less than the width, shifts every bit out.
Value shift(Op op, const Value& a, const Value& count, Type type) {
  const Value last = a.like(8 * type.info().bytes - 1);
  const Value is_too_far = ir::compare("icmp ugt", count, last);
  const Value places = select(is_too_far, last, count);
  if (op == Op::shift_right && is_signed(type)) return ir::binary("ashr", a, places);
  return select(is_too_far, a.like(0),
                ir::binary(op == Op::shift_left ? "shl" : "lshr", a, places));
}

// Adds random bits below the last kept place, and truncates.
Value round_stochastically(Value value, const Value& random, const Node& node) {
  // Scaled so, the subnormals of f16 fall on those of f32, and lose the same bits as other numbers.
  const bool is_scaled = node.type.code == WW_TYPE_F16;
  if (is_scaled) value = ir::binary("fmul", value, value.like_real(std::ldexp(1.0, -112)));
  const std::int64_t dropped = (std::int64_t{1} << (23 - node.immediate)) - 1;
  const Value bits = (ir::cast("bitcast", value, "i32") + (random & dropped)) & ~dropped;
  const Value rounded =
      select(ir::compare("fcmp uno", value, value), value, ir::cast("bitcast", bits, "float"));
  return is_scaled ? ir::binary("fmul", rounded, value.like_real(std::ldexp(1.0, 112))) : rounded;
}

Value compute_real(const Node& node, const Values& arguments, Precision precision) {
  const Value& a = arguments.front();
  const Value& b = arguments.back();
  const bool is_relaxed = precision == Precision::relaxed;
  const bool is_fast = a.type == "float" && (node.type.is_half() || is_relaxed);
  const auto basic = [&](std::string instruction, const Value& left, const Value& right) {
    return ir::binary(is_relaxed ? instruction += " contract" : instruction, left, right);
  };
  const auto fast_exp = [&](double log2_base) {
    return approximate("ex2.approx.ftz", basic("fmul", a, a.like_real(log2_base)));
  };
  switch (node.op) {
    case Op::add:
      return basic("fadd", a, b);
    case Op::subtract:
      return basic("fsub", a, b);
    case Op::multiply:
      return basic("fmul", a, b);
    case Op::divide:
      if (!is_fast) return ir::binary("fdiv", a, b);
      return basic("fmul", a,
                   approximate(node.type.code == WW_TYPE_F16 ? "rcp.approx.ftz" : "rcp.approx", b));
    case Op::quotient:
      return real_quotient(a, b);
    case Op::remainder:
      return libdevice("fmod", arguments);
    case Op::power:
      return libdevice("pow", arguments);
    case Op::negate:
      return a.writer->emit(a.type, "fneg " + a.typed());
    case Op::absolute:
      return a.writer->call(a.type, fmt::format("llvm.fabs.{}", intrinsic_suffix(a)), arguments);
    case Op::copy_sign:
      return copy_sign(a, b);
    case Op::sigmoid: {
      const Value exponential = is_fast ? fast_exp(-std::numbers::log2e)
                                        : libdevice("exp", {basic("fsub", a.like(0), a)});
      const Value sum = basic("fadd", exponential, a.like(1));
      return is_fast ? approximate("rcp.approx.ftz", sum) : ir::binary("fdiv", a.like(1), sum);
    }
    case Op::stochastic:
      return round_stochastically(a, b, node);
    default:
      if (is_fast && node.function == "exp") return fast_exp(std::numbers::log2e);
      if (is_fast && node.function == "exp2") return fast_exp(1);
      if (is_fast && node.function == "tanh") {
        // 1 - 2 / (e^2a + 1) cancels near zero, where a itself is good to 2^-15.
        const Value sum = basic("fadd", fast_exp(2 * std::numbers::log2e), a.like(1));
        const Value away = a.writer->call(
            "float", "llvm.fma.f32", {approximate("rcp.approx.ftz", sum), a.like(-2), a.like(1)});
        const Value magnitude = a.writer->call("float", "llvm.fabs.f32", {a});
        return select(ir::compare("fcmp olt", magnitude, a.like_real(0x1p-7)), a, away);
      }
      if (is_fast && node.function == "sqrt") return approximate("sqrt.approx", a);
      if (node.function == "sqrt") {  // libdevice's is exact only if asked by a global option.
        return a.writer->call(
            a.type, a.type == "float" ? "llvm.nvvm.sqrt.rn.f" : "llvm.nvvm.sqrt.rn.d", arguments);
      }
      return libdevice(node.function, arguments);
  }
}

Value compute_integer(const Node& node, const Value& a, const Value& b) {
  switch (node.op) {
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::bit_and:
      return a & b;
    case Op::bit_or:
      return a | b;
    case Op::bit_xor:
      return a ^ b;
    case Op::shift_left:
    case Op::shift_right:
      return shift(node.op, a, b, node.type);
    case Op::negate:
      return a.like(0) - a;
    case Op::absolute:
      return select(a < 0, a.like(0) - a, a);
    case Op::power:
      return integer_power(a, b, node.type);
    default:
      return divide_integers(node.op, a, b, node.type);
  }
}

}  // namespace

std::string working_type(Type type) {
  if (type.is(Category::boolean)) return "i1";
  return type.is_half() ? "float" : memory_type(type);
}

std::string memory_type(Type type) {
  if (type.is_half()) return type.code == WW_TYPE_F16 ? "half" : "bfloat";
  if (type.is_real()) return type.code == WW_TYPE_F32 ? "float" : "double";
  return fmt::format("i{}", 8 * type.info().bytes);
}

Value from_memory(const Value& element, Type type) {
  if (type.is(Category::boolean)) return ir::compare("icmp ne", element, element.like(0));
  return type.is_half() ? ir::cast("fpext", element, "float") : element;
}

Value to_memory(const Value& value, Type from, Type to) {
  // An f64 goes to 16 bits in one step, so that it is rounded once.
  if (to.is_half())
    return resize_real(from.is_real() ? value : convert(value, from, to), memory_type(to));
  return ir::cast("zext", convert(value, from, to), memory_type(to));
}

Value is_less(const Value& a, const Value& b, Type type) {
  return comparison(Op::less, a, type, b, type);
}

Value extreme(Op op, const Value& a, const Value& b, Type type) {
  const bool is_minimum = op == Op::minimum;
  if (a.type == "float") {
    return a.writer->call(a.type, is_minimum ? "llvm.minimum.f32" : "llvm.maximum.f32", {a, b});
  }
  const Value wins = is_minimum ? is_less(a, b, type) : is_less(b, a, type);
  if (!type.is_real()) return select(wins, a, b);
  // As in f32, -0 counts as less than +0.
  const Value is_negative = ir::cast("bitcast", a, "i64") < 0;
  const Value wins_tie =
      ir::compare("fcmp oeq", a, b) & (is_minimum ? is_negative : is_negative ^ 1);
  return select(wins | wins_tie | ir::compare("fcmp uno", a, a), a, b);
}

Value compute(ir::Writer& writer, const Program& program, const Node& node, const Values& arguments,
              Precision precision) {
  const auto type_of = [&](int argument) { return program.nodes[node.arguments[argument]].type; };
  switch (node.op) {
    case Op::constant: {
      const Value bits = writer.constant(node.immediate, working_type(node.type));
      return node.type.is_real() ? bits.like_real(std::bit_cast<double>(node.immediate)) : bits;
    }
    case Op::convert:
      return convert(arguments[0], type_of(0), node.type);
    case Op::cast:
      return from_memory(to_memory(arguments[0], type_of(0), node.type), node.type);
    case Op::minimum:
    case Op::maximum:
      return extreme(node.op, arguments[0], arguments[1], node.type);
    case Op::less:
    case Op::less_equal:
    case Op::equal:
    case Op::not_equal:
      return comparison(node.op, arguments[0], type_of(0), arguments[1], type_of(1));
    case Op::select:
      return select(arguments[0], arguments[1], arguments[2]);
    default:
      return node.type.is_real() ? compute_real(node, arguments, precision)
                                 : compute_integer(node, arguments.front(), arguments.back());
  }
}

}  // namespace warpwright::fusion
