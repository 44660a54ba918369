// Keeps what a tuning run learns: the winners in one tuning file, and all times in another.
#pragma once

#include <string>

#include "harness/bench/contest.hpp"
#include "lib/tuning/tuning_file.hpp"

namespace warpwright::harness {

// Empty if there is no such file. Throws Error if there is one that cannot be used.
runtime::TuningFile read_tuning_if_present(const std::string& path);

class Ledger {
 public:
  // `timings_path` may be empty.
  Ledger(const Library& library, std::string winners_path, std::string timings_path);

  // Whether an earlier run left a winner that is still in the library, unchanged.
  bool has(const Problem& problem) const;
  void add(const Result& result);
  // Merges what was added into the files, which other tuners may be writing too.
  void save();

 private:
  const Library& library_;
  std::string winners_path_;
  std::string timings_path_;
  runtime::GpuKey gpu_;
  runtime::GpuTuning earlier_;
  runtime::GpuTuning unsaved_;
};

}  // namespace warpwright::harness
