// The text form of expressions (docs/catalog.md).
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "lib/expression/graph.hpp"

namespace warpwright::runtime {

// Numbers that no size reaches. They stand for things, and the parser allows no arithmetic on them.
constexpr std::int64_t opaque_number(std::size_t index) {
  return (std::int64_t{0x5757} << 47) + static_cast<std::int64_t>(index);
}

constexpr std::optional<std::size_t> opaque_index(std::int64_t number) {
  if (number < opaque_number(0) || number > opaque_number(UINT16_MAX)) return std::nullopt;
  return number - opaque_number(0);
}

using NameResolver = std::function<std::optional<NodeId>(std::string_view name)>;

// Adds `text` to `graph`. Throws StatusError, quoting the text and the column.
NodeId parse_expression(std::string_view text, Graph& graph, const NameResolver& resolve);

}  // namespace warpwright::runtime
