#include "emulator/reports/journal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

using nlohmann::json;

// A path in a cubin need not be UTF-8.
std::string dump(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

// One write for each line keeps the lines of different processes apart.
void append(const std::string& journal, const json& entry) {
  const std::string line = dump(entry) + "\n";
  const int file = open(journal.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  const bool written = file >= 0 && write(file, line.data(), line.size()) == std::ssize(line);
  const std::string cause = std::generic_category().message(errno);
  if (file >= 0) close(file);
  if (!written)
    throw Error(Failure::bad_input, fmt::format("cannot append to '{}': {}", journal, cause));
}

json named(const Counts& counts, json fields) {
  for (size_t i = 0; i < Counts::names.size(); ++i) fields[Counts::names[i]] = counts.values[i];
  return fields;
}

json kernel_json(const KernelProfile& kernel) {
  json lines = json::array();
  for (const auto& [place, counts] : kernel.rows) {
    lines.push_back(
        named(counts, place.file.empty()
                          ? json{{"offset", place.offset}, {"instruction", place.instruction}}
                          : json{{"file", place.file}, {"line", place.line}}));
  }
  return named(kernel.total(),
               {{"kernel", kernel.name}, {"launches", kernel.launches}, {"lines", lines}});
}

void add_launch(const json& launch, KernelProfile& kernel) {
  kernel.name = launch.at("kernel");
  ++kernel.launches;
  for (const json& line : launch.at("lines")) {
    Counts& counts = kernel.rows[{line.value("file", ""), line.value("line", 0),
                                  line.value("offset", 0U), line.value("instruction", "")}];
    for (size_t i = 0; i < Counts::names.size(); ++i) {
      counts.values[i] += line.at(Counts::names[i]).get<uint64_t>();
    }
  }
}

}  // namespace

void append_report(const std::string& journal, const std::string& identity, const Report& report,
                   uint64_t times, int suppression) {
  append(journal, {{"identity", identity},
                   {"report", report.as_json()},
                   {"times", times},
                   {"suppression", suppression}});
}

void append_launch(const std::string& journal, const std::string& kernel, const ProfileRows& rows) {
  append(journal, kernel_json({kernel, 1, rows}));
}

Outcome::Outcome(const std::string& journal) {
  std::map<std::string, size_t> positions;
  std::map<std::string, KernelProfile> kernels;
  for (const std::string& line : split(read_text(journal), '\n')) {
    const json entry = json::parse(line, nullptr, false);
    if (entry.is_discarded()) continue;  // A process that was killed may have left half a line.
    if (entry.contains("kernel")) {
      add_launch(entry, kernels[entry.at("kernel")]);
    } else if (const int suppression = entry.at("suppression"); suppression != 0) {
      suppressed[suppression] += entry.at("times").get<uint64_t>();
    } else {
      const auto [position, is_new] = positions.try_emplace(entry.at("identity"), reports.size());
      if (is_new) reports.push_back({dump(entry.at("report")), entry.at("report").at("kind")});
      reports[position->second].times += entry.at("times").get<uint64_t>();
    }
  }
  for (auto& [name, kernel] : kernels) profile.push_back(std::move(kernel));
  std::ranges::stable_sort(profile, std::greater(), [](const KernelProfile& kernel) {
    return kernel.total()[Counts::instructions];
  });
}

std::string Outcome::as_json() const {
  json all = {{"version", 1},
              {"reports", json::array()},
              {"suppressed", json::array()},
              {"profile", json::array()}};
  for (const Tally& tally : reports) {
    all["reports"].emplace_back(json::parse(tally.json))["times"] = tally.times;
  }
  for (const auto& [line, times] : suppressed)
    all["suppressed"].push_back({{"line", line}, {"times", times}});
  for (const KernelProfile& kernel : profile) all["profile"].push_back(kernel_json(kernel));
  return dump(all, 1) + "\n";
}

}  // namespace warpwright::emulator
