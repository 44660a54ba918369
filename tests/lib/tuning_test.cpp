// Tuning files: reading, writing, using, compiling in, and fitting the model.
#include <warpwright/tuning.h>

#include <filesystem>
#include <random>
#include <thread>

#include "lib/api/handle.hpp"
#include "lib/selection/neighbours.hpp"
#include "lib/tuning/calibration.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using testing::ElementsAre;

const ww_gemm_desc tuned_product = f32_product(8, 8, 8);

class Tuning : public RuntimeTest {
 protected:
  ~Tuning() override {
    unsetenv("WARPWRIGHT_TUNING");
    unsetenv("WARPWRIGHT_RECORD");
  }

  void add_winner(const ww_gemm_desc& desc, const std::string& variant, const std::string& knobs) {
    GpuTuning tuning{.compute_capability = 90};
    tuning.winners[to_text(make_problem(desc))] = {variant, variant + "-1", knobs, 3.25, 0.125};
    update_tuning_file(path_, {{gpu_, tuning}});
  }

  static std::string chosen(const ww::Handle& handle, const ww_gemm_desc& desc = tuned_product,
                            const ww::PlanOptions& options = {}) {
    const ww::Candidate candidate = handle.plan(desc, options).candidate();
    if (candidate.choice == WW_CHOSEN_BY_NEIGHBOUR) return label(candidate) + " by votes";
    return label(candidate) + (candidate.choice == WW_CHOSEN_BY_TUNING ? " tuned" : "");
  }

  const std::string path_ = folder_ / "tuning/file.json";
  const DeviceInfo device_ = create().current_device();
  const GpuKey gpu_{device_.name, device_.sm_count};
  const std::string untuned_ = "aligned split=1,warps=1";
};

TEST_F(Tuning, AWinnerIsUsedForItsProblemAndGpuOnly) {
  add_winner(tuned_product, "plain", "split=2,warps=2");
  const ww::Handle handle = create();
  EXPECT_EQ(chosen(handle), untuned_);
  handle.load_tuning(path_);
  EXPECT_EQ(chosen(handle), "plain split=2,warps=2 tuned");
  EXPECT_EQ(chosen(handle, f32_product(90, 8, 8)), untuned_);
  EXPECT_EQ(chosen(handle, f32_product(9, 8, 8)), "plain split=1,warps=1 by votes");
  EXPECT_EQ(chosen(handle, tuned_product, limiting(0)), "plain split=1,warps=1 by votes");
  ww::PlanOptions ignoring;
  ignoring.ignore_tuning = 1;
  EXPECT_EQ(chosen(handle, tuned_product, ignoring), untuned_);
  EXPECT_THAT(notices_, testing::IsEmpty());
  DeviceInfo smaller = device_;
  smaller.sm_count = 114;
  EXPECT_EQ(handle.candidates(tuned_product, &smaller)[0].choice, WW_CHOSEN_BY_MODEL);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("no winners for Warpwright emulator with 114 SMs")));
}

// The model expects `plain` to take 12% longer than `aligned` on these, and a split 57% longer.
TEST_F(Tuning, TunedShapesNearbyOutvoteTheModelWhereItIsClose) {
  add_winner(f32_product(64, 64, 16), "plain", "split=1,warps=2");
  add_winner(f32_product(64, 4096, 16), "aligned", "split=4,warps=2");
  const ww::Handle loading = create();
  loading.load_tuning(path_);
  const ww::Handle holding = create(toy_catalog({}, {.tuning_files = {path_}}));
  for (const ww::Handle* handle : {&loading, &holding}) {
    EXPECT_EQ(chosen(*handle, f32_product(72, 64, 16)), "plain split=1,warps=2 by votes");
    EXPECT_EQ(chosen(*handle, f32_product(128, 64, 16)), untuned_);
    EXPECT_EQ(chosen(*handle, f32_product(72, 4096, 16)), untuned_);
  }
}

TEST_F(Tuning, AVoteGoesToTheWinnersCounterpartIfThatIsIllegal) {
  add_winner(f32_product(64, 64, 16), "aligned", "split=1,warps=2");
  add_winner(f32_product(2, 64, 16), "skinny", "split=1,warps=2");
  const ww::Handle handle = create();
  handle.load_tuning(path_);
  EXPECT_EQ(chosen(handle, f32_product(64, 64, 17)), "plain split=1,warps=2 by votes");
  EXPECT_EQ(chosen(handle, f32_product(3, 64, 16)), untuned_);
}

