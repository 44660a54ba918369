/* For a program that has kernels of its own, and keeps in a tuning file where they are faster than
 * ours. Valid C99. docs/tuning.md has the format. */
#ifndef WARPWRIGHT_TUNING_H
#define WARPWRIGHT_TUNING_H

#include <warpwright/warpwright.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Adds to the tuning file at `path`, or creates it: the plan's candidate as the winner of its
 * problem on its GPU, with the times that the caller measured for the plan and for its own kernel.
 * A handle knows of it once it has loaded the file. */
WW_API ww_status ww_record_race(const ww_plan* plan, double plan_us, double rival_us,
                                const char* path);

/* If the plan follows such an entry, gives its times and returns 1. Otherwise returns 0. Either
 * pointer may be null. */
WW_API int32_t ww_plan_race(const ww_plan* plan, double* plan_us, double* rival_us);

#ifdef __cplusplus
}
#endif

#endif
