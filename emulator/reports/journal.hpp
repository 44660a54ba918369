// The file through which emulated processes, however many and however they end, hand their reports
// and counts to the command that started them. Each line is a JSON object.
#pragma once

#include "emulator/reports/profile.hpp"
#include "emulator/reports/report.hpp"

namespace warpwright::emulator {

// `suppression` is a line of the suppression file, or 0. These throw Error.
void append_report(const std::string& journal, const std::string& identity, const Report& report,
                   uint64_t times, int suppression);
void append_launch(const std::string& journal, const std::string& kernel, const ProfileRows& rows);

// All of a journal, added up.
struct Outcome {
  struct Tally {
    std::string json;  // Of the first occurrence.
    std::string kind;
    uint64_t times = 0;
  };

  explicit Outcome(const std::string& journal);

  // What --json writes.
  std::string as_json() const;

  std::vector<Tally> reports;
  std::map<int, uint64_t> suppressed;  // How many times, by line of the suppression file.
  Profile profile;
};

}  // namespace warpwright::emulator
