// Every table against two outside sources: nvdisasm, and a library that probing never saw.
#include <gtest/gtest.h>

#include <random>

#include "asm/cubin/elf.hpp"
#include "asm/cubin/fatbin.hpp"
#include "asm/isa/embedded.hpp"
#include "asm/isa/table.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "tests/asm/isa/judge.hpp"

namespace warpwright::sass {
namespace {

// WARPWRIGHT_ISA_EFFORT=20 makes the samples twenty times as large.
size_t effort() {
  const char* text = std::getenv("WARPWRIGHT_ISA_EFFORT");
  return text == nullptr ? 1 : std::stoul(text);
}

Bits random_operand(const OperandForm& operand, std::mt19937_64& random) {
  Bits word = operand.value.bits.place(random()) | operand.bank.bits.place(random() % 8);
  for (const RegisterField& field : operand.registers) {
    // Low, so that 128 registers fit; and often aligned, since wide operands must be.
    const uint64_t number = random() % (field.bits.ones() / 2 + 1);
    const bool aligned = field.bits.width() > 4 && random() % 8 != 0;
    word |= field.bits.place(aligned ? number / 8 * 8 : number);
    if (field.reuse_bit != 0 && random() % 4 == 0) word |= Bits{1} << field.reuse_bit;
  }
  return word;
}

Word random_instance(const Form& form, std::mt19937_64& random) {
  Bits word = form.fixed | (form.guard ? random() % 16 << guard_bit : 0);
  for (const Choice* choice : form.choices) {
    // Which hints are legal depends on the control fields, so those are left to real code.
    if (choice->bits.mask() >> first_reuse_bit != 0) continue;
    word |= choice->bits.place(choice->options[random() % choice->options.size()].value);
  }
  for (const OperandForm& operand : form.operands) word |= random_operand(operand, random);
  return with_control({static_cast<uint64_t>(word), static_cast<uint64_t>(word >> 64)},
                      {.stall = 2});
}

std::vector<Word> library_words(const std::string& name, std::string_view target) {
  const std::string path = WW_CUDA_LIBRARY_DIR "/lib" + name + ".so";
  static const Bytes library = read_bytes(path);
  std::vector<Word> words;
  for (const EmbeddedCubin& cubin : list_cubins(library, path)) {
    if (!target.starts_with(cubin.target)) continue;
    for (const Section& section : read_elf(unpack(cubin, path), path).sections) {
      if (!section.is_code()) continue;
      const auto* first = reinterpret_cast<const Word*>(section.data.data());
      words.insert(words.end(), first, first + section.data.size() / sizeof(Word));
    }
  }
  return words;
}

class Tables : public testing::TestWithParam<std::string_view> {};

TEST_P(Tables, EveryFormReadsAsInNvdisasm) {
  const Table table(
      std::ranges::find(embedded_instruction_tables(), GetParam(), &EmbeddedFile::stem)->text);
  const Isa& isa = Isa::of(GetParam());
  std::mt19937_64 random(1);
  std::vector<Word> words;
  for (const Opcode& opcode : table.opcodes()) {
    for (const Form* form : opcode.forms) {
      const size_t before = words.size(), wanted = 4 * effort();
      for (size_t attempt = 0; attempt < 50 * wanted && words.size() < before + wanted; ++attempt) {
        const Word word = random_instance(*form, random);
        if (isa.decode(word, 0)) words.push_back(word);
      }
      EXPECT_GT(words.size(), before)
          << hex_of(random_instance(*form, random)) << " " << opcode.name.text();
    }
  }
  const Verdict verdict = judge(GetParam(), words);
  EXPECT_EQ(join(verdict.wrong, "\n"), "");
  EXPECT_EQ(join(verdict.illegal, "\n"), "");
}

TEST_P(Tables, HeldOutLibraryRoundTrips) {
  const Isa& isa = Isa::of(GetParam());
  const std::vector<Word> words = library_words("curand", GetParam());
  ASSERT_GT(words.size(), 10'000);
  std::mt19937_64 random(2);
  std::vector<Word> sample;
  size_t failures = 0;
  for (const Word word : words) {
    const std::optional<Instruction> instruction = isa.decode(word, 0);
    if (!instruction || isa.encode(*instruction, 0) != word) {
      ++failures;
    } else if (random() % 100 < effort()) {
      sample.push_back(word);
    }
  }
  EXPECT_LE(failures, words.size() / 10'000);
  const Verdict verdict = judge(GetParam(), sample);
  EXPECT_LE(verdict.respelled.size(), sample.size() / 1000) << join(verdict.respelled, "\n");
  EXPECT_EQ(join(verdict.wrong, "\n"), "");
  EXPECT_EQ(join(verdict.illegal, "\n"), "");
}

INSTANTIATE_TEST_SUITE_P(, Tables, testing::ValuesIn(Isa::targets()),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace warpwright::sass
