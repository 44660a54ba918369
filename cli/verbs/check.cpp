#include "asm/passes/check.hpp"

#include <fmt/core.h>

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "asm/assemble.hpp"
#include "asm/cubin/cubin.hpp"
#include "asm/cubin/fatbin.hpp"
#include "asm/passes/passes.hpp"
#include "asm/passes/report.hpp"
#include "asm/syntax/printer.hpp"
#include "cli/inspecting/kernel_names.hpp"
#include "cli/verb.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

using Json = nlohmann::ordered_json;
using sass::Code;
using sass::Finding;
using sass::LoopReport;
using sass::Report;

constexpr int json_version = 1;

// The kernels of a file that are asked for and can be checked, and what was passed over.
class Subjects {
 public:
  struct Part {
    size_t index;  // As disasm --list numbers the cubins.
    sass::Module module;
  };

  Subjects(std::string path, std::string only, const sass::Chip* chip)
      : path_(std::move(path)), only_(std::move(only)), chip_(chip) {}

  // Decodes one cubin at a time, since a library may hold thousands. Throws if there is no kernel.
  void for_each(const std::function<void(const Part&)>& visit) {
    const sass::Bytes bytes = read_bytes(path_);
    if (std::ranges::find(bytes, 0) == bytes.end()) {
      sass::Module module = sass::compile(read_text(path_), path_);
      if (accepts(module.target) && wants_any(module.kernels)) visit(keep(0, std::move(module)));
    } else {
      const std::vector<sass::EmbeddedCubin> cubins = sass::list_cubins(bytes, path_);
      for (size_t index = 0; index < cubins.size(); ++index) {
        if (!accepts(cubins[index].target)) continue;
        const std::string name = sass::name_of_cubin(path_, index, cubins.size());
        const sass::Bytes cubin = sass::unpack(cubins[index], name);
        if (!wants_any(sass::read_cubin(cubin, name).kernels)) continue;
        visit(keep(index, sass::decode_module(cubin, name)));
      }
    }
    if (!has_visited_) refuse();
  }

  // How many cubins each target has whose hazards are not known.
  const std::map<std::string, int>& left_out() const { return left_out_; }

 private:
  bool accepts(const std::string& target) {
    if (chip_ != nullptr && sass::Chip::find(target) != chip_) return false;
    if (sass::is_modelled(target)) return true;
    ++left_out_[target];
    return false;
  }

  bool wants(const std::string& name) const { return only_.empty() || answers_to(name, only_); }

  bool wants_any(const auto& kernels) {
    for (const auto& kernel : kernels) names_.insert(kernel.name);
    return std::ranges::any_of(kernels, [&](const auto& kernel) { return wants(kernel.name); });
  }

  Part keep(size_t index, sass::Module module) {
    std::erase_if(module.kernels, [&](const sass::Kernel& kernel) { return !wants(kernel.name); });
    has_visited_ = true;
    return {index, std::move(module)};
  }

  [[noreturn]] void refuse() const {
    if (!names_.empty()) {
      throw Error(Failure::bad_input, fmt::format("{} has no kernel '{}'", path_, only_),
                  {"it has: " + join({names_.begin(), names_.end()}, ", ")});
    }
    if (chip_ != nullptr) {
      throw Error(
          Failure::bad_input,
          fmt::format("{} has no kernel for {}, and nothing was checked", path_, chip_->name),
          {"'warpwright disasm --list' shows what it has"});
    }
    if (left_out_.empty()) {
      throw Error(Failure::bad_input,
                  fmt::format("{} holds no kernel's machine code, and nothing was checked", path_),
                  {"PTX is not machine code; compile with -arch for a GPU, such as sm_90"});
    }
    std::vector<std::string> chips;
    for (const sass::Chip& chip : sass::Chip::all()) chips.emplace_back(chip.name);
    const auto targets = std::views::keys(left_out_);
    throw Error(Failure::bad_input,
                fmt::format("{} is for {}, and nothing was checked", path_,
                            join({targets.begin(), targets.end()}, ", ")),
                {"hazards, banks and occupancy are known for " + join(chips, ", ")});
  }

  std::string path_;
  std::string only_;
  const sass::Chip* chip_;  // Null for all.
  std::set<std::string> names_;
  std::map<std::string, int> left_out_;
  bool has_visited_ = false;
};

void print(const Finding& finding) {
  fmt::print("{}: {}: {}\n", to_string(finding.where), finding.is_error() ? "error" : "warning",
             finding.message);
  for (const std::string& note : finding.notes) fmt::print("note: {}\n", note);
}

void print(const Code& code, const Report& report, bool list_conflicts) {
  fmt::print("{}: {} instructions, {} registers, {} uniform registers, {} bytes of shared memory\n",
             code.kernel.name, report.instructions, report.registers, report.uniform_registers,
             report.shared_bytes);
  const std::string blocks =
      report.threads == 0 ? ""
                          : fmt::format(" ({} x {} threads)", report.blocks_per_sm, report.threads);
  fmt::print("  occupancy: {} warps an SM{}, limited by {}\n", report.warps_per_sm, blocks,
             report.limited_by);
  fmt::print("  bank conflicts: {}\n", report.bank_conflicts.size());
  for (const int node : list_conflicts ? report.bank_conflicts : std::vector<int>()) {
    fmt::print("    {}: {}\n", to_string(code.locate(node)),
               to_string(code.instruction(node), &code.kernel));
  }
  for (const LoopReport& loop : report.loops) {
    fmt::print(
        "  loop at {}, depth {}: {} instructions, {} issue cycles, {} stall cycles, "
        "{} bank conflicts, {} reused operands, {} waits ({} early)\n",
        to_string(loop.where), loop.depth, loop.instructions, loop.issue_cycles, loop.stall_cycles,
        loop.bank_conflicts, loop.reused_operands, loop.waits, loop.early_waits);
  }
}

