#include <gmock/gmock.h>

#include "asm/syntax/parser.hpp"
#include "asm/syntax/printer.hpp"

namespace warpwright::sass {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// The body begins in line 3.
Kernel kernel_of(const std::string& body) {
  return parse(".target sm_90a\n.kernel k\n" + body, "k.sass").kernels.at(0);
}

std::string last_instruction(const std::string& body) {
  const Kernel kernel = kernel_of(body);
  return to_string(kernel.statements.back().instruction, &kernel);
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.failure(), Failure::bad_input);
    return error.what();
  }
  return "no error";
}

TEST(Syntax, PrintsWhatItRead) {
  for (const char* text : {
           "@!P0 FFMA.FTZ R0, -|R1|.reuse, -c[0x3][0x10], RZ",
           "@UP1 UIADD3.X UR5, ~UR7, -0x1, URZ, UP0, !UPT",
           "HADD2 R0, -|R1|.reuse.H0_H0, -|UR8.H1_H1|",
           "HMUL2 R0, R1, |c[0x3][0x54].H0_H0|",
           "LDG.E.128 R4, desc[UR4][R2.64+-0x10]",
           "LDS R0, [RZ]",
           "LDS R0, [0x40]",
           "LDS R0, [R2.X4+UR4+0x8]",
           "LDG.E R0, [RZ.U32+UR4]",
           "LDC R0, c[0x2][R3+0x1c]",
           "MOV R0, cx[UR4][0x10]",
           "HGMMA.64x128x16.F32 R24, gdesc[UR4].tnspB, R24, gsb0",
           "UTMALDG.2D [UR8], [UR4], desc[UR6]",
           "S2R R0, SR_TID.X",
           "MOV.64 R26, 0xfff8000000000000",
           "RPCMOV.32 Rpc.LO, R0",
           "TEX.LL RZ, R0, R0, R2, 2D, 0x1",
           "DEPBAR.LE SB0, 0x1, {4,2,1}",
           "RET.REL.NODEC R20 0x0",
           "BRX R2 -0x100",
           "FSEL R0, R1, 0F7FC00001, P0",
           "FSEL R0, R1, 0F7F800001, P0",
           "FMUL R0, -0.0, +INF, -QNAN, 1.84467440737095516160e+19, -7.5497894158615963534e-08",
           "F2FP.F16.E4M3.UNPACK_B R72, 1.5.H1",
       }) {
    EXPECT_EQ(last_instruction(text), text);
  }
}

TEST(Syntax, ResolvesNames) {
  const std::string names =
      ".param flag: u8, c: ptr, m: u32, map: tensor_map\n.shared a: 20, tile: 64 align 128\n"
      ".reg sum[8], desc[2]\n.ureg memory[2]\n.pred more\n.const step = 1 << 4\n";
  for (const auto& [source, printed] : std::initializer_list<std::pair<const char*, const char*>>{
           {"@!more MOV sum[2 * 3 + 1], c[1]", "@!more MOV sum[7], c[0x0][0x21c]"},
           {"FADD sum, -|m|, c[0x0] [0x8]", "FADD sum[0], -|c[0x0][0x220]|, c[0x0][0x8]"},
           {"LDG.E sum, desc[memory][desc.64]", "LDG.E sum[0], desc[memory[0]][desc[0].64]"},
           {"LDS sum, [a + sum[1] + 2 * step - 4]", "LDS sum[0], [sum[1]+0x41c]"},
           {"MOV sum, tile, dynamic_shared", "MOV sum[0], 0x480, 0x4c0"},
           {"MOV sum, offset_of(map), grid_dim[2]", "MOV sum[0], 0x280, c[0x0][0x14]"},
           {"MOV sum, -(2 + 3) * 4 % 7, ~step & 0xff | 1", "MOV sum[0], -0x6, 0xef"},
           {"MOV sum, 0x1e+1, 1e+1, 0D3FF0000000000000", "MOV sum[0], 0x1f, 10, 1"},
           {"MOV sum, /* why */\n  1 // because", "MOV sum[0], 0x1"},
       }) {
    EXPECT_EQ(last_instruction(names + source), printed);
  }
}

TEST(Syntax, ScopesShadowNamesAndLabels) {
  const Kernel kernel = kernel_of(R"(.reg x
    .scope
      .reg x
      MOV x, 0 ; BRA done ; BRA outside ;
      done:
    .end
    MOV x, 0 ; BRA done ;
    done: outside:)");
  const auto first = [&](int index) { return kernel.statements[index].instruction.operands[0]; };
  EXPECT_EQ(first(0).base->variable, 1);
  EXPECT_EQ(first(4).base->variable, 0);
  EXPECT_EQ(first(1).label, kernel.statements[3].label);
  EXPECT_EQ(first(5).label, kernel.statements[6].label);
  EXPECT_EQ(first(2).label, kernel.statements[7].label);
}

TEST(Syntax, NestedOrderedBlocksAreOneRegion) {
  const Kernel kernel =
      kernel_of("NOP\n.ordered\nNOP\n.ordered\nNOP\n.end\nNOP\n.end\n.ordered\nNOP\n.end\nNOP");
  std::vector<int> regions;
  regions.reserve(kernel.statements.size());
  for (const Statement& statement : kernel.statements) regions.push_back(statement.ordered_region);
  EXPECT_THAT(regions, ElementsAre(-1, 0, 0, 0, 1, -1));
}

