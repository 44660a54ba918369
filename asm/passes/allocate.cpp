// Register allocation. It runs before scheduling, so that moving instructions can never make a
// kernel stop fitting, and spends spare registers on leaving the scheduler room.
#include <fmt/core.h>

#include <set>

#include "asm/passes/passes.hpp"
#include "asm/passes/placement.hpp"
#include "asm/syntax/printer.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

struct FileRange {
  RegisterFile file;
  const char* noun;
  int first;
  int limit;
};

// A block must fit on a multiprocessor, whatever .max_registers allows.
int general_limit(const Kernel& kernel, const Chip& chip) {
  const bool reconfigures = kernel.declared_registers != 0;
  const int warps = reconfigures ? 1 : (kernel.threads + 31) / 32;
  return std::min(kernel.max_registers, chip.registers_by_warps(warps)) - hidden_registers;
}

// ptxas leaves UR0 to UR3 alone, and so do we.
std::array<FileRange, 4> file_ranges(const Kernel& kernel, const Chip& chip) {
  return {{{RegisterFile::general, "registers", 0, general_limit(kernel, chip)},
           {RegisterFile::uniform, "uniform registers", 4, 63},
           {RegisterFile::predicate, "predicates", 0, 7},
           {RegisterFile::uniform_predicate, "uniform predicates", 0, 7}}};
}

void require_written(const Code& code) {
  std::set<std::pair<int, int>> written;
  for (const Node& node : code.nodes) {
    for (const Access& access : node.accesses) {
      for (int offset = 0; offset < access.width && access.write; ++offset) {
        written.emplace(access.first.variable, access.first.index + offset);
      }
    }
  }
  for (int node = 0; node < code.size(); ++node) {
    for (const Access& access : code.nodes[node].accesses) {
      const Register name = access.first;
      if (!name.is_named()) continue;
      const Variable& variable = code.kernel.variables[name.variable];
      if (name.index + access.width > variable.count) {
        throw Error(
            code.locate(node),
            fmt::format("this operand takes {} registers from '{}', but '{}' has only {}",
                        access.width, to_string(name, &code.kernel), variable.name, variable.count),
            {fmt::format("declare it as {}[{}]", variable.name, name.index + access.width)});
      }
      const auto next = written.lower_bound({name.variable, name.index});
      if (variable.pin ||
          (next != written.end() && *next < std::pair(name.variable, name.index + access.width))) {
        continue;
      }
      throw Error(code.locate(node),
                  fmt::format("'{}' is read, but nothing writes it", to_string(name, &code.kernel)),
                  {"give it a value first"});
    }
  }
}

// The position where most values of the file are live, and their count.
std::pair<int, int> peak_pressure(const Demand& demand, RegisterFile file) {
  std::vector<int> changes(2 * demand.code.size() + 1);
  for (const Value& value : demand.liveness.values) {
    if (value.name.file != file) continue;
    for (const Span& span : value.spans) {
      ++changes[span.first];
      --changes[span.last + 1];
    }
  }
  std::pair<int, int> peak;
  for (int position = 0, live = 0; position < std::ssize(changes); ++position) {
    live += changes[position];
    if (live > peak.second) peak = {position, live};
  }
  return peak;
}

// "sum (128), a (16), tid", the largest first.
std::string live_names(const Demand& demand, RegisterFile file, int position) {
  std::map<std::string, int> counts;
  const Kernel& kernel = demand.code.kernel;
  for (const Value& value : demand.liveness.values) {
    const auto covers = [&](const Span& s) { return s.first <= position && position <= s.last; };
    if (value.name.file != file || std::ranges::none_of(value.spans, covers)) continue;
    ++counts[value.name.is_named() ? kernel.variables[value.name.variable].name
                                   : to_string(value.name)];
  }
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> names;
  names.reserve(sorted.size());
  for (const auto& [name, count] : sorted) {
    names.push_back(count == 1 ? name : fmt::format("{} ({})", name, count));
  }
  return join(names, ", ");
}

