#include <algorithm>
#include <filesystem>

#include "cli/inspecting/inspection_flags.hpp"
#include "cli/stand_ins.hpp"
#include "cli/verb.hpp"
#include "support/error.hpp"

namespace warpwright::cli {
namespace {

// An output must not replace the program, a file that it is given, or the other output.
void require_own_files(const emulator::InspectionRequest& request, std::vector<std::string> taken) {
  const auto resolved = [](const std::string& path) {
    std::error_code not_a_path;
    return std::filesystem::weakly_canonical(std::filesystem::current_path() / path, not_a_path);
  };
  taken.push_back(request.policy.suppressions);
  for (const std::string& output : {request.json, request.policy.profile ? request.page : ""}) {
    if (output.empty() || std::filesystem::is_other(output)) continue;
    if (std::ranges::count(taken, resolved(output), resolved) != 0) {
      throw Error(Failure::bad_input,
                  "'" + output + "' would be overwritten, and the command has another use for it",
                  {"give --json and --page files of their own"});
    }
    taken.push_back(output);
  }
}

int emulate(Options& options) {
  StandIns program;
  InspectionFlags flags;
  program.add_to(options);
  flags.add_to(options);
  options.parse();
  const emulator::InspectionRequest request = flags.checked(options);
  require_own_files(request, program.command());
  const emulator::Inspection inspection(request);
  program.use_emulator();
  const int code = program.run();
  const bool clean = inspection.finish();
  return code == 0 && !clean ? static_cast<int>(Failure::check) : code;
}

const Verb verb("emulate", "Run a CUDA program with no GPU",
                "warpwright emulate -- ./app --size 100", emulate);

}  // namespace
}  // namespace warpwright::cli
