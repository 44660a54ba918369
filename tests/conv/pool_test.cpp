// Poolings that have broken other libraries, mostly on examples worked out by hand.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "harness/numbers.hpp"
#include "tests/rig/rig.hpp"

namespace warpwright::harness {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using Values = std::vector<double>;

const double nan = std::nan("");

// Every channel and image gets the same line of values.
void store_lines(const Tensor& tensor, const Values& line) {
  std::vector<unsigned char> bytes(tensor.span_bytes());
  for (int64_t index = 0; index < tensor.elements(); ++index) {
    encode(tensor.type, line[index % line.size()],
           &bytes[tensor.offset_of(index) * size_of(tensor.type)]);
  }
  rig().device.upload(tensor.address, bytes.data(), bytes.size());
}

bool holds_lines(const Tensor& tensor, const Values& line) {
  const Values values = download_values(rig().device, tensor);
  const double precision = 4 * rounding_of(tensor.type).relative;
  for (size_t index = 0; index < values.size(); ++index) {
    const double expected = line[index % line.size()];
    const bool is_near = std::abs(values[index] - expected) <= precision * std::abs(expected);
    if (std::isnan(expected) ? !std::isnan(values[index]) : !is_near) return false;
  }
  return tensor.axes[4].extent == std::ssize(line);
}

// The parameter is a dtype.
class Pool : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { require_support(problems_of("n=1,c=8,w=8,s=2")[0]); }

  static std::vector<Problem> problems_of(const std::string& settings) {
    return problems_from(fmt::format("operation=pool,dtype={},{}", GetParam(), settings));
  }

  // With a `gradient`, the result is the input's gradient.
  static void expect_line(const std::string& settings, const Values& input, const Values& gradient,
                          const Values& result) {
    for (const std::string_view layout : runtime::layout_names) {
      const Problem problem = problems_of(fmt::format("n=8,c=8,w={},layout={},{}", input.size(),
                                                      layout, settings))[gradient.empty() ? 0 : 1];
      const Trial trial(rig().device, *rig().oracle, problem);
      store_lines(trial["input"], input);
      store_lines(trial["output_gradient"], gradient);
      for (const Candidate& candidate : candidates_for(problem)) {
        trial.check(rig().library.plan(problem, candidate));
        EXPECT_TRUE(holds_lines(trial.result(), result))
            << candidate.name() << " on " << describe(problem);
      }
    }
  }
};

TEST_P(Pool, TheGradientsOfOverlappingWindowsAddUp) {
  expect_line("s=3,stride=1", {1, 5, 2, 3, 0}, {1, 2, 4}, {0, 3, 0, 4, 0});
  expect_line("s=2,stride=1,mode=average", {0, 0, 0, 0}, {2, 4, 8}, {1, 3, 6, 4});
}

TEST_P(Pool, TheFirstOfEqualsTakesTheGradient) {
  expect_line("s=2", {7, 7, -0.0, 0.0}, {1, 2}, {1, 0, 2, 0});
}

TEST_P(Pool, PaddingNeverWins) {
  expect_line("s=3,stride=2,pad=1", {-INFINITY, -4, -5, -6, -3}, {}, {-4, -4, -3});
}

TEST_P(Pool, NaNPropagates) {
  expect_line("s=2", {nan, 1, 2, nan, 3, 4}, {}, {nan, nan, 4});
  expect_line("s=2", {nan, 1, 2, nan, 3, 4}, {1, 2, 3}, {1, 0, 0, 2, 0, 3});
  expect_line("s=2,mode=average", {nan, 1, 2, 4}, {}, {nan, 3});
  expect_line("s=2,mode=l2", {1, nan, 3, 4}, {}, {nan, 5});
}

TEST_P(Pool, AveragesAreReallyComputed) {
  expect_line("s=2,pad=1,mode=average", {2, 4, 8, 6}, {}, {2, 6, 6});
  expect_line("s=2,pad=1,mode=average", {2, 4, 8, 6}, {1, 2, 3}, {1, 1, 1, 3});
  expect_line("s=2,pad=1,mode=average_with_padding", {2, 4, 8, 6}, {}, {1, 6, 3});
  expect_line("s=2,pad=1,mode=average_with_padding", {2, 4, 8, 6}, {1, 2, 3}, {0.5, 1, 1, 1.5});
}

TEST_P(Pool, L2IsReallyComputed) {
  expect_line("s=2,mode=l2", {3, -4, 0, 0}, {}, {5, 0});
  expect_line("s=2,mode=l2", {3, -4, 0, 0}, {10, 1}, {6, -8, 0, 0});
}

