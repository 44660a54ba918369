// Stochastic rounding of D. A and B are all ones and k is 8, so alpha sets every result exactly.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tests/gemm/arrays.hpp"

namespace warpwright::harness {
namespace {

struct Draw {
  uint64_t seed = 0;
  uint64_t offset = 0;
  const uint64_t* offset_pointer = nullptr;
};

Problem rounded(const std::string& settings) {
  return problem_from("op=nt,k=8,rounding=stochastic," + settings);
}

std::vector<double> results(const Problem& problem, const Contender& contender, double value,
                            const Draw& draw) {
  const auto ones = [&](int64_t rows) {
    return Array(problem["type_a"], std::vector<double>(problem["batch"] * rows * problem["k"], 1));
  };
  const Array a = ones(problem["m"]), b = ones(problem["n"]);
  const Array d(problem["type_d"],
                std::vector<double>(problem["batch"] * problem["m"] * problem["n"]));
  Arguments args = arguments_of(problem, a, b, d);
  args.scalar("alpha").real = static_cast<float>(value / static_cast<double>(problem["k"]));
  args.scalar("random_seed").integer = static_cast<int64_t>(draw.seed);
  args.scalar("random_offset").integer = static_cast<int64_t>(draw.offset);
  args["random_offset_pointer"] = const_cast<uint64_t*>(draw.offset_pointer);
  launch_and_wait(contender, args);
  return d.values();
}

std::vector<double> results(const Problem& problem, double value, const Draw& draw = {}) {
  return results(problem, rig().library.choose(problem, true), value, draw);
}

TEST(StochasticRounding, GoesUpAsOftenAsTheDroppedFraction) {
  struct Case {
    const char* settings;
    double toward_zero, step, fraction;
  };
  for (const auto& [settings, toward_zero, step, fraction] : {
           Case{"dtype=f16", 1, 0x1p-10, 0.25},
           Case{"dtype=f16", -2047, -1, 0.875},
           Case{"dtype=f16", 3 * 0x1p-24, 0x1p-24, 0.375},  // Subnormal.
           Case{"dtype=f16", 0, -0x1p-24, 0x1p-5},
           Case{"dtype=f16,mantissa_bits=4", 0x1p-18, 0x1p-18, 0.75},
           Case{"dtype=bf16", 96, 0.5, 0x1p-6},
           Case{"dtype=bf16,mantissa_bits=2", -5, -1, 0.5},
           Case{"dtype=f32,mantissa_bits=15", 1, 0x1p-15, 0.625},
           Case{"dtype=f32,type_d=bf16", 0x1p-130, 0x1p-133, 0.25},
       }) {
    SCOPED_TRACE(fmt::format("{} from {}", settings, toward_zero));
    const auto all = results(rounded(fmt::format("m=128,n=128,{}", settings)),
                             toward_zero + fraction * step, {.seed = 7});
    const auto count = static_cast<double>(all.size());
    const auto away = static_cast<double>(std::ranges::count(all, toward_zero + step));
    EXPECT_EQ(away + static_cast<double>(std::ranges::count(all, toward_zero)), count);
    EXPECT_NEAR(away / count, fraction, 4 * std::sqrt(fraction * (1 - fraction) / count));
  }
}

TEST(StochasticRounding, LeavesWhatFitsInfinityAndNaN) {
  const Problem problem = rounded("dtype=f16,m=16,n=16");
  for (const double value : {0.0, 0x1p-24, -1.5, 65504.0, double{INFINITY}, -double{INFINITY}}) {
    EXPECT_EQ(results(problem, value), std::vector<double>(256, value));
  }
  EXPECT_TRUE(std::ranges::all_of(results(problem, NAN), [](double x) { return std::isnan(x); }));
}

TEST(StochasticRounding, EveryVariantDrawsTheSameBits) {
  for (const char* dtype : {"f16", "bf16", "f32"}) {
    const Problem problem =
        rounded(fmt::format("dtype={},mantissa_bits=5,m=70,n=136,batch=2", dtype));
    const Draw draw = {.seed = 0x123456789abcdef, .offset = uint64_t{3} << 40};
    for (const double value : {1.01, -1.01 * 0x1p-16}) {  // The second is an f16 subnormal.
      const std::vector<double> first = results(problem, value, draw);
      std::set<std::string> seen;
      for (const Candidate& candidate : rig().library.candidates(problem)) {
        if (!seen.insert(candidate.variant).second) continue;
        EXPECT_TRUE(results(problem, rig().library.plan(problem, candidate), value, draw) == first)
            << candidate.name() << " at " << value;
      }
    }
  }
}

TEST(StochasticRounding, SeedsOffsetsAndPlacesAreIndependent) {
  const Problem problem = rounded("dtype=bf16,m=64,n=64,batch=2");
  const auto draw = [&](const Draw& given) { return results(problem, 1 + 0x1p-8, given); };
  const std::vector<double> first = draw({1, 1});
  const auto agreement = [&](const std::vector<double>& other, size_t shift) {
    double same = 0;
    for (size_t at = 0; at < 4096; ++at) same += first[at] == other[at + shift] ? 1 : 0;
    return same / 4096;
  };
  for (const Draw& other : {Draw{2, 1}, Draw{1, 2}, Draw{1 + (uint64_t{1} << 32), 1}}) {
    EXPECT_NEAR(agreement(draw(other), 0), 0.5, 0.03);
  }
  for (const size_t shift : {1, 4, 64, 4096}) EXPECT_NEAR(agreement(first, shift), 0.5, 0.03);
}

TEST(StochasticRounding, AnOffsetOnTheDeviceIsAdded) {
  const Block block = rig().device.memory().take(sizeof(uint64_t));
  const uint64_t more = UINT32_MAX;
  rig().device.upload(*block, &more, sizeof more);
  for (const char* dtype : {"f16", "f32"}) {
    const Problem problem = rounded(fmt::format("dtype={},mantissa_bits=5,m=16,n=16", dtype));
    EXPECT_EQ(results(problem, 1.01, {5, 2, reinterpret_cast<const uint64_t*>(*block)}),
              results(problem, 1.01, {5, 2 + more}));
  }
}

// The published output of Philox4x32-10 for a key and a counter of zero.
TEST(StochasticRounding, TheGeneratorIsPhilox) {
  const Problem problem = rounded("dtype=f32,mantissa_bits=1,m=1,n=4");
  size_t column = 0;
  for (const uint32_t word : {0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U}) {
    const double least_that_rises = 1.5 - (word & 0x3fffff) * 0x1p-23;
    EXPECT_EQ(results(problem, least_that_rises)[column], 1.5);
    EXPECT_EQ(results(problem, least_that_rises - 0x1p-23)[column], 1);
    ++column;
  }
}

TEST(StochasticRounding, BadSettingsAreNamed) {
  for (const auto& [settings, message] : {
           std::pair{"dtype=bf16,mantissa_bits=8", "mantissa_bits is 8"},
           {"dtype=f16,rounding=nearest,mantissa_bits=3", "only stochastic"},
           {"dtype=i8", "D must be f32, f16 or bf16"},
           {"dtype=f16,batch_invariant=1", "batch_invariant"},
       }) {
    try {
      rounded(fmt::format("m=8,n=8,{}", settings));
      ADD_FAILURE() << settings << " was accepted";
    } catch (const std::invalid_argument& error) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, message, error.what());
    }
  }
}

}  // namespace
}  // namespace warpwright::harness