TEST_F(Tuning, AGpuBorrowsTheVotesOfEachTaskThatItHasNoWinnerFor) {
  add_winner(f32_product(64, 64, 16), "plain", "split=1,warps=2");
  DeviceInfo twin = device_;
  twin.name[0] = 'X';
  const auto voters_after_tuning = [&](const ww_gemm_desc& desc, const std::string& variant) {
    GpuTuning tuning{.compute_capability = 90};
    tuning.winners[to_text(make_problem(desc))] = {variant, variant + "-1", "", 3.25, 0.125};
    update_tuning_file(path_, {{{twin.name, twin.sm_count}, tuning}});
    const ww::Handle handle = create();
    handle.load_tuning(path_);
    const auto selector = handle.get()->selector();
    std::vector<std::string> voters;
    for (const Vote& vote : selector->votes(make_problem(f32_product(72, 64, 16)), twin, {}))
      voters.push_back(vote.winner->variant);
    return voters;
  };
  EXPECT_THAT(voters_after_tuning(mapped_product(), "mapped"), ElementsAre("plain"));
  EXPECT_THAT(voters_after_tuning(f32_product(80, 64, 16), "aligned"), ElementsAre("aligned"));
}

TEST_F(Tuning, NoVoteCountsThatIsStaleOrForAnotherGpuOrAnUnverifiedVariant) {
  add_winner(f32_product(64, 64, 16), "plain", "split=1,warps=2");
  const ww_gemm_desc near = f32_product(72, 64, 16);
  const auto loaded = [&](const Edits& edits) {
    ww::Handle handle = create(toy_catalog(edits));
    handle.load_tuning(path_);
    return handle;
  };
  EXPECT_EQ(chosen(loaded({{"plain-1", "plain-2"}}), near), untuned_);
  const ww::Handle unverified =
      loaded({{R"("define": [)", R"("define": [{"name": "only_if_tuned", "value": 1}, )"}});
  EXPECT_EQ(chosen(unverified, near), "aligned split=1,warps=2 by votes");
  EXPECT_EQ(chosen(unverified, f32_product(64, 64, 16)), "plain split=1,warps=2 tuned");

  const auto selector = loaded({}).get()->selector();
  DeviceInfo other = device_;
  other.name[0] = 'X';
  EXPECT_EQ(selector->votes(make_problem(near), other, {}).size(), 1);
  EXPECT_EQ(selector->votes(make_problem(near), other, {.ignore_tuning = true}).size(), 0);
  other.sm_count = 114;
  EXPECT_EQ(selector->votes(make_problem(near), other, {}).size(), 0);
}

TEST_F(Tuning, JudgingAProblemLeavesItsOwnEntryOut) {
  const TimingsByProblem timings = {
      {to_text(make_problem(f32_product(64, 64, 16))),
       {{"plain", {{"split=1,warps=2", 2}}}, {"aligned", {{"split=1,warps=1", 3}}}}}};
  const ww::Handle handle = create();
  const auto loss_with = [&](const ww_gemm_desc& tuned) {
    add_winner(tuned, "plain", "split=1,warps=2");
    handle.load_tuning(path_);
    return mean_loss(measure_regret(*handle.get()->selector(), device_, timings));
  };
  EXPECT_EQ(loss_with(f32_product(64, 64, 16)), 0.5);
  EXPECT_EQ(loss_with(f32_product(72, 64, 16)), 0);
}

TEST_F(Tuning, ARaceIsKeptWithItsWinner) {
  const ww::Handle handle = create();
  const ww::Plan raced = handle.plan(tuned_product, forcing("plain", "split=2,warps=2"));
  EXPECT_EQ(ww_plan_race(raced.get(), nullptr, nullptr), 0);
  EXPECT_THAT(failure_of([&] { ww::check(ww_record_race(raced.get(), 4, 0, path_.c_str())); }),
              HasSubstr("rival_us is 0"));
  EXPECT_EQ(ww_record_race(handle.plan(f32_product(0, 8, 8)).get(), 4, 3, path_.c_str()),
            WW_ERROR_INVALID_ARGUMENT);
  ww::check(ww_record_race(raced.get(), 4.5, 3.5, path_.c_str()));
  add_winner(f32_product(4, 4, 4), "plain", "split=1,warps=1");

  handle.load_tuning(path_);
  const ww::Handle holding = create(toy_catalog({}, {.tuning_files = {path_}}));
  for (const ww::Handle* each : {&handle, &holding}) {
    double plan_us = 0, rival_us = 0;
    EXPECT_EQ(chosen(*each), "plain split=2,warps=2 tuned");
    EXPECT_EQ(ww_plan_race(each->plan(tuned_product).get(), &plan_us, &rival_us), 1);
    EXPECT_EQ(std::pair(plan_us, rival_us), std::pair(4.5, 3.5));
    for (const auto& other : {f32_product(4, 4, 4), f32_product(9, 8, 8)})
      EXPECT_EQ(ww_plan_race(each->plan(other).get(), nullptr, nullptr), 0);
  }
}

