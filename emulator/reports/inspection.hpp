// The command's side of a run on the emulator: what is asked of it, and what is told afterwards.
#pragma once

#include "emulator/reports/reporter.hpp"
#include "support/files.hpp"

namespace warpwright::emulator {

struct InspectionRequest {
  ReportPolicy policy;  // Without a journal.
  std::string json;     // A path, or empty.
  std::string page = "profile.html";
};

class Inspection {
 public:
  // Puts the policy in the environment, where the emulator of this process or of any child finds
  // it. Throws Error for a file that is wrong, or could not be written after the run.
  explicit Inspection(InspectionRequest request);

  // Prints the summary and the profile, and writes the files. False if there were reports.
  bool finish() const;

 private:
  InspectionRequest request_;
  std::vector<Suppression> suppressions_;
  TemporaryFolder folder_;
};

}  // namespace warpwright::emulator
