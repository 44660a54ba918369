#include <random>
#include <thread>

#include "lib/api/handle.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using Selection = RuntimeTest;

TEST_F(Selection, TakesTheCheapestLegalCandidate) {
  const ww::Handle handle = create();
  const auto chosen = [&](const ww_gemm_desc& desc) {
    return label(handle.plan(desc).candidate());
  };
  EXPECT_EQ(chosen(f32_product(500, 8, 8)), "aligned split=1,warps=1");
  EXPECT_EQ(chosen(f32_product(500, 8, 9)), "plain split=1,warps=1");
  EXPECT_EQ(chosen(f32_product(2, 8, 8)), "skinny split=1,warps=1");
  EXPECT_EQ(chosen(f32_product(8, 8, 4000)), "aligned split=4,warps=1");
  EXPECT_DOUBLE_EQ(handle.plan(f32_product(8, 8, 4000)).candidate().predicted_us, 22);
}

TEST_F(Selection, RespectsTheWorkspaceLimit) {
  const ww::Handle handle = create();
  const ww_gemm_desc desc = f32_product(8, 8, 4000);
  EXPECT_EQ(handle.plan(desc, limiting(1280)).candidate().knobs, "split=4,warps=1");
  EXPECT_EQ(handle.plan(desc, limiting(1279)).candidate().knobs, "split=2,warps=1");
  EXPECT_EQ(handle.plan(desc, limiting(0)).workspace_bytes(), 0);
  EXPECT_THAT(failure_of([&] { handle.plan(mapped_product(), limiting(5)); }),
              HasSubstr("needs at least 1024"));
}

// Selection goes by the shortlists that packing compiled; the listing never does.
TEST_F(Selection, TheShortlistAgreesWithTheListing) {
  const ww::Handle handle = create();
  const ww_device_info device = ww::known_device("h100-pcie");
  std::mt19937 random(1);
  const auto extent = [&] { return std::int64_t(1 + random() % (2 << random() % 12)); };
  for (int trial = 0; trial < 1000; ++trial) {
    ww_gemm_desc desc = f32_product(extent(), extent(), extent());
    desc.align_a = 4 << random() % 3;
    desc.batch_invariant = trial % 5 == 0;
    const auto candidates = handle.candidates(desc, &device, limiting(extent() * extent()));
    ASSERT_EQ(candidates[0].choice, WW_CHOSEN_BY_MODEL) << to_text(make_problem(desc));
  }
}

// A selection works in memory that the one before has left, and that no other thread may share.
TEST_F(Selection, AChoiceDependsOnNoOtherSelection) {
  const auto selector = create().get()->selector();
  const ww_device_info device = ww::known_device("h100");
  std::vector<Problem> problems;
  std::vector<Candidate> listed;
  for (int index = 1; index <= 300; ++index) {
    ww_gemm_desc desc = f32_product(1 + index * index % 601, 8, 1 + index * 37 % 5000);
    desc.batch_invariant = index % 5 == 0;
    listed.push_back(selector->rank(problems.emplace_back(make_problem(desc)), device, {})[0]);
  }
  std::vector<std::jthread> threads;
  for (const std::size_t step : {1, 7, 11, 13}) {
    threads.emplace_back([&, step] {
      for (std::size_t turn = 0; turn < 10 * problems.size(); ++turn) {
        const std::size_t index = turn * step % problems.size();
        const Candidate chosen =
            selector->choose(problems[index], device, {}).value_or(Choice{}).candidate;
        ASSERT_EQ(std::tie(chosen.variant, chosen.setting),
                  std::tie(listed[index].variant, listed[index].setting));
        ASSERT_DOUBLE_EQ(chosen.predicted_ns, listed[index].predicted_ns);
      }
    });
  }
}

