// The family gemm_wgmma_copyless. Padding and whatever precedes a matrix are NaN in every trial, so
// a term from beyond a row's ends spoils the result.
#include <fmt/core.h>

#include "tests/gemm/fixture.hpp"

namespace warpwright::harness {
namespace {

class Copyless : public testing::Test {
 protected:
  void SetUp() override {
    if (rig().library.device_info().compute_capability != 90) GTEST_SKIP() << "needs Hopper";
  }

  static std::string variant(const std::string& dtype, int rows) {
    return fmt::format("gemm_wgmma_copyless_{}_128x{}x64", dtype, rows);
  }

  // Those of the variant's candidates that have all these knobs.
  static std::vector<Candidate> with_knobs(const Problem& problem, const std::string& name,
                                           const std::vector<std::string>& knobs) {
    std::vector<Candidate> candidates = rig().library.candidates(problem, name);
    for (const std::string& knob : knobs) {
      std::erase_if(candidates, [&](const Candidate& candidate) {
        return (candidate.knobs + ",").find(knob + ",") == std::string::npos;
      });
    }
    EXPECT_FALSE(candidates.empty()) << describe(problem) << rig().library.refusal(problem, name);
    return candidates;
  }

  static void expect_all_right(const std::string& dtype, int rows, const std::string& settings,
                               const std::vector<std::string>& knobs = {}) {
    const Problem problem = problem_from("dtype=" + dtype + "," + settings);
    const Trial trial(rig().device, *rig().oracle, problem);
    for (const Candidate& candidate : with_knobs(problem, variant(dtype, rows), knobs)) {
      EXPECT_EQ(candidate.workspace_bytes, 0);
      expect_right(trial, trial.check(rig().library.plan(problem, candidate)), candidate);
    }
  }
};

// Each leading dimension has its own period and shifts.
TEST_F(Copyless, EveryAlignmentOfRows) {
  for (int extra = 0; extra < 8; ++extra) {
    const std::string strides =
        fmt::format("lda={},ldb={},ldd={}", 64 + extra, 64 + (3 * extra + 2) % 8, 64 + extra);
    for (const std::string op : {"nn", "nt", "tt"}) {
      expect_all_right("f16", 64, fmt::format("op={},m=11,n=21,k=61,{}", op, strides),
                       {op == "tt" ? "first_is_a=1" : "first_is_a=0", "parts=1", "tile_rows=64"});
    }
  }
}

TEST_F(Copyless, EitherOperandMayBeSecondIfItIsAligned) {
  for (const std::string sizes : {"op=tn,m=133,n=72,k=70", "op=tn,m=72,n=133,k=70",
                                  "op=nn,m=133,n=72,k=71", "op=tt,m=16,n=133,k=71"}) {
    expect_all_right("bf16", 64, sizes, {"parts=1", "tile_rows=64"});
  }
}

TEST_F(Copyless, RefusesWhatNoViewOfRowsCanShift) {
  const auto refusal = [](const std::string& settings) {
    return rig().library.refusal(problem_from("dtype=f16," + settings), variant("f16", 64));
  };
  EXPECT_NE(refusal("op=tn,m=33,n=35,k=64").find("contiguous in k"), std::string::npos);
  EXPECT_NE(refusal("op=nt,m=33,n=35,k=63,align_a=2").find("16 bytes"), std::string::npos);
  EXPECT_NE(refusal("op=nt,m=8,n=8,k=63,batch=2,stride_a=505").find("batch"), std::string::npos);
}

// Fewer lines than a period leave some slots, and some blocks, with nothing.
TEST_F(Copyless, MatricesOfLessThanAPeriod) {
  for (const std::string sizes : {"op=nt,m=1,n=1,k=1", "op=nt,m=3,n=5,k=7", "op=nn,m=2,n=9,k=3"})
    expect_all_right("f16", 64, sizes, {"parts=1", "tile_rows=64"});
}

TEST_F(Copyless, MatricesOfABatchMayStartAnywhere) {
  for (const std::string op : {"nn", "nt"}) {
    for (const std::string strides : {"", ",stride_a=0", ",stride_a=256,stride_b=264"}) {
      expect_all_right("f16", 64, fmt::format("op={},m=11,n=13,k=19,batch=3{}", op, strides),
                       {"first_is_a=0", "tile_rows=64"});
    }
  }
}

TEST_F(Copyless, EveryWidthInBothLayoutsAloneAndInPairs) {
  for (const int width : {88, 128, 152, 192, 216, 256}) {
    const int rows = width <= 128 ? 128 : 256;
    std::vector<std::string> knobs = {"first_is_a=0", fmt::format("tile_rows={}", rows)};
    if (rows == 128) knobs.emplace_back("parts=1");
    expect_all_right("f16", rows, fmt::format("op=tn,m={},n=131,k=17", width), knobs);
    expect_all_right("bf16", rows, fmt::format("op=nt,m={},n=131,k=12", 2 * width - 1), knobs);
  }
}

// Three tiles leave one block of a pair without rows.
TEST_F(Copyless, APairGoesRoundItsRing) {
  expect_all_right("f16", 128, "op=nn,m=20,n=259,k=580",
                   {"first_is_a=0", "pair=2", "tile_rows=96"});
}

TEST_F(Copyless, EverySplitAppliesTheEpilogueOnce) {
  const std::string common = "op=nt,m=37,n=19,k=580,alpha=0.5,bias_axis=per_column,activation=relu";
  expect_all_right("f16", 64, common, {"tile_rows=64"});
  expect_all_right("f16", 128, common + ",beta=2,ldb=584", {"first_is_a=1", "tile_rows=128"});
}

TEST_F(Copyless, PacketsOfDStayWithinItsRows) {
  for (const std::string output :
       {"n=2", "n=5,ldd=7", "n=131,align_d=2", "n=67,type_d=f32,align_d=4"})
    expect_all_right("f16", 64, "op=nt,m=41,k=12,lda=16," + output, {"tile_rows=64"});
}

TEST_F(Copyless, AnAlphaOfZeroHidesNaN) {
  expect_all_right("f16", 64, "op=nt,m=9,n=9,k=9,alpha=0,beta=1,planted=nan", {"tile_rows=64"});
}

}  // namespace
}  // namespace warpwright::harness
