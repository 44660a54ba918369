#include "asm/passes/timing.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "asm/passes/passes.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

constexpr std::array<std::string_view, 3> hazard_names{"raw", "waw", "war"};
constexpr std::array<std::string_view, 4> file_names{"R", "UR", "P", "UP"};
constexpr std::array<std::string_view, 7> role_names{
    "", "guard", "high", "addend", "addend_high", "address", "narrow"};

// How often ptxas must have kept a distance before we take it for the least that works.
constexpr int enough_evidence = 16;
// The longest distance that it keeps outside the tensor pipes, and after a synchronization.
constexpr int longest_plain_distance = 16;
constexpr int longest_settling = 6;
// How much sooner than any arithmetic pipe another may read its registers.
constexpr int spread_of_pipes = 4;

template <typename Enum, size_t count>
Enum parse_name(const std::array<std::string_view, count>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error(Failure::bad_input, fmt::format("unknown word '{}' in the timing table", name));
  }
  return static_cast<Enum>(found - names.begin());
}

Port parse_port(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return {Symbol(text)};
  return {Symbol(text.substr(0, slash)), parse_name<Role>(role_names, text.substr(slash + 1))};
}

std::string to_string(const Port& port) {
  return fmt::format("{}{}{}", port.timing_class.text(), port.role == Role::plain ? "" : "/",
                     role_names[static_cast<int>(port.role)]);
}

bool is_tensor(const Port& port) {
  return port.timing_class.text().find("MMA") != std::string_view::npos;
}

uint64_t first_key(const Pairing& p) { return Pairing{p.hazard, p.file, p.first, {}}.key(); }
uint64_t second_key(const Pairing& p) { return Pairing{p.hazard, p.file, {}, p.second}.key(); }

void widen(std::unordered_map<uint64_t, Distance>& ranges, uint64_t key, int cycles) {
  Distance& range = ranges.try_emplace(key, Distance{cycles, cycles}).first->second;
  range = {std::min(range.least, cycles), std::max(range.safe, cycles)};
}

Distance find_or(const std::unordered_map<uint64_t, Distance>& map, uint64_t key, Distance other) {
  const auto found = map.find(key);
  return found == map.end() ? other : found->second;
}

}  // namespace

bool is_modelled(std::string_view target) { return Chip::find(target) != nullptr; }

uint64_t Pairing::key() const {
  const auto pack = [](const Port& port) {
    return uint64_t{port.timing_class.id()} << 3 | static_cast<uint64_t>(port.role);
  };
  return pack(first) << 34 | pack(second) << 4 | static_cast<uint64_t>(file) << 2 |
         static_cast<uint64_t>(hazard);
}

std::string to_string(const Pairing& pairing) {
  return fmt::format("{} {} {} {}", hazard_names[static_cast<int>(pairing.hazard)],
                     file_names[static_cast<int>(pairing.file)], to_string(pairing.first),
                     to_string(pairing.second));
}

const Timing& Timing::of(const Chip& chip) {
  static std::mutex mutex;
  static std::map<std::string_view, Timing> loaded;
  const std::lock_guard lock(mutex);
  return loaded.try_emplace(chip.name, chip.timing_table).first->second;
}

Timing::Timing(std::string_view table) {
  for (const std::string& line : split(table, '\n')) {
    if (line.empty() || line.front() == '#') continue;
    const std::vector<std::string> words = split(line, ' ');
    const int cycles = std::stoi(words.at(words.size() - 2));
    const bool proven = std::stoi(words.back()) >= enough_evidence;
    if (words[0] == "stall" || words[0] == "settle") {
      // Two cycles are only the spacing of the memory pipe.
      const bool binding = proven && cycles > 2;
      (words[0] == "stall" ? stalls_ : settlings_)[Symbol(words[1]).id()] = {
          binding ? cycles : 1, proven ? cycles : std::min(cycles, longest_settling)};
      continue;
    }
    const Pairing pairing{parse_name<Hazard>(hazard_names, words[0]),
                          parse_name<RegisterFile>(file_names, words.at(1)),
                          parse_port(words.at(2)), parse_port(words.at(3))};
    if (!proven) {
      seen_[pairing.key()] = cycles;
      continue;
    }
    // Uniform registers and guards are read at the issue, so two cycles are only a pipe's spacing.
    const bool is_spacing =
        cycles == 2 && pairing.hazard == Hazard::write_after_read &&
        (pairing.file == RegisterFile::uniform || pairing.first.role == Role::guard);
    proven_[pairing.key()] = {is_spacing ? 1 : cycles, cycles};
    if (is_tensor(pairing.first) || !is_tensor(pairing.second)) {
      widen(by_first_, first_key(pairing), cycles);
    }
    if (!is_tensor(pairing.first)) widen(by_second_, second_key(pairing), cycles);
  }
}

Distance Timing::distance(const Pairing& pairing) const {
  const auto found = proven_.find(pairing.key());
  Distance result = found != proven_.end() ? found->second : estimate(pairing);
  // The evidence is best for LDG, and the other instructions take an address much as it does.
  static const Symbol ldg("LDG");
  if (pairing.second.role != Role::address || pairing.second.timing_class == ldg) return result;
  const Distance usual =
      distance({pairing.hazard, pairing.file, pairing.first, {ldg, Role::address}});
  if (!by_second_.contains(second_key(pairing)) && !seen_.contains(pairing.key()))
    return {1, usual.safe};
  if (pairing.file == RegisterFile::general) result.least = std::min(result.least, usual.least);
  return result;
}

// As slow as the slowest pairing of either port, but no slower than ptxas was ever seen to be.
Distance Timing::estimate(const Pairing& pairing) const {
  const int longest = is_tensor(pairing.first) ? horizon : longest_plain_distance;
  const Distance first = find_or(by_first_, first_key(pairing), {1, longest});
  const Distance second = find_or(by_second_, second_key(pairing), {1, longest_plain_distance});
  Distance result{std::min(first.least, second.least), std::max(first.safe, second.safe)};
  // A second write is sure to come last only once the first could be read.
  if (pairing.hazard == Hazard::write_after_write) {
    const Pairing read{Hazard::read_after_write, pairing.file, pairing.first};
    result.safe = std::max(result.safe, find_or(by_first_, first_key(read), {1, longest}).safe);
  }
  // Beside an MMA's own time, it matters little which instruction comes second.
  if (is_tensor(pairing.first)) {
    const Pairing read{Hazard::read_after_write, pairing.file, pairing.first};
    const int result_cycles = find_or(by_first_, first_key(read), {1, horizon}).safe;
    result.safe = pairing.hazard == Hazard::write_after_read
                      ? first.safe
                      : std::min(result_cycles + spread_of_pipes, horizon);
  }
  if (const auto seen = seen_.find(pairing.key()); seen != seen_.end()) {
    result = {std::min(result.least, seen->second), std::min(result.safe, seen->second)};
  }
  return result;
}

Distance Timing::stall(Symbol name) const {
  return find_or(stalls_, name.id(), {1, longest_settling});
}

Distance Timing::settling(Symbol name) const {
  return find_or(settlings_, name.id(), {1, longest_settling});
}

Symbol issue_name(const Instruction& instruction) {
  static const Symbol warpgroup("WARPGROUP");
  if (instruction.opcode != warpgroup || instruction.modifiers.empty()) return instruction.opcode;
  return Symbol(fmt::format("WARPGROUP.{}", instruction.modifiers.front().text()));
}

}  // namespace warpwright::sass
