#include "lib/catalog/variant.hpp"

#include "lib/catalog/reader.hpp"
#include "lib/expression/parser.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

using format::ArgumentType;
using format::Reader;
using format::Text;

constexpr std::string_view device_names[] = {
    "sm_count",         "compute_capability",  "max_shared_bytes",
    "l2_bytes",         "shared_bytes_per_sm", "clock_mhz",
    "bytes_per_ns",     "ffma_per_cycle",      "mma_per_cycle",
    "tensor_per_cycle", "resident_clusters"};
static_assert(first_device_input + std::size(device_names) == first_knob_input);

// For each node: bit 0 if it depends on resident_clusters, and then a bit for each knob.
std::vector<std::uint64_t> late_dependencies(const Graph& graph) {
  return graph.dependencies(resident_clusters_input);
}
constexpr std::uint64_t occupancy_input = 1;

// Parses expressions among a variant's names, and says in which part of it a fault lies.
class Compiler {
 public:
  Compiler(const Variant& variant, Graph& graph, const Rules& rules)
      : variant_(variant),
        graph_(graph),
        resolve_([&variant, &graph, &rules](std::string_view name) {
          const auto found = rules.names.find(name);
          return found != rules.names.end() ? found->second
                                            : find_builtin(variant.schema(), name, graph);
        }) {}

  void enter(const char* part, Text name) {
    part_ = part;
    part_name_ = name;
  }

  template <typename... Parts>
  [[noreturn]] void reject(const Parts&... cause) const {
    fail(WW_ERROR_BAD_FILE, "variant ", variant_.name, ", ", part_, " '", part_name_,
         "': ", cause...);
  }

  NodeId operator()(Text text) {
    try {
      return parse_expression(text, graph_, resolve_);
    } catch (const StatusError& error) {
      reject(error.what());
    }
  }

  std::vector<NodeId> operator()(const std::vector<Text>& texts) {
    std::vector<NodeId> nodes;
    nodes.reserve(texts.size());
    for (const Text text : texts) nodes.push_back((*this)(text));
    return nodes;
  }

  std::array<NodeId, 3> operator()(const std::array<Text, 3>& texts) {
    return {(*this)(texts[0]), (*this)(texts[1]), (*this)(texts[2])};
  }

  bool knows(Text name) const { return resolve_(name).has_value(); }

 private:
  const Variant& variant_;
  Graph& graph_;
  NameResolver resolve_;
  const char* part_ = "";
  Text part_name_;
};

// Returns the inputs on which they depend.
std::uint64_t list_needed_nodes(Rules& rules) {
  const std::vector<std::uint64_t> needs = late_dependencies(rules.graph);
  std::vector<NodeId> results = {rules.workspace_bytes, rules.only_if_tuned};
  for (const Rules::Term& term : rules.cost) results.push_back(term.nanoseconds);
  for (Rules::Test& test : rules.tests) {
    results.push_back(test.passes);
    test.uses_knobs = needs[test.passes] > occupancy_input;
  }
  rules.needed = rules.graph.needed_by(results);
  rules.needed_from_knob.resize(rules.knobs.size());
  std::uint64_t used = 0;
  for (const NodeId id : rules.needed) {
    used |= needs[id];
    for (std::size_t knob = 0; needs[id] >> (1 + knob) != 0; ++knob) {
      rules.needed_from_knob[knob].push_back(id);
    }
  }
  return used;
}

void lay_out_workspace(const std::vector<format::Named>& slices, bool is_convolution,
                       Compiler& compile, Rules& rules) {
  Graph& graph = rules.graph;
  const NodeId zero = rules.workspace_bytes = rules.prepared_filter_bytes = graph.constant(0);
  const NodeId alignment = graph.constant(workspace_alignment);
  for (const auto& [name, bytes] : slices) {
    compile.enter("workspace slice", name);
    NodeId size = graph.apply(Operation::max, compile(bytes), zero);
    if (is_convolution && name == "prepared_filter") {
      const NodeId is_apart = compile("constant_filter");
      rules.prepared_filter_slice = rules.slice_offsets.size();
      rules.prepared_filter_bytes = graph.apply(Operation::select, is_apart, size, zero);
      size = graph.apply(Operation::select, is_apart, zero, size);
    }
    const NodeId blocks = graph.apply(Operation::ceil_div, size, alignment);
    rules.slice_offsets.push_back(rules.workspace_bytes);
    rules.workspace_bytes = graph.apply(Operation::add, rules.workspace_bytes,
                                        graph.apply(Operation::multiply, blocks, alignment));
  }
}

