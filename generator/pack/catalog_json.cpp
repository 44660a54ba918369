// Reads catalog.json. Its expressions are checked later, by compiling them as the runtime will.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "generator/pack/library.hpp"
#include "lib/catalog/release_0_1.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace warpwright::pack {
namespace {

using format::Text;
using json = nlohmann::ordered_json;
using namespace runtime;

constexpr int json_version = 1;

void require(bool condition, const std::string& fault) {
  if (!condition) throw std::invalid_argument(fault);
}

class JsonReader {
 public:
  explicit JsonReader(std::filesystem::path path) : path_(std::move(path)) {}

  Library read() {
    try {
      read_root(json::parse(read_text(path_)));
    } catch (const json::exception& error) {
      const std::string cause = error.what();
      reject(cause.substr(cause.find(']') + 2));
    } catch (const std::invalid_argument& error) {
      reject(error.what());
    }
    return std::move(library_);
  }

 private:
  [[noreturn]] void reject(const std::string& cause) const {
    if (part_.empty()) throw Error(SourceLocation{path_}, cause);
    throw Error(SourceLocation{path_}, cause, {"in " + part_});
  }

  Text keep(std::string text) { return library_.strings.emplace_back(std::move(text)); }
  Text text(const json& object, const char* key) { return keep(object.at(key)); }

  Text expression(const json& value) {
    if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
    require(value.is_string() || value.is_number_integer(),
            value.dump() + " is not an expression, which is text or an integer");
    return keep(value.is_string() ? value.get<std::string>() : value.dump());
  }

  Text expression(const json& object, const char* key, Text fallback) {
    return object.contains(key) ? expression(object[key]) : fallback;
  }

  // A list that may be absent.
  static const json::array_t& list(const json& object, const char* key) {
    static const json::array_t none;
    return object.contains(key) ? object[key].get_ref<const json::array_t&>() : none;
  }

  std::vector<Text> expressions(const json& object, const char* key) {
    std::vector<Text> texts;
    for (const json& value : list(object, key)) texts.push_back(expression(value));
    return texts;
  }

  std::array<Text, 3> dimensions(const json& step, const char* key) {
    const std::vector<Text> texts = expressions(step, key);
    require(texts.size() == 3, std::string(key) + " must be three expressions");
    return {texts[0], texts[1], texts[2]};
  }

  std::vector<format::Named> named(const json& variant, const char* key, const char* value_key) {
    std::vector<format::Named> items;
    for (const json& item : list(variant, key)) {
      items.push_back({text(item, "name"), expression(item.at(value_key))});
    }
    return items;
  }

  // The position of a word among `names`.
  template <typename Names>
  static int one_of(const json& word, const Names& names, const char* what) {
    const auto found = std::ranges::find(names, word.get<std::string>());
    require(found != std::end(names), word.dump() + " is not " + what);
    return static_cast<int>(found - std::begin(names));
  }

  static ww_type type(const json& name) {
    return static_cast<ww_type>(one_of(name, type_names, "a type"));
  }

  Formula formula(const json& object, const char* key, Text fallback) {
    return Formula(expression(object, key, fallback));
  }

  std::vector<Formula> formulas(const json& object, const char* key) {
    const std::vector<Text> texts = expressions(object, key);
    return {texts.begin(), texts.end()};
  }

  Field field(const json& given) {
    constexpr Text roles[] = {"derived", "extent", "stride", "alignment", "type", "mode"};
    Field read{given.at("name"),
               static_cast<ww_field_role>(one_of(given.at("role"), roles, "a role"))};
    read.value = read.role == WW_FIELD_DERIVED ? Formula(expression(given.at("value")))
                                               : formula(given, "default", "");
    for (const json& value : list(given, "values")) {
      if (!value.is_string()) {
        read.values.push_back({value.dump(), value});
      } else {
        read.values.push_back({value, read.role == WW_FIELD_TYPE ? std::int64_t{type(value)}
                                                                 : std::ssize(read.values)});
      }
    }
    if (given.value("always_shown", false)) read.shown = Field::Shown::always;
    read.least = given.value("least", read.least);
    read.most = given.value("most", read.most);
    read.trials = given.value("trials", read.trials);
    return read;
  }

