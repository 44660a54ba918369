#include "generator/fusion/language/functions.hpp"

#include <cmath>
#include <limits>

namespace warpwright::fusion {
namespace {

using Kind = Signature::View::Kind;
using Builder = decltype(Function::build);

template <Op op>
NodeId binary(Graph& graph, const Function&, const Arguments& call) {
  return graph.binary(op, call.values[0], call.values[1]);
}

template <Reducer reducer>
NodeId reduce(Graph& graph, const Function&, const Arguments& call) {
  return graph.reduce(reducer, call.values[0], call.axes.value_or(std::vector<int>{}));
}

// The one or two values, in the real type that NumPy would give a function of them.
std::vector<NodeId> to_common_real(Graph& graph, std::vector<NodeId> values) {
  const Type type = common_type(graph.type(values.front()), graph.type(values.back()));
  for (NodeId& value : values) value = graph.to_real(graph.convert(value, type));
  return values;
}

NodeId libdevice(Graph& graph, const Function& function, const Arguments& call) {
  const std::vector<NodeId> values = to_common_real(graph, call.values);
  return graph.add({.op = Op::function,
                    .type = graph.type(values[0]),
                    .arguments = values,
                    .function = function.name.substr(function.name.starts_with('_') ? 1 : 0)});
}

NodeId to_integral(Graph& graph, const Function& function, const Arguments& call) {
  const NodeId value = graph.settle(call.values[0]);
  return graph.type(value).is_real() ? libdevice(graph, function, {{value}}) : value;
}

// Halves go to the even neighbour. An integer keeps its type.
NodeId round_to_decimals(Graph& graph, const Function&, const Arguments& call) {
  constexpr std::int64_t most = 22;  // Each power of 10 up to this one is exact in f64.
  const auto decimals = graph.integer_literal(call.values[1]);
  if (!decimals || *decimals < -most || *decimals > most) {
    reject("decimals must be an integer literal from ", -most, " to ", most);
  }
  const NodeId value = graph.settle(call.values[0]);
  const Type type = graph.type(value);
  if (!type.is_real() && *decimals >= 0) return value;
  const auto rint = [&](NodeId real) {
    return libdevice(graph, *find_function("_rint"), {{real}});
  };
  if (*decimals == 0) return rint(value);
  // A 16-bit type would divide approximately.
  const NodeId wide = graph.convert(value, type.is_half()   ? Type{WW_TYPE_F32}
                                           : type.is_real() ? type
                                                            : Type{WW_TYPE_F64});
  const NodeId scale = graph.real(std::pow(10.0, std::abs(*decimals)));
  const auto [there, back] =
      *decimals > 0 ? std::pair(Op::multiply, Op::divide) : std::pair(Op::divide, Op::multiply);
  return graph.convert(graph.binary(back, rint(graph.binary(there, wide, scale)), scale), type);
}

NodeId clip_to_finite(Graph& graph, const Function&, const Arguments& call) {
  const Type type = graph.type(call.values[0]);
  if (!type.is_real()) return call.values[0];
  const double largest = type.code == WW_TYPE_F16    ? 0x1.ffcp15
                         : type.code == WW_TYPE_BF16 ? 0x1.fep127
                         : type.code == WW_TYPE_F32  ? std::numeric_limits<float>::max()
                                                     : std::numeric_limits<double>::max();
  const NodeId below = graph.binary(Op::minimum, call.values[0], graph.real(largest));
  return graph.binary(Op::maximum, below, graph.real(-largest));
}

NodeId to_real(Graph& graph, const Function&, const Arguments& call) {
  return to_common_real(graph, call.values)[0];
}

NodeId to_mean_type(Graph& graph, const Function&, const Arguments& call) {
  const NodeId value = call.values[0];
  return graph.type(value).is_real() ? value : graph.convert(value, {WW_TYPE_F64});
}

NodeId cast(Graph& graph, const Function& function, const Arguments& call) {
  return graph.cast(call.values[0], find_type(function.name)->code);
}

NodeId cast_like(Graph& graph, const Function&, const Arguments& call) {
  return graph.convert(call.values[0], graph.type(call.values[1]));
}

NodeId absolute(Graph& graph, const Function&, const Arguments& call) {
  const Type type = graph.type(call.values[0]);
  const bool has_sign = type.is_real() || type.is(Category::signed_integer);
  return has_sign ? graph.add({Op::absolute, type, call.values}) : call.values[0];
}

// An integer is left as it is, since only a real zero has a sign to set.
NodeId copy_sign(Graph& graph, const Function&, const Arguments& call) {
  const Type type = graph.type(call.values[0]);
  if (!type.is_real()) return call.values[0];
  return graph.add({Op::copy_sign, type, {call.values[0], graph.convert(call.values[1], type)}});
}

NodeId sigmoid(Graph& graph, const Function&, const Arguments& call) {
  const NodeId value = graph.to_real(call.values[0]);
  return graph.add({Op::sigmoid, graph.type(value), {value}});
}

NodeId where(Graph& graph, const Function&, const Arguments& call) {
  return graph.select(call.values[0], call.values[1], call.values[2]);
}

NodeId count(Graph& graph, const Function&, const Arguments&) {
  return graph.add({Op::count, {WW_TYPE_I64, true}});
}

NodeId random_bits(Graph& graph, const Function&, const Arguments&) { return graph.random_bits(); }

NodeId stochastic_round(Graph& graph, const Function&, const Arguments& call) {
  const Type type{call.type.value_or(WW_TYPE_F32)};
  if (!type.is_half() && type.code != WW_TYPE_F32) {
    reject("stochastic_round rounds to f16, bf16 or f32, not ", type.info().name);
  }
  if (!type.is_half() && !call.bits) reject("stochastic_round needs f16, bf16 or bits=");
  const int most = type.code == WW_TYPE_F16 ? 10 : type.code == WW_TYPE_BF16 ? 7 : 22;
  const std::int64_t bits = call.bits.value_or(most);
  if (bits < 0 || bits > most) {
    reject("bits is ", bits, ", but for ", type.info().name, " it must be from 0 to ", most);
  }
  const NodeId value = graph.convert(call.values[0], {WW_TYPE_F32});
  const NodeId rounded = graph.add({.op = Op::stochastic,
                                    .type = type,
                                    .arguments = {value, graph.random_bits()},
                                    .immediate = bits});
  return graph.cast(rounded, type.code);
}

int tensor_argument(const Graph& graph, NodeId id, std::string_view role) {
  const auto operand = graph.tensor_of(id);
  if (!operand) reject("the ", role, " must be the name of an input tensor");
  return *operand;
}

NodeId check_indices(const Graph& graph, NodeId id) {
  if (!graph.type(id).is_integer()) {
    reject("indices must be integers, not ", graph.type(id).info().name);
  }
  return id;
}

// A tensor of indices, seen through another view.
NodeId place_indices(Graph& graph, NodeId indices, Signature::View view) {
  view.operand = tensor_argument(graph, check_indices(graph, indices), "indices");
  return graph.add({Op::load, graph.type(indices)}, view);
}

NodeId take(Graph& graph, const Function&, const Arguments& call) {
  const int table = tensor_argument(graph, call.values[0], "first argument");
  const int axis = call.axes->front();
  const NodeId index = place_indices(graph, call.values[1], {Kind::indices, -1, table, axis});
  return graph.add({Op::gather, graph.type(call.values[0]), {index}},
                   {Kind::table, table, *graph.tensor_of(index), axis});
}

NodeId take_along_axis(Graph& graph, const Function&, const Arguments& call) {
  const int table = tensor_argument(graph, call.values[0], "first argument");
  return graph.add({Op::gather, graph.type(call.values[0]), {check_indices(graph, call.values[1])}},
                   {Kind::table, table, -1, call.axes->front()});
}

NodeId index(Graph& graph, const Function&, const Arguments& call) {
  return graph.add({Op::offset, {WW_TYPE_I64}}, {Kind::coordinate, -1, -1, call.axes->front()});
}

NodeId one_hot(Graph& graph, const Function&, const Arguments& call) {
  const int axis = call.axes->front();
  const NodeId wanted = place_indices(graph, call.values[0], {Kind::expanded, -1, -1, axis});
  const Signature::View classes{Kind::coordinate, -1, *graph.tensor_of(wanted), axis};
  return graph.compare(Op::equal, wanted, graph.add({Op::offset, {WW_TYPE_I64}}, classes));
}

constexpr Function built(std::string_view name, std::size_t values, Builder build,
                         Takes takes = Takes::values, std::string_view option = {}) {
  return {name, values, takes, "", build, option};
}

constexpr Function defined(std::string_view name, std::size_t values, std::string_view definition,
                           Takes takes = Takes::values, std::string_view option = {}) {
  return {name, values, takes, definition, nullptr, option};
}

constexpr Function table[] = {
    defined("add", 2, "a + b"),
    defined("subtract", 2, "a - b"),
    defined("multiply", 2, "a * b"),
    defined("divide", 2, "a / b"),
    defined("true_divide", 2, "a / b"),
    defined("power", 2, "a ** b"),
    defined("pow", 2, "a ** b"),
    defined("float_power", 2, "f64(a) ** f64(b)"),
    defined("equal", 2, "a == b"),
    defined("not_equal", 2, "a != b"),
    defined("less", 2, "a < b"),
    defined("less_equal", 2, "a <= b"),
    defined("greater", 2, "a > b"),
    defined("greater_equal", 2, "a >= b"),
    defined("bitwise_and", 2, "a & b"),
    defined("bitwise_or", 2, "a | b"),
    defined("bitwise_xor", 2, "a ^ b"),
    defined("bitwise_not", 1, "~a"),
    defined("invert", 1, "~a"),
    defined("left_shift", 2, "a << b"),
    defined("right_shift", 2, "a >> b"),
    defined("logical_and", 2, "bool(a) & bool(b)"),
    defined("logical_or", 2, "bool(a) | bool(b)"),
    defined("logical_xor", 2, "bool(a) ^ bool(b)"),
    defined("logical_not", 1, "~bool(a)"),
    built("minimum", 2, binary<Op::minimum>),
    built("maximum", 2, binary<Op::maximum>),
    defined("fmin", 2, "where(a != a, b, where(b != b, a, minimum(a, b)))"),
    defined("fmax", 2, "where(a != a, b, where(b != b, a, maximum(a, b)))"),
    built("fmod", 2, binary<Op::remainder>),
    built("_quotient", 2, binary<Op::quotient>),
    defined("_floors", 2, "r = fmod(a, b); (r != 0) & (r == r) & ((r < 0) != (b < 0))"),
    built("_copysign", 2, copy_sign),
    defined("mod", 2, "r = fmod(a, b); _copysign(where(_floors(a, b), r + b, r), b)"),
    defined("remainder", 2, "a % b"),
    defined("floor_divide", 2, "q = _quotient(a, b); q - _like(_floors(a, b), q)"),
    built("where", 3, where),
    defined("clip", 3, "minimum(maximum(a, b), c)"),

    defined("copysign", 2, "_copysign(_real_with(a, b), b)"),
    defined("heaviside", 2, "where(a == 0, _real_with(b, a), maximum(sign(_real_with(a, b)), 0))"),
    built("hypot", 2, libdevice),
    built("atan2", 2, libdevice),
    defined("arctan2", 2, "atan2(a, b)"),
    // Equal infinities have no difference.
    defined("_gap", 2, "where(a == b, 0, -abs(a - b))"),
    defined("logaddexp", 2,
            "x = _real_with(a, b); y = _real_with(b, a); maximum(x, y) + log1p(exp(_gap(x, y)))"),
    defined("logaddexp2", 2,
            "x = _real_with(a, b); y = _real_with(b, a);"
            "maximum(x, y) + log1p(exp2(_gap(x, y))) * 1.4426950408889634"),

    defined("positive", 1, "a"),
    defined("negative", 1, "-a"),
    defined("reciprocal", 1, "1 / a"),
    defined("square", 1, "a ** 2"),
    built("abs", 1, absolute),
    defined("absolute", 1, "abs(a)"),
    defined("fabs", 1, "abs(_real(a))"),
    defined("sign", 1, "one = _like(1, a); where(a > 0, one, where(a < 0, -one, abs(a)))"),
    defined("sgn", 1, "sign(a)"),
    defined("isnan", 1, "a != a"),
    defined("isfinite", 1, "abs(_real(a)) < inf"),
    defined("finite", 1, "isfinite(a)"),
    defined("isinf", 1, "abs(_real(a)) == inf"),
    defined("isposinf", 1, "_real(a) == inf"),
    defined("isneginf", 1, "_real(a) == -inf"),
    defined("signbit", 1, "_copysign(_like(1, _real(a)), a) < 0"),
    built("_finite", 1, clip_to_finite),
    defined("nan_to_num", 1, "where(a != a, _like(0, a), _finite(a))"),
    built("floor", 1, to_integral),
    built("ceil", 1, to_integral),
    built("trunc", 1, to_integral),
    built("_rint", 1, to_integral),
    defined("rint", 1, "_rint(_real(a))"),
    defined("fix", 1, "trunc(a)"),
    built("round", 1, round_to_decimals, Takes::values, "decimals"),
    built("around", 1, round_to_decimals, Takes::values, "decimals"),
    built("cbrt", 1, libdevice),
    built("sqrt", 1, libdevice),
    built("rsqrt", 1, libdevice),
    built("exp", 1, libdevice),
    built("exp2", 1, libdevice),
    built("expm1", 1, libdevice),
    built("log", 1, libdevice),
    built("log2", 1, libdevice),
    built("log10", 1, libdevice),
    built("log1p", 1, libdevice),
    built("sin", 1, libdevice),
    built("cos", 1, libdevice),
    built("tanh", 1, libdevice),
    built("tan", 1, libdevice),
    built("sinh", 1, libdevice),
    built("cosh", 1, libdevice),
    built("asin", 1, libdevice),
    defined("arcsin", 1, "asin(a)"),
    built("acos", 1, libdevice),
    defined("arccos", 1, "acos(a)"),
    built("atan", 1, libdevice),
    defined("arctan", 1, "atan(a)"),
    built("asinh", 1, libdevice),
    defined("arcsinh", 1, "asinh(a)"),
    built("acosh", 1, libdevice),
    defined("arccosh", 1, "acosh(a)"),
    built("atanh", 1, libdevice),
    defined("arctanh", 1, "atanh(a)"),
    defined("sinc", 1, "x = pi * _real(a); where(x == 0, 1, sin(x) / x)"),
    defined("radians", 1, "_real(a) * 0.017453292519943295"),
    defined("deg2rad", 1, "radians(a)"),
    defined("degrees", 1, "_real(a) * 57.29577951308232"),
    defined("rad2deg", 1, "degrees(a)"),
    built("erf", 1, libdevice),
    built("erfc", 1, libdevice),
    built("sigmoid", 1, sigmoid),
    defined("sig", 1, "sigmoid(a)"),
    defined("sig2", 1, "1 / (1 + exp2(-_real(a)))"),
    defined("tanh2", 1, "tanh(_real(a) * 0.6931471805599453)"),
    defined("relu", 1, "maximum(a, 0)"),
    // The sigmoid is 0 below -1000 in every type, and the factor stops there so that -inf gives 0.
    defined("silu", 1, "maximum(_real(a), -1000) * sigmoid(a)"),
    // 0.5 x (1 + tanh(u)) = x sigmoid(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
    defined("gelu", 1,
            "x = _real(a); maximum(x, -1000) *"
            "sigmoid(x * (x * x * 0.07135481627260025 + 1.5957691216057308))"),

    built("_real", 1, to_real),
    built("_real_with", 2, to_real),
    built("_like", 2, cast_like),
    built("bool", 1, cast),
    built("u8", 1, cast),
    built("u16", 1, cast),
    built("u32", 1, cast),
    built("u64", 1, cast),
    built("i8", 1, cast),
    built("i16", 1, cast),
    built("i32", 1, cast),
    built("i64", 1, cast),
    built("f16", 1, cast),
    built("bf16", 1, cast),
    built("f32", 1, cast),
    built("f64", 1, cast),

    built("sum", 1, reduce<Reducer::sum>, Takes::axes),
    built("compensated_sum", 1, reduce<Reducer::compensated_sum>, Takes::axes),
    built("prod", 1, reduce<Reducer::product>, Takes::axes),
    built("min", 1, reduce<Reducer::minimum>, Takes::axes),
    built("max", 1, reduce<Reducer::maximum>, Takes::axes),
    built("argmin", 1, reduce<Reducer::argmin>, Takes::axes),
    built("argmax", 1, reduce<Reducer::argmax>, Takes::axes),
    built("_count", 0, count),
    built("_averaged", 1, to_mean_type),
    defined("mean", 1, "sum(_averaged(a)) / _count()", Takes::axes),
    defined("var", 1, "sum((a - mean(a)) ** 2) / maximum(_count() - b, 0)", Takes::axes, "ddof"),
    defined("std", 1, "sqrt(var(a, ddof=b))", Takes::axes, "ddof"),
    defined("amin", 1, "min(a)", Takes::axes),
    defined("amax", 1, "max(a)", Takes::axes),
    defined("ptp", 1, "max(a) - min(a)", Takes::axes),
    defined("count_nonzero", 1, "sum(bool(a))", Takes::axes),
    defined("any", 1, "count_nonzero(a) > 0", Takes::axes),
    defined("all", 1, "count_nonzero(~bool(a)) == 0", Takes::axes),
    defined("nansum", 1, "sum(where(a != a, _like(0, a), a))", Takes::axes),
    defined("nanmean", 1, "s = nansum(_averaged(a)); s / _like(sum(a == a), s)", Takes::axes),
    defined("nanmin", 1, "where(any(a == a), min(where(a != a, _like(inf, a), a)), _like(nan, a))",
            Takes::axes),
    defined("nanmax", 1, "where(any(a == a), max(where(a != a, _like(-inf, a), a)), _like(nan, a))",
            Takes::axes),

    built("take", 2, take, Takes::axis),
    built("take_along_axis", 2, take_along_axis, Takes::axis),
    built("index", 0, index, Takes::axis),
    built("onehot", 1, one_hot, Takes::axis),

    built("_bits", 0, random_bits),
    built("_normcdfinv", 1, libdevice),
    defined("uniform", 0, "f32(_bits() & 0xffffff00) * 2.3283064365386963e-10"),
    defined("rand", 0, "uniform()"),
    // One bit is the sign, so that both tails have the fine spacing of floats near zero.
    defined("normal", 0,
            "r = _bits(); z = _normcdfinv((f32(r & 0x7fffffff) + 0.5) * 2.3283064365386963e-10);"
            "where(r > 0x7fffffff, -z, z)"),
    defined("dropout", 1, "uniform() < a"),
    built("stochastic_round", 1, stochastic_round, Takes::format),
};

}  // namespace

std::span<const Function> functions() { return table; }

const Function* find_function(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Function::name);
  return found != std::end(table) ? found : nullptr;
}