Rules compile_rules(const Variant& variant) {
  const std::string_view file = variant.catalog().bytes;
  format::Recipe recipe = Reader::load(file, variant.recipe);
  Rules rules;
  Graph& graph = rules.graph;
  Compiler compile(variant, graph, rules);
  const auto declare = [&](Text name, NodeId node) {
    // A name that the operation gained after the variant was written stays the variant's own.
    const bool is_free = variant.growth().names.contains(name) || name == "prepared_filter" ||
                         std::ranges::count(std::span(type_names).subspan(WW_TYPE_F64), name) > 0;
    if ((compile.knows(name) && !is_free) || !rules.names.emplace(name, node).second) {
      compile.reject("the name is already taken; choose another");
    }
  };
  for (const Rule& guard : variant.growth().guards) {
    compile.enter("requirement", guard.message);
    rules.tests.push_back({compile(guard.test), guard.message.c_str()});
  }

  rules.knobs = std::move(recipe.knobs);
  for (std::size_t index = 0; index < rules.knobs.size(); ++index) {
    const format::Knob& knob = rules.knobs[index];
    compile.enter("knob", knob.name);
    rules.setting_count *= knob.values.size();
    if (index >= max_knobs || rules.setting_count == 0 || rules.setting_count > max_knob_settings) {
      compile.reject("a variant may have ", max_knobs, " knobs, and from 1 to ", max_knob_settings,
                     " combinations of their values");
    }
    declare(knob.name, graph.input(first_knob_input + index));
  }
  std::int64_t slice_code = opaque_number(max_operands);
  for (const auto& [name, bytes] : recipe.workspace) {
    compile.enter("workspace slice", name);
    declare(name, graph.constant(slice_code++));
  }
  for (const auto& [name, value] : recipe.definitions) {
    compile.enter("definition", name);
    declare(name, compile(value));
  }
  rules.only_if_tuned = compile(rules.names.contains("only_if_tuned") ? "only_if_tuned" : "0");
  const bool is_convolution = variant.operation == "conv";
  rules.error_growth = graph.constant(1);
  if (is_convolution && rules.names.contains("error_growth")) {
    rules.error_growth = compile("error_growth");
    rules.tests.push_back({compile("error_growth <= max_error_growth"),
                           "it rounds more than max_error_growth allows"});
  }
  for (const auto& [test, reason] : Reader::load(file, variant.requirements)) {
    compile.enter("requirement", reason);
    rules.tests.push_back({compile(test), reason.data()});
  }
  lay_out_workspace(recipe.workspace, is_convolution, compile, rules);
  for (const auto& [name, value] : recipe.cost) {
    compile.enter("cost term", name);
    rules.cost.push_back({name, compile(value)});
  }

  if ((list_needed_nodes(rules) & occupancy_input) != 0) {
    compile.enter("variable", "resident_clusters");
    compile.reject("only a step's grid and arguments may depend on it");
  }
  return rules;
}

// Whether every branch of `id` can be an argument of that type.
bool fits(const Graph& graph, NodeId id, ArgumentType type, const Variant& variant) {
  const Node& node = graph[id];
  if (node.operation == Operation::select) {
    return fits(graph, node.b, type, variant) && fits(graph, node.c, type, variant);
  }
  const bool wants_pointer = type == ArgumentType::ptr || type == ArgumentType::tensor_map;
  const std::optional<std::size_t> operand = opaque_index(graph.constant_value(id).value_or(0));
  if (!operand) return !wants_pointer;
  if (*operand >= max_operands) {
    return wants_pointer && *operand - max_operands < variant.rules().slice_offsets.size();
  }
  const Schema& schema = variant.schema();
  if (*operand < schema.first_scalar_operand())
    return wants_pointer && operand != workspace_operand;
  const std::size_t scalar = *operand - schema.first_scalar_operand();
  if (scalar >= schema.scalars.size()) return false;
  return schema.scalars[scalar].type == WW_TYPE_F32
             ? type == ArgumentType::f32
             : type == ArgumentType::u64 || type == ArgumentType::i64;
}

format::TensorMap<NodeId> compile_map(const format::TensorMap<Text>& map, Compiler& compile) {
  const std::size_t rank = map.extents.size();
  if (map.is_im2col()) {
    if (rank < 3 || rank > 5 || map.box.size() != 2 || map.strides.size() + 1 != rank ||
        map.lower.size() + 2 != rank || map.upper.size() + 2 != rank) {
      compile.reject("an im2col map has 3 to 5 extents, one stride fewer, two fewer of each ",
                     "corner, and a box of channels and pixels");
    }
  } else if (rank < 1 || rank > 5 || map.box.size() != rank || map.strides.size() + 1 != rank) {
    compile.reject("a tensor map has 1 to 5 extents, as many box sides, and one stride fewer");
  }
  if (!map.element_strides.empty() && map.element_strides.size() != rank) {
    compile.reject("a tensor map has an element stride for each extent, or none");
  }
  return {compile(map.when),         compile(map.element),         compile(map.swizzle),
          compile(map.l2_promotion), compile(map.extents),         compile(map.strides),
          compile(map.box),          compile(map.element_strides), compile(map.lower),
          compile(map.upper)};
}

