// The fixture of the tests of the shipped products.
#pragma once

#include "tests/rig/rig.hpp"

namespace warpwright::harness {

// The parameter is a dtype.
class Gemm : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  static Problem problem_of(const std::string& settings);
  static void expect_all_right(const std::string& settings);
};

}  // namespace warpwright::harness
