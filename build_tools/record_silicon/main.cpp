// Runs the instruction forms of tests/emulator/silicon on a GPU, writes the recording that the
// emulator's tests replay, and shows where the emulator disagrees with it.
#include <fmt/core.h>

#include "emulator/emulator.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "tests/emulator/silicon/probe.hpp"

namespace warpwright::emulator::silicon {
namespace {

constexpr const char* usage = R"(usage: record_silicon FORMS_FOLDER PROGRAMS_FOLDER [DUMP_FOLDER]
Writes FORMS_FOLDER/recording.txt, and into DUMP_FOLDER the inputs and the GPU's outputs of each form
that the emulator gets wrong. Example:
  build/bin/record_silicon tests/emulator/silicon build/emulator/programs
)";

std::string hexadecimal(const Row& row) {
  std::string text;
  for (const uint32_t word : row) text += fmt::format(" {:x}", word);
  return text;
}

void show_differences(const Probe& probe, const Rows& real, const Rows& emulated) {
  constexpr int most = 3;
  int count = 0;
  for (int thread = 0; thread < thread_count; ++thread) {
    if (real[thread] == emulated[thread] || ++count > most) continue;
    fmt::print("  inputs  {}\n  silicon {}\n  emulator{}\n", hexadecimal(inputs_for(probe)[thread]),
               hexadecimal(real[thread]), hexadecimal(emulated[thread]));
  }
  fmt::print("  {} of {} threads differ\n", count, thread_count);
}

void dump(const std::string& path, const Rows& rows) {
  write_file(path,
             std::span(reinterpret_cast<const uint8_t*>(rows.data()), rows.size() * sizeof(Row)));
}

std::string heading(const runtime::Driver& gpu) {
  std::array<char, 256> name{};
  int version = 0;
  gpu.device_get_name(name.data(), name.size(), 0);
  gpu.driver_get_version(&version);
  return fmt::format("# Made by record_silicon on an {}, driver API {}.\n", name.data(), version);
}

int record(const std::string& folder, const std::string& programs, const std::string& dumps) {
  const Bench bench(folder, programs);
  const runtime::Driver& gpu = runtime::open_driver("gpu");
  const Session keeps_context_alive(gpu);
  std::string recording = heading(gpu);
  int index = 0, wrong = 0;
  for (const Probe& probe : bench.probes()) {
    ++index;
    try {
      const Rows real = bench.run(probe, gpu);
      const std::string summary = summarize(probe, real);
      recording += fmt::format("{} {}\n", summary, probe.name());
      const Rows emulated = bench.run(probe, driver());
      const std::string problem = disagreement(probe, summary, emulated);
      if (problem.empty()) continue;
      fmt::print("{} {}: {}\n", index, probe.name(), problem);
      show_differences(probe, real, emulated);
      if (!dumps.empty()) {
        dump(fmt::format("{}/{}.silicon", dumps, index), real);
        dump(fmt::format("{}/{}_{}.inputs", dumps, probe.heading[0],
                         probe.heading.size() > 1 ? probe.heading[1] : "exact"),
             inputs_for(probe));
      }
    } catch (const Error& error) {
      fmt::print("{} {}: {}\n", index, probe.name(), error.what());
    }
    ++wrong;
  }
  write_file(folder + "/recording.txt", recording);
  fmt::print("{} of {} forms disagree\n", wrong, bench.probes().size());
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace warpwright::emulator::silicon

int main(int count, char** words) {
  using namespace warpwright::emulator::silicon;
  if (count != 3 && count != 4) {
    fmt::print(stderr, "{}", usage);
    return 2;
  }
  try {
    return record(words[1], words[2], count == 4 ? words[3] : "");
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 3;
  }
}
