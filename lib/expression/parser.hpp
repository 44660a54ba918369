// The text form of expressions (docs/catalog.md).
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "lib/expression/graph.hpp"

namespace warpwright::runtime {

using NameResolver = std::function<std::optional<NodeId>(std::string_view name)>;

// Adds `text` to `graph`. Throws StatusError, quoting the text and the column.
NodeId parse_expression(std::string_view text, Graph& graph, const NameResolver& resolve);

}  // namespace warpwright::runtime
