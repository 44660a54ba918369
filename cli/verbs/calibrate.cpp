// warpwright calibrate: fits the cost model to timings that were kept, with no GPU.
#include <fmt/core.h>

#include <algorithm>

#include "cli/inspecting/library_flags.hpp"
#include "cli/verb.hpp"
#include "harness/records.hpp"
#include "lib/api/handle.hpp"
#include "lib/tuning/calibration.hpp"
#include "support/error.hpp"

namespace warpwright::cli {
namespace {

using runtime::Regret;

void print_summary(const char* what, const std::vector<Regret>& regrets) {
  fmt::print("  {:<36}mean {:5.1f}%, worst {:5.1f}%\n", what, 100 * mean_loss(regrets),
             100 * std::ranges::max(regrets, {}, &Regret::loss).loss());
}

void print_worst(std::vector<Regret> regrets, std::size_t count) {
  std::ranges::sort(regrets, std::greater(), &Regret::loss);
  regrets.resize(std::min(count, regrets.size()));
  for (const Regret& regret : regrets) {
    fmt::print("  {:5.1f}%  {}\n          chosen {:9.2f} us  {}\n          best   {:9.2f} us  {}\n",
               100 * regret.loss(), regret.problem, regret.chosen_us, regret.chosen, regret.best_us,
               regret.best);
  }
}

struct Report {
  runtime::GpuKey gpu;
  std::vector<Regret> uncalibrated;
  std::vector<Regret> in_use;
  std::vector<Regret> with_neighbours;
  std::vector<Regret> calibrated;  // By a model that this run did not fit to the same problem.
};

void print_json(const std::vector<Report>& reports) {
  harness::Records records;
  for (const auto& [gpu, uncalibrated, in_use, with_neighbours, calibrated] : reports) {
    records.push_back({{"gpu", gpu.name},
                       {"sm_count", gpu.sm_count},
                       {"problems", static_cast<std::int64_t>(calibrated.size())},
                       {"uncalibrated_mean_loss", mean_loss(uncalibrated)},
                       {"mean_loss_in_use", mean_loss(in_use)},
                       {"mean_loss_with_neighbours", mean_loss(with_neighbours)},
                       {"mean_loss", mean_loss(calibrated)},
                       {"worst_loss", std::ranges::max(calibrated, {}, &Regret::loss).loss()}});
  }
  fmt::print("{}", harness::to_json({}, {{"gpus", records}}));
}

int calibrate(Options& options) {
  std::vector<std::string> inputs;
  std::string output;
  std::uint64_t worst = 3;
  bool judge = false, keep_weights = false, json = false;
  LibraryFlags library;
  options.positional("TIMINGS", inputs, "files from 'warpwright tune --timings'");
  options.value("output,o", output, "FILE", "a tuning file to put the model into");
  options.flag("judge", judge, "fit nothing; report on the library's tuning, with any --tuning");
  options.flag("keep-weights", keep_weights, "fit only the trees that correct the weights in use");
  options.value("worst", worst, "COUNT", "how many of the worst choices to show (3)");
  library.add_to(options);
  options.flag("json", json, "report as JSON");
  options.parse();
  if (judge && (keep_weights || !output.empty())) {
    throw Error(Failure::bad_input,
                "--judge fits no model, so it takes neither --output nor --keep-weights");
  }

  runtime::TuningFile measured, fitted;
  for (const std::string& input : inputs) merge_tuning(measured, runtime::read_tuning_file(input));
  const auto selector = library.open().get()->selector();
  const runtime::VariantSet& variants = selector->variants();
  std::vector<Report> reports;
  for (const auto& [gpu, tuning] : measured) {
    const runtime::DeviceInfo device = tuned_device(gpu, tuning);
    Report report{gpu, measure_regret(variants, device, tuning.timings, nullptr)};
    if (report.uncalibrated.empty()) continue;
    const runtime::CostModel* const in_use = selector->model_for(device);
    const runtime::CostModel unweighted;
    const auto* kept = !keep_weights ? nullptr : in_use != nullptr ? in_use : &unweighted;
    report.in_use = measure_regret(variants, device, tuning.timings, in_use);
    report.with_neighbours = measure_regret(*selector, device, tuning.timings);
    report.calibrated =
        judge ? report.with_neighbours : cross_validate(variants, device, tuning.timings, kept);
    reports.push_back(std::move(report));
    if (output.empty()) continue;
    fitted[gpu] = {
        tuning.compute_capability, {}, runtime::calibrate(variants, device, tuning.timings, kept)};
  }
  if (reports.empty()) {
    throw Error(Failure::bad_input, "these files have no timings of this library's variants",
                {"'warpwright tune --timings FILE' keeps them; --catalog names another library"});
  }
  if (!output.empty()) runtime::update_tuning_file(output, fitted);

  if (json) {
    print_json(reports);
    return 0;
  }
  for (const auto& [gpu, uncalibrated, in_use, with_neighbours, calibrated] : reports) {
    fmt::print("{}, {} SMs, {} problems. Time lost against the fastest candidate timed:\n",
               gpu.name, gpu.sm_count, calibrated.size());
    print_summary("uncalibrated", uncalibrated);
    print_summary("by the model in use", in_use);
    print_summary("by that and the other tuned shapes", with_neighbours);
    if (!judge) print_summary("calibrated on the other problems", calibrated);
    print_worst(calibrated, worst);
  }
  return 0;
}

const Verb verb("calibrate", "Fit the cost model to kept timings, and report its regret",
                "warpwright calibrate timings.json -o tuning/h100.json", calibrate);

}  // namespace
}  // namespace warpwright::cli
