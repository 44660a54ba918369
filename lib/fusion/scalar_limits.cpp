#include "lib/fusion/scalar_limits.hpp"

#include <optional>

#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

using runtime::concat;
using Step = Signature::ScalarStep;
using Number = std::optional<std::int64_t>;  // Empty once it has outgrown i64.

Number narrowed(__int128_t value) {
  return value < INT64_MIN || value > INT64_MAX ? Number() : static_cast<std::int64_t>(value);
}

// The exponent is a positive literal, since any other makes a real.
Number power(__int128_t base, std::int64_t exponent) {
  if (base >= -1 && base <= 1 && exponent > 2) exponent = 2 - exponent % 2;
  Number result = 1;
  while (result && exponent-- > 0) result = narrowed(*result * base);
  return result;
}

Number combine(Step::Kind kind, __int128_t a, __int128_t b) {
  switch (kind) {
    case Step::add:
      return narrowed(a + b);
    case Step::subtract:
      return narrowed(a - b);
    case Step::multiply:
      return narrowed(a * b);
    case Step::quotient:
      return narrowed(b == 0 ? 0 : a / b);
    case Step::remainder:
      return narrowed(b == 0 ? 0 : a % b);
    case Step::power:
      return power(a, static_cast<std::int64_t>(b));
    case Step::bit_and:
      return narrowed(a & b);
    case Step::bit_or:
      return narrowed(a | b);
    case Step::bit_xor:
      return narrowed(a ^ b);
    default:
      return a < b;
  }
}

[[noreturn]] void refuse(const Signature& signature, std::span<const ww_operand> operands,
                         const Signature::ScalarLimit& limit, Number value) {
  const auto& steps = signature.scalar_steps;
  const std::string_view type = find_type(limit.type)->name;
  std::vector<bool> is_used(steps.size());
  is_used[limit.step] = true;
  std::string scalars;
  for (int index = limit.step; index >= 0; --index) {
    if (!is_used[index]) continue;
    for (const int argument : steps[index].arguments) is_used[argument] = true;
    if (steps[index].kind != Step::scalar) continue;
    const auto operand = static_cast<std::size_t>(steps[index].value);
    scalars = concat("'", signature.operands[operand].name, "' is ", operands[operand].integer,
                     scalars.empty() ? "" : " and ", scalars);
  }
  const std::string outcome = value ? concat(*value) : "a number beyond 64 bits";
  runtime::fail(WW_ERROR_INVALID_ARGUMENT, scalars,
                steps[limit.step].kind == Step::scalar
                    ? ""
                    : concat(scalars.empty() ? "the literals give " : ", giving ", outcome),
                ", which does not fit in ", type, "; to compute in a wider type, cast to it");
}

}  // namespace

bool fits(std::int64_t value, const TypeInfo& type) {
  const int bits = 8 * type.bytes;
  if (type.category == Category::unsigned_integer) {
    return value >= 0 && (bits == 64 || value >> bits == 0);
  }
  return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

void check_scalars(const Signature& signature, std::span<const ww_operand> operands) {
  std::vector<Number> values;
  values.reserve(signature.scalar_steps.size());
  for (const Step& step : signature.scalar_steps) {
    const auto argument = [&](int index) { return values[step.arguments[index]]; };
    if (step.kind == Step::constant) {
      values.emplace_back(step.value);
    } else if (step.kind == Step::scalar) {
      values.emplace_back(operands[step.value].integer);
    } else if (step.kind == Step::select) {
      values.push_back(argument(0) ? argument(*argument(0) != 0 ? 1 : 2) : Number());
    } else {
      const bool is_known = argument(0) && argument(1);
      values.push_back(is_known ? combine(step.kind, *argument(0), *argument(1)) : Number());
    }
  }
  for (const Signature::ScalarLimit& limit : signature.scalar_limits) {
    const Number value = values[limit.step];
    if (!value || !fits(*value, *find_type(limit.type))) refuse(signature, operands, limit, value);
  }
}

}  // namespace warpwright::fusion
