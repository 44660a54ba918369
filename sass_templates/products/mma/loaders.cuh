// How both main loops drive their operands' loaders. A loader is any struct with
//
//     using Stage = ...;                                  how its steps lie in shared memory
//     static constexpr int copies;                        a thread's calls of copy() for a step
//     void copy(Stage stage, int index, bool is_wanted);  by cp.async or by plain stores
//     void advance();                                     moves on to the next step
//
// `index` counts up, and is a constant once the loop is unrolled. A step that is not wanted lies
// beyond the last one: it is never multiplied, and must not be read from global memory.
//
// On an H100 each instruction beside the products costs a cycle, also beside mma.sync. To keep the
// tests of bounds out of the loop, a loader may cut its steps into runs, within which only its
// addresses change. It then also has
//
//     int run_steps() const;    how many steps, from this one on, are alike: at least 1
//     void end_run(int steps);  is called after so many calls of advance()
#pragma once

#include "common/async_copy.cuh"

namespace mma {

// Starts one of several parts of a step's copies. B's stage follows A's.
template <class LoaderA, class LoaderB>
__device__ void copy_part(LoaderA& a, LoaderB& b, uint32_t stage, int part, int parts,
                          bool is_wanted) {
  using StageA = LoaderA::Stage;
  using StageB = LoaderB::Stage;
  constexpr int copies = LoaderA::copies + LoaderB::copies;
#pragma unroll
  for (int index = 0; index < copies; ++index) {
    if (index * parts / copies != part) continue;
    index < LoaderA::copies
        ? a.copy(StageA{stage}, index, is_wanted)
        : b.copy(StageB{stage + StageA::bytes}, index - LoaderA::copies, is_wanted);
  }
  if (part == parts - 1) kit::commit_copies();
}

template <class Loader>
concept HasRuns = requires(Loader loader) {
  loader.run_steps();
};

// Calls step(is_wanted) `steps` times, and advances the loaders after each. Of the steps that they
// copy meanwhile, the first `wanted` exist.
template <class LoaderA, class LoaderB, class Step>
__device__ void for_each_step(LoaderA& a, LoaderB& b, int steps, int wanted, Step step) {
  if constexpr (HasRuns<LoaderA> && HasRuns<LoaderB>) {
#pragma unroll 1
    do {
      const bool is_wanted = wanted > 0;
      const int run =
          is_wanted ? min(min(a.run_steps(), b.run_steps()), min(steps, wanted)) : steps;
      int left = run;
#pragma unroll 1
      do {
        step(is_wanted);
        a.advance();
        b.advance();
      } while (--left != 0);
      a.end_run(run);
      b.end_run(run);
      steps -= run;
      wanted -= run;
    } while (steps > 0);
  } else {
    static_assert(!HasRuns<LoaderA> && !HasRuns<LoaderB>, "both loaders have runs, or neither");
#pragma unroll 1
    for (int left = steps; left > 0; --left) {
      step(left > steps - wanted);
      a.advance();
      b.advance();
    }
  }
}

}  // namespace mma
