#include "asm/passes/check.hpp"

#include <fmt/core.h>

#include <bit>
#include <map>
#include <utility>

#include "asm/passes/dependences.hpp"
#include "asm/passes/in_flight.hpp"
#include "asm/passes/reuse_cache.hpp"
#include "asm/syntax/printer.hpp"

namespace warpwright::sass {
namespace {

// A DMMA takes a bounded time, and ptxas sometimes lets this many instructions stand for a wait.
constexpr int dmma_lifetime = 128;

class Checker {
 public:
  explicit Checker(const Code& code) : code_(code) {}

  std::vector<Finding> run() {
    check_waits();
    check_arrivals();
    check_stalls();
    check_reuse();
    check_each_instruction();
    std::ranges::stable_sort(findings_, {}, &Finding::node);
    return std::move(findings_);
  }

 private:
  using Kind = Finding::Kind;

  void report(Kind kind, int node, std::string message, std::vector<std::string> notes) {
    findings_.push_back({kind, node, code_.locate(node), std::move(message), std::move(notes)});
  }

  // "'sum[3]' (R11)", or just "R11".
  std::string name(int node, Register reg) const {
    for (const Binding& binding : code_.statement(node).bindings) {
      if (binding.name.file != reg.file || binding.number != reg.index) continue;
      return fmt::format("'{}' ({})", to_string(binding.name, &code_.kernel), to_string(reg));
    }
    return to_string(reg);
  }

  // "the LDS at line 33", as seen from another node.
  std::string mention(int node, int from) const {
    const SourceLocation where = code_.locate(node);
    const bool same_file = where.line != 0 && where.file == code_.locate(from).file;
    const Place place = code_.statement(node).place;
    return fmt::format("the {} at {}", code_.instruction(node).opcode.text(),
                       place.file == Place::no_file ? fmt::format("{:#x}", place.column)
                       : same_file                  ? fmt::format("line {}", where.line)
                                                    : to_string(where));
  }

  static std::string advice_on(const Pending& pending, const Node& earlier) {
    if (earlier.kind.pipe == Pipe::warpgroup) {
      return "close its group with gsb0, and wait for that with WARPGROUP.DEPBAR";
    }
    if (pending.scoreboards == 0) {
      return fmt::format("give it a {} scoreboard and wait on that, or remove the pinned fields",
                         is_write(pending.event) ? "write" : "read");
    }
    return fmt::format("wait on scoreboard {}, or remove the pinned control field",
                       std::countr_zero(pending.scoreboards));
  }

  void check_waits() {
    const auto visit = [&](int node, InFlight& in_flight, bool settled) {
      wait_on(in_flight, code_.control(node).wait_mask);
      std::array<bool, 2> reported{};  // A warning must not hide an error.
      // Dropping the event keeps one mistake from being reported at each later use.
      std::erase_if(in_flight, [&](const Pending& pending) {
        const Pipe pipe = code_.nodes[node_of(pending.event)].kind.pipe;
        if (pipe == Pipe::tensor && pending.age >= dmma_lifetime) return true;
        const RegisterSet cells = clash(code_, pending, node);
        if (cells.none()) return false;
        if (settled && !std::exchange(reported[pending.passed_barrier], true))
          report_wait(pending, node, cells);
        return true;
      });
    };
    follow_events(code_, visit, Proofs::all);
  }

  void report_wait(const Pending& pending, int node, const RegisterSet& cells) {
    const Register reg = first_register(cells);
    const bool is_read = is_write(pending.event) && code_.nodes[node].reads[cell_of(reg)];
    const int earlier = node_of(pending.event);
    report(
        pending.passed_barrier ? Kind::unproven_wait : Kind::missing_wait, node,
        fmt::format("{} is {} before {} has {}", name(node, reg), is_read ? "read" : "overwritten",
                    mention(earlier, node), is_write(pending.event) ? "finished" : "read it"),
        {advice_on(pending, code_.nodes[earlier])});
  }

  // A warpgroup MMA sees what other instructions wrote to its registers only after an ARRIVE.
  void check_arrivals() {
    static const Symbol arrive("ARRIVE");
    std::vector<RegisterSet> at_entry(code_.blocks.size());
    std::map<int, RegisterSet> unannounced;
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t index = 0; index < code_.blocks.size(); ++index) {
        RegisterSet written = at_entry[index];
        for (int node = code_.blocks[index].begin; node < code_.blocks[index].end; ++node) {
          const Node& current = code_.nodes[node];
          if (current.kind.pipe != Pipe::warpgroup) {
            written |= current.writes;
          } else if (code_.instruction(node).has(arrive)) {
            written.reset();
          } else if (overlap(written, current.late_reads)) {
            unannounced[node] = written & current.late_reads;
          }
        }
        for (const int successor : code_.blocks[index].successors) {
          changed |= (written & ~at_entry[successor]).any();
          at_entry[successor] |= written;
        }
      }
    }
    for (const auto& [node, cells] : unannounced) {
      report(Kind::missing_wait, node,
             fmt::format("{} was written after the last WARPGROUP.ARRIVE",
                         name(node, first_register(cells))),
             {"put a WARPGROUP.ARRIVE between the write and this instruction"});
    }
  }

