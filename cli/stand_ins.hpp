// Runs a program with the libraries of stand_in/ in place of NVIDIA's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options.hpp"
#include "support/files.hpp"

namespace warpwright::cli {

class StandIns {
 public:
  // Adds the program with its arguments, and the emulator's options.
  void add_to(Options& options);

  // Each is for after parsing, and before run. The first two throw Error.
  void use_emulator();
  void use_gpu();
  void put_before_driver(const std::string& library);

  // The program's exit code, or 128 plus the signal that ended it. In place of 0, the code of the
  // first failure in any of its processes.
  int run() const;

  const std::vector<std::string>& command() const { return command_; }
  const TemporaryFolder& folder() const { return folder_; }

 private:
  void link(const std::string& name, const std::string& target) const;

  std::vector<std::string> command_;
  std::string chip_;
  bool allow_errors_ = false;
  std::optional<uint64_t> seed_;
  std::optional<int> sm_count_, threads_;
  TemporaryFolder folder_;  // Has the libraries under the names that programs ask for.
};

}  // namespace warpwright::cli
