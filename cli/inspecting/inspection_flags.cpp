#include "cli/inspecting/inspection_flags.hpp"

#include <algorithm>
#include <filesystem>

#include "emulator/driver/environment.hpp"

namespace warpwright::cli {
namespace {

// An output must not replace the program, a file that it is given, or the other output.
void require_own_files(const emulator::InspectionRequest& request, std::vector<std::string> taken) {
  const auto resolved = [](const std::string& path) {
    std::error_code not_a_path;
    return std::filesystem::weakly_canonical(std::filesystem::current_path() / path, not_a_path);
  };
  if (!request.policy.suppressions.empty()) taken.push_back(request.policy.suppressions);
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

}  // namespace

void InspectionFlags::add_to(Options& options) {
  emulator::ReportPolicy& policy = request.policy;
  options.flag("keep-going", policy.keep_going, "go on after a report, and fail at the end");
  options.value("max-reports", policy.max_reports, "N",
                "go on likewise, and print at most N distinct reports (default: 20)");
  options.value("suppress", policy.suppressions, "FILE",
                "pass over the reports that FILE lists, with lines such as 'race scan.cu:12'");
  options.value("json", request.json, "FILE", "write the reports and the profile as JSON");
  options.flag("profile", policy.profile,
               "count instructions, divergence, bank conflicts and sectors for each source line");
  options.value("page", request.page, "FILE",
                "profile, and write the page here (default: profile.html)");
}

emulator::InspectionRequest InspectionFlags::checked(const Options& options,
                                                     const std::vector<std::string>& files) const {
  emulator::InspectionRequest result = request;
  emulator::ReportPolicy& policy = result.policy;
  if (policy.max_reports < 0) throw Error(Failure::bad_input, "--max-reports cannot be negative");
  const emulator::ReportPolicy preset = emulator::policy_from_environment();
  policy.keep_going |= preset.keep_going || options.given("max-reports");
  policy.profile |= options.given("page");
  if (!options.given("max-reports")) policy.max_reports = preset.max_reports;
  if (!options.given("suppress")) policy.suppressions = preset.suppressions;
  require_own_files(result, files);
  return result;
}

}  // namespace warpwright::cli
