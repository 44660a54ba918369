#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "support/files.hpp"
#include "tests/asm/listing/survive.hpp"

namespace warpwright::sass {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;

std::string reverse_source() { return read_text(WW_SOURCE_DIR "/tests/asm/reverse.sass"); }

CubinKernel kernel_of(const std::string& body, const AssembleOptions& options = {}) {
  return read_cubin(assemble(".target sm_90a\n.kernel k\n" + body, "k.sass", options), "k")
      .kernels[0];
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Assemble, DeclaresWhatTheKernelUses) {
  const Cubin cubin = read_cubin(assemble(reverse_source(), "reverse.sass"), "reverse");
  const CubinKernel& kernel = *cubin.find_kernel("reverse");
  EXPECT_EQ(kernel.parameter_bytes, 24);
  EXPECT_EQ(kernel.parameters.at(2).offset, 16);
  EXPECT_EQ(kernel.barriers, 4);
  EXPECT_EQ(kernel.shared_bytes, 1024 + 512);
  EXPECT_EQ(kernel.frame_bytes, 16);
  EXPECT_EQ(kernel.code.size() % 128, 0);
  EXPECT_EQ(kernel.debug.location(0).file, "reverse.sass");
  EXPECT_THAT(kernel.debug.registers,
              Contains(Field(&DebugTable::RegisterName::name, "address[1]")));
  EXPECT_EQ(cubin.find_kernel("nothing")->required_cluster[0], 2);
}

TEST(Assemble, CountsTheWholeOfAWideRegister) {
  EXPECT_EQ(kernel_of("LDS.128 R40, [RZ]\nEXIT").registers, 46);
}

TEST(Assemble, StrippingLeavesTheCodeAlone) {
  const CubinKernel stripped = kernel_of("NOP\nEXIT", {.debug_tables = false});
  EXPECT_TRUE(stripped.debug.lines.empty());
  EXPECT_EQ(stripped.code, kernel_of("NOP\nEXIT").code);
}

TEST(Assemble, RefusesWhatCouldNotRun) {
  for (const auto& each : std::initializer_list<std::array<const char*, 2>>{
           {"  FMAA R0, R1, R2, R3\nEXIT", "k.sass:3:3: error"},
           {".threads 1024\nMOV R62, RZ\nEXIT", "each of 1024 threads can have at most 64"},
           {"USETMAXREG.DEALLOC.CTAPOOL 0x28\nEXIT", "no .launch_registers"},
           {".launch_registers 32\nMOV R40, RZ\nEXIT", "32 registers"},
           {".reg x\nLDS.64 x, [RZ]\nEXIT", "k.sass:4:1: error"},
           {"BRA 0x20\nNOP\nEXIT", "plain label"},
           {"BRA `(a+0x10)\na: NOP\nEXIT", "plain label"},
           {"BRA a\n{tag=a} EXIT", "plain label"},
           {"", "EXIT"},
           {"NOP\n@P0 EXIT", "EXIT"},
           {"BRA past\nEXIT\npast:", "EXIT"},
       }) {
    EXPECT_THAT(error_of([&] { kernel_of(each[0]); }), HasSubstr(each[1])) << each[0];
  }
}

TEST(Assemble, KeepsTheInstructionsOfSm90aOutOfSm90) {
  const std::string start = "\n.kernel k\n.launch_registers 64\n";
  const std::string listing = disassemble(assemble(".target sm_90" + start + "EXIT", "a"), "a");
  for (const std::string instruction :
       {"WARPGROUP.ARRIVE", "HGMMA.64x8x16.F32 R4, gdesc[UR4], RZ, !UPT, gsb0",
        "USETMAXREG.DEALLOC.CTAPOOL 0x28"}) {
    const std::string body = instruction + "\nEXIT";
    const std::string kernel = start + body;
    EXPECT_NO_THROW(assemble(".target sm_90a" + kernel, "a")) << instruction;
    EXPECT_THAT(error_of([&] { assemble(".target sm_90" + kernel, "a"); }),
                testing::ContainsRegex("^a:4:1: error: [A-Z]+ needs sm_90a"));
    EXPECT_THAT(error_of([&] { assemble(replaced(listing, "EXIT ;", "NOP\n" + body), "a"); }),
                HasSubstr("needs sm_90a"));
  }
}

TEST(Listing, OurOwnCubinsRoundTrip) {
  const Bytes cubin = assemble(reverse_source(), "reverse.sass");
  EXPECT_EQ(assemble(disassemble(cubin, "a"), "b"), cubin);
  EXPECT_EQ(assemble(disassemble(cubin, "a", {.addresses = true}), "b"), cubin);
}

TEST(Listing, DecodedCodeKnowsWhereItCameFrom) {
  const auto first_place = [](bool debug_tables) {
    const Bytes cubin = assemble(".target sm_90a\n.kernel k\nEXIT", "k.sass", {debug_tables});
    const Kernel kernel = decode_module(cubin, "k.cubin").kernels.at(0);
    return to_string(kernel.locate(kernel.statements.at(1).place));
  };
  EXPECT_EQ(first_place(true), "k.sass:3");
  EXPECT_EQ(first_place(false), "k.cubin:k+0x0");
}

TEST(Listing, ErrorsSayWhatIsWrong) {
  const std::string listing = disassemble(assemble(reverse_source(), "reverse.sass"), "a");
  for (const auto& each : std::initializer_list<std::array<const char*, 3>>{
           {".cubin 1", ".cubin 2", "reads version 1"},
           {"1 sm_90a", "1 sm_90", "the flags are those of sm_90a"},
           {".section 2", ".section 3", "this is section 2"},
           {"size=reverse.end", "size=nowhere", "no label or tag 'nowhere'"},
           {"entry_size=", "entrysize=", "entry_size="},
           {".symbol 1", ".zero 1", "does not belong"},
           {".info REGCOUNT", ".info REGISTERS", "no attribute"},
       }) {
    EXPECT_THAT(error_of([&] { assemble(replaced(listing, each[0], each[1]), "b"); }),
                testing::AllOf(testing::StartsWith("b:"), HasSubstr(each[2])));
  }
}

TEST(BadInput, DamageIsSurvived) {
  const std::string source = reverse_source();
  const Bytes cubin = assemble(source, "reverse.sass");
  const std::string listing = disassemble(cubin, "a");
  std::mt19937 random(1);
  const auto damaged = [&](const auto& original) {
    Bytes bytes(original.begin(), original.end());
    for (int count = 0; count < 2; ++count)
      bytes[random() % bytes.size()] = bytes[random() % bytes.size()];
    return bytes;
  };
  for (int round = 0; round < 500; ++round) {
    EXPECT_NO_THROW(survive_binary(damaged(cubin))) << round;
    EXPECT_NO_THROW(survive_text(damaged(source))) << round;
    EXPECT_NO_THROW(survive_text(damaged(listing))) << round;
  }
}

}  // namespace
}  // namespace warpwright::sass
