// warpwright bench network: reads the flags, and hands over to the Python package, where the peer
// is.
#include "cli/measuring/python_benchmark.hpp"
#include "cli/verb.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

int bench_network(Options& options) {
  std::vector<std::string> networks, dtypes, layouts;
  std::optional<int> batch;
  int repeats = 10;
  bool peer = false, totals = false;
  options.value("network", networks, "NAME[,NAME]",
                "alexnet, overfeat, vgg-a, vgg-e, googlenet1, googlenet2; by default all");
  options.value("dtype", dtypes, "TYPE[,TYPE]", "f16, f32; by default both");
  options.value("layout", layouts, "LAYOUT[,LAYOUT]",
                "ours: channels_last, channels_first, batch_last; by default all");
  options.value("batch", batch, "IMAGES", "by default 128, or 64 for VGG");
  options.value("repeats", repeats, "COUNT", "samples for each median (default: 10)");
  options.flag("peer", peer, "check against eager PyTorch with cuDNN, and time it");
  options.flag("totals", totals, "leave out the layers");
  PythonBenchmark benchmark(options, "write a row for each total, and each pass of each layer");
  options.parse();
  if (batch.value_or(1) < 1 || repeats < 1) {
    throw Error(Failure::bad_input, "--batch and --repeats must be at least 1");
  }

  benchmark.pass("network", join(networks, ","));
  benchmark.pass("dtype", join(dtypes, ","));
  benchmark.pass("layout", join(layouts, ","));
  benchmark.pass("batch", std::to_string(batch.value_or(0)));
  benchmark.pass("repeats", std::to_string(repeats));
  if (peer) benchmark.pass("peer", "1");
  if (totals) benchmark.pass("totals", "1");
  benchmark.run("warpwright._benchmark.command");
}

const Verb verb("bench network", "Time a training step of six networks, beside PyTorch",
                "warpwright bench network --peer --csv network.csv\n"
                "warpwright bench network --network vgg-a --dtype f16 --layout batch_last",
                bench_network);

}  // namespace
}  // namespace warpwright::cli
