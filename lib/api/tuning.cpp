// The C API: races against the caller's own kernels (tuning.h).
#include <warpwright/tuning.h>

#include "lib/api/boundary.hpp"
#include "lib/api/handle.hpp"

using namespace warpwright::runtime;

namespace {

double checked_time(const char* name, double microseconds) {
  if (microseconds > 0 && microseconds < 1e12) return microseconds;
  fail(WW_ERROR_INVALID_ARGUMENT, name, " is ", std::to_string(microseconds),
       ", but it must be a time above 0, and under 10^12");
}

}  // namespace

ww_status ww_record_race(const ww_plan* plan, double plan_us, double rival_us, const char* path) {
  return guarded([&] {
    const Plan& raced = *required(plan, "plan").plan;
    if (raced.context() == nullptr) {
      fail(WW_ERROR_INVALID_ARGUMENT, "the plan's problem is empty, so it has no kernel to record");
    }
    const DeviceInfo& device = raced.context()->info;
    const ww_candidate& candidate = raced.candidate();
    GpuTuning tuning{.compute_capability = device.compute_capability};
    tuning.winners[to_text(raced.problem())] = {.variant = candidate.variant,
                                                .hash = candidate.hash,
                                                .knobs = candidate.knobs,
                                                .median_us = checked_time("plan_us", plan_us),
                                                .rival_us = checked_time("rival_us", rival_us)};
    update_tuning_file(&required(path, "path"), {{{device.name, device.sm_count}, tuning}});
  });
}

int32_t ww_plan_race(const ww_plan* plan, double* plan_us, double* rival_us) {
  const auto race = plan != nullptr ? plan->plan->race_us() : std::nullopt;
  if (!race) return 0;
  if (plan_us != nullptr) *plan_us = race->first;
  if (rival_us != nullptr) *rival_us = race->second;
  return 1;
}
