#include "generator/fusion/language/functions.hpp"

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

NodeId libdevice(Graph& graph, const Function& function, const Arguments& call) {
  const NodeId value = graph.to_real(call.values[0]);
  return graph.add({.op = Op::function,
                    .type = graph.type(value),
                    .arguments = {value},
                    .function = function.name.substr(function.name.starts_with('_') ? 1 : 0)});
}

NodeId to_integral(Graph& graph, const Function& function, const Arguments& call) {
  const NodeId value = graph.settle(call.values[0]);
  return graph.type(value).is_real() ? libdevice(graph, function, {{value}}) : value;
}

NodeId to_real(Graph& graph, const Function&, const Arguments& call) {
  return graph.to_real(call.values[0]);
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
                         Takes takes = Takes::values) {
  return {name, values, takes, "", build};
}

constexpr Function defined(std::string_view name, std::size_t values, std::string_view definition,
                           Takes takes = Takes::values) {
  return {name, values, takes, definition, nullptr};
}

constexpr Function table[] = {
    defined("add", 2, "a + b"),
    defined("subtract", 2, "a - b"),
    defined("multiply", 2, "a * b"),
    defined("divide", 2, "a / b"),
    defined("true_divide", 2, "a / b"),
    defined("power", 2, "a ** b"),
    defined("equal", 2, "a == b"),
    defined("not_equal", 2, "a != b"),
    defined("less", 2, "a < b"),
    defined("less_equal", 2, "a <= b"),
    defined("greater", 2, "a > b"),
    defined("greater_equal", 2, "a >= b"),
    built("minimum", 2, binary<Op::minimum>),
    built("maximum", 2, binary<Op::maximum>),
    built("fmod", 2, binary<Op::remainder>),
    built("_quotient", 2, binary<Op::quotient>),
    defined("_floors", 2, "r = fmod(a, b); (r != 0) & (r == r) & ((r < 0) != (b < 0))"),
    built("_copysign", 2, copy_sign),
    defined("mod", 2, "r = fmod(a, b); _copysign(where(_floors(a, b), r + b, r), b)"),
    defined("floor_divide", 2, "q = _quotient(a, b); q - _like(_floors(a, b), q)"),
    built("where", 3, where),
    defined("clip", 3, "minimum(maximum(a, b), c)"),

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
    built("floor", 1, to_integral),
    built("ceil", 1, to_integral),
    built("trunc", 1, to_integral),
    built("_rint", 1, to_integral),
    defined("rint", 1, "_rint(_real(a))"),
    built("sqrt", 1, libdevice),
    built("rsqrt", 1, libdevice),
    built("exp", 1, libdevice),
    built("exp2", 1, libdevice),
    built("expm1", 1, libdevice),
    built("log", 1, libdevice),
    built("log2", 1, libdevice),
    built("log1p", 1, libdevice),
    built("sin", 1, libdevice),
    built("cos", 1, libdevice),
    built("tanh", 1, libdevice),
    built("erf", 1, libdevice),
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
    built("min", 1, reduce<Reducer::minimum>, Takes::axes),
    built("max", 1, reduce<Reducer::maximum>, Takes::axes),
    built("argmin", 1, reduce<Reducer::argmin>, Takes::axes),
    built("argmax", 1, reduce<Reducer::argmax>, Takes::axes),
    built("_count", 0, count),
    built("_averaged", 1, to_mean_type),
    defined("mean", 1, "sum(_averaged(a)) / _count()", Takes::axes),
    defined("var", 1, "mean((a - mean(a)) ** 2)", Takes::axes),
    defined("std", 1, "sqrt(var(a))", Takes::axes),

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

void check_arguments(const Graph& graph, const Function& function, Arguments& arguments) {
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
