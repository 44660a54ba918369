// warpwright verify: checks variants against float64, on their edge shapes or on given shapes.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <list>
#include <random>

#include "cli/measuring/flags.hpp"
#include "cli/verb.hpp"
#include "harness/clock.hpp"
#include "harness/device/activity.hpp"
#include "harness/records.hpp"
#include "harness/verify/edge_cases.hpp"
#include "harness/verify/verifier.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

using harness::Candidate;
using harness::Problem;

constexpr int64_t failures_shown_for_a_variant = 3;
constexpr uint64_t most_jobs = 64;
constexpr int draws_for_a_problem = 1000;  // A small library runs few of all problems.

struct Flags {
  ShapeFlags shapes;
  RigFlags rig;
  Shard shard;
  uint64_t jobs = 1;
  Seconds budget;
  bool all = false;
  uint64_t sample = 0;
  std::optional<uint64_t> random;
  uint64_t seed = 0;
  std::optional<uint64_t> knob_settings;
  std::optional<int> planted;  // In every case, in place of what was drawn for it.
  std::string csv;
  bool json = false;
  bool verbose = false;
};

// What the jobs of one command share. Each walks through the same tasks in the same order.
struct Progress {
  std::atomic<size_t> claimed_tasks = 0;
  std::atomic<bool> is_abandoned = false;
};

// One job, with a stream and memory of its own.
class Verification {
 public:
  Verification(const Flags& flags, Progress& progress)
      : flags_(flags),
        progress_(progress),
        rig_(flags.rig),
        verifier_(rig_, [this](const harness::Finding& finding) { report(finding); }),
        knob_settings_(flags.knob_settings.value_or(rig_.device.is_emulator() ? 1 : 4)) {}

  void run(const std::vector<harness::Shape>& given) try {
    rig_.device.make_current();
    if (flags_.shapes.given()) return check_shapes(given);
    if (flags_.random) return check_random();
    for (const harness::Schema* operation : flags_.shapes.operations) check_edges(*operation);
  } catch (...) {
    progress_.is_abandoned = true;
    throw;
  }

  void add_results_of(const Verification& other) {
    verifier_.add_scores_of(other.verifier_);
    failures_.insert(failures_.end(), other.failures_.begin(), other.failures_.end());
    unreached_.insert(unreached_.end(), other.unreached_.begin(), other.unreached_.end());
    if (advice_.empty()) advice_ = other.advice_;
    skipped_shapes_ += other.skipped_shapes_;
    out_of_time_ = out_of_time_ || other.out_of_time_;
  }

  int finish() {
    harness::Records variants;
    int64_t runs = 0;
    for (const auto& [variant, score] : verifier_.scores()) {
      variants.push_back({{"variant", variant},
                          {"runs", score.runs},
                          {"failures", score.failures},
                          {"share_of_tolerance", score.worst},
                          {"relative_error", score.relative_error},
                          {"untried_knobs", untried_knobs(variant)}});
      runs += score.runs;
    }
    const bool passed = failures_.empty() && unreached_.empty() && !out_of_time_;
    const char* const device = rig_.library.device_info().name;
    if (runs == 0 && passed && flags_.shard.count == 1) {
      throw Error(Failure::bad_input,
                  "no variant can run any of these problems on " + std::string(device), advice_);
    }
    if (!verifier_.can_continue()) say("The fault left the device unusable, so no more was run.\n");
    if (!verifier_.can_continue() && flags_.jobs > 1)
      say("A fault fails every job, so run without --jobs to see which variant caused it.\n");
    if (out_of_time_) say("The budget ran out before all was run.\n");
    say(fmt::format("{}: {} runs of {} variants on {} in {:.1f} s, {} failed{}\n",
                    passed ? "passed" : "FAILED", runs, variants.size(), device, clock_.seconds(),
                    failures_.size(),
                    skipped_shapes_ > 0 ? fmt::format(", {} skipped", skipped_shapes_) : ""));
    if (!flags_.csv.empty()) write_file(flags_.csv, harness::to_csv(variants));
    if (flags_.json) {
      const harness::Record head = {{"format", "warpwright-verify"},
                                    {"version", int64_t{1}},
                                    {"device", device},
                                    {"verdict", passed ? "passed" : "failed"},
                                    {"runs", runs}};
      fmt::print("{}", harness::to_json(head, {{"variants", variants},
                                               {"failures", failures_},
                                               {"unreached", unreached_}}));
    }
    return passed ? 0 : static_cast<int>(Failure::check);
  }

