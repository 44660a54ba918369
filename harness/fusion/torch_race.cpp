#include <fmt/core.h>

#include <cstdlib>

#include "harness/device/status.hpp"
#include "harness/fusion/measurement.hpp"
#include "lib/shared_object.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

constexpr const char* script =
#include "torch_race.py.inc"
    ;

std::string library_path() {
  const std::string name = fmt::format("libwarpwright.so.{}", WW_VERSION_MAJOR);
  void* library =
      reporting_status([&] { return runtime::open_companion(name, WW_ERROR_NO_DRIVER); });
  Dl_info origin{};
  dladdr(dlsym(library, "ww_create"), &origin);
  return origin.dli_fname;
}

}  // namespace

std::string race_torch(std::vector<FusionResult>& results) {
  const TemporaryFolder folder;
  write_file(folder / "torch_race.py", script);
  const char* chosen = std::getenv("WARPWRIGHT_PEER_PYTHON");
  std::vector<std::string> command = {chosen != nullptr ? chosen : "python3",
                                      folder / "torch_race.py", library_path()};
  for (const FusionResult& result : results) {
    const auto& [workload, rows, columns, dtype] = result.shape;
    command.push_back(fmt::format("{}|{}|{}|{}|{}|{}", workload->name, workload->text, rows,
                                  columns, dtype, result.copies));
  }
  const ProcessResult race = run_process(command);
  const std::vector<std::string> lines = split(trim(race.output), '\n');
  if (race.status == static_cast<int>(Failure::missing)) {
    throw Error(
        Failure::missing, "--peer needs PyTorch with a GPU",
        {std::string(trim(race.errors)), "set WARPWRIGHT_PEER_PYTHON to a Python that has it"});
  }
  if (race.status != 0 || lines.size() != results.size() + 1) {
    throw Error(Failure::check, "the race with torch.compile failed", {race.errors});
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const std::vector<std::string> times = split(lines[index + 1], ' ');
    results[index].ours_us = std::stod(times.at(0));
    results[index].peer_us = std::stod(times.at(1));
  }
  return lines[0];
}

}  // namespace warpwright::harness