// These settings need several programs, and the best is among the last.
TEST_F(Selection, AVariantMayHaveMoreSettingsThanAProgramHolds) {
  std::string values = "2";
  for (int warps = 3; warps <= 7000; ++warps) values += concat(",", warps);
  const ww::Handle handle =
      create(toy_catalog({{"[1, 2]", "[" + values + "]"},
                          {"waves * ",
                           "max(m - warps, warps - m) * 9999 + (split != 4) * (n + warps) * k + "
                           "(n < warps * warps * split) + (k < warps * warps * warps * split) + "
                           "(k < warps * 9999 + split) + waves * "}}));
  const ww_device_info device = ww::known_device("h100");
  const auto selector = handle.get()->selector();
  const auto choice = selector->choose(make_problem(f32_product(6990, 8, 9)), device, {});
  const Candidate listed = selector->rank(make_problem(f32_product(6990, 8, 9)), device, {})[0];
  const auto slots = std::make_unique_for_overwrite<Program::Slots>();
  const Screen* screen = selector->variants().screens(GemmProblem::schema()).at(0);
  EXPECT_GT(screen->pass(make_problem(f32_product(1, 1, 1)), device, *slots).size(), 1);
  ASSERT_TRUE(choice);
  EXPECT_EQ(listed.variant->rules().setting_text(listed.setting), "split=4,warps=6990");
  EXPECT_EQ(choice.value_or(Choice{}).candidate.setting, listed.setting);
}

// The difference between these settings' costs is one that doubles would round away.
TEST_F(Selection, HugeValuesStayExact) {
  std::string values = "2";
  for (int warps = 3; warps <= 40; ++warps) values += concat(",", warps);
  const auto selector =
      create(toy_catalog({{"[1, 2]", "[" + values + "]"},
                          {"waves * ", "((m << 57) + warps) % 37 * 99999 + waves * "}}))
          .get()
          ->selector();
  const auto choice =
      selector->choose(make_problem(f32_product(37, 8, 9)), ww::known_device("h100"), {});
  ASSERT_TRUE(choice);
  const Candidate chosen = choice.value_or(Choice{}).candidate;
  EXPECT_EQ(chosen.variant->rules().setting_text(chosen.setting), "split=1,warps=37");
}

// Only compiling a variant would find the damage.
TEST_F(Selection, ChoosingReadsNoExpression) {
  const ww_catalog* good = toy_catalog();
  std::string bytes(static_cast<const char*>(good->data), good->bytes);
  bytes.replace(bytes.find("waves * "), 5, "wives");
  const ww_catalog catalog{bytes.data(), bytes.size()};
  const auto selector = create(&catalog).get()->selector();
  const Problem problem = make_problem(f32_product(500, 8, 9));
  const ww_device_info device = ww::known_device("h100");
  EXPECT_TRUE(selector->choose(problem, device, {}));
  EXPECT_THAT(failure_of([&] { selector->rank(problem, device, {}); }), HasSubstr("'wives'"));
}

TEST_F(Selection, ListsWhyEachOtherVariantIsIllegal) {
  std::map<std::string, std::string> reasons;
  const ww::Handle handle = create();
  for (const auto& candidate : handle.candidates(f32_product(3, 3, 3)))
    reasons[candidate.variant] = candidate.reason;
  EXPECT_EQ(reasons, (decltype(reasons){{"plain", ""},
                                        {"aligned", "it needs align_a == 16 && lda % 4 == 0"},
                                        {"skinny", "it needs m <= 2"},
                                        {"mapped", "f16 only"}}));
  const ww_device_info ampere = ww::known_device("A100");
  EXPECT_EQ(handle.candidates(f32_product(3, 3, 3), &ampere)[0].reason,
            "it was not built for this GPU");
}

TEST_F(Selection, BatchInvariantModeKeepsToOneSummation) {
  const ww::Handle handle = create();
  for (const int m : {1, 2, 3, 1000}) {
    ww_gemm_desc desc = f32_product(m, 8, 4000);
    desc.batch_invariant = 1;
    EXPECT_EQ(label(handle.plan(desc).candidate()), "aligned split=1,warps=1");
  }
  ww_gemm_desc row = f32_product(1, 8, 4000);
  row.batch_invariant = 1;
  EXPECT_THAT(failure_of([&] { handle.plan(row, forcing("skinny")); }), HasSubstr("another order"));
  const auto* same_order =
      toy_catalog({{R"("family": "skinny")", R"("family": "skinny", "summation": "toy")"}});
  EXPECT_EQ(create(same_order).plan(row).candidate().variant, "skinny");
}

