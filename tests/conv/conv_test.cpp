// Convolutions that have broken other libraries, and the calls that only convolution has.
#include <fmt/core.h>

#include <algorithm>

#include "harness/bench/stopwatch.hpp"
#include "tests/rig/rig.hpp"

namespace warpwright::harness {
namespace {

using testing::IsSubstring;

// In each pass, unless the settings name one.
std::vector<Problem> convolutions(const std::string& settings) {
  return problems_from("operation=conv," + settings);
}

std::vector<unsigned char> bits_of_result(const Trial& trial) {
  return rig().device.download<unsigned char>(trial.result().address, trial.result().span_bytes());
}

// The parameter is a dtype.
class Conv : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { require_support(problems_of("n=1,c=8,k=8,w=8,s=3")[0]); }

  static std::vector<Problem> problems_of(const std::string& settings) {
    return convolutions(fmt::format("dtype={},{}", GetParam(), settings));
  }

  static void expect_right_in_every_layout(const std::string& settings) {
    for (const std::string_view layout : runtime::layout_names) {
      std::ranges::for_each(problems_of(fmt::format("layout={},{}", layout, settings)),
                            expect_candidates_right);
    }
  }
};

TEST_P(Conv, ChannelsAndBatchesThatAreNoMultipleOfFour) {
  expect_right_in_every_layout("n=3,c=5,k=7,h=5,w=6,r=3,s=3,pad=1");
  expect_right_in_every_layout("n=5,c=2,k=33,d=3,h=3,w=4,t=2,r=3,s=2,pad_h=1");
}

TEST_P(Conv, PaddingWiderThanTheFilter) {
  expect_right_in_every_layout("n=1,c=8,k=8,h=2,w=3,r=3,s=3,pad=4");
}

TEST_P(Conv, AStrideLargerThanTheFilter) {
  expect_right_in_every_layout("n=2,c=8,k=8,h=9,w=11,r=2,s=2,stride=4,data=integers");
}

TEST_P(Conv, ASinglePlaneUnderADeepWindow) {
  for (const char* shape : {"c=16,d=1,t=4,pad_d=2,stride_d=2", "c=3,d=2,t=6,pad_d=3,stride_d=3"}) {
    std::ranges::for_each(problems_of(fmt::format("n=2,k=16,h=3,w=4,data=integers,{}", shape)),
                          expect_candidates_right);
  }
}

TEST_P(Conv, AnImageOfOver65536Pixels) {
  // The stride leaves the emulator few outputs, but they still reach the last pixel.
  const std::string shape = "n=1,c=8,k=8,h=259,w=259,r=3,s=3,data=integers";
  for (const Problem& problem : problems_of(shape + (on_emulator() ? ",stride=32" : ""))) {
    if (on_emulator() && problem["pass"] == WW_PASS_INPUT_GRADIENT) {
      expect_launchable(problem, candidates_for(problem));
    } else {
      expect_candidates_right(problem);
    }
  }
}

TEST_P(Conv, AnUnfoldedInputOfOver2To32Elements) {
  for (const Problem& problem : problems_of("n=8,c=16,k=8,h=840,w=840,r=7,s=7,data=integers")) {
    const runtime::ConvProblem conv = problem.as<runtime::ConvProblem>().value();
    ASSERT_GT(conv.n * conv.p * conv.q * conv.c * conv.r * conv.s, int64_t{1} << 32);
    if (on_emulator()) {
      expect_launchable(problem, candidates_for(problem));
      continue;
    }
    const Trial trial(rig().device, *rig().oracle, problem);
    const Contender chosen = rig().library.choose(problem, true);
    expect_right(trial, trial.check(chosen), chosen.candidate);
  }
}

TEST_P(Conv, TheFilterGradientRepeatsBitForBit) {
  const Problem problem = problems_of(
      fmt::format("pass=filter_gradient,type_result=f32,data=normal,c=8,k=16,r=3,s=3,pad=1,{}",
                  on_emulator() ? "n=4,h=12,w=12" : "n=64,h=56,w=56"))[0];
  const Trial trial(rig().device, *rig().oracle, problem);
  for (const Candidate& candidate : candidates_for(problem, 3)) {
    const Contender contender = rig().library.plan(problem, candidate);
    expect_right(trial, trial.check(contender), candidate);
    const std::vector<unsigned char> bits = bits_of_result(trial);
    // From a graph, whose second call finds the first one's leavings in the workspace.
    trial.reset_result();
    const Replay replay(rig().device, trial, contender, 2, 1);
    rig().device.check(
        rig().device.driver().graph_launch(replay.graph.get(), rig().device.stream()),
        "replay a graph");
    EXPECT_TRUE(bits_of_result(trial) == bits) << candidate.name();
  }
}

TEST_P(Conv, PointwiseAndCoveringFiltersRunAsProducts) {
  for (const std::string_view layout : runtime::layout_names) {
    for (const char* shape :
         {"n=3,c=16,k=24,h=2,w=4,beta=0.5", "n=3,c=5,k=7,w=3,has_bias=1,activation=relu",
          "n=8,c=4,k=16,h=2,w=3,r=2,s=3", "n=2,c=8,k=8,has_bias=1,stride=2"}) {
      for (const Problem& problem : problems_of(fmt::format("layout={},{}", layout, shape))) {
        const std::vector<Candidate> legal = rig().library.candidates(problem);
        const auto product = std::ranges::find_if(
            legal, [](const Candidate& candidate) { return candidate.family.starts_with("gemm"); });
        ASSERT_NE(product, legal.end()) << describe(problem);
        const Trial trial(rig().device, *rig().oracle, problem);
        expect_right(trial, trial.check(rig().library.plan(problem, *product)), *product);
      }
    }
  }
  const Problem layer = problems_of("pass=forward,n=32,c=256,k=512,h=28,w=28")[0];
  // A plain f32 product keeps off the tensor cores, and in tf32 and f32_split the two share a main
  // loop and tie. So with 32-bit tensors the winner depends on the GPU.
  const bool may_convolve = !GetParam().ends_with("16");
  const std::string family = rig().library.choose(layer, false).candidate.family;
  EXPECT_TRUE(family.starts_with("gemm") || (may_convolve && family == "conv_wgmma")) << family;
}

TEST_P(Conv, OneCallFindsAlignmentAndAWorkspaceByItself) {
  for (const Problem& problem : problems_of("n=2,c=8,k=8,h=5,w=5,r=3,s=3,direct_only=1,beta=1,"
                                            "align_input=4,align_filter=4,align_result=4")) {
    const Trial trial(rig().device, *rig().oracle, problem);
    ww_conv_desc desc = conv_desc(problem);
    desc.align_input = desc.align_filter = desc.align_result = 0;
    const ww_conv_args args = conv_arguments(trial.arguments());
    trial.reset_result();
    ASSERT_EQ(ww_conv(rig().library.handle(), &desc, &args, rig().device.stream()), WW_SUCCESS)
        << ww_last_error();
    expect_right(trial, trial.judge(), {"one call"});
  }
}

TEST_P(Conv, OneCallByNameReadsTheFilterEvenIfItIsConstant) {
  const Problem problem = problems_of(
      "pass=forward,n=8,c=64,k=64,h=6,w=6,r=3,s=3,layout=channels_first,constant_filter=1")[0];
  const Trial trial(rig().device, *rig().oracle, problem);
  const std::vector<ww_field> fields = given_fields(problem);
  const ww_problem posed = {sizeof posed, "conv", fields.data(), fields.size()};
  const Arguments operands = trial.arguments();
  const ww_arguments args = operands.view();
  trial.reset_result();
  ASSERT_EQ(ww_call(rig().library.handle(), &posed, &args, rig().device.stream()), WW_SUCCESS)
      << ww_last_error();
  expect_right(trial, trial.judge(), {"one call"});
}

INSTANTIATE_TEST_SUITE_P(In, Conv, testing::ValuesIn(dtype_names(runtime::conv_schema())),
                         [](const auto& info) { return info.param; });

// On a plan of the most promising candidate that rounds more than a direct sum.
class Transformed : public testing::Test {
 protected:
  void SetUp() override {
    const std::vector<Candidate> legal = rig().library.candidates(problem_);
    const auto found =
        std::ranges::find_if(legal, [](auto& each) { return each.error_growth > 1; });
    if (found == legal.end() && !rig().library.options().catalogs.empty()) GTEST_SKIP();
    ASSERT_NE(found, legal.end());
    candidate_ = *found;
  }

