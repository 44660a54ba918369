// What is particular to the Hopper tensor-core families. docs/tensor-cores.md describes them.
#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <set>

#include "support/text.hpp"
#include "tests/gemm/fixture.hpp"

namespace warpwright::harness {
namespace {

class TensorCores : public Gemm {
 protected:
  void SetUp() override {
    if (rig().library.device_info().compute_capability != 90) GTEST_SKIP() << "needs Hopper";
  }

  static Problem with(const std::string& settings) { return problem_from(settings); }

  // Runs enough of the variant's candidates to use each value of each knob.
  static void expect_every_knob_right(const std::string& variant, const std::string& settings) {
    const Problem problem = with(settings);
    const Trial trial(rig().device, *rig().oracle, problem);
    std::set<std::string> used;
    for (const Candidate& candidate : rig().library.candidates(problem, variant)) {
      const size_t before = used.size();
      for (const std::string& knob : split(candidate.knobs, ',')) used.insert(knob);
      if (used.size() == before) continue;
      SCOPED_TRACE(candidate.name() + " on " + describe(problem));
      expect_right(trial, trial.check(rig().library.plan(problem, candidate)), candidate);
    }
    EXPECT_FALSE(used.empty()) << rig().library.refusal(problem, variant);
  }

  static Contender plan_in_one_part(const Problem& problem) {
    std::vector<Candidate> candidates = rig().library.candidates(problem, split_variant);
    std::erase_if(candidates, [](const Candidate& candidate) {
      return std::ranges::count(split(candidate.knobs, ','), "parts=1") == 0;
    });
    return rig().library.plan(problem, candidates.at(0));
  }

  // The sum of `k` products a * b.
  static float split_product(float a, float b, size_t k = 1) {
    const Problem problem = with(fmt::format("dtype=f32_split,m=1,n=1,k={}", k));
    const Trial trial(rig().device, *rig().oracle, problem);
    const Contender contender = plan_in_one_part(problem);
    const Workspace workspace(rig().device, contender.workspace_bytes);
    Arguments args = trial.arguments();
    workspace.attach_to(args);
    rig().device.upload(reinterpret_cast<CUdeviceptr>(args["a"]), std::vector(k, a).data(), 4 * k);
    rig().device.upload(reinterpret_cast<CUdeviceptr>(args["b"]), std::vector(k, b).data(), 4 * k);
    contender.launch(args, rig().device.stream());
    return rig().device.download<float>(reinterpret_cast<CUdeviceptr>(args["d"]), 1)[0];
  }

