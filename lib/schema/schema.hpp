// A declaration made ready for use: its names are indexed, and its formulas compiled.
#pragma once

#include <unordered_map>

#include "lib/expression/graph.hpp"
#include "lib/lazy.hpp"
#include "lib/schema/declaration.hpp"
#include "lib/types.hpp"

namespace warpwright::runtime {

struct Problem;

inline constexpr std::size_t max_fields = 96;

// What is known only when a plan runs: these two, the schema's tensors, and then its scalars. In an
// expression each is an opaque number, so that `?:` can choose among them. Workspace slices follow
// from max_operands.
using Operand = std::uint8_t;
inline constexpr Operand null_operand = 0, workspace_operand = 1, first_tensor_operand = 2;
inline constexpr std::size_t max_operands = 64;

// A schema lives until the program ends, so problems and plans need not keep a catalog open.
class Schema : public Declaration {
 public:
  // Does by hand what resolve() does from the defaults and the rules. A field that is left out is
  // its default if that is a number, and otherwise 0.
  using Check = Problem (*)(const Problem& given);

  // The formulas, as nodes of a graph whose inputs are the fields.
  struct Formulas {
    struct Value {
      NodeId result = 0;
      std::vector<NodeId> nodes;  // Those that it is computed from. None for a required field.
    };
    struct Shape {
      NodeId type, alignment, when;
      std::vector<NodeId> extents, strides;
      std::optional<std::size_t> alignment_field, flag_field;
    };
    struct Test {
      NodeId passes;
      std::vector<NodeId> values;
    };

    Graph graph;
    std::vector<Value> fields;
    std::vector<NodeId> behind_fields;
    std::vector<Shape> tensors;
    std::vector<Test> rules;
  };

  // Equal declarations give one schema. Throws StatusError if names clash, or there are too many.
  static const Schema& of(const Declaration& declaration, Check check = nullptr);

  Schema(Declaration declaration, Check check);

  bool is_built_in() const { return check_ != nullptr; }
  Check check() const { return check_; }
  // Throws StatusError, naming the part, if a formula is wrong.
  const Formulas& formulas() const;

  std::optional<std::size_t> find_field(std::string_view wanted) const;
  std::optional<std::size_t> find_tensor(std::string_view wanted) const;
  // Of the tensor or scalar of that name, which must exist.
  Operand operand(std::string_view wanted) const;
  Operand first_scalar_operand() const { return first_tensor_operand + tensors.size(); }
  // The node for a field, a value's name or an operand.
  std::optional<NodeId> find_node(std::string_view wanted, Graph& graph) const;

  // The fields that are not derived, in the order of a problem's text.
  std::span<const std::size_t> given_fields() const { return given_fields_; }
  std::span<const std::size_t> kind_fields() const { return kind_fields_; }

 private:
  struct Meaning {
    bool is_field;
    std::int64_t number;

    bool operator==(const Meaning&) const = default;
  };

  void define(std::string_view word, Meaning meaning);

  Check check_;
  std::unordered_map<std::string_view, Meaning> meanings_;
  std::vector<std::size_t> given_fields_, kind_fields_;
  Lazy<Formulas> formulas_;
};

using Schemas = std::span<const Schema* const>;

// Null if there is no such operation.
const Schema* find_schema(Schemas schemas, std::string_view operation);
// Throws StatusError, listing those that there are.
const Schema& require_schema(Schemas schemas, std::string_view operation);

}  // namespace warpwright::runtime
