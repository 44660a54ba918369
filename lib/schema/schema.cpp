#include "lib/schema/schema.hpp"

#include <list>

#include "lib/expression/parser.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

template <typename... Parts>
[[noreturn]] void reject(const Declaration& operation, const Parts&... cause) {
  fail(WW_ERROR_BAD_FILE, "operation ", operation.name, ": ", cause...);
}

class FormulaCompiler {
 public:
  FormulaCompiler(const Schema& schema, Graph& graph) : schema_(schema), graph_(graph) {}

  // What follows may use only the first `usable_fields`.
  void enter(std::string part, std::size_t usable_fields = max_fields) {
    part_ = std::move(part);
    usable_fields_ = usable_fields;
  }

  NodeId operator()(const Formula& formula) {
    try {
      return parse_expression(formula, graph_, [this](std::string_view name) {
        const bool is_too_late = schema_.find_field(name).value_or(0) >= usable_fields_;
        return is_too_late && schema_.find_field(name) ? std::nullopt
                                                       : schema_.find_node(name, graph_);
      });
    } catch (const StatusError& error) {
      reject(schema_, part_, ": ", error.what());
    }
  }

  std::vector<NodeId> operator()(const std::vector<Formula>& formulas) {
    std::vector<NodeId> nodes;
    nodes.reserve(formulas.size());
    for (const Formula& formula : formulas) nodes.push_back((*this)(formula));
    return nodes;
  }

 private:
  const Schema& schema_;
  Graph& graph_;
  std::string part_;
  std::size_t usable_fields_ = 0;
};

void check_tensor(const Schema& schema, const Tensor& tensor) {
  const std::size_t rank = tensor.extents.size();
  if (rank > WW_MAX_OPERATION_RANK || tensor.strides.size() != rank) {
    reject(schema, "tensor '", tensor.name, "' must have at most ", WW_MAX_OPERATION_RANK,
           " extents, and a stride for each");
  }
  for (const std::string& input : tensor.may_be) {
    if (schema.find_tensor(input)) continue;
    reject(schema, "'", tensor.name, "' may be '", input, "', which is no tensor");
  }
}

Schema::Formulas compile_formulas(const Schema& schema) {
  Schema::Formulas result;
  FormulaCompiler compile(schema, result.graph);
  std::vector<NodeId> values;
  for (const Field& field : schema.fields) {
    compile.enter(concat("field '", field.name, "', which may use only those before it"),
                  schema.is_built_in() ? max_fields : result.fields.size());
    Schema::Formulas::Value& value = result.fields.emplace_back();
    if (field.value.empty()) continue;
    value.result = values.emplace_back(compile(field.value));
    value.nodes = result.graph.needed_by({&value.result, 1});
  }
  result.behind_fields = result.graph.needed_by(values);
  for (const Tensor& tensor : schema.tensors) {
    check_tensor(schema, tensor);
    compile.enter(concat("tensor '", tensor.name, "'"));
    result.tensors.push_back({compile(tensor.type), compile(tensor.alignment), compile(tensor.when),
                              compile(tensor.extents), compile(tensor.strides),
                              schema.find_field(tensor.alignment), schema.find_field(tensor.flag)});
    compile(tensor.fill_bound);
  }
  for (const Rule& rule : schema.rules) {
    compile.enter(concat("rule '", rule.message, "'"));
    result.rules.push_back({compile(rule.test), compile(rule.values)});
  }
  compile.enter("work");
  compile(schema.work);
  return result;
}

}  // namespace

const Schema& Schema::of(const Declaration& declaration, Check check) {
  // Never destroyed: a program may call the library while it exits.
  static auto& all = *new std::list<Schema>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto known =
      std::ranges::find_if(all, [&](const Declaration& each) { return each == declaration; });
  return known != all.end() ? *known : all.emplace_back(declaration, check);
}

Schema::Schema(Declaration declaration, Check check)
    : Declaration(std::move(declaration)), check_(check) {
  if (fields.size() > max_fields ||
      first_tensor_operand + tensors.size() + scalars.size() > max_operands) {
    reject(*this, "it may have at most ", max_fields, " fields, and ",
           max_operands - first_tensor_operand, " tensors and scalars");
  }
  for (std::int64_t type = WW_TYPE_F32; type < std::ssize(type_names); ++type) {
    define(type_names[type], {false, type});
  }
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    define(field.name, {true, static_cast<std::int64_t>(index)});
    for (const NamedNumber& value : field.values) define(value.name, {false, value.number});
    if (field.role != WW_FIELD_DERIVED) given_fields_.push_back(index);
    if (field.is_of_kind()) kind_fields_.push_back(index);
  }
  std::ranges::stable_sort(given_fields_, {}, [this](std::size_t index) {
    return std::min(fields[index].role, WW_FIELD_TYPE);
  });
  define("null", {false, opaque_number(null_operand)});
  std::size_t next = first_tensor_operand;
  for (const Tensor& tensor : tensors) define(tensor.name, {false, opaque_number(next++)});
  for (const Scalar& scalar : scalars) define(scalar.name, {false, opaque_number(next++)});
}

void Schema::define(std::string_view word, Meaning meaning) {
  if (meanings_.try_emplace(word, meaning).first->second == meaning) return;
  reject(*this, "'", word, "' has two meanings; rename one");
}

const Schema::Formulas& Schema::formulas() const {
  return formulas_.get([this] { return compile_formulas(*this); });
}

std::optional<std::size_t> Schema::find_field(std::string_view wanted) const {
  const auto found = meanings_.find(wanted);
  if (found == meanings_.end() || !found->second.is_field) return std::nullopt;
  return found->second.number;
}

std::optional<std::size_t> Schema::find_tensor(std::string_view wanted) const {
  const auto found = std::ranges::find(tensors, wanted, &Tensor::name);
  return found == tensors.end() ? std::nullopt : std::optional(found - tensors.begin());
}

Operand Schema::operand(std::string_view wanted) const {
  return meanings_.at(wanted).number - opaque_number(0);
}

std::optional<NodeId> Schema::find_node(std::string_view wanted, Graph& graph) const {
  const auto found = meanings_.find(wanted);
  if (found == meanings_.end()) return std::nullopt;
  const auto [is_field, number] = found->second;
  return is_field ? graph.input(number) : graph.constant(number);
}

const Schema* find_schema(Schemas schemas, std::string_view operation) {
  const auto found = std::ranges::find(schemas, operation, &Schema::name);
  return found == schemas.end() ? nullptr : *found;
}

const Schema& require_schema(Schemas schemas, std::string_view operation) {
  if (const Schema* schema = find_schema(schemas, operation)) return *schema;
  fail(WW_ERROR_INVALID_ARGUMENT, "there is no operation \"", operation,
       "\"; the catalogs have: ", join(schemas, &Schema::name));
}

}  // namespace warpwright::runtime