TEST_F(Tuning, AChangedKernelVoidsOnlyItsOwnEntries) {
  add_winner(tuned_product, "plain", "split=1,warps=2");
  add_winner(f32_product(4, 64, 4), "aligned", "split=1,warps=2");
  const ww::Handle handle = create(toy_catalog({{"plain-1", "plain-2"}}));
  handle.load_tuning(path_);
  EXPECT_EQ(chosen(handle), untuned_);
  EXPECT_EQ(chosen(handle, f32_product(4, 64, 4)), "aligned split=1,warps=2 tuned");
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("ignoring 1 of 2 tuned entries: plain has changed")));
}

TEST_F(Tuning, EntriesForOperationsThatTheLibraryLacksGiveNoNotice) {
  const Winner foreign{"theirs", "1"};
  update_tuning_file(
      path_, {{gpu_, {90, {{"rms_norm rows=1", foreign}, {"pool n=1 c=1 type=f32", foreign}}}}});
  create().load_tuning(path_);
  EXPECT_THAT(notices_, testing::IsEmpty());
}

TEST_F(Tuning, AnIllegalWinnerIsNeverLaunched) {
  ww_gemm_desc invariant = f32_product(1, 8, 8);
  invariant.batch_invariant = 1;
  add_winner(invariant, "skinny", "split=1,warps=1");
  add_winner(tuned_product, "skinny", "split=1,warps=1");
  add_winner(f32_product(4, 4, 4), "plain", "split=1000");
  const ww::Handle handle = create();
  handle.load_tuning(path_);
  for (const auto& desc : {invariant, tuned_product, f32_product(4, 4, 4)})
    EXPECT_EQ(chosen(handle, desc), untuned_);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("plain has no setting 'split=1000'")));
}

TEST_F(Tuning, FilesForOtherGpusAloneGiveOneNotice) {
  const std::string foreign = folder_ / "foreign.json";
  update_tuning_file(foreign, {{{"Another GPU", 7}, {90}}});
  const ww::Handle handle = create();
  handle.load_tuning(foreign);
  for (const int m : {8, 9}) EXPECT_EQ(chosen(handle, f32_product(m, 8, 8)), untuned_);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("only for others such as Another GPU with 7")));

  notices_.clear();
  add_winner(tuned_product, "plain", "split=2,warps=2");
  const ww::Handle in_a_fleet = create();
  for (const std::string& path : {path_, foreign}) in_a_fleet.load_tuning(path);
  EXPECT_EQ(chosen(in_a_fleet), "plain split=2,warps=2 tuned");
  EXPECT_THAT(notices_, testing::IsEmpty());
}

