// Decides what becomes of each fault in a process, and keeps the journal that an Inspection reads.
#pragma once

#include <set>

#include "emulator/reports/counts.hpp"
#include "emulator/reports/suppressions.hpp"

namespace warpwright::emulator {

struct ReportPolicy {
  bool keep_going = false;
  int max_reports = 20;      // Distinct ones to print.
  std::string suppressions;  // These two are paths, or empty.
  std::string journal;
  bool profile = false;
};

struct Cluster;

// Faults of one kind between the same source lines make one report.
struct Sighting {
  std::string identity;
  Report report;
  const Suppression* suppression = nullptr;
  bool is_fatal = false;
  uint64_t times = 0;
};
struct Sightings : std::vector<Sighting> {};

// Faults stay with their cluster until the scheduler has them collected, in an order that does not
// depend on the host's threads.
class Reporter {
 public:
  explicit Reporter(ReportPolicy policy = {});  // Throws Error for a wrong suppression file.

  // Returns if the launch is to go on after the fault, and otherwise throws its report as an Error.
  void report(const Fault& fault, const Warp& warp, int lane, uint32_t offset) const;
  // For a fault that leaves the launch no way to go on.
  [[noreturn]] void stop(const Fault& fault, const Warp& warp, int lane, uint32_t offset) const;

  // Returns Counts for each instruction, or null unless there is a profile.
  Counts* begin_launch(const Kernel& kernel);
  // Prints the cluster's new reports. False if one of them has ended the launch.
  bool collect(Cluster& cluster);
  // Appends the launch's reports and counts to the journal.
  void end_launch(const Kernel& kernel);

 private:
  ReportPolicy policy_;
  std::vector<Suppression> suppressions_;
  std::set<std::string> printed_;  // Identities.
  Sightings of_launch_;
  std::vector<Counts> counts_;
};

}  // namespace warpwright::emulator
