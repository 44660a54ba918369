// Prints a chip's timing table: the least distances that ptxas keeps in the given cubins. An
// earlier table among the inputs stands for the cubins that it came from. docs/scheduling.md has
// the command.
#include <fmt/core.h>

#include <cstdio>
#include <map>
#include <unordered_map>

#include "asm/assemble.hpp"
#include "asm/passes/dependences.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

struct Least {
  int cycles = Timing::horizon;
  int64_t count = 0;

  void add(int seen, int64_t times) {
    if (seen < cycles) *this = {seen, 0};
    if (seen == cycles) count += times;
  }
};

class Survey {
 public:
  void add(const Code& code) {
    const std::vector<int> cycles = cycles_after_each(code);
    const int reach = reach_of(code);
    for (int node = 0; node < code.size(); ++node) {
      if (synchronizes(code, node) && code.control(node).stall != 0) {
        lines_["stall " + name(code, node)].add(cycles[node], 1);
      }
      look_back(code, node, cycles, reach,
                [&](const Predecessor& earlier) { measure(code, earlier, node); });
    }
  }

  void add_table(std::string_view table) {
    for (const std::string& line : split(table, '\n')) {
      if (line.empty() || line.front() == '#') continue;
      std::vector<std::string> words = split(line, ' ');
      const Least least{std::stoi(words.at(words.size() - 2)), std::stoll(words.back())};
      words.resize(words.size() - 2);
      lines_[join(words, " ")].add(least.cycles, least.count);
    }
  }

  void print() const {
    fmt::print(
        "# The least distances, in cycles, in ptxas's code for this chip. Written by "
        "derive_timing.\n"
        "# The last number of a line says how often that distance was seen to hold code back.\n"
        "#   raw|waw|war FILE FIRST SECOND CYCLES COUNT   two accesses of one register\n"
        "#   stall NAME CYCLES COUNT                      until the next instruction\n"
        "#   settle NAME CYCLES COUNT                     until the next of variable latency\n");
    std::map<std::string, Least> lines = lines_;
    for (const auto& [key, entry] : pairings_) {
      lines[to_string(entry.first)].add(entry.second.cycles, entry.second.count);
    }
    for (const auto& [line, least] : lines) {
      fmt::print("{} {} {}\n", line, least.cycles, least.count);
    }
  }

 private:
  static std::string name(const Code& code, int node) {
    return std::string(issue_name(code.instruction(node)).text());
  }

  // A distance counts as evidence if nothing shorter exists, or ptxas idled to reach it.
  static bool is_tight(const Code& code, const Predecessor& earlier, int node) {
    constexpr int shortest_idling = 3;  // A stall of 2 only spaces the instructions of one pipe.
    if (earlier.cycles <= 2) return true;
    // The spacing of warpgroup MMAs varies from kernel to kernel: it is a choice, not a need.
    if (code.nodes[earlier.node].kind.pipe == Pipe::warpgroup) return false;
    if (node == 0) return false;
    const Instruction& previous = code.instruction(node - 1);
    const bool is_filler = never_runs(previous.guard) || previous.opcode.text() == "NOP";
    if (previous.control.stall < shortest_idling && !is_filler) return false;
    return earlier.node == node - 1 || code.nodes[earlier.node].kind.pipe == Pipe::tensor ||
           code.nodes[node].kind.pipe == Pipe::warpgroup;
  }

  void measure(const Code& code, const Predecessor& earlier, int node) {
    const Node& first = code.nodes[earlier.node];
    const bool tight = is_tight(code, earlier, node);
    if (synchronizes(code, earlier.node) && code.nodes[node].kind.variable_latency &&
        earlier.cycles < 16) {
      lines_["settle " + name(code, earlier.node)].add(earlier.cycles, tight);
    }
    if (are_exclusive(code, earlier, node)) return;
    if (was_awaited(code, earlier)) return;
    for_each_pairing(first, code.nodes[node], [&](const Pairing& pairing, int cell) {
      if (earlier.touched[cell]) return;
      // Where a read follows from the same pair, that is what ptxas waited for.
      const bool explained = pairing.hazard != Hazard::read_after_write && earlier.cycles > 1 &&
                             overlap(first.writes, code.nodes[node].reads);
      auto& entry = pairings_.try_emplace(pairing.key(), pairing, Least()).first->second;
      entry.second.add(earlier.cycles, tight && !explained);
    });
  }

  std::unordered_map<uint64_t, std::pair<Pairing, Least>> pairings_;
  std::map<std::string, Least> lines_;
};

}  // namespace
}  // namespace warpwright::sass

int main(int count, char** arguments) try {
  using namespace warpwright;
  if (count < 2)
    throw Error(Failure::bad_input, "usage: derive_timing CUBIN|TABLE... > sm_90.timing");
  sass::Survey survey;
  for (int index = 1; index < count; ++index) {
    if (std::string_view(arguments[index]).ends_with(".timing")) {
      survey.add_table(read_text(arguments[index]));
      continue;
    }
    const sass::Module module = sass::decode_module(read_bytes(arguments[index]), arguments[index]);
    for (const sass::Kernel& kernel : module.kernels) {
      survey.add(sass::Code(kernel, sass::Isa::of(module.target)));
    }
  }
  survey.print();
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