  Tensor tensor(const json& given) {
    constexpr Text accesses[] = {"read", "write", "update"};
    const json fill = given.value("fill", json::object());
    return {given.at("name"),
            static_cast<ww_access>(one_of(given.at("access"), accesses, "an access")),
            Formula(expression(given.at("type"))),
            formulas(given, "extents"),
            formulas(given, "strides"),
            formula(given, "alignment", "16"),
            formula(given, "when", "1"),
            formulas(given, "may_be"),
            given.value("optional", ""),
            fill.value("kind", "normal"),
            formula(fill, "bound", "0")};
  }

  Declaration operation(const json& given) {
    Declaration read{.name = given.at("name"), .work = formula(given, "work", "0")};
    part_ = "operation " + read.name;
    const Schema* basic = find_schema(basic_schemas(), read.name);
    require(basic == nullptr || !basic->is_built_in(), "the runtime has an operation of this name");
    for (const json& item : list(given, "fields")) read.fields.push_back(field(item));
    for (const json& item : list(given, "tensors")) read.tensors.push_back(tensor(item));
    for (const json& item : list(given, "scalars")) {
      read.scalars.push_back({item.at("name"), type(item.at("type")), item.contains("default"),
                              item.value("default", 0.0),
                              item.value("trials", std::vector<double>())});
      const ww_type kind = read.scalars.back().type;
      require(kind == WW_TYPE_F32 || kind == WW_TYPE_I64, "a scalar must be f32 or i64");
    }
    for (const json& item : list(given, "rules")) {
      read.rules.push_back(
          {Formula(expression(item.at("test"))), item.at("message"), formulas(item, "values")});
    }
    require(std::ranges::any_of(read.tensors,
                                [](const Tensor& each) { return each.access != WW_READ; }),
            "an operation must write at least one tensor");
    return read;
  }

  // A catalog records what it knew even of an operation that it does not declare.
  void record_operation(Text name) {
    if (std::ranges::count(library_.operations, name, &Declaration::name) > 0) return;
    const Schema* schema = find_schema(basic_schemas(), name);
    require(schema != nullptr, "the operation '" + std::string(name) + "' is not declared");
    library_.operations.push_back(schema->is_built_in() ? Declaration{schema->name, schema->fields}
                                                        : Declaration(*schema));
  }

  // Either the sizes of m, n and k, or a size for each of some fields.
  static void read_tile(const json& tile, format::Variant& variant) {
    if (tile.is_array()) {
      variant.tile = tile;
      return;
    }
    for (const auto& [name, size] : tile.get_ref<const json::object_t&>()) {
      if (variant.tile_fields.size() < 3) variant.tile[variant.tile_fields.size()] = size;
      variant.tile_fields.push_back({name, size});
    }
  }

  format::Argument<Text> argument(const json& given) {
    format::Argument<Text> result{
        .name = text(given, "name"),
        .type = static_cast<format::ArgumentType>(
            one_of(given.at("type"), format::argument_type_names, "an argument type"))};
    const json& value = given.at("value");
    result.value = expression(value.is_object() ? value.at("pointer") : value);
    result.offset = expression(value, "offset", "0");
    if (result.type == format::ArgumentType::tensor_map) {
      result.map.push_back({expression(value, "when", "1"), expression(value.at("element")),
                            expression(value, "swizzle", "0"),
                            expression(value, "l2_promotion", "128"), expressions(value, "extents"),
                            expressions(value, "strides"), expressions(value, "box"),
                            expressions(value, "element_strides"), expressions(value, "lower"),
                            expressions(value, "upper")});
    }
    return result;
  }

  format::Step<Text> step(const json& given) {
    const auto kernel = kernel_indices_.find(text(given, "kernel"));
    require(kernel != kernel_indices_.end(), given["kernel"].dump() + " is not among the kernels");
    format::Step<Text> result{kernel->second,
                              expression(given, "when", "1"),
                              expression(given, "shared_bytes", "0"),
                              expression(given, "dependent", "0"),
                              dimensions(given, "grid"),
                              dimensions(given, "block"),
                              {"1", "1", "1"}};
    if (given.contains("cluster")) result.cluster = dimensions(given, "cluster");
    for (const json& item : list(given, "arguments")) result.arguments.push_back(argument(item));
    return result;
  }

