#include "lib/catalog/variables.hpp"

#include <cstring>
#include <unordered_map>

namespace warpwright::runtime {
namespace {

#define WW_NAME(name) #name,
constexpr std::string_view input_names[] = {WW_PROBLEM_FIELDS(WW_NAME) "sm_count",
                                            "compute_capability", "max_shared_bytes", "l2_bytes",
                                            "resident_clusters"};
#undef WW_NAME
static_assert(std::size(input_names) == first_knob_input);
static_assert(std::tuple_size_v<Inputs> <= 64, "dependencies are 64-bit masks");

// The workspace is reached only through its slices, so it has no name.
constexpr std::string_view operand_names[] = {
    "null",         "a", "b",     "c",   "d", "bias", "scale_a", "scale_b", "alpha_pointer",
    "beta_pointer", "",  "alpha", "beta"};
static_assert(std::size(operand_names) == static_cast<std::size_t>(Operand::first_slice));

struct Builtin {
  bool input;
  std::int64_t value;
};

std::unordered_map<std::string_view, Builtin> list_builtins() {
  std::unordered_map<std::string_view, Builtin> builtins;
  const auto add = [&](std::span<const std::string_view> names, bool input, std::int64_t value) {
    for (const std::string_view name : names) builtins.try_emplace(name, Builtin{input, value++});
  };
  add(input_names, true, 0);
  add(operand_names, false, operand_code(Operand::null));
  add(std::span(type_names).subspan(1), false, 1);
  add(activation_names, false, 0);
  add(bias_axis_names, false, 0);
  add(scale_mode_names, false, 0);
  return builtins;
}

}  // namespace

Inputs make_inputs(const Problem& problem, const DeviceInfo& device) {
  Inputs inputs{};
  std::memcpy(inputs.data(), &problem, sizeof problem);
  std::ranges::copy(std::array<std::int64_t, 4>{device.sm_count, device.compute_capability,
                                                device.shared_bytes, device.l2_bytes},
                    inputs.begin() + first_device_input);
  return inputs;
}

std::optional<NodeId> find_builtin(std::string_view name, Graph& graph) {
  // Never destroyed: a program may call the library while it exits.
  static const auto& builtins = *new auto(list_builtins());
  const auto found = builtins.find(name);
  if (found == builtins.end()) return std::nullopt;
  const auto [input, value] = found->second;
  return input ? graph.input(value) : graph.constant(value);
}

}  // namespace warpwright::runtime
