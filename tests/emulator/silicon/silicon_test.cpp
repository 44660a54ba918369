// Replays what an H100 computed for each instruction form.
#include "support/error.hpp"
#include "tests/emulator/fixture.hpp"
#include "tests/emulator/silicon/probe.hpp"

namespace warpwright::emulator::silicon {
namespace {

// Replays the forms that start with `prefix`.
void replay(std::string_view prefix) {
  const std::string folder = WW_SOURCE_DIR "/tests/emulator/silicon";
  const Recording recorded = read_recording(folder + "/recording.txt");
  reset({.chip = &tested_chip()});
  const Bench bench(folder, program_folder());
  int unrecorded = 0;
  for (const Probe& probe : bench.probes()) {
    if (!probe.form.starts_with(prefix)) continue;
    try {
      const Rows outputs = bench.run(probe, driver());
      const auto found = recorded.find(probe.name());
      if (found == recorded.end()) {
        ++unrecorded;
        continue;
      }
      const std::string problem = disagreement(probe, found->second, outputs);
      if (!problem.empty()) ADD_FAILURE() << probe.name() << ": " << problem;
    } catch (const Error& error) {
      ADD_FAILURE() << probe.name() << ": " << error.what();
    }
  }
  if (unrecorded != 0) {
    GTEST_SKIP()
        << unrecorded << " of " << bench.probes().size()
        << " forms ran but have no recording to compare with; run record_silicon on an H100";
  }
}

TEST(Silicon, EveryFormGivesItsRecordedOutputs) { replay(""); }

TEST(Intrinsics, GiveTheRecordedOutputsOnEveryChip) { replay("program intrinsics."); }

}  // namespace
}  // namespace warpwright::emulator::silicon