TEST_P(Pool, WindowsSpanChannelsAndThreeDimensions) {
  for (const std::string_view layout : runtime::layout_names) {
    for (const char* shape :
         {"n=3,c=12,j=4",
          "n=2,c=5,d=3,h=3,w=4,j=2,t=2,r=2,s=3,stride=1,stride_c=1,pad_w=1,mode=l2"}) {
      std::ranges::for_each(problems_of(fmt::format("layout={},{}", layout, shape)),
                            expect_candidates_right);
    }
  }
}

TEST_P(Pool, OneCallFindsAlignmentByItself) {
  for (const Problem& problem :
       problems_of("n=2,c=8,h=4,w=4,r=2,s=2,align_input=4,align_result=4")) {
    const Trial trial(rig().device, *rig().oracle, problem);
    ww_pool_desc desc =
        ww_pool_desc_of(static_cast<ww_type>(problem.type()), WW_POOL_MAX, 2, 8, 4, 4, 2, 2);
    desc.pass = static_cast<int32_t>(problem["pass"]);
    const Arguments given = trial.arguments();
    const ww_pool_args args =
        ww_pool_args_of(given["input"], given["output_gradient"], given["result"]);
    trial.reset_result();
    ASSERT_EQ(ww_pool(rig().library.handle(), &desc, &args, rig().device.stream()), WW_SUCCESS)
        << ww_last_error();
    expect_right(trial, trial.judge(), {"one call"});
  }
}

TEST(PoolDescriptor, CarriesPaddingPowerAndIndices) {
  // The trials lend their tensors.
  const std::vector<Problem> passes =
      problems_from("operation=pool,n=1,c=1,w=5,s=2,ceil_mode=1,has_indices=1");
  require_support(passes[0]);
  const Trial forward(rig().device, *rig().oracle, passes[0]);
  const Trial backward(rig().device, *rig().oracle, passes[1]);
  const Arguments given = forward.arguments();
  const auto run = [](const ww_pool_desc& desc, const ww_pool_args& args) {
    ASSERT_EQ(ww_pool(rig().library.handle(), &desc, &args, rig().device.stream()), WW_SUCCESS)
        << ww_last_error();
  };
  store_lines(forward["input"], {3, -4, 0, 1, 5});
  ww_pool_desc desc = ww_pool_desc_of(WW_TYPE_F32, WW_POOL_LP, 1, 1, 1, 5, 1, 2);
  desc.power = 0.5, desc.padding = WW_PADDING_SAME_LOWER;
  ww_pool_args args = ww_pool_args_of(given["input"], nullptr, given["result"]);
  run(desc, args);
  EXPECT_THAT(download_values(rig().device, forward["result"]),
              Pointwise(DoubleNear(1e-5), {3.0, 4.0, 6 + 2 * std::sqrt(5.0)}));

  desc.mode = WW_POOL_MAX, desc.padding = WW_PADDING_GIVEN, desc.ceil_mode = 1;
  args.indices = static_cast<int64_t*>(given["indices"]);
  run(desc, args);
  EXPECT_THAT(download_values(rig().device, forward["indices"]), ElementsAre(0, 3, 4));

  desc.pass = WW_PASS_INPUT_GRADIENT;
  args.input = nullptr, args.output_gradient = given["result"];
  args.result = backward.arguments()["result"];
  run(desc, args);
  EXPECT_THAT(download_values(rig().device, backward["result"]), ElementsAre(3, 0, 0, 1, 5));
}

// ww_pool_output_extents() has no catalog, so it repeats the declaration's arithmetic.
TEST(PoolDescriptor, OutputExtentsAreTheDeclaredOnes) {
  const Schema& schema = *problem_from("operation=pool,n=1,c=1").schema;
  std::mt19937 random(1);
  const auto draw = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int trial = 0; trial < 2000; ++trial) {
    ww_pool_desc desc = ww_pool_desc_of(WW_TYPE_F32, WW_POOL_MAX, 1, 1, 1, 1, 1, 1);
    const std::string settings = fmt::format(
        "n=1,c=1,w={},s={},pad_w={},extra_pad_w={},stride_w={},dilation_w={},ceil_mode={}",
        desc.w = draw(1, 9), desc.s = draw(1, 4), desc.pad_w = draw(0, 3),
        desc.extra_pad_w = draw(-2, 2), desc.stride_w = draw(1, 5), desc.dilation_w = draw(1, 3),
        desc.ceil_mode = draw(0, 1));
    std::array<int64_t, 4> extents{};
    if (ww_pool_output_extents(&desc, extents.data()) == WW_SUCCESS) {
      EXPECT_EQ(make_problem(schema, parse_settings(settings))["q"], extents[3]) << settings;
    } else {
      EXPECT_THROW(make_problem(schema, parse_settings(settings)), std::invalid_argument);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(In, Pool, testing::Values("f32", "f16", "bf16"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace warpwright::harness