TEST_F(Tuning, ABadFileGivesAMessageAndIsNeverOverwritten) {
  add_winner(tuned_product, "plain", "split=1,warps=1");
  const std::string good = read_text(path_);
  const auto edited = [&](const std::string& from, const std::string& to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  };
  const std::string abyss = std::string(300'000, '[') + std::string(300'000, ']');
  const std::pair<std::string, const char*> cases[] = {
      {good.substr(0, good.size() / 2), "is cut short"},
      {"op,m,n,k\n", "is not JSON"},
      {"[1]", "is not a tuning file"},
      {R"({"name": "package"})", "is not a tuning file"},
      {edited("\"version\": 1", "\"version\": 2"), "has format version 2"},
      {edited("\"version\": 1", "\"version\": \"1\""), "is \"1\", not a number"},
      {edited("3.25", "\"fast\""), "is damaged"},
      {edited("3.25", "-1"), "is damaged"},
      {edited("m=8", "q=8"), "\"q\" is not part of a problem"},
      {edited("\"winners\"", "\"winner\""), "\"winner\" is not part of the format"},
      {edited("\"sm_count\": ", "\"sm_count\": -"), "is not a count"},
      {edited("\"sm_count\": ", "\"sm_count\": " + abyss + ", \"winners\": "), "an array is not"},
      {edited("3.25", abyss), "is damaged"},
      {edited("\"warpwright-tuning\"", abyss), "is not a tuning file"},
      {edited("\"hash\"", "\"hush\""), "\": key 'hash' not found"}};
  setenv("WARPWRIGHT_TUNING", path_.c_str(), 1);
  options_.ignore_environment = 0;
  for (const auto& [text, message] : cases) {
    write_file(path_, text);
    notices_.clear();
    const ww::Handle handle = create();
    EXPECT_THAT(notices_, ElementsAre(HasSubstr(message)));
    EXPECT_EQ(ww_load_tuning(handle.get(), path_.c_str()), WW_ERROR_BAD_FILE);
    EXPECT_EQ(chosen(handle), untuned_);
    EXPECT_THAT(failure_of([&] { add_winner(tuned_product, "plain", ""); }), HasSubstr(message));
    EXPECT_EQ(read_text(path_), text);
  }
  write_file(path_, "\xef\xbb\xbf" + good);
  EXPECT_EQ(chosen(create()), "plain split=1,warps=1 tuned");
}

TEST_F(Tuning, ConcurrentWritersLoseNothingAndLeaveNothing) {
  {
    std::vector<std::jthread> writers;
    writers.reserve(4);
    for (int n = 1; n <= 4; ++n) {
      writers.emplace_back([this, n] {
        for (int m = 1; m <= 8; ++m) add_winner(f32_product(m, n, 1), "plain", "");
      });
    }
  }
  EXPECT_EQ(read_tuning_file(path_).at(gpu_).winners.size(), 32);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_ / "tuning"), {}), 1);
}

TEST_F(Tuning, AFileKeepsEverythingOneEntryALine) {
  const std::string problem = "gemm m=1 n=2 k=3 type_a=f16";
  const TuningFile file = {{{"A \"quoted\" GPU", 3},
                            {80,
                             {{problem, {"v", "h", "x=1", 1.5, 0.25}}},
                             {{{"f", {{"t", 2}}}}, {{"v", {{"t", 0.5}}}}},
                             {{problem, {{"v", {{"x=1", 1.5}, {"x=2", 2}}}}}}}},
                           {gpu_, {90}}};
  EXPECT_EQ(update_tuning_file(path_, file), file);
  EXPECT_THAT(
      read_text(path_),
      HasSubstr(
          "\n      \"" + problem +
          R"(": {"variant": "v", "knobs": "x=1", "hash": "h", "median_us": 1.5, "spread_us": 0.25})"
          "\n"));
}

TEST_F(Tuning, ALibraryCanHoldItsTuningAndOnlyTheWinners) {
  add_winner(tuned_product, "aligned", "split=2,warps=2");
  const ww::Handle handle =
      create(toy_catalog({}, {.tuning_files = {path_}, .only_winners = true}));
  EXPECT_EQ(summary_.variants, 2);
  EXPECT_EQ(summary_.kernels, 2);
  EXPECT_EQ(chosen(handle), "aligned split=2,warps=2 tuned");
  const Product awkward(handle, f32_product(1, 3, 5));
  handle.gemm(awkward.desc, awkward.args);
  EXPECT_TRUE(awkward.is_right());
  EXPECT_THAT(failure_of([&] { toy_catalog({}, {.only_winners = true}); }),
              HasSubstr("no tuning file has a winner"));
}

TEST_F(Tuning, RecordingListsEachProblemOnce) {
  const std::string shapes = folder_ / "shapes.csv";
  setenv("WARPWRIGHT_RECORD", shapes.c_str(), 1);
  options_.ignore_environment = 0;
  for (int run = 0; run < 2; ++run) {
    const ww::Handle handle = create();
    for (const auto& desc : {tuned_product, mapped_product(), tuned_product}) handle.plan(desc);
  }
  const std::string text = read_text(shapes);
  EXPECT_THAT(text,
              testing::MatchesRegex(
                  "op,dtype,m,n,k,[^\n]*\nnn,f32,8,8,8,[^\n]*\nnt,f16,8,8,64,1,128,[^\n]*\n"));

  write_file(shapes, "precious\n");
  EXPECT_EQ(chosen(create()), untuned_);
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("not recording")));
  EXPECT_EQ(read_text(shapes), "precious\n");
}

