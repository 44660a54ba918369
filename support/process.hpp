// Running other programs. Safe to use from several threads.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace warpwright {

struct ProcessResult {
  int status = 0;      // The exit code, or 128 plus the signal that ended it.
  std::string output;  // stdout
  std::string errors;  // stderr
};

// Runs command[0], looked up in $PATH, with no shell and no input, and waits for it. Throws
// Failure::missing if it cannot be started.
ProcessResult run_process(const std::vector<std::string>& command);

// The path of a program in $PATH, else in the bin folder of the CUDA Toolkit ($CUDA_HOME,
// $CUDA_PATH or /usr/local/cuda).
std::optional<std::string> find_program(const std::string& name);

}  // namespace warpwright
