// Checks a run's arguments against its problem, and lays them out for launches.
#pragma once

#include "lib/catalog/variables.hpp"

namespace warpwright::runtime {

// The addresses, and the bits of alpha and beta, of one run. What is not read is 0.
struct Binding {
  std::array<std::uint64_t, static_cast<std::size_t>(Operand::first_slice)> values{};
  std::size_t workspace_bytes = 0;

  std::uint64_t& operator[](Operand operand) { return values[static_cast<std::size_t>(operand)]; }
  std::uint64_t operator[](Operand operand) const {
    return values[static_cast<std::size_t>(operand)];
  }
};

// All throw StatusError for a pointer that is missing or not aligned.
Binding bind(const GemmProblem& problem, const ww_gemm_args& args, std::size_t epilogue_operands);
Binding bind(const ConvProblem& problem, const ww_conv_args& args, bool filter_is_prepared);
Binding bind(const PoolProblem& problem, const ww_pool_args& args);
// For the steps that prepare a filter.
Binding bind(const ConvProblem& problem, const void* filter, void* prepared_filter);

void check_workspace(const Binding& binding, std::size_t bytes_needed);

// The problem as it is with these arguments, for the calls that plan and run at once. What is not
// read must neither narrow the choice nor miss a tuned entry.
GemmProblem problem_of_call(ww_gemm_desc desc, const ww_gemm_args& args);
ConvProblem problem_of_call(ww_conv_desc desc, const ww_conv_args& args);
PoolProblem problem_of_call(ww_pool_desc desc, const ww_pool_args& args);

}  // namespace warpwright::runtime