Json to_json(const Code& code, const std::vector<Finding>& findings, const Report& report) {
  Json result{{"name", code.kernel.name},
              {"instructions", report.instructions},
              {"registers", report.registers},
              {"uniform_registers", report.uniform_registers},
              {"shared_bytes", report.shared_bytes},
              {"threads", report.threads},
              {"blocks_per_sm", report.blocks_per_sm},
              {"warps_per_sm", report.warps_per_sm},
              {"limited_by", report.limited_by},
              {"findings", Json::array()},
              {"bank_conflicts", Json::array()},
              {"loops", Json::array()}};
  for (const Finding& finding : findings) {
    result["findings"].push_back({{"severity", finding.is_error() ? "error" : "warning"},
                                  {"kind", to_string(finding.kind)},
                                  {"where", to_string(finding.where)},
                                  {"message", finding.message},
                                  {"notes", finding.notes}});
  }
  for (const int node : report.bank_conflicts) {
    result["bank_conflicts"].push_back(to_string(code.locate(node)));
  }
  for (const LoopReport& loop : report.loops) {
    result["loops"].push_back({{"where", to_string(loop.where)},
                               {"depth", loop.depth},
                               {"instructions", loop.instructions},
                               {"issue_cycles", loop.issue_cycles},
                               {"stall_cycles", loop.stall_cycles},
                               {"bank_conflicts", loop.bank_conflicts},
                               {"reused_operands", loop.reused_operands},
                               {"waits", loop.waits},
                               {"early_waits", loop.early_waits}});
  }
  return result;
}

void require_within(const char* option, int value, int most) {
  if (value >= 0 && value <= most) return;
  throw Error(Failure::bad_input,
              fmt::format("--{} is {}, but must be from 0 to {}", option, value, most));
}

int check(Options& options) {
  std::string input;
  std::string only;
  std::string architecture;
  sass::LaunchShape launch;
  bool list_conflicts = false;
  bool quiet = false;
  bool as_json = false;
  options.positional("IN", input,
                     "SASS text, a cubin, a fatbin, or a host object, library or program");
  options.value("kernel", only, "NAME", "check only the kernels with this symbol or C++ name");
  options.value("arch", architecture, "TARGET", "check only the cubins for this chip");
  options.value("threads", launch.threads, "N", "block size for occupancy (default: as declared)");
  options.value("shared", launch.dynamic_shared_bytes, "BYTES", "dynamic shared memory, likewise");
  options.flag("conflicts", list_conflicts, "list each instruction with a bank conflict");
  options.flag("quiet", quiet, "print hazards only");
  options.flag("json", as_json, "print the report as JSON");
  options.parse();
  const auto most = [](auto limit) {
    return std::ranges::max(sass::Chip::all(), {}, limit).*limit;
  };
  require_within("threads", launch.threads, most(&sass::Chip::threads_per_block));
  require_within("shared", launch.dynamic_shared_bytes, most(&sass::Chip::shared_bytes_per_block));

  Subjects subjects(input, only, architecture.empty() ? nullptr : &sass::Chip::of(architecture));
  std::string first_target;
  Json kernels = Json::array();
  int64_t errors = 0;
  subjects.for_each([&](const Subjects::Part& part) {
    const std::string& target = part.module.target;
    if (first_target.empty()) first_target = target;
    for (const sass::Kernel& kernel : part.module.kernels) {
      const Code code(kernel, sass::Isa::of(target));
      const std::vector<Finding> findings = find_hazards(code);
      errors += std::ranges::count_if(findings, &Finding::is_error);
      if (as_json) {
        kernels.push_back(to_json(code, findings, report_on(code, launch)));
        kernels.back().update({{"cubin", part.index}, {"target", target}});
        continue;
      }
      for (const Finding& finding : findings) print(finding);
      if (!quiet) print(code, report_on(code, launch), list_conflicts);
    }
  });
  if (as_json) {
    const Json document{{"version", json_version},
                        {"target", first_target},
                        {"errors", errors},
                        {"kernels", kernels},
                        {"unchecked_cubins", subjects.left_out()}};
    fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
  } else {
    for (const auto& [target, count] : subjects.left_out()) {
      fmt::print("not checked: {} cubin{} for {}\n", count, count == 1 ? "" : "s", target);
    }
    if (!quiet) fmt::print("{} error{}\n", errors, errors == 1 ? "" : "s");
  }
  return errors == 0 ? 0 : static_cast<int>(Failure::check);
}

const Verb verb("check", "Find hazards and bank conflicts, and report resources",
                "warpwright check scale.sass\nwarpwright check kernels.cubin --threads 256 --json",
                check);

}  // namespace
}  // namespace warpwright::cli
