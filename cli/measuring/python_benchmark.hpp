// A verb that reads its flags and hands over to the Python package, where the peer is.
#pragma once

#include <string>
#include <vector>

#include "cli/options.hpp"

namespace warpwright::cli {

class PythonBenchmark {
 public:
  // Adds --device, --tuning, --csv and --json.
  PythonBenchmark(Options& options, const char* csv_help);
  PythonBenchmark(const PythonBenchmark&) = delete;
  PythonBenchmark& operator=(const PythonBenchmark&) = delete;

  void pass(const std::string& name, const std::string& value);
  // This process becomes Python, and calls the module's main() with a word name=value for each.
  [[noreturn]] void run(const char* module);

 private:
  std::string device_, csv_;
  std::vector<std::string> tuning_, words_;
  bool json_ = false;
};

}  // namespace warpwright::cli