void check_arguments(Graph& graph, const Function& function, Arguments& arguments) {
  const std::string_view name = function.name;
  const bool takes_axes = function.takes == Takes::axis || function.takes == Takes::axes;
  if (takes_axes && !arguments.axes && arguments.values.size() == function.value_count + 1) {
    const auto axis = graph.integer_literal(arguments.values.back());
    if (!axis || *axis < -WW_MAX_RANK || *axis >= WW_MAX_RANK) {
      reject(
          "the last argument of ", name, " must be the number of an axis",
          name == "min" || name == "max" ? "; to compare two values, use minimum or maximum" : "");
    }
    arguments.axes = {static_cast<int>(*axis)};
    arguments.values.pop_back();
  }
  if (!function.option.empty() && !takes_axes && !arguments.option &&
      arguments.values.size() == function.value_count + 1) {
    arguments.option = {function.option, arguments.values.back()};
    arguments.values.pop_back();
  }
  if (arguments.values.size() != function.value_count) {
    reject(name, " takes ", function.value_count, function.value_count == 1 ? " value" : " values",
           ", but is given ", arguments.values.size());
  }
  if (arguments.axes && !takes_axes) reject(name, " takes no axis");
  if (function.takes == Takes::axis && (!arguments.axes || arguments.axes->size() != 1)) {
    reject(name, " needs one axis, as in axis=0");
  }
  if ((arguments.bits || arguments.type) && function.takes != Takes::format) {
    reject(name, " takes neither a type nor bits");
  }
  if (arguments.option && arguments.option->first != function.option) {
    reject(name, " takes no ", arguments.option->first);
  }
  if (function.option.empty()) return;
  arguments.values.push_back(arguments.option ? arguments.option->second : graph.integer(0));
}

void scatter(Graph& graph, int target, Arguments arguments) {
  check_arguments(graph, built("scatter", 2, nullptr, Takes::axis), arguments);
  if (graph.operands()[target].type == any_type) reject("scatter's output needs a type");
  const int axis = arguments.axes->front();
  const NodeId index = place_indices(graph, arguments.values[1], {Kind::indices, -1, target, axis});
  graph.store({Kind::table, target, *graph.tensor_of(index), axis, true},
              {arguments.values[0], index});
}

}  // namespace warpwright::fusion
