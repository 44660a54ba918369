#include "tests/gemm/fixture.hpp"

namespace warpwright::harness {

void Gemm::SetUp() { require_support(problem_of("m=64,n=64,k=64")); }

Problem Gemm::problem_of(const std::string& settings) {
  return problem_from("op=nt,dtype=" + GetParam() + "," + settings);
}

void Gemm::expect_all_right(const std::string& settings) {
  expect_candidates_right(problem_of(settings));
}

INSTANTIATE_TEST_SUITE_P(In, Gemm, testing::ValuesIn(dtype_names(runtime::gemm_schema())),
                         [](const auto& info) { return info.param; });

}  // namespace warpwright::harness