 private:
  void check_edges(const harness::Schema& operation) {
    const std::vector<const runtime::Variant*> variants = rig_.library.variants(operation);
    if (variants.empty()) return;
    const auto space = space_of(operation);
    harness::EdgeCases edges(rig_.library, *space, flags_.seed);
    const std::vector<bool> is_sampled = draw_sample(variants.size());
    for (size_t index = 0; index < variants.size() && may_continue(); ++index) {
      if (!claims(index)) continue;
      const std::string variant(variants[index]->name);
      const bool is_thorough = flags_.all || is_sampled[index];
      const std::vector<harness::EdgeCase> cases = edges.of(*variants[index], is_thorough);
      // A variant that is not run must not pass for verified, unless it was not asked for.
      if (cases.empty() && flags_.shapes.dtype_lists.empty() && flags_.rig.library.knobs.empty()) {
        note_unreached(variant, edges.refusals(*variants[index]));
      }
      for (const auto& [problem, is_large] : cases) {
        if (!may_continue()) break;
        check(problem, verifier_.spread(rig_.library.candidates(problem, variant),
                                        knob_settings_ * (is_large ? 3 : 1)));
      }
      if (!cases.empty()) say(line_of(variant, is_thorough));
    }
  }

  void check_shapes(const std::vector<harness::Shape>& shapes) {
    for (size_t index = 0; index < shapes.size() && may_continue(); ++index) {
      if (!claims(index)) continue;
      Problem problem = shapes[index].problem;
      const std::vector<Candidate> candidates = candidates_for(problem);
      const std::string name = describe(problem);
      if (candidates.empty()) {
        say(fmt::format("skipped {}: {}\n", name, rig_.library.refusal(problem)));
        ++skipped_shapes_;
        continue;
      }
      const size_t failures_before = failures_.size();
      check(problem, candidates);
      // A setting of either means that one case is being repeated.
      if (!flags_.shapes.sets("data") && !flags_.shapes.sets("seed")) {
        problem.data = harness::data_integers;
        check(problem, candidates);
      }
      say(fmt::format("{:<7}{}  {}\n", failures_.size() > failures_before ? "FAILED" : "ok", name,
                      candidates.size() == 1 ? candidates[0].name()
                                             : fmt::format("{} candidates", candidates.size())));
    }
  }

  // A problem depends only on the seed and its number.
  void check_random() {
    std::vector<std::unique_ptr<harness::Space>> spaces;
    for (const harness::Schema* operation : flags_.shapes.operations) {
      // A convolution may run as a product, so it needs no variants of its own.
      if (operation->is_built_in() || !rig_.library.variants(*operation).empty())
        spaces.push_back(space_of(*operation));
    }
    std::erase_if(spaces, [](const auto& space) { return space->signatures.empty(); });
    for (uint64_t index = 0; index < *flags_.random && !spaces.empty() && may_continue(); ++index) {
      if (!claims(index)) continue;
      harness::Dice dice(flags_.seed, std::to_string(index));
      const harness::Space* space = nullptr;
      std::vector<Candidate> candidates;
      for (int draw = 0; draw < draws_for_a_problem && candidates.empty(); ++draw) {
        if (space == nullptr) space = spaces[dice.below(std::ssize(spaces))].get();
        const std::optional<Problem> problem = random_problem(*space, dice);
        if (problem) check(*problem, candidates = candidates_for(*problem));
        if (problem || draw % 50 == 49) space = nullptr;
      }
      skipped_shapes_ += candidates.empty();
    }
  }

  std::unique_ptr<harness::Space> space_of(const harness::Schema& operation) const {
    return harness::Space::of(operation, flags_.shapes.dtypes(), rig_.device.is_emulator());
  }

  // The first job that comes to a task takes it.
  bool claims(size_t index) {
    if (!flags_.shard.has(index)) return false;
    size_t task = seen_tasks_++;
    return progress_.claimed_tasks.compare_exchange_strong(task, seen_tasks_);
  }

  bool may_continue() {
    out_of_time_ = clock_.seconds() > flags_.budget.value;
    return verifier_.can_continue() && !out_of_time_ && !progress_.is_abandoned;
  }

