// Tests of the shipped kernels, through the real runtime, on the device that WARPWRIGHT_DEVICE
// names. WARPWRIGHT_TEST_CATALOG lists generated libraries (A:B) to test instead of the default
// one.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "harness/device/rig.hpp"
#include "harness/verify/trial.hpp"

namespace warpwright::harness {

Rig& rig();

// The parameter is a dtype. A library without it skips the test.
class Gemm : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  static bool on_emulator() { return rig().device.is_emulator(); }
  static Problem problem_of(const std::string& settings);
  // On a GPU, the first candidate of each variant and a spread of `more`. On the emulator, which is
  // slow, the first of each family.
  static std::vector<Candidate> candidates_for(const Problem& problem, size_t more = 1);
  static void expect_right(const Trial& trial, const Tally& tally, const Candidate& candidate);
  static void expect_all_right(const std::string& settings);
};

}  // namespace warpwright::harness
