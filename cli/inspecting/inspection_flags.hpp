// The options for the emulator's reports and profile.
#pragma once

#include "cli/options.hpp"
#include "emulator/reports/inspection.hpp"

namespace warpwright::cli {

struct InspectionFlags {
  static constexpr std::array names = {"keep-going", "max-reports", "suppress",
                                       "json",       "profile",     "page"};

  void add_to(Options& options);
  // After Options::parse. Throws Error for options that do not fit together, or that would
  // overwrite one of the command's other `files`.
  emulator::InspectionRequest checked(const Options& options,
                                      const std::vector<std::string>& files) const;

  emulator::InspectionRequest request;
};

}  // namespace warpwright::cli