// A GPU on which launches are dear, and `aligned` is slower than its formula claims.
TEST_F(Tuning, CalibrationRecoversTrueCostsFromNoisyTimings) {
  const ww::Handle handle = create();
  const auto selector = handle.get()->selector();
  const CostModel truth{{{"toy", {{"launch", 5}}}, {"skinny", {{"launch", 5}}}},
                        {{"aligned", {{"loop", 2}}}}};
  const Selector gpu(std::shared_ptr<const VariantSet>(selector, &selector->variants()),
                     {{gpu_, {90, {}, truth}}});
  std::mt19937 random(1);
  TimingsByProblem timings;
  for (int shape = 0; shape < 40; ++shape) {
    const Problem problem =
        make_problem(f32_product(1 << random() % 9, 8, 4 * (1 + random() % 300)));
    for (const Candidate& candidate : gpu.rank(problem, device_, {})) {
      if (candidate.reason != nullptr) continue;
      timings[to_text(problem)][std::string(candidate.variant->name)]
             [candidate.variant->rules().setting_text(candidate.setting)] =
                 candidate.predicted_ns / 1000 *
                 (0.99 + 0.002 * static_cast<double>(random() % 10));
    }
  }
  EXPECT_GT(mean_loss(measure_regret(selector->variants(), device_, timings, nullptr)), 0.1);
  EXPECT_LT(mean_loss(cross_validate(selector->variants(), device_, timings)), 0.02);
  const CostModel model = calibrate(selector->variants(), device_, timings);
  EXPECT_THAT(model.variants.at("aligned"),
              testing::Contains(testing::Pair("loop", testing::DoubleNear(2, 0.1))));

  // Another model of the same compute capability borrows the calibration.
  update_tuning_file(path_, {{{"Another GPU", 100}, {90, {}, model}}});
  handle.load_tuning(path_);
  EXPECT_EQ(chosen(handle, f32_product(8, 8, 100)), "plain split=1,warps=1");
}

// A GPU on which `aligned` is twice as slow for an odd m, which no cost term says.
TEST_F(Tuning, TreesLearnWhatTheTermsDoNotSay) {
  const ww::Handle handle = create();
  const auto selector = handle.get()->selector();
  std::mt19937 random(1);
  TimingsByProblem timings;
  while (timings.size() < 100) {
    const auto m = static_cast<std::int64_t>(32 + random() % 64);
    const Problem problem = make_problem(f32_product(m, 64, 4 * (1 + random() % 8)));
    for (const Candidate& candidate : selector->rank(problem, device_, {})) {
      if (candidate.reason != nullptr) continue;
      const bool is_slow = candidate.variant->name == "aligned" && m % 2 == 1;
      timings[to_text(problem)][std::string(candidate.variant->name)]
             [candidate.variant->rules().setting_text(candidate.setting)] =
                 candidate.predicted_ns / (is_slow ? 500 : 1000);
    }
  }
  const CostModel weights;
  EXPECT_GT(mean_loss(measure_regret(selector->variants(), device_, timings, &weights)), 0.1);
  EXPECT_LT(mean_loss(cross_validate(selector->variants(), device_, timings, &weights)), 0.02);

  const TuningFile file = {
      {gpu_, {90, {}, calibrate(selector->variants(), device_, timings, &weights)}}};
  EXPECT_THAT(file.at(gpu_).model.corrections, ElementsAre(testing::Key("gemm type_a=32-bit")));
  update_tuning_file(path_, file);
  handle.load_tuning(path_);
  for (const ww::Handle& each : {handle, create(toy_catalog({}, {.tuning_files = {path_}}))}) {
    EXPECT_THAT(chosen(each, f32_product(101, 64, 16)), testing::StartsWith("plain"));
    EXPECT_THAT(chosen(each, f32_product(102, 64, 16)), testing::StartsWith("aligned"));
  }

  const std::string text = read_text(path_);
  for (const auto& [good, bad, cause] :
       {std::array{"\"predicted\"", "\"guessed\"", "'guessed' is not a feature"},
        {"\"questions\": [[", "\"questions\": [[99", "there is no feature number 99"},
        {"\"leaves\": [", "\"leaves\": [0,", "has 65 items, but should have 64"}}) {
    write_file(path_, std::string(text).replace(text.find(good), std::strlen(good), bad));
    EXPECT_THAT(failure_of([&] { read_tuning_file(path_); }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace warpwright::runtime
