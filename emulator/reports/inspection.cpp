#include "emulator/reports/inspection.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "emulator/reports/journal.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

namespace fs = std::filesystem;

// A run can take an hour, so a path that will fail is refused before it.
void require_writable(const std::string& path) {
  fs::path nearest = fs::absolute(path);
  const bool exists = fs::exists(nearest);
  while (!fs::exists(nearest)) nearest = nearest.parent_path();
  if (fs::is_directory(nearest) != exists && access(nearest.c_str(), W_OK) == 0) return;
  throw Error(
      Failure::bad_input,
      fmt::format("cannot write '{}': {}", path,
                  fs::is_directory(path) ? "it is a folder" : "that place is not writable"));
}

void summarize(const Outcome& outcome, const ReportPolicy& policy) {
  std::map<std::string, int> by_kind;
  for (const Outcome::Tally& report : outcome.reports) ++by_kind[report.kind];
  std::vector<std::string> parts;
  parts.reserve(by_kind.size());
  for (const auto& [kind, count] : by_kind) parts.push_back(fmt::format("{} {}", count, kind));
  const auto count = std::ssize(outcome.reports);
  fmt::print(stderr, "{} report{}: {}\n", count, count == 1 ? "" : "s", join(parts, ", "));
  if (count > policy.max_reports) {
    fmt::print(stderr, "note: --max-reports {} has left some unprinted; --json writes all\n",
               policy.max_reports);
  }
}

}  // namespace

Inspection::Inspection(InspectionRequest request) : request_(std::move(request)) {
  ReportPolicy& policy = request_.policy;
  if (!policy.suppressions.empty()) suppressions_ = read_suppressions(policy.suppressions);
  if (!request_.json.empty()) require_writable(request_.json);
  if (policy.profile) require_writable(request_.page);
  policy.journal = fs::absolute(folder_ / "journal");
  write_file(policy.journal, "");

  const auto set = [](const std::string& name, const std::string& value) {
    setenv(("WARPWRIGHT_EMULATOR_" + name).c_str(), value.c_str(), 1);
  };
  set("JOURNAL", policy.journal);
  set("PROFILE", policy.profile ? "1" : "0");
  set("KEEP_GOING", policy.keep_going ? "1" : "0");
  set("MAX_REPORTS", std::to_string(policy.max_reports));
  if (!policy.suppressions.empty()) set("SUPPRESSIONS", fs::absolute(policy.suppressions));
}

bool Inspection::finish() const {
  const ReportPolicy& policy = request_.policy;
  const Outcome outcome(policy.journal);
  std::fflush(stdout);
  if (policy.keep_going && !outcome.reports.empty()) summarize(outcome, policy);
  for (const Suppression& rule : suppressions_) {
    if (outcome.suppressed.contains(rule.number)) continue;
    fmt::print(stderr, "{}:{}: note: this suppressed nothing\n", policy.suppressions, rule.number);
  }
  if (!request_.json.empty()) write_file(request_.json, outcome.as_json());
  if (policy.profile && outcome.profile.empty()) {
    fmt::print(stderr, "note: no kernel was launched, so there is no profile\n");
  } else if (policy.profile) {
    fmt::print("\n{}\n", profile_table(outcome.profile));
    write_file(request_.page, profile_page(outcome.profile));
    fmt::print("wrote {}\n", request_.page);
  }
  return outcome.reports.empty();
}

}  // namespace warpwright::emulator
