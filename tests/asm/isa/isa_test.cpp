#include "asm/isa/isa.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "asm/isa/float_format.hpp"
#include "asm/syntax/printer.hpp"
#include "support/text.hpp"
#include "tests/asm/isa/judge.hpp"

namespace warpwright::sass {
namespace {

using testing::HasSubstr;
using Cases = std::initializer_list<std::pair<std::string, std::string>>;

const Isa& hopper() { return Isa::of("sm_90a"); }

std::string refusal(const Instruction& instruction) try {
  return "accepted as " + hex_of(hopper().encode(instruction, 0));
} catch (const EncodingError& error) {
  return error.what();
}

// Such as "=R4:2 R2a": `=` for a write, the width when above 1, and the reuse slot.
std::string accesses_of(const std::string& text) {
  std::vector<std::string> items;
  for (const Access& access : hopper().accesses(parse_instruction(text))) {
    std::string item = (access.write ? "=" : "") + to_string(access.first);
    if (access.width > 1) item += fmt::format(":{}", access.width);
    if (access.reusable) item += "abc"[static_cast<int>(access.slot)];
    items.push_back(item);
  }
  return join(items, " ");
}

TEST(Encode, GivesTheWordsThatPtxasDoes) {
  for (const auto& [text, word] : Cases{
           {"FFMA R17, -R8, R8, R9", "000fe400000001090000000808117223"},
           {"IADD3.X R0, R2, R3, RZ, P0, !PT", "000fe400007fe4ff0000000302007210"},
           {"IMAD.MOV.U32 R0, RZ, RZ, 0x1", "000fe400078e00ff00000001ff007424"},
           {"IMAD.WIDE.U32 R16, R13, R8, RZ", "000fe400078e00ff000000080d107225"},
           {"ISETP.NE.AND.EX P0, PT, R9, RZ, PT, P0", "000fe40003f05300000000ff0900720c"},
           {"@!P0 LOP3.LUT R8, RZ, R10, RZ, 0x33, !PT", "000fe400078e33ff0000000aff088212"},
           {"HFMA2.MMA R17, -RZ, RZ, 0, 0", "000fe400000001ff00000000ff117435"},
           {"F2FP.BF16.F32.PACK_AB.RZ R5, R6, R7", "000fe400000190ff000000070605723e"},
           {"S2R R0, SR_TID.X", "000fe400000021000000000000007919"},
           {"ULDC.64 UR4, c[0x0][0x208]", "000fe40000000a000000820000047ab9"},
           {"LDG.E.128 R4, desc[UR4][R2.64]", "000fe4000c1e1d000000000402047981"},
           {"LDGSTS.E.BYPASS.128.ZFILL [R19], desc[UR4][R4.64], P1",
            "000fe40008941c440000000004137fae"},
           {"STS.U8 [UR6], R10", "000fe400080000060000000aff007988"},
           {"DEPBAR.LE SB0, 0x0", "000fe40000000000000080000000791a"},
           {"BAR.SYNC.DEFER_BLOCKING R6", "000fe40000010000000000060000751d"},
           {"HGMMA.64x8x16.F16 R24, gdesc[UR4], R24, !UPT, gsb0",
            "000fe4000c00001800000000041879f0"},
           {"UTMALDG.2D [UR4], [UR8]", "000fe4000800800000000004080075b4"},
           {"SYNCS.EXCH.64 URZ, [UR6], UR4", "000fe4000800010000000004063f75b2"},
           {"ACQBULK", "000fe40000000000000000000000782e"},
           {"PREEXIT", "000fe40000000000000000000000782d"},
       }) {
    Instruction instruction = parse_instruction(text);
    instruction.control.stall = 2;
    const Word encoded = hopper().encode(instruction, 0);
    EXPECT_EQ(hex_of(encoded), word) << text;
    EXPECT_EQ(to_string(hopper().decode(encoded, 0).value_or(Instruction())), text);
  }
}

TEST(Encode, AcceptsEqualSpellings) {
  for (const auto& [text, same] : Cases{
           {"IADD3 R0, R1, 0xffffffff, RZ", "IADD3 R0, R1, -0x1, RZ"},
           {"IADD3 R0, PT, PT, R1, R2, RZ", "IADD3 R0, R1, R2, RZ"},
           {"IMAD.U32 R0, RZ, RZ, R1", "IMAD.MOV.U32 R0, RZ, RZ, R1"},
           {"FFMA.RZ.FTZ R0, R1, R2, R3", "FFMA.FTZ.RZ R0, R1, R2, R3"},
           {"FADD R0, R1, 2", "FADD R0, R1, 0F40000000"},
           {"FMUL R0, R1, 0.1", "FMUL R0, R1, 0F3DCCCCCD"},
           {"LDS R0, [0x10]", "LDS R0, [RZ+0x10]"},
       }) {
    EXPECT_EQ(hopper().encode(parse_instruction(text), 0),
              hopper().encode(parse_instruction(same), 0))
        << text;
  }
}

TEST(Encode, SaysWhyNot) {
  for (const auto& [text, reason] : Cases{
           {"FFMB R0, R1, R2, R3", "did you mean 'FFMA'?"},
           {"FFMA.FTY R0, R1, R2, R3", "FFMA has no modifier '.FTY'"},
           {"FFMA.RZ.RM R0, R1, R2, R3", "do not go together"},
           {"FFMA R0, R1, R2", "a near form is FFMA R, R, R, R"},
           {"FFMA R0, R1, UR4, UR5", "no form with the operands (R, R, UR, UR)"},
           {"ISETP.AND P0, PT, R0, R1, PT", ".LT"},
           {"LOP3.LUT R0, -R1, R2, R3, 0xc0, !PT", "operand 2 of LOP3.LUT"},
           {"LOP3.LUT R0, R1, R2, R3, 0x100, !PT", "from 0x0 to 0xff"},
           {"S2R R0, SR_TID.W", "did you mean 'SR_TID."},
           {"MOV R0, 0x100000000", "0x100000000 does not fit operand 2 of MOV"},
           {"LDS R0, [R1+0x800000]", "from -0x800000 to 0x7fffff"},
           {"LDS.64 R1, [R0]", "spans 2 registers and cannot start at R1"},
           {"LDS.128 R252, [R0]", "cannot start at R252"},
           {"LDG.E R0, desc[UR5][R2.64]", "cannot start at UR5"},
           {"IMAD.WIDE R0, R1, R2, R3", "operand 4"},
           {"FADD R0, R1, 0x3f800000", "hexadecimal"},
           {"FADD R0, R1, 1e39", "does not fit the float"},
           {"HADD2 R0, R1, 70000, 1", "70000 does not fit the float"},
           {"DADD R0, R2, 0.1", "does not fit the float"},
           {"IADD3 R0, R1, 0.5, RZ", "no form"},
           {"IADD3 R0, P0, -R1, -UR4, R3", "cannot both be negated"},
           {"UIADD3.X UR0, ~UR1, ~UR2, URZ, UP0, !UPT", "cannot both be negated"},
           {"IMAD.MOV R0, R1, R2, R3", "does not describe"},
           {"@P0 UMOV UR4, 0x1", "UP0 to UP6"},
           {"@UP0 MOV R0, R1", "P0 to P6"},
           {"MOV R0.reuse, R1", "no reuse cache"},
           {"BRA 0x12", "in steps of 0x4"},
       }) {
    EXPECT_THAT(refusal(parse_instruction(text)), HasSubstr(reason)) << text;
  }
}

TEST(Encode, RefusesWhatOnlyCodeCanBuild) {
  Instruction move = parse_instruction("UMOV UR4, 0x1");
  move.operands[0].base = Register::physical(RegisterFile::uniform, 63);
  EXPECT_THAT(refusal(move), HasSubstr("cannot be that register"));
  move.operands[0].base = Register::named(RegisterFile::uniform, 0, 1);
  EXPECT_THAT(refusal(move), HasSubstr("not been allocated"));
  EXPECT_NO_THROW(hopper().validate(move));
  move.control.write_scoreboard = 6;
  EXPECT_THROW(hopper().validate(move), EncodingError);
}

TEST(Encode, CountsBranchesFromTheNextInstruction) {
  const Word word = hopper().encode(parse_instruction("BRA 0x100"), 0x500);
  EXPECT_EQ(word, hopper().encode(parse_instruction("BRA 0x0"), 0x400));
  EXPECT_EQ(to_string(hopper().decode(word, 0x1000).value_or(Instruction())), "BRA 0xc00");
}

TEST(Decode, ExplainsEveryBitOrNothing) {
  std::mt19937_64 random(3);
  for (const std::string text :
       {"FFMA R0, R1, R2, R3", "LDG.E R0, desc[UR4][R2.64]", "BRA 0x0", "NOP"}) {
    const Word start = hopper().encode(parse_instruction(text), 0);
    for (int trial = 0; trial < 20'000; ++trial) {
      Word word = start;
      for (int flips = 0; flips < 3; ++flips)
        (random() % 2 == 0 ? word.low : word.high) ^= 1ULL << random() % 64;
      if (const auto instruction = hopper().decode(word, 0)) {
        ASSERT_EQ(hopper().encode(*instruction, 0), word) << hex_of(word);
      }
    }
  }
  EXPECT_FALSE(hopper().decode({}, 0));
}

TEST(Decode, NamesWhatNvdisasmHides) {
  const auto text = [](std::string_view target, Word word) {
    return to_string(Isa::of(target).decode(word, 0).value_or(Instruction()));
  };
  EXPECT_EQ(text("sm_90a", {0x0000d3000000791a, 0x140fd20000000000}), "DEPBAR.LE.HINT5 SB5, 0xc");
  EXPECT_EQ(text("sm_80", {0x0000000502007986, 0x0041e4000c101906}), "STG.E desc[UR6][R2.64], R5");
  EXPECT_EQ(text("sm_80", {0x0000000502007986, 0x0041e4200c101906}),
            "STG.E.EXPLICIT desc[UR6][R2.64], R5");
}

TEST(Control, LiesInBits105To121) {
  const Control control{
      .stall = 13, .yield = true, .write_scoreboard = 2, .read_scoreboard = 5, .wait_mask = 0x21};
  const Word word = with_control({1, 1ULL << 58 | 1}, control);
  EXPECT_EQ(hex_of(word), "061a9a00000000010000000000000001");
  EXPECT_EQ(control_of(word), control);
}

TEST(Accesses, AreExact) {
  for (const auto& [text, expected] : Cases{
           {"@!P1 FFMA R0, R1, R2, R3", "P1 =R0 R1a R2b R3c"},
           {"FFMA R0, R1, R2, 0.5", "=R0 R1a R2b"},
           {"IADD3 R0, P0, R1, UR4, RZ", "=R0 =P0 R1a UR4"},
           {"IADD3.X R0, R1, R2, RZ, P0, !PT", "=R0 R1a R2b P0"},
           {"IMAD.WIDE.U32 R0, R2, R3, R4", "=R0:2 R2a R3b R4:2c"},
           {"IMAD.HI.U32 R0, R2, R3, R4", "=R0 R2a R3b R4:2c"},
           {"CS2R R2, SRZ", "=R2:2"},
           {"F2F.F32.F64 R0, R2", "=R0 R2:2"},
           {"F2F.F64.F32 R0, R2", "=R0:2 R2"},
           {"LDS.128 R4, [R1+UR4+0x10]", "=R4:4 R1 UR4"},
           {"STG.E.64 desc[UR4][R2.64], R6", "R2:2 UR4:2 R6:2"},
           {"LDG.E R0, [R3.U32+UR4]", "=R0 R3 UR4:2"},
           {"LDGSTS.E.128.ZFILL [R1], [R3.U32+UR4], P2", "R1 R3 UR4:2 P2"},
           {"LDSM.16.M88.2 R4, [R1]", "=R4:2 R1"},
           {"HMMA.16816.F32 R0, R4, R8, R12", "=R0:4 R4:4a R8:2b R12:4"},
           {"HGMMA.64x256x16.F32 R24, gdesc[UR4], R24, UP0", "=R24:128 UR4:4 R24:128 UP0"},
           {"HGMMA.64x64x16.F16 R24, R4, gdesc[UR4], R24", "=R24:16 R4:4 UR4:4 R24:16"},
           {"UTMALDG.3D [UR8], [UR4]", "UR8:5 UR4:2"},
           {"R2P PR, R0, 0x5", "=P0 =P2 R0a"},
           {"P2R R0, PR, RZ, 0x42", "=R0 P1 P6"},
           {"RET.REL.NODEC R4 0x0", "R4:2"},
           {"BSSY B1, 0x100", "=B1"},
       }) {
    EXPECT_EQ(accesses_of(text), expected) << text;
  }
}

TEST(Accesses, KeepNamedRegisters) {
  Instruction load = parse_instruction("LDS.128 R4, [R1]");
  load.operands[0].base = Register::named(RegisterFile::general, 7, 3);
  const Access result = hopper().accesses(load).at(0);
  EXPECT_EQ(result.first, load.operands[0].base);
  EXPECT_EQ(result.width, 4);
  EXPECT_EQ(result.alignment, 4);
}

TEST(Classify, DescribesPipesFlowAndMemory) {
  const auto of = [](const std::string& text) {
    return hopper().classify(parse_instruction(text));
  };
  EXPECT_EQ(of("FFMA R0, R1, R2, R3").pipe, Pipe::fma);
  EXPECT_FALSE(of("DFMA R0, R2, R4, R6").variable_latency);
  EXPECT_TRUE(Isa::of("sm_86").classify(parse_instruction("DFMA R0, R2, R4, R6")).variable_latency);
  EXPECT_TRUE(of("MUFU.RCP R0, R1").variable_latency);
  EXPECT_EQ(of("EXIT").flow, Flow::exit);
  EXPECT_EQ(of("LDGSTS.E [R1], desc[UR4][R2.64]").loads, space::global);
  EXPECT_EQ(of("LDGSTS.E [R1], desc[UR4][R2.64]").stores, space::shared);
  EXPECT_TRUE(of("CS2R R0, SR_CLOCKLO").ordered);
  EXPECT_FALSE(of("CS2R R0, SRZ").ordered);
}

TEST(Targets, AreFoundWithOrWithoutTheirSuffix) {
  EXPECT_EQ(&Isa::of("sm_90"), &hopper());
  EXPECT_THAT([] { Isa::of("sm_9"); }, testing::ThrowsMessage<Error>(HasSubstr("sm_90a")));
}

TEST(TableText, IsCheckedLineByLine) {
  const std::string start = "version 1\nopcode NOP\n";
  EXPECT_TRUE(Isa(start + "form NOP 0_918 @P", hopper().chip()).decode({0x7918, 0}, 0));
  for (const auto& [text, reason] : Cases{
           {"version 2", "expected version 1"},
           {"opcode NOP", "expected a version"},
           {start + "form MOV 0_202 @P", ":3: error: expected a form of the last opcode"},
           {start + "form NOP 0_918 @P $missing", "earlier choice"},
           {start + "form NOP 0_918 @P | reg R@121-128", "below 128"},
           {start + "choice $c 72 2:.X", "below 2"},
       }) {
    EXPECT_THAT([&] { Isa(text, hopper().chip()); },
                testing::ThrowsMessage<Error>(HasSubstr(reason)));
  }
}

TEST(FloatFormat, KeepsEveryHalf) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    ASSERT_EQ(narrow(widen(bits, float16), float16), bits);
    ASSERT_EQ(narrow(widen(bits, bfloat16), float32), bits << 16);
  }
}

TEST(FloatFormat, RoundsAsTheHostDoes) {
  std::mt19937_64 random(4);
  for (int trial = 0; trial < 100'000; ++trial) {
    const double real =
        std::ldexp(static_cast<int32_t>(random()) | 1, static_cast<int>(random() % 300) - 190);
    const auto single = static_cast<float>(real);
    const bool fits = single != 0 && std::isfinite(single);
    ASSERT_EQ(narrow(Operand::floating(real).value, float32),
              fits ? std::optional(std::bit_cast<uint32_t>(single)) : std::nullopt)
        << real;
  }
}

}  // namespace
}  // namespace warpwright::sass