Steps compile_steps(const Variant& variant) {
  const Catalog& catalog = variant.catalog();
  const Rules& rules = variant.rules();
  Steps result{.graph = rules.graph};
  Compiler compile(variant, result.graph, rules);
  const auto steps = Reader::load(catalog.bytes, Reader::load(catalog.bytes, variant.recipe).steps);
  for (const format::Step<Text>& step : steps) {
    if (static_cast<std::size_t>(step.kernel) >= catalog.root.kernels.size()) {
      compile.reject("no such kernel");
    }
    compile.enter("step", catalog.root.kernels[step.kernel].name);
    // Kernels of release 0.1 signal the next one before they wait, which can hang a shared GPU.
    const NodeId dependent =
        catalog.is_of_release_0_1 ? result.graph.constant(0) : compile(step.dependent);
    Steps::Step compiled{{step.kernel, compile(step.when), compile(step.shared_bytes), dependent,
                          compile(step.grid), compile(step.block), compile(step.cluster)}};
    std::size_t map_count = 0;
    for (const format::Argument<Text>& argument : step.arguments) {
      compile.enter("argument", argument.name);
      const bool is_map = argument.type == ArgumentType::tensor_map;
      if (argument.type < ArgumentType::ptr || argument.type > ArgumentType::tensor_map ||
          argument.map.size() != (is_map ? 1U : 0U)) {
        compile.reject("no such type");
      }
      auto& added = compiled.arguments.emplace_back(format::Argument<NodeId>{
          argument.name, argument.type, compile(argument.value), compile(argument.offset)});
      if (is_map) added.map.push_back(compile_map(argument.map[0], compile));
      if (!fits(result.graph, added.value, argument.type, variant)) {
        compile.reject("\"", argument.value, "\" is not ",
                       is_map || argument.type == ArgumentType::ptr
                           ? "a pointer, or a choice among pointers"
                           : "a number, or a scalar of the argument's type");
      }
      map_count += added.map.size();
      if (compiled.arguments.size() > max_arguments || map_count > max_tensor_maps) {
        compile.reject("a step may have ", max_arguments, " arguments, of which ", max_tensor_maps,
                       " tensor maps");
      }
    }
    result.steps.push_back(std::move(compiled));
  }

  const std::vector<std::uint64_t> needs = late_dependencies(result.graph);
  std::vector<NodeId> conditions = {rules.prepared_filter_bytes, rules.error_growth};
  for (Steps::Step& step : result.steps) {
    conditions.insert(conditions.end(), {step.when, step.grid[0], step.grid[1], step.grid[2]});
    std::uint64_t used = needs[step.grid[0]] | needs[step.grid[1]] | needs[step.grid[2]];
    for (const auto& argument : step.arguments) {
      used |= needs[argument.value] | needs[argument.offset];
      const bool is_pointer = argument.type == ArgumentType::ptr || !argument.map.empty();
      if (is_pointer && rules.prepared_filter_slice) conditions.push_back(argument.value);
    }
    step.needs_occupancy = (used & occupancy_input) != 0;
  }
  result.deciding = result.graph.needed_by(conditions);
  return result;
}

}  // namespace

Inputs make_inputs(const Problem& problem, const DeviceInfo& device) {
  Inputs inputs;
  std::ranges::copy(problem.values, inputs.begin());
  std::ranges::copy(inputs_of(device), inputs.begin() + first_device_input);
  std::fill(inputs.begin() + resident_clusters_input, inputs.end(), 0);
  return inputs;
}

std::optional<NodeId> find_builtin(const Schema& schema, std::string_view name, Graph& graph) {
  if (const std::optional<NodeId> node = schema.find_node(name, graph)) return node;
  const auto* found = std::ranges::find(device_names, name);
  if (found == std::end(device_names)) return std::nullopt;
  return graph.input(first_device_input + (found - device_names));
}

std::span<const NodeId> Rules::outdated(std::size_t before, std::size_t after) const {
  // The first knob that differs is the last one to be divided out before the settings agree.
  std::size_t knob = knobs.size();
  while (before != after) {
    const std::size_t count = knobs[--knob].values.size();
    before /= count;
    after /= count;
  }
  return knob < knobs.size() ? needed_from_knob[knob] : std::span<const NodeId>();
}

void Rules::set_knobs(std::size_t setting, Inputs& inputs) const {
  for (std::size_t index = knobs.size(); index-- > 0;) {
    const std::vector<std::int64_t>& values = knobs[index].values;
    inputs[first_knob_input + index] = values[setting % values.size()];
    setting /= values.size();
  }
}

std::string Rules::setting_text(std::size_t setting) const {
  Inputs inputs;
  set_knobs(setting, inputs);
  std::string text;
  for (std::size_t index = 0; index < knobs.size(); ++index) {
    text += concat(index > 0 ? "," : "", knobs[index].name, "=", inputs[first_knob_input + index]);
  }
  return text;
}

const std::vector<format::Knob>& Variant::knobs() const {
  return knobs_.get([this] {
    return Reader::load(catalog_.bytes, format::Stored<std::vector<format::Knob>>{recipe.offset});
  });
}

std::optional<std::int64_t> Variant::error_growth() const {
  if (operation != "conv") return 1;
  for (const auto& [defined, value] : Reader::load(catalog_.bytes, recipe).definitions) {
    if (defined == "error_growth") return parse_integer(value);
  }
  return 1;
}

const Rules& Variant::rules() const {
  return rules_.get([this] { return compile_rules(*this); });
}

const Steps& Variant::steps() const {
  return steps_.get([this] { return compile_steps(*this); });
}

}  // namespace warpwright::runtime
