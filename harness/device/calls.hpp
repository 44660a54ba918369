// The runtime's calls for any operation. A run's operands are always given as a product's.
#pragma once

#include <functional>

#include "harness/device/device.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

using Launch = std::function<void(const ww_gemm_args&, CUstream)>;

ww_status make_plan(ww_handle* handle, const Problem& problem, const ww_plan_options* options,
                    ww_plan** plan);
ww_status list_candidates(ww_handle* handle, const Problem& problem, const ww_plan_options* options,
                          const ww_device_info* device, ww_candidate_callback callback,
                          void* user_data);

ww_conv_args conv_arguments(const runtime::ConvProblem& problem, const ww_gemm_args& args);
ww_pool_args pool_arguments(const ww_gemm_args& args);

// How a plan is launched. A prepared filter lies at the start of the workspace.
struct Calls {
  size_t workspace_bytes = 0;
  Launch launch;
  Launch prepare;  // If there is one, it must go before the launches with any one workspace.
};

Calls calls_of(const Problem& problem, const Owned<ww_plan*>& plan);

}  // namespace warpwright::harness
