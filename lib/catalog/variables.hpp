// The names that a catalog's expressions may use, and the inputs that give them values.
#pragma once

#include <array>
#include <optional>

#include "lib/device.hpp"
#include "lib/expression/graph.hpp"
#include "lib/problem.hpp"

namespace warpwright::runtime {

// Inputs are the problem's fields, the device, resident_clusters, and then the knobs.
inline constexpr std::size_t first_device_input = max_fields;
inline constexpr std::size_t resident_clusters_input = first_device_input + 4;
inline constexpr std::size_t first_knob_input = resident_clusters_input + 1;
inline constexpr std::size_t max_knobs = 16;

using Inputs = std::array<std::int64_t, first_knob_input + max_knobs>;

// A mask over Graph::dependencies().
inline constexpr std::uint64_t knob_inputs = ~std::uint64_t{0} << first_knob_input;

Inputs make_inputs(const Problem& problem, const DeviceInfo& device);

inline constexpr std::size_t max_epilogue_operands = 8;

// What is known only when a plan runs. In an expression each is a number that no size reaches, so
// that `?:` can choose among them. Workspace slices follow the last.
enum class Operand : std::uint8_t {
  null,
  a,
  b,
  input,
  filter,
  output_gradient,
  c,  // Or the addend.
  d,  // Or the result.
  bias,
  scale_a,
  scale_b,
  alpha_pointer,
  beta_pointer,
  random_offset_pointer,
  first_of_epilogue,
  workspace = first_of_epilogue + max_epilogue_operands,
  prepared_filter,
  alpha,
  beta,
  random_seed,
  random_offset,
  first_slice
};

constexpr Operand epilogue_operand(std::size_t index) {
  return static_cast<Operand>(static_cast<std::size_t>(Operand::first_of_epilogue) + index);
}

constexpr std::int64_t operand_code(Operand operand) {
  return (std::int64_t{0x5757} << 47) + static_cast<std::int64_t>(operand);
}

// The node for one of the operation's variables, named constants or operands.
std::optional<NodeId> find_builtin(const Schema& schema, std::string_view name, Graph& graph);

}  // namespace warpwright::runtime