TEST(Syntax, PinsOnlyTheFieldsThatAreGiven) {
  const Kernel kernel =
      kernel_of(R"({stall=4 wait=0,2} NOP ; {= yield write=1} NOP ; MOV R0, R1.reuse
    .raw 0x000fe200000000000000000000007918)");
  EXPECT_EQ(kernel.statements[0].pinned, (Pins{.stall = true, .wait_mask = true}));
  EXPECT_EQ(kernel.statements[0].instruction.control, (Control{.stall = 4, .wait_mask = 5}));
  EXPECT_EQ(kernel.statements[1].pinned, Pins::all());
  EXPECT_EQ(kernel.statements[1].instruction.control, (Control{1, true, 1}));
  EXPECT_EQ(kernel.statements[2].pinned, Pins{.reuse = true});
  EXPECT_EQ(kernel.statements[3].raw, (Word{0x7918, 0x000fe20000000000}));
}

TEST(Syntax, ReadsTextFromAnyEditor) {
  const Module module =
      parse("\xEF\xBB\xBF.target\tsm_90a\r\n.kernel k \r\n\tMOV\tR0,R1;\r\n", "k");
  EXPECT_EQ(to_string(module.kernels[0].statements.at(0).instruction), "MOV R0, R1");
}

TEST(Syntax, ErrorsGivePlaceAndCause) {
  const struct {
    std::string body;
    const char* place;
    const char* cause;
  } cases[] = {
      {".reg value\nMOV valeu, 0", "k.sass:4:5", "did you mean 'value'?"},
      {".reg x[2]\nMOV x[2], 0", "k.sass:4:5", "'x' has no element 2"},
      {".reg Total\nMOV R0, Totl", "k.sass:4:9", "did you mean 'Total'?"},
      {"mov R0, R1", "k.sass:3:1", "in capitals"},
      {".reg x, x", "k.sass:3:9", "declared twice"},
      {".reg R3", "k.sass:3:6", "is a register"},
      {".reg x[4] = R252", "k.sass:3:13", "cannot be pinned"},
      {".reg x = UR4", "k.sass:3:10", "cannot be pinned"},
      {".reg x\n@x EXIT", "k.sass:4:2", "must be a predicate"},
      {".reg x\nLDS R0, [R1 + x]", "k.sass:4:15", "one register"},
      {".reg x\nMOV R0, 4 * x", "k.sass:4:13", "not known until the kernel runs"},
      {".param p: ptr\nMOV R0, p[2]", "k.sass:4:11", "must be from 0 to 1"},
      {".param p: float", "k.sass:3:11", "no parameter type 'float'"},
      {".param p: bytes[4096], q: u8", "k.sass:3:24", "exceed 4096 bytes"},
      {".shared s: 49153", "k.sass:3:9", "dynamic_shared"},
      {"MOV R0, dynamic_shared\n.shared s: 4", "k.sass:4:9", "would move dynamic_shared"},
      {".thread 4", "k.sass:3:1", "did you mean '.threads'?"},
      {".threads 32\n.threads 64", "k.sass:4:1", "given twice"},
      {".scope\ninner:\n.end\nBRA inner", "k.sass:6:5", "no label 'inner'"},
      {"a:\na:", "k.sass:4:1", "defined twice"},
      {".scope", "k.sass:3:1", "no .end"},
      {".end", "k.sass:3:1", "no .scope"},
      {"MOV R255, 0", "k.sass:3:5", "no register R255"},
      {"@P7 EXIT", "k.sass:3:2", "no register P7"},
      {"MOV R0 R1", "k.sass:3:8", "expected ',' or ';', found 'R1'"},
      {"MOV R0,", "k.sass:3:8", "found the end of the file"},
      {"MOV R0, 1 / 0", "k.sass:3:11", "division by zero"},
      {"MOV R0, 0x7fffffffffffffff + 1", "k.sass:3:28", "overflows"},
      {"MOV R0, 1e999", "k.sass:3:9", "that a double can hold"},
      {"MOV R0, " + std::string(5000, '('), "k.sass:3:109", "nested too deeply"},
      {"MOV R0, \xE2\x88\x92", "k.sass:3:9", "the byte 0xe2"},
      {"{stall=16} NOP", "k.sass:3:8", "from 0 to 15"},
      {"{wait=6} NOP", "k.sass:3:7", "from 0 to 5"},
      {".raw 0x7918", "k.sass:3:6", "32 hexadecimal digits"},
      {"NOP /* open", "k.sass:3:5", "no closing"},
      {".kernel k", "k.sass:3:9", "defined twice"},
      {".line \"loop.j2\" 41\nNOP\n  MOV x, 0", "loop.j2:41:7", "'x' is not declared"},
  };
  for (const auto& each : cases) {
    const std::string error = error_of([&] { kernel_of(each.body); });
    EXPECT_THAT(error, StartsWith(std::string(each.place) + ": error: ")) << each.body;
    EXPECT_THAT(error, HasSubstr(each.cause));
  }
}

TEST(Syntax, NeedsATargetAndAKernel) {
  EXPECT_THAT(error_of([] { parse("", "k"); }), HasSubstr("no kernel"));
  EXPECT_THAT(error_of([] { parse(".kernel k", "k"); }), HasSubstr("'.target sm_90a' first"));
  EXPECT_THAT(error_of([] { parse(".target sm_52", "k"); }), HasSubstr("'sm_52'"));
}

}  // namespace
}  // namespace warpwright::sass