TEST_F(Selection, AWrongForcedChoiceIsToldWhatExists) {
  const ww::Handle handle = create();
  const auto failure = [&](const char* variant, const char* knobs) {
    return failure_of([&] { handle.plan(f32_product(3, 3, 3), forcing(variant, knobs)); });
  };
  EXPECT_THAT(failure("fancy", nullptr), HasSubstr("no catalog has it"));
  EXPECT_THAT(failure("plain", "split=3"), HasSubstr("are: split=1|2|4, warps=1|2"));
  EXPECT_THAT(failure("plain", "split"), HasSubstr("knobs has 'split'"));
  EXPECT_THAT(failure("plain", "split=1,split=2"), HasSubstr("contradict"));
  EXPECT_THAT(failure(nullptr, "split=1"), HasSubstr("name one too"));
  EXPECT_THAT(failure("skinny", nullptr), HasSubstr("it needs m <= 2"));
}

TEST_F(Selection, ARefusalNamesTheNearestSupportedProblem) {
  const std::pair<const char*, const char*> cases[] = {
      {"type_a=f32 type_d=f16", "has type_d = f32;"},
      {"type_a=f32 activation=gelu", "has activation = none;"},
      {"type_a=f16", "has transpose_b = 1;"},
      {"type_a=f16 transpose_b=1 lda=9", "has lda = 16"},
      {"type_a=f32 type_compute=tf32 sum_batch=1", "has type_compute = f32, sum_batch = 0;"},
      {"type_a=i8", "has type_a = f32;"}};
  const ww::Handle handle = create();
  for (const auto& [fields, nearest] : cases) {
    const ww_gemm_desc desc =
        to_desc(*parse_problem(std::string("gemm m=8 n=8 k=8 ") + fields).as<GemmProblem>());
    EXPECT_THAT(failure_of([&] { handle.plan(desc); }),
                testing::AllOf(HasSubstr("UNSUPPORTED"), HasSubstr(nearest)));
  }
}

TEST_F(Selection, SeveralCatalogsMakeOneHandle) {
  const ww_catalog* catalogs[] = {toy_catalog(),
                                  toy_catalog({{R"("plain")", R"("mine")"}, {"* 30", "* 1"}})};
  options_.catalogs = catalogs;
  options_.catalog_count = 2;
  const ww_device_info device = ww::known_device("h100");
  const auto candidates = ww::Handle(options_).candidates(f32_product(1, 8, 8), &device);
  EXPECT_EQ(candidates[0].variant, "mine");
  EXPECT_EQ(candidates.size(), 4 * 6 + 1);
}

TEST(Targets, RunWhereCudaSaysTheyDo) {
  const std::tuple<const char*, int, bool> cases[] = {
      {"sm_90a", 90, true},      {"sm_90a", 100, false},      {"sm_80", 89, true},
      {"sm_86", 80, false},      {"sm_80", 90, false},        {"compute_80", 120, true},
      {"compute_80", 75, false}, {"compute_100f", 103, true}, {"compute_100f", 120, false}};
  for (const auto& [target, capability, runs] : cases)
    EXPECT_EQ(target_runs_on(target, capability), runs) << target;
}

TEST(ProblemText, NamesEachProblemInOneWay) {
  for (const char* text : {"gemm m=1 n=2 k=3 type_a=e4m3",
                           "gemm m=1 n=2 k=0 lda=9 ldd=4 transpose_a=1 type_a=f16 type_d=f32",
                           "gemm m=4 n=4 k=4 batch=2 stride_d=16 align_b=4 type_a=f32 "
                           "type_compute=tf32 bias_axis=per_row"}) {
    EXPECT_EQ(to_text(parse_problem(text)), text);
  }
  EXPECT_EQ(to_text(parse_problem(
                "gemm type_a=f32 k=3 n=2 m=1 lda=3 stride_a=7 align_a=256 type_bias=f16")),
            "gemm m=1 n=2 k=3 type_a=f32");
}

}  // namespace
}  // namespace warpwright::runtime
