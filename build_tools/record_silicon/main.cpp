// Runs the instruction forms of tests/emulator/silicon on a GPU, writes the recording that the
// emulator's tests replay, and shows where the emulator disagrees with it.
#include <fmt/core.h>

#include <filesystem>

#include "emulator/emulator.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "tests/emulator/silicon/probe.hpp"

namespace warpwright::emulator::silicon {
namespace {

constexpr const char* usage = R"(usage: record_silicon FORMS_FOLDER PROGRAMS_FOLDER [DUMP_FOLDER]
Adds the forms that it lacks to FORMS_FOLDER/recording.txt; delete that file to record all afresh.
DUMP_FOLDER receives the GPU's outputs for each form that the emulator gets wrong. Example:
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

std::string heading(const runtime::Driver& gpu) {
  std::array<char, 256> name{};
  int version = 0;
  gpu.device_get_name(name.data(), name.size(), 0);
  gpu.driver_get_version(&version);
  return fmt::format("# Made by record_silicon on an {}, driver API {}.\n", name.data(), version);
}

void compare(const Bench& bench, const Probe& probe, const Rows& real, const std::string& dumps) {
  const Rows emulated = bench.run(probe, driver());
  const std::string problem = disagreement(probe, summarize(probe, real), emulated);
  if (problem.empty()) return;
  fmt::print("{}: {}\n", probe.name(), problem);
  show_differences(probe, real, emulated);
  if (dumps.empty()) return;
  write_file(dumps + "/" + content_hash(probe.name()),
             std::span(reinterpret_cast<const uint8_t*>(real.data()), real.size() * sizeof(Row)));
}

int record(const std::string& folder, const std::string& programs, const std::string& dumps) {
  const Bench bench(folder, programs);
  const runtime::Driver& gpu = runtime::open_driver("gpu");
  const Session keeps_context_alive(gpu);
  const std::string path = folder + "/recording.txt";
  Recording recording = std::filesystem::exists(path) ? read_recording(path) : Recording();
  const auto save = [&] {
    std::string text = heading(gpu);
    for (const Probe& probe : bench.probes()) {
      const auto found = recording.find(probe.name());
      if (found != recording.end()) text += fmt::format("{} {}\n", found->second, found->first);
    }
    write_file(path, text);
  };
  for (const Probe& probe : bench.probes()) {
    if (recording.contains(probe.name())) continue;
    try {
      const Rows real = bench.run(probe, gpu);
      recording[probe.name()] = summarize(probe, real);
      save();
      compare(bench, probe, real, dumps);
    } catch (const Error& error) {
      fmt::print("{}: {}\n", probe.name(), error.what());
      if (gpu.context_synchronize() == CUDA_SUCCESS) continue;
      recording[probe.name()] = faulted;
      save();
      fmt::print("The fault has ended this process's use of the GPU. Run again to go on.\n");
      return 1;
    }
  }
  save();
  fmt::print("{} has {} forms\n", path, recording.size());
  return 0;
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