  void check(Problem problem, const std::vector<Candidate>& candidates) {
    if (flags_.planted) {
      problem.planted = *flags_.planted;
      if (problem.data >= harness::data_tiny && !flags_.shapes.given())
        problem.data = harness::data_bounded;
    }
    for (const Candidate& candidate : flags_.verbose ? candidates : std::vector<Candidate>()) {
      say(fmt::format("  {} on {}\n", candidate.name(), describe(problem)));
    }
    verifier_.check(problem, candidates);
  }

  std::vector<bool> draw_sample(size_t count) const {
    std::mt19937_64 random(flags_.seed);
    std::vector<bool> is_sampled(count);
    for (size_t index = 0, wanted = flags_.sample; index < count; ++index) {
      is_sampled[index] = random() % (count - index) < wanted;
      wanted -= is_sampled[index];
    }
    return is_sampled;
  }

  std::vector<Candidate> candidates_for(const Problem& problem) {
    const std::vector<Candidate> legal = rig_.library.candidates(problem);
    if (legal.empty()) return {};
    if (!flags_.all && !rig_.library.is_filtered()) {
      return {rig_.library.choose(problem, true).candidate};
    }
    std::map<std::string, std::vector<Candidate>> by_variant;
    for (const Candidate& candidate : legal) by_variant[candidate.variant].push_back(candidate);
    std::vector<Candidate> chosen;
    for (auto& [variant, candidates] : by_variant) {
      chosen.push_back(candidates[0]);  // The one that would be used.
      candidates.erase(candidates.begin());
      std::ranges::move(verifier_.spread(candidates, flags_.knob_settings.value_or(2) - 1),
                        std::back_inserter(chosen));
    }
    return chosen;
  }

  void note_unreached(const std::string& variant, const std::vector<std::string>& refusals) {
    for (const std::string& refusal : refusals) {
      // An sm_80 cubin counts as built for sm_86 too, which has less shared memory.
      if (refusal.ends_with("not built for this GPU") ||
          refusal.ends_with("more shared memory than this GPU has") ||
          refusal.starts_with(variant + ": it is for the epilogue")) {
        say(fmt::format("skipped {}\n", refusal));
        if (refusal.ends_with("GPU"))
          advice_ = {"to emulate another GPU, add --device emulator --chip sm_80, for example"};
        return;
      }
    }
    unreached_.push_back({{"variant", variant}});
    say(fmt::format("FAILED {}: no problem was found that it accepts; give one with --shapes\n",
                    variant));
  }

  void report(const harness::Finding& finding) {
    const std::string text = finding.report(flags_.rig.as_flags());
    failures_.push_back({{"variant", finding.candidate.variant},
                         {"knobs", finding.candidate.knobs},
                         {"problem", describe(finding.problem)},
                         {"report", text}});
    const int64_t count = verifier_.scores().at(finding.candidate.variant).failures;
    // Later failures get a line each: what they have in common often names the fault.
    say(count <= failures_shown_for_a_variant ? text : text.substr(0, text.find('\n') + 1));
  }

  std::string untried_knobs(const std::string& variant) const {
    std::vector<std::string> values = rig_.library.knob_values(variant);
    const auto& uses = verifier_.scores().at(variant).knob_uses;
    std::erase_if(values, [&](const std::string& value) { return uses.contains(value); });
    return join(values, " ");
  }

  std::string line_of(const std::string& variant, bool is_thorough) const {
    const auto score = verifier_.scores().find(variant);
    if (score == verifier_.scores().end()) return "";
    const auto& [runs, failures, worst, relative_error, knob_uses] = score->second;
    if (failures > 0) return fmt::format("FAILED {}: {} of {} runs\n", variant, failures, runs);
    const std::string untried = is_thorough ? untried_knobs(variant) : "";
    return fmt::format("ok     {}: {} run{}{}{}\n", variant, runs, runs == 1 ? "" : "s",
                       untried.empty() ? "" : ", but none with ", untried);
  }

  void say(const std::string& text) const {
    std::FILE* stream = flags_.json ? stderr : stdout;
    std::fputs(text.c_str(), stream);
    std::fflush(stream);
  }

  const Flags& flags_;
  Progress& progress_;
  size_t seen_tasks_ = 0;
  harness::Clock clock_;
  harness::Rig rig_;
  harness::Verifier verifier_;
  size_t knob_settings_;
  harness::Records failures_;
  harness::Records unreached_;
  std::vector<std::string> advice_;  // For when nothing could run.
  size_t skipped_shapes_ = 0;
  bool out_of_time_ = false;
};

