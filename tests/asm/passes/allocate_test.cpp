#include "asm/passes/report.hpp"
#include "tests/asm/passes/compiled.hpp"

namespace warpwright::sass {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal(const std::string& body) {
  try {
    const Compiled compiled(body);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

// Needs all 22 registers that .max_registers 24 gives.
std::string crowd() {
  return ".scope\n.reg crowd[22]\n" + repeat("MOV crowd[#], # ;", 22) +
         repeat("STS [RZ], crowd[#] ;", 22) + ".end\n";
}

std::string beside_crowd_in_loop(const std::string& before, const std::string& inside) {
  return ".max_registers 24\n" + before + "\nloop:\n" + crowd() + inside + "\n@P1 BRA loop ;";
}

TEST(Allocate, AlignsWideOperands) {
  const Compiled code(R"(.reg one, x[7]
      MOV one, 1 ;
      LDS.128 x[1], [one] ;
      LDS.64 x[5], [one] ;
      STS.64 [one], x[3] ;
      STS [x[6]], x[2] ;)");
  EXPECT_EQ(code.number("LDS", 0) % 4, 0);
  EXPECT_EQ(code.number("LDS", 0, 1) % 2, 0);
  EXPECT_EQ(code.number("STS", 1), code.number("LDS", 0) + 2);
}

TEST(Allocate, KeepsClearOfPinsAndPhysicalRegisters) {
  const Compiled code(R"(.reg fixed = R1, free
      MOV R0, 1 ;
      MOV fixed, 2 ;
      MOV free, 3 ;
      IADD3 R0, R0, fixed, free ;)");
  EXPECT_EQ(code.number("IADD3", 2), 1);
  EXPECT_GT(code.number("IADD3", 3), 1);
}

TEST(Allocate, SeparatesBanks) {
  const Compiled code(".reg a[4], sum[4]\nLDS.128 a, [RZ] ;\n" + repeat("MOV sum[#], RZ ;", 4) +
                      repeat("FADD sum[#], a[#], sum[#] ;", 4));
  EXPECT_THAT(report_on(Code(code.kernel, hopper())).bank_conflicts, testing::IsEmpty());
}

TEST(Allocate, GivesEachUseOfATemporaryItsOwnRegisterWhenThereAreSpare) {
  const Compiled code(".reg x\n" + repeat("LDS x, [RZ + 4 * #] ;\nSTG.E desc[UR4][R2.64], x ;", 2),
                      Compiled::scheduled);
  EXPECT_NE(code.number("LDS", 0), code.number("LDS", 0, 1));
  EXPECT_LT(code.position("LDS", 1), code.position("STG"));
}

TEST(Allocate, SpendsNoOccupancyOnSpareRegisters) {
  const Compiled code(".reg x\n" + repeat("LDS x, [RZ] ;\nSTS [RZ], x ;", 100));
  EXPECT_LE(report_on(Code(code.kernel, hopper())).registers, 32);
}

TEST(Allocate, FillsTheFileWithQuads) {
  const Compiled code(".reg x[252], last\nMOV last, RZ ;\n" +
                      repeat("LDS.128 x[4 * #], [last] ;", 63) +
                      repeat("STS.128 [last], x[4 * #] ;", 63));
  EXPECT_EQ(code.number("MOV", 0), 252);
}

TEST(Liveness, AGuardedWriteKeepsTheOldValue) {
  const std::string body = ".max_registers 24\n.reg x\nMOV x, 1 ;\n" + crowd();
  EXPECT_THAT(refusal(body + "@P0 MOV x, 2 ;\nSTS [RZ], x ;"), HasSubstr("out of registers"));
  EXPECT_EQ(refusal(body + "MOV x, 2 ;\nSTS [RZ], x ;"), "accepted");
}

TEST(Liveness, AValueWrittenOnlyUnderAGuardIsNotLiveFromTheEntry) {
  EXPECT_EQ(refusal(".max_registers 24\n.reg x\n" + crowd() + "@P0 MOV x, 2 ;\nSTS [RZ], x ;"),
            "accepted");
}

TEST(Liveness, GuardedValuesAreNotLiveRoundALoop) {
  for (const auto& [before, inside] : {
           std::pair(".reg x", "@P0 MOV x, 2 ;\n@P0 STS [RZ], x ;"),
           std::pair(".reg x", "@P0 MOV x, 2 ;\n@!P0 MOV x, 3 ;\nSTS [RZ], x ;"),
           std::pair("", ".reg x\n@P0 MOV x, 2 ;\nSTS [RZ], x ;"),
       }) {
    EXPECT_EQ(refusal(beside_crowd_in_loop(before, inside)), "accepted") << inside;
  }
}

TEST(Liveness, WhatAnEarlierRoundMayHaveWrittenIsLiveRoundALoop) {
  for (const char* inside : {
           "@P0 MOV x, 2 ;\nSTS [RZ], x ;",
           "@P0 MOV x, 2 ;\nISETP.EQ.AND P0, PT, RZ, UR4, PT ;\n@P0 STS [RZ], x ;",
           "@P0 MOV x, 2 ;\n@P0 SHFL.IDX PT, x, x, RZ, 0x1f ;",
       }) {
    EXPECT_THAT(refusal(beside_crowd_in_loop(".reg x", inside)), HasSubstr("out of")) << inside;
  }
}

TEST(Allocate, SaysWhatIsLiveWhenItRunsOut) {
  EXPECT_THAT(refusal(".max_registers 24\n.reg x\nMOV x, 1 ;\n" + crowd() + "STS [RZ], x ;"),
              AllOf(HasSubstr("test.sass:27:"), HasSubstr("23 are live here, and there are 22"),
                    HasSubstr("live: crowd (22), x")));
  EXPECT_THAT(refusal(".pred p[8]\n" + repeat("ISETP.EQ.AND p[#], PT, R0, #, PT ;", 8) +
                      repeat("@p[#] EXIT ;", 8)),
              HasSubstr("out of predicates: 8 are live"));
  EXPECT_THAT(
      refusal(".ureg u[60]\n" + repeat("UMOV u[#], # ;", 60) + repeat("MOV R0, u[#] ;", 60)),
      HasSubstr("out of uniform registers: 60 are live"));
}

TEST(Allocate, RefusesWhatCannotBeMeant) {
  EXPECT_THAT(refusal(".reg x\nSTS [RZ], x ;"), HasSubstr("'x' is read, but nothing writes it"));
  EXPECT_THAT(refusal(".reg x[3]\nLDS.128 x, [RZ] ;"), HasSubstr("'x' has only 3"));
  EXPECT_THAT(refusal(".reg x[3]\nLDS.64 x, [RZ] ;\nSTS.64 [RZ], x[1] ;"),
              HasSubstr("'x[1]' must be at a multiple of 2"));
}

}  // namespace
}  // namespace warpwright::sass
