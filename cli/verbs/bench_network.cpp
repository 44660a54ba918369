// warpwright bench network: reads the flags, and hands over to the Python package, where the peer
// is.
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "cli/measuring/flags.hpp"
#include "cli/outputs.hpp"
#include "cli/verb.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

namespace fs = std::filesystem;

// The package lies in a build folder, or is the prefix itself in a wheel, or is Python's to find.
constexpr const char* run_package = R"(
import pathlib, sys
prefix = pathlib.Path(sys.argv.pop(1))
sys.path[0] = str(prefix.parent if (prefix / "__init__.py").exists() else prefix / "python")
try:
    from warpwright._benchmark.command import main
except ImportError as error:
    print(f"error: {sys.executable} cannot import the warpwright package: {error}", file=sys.stderr)
    print("note: install it with pip, or set WARPWRIGHT_PEER_PYTHON", file=sys.stderr)
    sys.exit(3)
sys.exit(main(sys.argv[1:]))
)";

std::string find_python(const fs::path& prefix) {
  for (const char* variable : {"WARPWRIGHT_PEER_PYTHON", "WARPWRIGHT_PYTHON"}) {
    const char* const chosen = std::getenv(variable);
    if (chosen != nullptr && *chosen != '\0') return chosen;
  }
  const fs::path own = prefix / "venv/bin/python3";
  return fs::exists(own) ? own.string() : "python3";
}

int bench_network(Options& options) {
  std::vector<std::string> networks, dtypes, layouts, tuning;
  std::string device, csv;
  std::optional<int> batch;
  int repeats = 10;
  bool peer = false, totals = false, json = false;
  options.value("network", networks, "NAME[,NAME]",
                "alexnet, overfeat, vgg-a, vgg-e, googlenet1, googlenet2; by default all");
  options.value("dtype", dtypes, "TYPE[,TYPE]", "f16, f32; by default both");
  options.value("layout", layouts, "LAYOUT[,LAYOUT]",
                "ours: channels_last, channels_first, batch_last; by default all");
  options.value("batch", batch, "IMAGES", "by default 128, or 64 for VGG");
  options.value("repeats", repeats, "COUNT", "samples for each median (default: 10)");
  options.value("device", device, "DEVICE", "by default WARPWRIGHT_DEVICE, else the GPU")
      .one_of({"gpu", "emulator"});
  options.value("tuning", tuning, "FILE", "a file from 'warpwright tune'; may be repeated");
  options.flag("peer", peer, "check against eager PyTorch with cuDNN, and time it");
  options.flag("totals", totals, "leave out the layers");
  options.value("csv", csv, "FILE", "write a row for each total, and each pass of each layer");
  options.flag("json", json, "print the results as JSON");
  options.parse();
  if (batch.value_or(1) < 1 || repeats < 1) {
    throw Error(Failure::bad_input, "--batch and --repeats must be at least 1");
  }
  check_writable(csv);
  for (const std::string& file : tuning) require_other_file(csv, file);
  if (!device.empty()) setenv("WARPWRIGHT_DEVICE", device.c_str(), 1);

  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  std::vector<std::string> words = {find_python(prefix), "-c", run_package, prefix};
  const auto pass = [&](const char* name, const auto& value) {
    words.push_back(fmt::format("{}={}", name, value));
  };
  pass("network", join(networks, ","));
  pass("dtype", join(dtypes, ","));
  pass("layout", join(layouts, ","));
  pass("batch", batch.value_or(0));
  pass("repeats", repeats);
  pass("csv", csv);
  for (const std::string& file : tuning) pass("tuning", file);
  for (const auto& [name, is_set] : {std::pair{"peer", peer}, {"totals", totals}, {"json", json}}) {
    if (is_set) pass(name, 1);
  }
  std::vector<char*> pointers(words.size() + 1);
  for (size_t index = 0; index < words.size(); ++index) pointers[index] = words[index].data();
  execvp(pointers[0], pointers.data());
  throw Error(Failure::missing, fmt::format("cannot run '{}': {}", words[0], std::strerror(errno)),
              {"set WARPWRIGHT_PEER_PYTHON to a Python that has the warpwright package"});
}

const Verb verb("bench network", "Time a training step of six networks, beside PyTorch",
                "warpwright bench network --peer --csv network.csv\n"
                "warpwright bench network --network vgg-a --dtype f16 --layout batch_last",
                bench_network);

}  // namespace
}  // namespace warpwright::cli
