#include "emulator/reports/profile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

std::string grouped(uint64_t number) {
  std::string digits = std::to_string(number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

// It is blank unless the line does any of the work that `Basis` counts.
template <Counts::Counter Shown, Counts::Counter Basis = Shown>
std::string number(const Counts& counts) {
  return counts[Basis] == 0 ? "" : grouped(counts[Shown]);
}

double ratio(uint64_t part, uint64_t whole, double of_nothing) {
  return whole == 0 ? of_nothing : static_cast<double>(part) / static_cast<double>(whole);
}

double idle_lanes(const Counts& counts) {
  return 1 - ratio(counts[Counts::lanes], warp_size * counts[Counts::instructions], 1);
}
double conflicting(const Counts& counts) {
  return ratio(counts[Counts::bank_conflicts], counts[Counts::wavefronts], 0);
}
double unused_bytes(const Counts& counts) {
  return 1 - ratio(counts[Counts::bytes_used], sector_bytes * counts[Counts::sectors], 1);
}
double none(const Counts& /*counts*/) { return 0; }

std::string lanes_text(const Counts& counts) {
  if (counts[Counts::instructions] == 0) return "";
  return fmt::format("{:.1f}", warp_size * (1 - idle_lanes(counts)));
}
std::string used_text(const Counts& counts) {
  if (counts[Counts::sectors] == 0) return "";
  return fmt::format("{:.0f}%", 100 * (1 - unused_bytes(counts)));
}

// The lines with the most instructions, and those that lose the most in each of the three ways.
std::vector<const ProfileRows::value_type*> costliest(const ProfileRows& rows) {
  using Row = const ProfileRows::value_type*;
  std::vector<Row> all, chosen;
  for (const auto& row : rows) all.push_back(&row);
  const auto choose = [&](size_t count, auto cost) {
    std::ranges::stable_sort(all, std::greater(), [&](Row row) { return cost(row->second); });
    std::copy_if(
        all.begin(), all.begin() + std::min(count, all.size()), std::back_inserter(chosen),
        [&](Row row) { return cost(row->second) > 0 && std::ranges::count(chosen, row) == 0; });
  };
  choose(6, [](const Counts& counts) { return counts[Counts::instructions]; });
  choose(3, [](const Counts& counts) { return counts[Counts::divergent_branches]; });
  choose(3, [](const Counts& counts) { return counts[Counts::bank_conflicts]; });
  choose(3, [](const Counts& counts) { return unused_bytes(counts) * counts[Counts::sectors]; });
  std::ranges::sort(chosen, {}, [](Row row) { return row->first; });
  return chosen;
}

std::string shortened(std::string_view text, size_t most) {
  return text.size() <= most ? std::string(text) : std::string(text.substr(0, most - 3)) + "...";
}

std::string kernel_table(const KernelProfile& kernel, SourceFiles& sources) {
  std::vector<std::vector<std::string>> lines{{""}};
  for (const ProfileColumn& column : profile_columns()) lines[0].emplace_back(column.title);
  lines[0].emplace_back();
  const auto add = [&](const std::string& name, const Counts& counts, const std::string& source) {
    auto& cells = lines.emplace_back(1, name);
    for (const ProfileColumn& column : profile_columns()) cells.push_back(column.text(counts));
    cells.push_back(shortened(trim(source), 48));
  };
  add("all", kernel.total(), "");
  for (const auto* row : costliest(kernel.rows)) {
    add(short_name(row->first), row->second, sources.text(row->first));
  }
  std::vector<size_t> widths(lines[0].size());
  for (const auto& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string table = fmt::format("{}: {} launch{}\n", shortened(kernel.name, 120), kernel.launches,
                                  kernel.launches == 1 ? "" : "es");
  for (const auto& cells : lines) {
    std::string line = fmt::format("  {:<{}}", cells[0], widths[0]);
    for (size_t i = 1; i + 1 < cells.size(); ++i)
      line += fmt::format("  {:>{}}", cells[i], widths[i]);
    line += "  " + cells.back();
    table += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace

Counts KernelProfile::total() const {
  Counts sum;
  for (const auto& [place, counts] : rows) sum += counts;
  return sum;
}

const std::vector<ProfileColumn>& profile_columns() {
  static const std::vector<ProfileColumn> columns = {
      {"instructions", "Executed by warps. A warp that has diverged executes one for each path.",
       number<Counts::instructions>, none},
      {"lanes", "Active lanes of an instruction, on average, out of 32.", lanes_text, idle_lanes},
      {"diverged", "Branches at which the lanes of a warp went different ways.",
       number<Counts::divergent_branches>, none},
      {"wavefronts", "Passes through the 32 banks of shared memory.", number<Counts::wavefronts>,
       none},
      {"conflicts", "Wavefronts that were needed only because lanes met in a bank.",
       number<Counts::bank_conflicts, Counts::wavefronts>, conflicting},
      {"sectors", "Pieces of 32 bytes of global memory that were requested, whether cached or not.",
       number<Counts::sectors>, none},
      {"used", "The share of those sectors' bytes that the lanes asked for.", used_text,
       unused_bytes}};
  return columns;
}

std::string short_name(const ProfilePlace& place) {
  if (place.file.empty()) return fmt::format("{:#x}", place.offset);
  return fmt::format("{}:{}", std::filesystem::path(place.file).filename().string(), place.line);
}

std::string SourceFiles::text(const ProfilePlace& place) {
  if (place.file.empty()) return place.instruction;
  const auto [file, is_new] = files_.try_emplace(place.file);
  try {
    if (is_new && std::filesystem::is_regular_file(place.file)) {
      file->second = split(read_text(place.file), '\n');
    }
  } catch (const std::runtime_error&) {
    return "";  // The program may have been built elsewhere, or by another user.
  }
  return place.line >= 1 && place.line <= std::ssize(file->second) ? file->second[place.line - 1]
                                                                   : "";
}

std::string profile_table(const Profile& profile) {
  SourceFiles sources;
  std::vector<std::string> tables;
  for (const KernelProfile& kernel : profile) tables.push_back(kernel_table(kernel, sources));
  return join(tables, "\n");
}

}  // namespace warpwright::emulator
