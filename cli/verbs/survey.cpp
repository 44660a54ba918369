// warpwright survey: verifies, calibrates, tunes and races on one GPU, and writes a report to send.
//
// Each step is another verb in a process of its own, so that a kernel which faults ends only that.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/measuring/flags.hpp"
#include "cli/verb.hpp"
#include "generator/stages/expansion.hpp"
#include "harness/clock.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

// Verifying is mostly the host's work, and each process takes some of the GPU's memory.
constexpr int most_verifiers = 8;
constexpr double edge_case_share = 0.25;

struct Suite {
  const char* operation;
  const char* shapes;
  const char* dtype;
  double share;  // Of the time.
  bool is_raced;
};

// The cost model is fitted to the times of all of them.
constexpr Suite suites[] = {
    {"gemm", "calibration", "f16", 0.14, false}, {"gemm", "calibration", "f32", 0.08, false},
    {"gemm", "large", "f16", 0.08, true},        {"gemm", "large", "f32", 0.12, true},
    {"gemm", "llm", "bf16", 0.08, true},         {"linear", "llm", "w4a16", 0.06, true},
    {"conv", "convnets", "f16", 0.16, true}};

// A verb's JSON, or nothing but `error` if it gave none.
Json run_verb(const Words& verb, const Words& options) {
  Words command = {std::filesystem::read_symlink("/proc/self/exe")};
  for (const Words& words : {verb, options, Words{"--json"}}) {
    command.insert(command.end(), words.begin(), words.end());
  }
  const ProcessResult result = run_process(command);
  Json json = Json::parse(result.output, nullptr, false);
  if (!json.is_object()) json = {{"error", trim(result.errors)}};
  json["status"] = result.status;
  return json;
}

std::string figure(const Json& value) {
  return value.is_number() ? fmt::format("{:.2f}", value.get<double>()) : "";
}

class Survey {
 public:
  Survey(const RigFlags& rig, std::string folder, std::filesystem::path suites, double seconds)
      : folder_(std::move(folder)), suites_(std::move(suites)), seconds_(seconds) {
    for (const std::string& catalog : rig.library.catalogs) {
      library_.insert(library_.end(), {"--catalog", catalog});
    }
    rig_ = library_;
    if (!rig.device.empty()) rig_.insert(rig_.end(), {"--device", rig.device});
    if (!rig.chip.empty()) rig_.insert(rig_.end(), {"--chip", rig.chip});
  }

  int run(const ww_device_info& device) {
    say(fmt::format(
        "# Warpwright {} on {}\n\nsm_{}, {} SMs at {} MHz, {} MiB of L2, and a copy rate "
        "of about {} GB/s.\n",
        ww_version(), device.name, device.compute_capability, device.sm_count, device.clock_mhz,
        device.l2_bytes >> 20, device.bytes_per_ns));
    verify();
    say("\n## Speed\n\nA ratio is the peer's time over ours.\n\n"
        "| Suite | Shapes | Peer | Ratio | Worst | Gain by tuning |\n|---|--:|---|--:|--:|--:|\n");
    double share_left = 0;
    for (const Suite& suite : suites) share_left += suite.share;
    for (const Suite& suite : suites) {
      tune(suite, std::max((seconds_ - clock_.seconds()) * suite.share / share_left, 0.1));
      share_left -= suite.share;
    }
    calibrate();
    for (const std::string& note : notes_) say(fmt::format("\n```\n{}\n```\n", note));
    say(fmt::format("\n{} in {:.0f} s.\n", has_failed_ ? "FAILED" : "Passed", clock_.seconds()));
    fmt::print("\nUse the result with WARPWRIGHT_TUNING={}, and please send us {}.\n",
               path("tuning.json"), folder_);
    return has_failed_ ? static_cast<int>(Failure::check) : 0;
  }

 private:
  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  void say(const std::string& text) {
    fmt::print("{}", text);
    std::fflush(stdout);
    write_file(path("report.md"), report_ += text);
  }

  void verify() {
    say("\n## Correctness\n\n");
    verify_in_shards("one ragged case of each variant", {});
    verify_in_shards("edge cases",
                     {"--all", "--budget", std::to_string(edge_case_share * seconds_)});
  }

