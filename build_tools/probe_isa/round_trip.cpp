// isa_round_trip TARGET FILE...: decodes and encodes the words that the probing tool has collected
// from a library, and reports how many come back unchanged, and how fast.
#include <fmt/core.h>

#include <ctime>
#include <fstream>
#include <map>

#include "asm/isa/isa.hpp"

namespace {

using namespace warpwright::sass;

struct Row {
  Word word;
  uint64_t occurrences;
};

struct Tally {
  uint64_t distinct = 0;
  uint64_t total = 0;
  uint64_t failed = 0;
  std::clock_t decoding = 0;
  std::clock_t encoding = 0;
  std::map<uint64_t, Row> failures;  // An example and a total for each 12-bit opcode.
};

void round_trip(const Isa& isa, const std::vector<Row>& rows, Tally& tally) {
  std::vector<std::optional<Instruction>> instructions;
  instructions.reserve(rows.size());
  const std::clock_t start = std::clock();
  for (const Row& row : rows) instructions.push_back(isa.decode(row.word, 0));
  const std::clock_t decoded = std::clock();
  for (size_t index = 0; const Row& row : rows) {
    const std::optional<Instruction>& instruction = instructions[index++];
    if (!instruction || isa.encode(*instruction, 0) != row.word) {
      tally.failed += row.occurrences;
      tally.failures.try_emplace(row.word.low & 0xfff, row.word, 0).first->second.occurrences +=
          row.occurrences;
    }
    tally.total += row.occurrences;
  }
  tally.distinct += rows.size();
  tally.decoding += decoded - start;
  tally.encoding += std::clock() - decoded;
}

void report(const Isa& isa, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw warpwright::Error(warpwright::Failure::bad_input, "cannot read " + path);
  Tally tally;
  for (std::vector<Row> rows(4096); file;) {
    file.read(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(Row));
    rows.resize(file.gcount() / sizeof(Row));
    round_trip(isa, rows, tally);
  }
  const auto millions_per_second = [&](std::clock_t time) {
    return 1e-6 * tally.distinct * CLOCKS_PER_SEC / time;
  };
  fmt::print(
      "{}: {} of {} instructions ({} distinct) fail; decodes {:.2f} and encodes {:.2f} million/s\n",
      path, tally.failed, tally.total, tally.distinct, millions_per_second(tally.decoding),
      millions_per_second(tally.encoding));
  for (const auto& [opcode, row] : tally.failures) {
    fmt::print("  {} like 0x{:016x}{:016x}\n", row.occurrences, row.word.high, row.word.low);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3)
    throw warpwright::Error(warpwright::Failure::bad_input, "usage: isa_round_trip TARGET FILE...");
  for (int index = 2; index < argc; ++index) report(Isa::of(argv[1]), argv[index]);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 2;
}