  Owned<ww_plan*> plan(const ww_conv_desc& desc) const {
    const ww_plan_options options = {sizeof options, candidate_.variant.c_str(),
                                     candidate_.knobs.c_str()};
    ww_plan* made = nullptr;
    EXPECT_EQ(ww_conv_plan(rig().library.handle(), &desc, &options, &made), WW_SUCCESS)
        << ww_last_error();
    return {made, ww_plan_destroy};
  }

  const std::string shape_ = "pass=forward,n=2,c=8,k=8,h=6,w=6,r=3,s=3,pad=1,max_error_growth=1000";
  const Problem problem_ = convolutions(shape_)[0];
  Candidate candidate_;
};

TEST_F(Transformed, TheCallerCanRuleItOutOrCapTheWorkspace) {
  const std::string layer =
      "pass=forward,n=64,c=256,k=256,h=28,w=28,r=3,s=3,pad=1,max_error_growth=1000";
  EXPECT_GT(rig().library.choose(convolutions(layer)[0], false).candidate.error_growth, 1);
  for (const Candidate& each :
       rig().library.candidates(convolutions(layer + ",direct_only=1")[0])) {
    EXPECT_EQ(each.error_growth, 1) << each.name();
  }
  const ww_plan_options none = {.size = sizeof none, .limit_workspace = 1};
  ww_plan* made = nullptr;
  const ww_conv_desc desc = conv_desc(convolutions(layer)[0]);
  ASSERT_EQ(ww_conv_plan(rig().library.handle(), &desc, &none, &made), WW_SUCCESS)
      << ww_last_error();
  EXPECT_EQ(ww_plan_workspace_bytes(made), 0);
  ww_plan_destroy(made);
}

TEST_F(Transformed, APreparedFilterSavesALaunchAndMustBeGiven) {
  const Problem constant = convolutions(shape_ + ",constant_filter=1")[0];
  const auto usual = plan(conv_desc(problem_));
  const auto prepared = plan(conv_desc(constant));
  EXPECT_EQ(ww_plan_prepared_filter_bytes(usual.get()), 0);
  EXPECT_GT(ww_plan_prepared_filter_bytes(prepared.get()), 0);
  EXPECT_LT(ww_plan_workspace_bytes(prepared.get()), ww_plan_workspace_bytes(usual.get()));
  EXPECT_LT(ww_plan_candidate(prepared.get())->launches, ww_plan_candidate(usual.get())->launches);

  // A trial passes no filter once it has prepared one.
  const Trial trial(rig().device, *rig().oracle, constant);
  expect_right(trial, trial.check(rig().library.plan(constant, candidate_)), candidate_);
  const Workspace workspace(rig().device, ww_plan_workspace_bytes(prepared.get()));
  Arguments operands = trial.arguments();
  workspace.attach_to(operands);
  const ww_conv_args args = conv_arguments(operands);
  EXPECT_EQ(ww_conv_run(prepared.get(), &args, nullptr), WW_ERROR_INVALID_ARGUMENT);
  EXPECT_PRED_FORMAT2(IsSubstring, "prepared_filter is null", ww_last_error());
}

TEST_F(Transformed, TooSmallAWorkspaceIsRefusedWithTheNumbers) {
  const auto planned = plan(conv_desc(problem_));
  const size_t needed = ww_plan_workspace_bytes(planned.get());
  const Trial trial(rig().device, *rig().oracle, problem_);
  Arguments operands = trial.arguments();
  const Workspace workspace(rig().device, needed - 1);
  workspace.attach_to(operands);
  const ww_conv_args args = conv_arguments(operands);
  trial.reset_result();
  EXPECT_EQ(ww_conv_run(planned.get(), &args, rig().device.stream()), WW_ERROR_INVALID_ARGUMENT);
  EXPECT_PRED_FORMAT2(
      IsSubstring, fmt::format("workspace_bytes is {}, but the plan needs {}", needed - 1, needed),
      ww_last_error());
  EXPECT_EQ(trial.judge().written_in_buffer, 0);

  const ww_gemm_args of_product = ww_gemm_args_of(args.input, args.filter, args.result);
  EXPECT_EQ(ww_gemm_run(planned.get(), &of_product, nullptr), WW_ERROR_INVALID_ARGUMENT);
  EXPECT_PRED_FORMAT2(IsSubstring, "the plan is for conv", ww_last_error());
}

}  // namespace
}  // namespace warpwright::harness
