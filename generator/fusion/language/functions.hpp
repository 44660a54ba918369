// The functions that an expression may call.
#pragma once

#include "generator/fusion/language/graph.hpp"

namespace warpwright::fusion {

struct Arguments {
  std::vector<NodeId> values;
  std::optional<std::vector<int>> axes;  // Empty for `axis=None`.
  std::optional<std::int64_t> bits;
  std::optional<ww_type> type;
  std::optional<std::pair<std::string_view, NodeId>> option;  // Its keyword and its value.
};

enum class Takes : std::uint8_t { values, axis, axes, format };

struct Function {
  std::string_view name;
  std::size_t value_count;
  Takes takes;
  // Its definition in the language, with the values a, b and c, and the call's axes. Otherwise,
  std::string_view definition;
  // how it is built.
  NodeId (*build)(Graph& graph, const Function& function, const Arguments& arguments);
  // The keyword of one more value, which follows the others and is by default 0.
  std::string_view option = {};
};

// Names that begin with an underscore are for definitions only.
std::span<const Function> functions();
const Function* find_function(std::string_view name);

// Takes an axis from among the values, and adds the option to them. Throws Rejection unless the
// arguments suit.
void check_arguments(Graph& graph, const Function& function, Arguments& arguments);

// `target = scatter(values, indices, axis)`.
void scatter(Graph& graph, int target, Arguments arguments);

}  // namespace warpwright::fusion
