#include "cli/measuring/python_benchmark.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "cli/measuring/flags.hpp"
#include "cli/outputs.hpp"
#include "support/error.hpp"

namespace warpwright::cli {
namespace {

namespace fs = std::filesystem;

// The package lies in a build folder, or is the prefix itself in a wheel, or is Python's to find.
constexpr const char* run_package = R"(
import importlib, pathlib, sys
prefix, name = pathlib.Path(sys.argv[1]), sys.argv[2]
sys.path[0] = str(prefix.parent if (prefix / "__init__.py").exists() else prefix / "python")
try:
    module = importlib.import_module(name)
except ImportError as error:
    print(f"error: {sys.executable} cannot import the warpwright package: {error}", file=sys.stderr)
    print("note: install it with pip, or set WARPWRIGHT_PEER_PYTHON", file=sys.stderr)
    sys.exit(3)
sys.exit(module.main(sys.argv[3:]))
)";

std::string find_python(const fs::path& prefix) {
  for (const char* variable : {"WARPWRIGHT_PEER_PYTHON", "WARPWRIGHT_PYTHON"}) {
    const char* const chosen = std::getenv(variable);
    if (chosen != nullptr && *chosen != '\0') return chosen;
  }
  const fs::path own = prefix / "venv/bin/python3";
  return fs::exists(own) ? own.string() : "python3";
}

}  // namespace

PythonBenchmark::PythonBenchmark(Options& options, const char* csv_help) {
  options.value("device", device_, "DEVICE", "by default WARPWRIGHT_DEVICE, else the GPU")
      .one_of({"gpu", "emulator"});
  options.value("tuning", tuning_, "FILE", "a file from 'warpwright tune'; may be repeated");
  options.value("csv", csv_, "FILE", csv_help);
  options.flag("json", json_, "print the results as JSON");
}

void PythonBenchmark::pass(const std::string& name, const std::string& value) {
  words_.push_back(name + "=" + value);
}

void PythonBenchmark::run(const char* module) {
  check_writable(csv_);
  pass("csv", csv_);
  for (const std::string& file : tuning_) {
    require_other_file(csv_, file);
    pass("tuning", file);
  }
  if (json_) pass("json", "1");
  if (!device_.empty()) setenv("WARPWRIGHT_DEVICE", device_.c_str(), 1);

  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  words_.insert(words_.begin(), {find_python(prefix), "-c", run_package, prefix, module});
  std::vector<char*> pointers(words_.size() + 1);
  for (size_t index = 0; index < words_.size(); ++index) pointers[index] = words_[index].data();
  execvp(pointers[0], pointers.data());
  throw Error(Failure::missing, fmt::format("cannot run '{}': {}", words_[0], std::strerror(errno)),
              {"set WARPWRIGHT_PEER_PYTHON to a Python that has the warpwright package"});
}

}  // namespace warpwright::cli
