// What epilogues cost, over the first product of a shape file.
//
//   epilogue_cost SHAPES [TYPE]     TYPE is f16 by default
//
// `bench` times one shape after another, and a power-limited GPU slows by 10% as it goes. Here all
// take turns, so they meet the same clocks.
#include <fmt/core.h>

#include <list>

#include "harness/bench/stopwatch.hpp"
#include "harness/device/rig.hpp"
#include "harness/shapes/shape_file.hpp"
#include "harness/verify/verifier.hpp"
#include "lib/operations/gemm.hpp"
#include "support/error.hpp"

namespace warpwright::harness {
namespace {

constexpr int copies = 2, calls = 4, warm_up = 2, rounds = 41;

void measure(const std::vector<Shape>& shapes) {
  Rig rig({});
  Stopwatch stopwatch(rig.device, *rig.oracle, rig.library.device_info().l2_bytes);
  std::list<Trial> trials;
  std::vector<Contender> contenders;
  std::list<Replay> replays;
  std::vector<const Replay*> lanes;
  for (const Shape& shape : shapes) {
    const Trial& trial =
        trials.emplace_back(rig.device, *rig.oracle, shape.problem, Placement{copies, false});
    const Contender& chosen = contenders.emplace_back(rig.library.choose(shape.problem, true));
    if (const Tally tally = trial.check(chosen); !tally.passed()) {
      throw Error(Failure::check,
                  Finding{shape.problem, chosen.candidate, trial.diagnose(tally)}.report(""));
    }
    lanes.push_back(&replays.emplace_back(rig.device, trial, chosen, calls, copies, Pace::apart));
  }
  const std::vector<Timing> timings = stopwatch.race(lanes, warm_up, rounds);
  for (size_t index = 0; index < shapes.size(); ++index) {
    const double us = timings[index].median_us;
    fmt::print("{:7.1f} us {:+6.1f}%  {}  {}\n", us, 100 * (us / timings[0].median_us - 1),
               describe(shapes[index].problem), contenders[index].candidate.name());
  }
}

}  // namespace
}  // namespace warpwright::harness

int main(int count, char** words) {
  using namespace warpwright;
  try {
    if (count < 2) throw Error(Failure::bad_input, "usage: epilogue_cost SHAPES [TYPE]");
    harness::measure(
        harness::read_shapes(words[1], runtime::gemm_schema(),
                             {{"dtype", count > 2 ? words[2] : "f16"}, {"data", "normal"}}));
    return 0;
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return static_cast<int>(error.failure());
  }
}
