// Tests of the shipped kernels, through the real runtime, on the device that WARPWRIGHT_DEVICE
// names. WARPWRIGHT_TEST_CATALOG lists generated libraries (A:B) to test instead of the default
// one.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "harness/device/rig.hpp"
#include "harness/verify/trial.hpp"
#include "tests/rig/problems.hpp"

namespace warpwright::harness {

Rig& rig();
inline bool on_emulator() { return rig().device.is_emulator(); }

// For a fixture's SetUp(). The default library must run the problem; another skips the test.
void require_support(const Problem& problem);

// On a GPU, the first candidate of each variant and a spread of `more`. On the emulator, which is
// slow, the first of each family.
std::vector<Candidate> candidates_for(const Problem& problem, size_t more = 1);

void expect_right(const Trial& trial, const Tally& tally, const Candidate& candidate);
// Each of candidates_for().
void expect_candidates_right(const Problem& problem);
// For what would take the emulator hours: checks the launches' limits, but does not run them.
void expect_launchable(const Problem& problem, const std::vector<Candidate>& candidates);

// For tests of the typed calls.
inline ww_gemm_desc gemm_desc(const Problem& problem) {
  return to_desc(problem.as<runtime::GemmProblem>().value());
}
inline ww_conv_desc conv_desc(const Problem& problem) {
  return to_desc(problem.as<runtime::ConvProblem>().value());
}
ww_gemm_args gemm_arguments(const Arguments& args);
ww_conv_args conv_arguments(const Arguments& args);

}  // namespace warpwright::harness