[[noreturn]] void fail(const Demand& demand, const FileRange& range, const std::string& problem) {
  const auto [position, live] = peak_pressure(demand, range.file);
  const bool can_raise = range.file == RegisterFile::general &&
                         range.limit < demand.code.chip.registers_per_thread - hidden_registers;
  throw Error(demand.code.locate(position / 2),
              fmt::format("out of {}: {} are live here, {}", range.noun, live, problem),
              {"live: " + live_names(demand, range.file, position),
               can_raise ? "keep fewer values at once, or allow more by .max_registers and .threads"
                         : "keep fewer values at once"});
}

// With no .max_registers, only registers that cost no occupancy count as spare.
int spare_limit(const Code& code, const FileRange& range, int used) {
  const Chip& chip = code.chip;
  if (range.file != RegisterFile::general ||
      code.kernel.max_registers < chip.registers_per_thread) {
    return range.limit;
  }
  const int free_of_charge =
      chip.registers_by_warps(chip.warps_by_registers(used + hidden_registers));
  return std::min(range.limit, free_of_charge - hidden_registers);
}

Placement place(const Demand& demand, const FileRange& range) {
  const int available = range.limit - range.first;
  if (peak_pressure(demand, range.file).second > range.limit) {
    fail(demand, range, fmt::format("and there are {}", available));
  }
  Placement tight(demand, range.file, range.first, range.limit);
  if (const std::optional<int> failed = tight.pack(false)) {
    const Register name = demand.liveness.values[demand.bundles[*failed].values[0]].name;
    fail(demand, range,
         fmt::format("and alignment and pins leave no room among the {} for '{}'", available,
                     to_string(name, &demand.code.kernel)));
  }
  const int limit = spare_limit(demand.code, range, tight.registers_used());
  Placement banked(demand, range.file, range.first, limit);
  Placement& chosen = range.file == RegisterFile::general && !banked.pack(true) ? banked : tight;
  chosen.spread(limit);
  return chosen;
}

void rename(Statement& statement, const Node& node, const std::vector<int>& touched,
            const std::vector<int>& numbers) {
  Instruction& instruction = statement.instruction;
  size_t index = 0;
  for (const Access& access : node.accesses) {
    const int number = numbers[touched[index]];
    index += access.width;
    if (!access.first.is_named()) continue;
    const Register name = access.first;
    for (int offset = 0; offset < access.width; ++offset) {
      statement.bindings.push_back(
          {Register::named(name.file, name.variable, name.index + offset), number + offset});
    }
    const Register physical = Register::physical(name.file, number);
    if (access.operand == Access::guard) {
      instruction.guard.predicate = physical;
    } else {
      instruction.operands[access.operand].part(access.part) = physical;
    }
  }
  // Names that are left belong to an instruction that never runs.
  for (Operand& operand : instruction.operands) {
    for (auto* part : {&operand.base, &operand.uniform, &operand.descriptor}) {
      if (*part && (*part)->is_named()) *part = Register::physical((*part)->file, 0);
    }
  }
}

}  // namespace

void allocate_registers(Kernel& kernel, const Isa& isa) {
  if (kernel.variables.empty()) return;
  const Code code(kernel, isa);
  require_written(code);
  Demand demand{code, find_values(code)};
  demand.bundles = find_bundles(code, demand.liveness);
  demand.rivals = find_rivals(code, demand.liveness);

  std::vector<int> numbers(demand.liveness.values.size());
  for (const FileRange& range : file_ranges(kernel, code.chip)) {
    const Placement placement = place(demand, range);
    for (int value = 0; value < std::ssize(numbers); ++value) {
      if (demand.liveness.values[value].name.file != range.file) continue;
      numbers[value] = placement.number(value);
    }
  }
  for (int node = 0; node < code.size(); ++node) {
    rename(kernel.statements[code.nodes[node].statement], code.nodes[node],
           demand.liveness.touched[node], numbers);
  }
}

}  // namespace warpwright::sass
