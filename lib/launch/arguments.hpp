// What each kind of call gives, laid out for the binder and for launches.
#pragma once

#include "lib/launch/plan.hpp"

namespace warpwright::runtime {

// Each throws StatusError if the plan is another operation's, or a count is wrong.
Binding bind(const Plan& plan, const ww_arguments& args);
Binding bind(const Plan& plan, const ww_gemm_args& args);
Binding bind(const Plan& plan, const ww_conv_args& args);

// The problem as it is with these arguments, for the calls that plan and run at once. What is not
// read must neither narrow the choice nor miss a tuned entry.
void fit_to_call(Problem& given, const ww_arguments& args);
GemmProblem problem_of_call(ww_gemm_desc desc, const ww_gemm_args& args);
ConvProblem problem_of_call(ww_conv_desc desc, const ww_conv_args& args);

}  // namespace warpwright::runtime
