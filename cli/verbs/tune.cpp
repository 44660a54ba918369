// warpwright tune: finds the fastest candidate for each shape, and keeps it in a tuning file.
#include <fmt/core.h>

#include "cli/measuring/campaign.hpp"
#include "cli/outputs.hpp"
#include "cli/verb.hpp"
#include "harness/device/status.hpp"
#include "harness/tune/ledger.hpp"

namespace warpwright::cli {
namespace {

// All are read before anything is written, so that one bad part changes nothing.
int merge(const std::vector<std::string>& parts, const std::string& output) {
  if (parts.empty()) throw Error(Failure::bad_input, "name the tuning files to merge");
  const runtime::TuningFile merged = harness::reporting_status([&] {
    runtime::TuningFile all;
    for (const std::string& part : parts) merge_tuning(all, runtime::read_tuning_file(part));
    return runtime::update_tuning_file(output, all);
  });
  for (const auto& [gpu, tuning] : merged) {
    fmt::print("{}: {} tuned and {} timed shapes for {} with {} SMs\n", output,
               tuning.winners.size(), tuning.timings.size(), gpu.name, gpu.sm_count);
  }
  return 0;
}

// "rows.csv" becomes "rows.2.csv", or the first such name that is free.
std::string free_name(const std::filesystem::path& taken) {
  std::filesystem::path path = taken;
  for (int number = 2; std::filesystem::exists(path); ++number) {
    path.replace_filename(
        fmt::format("{}.{}{}", taken.stem().string(), number, taken.extension().string()));
  }
  return path;
}

int tune(Options& options) {
  Campaign::Flags flags;
  flags.search = true;
  flags.prune = 3;
  std::vector<std::string> parts;
  std::string output;
  std::string timings;
  bool again = false;
  options.value("output,o", output, "FILE", "the tuning file to create or add to").required();
  flags.add_to(options);
  options.positional("FILE", parts, "for merge: tuning files, of which later ones win")
      .required(false);
  options.value("timings", timings, "FILE",
                "keep every candidate's time there, for 'warpwright calibrate'");
  options.flag("again", again, "also tune the shapes that the file has already");
  options.parse();

  const std::array reports = {&flags.csv, &flags.candidates, &flags.report};
  for (const std::string& path : {output, timings}) {
    check_writable(path);
    for (const std::string* report : reports) require_two_files(*report, path);
    harness::read_tuning_if_present(path);
  }
  if (flags.shapes.operation == "merge") {
    options.allow_only({"output"}, "tune merge");
    return merge(parts, output);
  }
  if (!parts.empty()) {
    throw Error(Failure::bad_input, fmt::format("unexpected argument '{}'", parts[0]),
                {"give a shape file with --shapes"});
  }

  flags.shapes.find_operation(flags.rig.library.catalogs);
  Campaign campaign(flags);
  harness::Ledger ledger(campaign.rig().library, output, timings);
  const size_t known = std::erase_if(campaign.shapes(), [&](const harness::Shape& shape) {
    return !again && ledger.has(shape.problem);
  });
  if (known > 0) {
    campaign.say(fmt::format("{} has {} of the shapes already; --again would tune them anew\n",
                             output, known));
  }
  // The reports hold only this run's shapes, so they must not replace the earlier run's.
  for (std::string* report : reports) {
    if (known == 0 || campaign.shapes().empty() || !std::filesystem::is_regular_file(*report))
      continue;
    *report = free_name(*report);
    campaign.say(fmt::format("the other shapes are reported in {}\n", *report));
  }
  return campaign.run({[&](const harness::Row& row) { ledger.add(row); }, [&] { ledger.save(); }});
}

const Verb verb(
    "tune", "Find the fastest variant for each shape, and write a tuning file",
    "warpwright tune gemm --shapes benchmarks/shapes/llm.csv --dtype bf16 -o mine.json\n"
    "warpwright tune gemm --shapes cublaslt.log --shard 0/8 --budget 10m -o part0.json\n"
    "warpwright tune merge part*.json -o mine.json",
    tune);

}  // namespace
}  // namespace warpwright::cli
