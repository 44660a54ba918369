// warpwright bench fusion: times expressions on matrices, beside torch.compile.
#include <fmt/core.h>

#include "cli/measuring/flags.hpp"
#include "cli/outputs.hpp"
#include "cli/verb.hpp"
#include "harness/fusion/measurement.hpp"
#include "harness/records.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace warpwright::cli {
namespace {

using harness::FusionResult;

struct Flags {
  void add_to(Options& options) {
    options.value("shapes", files, "FILE",
                  "a CSV file with the columns expression, rows and columns; may be repeated");
    options.value("expression", expressions, "NAME",
                  "for one shape: elementwise, softmax, normalize, sum_axis0, sum_axis1, argmax, "
                  "transpose or copy; may be repeated; by default all");
    options.value("rows,m", rows, "COUNT", "its rows");
    options.value("columns,n", columns, "COUNT", "its columns");
    options.value("dtype", dtype, "TYPE", "by default f16").one_of({"f16", "bf16", "f32"});
    options.value("device", rig.device, "DEVICE", "by default WARPWRIGHT_DEVICE, else the GPU")
        .one_of({"gpu", "emulator"});
    options.flag("peer", peer, "also time torch.compile");
    options.value("csv", csv, "FILE", "write a row for each shape");
    options.flag("json", json, "print the results as JSON");
  }

  std::vector<harness::FusionShape> shapes() {
    if (files.empty() ? !(rows && columns) : rows || columns || !expressions.empty()) {
      throw Error(Failure::bad_input, "give either --shapes FILE, or --rows and --columns");
    }
    std::vector<harness::FusionShape> all;
    for (const std::string& file : files) {
      for (const auto& shape : harness::read_fusion_shapes(file, dtype)) all.push_back(shape);
    }
    if (files.empty() && expressions.empty()) {
      for (const auto& workload : harness::workloads()) expressions.push_back(workload.name);
    }
    for (const std::string& name : expressions) {
      all.push_back(harness::make_fusion_shape(name, *rows, *columns, dtype));
    }
    if (all.empty()) throw Error(Failure::bad_input, "the shape files have no rows");
    return all;
  }

  std::vector<std::string> files, expressions;
  std::optional<int64_t> rows, columns;
  std::string dtype = "f16", csv;
  harness::RigOptions rig;
  bool peer = false, json = false;
};

harness::Record record_of(const FusionResult& result) {
  const auto& [workload, rows, columns, dtype] = result.shape;
  return {{"expression", workload->name},
          {"rows", rows},
          {"columns", columns},
          {"dtype", dtype},
          {"variant", workload->text},
          {"ours_us", result.ours_us},
          {"peer_us", result.peer_us},
          {"floor_us", result.floor_us},
          {"first_call_ms", result.first_call_ms}};
}

harness::Records records_of(const std::vector<FusionResult>& results) {
  harness::Records records;
  for (const FusionResult& result : results) records.push_back(record_of(result));
  return records;
}

void print_heading(bool with_peer) {
  fmt::print("{:<12}{:>20}  {:<5}{:>10}{:>9}{:>15}{}\n", "expression", "shape", "dtype", "ours us",
             "of copy", "first call ms", with_peer ? "   peer us  ratio" : "");
}

void print_row(const FusionResult& result, bool with_peer) {
  const auto& [workload, rows, columns, dtype] = result.shape;
  const double ratio = result.peer_us / result.ours_us;
  fmt::print("{:<12}{:>20}  {:<5}{:>10.1f}{:>9.2f}{:>15.1f}{}\n", workload->name,
             fmt::format("{} x {}", rows, columns), dtype, result.ours_us,
             result.floor_us / result.ours_us, result.first_call_ms,
             with_peer ? fmt::format("{:>10.1f}{:>7.2f}", result.peer_us, ratio) : "");
  std::fflush(stdout);
}

void print_race(const std::vector<FusionResult>& results, const std::string& peer) {
  fmt::print("\n");
  print_heading(true);
  double log_sum = 0;
  double worst = INFINITY;
  for (const FusionResult& result : results) {
    print_row(result, true);
    log_sum += std::log(result.peer_us / result.ours_us);
    worst = std::min(worst, result.peer_us / result.ours_us);
  }
  fmt::print("against {}: geometric mean {:.2f}, worst {:.2f}\n", peer,
             std::exp(log_sum / results.size()), worst);
}

int bench_fusion(Options& options) {
  Flags flags;
  flags.add_to(options);
  options.parse();
  const std::vector<harness::FusionShape> shapes = flags.shapes();
  if (!flags.csv.empty()) {
    for (const std::string& file : flags.files) require_other_file(flags.csv, file);
    check_writable(flags.csv);
  }
  harness::Rig rig(flags.rig);
  if (flags.peer && rig.device.is_emulator()) {
    throw Error(Failure::bad_input, "--peer needs a GPU: torch.compile cannot run on the emulator");
  }
  const ww_device_info& device = rig.library.device_info();
  harness::Stopwatch stopwatch(rig.device, *rig.oracle,
                               rig.device.is_emulator() ? 64 : device.l2_bytes);
  std::vector<FusionResult> results;
  const auto save = [&] {
    if (!flags.csv.empty()) write_file(flags.csv, harness::to_csv(records_of(results)));
  };
  if (!flags.json) print_heading(false);
  for (const auto& shape : shapes) {
    results.push_back(measure_fusion(rig, stopwatch, shape));
    save();
    if (!flags.json) print_row(results.back(), false);
  }
  const std::string peer = flags.peer ? race_torch(results) : "";
  save();
  if (flags.json) {
    fmt::print("{}\n", harness::to_json({{"device", device.name}, {"peer", peer}},
                                        {{"rows", records_of(results)}}));
  } else if (flags.peer) {
    print_race(results, peer);
  }
  return 0;
}

const Verb verb(
    "bench fusion", "Time expressions, beside torch.compile",
    "warpwright bench fusion --shapes benchmarks/shapes/fusion.csv --peer --csv out.csv\n"
    "warpwright bench fusion --rows 4096 --columns 50257 --expression softmax",
    bench_fusion);

}  // namespace
}  // namespace warpwright::cli
