#include "lib/catalog/variables.hpp"

#include <unordered_map>

namespace warpwright::runtime {
namespace {

constexpr std::string_view device_names[] = {"sm_count", "compute_capability", "max_shared_bytes",
                                             "l2_bytes", "resident_clusters"};
static_assert(first_device_input + std::size(device_names) == first_knob_input);
static_assert(std::tuple_size_v<Inputs> <= 64, "dependencies are 64-bit masks");

constexpr std::array<std::string_view, max_epilogue_operands> epilogue_operand_names = {
    "epilogue_operand_0", "epilogue_operand_1", "epilogue_operand_2", "epilogue_operand_3",
    "epilogue_operand_4", "epilogue_operand_5", "epilogue_operand_6", "epilogue_operand_7"};

struct Builtin {
  bool input;
  std::int64_t value;
};
using Builtins = std::unordered_map<std::string_view, Builtin>;

// The workspace and a prepared filter are reached only through slices, so they have no name.
std::vector<std::pair<std::string_view, Operand>> operands_of(const Schema& schema) {
  using enum Operand;
  if (schema.operation == "pool") {
    return {{"null", null}, {"input", input}, {"output_gradient", output_gradient}, {"result", d}};
  }
  std::vector<std::pair<std::string_view, Operand>> operands = {
      {"null", null}, {"bias", bias},   {"alpha_pointer", alpha_pointer},
      {"beta", beta}, {"alpha", alpha}, {"beta_pointer", beta_pointer}};
  if (schema.operation == "conv") {
    operands.insert(operands.end(), {{"input", input},
                                     {"filter", filter},
                                     {"output_gradient", output_gradient},
                                     {"addend", c},
                                     {"result", d}});
  } else {
    operands.insert(
        operands.end(),
        {{"a", a}, {"b", b}, {"c", c}, {"d", d}, {"scale_a", scale_a}, {"scale_b", scale_b}});
    operands.insert(operands.end(), {{"random_seed", random_seed},
                                     {"random_offset", random_offset},
                                     {"random_offset_pointer", random_offset_pointer}});
    for (std::size_t index = 0; index < max_epilogue_operands; ++index) {
      operands.emplace_back(epilogue_operand_names[index], epilogue_operand(index));
    }
  }
  return operands;
}

Builtins list_builtins(const Schema& schema) {
  Builtins builtins;
  const auto add = [&](std::span<const std::string_view> names, bool input, std::int64_t value) {
    for (const std::string_view name : names) builtins.try_emplace(name, Builtin{input, value++});
  };
  add(schema.fields, true, 0);
  add(device_names, true, first_device_input);
  for (const std::string_view field : schema.fields) add(value_names(field), false, 0);
  for (const auto& [name, operand] : operands_of(schema)) {
    builtins.emplace(name, Builtin{false, operand_code(operand)});
  }
  return builtins;
}

}  // namespace

Inputs make_inputs(const Problem& problem, const DeviceInfo& device) {
  Inputs inputs{};
  std::ranges::copy(field_values(problem), inputs.begin());
  std::ranges::copy(std::array<std::int64_t, 4>{device.sm_count, device.compute_capability,
                                                device.shared_bytes, device.l2_bytes},
                    inputs.begin() + first_device_input);
  return inputs;
}

std::optional<NodeId> find_builtin(const Schema& schema, std::string_view name, Graph& graph) {
  // Never destroyed: a program may call the library while it exits.
  static const auto& all = *[] {
    auto* lists = new std::vector<Builtins>;
    for (const Schema& each : schemas) lists->push_back(list_builtins(each));
    return lists;
  }();
  const Builtins& builtins = all[&schema - schemas.data()];
  const auto found = builtins.find(name);
  if (found == builtins.end()) return std::nullopt;
  const auto [input, value] = found->second;
  return input ? graph.input(value) : graph.constant(value);
}

}  // namespace warpwright::runtime
