// What follows from a problem by its schema's formulas: defaults, checks and tensors.
#include "lib/expression/parser.hpp"
#include "lib/footprint.hpp"
#include "lib/operations/gemm.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

using Values = std::vector<std::int64_t>;

Values evaluate_all(const Problem& problem) {
  const Graph& graph = problem.schema->formulas().graph;
  Values values(graph.size());
  graph.evaluate(problem.values, values);
  return values;
}

void check_value(const Field& field, std::int64_t value) {
  if (field.values.empty()) {
    check_range(field.name, value, field.least, field.most);
  } else if (std::ranges::count(field.values, value, &NamedNumber::number) == 0) {
    const auto describe = [](const NamedNumber& each) {
      return parse_integer(each.name) ? each.name : concat(each.name, " (", each.number, ")");
    };
    reject_field(field.name, value, "it must be one of ", join(field.values, describe));
  }
}

void fill_fields(Problem& problem) {
  const Schema& schema = *problem.schema;
  const Schema::Formulas& formulas = schema.formulas();
  Values values(formulas.graph.size());
  for (std::size_t index = 0; index < schema.fields.size(); ++index) {
    const Field& field = schema.fields[index];
    const auto& [result, nodes] = formulas.fields[index];
    std::int64_t& value = problem.values[index];
    if (value == unset && nodes.empty()) {
      fail(WW_ERROR_INVALID_ARGUMENT, schema.name, " needs a value for ", field.name);
    }
    if (schema.is_built_in()) {
      if (value == unset) value = formulas.graph.constant_value(result).value_or(0);
      continue;
    }
    if (value == unset || field.role == WW_FIELD_DERIVED) {
      formulas.graph.evaluate(problem.values, values, nodes);
      value = values[result];
    }
    if (field.role != WW_FIELD_DERIVED) check_value(field, value);
  }
}

// A type or a mode is shown by its name.
std::string shown(const Schema& schema, const std::string& formula, std::int64_t value) {
  if (const auto field = schema.find_field(formula)) {
    const auto& names = schema.fields[*field].values;
    const auto found = std::ranges::find(names, value, &NamedNumber::number);
    if (found != names.end()) return found->name;
  }
  return std::to_string(value);
}

void check_rules(const Problem& problem) {
  const Values values = evaluate_all(problem);
  for (std::size_t index = 0; index < problem.schema->rules.size(); ++index) {
    const Schema::Formulas::Test& test = problem.schema->formulas().rules[index];
    if (values[test.passes] != 0) continue;
    const Rule& rule = problem.schema->rules[index];
    std::string message = rule.message;
    for (std::size_t nth = 0; nth < test.values.size(); ++nth) {
      const std::size_t place = message.find("{}");
      if (place == std::string::npos) break;
      message.replace(place, 2, shown(*problem.schema, rule.values[nth], values[test.values[nth]]));
    }
    fail(WW_ERROR_INVALID_ARGUMENT, message);
  }
}

void check_tensor(const Tensor& declared, const ww_tensor_shape& shape) {
  const std::span extents(shape.extents, shape.rank), strides(shape.strides, shape.rank);
  check_tensor_size(declared.name, extents);
  std::int64_t span = 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    span = saturating_add(span, saturating_multiply(extents[axis] - 1, strides[axis]));
  }
  const auto reject = [&](const char* fault) {
    const auto text = [](std::int64_t number) { return std::to_string(number); };
    fail(WW_ERROR_INVALID_ARGUMENT, declared.name, " is ", join(extents, text, " x "),
         " with the strides ", join(strides, text), ", so ", fault);
  };
  if (std::ranges::any_of(strides, [](std::int64_t stride) { return stride < 0; })) {
    reject("it would run backwards, which no tensor may");
  }
  if (span > max_elements) reject("it would span more than 2^48 elements");
  if (declared.access != WW_READ && Footprint(0, 1, extents, strides, 1).may_repeat()) {
    reject("two of its results may go to one element");
  }
}

}  // namespace

Problem resolve(const Problem& given) {
  const Schema& schema = *given.schema;
  Problem problem = given;
  fill_fields(problem);
  if (schema.is_built_in()) return schema.check()(problem);
  check_rules(problem);
  const std::vector<ww_tensor_shape> shapes = tensor_shapes(problem);
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const bool is_used = shapes[index].is_used != 0;
    if (is_used) check_tensor(schema.tensors[index], shapes[index]);
    if (const auto field = schema.formulas().tensors[index].alignment_field) {
      problem.values[*field] = alignment(schema.fields[*field].name.c_str(),
                                         is_used ? problem.values[*field] : 0, shapes[index].type);
    }
  }
  return problem;
}

Problem without_defaults(const Problem& problem) {
  const Schema& schema = *problem.schema;
  const Schema::Formulas& formulas = schema.formulas();
  // The fields' nodes are the first of the graph.
  Values values(formulas.behind_fields.empty() ? 0 : formulas.behind_fields.back() + 1);
  formulas.graph.evaluate(problem.values, values, formulas.behind_fields);
  Problem telling = problem;
  for (std::size_t index = 0; index < schema.fields.size(); ++index) {
    const Field::Shown shown = schema.fields[index].shown;
    const auto& [result, nodes] = formulas.fields[index];
    if (nodes.empty() || shown == Field::Shown::always) continue;
    if (shown == Field::Shown::never || values[result] == problem.values[index]) {
      telling.values[index] = unset;
    }
  }
  return telling;
}

std::vector<ww_tensor_shape> tensor_shapes(const Problem& problem) {
  const Values values = evaluate_all(problem);
  const auto value_of = [&](NodeId node) { return values[node]; };
  std::vector<ww_tensor_shape> shapes;
  shapes.reserve(problem.schema->tensors.size());
  for (const Schema::Formulas::Shape& tensor : problem.schema->formulas().tensors) {
    ww_tensor_shape& shape = shapes.emplace_back();
    std::ranges::transform(tensor.extents, shape.extents, value_of);
    std::ranges::transform(tensor.strides, shape.strides, value_of);
    shape.rank = static_cast<std::int32_t>(tensor.extents.size());
    shape.type = static_cast<std::int32_t>(values[tensor.type]);
    shape.alignment = static_cast<std::int32_t>(values[tensor.alignment]);
    shape.is_used = values[tensor.when] != 0;
  }
  return shapes;
}

std::int64_t evaluate(const Problem& problem, const Formula& formula) {
  Graph graph;
  const NodeId result = parse_expression(formula, graph, [&](std::string_view name) {
    const std::optional<std::size_t> field = problem.schema->find_field(name);
    return field ? graph.constant(problem.values[*field]) : problem.schema->find_node(name, graph);
  });
  return graph.constant_value(result).value();
}

bool is_empty(const Problem& problem) {
  if (const auto product = problem.as<GemmProblem>()) return product->empty();
  const std::vector<ww_tensor_shape> shapes = tensor_shapes(problem);
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const ww_tensor_shape& shape = shapes[index];
    if (problem.schema->tensors[index].access != WW_READ && shape.is_used != 0 &&
        std::count(shape.extents, shape.extents + shape.rank, 0) == 0) {
      return false;
    }
  }
  return true;
}

}  // namespace warpwright::runtime
