#include "asm/passes/check.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "asm/assemble.hpp"
#include "asm/cubin/fatbin.hpp"
#include "asm/passes/passes.hpp"
#include "asm/passes/report.hpp"
#include "asm/syntax/printer.hpp"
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

sass::Module load(const std::string& path) {
  const sass::Bytes bytes = read_bytes(path);
  if (std::ranges::find(bytes, 0) == bytes.end()) return sass::compile(read_text(path), path);
  const std::vector<sass::EmbeddedCubin> cubins = sass::list_cubins(bytes, path);
  return sass::decode_module(cubins.size() == 1 ? sass::unpack(cubins.front(), path)
                                                : sass::select_cubin(bytes, "sm_90a", path),
                             path);
}

void keep_kernel(sass::Module& module, const std::string& name, const std::string& path) {
  std::vector<std::string> names;
  names.reserve(module.kernels.size());
  for (const sass::Kernel& kernel : module.kernels) names.push_back(kernel.name);
  std::erase_if(module.kernels, [&](const sass::Kernel& kernel) { return kernel.name != name; });
  if (!module.kernels.empty()) return;
  throw Error(Failure::bad_input, fmt::format("{} has no kernel '{}'", path, name),
              {"it has: " + join(names, ", ")});
}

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
  sass::LaunchShape launch;
  bool list_conflicts = false;
  bool quiet = false;
  bool as_json = false;
  options.positional("IN", input, "SASS text, a cubin or a fatbin, for sm_90 or sm_90a");
  options.value("kernel", only, "NAME", "check this kernel only");
  options.value("threads", launch.threads, "N", "block size for occupancy (default: as declared)");
  options.value("shared", launch.dynamic_shared_bytes, "BYTES", "dynamic shared memory, likewise");
  options.flag("conflicts", list_conflicts, "list each instruction with a bank conflict");
  options.flag("quiet", quiet, "print hazards only");
  options.flag("json", as_json, "print the report as JSON");
  options.parse();
  require_within("threads", launch.threads, 1024);
  require_within("shared", launch.dynamic_shared_bytes, 227 * 1024);

  sass::Module module = load(input);
  if (!sass::is_modelled(module.target)) {
    throw Error(Failure::bad_input,
                fmt::format("{} is for {}, and nothing was checked", input, module.target),
                {"hazards, banks and occupancy are known for sm_90 and sm_90a only",
                 "for other targets, asm checks encodings and operands, and keeps control fields"});
  }
  if (!only.empty()) keep_kernel(module, only, input);

  Json kernels = Json::array();
  int64_t errors = 0;
  for (const sass::Kernel& kernel : module.kernels) {
    const Code code(kernel, sass::Isa::of(module.target));
    const std::vector<Finding> findings = find_hazards(code);
    errors += std::ranges::count_if(findings, &Finding::is_error);
    if (as_json) {
      kernels.push_back(to_json(code, findings, report_on(code, launch)));
      continue;
    }
    for (const Finding& finding : findings) print(finding);
    if (!quiet) print(code, report_on(code, launch), list_conflicts);
  }
  if (as_json) {
    const Json document{{"version", json_version},
                        {"target", module.target},
                        {"errors", errors},
                        {"kernels", kernels}};
    fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
  } else if (!quiet) {
    fmt::print("{} error{}\n", errors, errors == 1 ? "" : "s");
  }
  return errors == 0 ? 0 : static_cast<int>(Failure::check);
}

const Verb verb("check", "Find hazards and bank conflicts, and report resources",
                "warpwright check scale.sass\nwarpwright check kernels.cubin --threads 256 --json",
                check);

}  // namespace
}  // namespace warpwright::cli