  static constexpr const char* split_variant = "gemm_wgmma_split_f32_split_64x64x64";
};

// TMA stores whole 16-byte units, even past the end of a row.
TEST_F(TensorCores, ARaggedRowLeavesItsPaddingAlone) {
  expect_every_knob_right("gemm_wgmma_f16_128x128x64", "dtype=f16,op=nt,m=20,n=67,k=16,ldd=80");
  expect_every_knob_right("gemm_wgmma_split_f16_64x32x64", "dtype=f16,op=nt,m=9,n=35,k=8,ldd=48");
}

TEST_F(TensorCores, MulticastInEveryLayout) {
  for (const char* op : {"nn", "nt", "tn", "tt"}) {
    const std::string settings = fmt::format("dtype=f16,op={},m=200,n=136,k=72", op);
    expect_every_knob_right("gemm_wgmma_f16_128x128x64", settings);
    expect_every_knob_right("gemm_wgmma_split_f16_64x32x64", settings);
  }
}

TEST_F(TensorCores, EverySplitAppliesTheEpilogueOnce) {
  expect_every_knob_right("gemm_wgmma_split_f16_64x32x64",
                          "dtype=f16,op=nt,m=5,n=19,k=8200,alpha=0.5,beta=2,bias_axis=per_column,"
                          "activation=relu");
}

// Eight SMs get several tiles each, and k is shorter and then longer than a tile has pieces.
TEST_F(TensorCores, AFusedEpilogueOutlastsItsTile) {
  const std::string common = "dtype=f16,op=nt,beta=2,bias_axis=per_column,activation=gelu,";
  expect_every_knob_right("gemm_wgmma_f16_128x256x64_fused",
                          common + "m=20,n=200,k=72,batch=20,c=in_place");
  expect_every_knob_right("gemm_wgmma_f16_128x256x64_fused",
                          common + "m=5,n=136,k=1100,batch=9,c_after_activation=1");
}

// A main loop hides a chunk for every four steps after its first, and none if alpha is 0.
TEST_F(TensorCores, AFusedEpilogueHidesAnyNumberOfChunks) {
  const std::string common =
      "dtype=f16,op=nt,m=70,n=256,beta=2,bias_axis=per_column,activation=silu,c=in_place,batch=" +
      std::to_string(rig().library.device_info().sm_count + 1);
  for (const int steps : {4, 5, 9, 13, 16, 17, 36}) {
    expect_every_knob_right("gemm_wgmma_f16_128x256x64_fused",
                            fmt::format("{},k={}", common, 64 * steps));
  }
  expect_every_knob_right("gemm_wgmma_f16_128x256x64_fused", common + ",k=1088,alpha=0");
}

TEST_F(TensorCores, AGatheredOperandIsNotCopiedAndGivesTheSameBits) {
  for (const auto& [op, operand] : {std::pair{"tt", "a"}, {"nn", "b"}}) {
    const Problem problem =
        with(fmt::format("dtype=tf32,op={},m=264,n=280,k=76,data=normal,beta=2", op));
    const Trial trial(rig().device, *rig().oracle, problem);
    const auto run = [&](const std::string& variant) {
      const Candidate candidate = rig().library.candidates(problem, variant).at(0);
      expect_right(trial, trial.check(rig().library.plan(problem, candidate)), candidate);
      const size_t count = problem["m"] * problem["ldd"];
      return std::pair(rig().device.download<uint32_t>(trial.result().address, count),
                       candidate.workspace_bytes);
    };
    const std::string copying = "gemm_wgmma_tf32_128x192x32";
    const auto [bits, workspace_bytes] = run(copying + "_gathered_" + operand);
    EXPECT_EQ(workspace_bytes, 0) << op;
    EXPECT_TRUE(bits == run(copying).first) << op;
  }
}

TEST_F(TensorCores, APartOfASummedBatchMayCrossMatrices) {
  expect_every_knob_right(split_variant, "dtype=f32_split,op=tn,m=9,n=8,k=70,batch=5,sum_batch=1");
}

TEST_F(TensorCores, SplitF32KeepsEveryBitOfItsOperands) {
  for (const float value : {1.2345678F, -0x1.fffffep-1F, 0x1.000002p-100F, 0x1.fffffep127F}) {
    EXPECT_EQ(split_product(value, 1), value);
    EXPECT_EQ(split_product(0.5F, value), value / 2);
  }
}

TEST_F(TensorCores, SplitF32TreatsInfinitiesAndNaNAsF32Does) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(split_product(infinity, 1), infinity);
  EXPECT_EQ(split_product(-1.2345678F, infinity), -infinity);
  EXPECT_EQ(split_product(-infinity, -infinity), infinity);
  EXPECT_TRUE(std::isnan(split_product(infinity, 0)));
  EXPECT_TRUE(std::isnan(split_product(1, std::numeric_limits<float>::quiet_NaN())));
  EXPECT_EQ(split_product(-infinity, 1, 300), -infinity);
  EXPECT_EQ(split_product(0x1p120F, 1, 600), infinity);
}

// cuBLAS's most accurate kernel has 9.7e-8 on such data, on an H100.
TEST_F(TensorCores, SplitF32sErrorDoesNotGrowWithK) {
  const Problem problem = with("dtype=f32_split,m=16,n=16,k=6144,data=positive");
  const Trial trial(rig().device, *rig().oracle, problem);
  EXPECT_LT(trial.check(plan_in_one_part(problem)).relative_error(), 9e-8);
}

}  // namespace
}  // namespace warpwright::harness