  VariantSource variant(const json& given) {
    VariantSource source;
    part_ = "variant " + given.at("name").get<std::string>();
    source.variant = {text(given, "name"), text(given, "family"), text(given, "operation"),
                      text(given, "hash"),
                      text(given, given.contains("summation") ? "summation" : "family")};
    record_operation(source.variant.operation);
    read_tile(given.value("tile", json::object()), source.variant);
    for (const json& operand : list(given, "epilogue_operands")) {
      source.variant.epilogue_operands.push_back({operand.at("shape"), type(operand.at("type"))});
    }
    source.variant.is_reference = given.value("reference", false);
    source.variant.has_cost = !list(given, "cost").empty();
    require(!source.variant.summation.empty(), "the summation must not be empty");
    for (const json& target : list(given, "targets")) source.targets.push_back(keep(target));
    for (const json& item : list(given, "requires")) {
      source.requirements.push_back({expression(item.at("test")), text(item, "reason")});
    }
    for (const json& knob : list(given, "knobs")) {
      source.recipe.knobs.push_back({text(knob, "name"), knob.at("values")});
    }
    source.has_named_epilogue = given.contains("epilogue");
    source.recipe.definitions = named(given, "define", "value");
    source.recipe.workspace = named(given, "workspace", "bytes");
    source.recipe.cost = named(given, "cost", "value");
    for (const json& item : list(given, "steps")) source.steps.push_back(step(item));
    require(!source.targets.empty() && !source.steps.empty(),
            "a variant needs at least one target and one step");
    return source;
  }

  NamedExpression named_expression(const json& given) {
    NamedExpression read{text(given, "name")};
    for (const json& operand : list(given, "operands")) {
      read.operands.push_back({text(operand, "name"), text(operand, "kind")});
    }
    for (const json& choice : list(given, "choices")) {
      read.choices.push_back({text(choice, "signature")});
      for (const json& form : list(choice, "forms")) {
        const auto kernel = kernel_indices_.find(text(form, "kernel"));
        require(kernel != kernel_indices_.end(), "there is no kernel " + form["kernel"].dump());
        read.choices.back().forms.emplace_back(text(form, "form"), kernel->second);
      }
    }
    return read;
  }

  void read_root(const json& root) {
    require(root.at("format") == "warpwright-catalog" && root.at("version") == json_version,
            "this is not version " + std::to_string(json_version) + " of a Warpwright catalog");
    library_.name = text(root, "name");
    const auto in_identifier = [](unsigned char letter) {
      return std::isalnum(letter) || letter == '_';
    };
    require(!library_.name.empty() && std::ranges::all_of(library_.name, in_identifier) &&
                !std::isdigit(library_.name[0]),
            "the name " + root["name"].dump() + " must be a C identifier");
    for (const json& kernel : list(root, "kernels")) {
      const Text name = text(kernel, "name");
      require(kernel_indices_.emplace(name, library_.kernels.size()).second,
              "two kernels are called " + kernel["name"].dump());
      const auto image = read_bytes(path_.parent_path() / text(kernel, "file"));
      library_.kernels.push_back({name, keep({image.begin(), image.end()})});
    }
    for (const json& given : list(root, "expressions")) {
      library_.expressions.push_back(named_expression(given));
    }
    for (const json& given : list(root, "operations"))
      library_.operations.push_back(operation(given));
    std::set<Text> names;
    for (const json& given : list(root, "variants")) {
      library_.variants.push_back(variant(given));
      require(names.insert(library_.variants.back().variant.name).second,
              "two variants have this name");
    }
  }

  std::filesystem::path path_;
  Library library_;
  std::map<Text, std::int64_t> kernel_indices_;
  std::string part_;
};

}  // namespace

Library read_library(const std::filesystem::path& catalog_json) {
  return JsonReader(catalog_json).read();
}

}  // namespace warpwright::pack