  void verify_in_shards(const char* title, const Words& options) {
    std::vector<Json> shards(std::min(processor_count(), most_verifiers));
    parallel_for(shards.size(), static_cast<int>(shards.size()), [&](size_t index) {
      Words verb = {"verify", "--shard", fmt::format("{}/{}", index, shards.size())};
      verb.insert(verb.end(), options.begin(), options.end());
      shards[index] = run_verb(verb, rig_);
    });
    size_t runs = 0, variants = 0, failures = 0;
    bool is_cut_short = false;
    for (const Json& shard : shards) {
      if (shard.contains("error")) {
        note_failure(shard["error"]);
        ++failures;
        continue;
      }
      runs += shard["runs"].get<size_t>();
      variants += shard["variants"].size();
      failures += shard["failures"].size() + shard["unreached"].size();
      is_cut_short |=
          shard["verdict"] != "passed" && shard["failures"].empty() && shard["unreached"].empty();
      for (const Json& failure : shard["failures"]) note_failure(failure["report"]);
      for (const Json& each : shard["unreached"])
        note_failure("not run: " + each["variant"].get<std::string>());
    }
    say(fmt::format("- {}: {} runs of {} variants, {} failed{}\n", title, runs, variants, failures,
                    is_cut_short ? "; the time ran out before the other variants" : ""));
  }

  void tune(const Suite& suite, double seconds) {
    const std::string name = fmt::format("{}_{}_{}", suite.operation, suite.shapes, suite.dtype);
    const std::filesystem::path shapes = suites_ / suite.shapes;
    Words verb = {"tune",     suite.operation,     "--shapes",  shapes.string() + ".csv",
                  "--dtype",  suite.dtype,         "--budget",  std::to_string(seconds),
                  "--output", path("tuning.json"), "--timings", path("timings.json"),
                  "--csv",    path(name + ".csv")};
    Json result = {{"error", ""}};
    if (suite.is_raced) {
      verb.emplace_back("--peer");
      result = run_verb(verb, rig_);
      verb.pop_back();
      if (result.contains("error")) notes_.insert(result["error"]);  // Such as a missing peer.
    }
    if (result.contains("error") && result["status"] != static_cast<int>(Failure::check)) {
      result = run_verb(verb, rig_);
    }
    if (result["status"] != 0 && result["status"] != static_cast<int>(Failure::bad_input)) {
      note_failure(result.value("error", name + ": some candidates gave wrong results"));
    } else if (result.contains("error")) {
      notes_.insert(name + ": " + result["error"].get<std::string>());  // The library lacks them.
    }
    for (const Json& summary : result.value("summaries", Json::array())) {
      const auto measured = summary["shapes"].get<int>();
      say(fmt::format("| {} {} {} | {} of {} | {} | {} | {} | {} |\n", suite.operation,
                      suite.shapes, suite.dtype, measured,
                      measured + result["shapes_left"].get<int>(),
                      result["peer"].get<std::string>(), figure(summary["ratio"]),
                      figure(summary["worst_ratio"]), figure(summary["gain_over_untuned"])));
    }
  }

  // A fit to few times can choose worse than the model that the library has.
  void calibrate() {
    const Json trial = run_verb({"calibrate", path("timings.json")}, library_);
    say("\n## The cost model\n\n");
    if (trial.contains("error")) return say("There are no times to fit it to.\n");
    const double before = trial["gpus"][0]["mean_loss_in_use"],
                 after = trial["gpus"][0]["mean_loss"];
    say(fmt::format(
        "Its choices lose {:.1f}% against the fastest candidates, and {:.1f}% once it is fitted "
        "to the other shapes. The tuning file {} the fitted one.\n",
        100 * before, 100 * after, after < before ? "has" : "does without"));
    if (after >= before) return;
    const Json kept =
        run_verb({"calibrate", path("timings.json"), "--output", path("tuning.json")}, library_);
    if (kept.contains("error")) note_failure(kept["error"]);
  }

  void note_failure(const std::string& text) {
    has_failed_ = true;
    notes_.insert(text);
  }

  std::string folder_;
  std::filesystem::path suites_;
  double seconds_;
  Words library_, rig_;  // The options that name the catalogs, and with them the device.
  harness::Clock clock_;
  std::string report_;
  std::set<std::string> notes_;
  bool has_failed_ = false;
};

int survey(Options& options) {
  std::string folder = "warpwright-survey";
  std::string shapes = generator::data_folder() / "benchmarks/shapes";
  Seconds budget{300};
  RigFlags rig;
  options.value("output,o", folder, "DIR",
                "a new folder for the report and the tuning file (warpwright-survey)");
  options.value("budget", budget, "TIME", "finish in about this time (5m)");
  options.value("suites", shapes, "DIR",
                "shape files to take in place of the installed ones of those names");
  rig.add_device_to(options);
  options.parse();

  check_writable(folder + "/report.md");
  if (std::filesystem::exists(folder) && !std::filesystem::is_empty(folder)) {
    throw Error(SourceLocation{folder}, "this folder is not empty",
                {"name another with --output, or remove it"});
  }
  const ww_device_info device = harness::Rig(rig).library.device_info();
  return Survey(rig, folder, shapes, budget.value).run(device);
}

const Verb verb("survey", "Verify, tune and race on this GPU, and write a report",
                "warpwright survey\n"
                "warpwright survey --budget 20m -o a100",
                survey);

}  // namespace
}  // namespace warpwright::cli
