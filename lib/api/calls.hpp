// The calls that every operation has, on a problem that its front has read.
#pragma once

#include "lib/api/boundary.hpp"
#include "lib/api/handle.hpp"
#include "lib/launch/arguments.hpp"

namespace warpwright::runtime {

// Plans, or finds the plan of an earlier call, and runs. The problem need not be resolved.
template <typename Args>
void call(Handle& handle, const Problem& problem, const Args& args, CUstream stream) {
  Constraints constraints;
  if (args.workspace != nullptr) constraints.limit_workspace(args.workspace_bytes);
  const Session::Scope scope(*handle.session(), stream);
  const std::shared_ptr<const Plan> plan = handle.plan(problem, constraints, scope.context());
  plan->run_with_pool(bind(*plan, args), stream);
}

template <typename Args>
ww_status run(const ww_plan* plan, const Args* args, CUstream stream) {
  return guarded([&] {
    const Plan& planned = *required(plan, "plan").plan;
    planned.run(bind(planned, read_struct(args, "args")), stream);
  });
}

// These two take a resolved problem.
ww_plan* make_plan(Handle& handle, const Problem& problem, const ww_plan_options* options);
void list_candidates(Handle& handle, const Problem& problem, const ww_plan_options* options,
                     const ww_device_info* device, ww_candidate_callback callback, void* user_data);

}  // namespace warpwright::runtime