  void check_stalls() {
    const std::vector<int> cycles = cycles_after_each(code_);
    const int reach = reach_of(code_);
    for (int node = 0; node < code_.size(); ++node) {
      std::pair<int, int> worst;  // Cycles missing from the least distance, and from the safe one.
      Predecessor culprit;
      Requirement broken;
      look_back(code_, node, cycles, reach, [&](const Predecessor& earlier) {
        const Requirement requirement = requirement_between(code_, earlier, node);
        const std::pair missing(std::max(requirement.distance.least - earlier.cycles, 0),
                                requirement.distance.safe - earlier.cycles);
        if (missing > worst)
          std::tie(worst, culprit, broken) = std::tie(missing, earlier, requirement);
      });
      if (worst.second == 0) continue;
      const bool certain = worst.first > 0;
      report(certain ? Kind::short_stall : Kind::unproven_stall, node,
             fmt::format("{}, {} {}", describe(broken, culprit, node),
                         certain ? "which needs" : "and the least known to work is",
                         broken.distance.safe),
             {fmt::format("add {} to the stalls between them, or remove the pinned control field",
                          worst.second)});
    }
  }

  std::string describe(const Requirement& broken, const Predecessor& earlier, int node) const {
    const std::string gap =
        fmt::format("{} cycle{} after {}", earlier.cycles, earlier.cycles == 1 ? "" : "s",
                    mention(earlier.node, node));
    if (broken.reason == Requirement::Reason::scoreboard) {
      return fmt::format("this wait comes {} raises its scoreboard", gap);
    }
    if (broken.reason == Requirement::Reason::synchronization) {
      return fmt::format("this instruction issues {}", gap);
    }
    return fmt::format("{} is {} {} {} it", name(node, register_at(broken.cell)),
                       broken.hazard == Hazard::read_after_write ? "read" : "overwritten", gap,
                       broken.hazard == Hazard::write_after_read ? "reads" : "writes");
  }

  void check_reuse() {
    for (const Block& block : code_.blocks) {
      ReuseCache cache;
      for (int node = block.begin; node < block.end; ++node) {
        const ReuseCache::Fetch fetch = cache.run(code_, node);
        if (!fetch.stale) continue;
        report(Kind::stale_reuse, node,
               fmt::format("{} comes from the reuse cache, but was overwritten after {} kept it",
                           name(node, fetch.stale->reg), mention(fetch.stale->keeper, node)),
               {"remove that .reuse"});
      }
    }
  }

  void check_each_instruction() {
    static const Symbol reconfigure("USETMAXREG");
    int registers = code_.kernel.declared_registers;
    for (int node = 0; node < code_.size(); ++node) {
      const Instruction& instruction = code_.instruction(node);
      if (instruction.opcode != reconfigure) continue;
      registers = std::max(registers, static_cast<int>(instruction.operands.back().value));
    }
    if (registers == 0) registers = code_.kernel.max_registers;
    RegisterSet beyond;
    for (int number = std::max(registers - hidden_registers, 0);
         number < code_.chip.registers_per_thread; ++number) {
      beyond.set(number);
    }
    for (int node = 0; node < code_.size(); ++node) {
      if (code_.statement(node).kind == Statement::Kind::raw) {
        report(Kind::unchecked, node, "the registers of a raw word are not checked", {});
      }
      const RegisterSet excess = (code_.nodes[node].reads | code_.nodes[node].writes) & beyond;
      if (excess.none()) continue;
      report(Kind::resources, node,
             fmt::format("{} is beyond the kernel's {} registers, of which the last two are hidden",
                         to_string(first_register(excess)), registers),
             {"use a lower register, or declare more"});
      beyond &= ~excess;
    }
  }

  const Code& code_;
  std::vector<Finding> findings_;
};

}  // namespace

std::string_view to_string(Finding::Kind kind) {
  constexpr std::string_view names[] = {"missing_wait", "short_stall",    "stale_reuse",
                                        "resources",    "unproven_stall", "unproven_wait",
                                        "unchecked"};
  return names[static_cast<int>(kind)];
}

std::vector<Finding> find_hazards(const Code& code) { return Checker(code).run(); }

}  // namespace warpwright::sass