int run_jobs(const Flags& flags, const std::vector<harness::Shape>& given) {
  Progress progress;
  Verification first(flags, progress);
  std::list<Verification> others;
  while (others.size() + 1 < flags.jobs) others.emplace_back(flags, progress);
  std::vector<std::future<void>> running;
  running.reserve(others.size());
  for (Verification& job : others)
    running.push_back(std::async(std::launch::async, [&] { job.run(given); }));
  first.run(given);
  for (std::future<void>& job : running) job.get();
  for (const Verification& job : others) first.add_results_of(job);
  return first.finish();
}

int verify(Options& options) {
  Flags flags;
  std::string memory;
  flags.shapes.add_to(options);
  flags.rig.add_to(options);
  options.flag("all", flags.all,
               "every variant on all its edge shapes, not just one; with shapes, every legal "
               "variant, not just the chosen one");
  options.value("sample", flags.sample, "COUNT",
                "all the edge shapes of this many random variants");
  options.value("random", flags.random, "COUNT",
                "this many random problems, in place of shapes or edge cases");
  options.value("seed", flags.seed, "NUMBER", "for the sample and the cases");
  options.value("knob-settings", flags.knob_settings, "COUNT",
                "launch parameter settings to try on a case (default 4; emulator 1; shapes 2)");
  options.value("shard", flags.shard, "I/N",
                "only every N-th variant or shape, from the I-th (from 0)");
  options.value("jobs,j", flags.jobs, "COUNT",
                "check this many variants or shapes at once, each on a stream of its own");
  options.value("budget", flags.budget, "TIME", "stop, and fail, after this time");
  options
      .value("memory", memory, "KIND",
             "guard bands (the GPU's default), or exact allocations for compute-sanitizer")
      .one_of({"guarded", "exact"});
  options.value("reference", flags.rig.reference, "WHERE", "where float64 is computed")
      .one_of({"device", "host"});
  options.value("csv", flags.csv, "FILE", "write a row for each variant");
  options.flag("json", flags.json, "print the results as JSON");
  options.flag("verbose,v", flags.verbose, "print each case before it runs");
  options.parse();

  using Allocation = harness::Device::Allocation;
  if (!memory.empty())
    flags.rig.allocation = memory == "exact" ? Allocation::exact : Allocation::pooled;
  if (flags.knob_settings == 0)
    throw Error(Failure::bad_input, "--knob-settings must be at least 1");
  if (flags.jobs == 0 || flags.jobs > most_jobs)
    throw Error(Failure::bad_input, fmt::format("--jobs must be from 1 to {}", most_jobs));
  flags.shapes.check_output(flags.csv);
  flags.rig.check_output(flags.csv);
  ShapeFlags& shapes = flags.shapes;
  shapes.find_operation(flags.rig.library.catalogs);
  shapes.dtypes();
  if (const auto settings = harness::parse_settings(join(shapes.settings, ","));
      settings.size() == 1 && settings.contains("planted")) {
    flags.planted =
        harness::parse_word("planted", settings.at("planted"), harness::planted_names());
    shapes.settings.clear();
  }
  const bool has_shapes = shapes.given();
  if (flags.random == 0) throw Error(Failure::bad_input, "--random must be at least 1");
  if (flags.random && (has_shapes || flags.sample > 0)) {
    throw Error(Failure::bad_input, "--random draws its own problems",
                {"leave out the shapes and --sample"});
  }
  const std::vector<harness::Shape> given =
      has_shapes ? shapes.read() : std::vector<harness::Shape>();

  harness::report_activity_when_stopped();
  return run_jobs(flags, given);
}

const Verb verb("verify", "Check kernels against a float64 reference",
                "warpwright verify --all --jobs 16\n"
                "warpwright verify --random 20000\n"
                "warpwright verify --device emulator --variant 'gemm_ffma_*' --sample 1\n"
                "warpwright verify conv -n 2 -c 3 -k 8 --image 9x9 --filter 3x3 --pad 1\n"
                "warpwright verify gemm --shapes benchmarks/shapes/ragged.csv --dtype f16,bf16",
                verify);

}  // namespace
}  // namespace warpwright::cli
