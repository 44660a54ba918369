#include "tests/asm/isa/judge.hpp"

#include <fmt/core.h>

#include <cmath>

#include "asm/syntax/parser.hpp"
#include "asm/syntax/printer.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

constexpr Word no_operation{0x7918, 0x000fc00000000000};

ProcessResult run_nvdisasm(std::string_view target, const std::vector<Word>& words) {
  const TemporaryFolder folder;
  write_file(folder / "code",
             {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word)});
  const std::string program = find_program("nvdisasm").value_or("nvdisasm");
  return run_process(
      {program, "-ndf", "-b", "SM" + std::string(target.substr(3)), folder / "code"});
}

// A line for each word; empty where nvdisasm refuses it.
std::vector<std::string> nvdisasm_lines(std::string_view target, std::vector<Word> words) {
  std::vector<bool> refused(words.size());
  ProcessResult result = run_nvdisasm(target, words);
  for (int attempt = 0; result.status != 0; ++attempt) {
    if (attempt == 3) throw Error(Failure::check, result.errors);
    for (const std::string& line : split(result.errors, '\n')) {
      if (const size_t place = line.rfind("0x"); line.find("at address") != std::string::npos) {
        const size_t index = std::stoul(line.substr(place), nullptr, 16) / instruction_bytes;
        words.at(index) = no_operation;
        refused[index] = true;
      }
    }
    result = run_nvdisasm(target, words);
  }
  std::vector<std::string> lines(words.size());
  for (const std::string& line : split(result.output, '\n')) {
    const size_t open = line.find("/*"), close = line.find("*/");
    if (open == std::string::npos) continue;
    const size_t index = std::stoul(line.substr(open + 2), nullptr, 16) / instruction_bytes;
    if (!refused.at(index)) lines[index] = trim(line.substr(close + 2, line.find(';') - close - 2));
  }
  return lines;
}

std::string without_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

// Leaves out what we print, and nvdisasm does not.
Instruction as_nvdisasm_shows(Instruction instruction, std::string_view target) {
  const bool is_explicit = std::erase(instruction.modifiers, Symbol("EXPLICIT")) > 0;
  std::erase_if(instruction.modifiers, [](Symbol name) { return name.text().starts_with("HINT"); });
  for (Operand& operand : instruction.operands) {
    if (instruction.control.yield) operand.reuse = false;
    if (operand.kind == OperandKind::memory && target.starts_with("sm_8") && !is_explicit)
      operand.descriptor.reset();
    if (operand.kind == OperandKind::floating && std::isnan(operand.real())) {
      operand.value = (operand.value & INT64_MIN) | 0x7ff8000000000000;
    }
  }
  return instruction;
}

// Empty if the text stands for the instruction's word, and otherwise what is wrong with it.
std::string misreading(const std::string& text, const Instruction& instruction,
                       std::string_view target) try {
  Instruction again = parse_instruction(text);
  again.control = instruction.control;
  const bool same = Isa::of(target).encode(again, 0) == Isa::of(target).encode(instruction, 0);
  return same ? "" : "assembles to another word";
} catch (const Error& error) {
  return error.what();
}

}  // namespace

Instruction parse_instruction(const std::string& text) {
  const Module module = parse(".target sm_90a\n.kernel k\n" + text + " ;\n", "test");
  return module.kernels.at(0).statements.back().instruction;
}

std::string hex_of(Word word) { return fmt::format("{:016x}{:016x}", word.high, word.low); }

Verdict judge(std::string_view target, const std::vector<Word>& words) {
  const Isa& isa = Isa::of(target);
  Verdict verdict;
  for (size_t index = 0; std::string theirs : nvdisasm_lines(target, words)) {
    const Word word = words[index];
    const std::optional<Instruction> instruction = isa.decode(word, instruction_bytes * index++);
    if (!instruction) throw Error(Failure::check, hex_of(word) + " cannot be decoded");
    const Instruction shown = as_nvdisasm_shows(*instruction, target);
    const std::string ours = to_string(shown);
    while (theirs.find("SNAN") != std::string::npos) theirs[theirs.find("SNAN")] = 'Q';
    const auto report = [&](std::string_view remark) {
      return fmt::format("{} {}  {}", hex_of(word), ours, remark);
    };
    if (theirs.empty() || theirs.find("INVALID") != std::string::npos ||
        theirs.find("???") != std::string::npos) {
      verdict.illegal.push_back(report(theirs));
    } else if (const std::string wrong = misreading(to_string(*instruction), *instruction, target);
               !wrong.empty()) {
      verdict.wrong.push_back(report(wrong));
    } else if (without_spaces(ours) != without_spaces(theirs)) {
      const std::string fault = misreading(theirs, shown, target);
      (fault.empty() ? verdict.respelled : verdict.wrong)
          .push_back(report(fmt::format("{} {}", theirs, fault)));
    }
  }
  return verdict;
}

}  // namespace warpwright::sass
