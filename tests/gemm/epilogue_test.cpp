// Named epilogues, in the library that epilogues.toml describes.
#include <cmath>
#include <filesystem>
#include <random>
#include <set>

#include "tests/gemm/arrays.hpp"

namespace warpwright::harness {
namespace {

std::string library_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path() / "../test_epilogues";
}

class NamedEpilogue : public testing::Test {
 protected:
  void SetUp() override {
    if (rig().library.device_info().compute_capability != 90) GTEST_SKIP() << "needs Hopper";
  }

  static Problem named(const char* epilogue, const std::string& settings,
                       const std::string& op = "nt") {
    Problem problem = problem_from("op=" + op + "," + settings);
    problem.set("epilogue", epilogue);
    return problem;
  }

  // Multiples of 1/4, so that sums are exact.
  Array random_array(int type, int64_t count) {
    std::vector<double> values(count);
    for (double& value : values) value = static_cast<int>(random_() % 9) / 4.0 - 1;
    return {type, values};
  }

  // Runs each variant that takes the problem, with each count of parts. Returns their names.
  std::set<std::string> expect_mixed_right(const std::string& settings,
                                           const std::string& op = "nt") {
    const Problem problem = named("mixed", "alpha=0.5,beta=2,bias_axis=per_column," + settings, op);
    const ww_gemm_desc p = gemm_desc(problem);
    const int64_t span = p.batch * p.m * p.ldd;
    const Array a = random_array(p.type_a, p.batch * p.m * p.k);
    const Array b = random_array(p.type_b, p.batch * p.n * p.k);
    const Array c = random_array(p.type_c, span), bias = random_array(p.type_bias, p.n);
    const Array gate = random_array(WW_TYPE_F16, span), by_row = random_array(WW_TYPE_BF16, p.m);
    const Array by_column = random_array(WW_TYPE_F32, p.n), limit(WW_TYPE_F32, {0.3});
    void* const operands[] = {gate.pointer(), by_row.pointer(), by_column.pointer(),
                              limit.pointer()};

    const auto as = a.values(), bs = b.values(), cs = c.values(), biases = bias.values();
    const auto gates = gate.values(), rows = by_row.values(), columns = by_column.values();
    std::vector<double> expected(span, untouched);
    for (int64_t at = 0; at < span; ++at) {
      const int64_t line = at / p.ldd, column = at % p.ldd;
      if (column >= p.n) continue;
      const int64_t matrix = line / p.m, row = line % p.m;
      double sum = 0;
      for (int64_t i = 0; i < p.k; ++i) {
        sum += as[matrix * p.m * p.k + (p.transpose_a ? i * p.m + row : row * p.k + i)] *
               bs[matrix * p.n * p.k + (p.transpose_b ? column * p.k + i : i * p.n + column)];
      }
      const double x = 0.5 * sum + 2 * cs[at] + biases[column];
      expected[at] = x / (1 + std::exp(-x)) * gates[at] + (x > 0.3 ? rows[row] : -columns[column]);
    }

    std::set<std::string> variants, seen;
    for (const Candidate& candidate : library_.candidates(problem)) {
      const std::string& knobs = candidate.knobs;
      const size_t parts = std::min(knobs.find("parts="), knobs.size());
      const std::string split = knobs.substr(parts, knobs.find(',', parts) - parts);
      if (!seen.insert(candidate.variant + split).second) continue;
      variants.insert(candidate.variant);
      const Array d(p.type_d, std::vector<double>(span, untouched));
      Arguments args = arguments_of(problem, a, b, d);
      args["c"] = c.pointer(), args["bias"] = bias.pointer();
      std::ranges::copy(operands, &args["epilogue_operand_0"]);
      launch_and_wait(library_.plan(problem, candidate), args);
      const double relative = rounding_of(p.type_d).relative;
      EXPECT_TRUE(std::ranges::equal(d.values(), expected,
                                     [&](double got, double wanted) {
                                       return std::abs(got - wanted) <=
                                              (relative + 1e-6) * std::abs(wanted) + 2e-6;
                                     }))
          << candidate.name() << " on " << describe(problem);
    }
    return variants;
  }

  static constexpr double untouched = 777;
  Library library_{rig().device, {.catalogs = {library_folder()}}};
  std::mt19937 random_;
};

TEST_F(NamedEpilogue, EveryFamilyAppliesEveryShapeOfOperand) {
  EXPECT_EQ(expect_mixed_right("dtype=f16,m=133,n=200,k=24,batch=2,ldd=208").size(), 8);
  EXPECT_EQ(expect_mixed_right("dtype=f16,m=35,n=67,k=19,type_d=f32").size(), 6);
  EXPECT_EQ(expect_mixed_right("dtype=f32,m=35,n=67,k=20,batch=2,ldd=69").size(), 2);
}

TEST_F(NamedEpilogue, AGatheredOperandLeavesRowsAndColumnsInPlace) {
  const std::string settings = "dtype=tf32,m=204,n=140,k=24,batch=2,ldd=148";
  const std::string gathered = "gemm_wgmma_tf32_128x192x32_gathered_";
  EXPECT_TRUE(expect_mixed_right(settings, "tt").contains(gathered + "a_mixed"));
  EXPECT_TRUE(expect_mixed_right(settings, "nn").contains(gathered + "b_mixed"));
}

TEST_F(NamedEpilogue, ASplitSumGetsItOnce) {
  EXPECT_EQ(expect_mixed_right("dtype=f16,m=5,n=24,k=1100").size(), 7);
  EXPECT_EQ(expect_mixed_right("dtype=f16,m=5,n=24,k=200").size(), 8);  // Aligned rows of A and B.
}

TEST_F(NamedEpilogue, AFusedOneRunsDuringTheNextTile) {
  const std::string batch = std::to_string(library_.device_info().sm_count + 1);
  EXPECT_TRUE(expect_mixed_right("dtype=f16,m=5,n=136,k=896,batch=" + batch)
                  .contains("gemm_wgmma_f16_128x192x64_fused_mixed"));
}

TEST_F(NamedEpilogue, ComesBeforeStochasticRounding) {
  const ww_gemm_desc problem =
      gemm_desc(named("cube", "dtype=f16,m=16,n=16,k=1,rounding=stochastic"));
  const Array ones(WW_TYPE_F16, std::vector<double>(16, 1));
  const Array d(WW_TYPE_F16, std::vector<double>(256));
  ww_gemm_args args = ww_gemm_args_of(ones.pointer(), ones.pointer(), d.pointer());
  args.alpha = -13;
  ASSERT_EQ(ww_gemm(library_.handle(), &problem, &args, rig().device.stream()), WW_SUCCESS)
      << ww_last_error();
  const std::vector<double> values = d.values();
  EXPECT_EQ(std::set(values.begin(), values.end()), (std::set<double>{-2198, -2196}));
}

TEST_F(NamedEpilogue, MistakesAreNamed) {
  const Array any = random_array(WW_TYPE_F32, 64);
  const auto failure = [&](const char* epilogue, const std::vector<const void*>& operands) {
    ww_gemm_desc problem = ww_gemm_desc_of(WW_TYPE_F16, 8, 8, 8);
    problem.transpose_b = 1;
    problem.epilogue = epilogue;
    const Array d = random_array(WW_TYPE_F16, 64);
    ww_gemm_args args = ww_gemm_args_of(any.pointer(), any.pointer(), d.pointer());
    args.epilogue_operands = operands.data();
    args.epilogue_operand_count = operands.size();
    const ww_status status = ww_gemm(library_.handle(), &problem, &args, rig().device.stream());
    return status == WW_SUCCESS ? "" : std::string(ww_last_error());
  };
  const void* good = any.pointer();
  const void* odd = static_cast<const char*>(good) + 4;
  for (const auto& [message, wanted] : {
           std::pair{failure("mixd", {}), "epilogue=mixd"},
           {failure("mixed", {good, good}), "epilogue_operand_count is 2, but"},
           {failure("mixed", {good, nullptr, good, good}), "epilogue_operand_1 is null"},
           {failure("mixed", {good, good, odd, good}), "must be a multiple of 16"},
           {failure("two words", {}), "must be a C identifier"},
           {failure(nullptr, {}), "no variant runs"},
       }) {
    EXPECT_NE(message.find(wanted), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace warpwright::harness
