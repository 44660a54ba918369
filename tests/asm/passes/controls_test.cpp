#include "tests/asm/passes/compiled.hpp"

namespace warpwright::sass {
namespace {

constexpr uint8_t none = Control::no_scoreboard;

std::string filler(int count) { return repeat("FADD R100, R101, R102 ;", count); }

int cycles_between(const Compiled& code, size_t first, size_t second) {
  int cycles = 0;
  for (size_t index = first; index < second; ++index) {
    const Statement& statement = code.kernel.statements[index];
    if (!statement.is_label()) cycles += statement.instruction.control.stall;
  }
  return cycles;
}

TEST(Schedule, PutsLoadsFirstAndKeepsMemoryOrder) {
  const Compiled code(R"(IADD3 R0, R1, R2, R3 ;
      STS [R4], R0 ;
      LDS R5, [R6] ;
      LDG.E R7, desc[UR4][R8.64] ;
      STG.E desc[UR4][R10.64], R12 ;)",
                      Compiled::scheduled);
  EXPECT_EQ(code.position("LDG"), 0);
  EXPECT_LT(code.position("STS"), code.position("LDS"));
}

TEST(Schedule, MovesNothingAcrossABarrierOrAnOrderedRegion) {
  for (const std::string wall : {"BAR.SYNC.DEFER_BLOCKING 0 ;", ".ordered\nNOP ;\n.end"}) {
    const Compiled code("MOV R0, 1 ;\n" + wall + "\nLDS R5, [R6] ;", Compiled::scheduled);
    EXPECT_EQ(code.position("LDS"), 2);
  }
}

TEST(Stalls, FollowTheTable) {
  for (const auto& [pair, cycles] : {
           std::pair("FFMA R0, R1, R2, R3 ;\nFADD R4, R0, R0 ;", 4),
           std::pair("FFMA R0, R1, R2, R3 ;\nMOV R4, R0 ;", 5),
           std::pair("ISETP.EQ.AND P0, PT, R0, RZ, PT ;\nSEL R4, R0, R1, P0 ;", 4),
           std::pair("ISETP.EQ.AND P0, PT, R0, RZ, PT ;\n@P0 EXIT ;", 13),
           std::pair("SHF.L.U32 R0, R1, 2, RZ ;\nLDS R4, [R0] ;", 5),
           std::pair("IMAD R2, R0, R1, RZ ;\nLDG.E R4, desc[UR4][R2.64] ;", 5),
           std::pair("R2UR UR4, R0 ;\nMOV R4, UR4 ;", 13),
           std::pair("BAR.SYNC.DEFER_BLOCKING 0 ;\nLDS R0, [RZ] ;", 6),
           std::pair("LDS R0, [RZ] ;\nMOV R1, R0 ;", 2),
           std::pair("FFMA R0, R1, R2, R3 ;\nLDS R1, [RZ] ;", 1),
       }) {
    const Control control = Compiled(pair).kernel.statements[0].instruction.control;
    EXPECT_EQ(control.stall, cycles) << pair;
    EXPECT_EQ(control.yield, cycles > 11) << pair;
  }
}

TEST(Stalls, HoldAcrossABackEdge) {
  const Compiled code("loop:\nMOV R1, UR4 ;\nR2UR UR4, R0 ;\nBRA loop ;");
  EXPECT_EQ(cycles_between(code, code.position("R2UR"), code.kernel.statements.size()) +
                cycles_between(code, 0, code.position("MOV")),
            13);
}

TEST(Stalls, OfABranchAreNotCutByPaddingAtItsTarget) {
  const Compiled code(
      "R2UR UR4, R0 ;\n@P0 BRA join ;\nEXIT ;\njoin: MOV R1, UR4 ;\n@P1 BRA join ;");
  EXPECT_EQ(code.at("BRA", 1).control.stall, 5);
}

TEST(Stalls, UseNopsForWhatNoCountHolds) {
  const Compiled code("HMMA.16816.F32 R0, R4, R8, R0 ;\nMOV R12, R0 ;");
  EXPECT_EQ(code.position("NOP"), 1);
  EXPECT_GE(cycles_between(code, 0, code.position("MOV")), 24);
}

TEST(Scoreboards, GuardResultsAndSourcesOnlyWhereNeeded) {
  const Compiled code(R"(LDG.E R0, desc[UR4][R2.64] ;
      MOV R2, RZ ;
      STS [R4], R0 ;
      MOV R5, R0 ;)");
  EXPECT_EQ(code.at("MOV").control.wait_mask, 1 << code.at("LDG").control.read_scoreboard);
  EXPECT_EQ(code.at("STS").control.wait_mask, 1 << code.at("LDG").control.write_scoreboard);
  EXPECT_EQ(code.at("STS").control.read_scoreboard, none);
  EXPECT_EQ(code.at("MOV", 1).control.wait_mask, 0);
}

TEST(Scoreboards, CountOnlyTheLastOfLoadsThatReturnInOrder) {
  const Compiled code("LDS R0, [RZ] ;\nLDS R1, [RZ] ;\nFADD R2, R0, R1 ;");
  EXPECT_EQ(code.at("LDS").control.write_scoreboard, none);
  EXPECT_EQ(code.at("FADD").control.wait_mask, 1 << code.at("LDS", 1).control.write_scoreboard);
}

TEST(Scoreboards, DoNotDrainALoadThatHasJustIssued) {
  const Compiled code("loop:\n" +
                      repeat("LDS R#, [RZ] ;\n" + filler(2) + "MOV R2#, R1# ;\n" + filler(8), 8) +
                      repeat("LDS R1#, [RZ] ;\n" + filler(2) + "MOV R2#, R# ;\n" + filler(8), 8) +
                      "@P0 BRA loop ;");
  for (int step = 0; step < 16; ++step) {
    const int scoreboard = code.at("LDS", step).control.write_scoreboard;
    EXPECT_EQ(code.at("MOV", step).control.wait_mask >> scoreboard & 1, 0) << step;
  }
}

TEST(Scoreboards, SettleBeforeALoopWhatItDoesNotChange) {
  const Compiled code("LDC R0, c[0x0][0x0] ;\nloop:\nIADD3 R1, R1, R0, RZ ;\n@P0 BRA loop ;");
  EXPECT_NE(code.at("NOP").control.wait_mask, 0);
  EXPECT_EQ(code.at("IADD3").control.wait_mask, 0);
}

TEST(Scoreboards, WaitOnEveryPath) {
  const Compiled code(R"(LDS R0, [RZ] ;
      @P0 BRA join ;
      MOV R1, R0 ;
      join: FADD R2, R0, R0 ;)");
  EXPECT_NE(code.at("FADD").control.wait_mask, 0);
}

TEST(Scoreboards, LeaveTheFirstToGroupsOfCopies) {
  const Compiled code("LDGSTS.E.BYPASS.128 [R20], desc[UR4][R22.64] ;\nLDGDEPBAR ;\n" +
                      repeat("LDG.E R#, desc[UR4][R22.64] ;", 8) + "MOV R20, RZ ;\n" +
                      repeat("MOV R1#, R# ;", 8) + "DEPBAR.LE SB0, 0 ;");
  EXPECT_EQ(code.at("LDGDEPBAR").control.write_scoreboard, 0);
  EXPECT_EQ(code.at("MOV").control.wait_mask, 1 << code.at("LDGSTS").control.read_scoreboard);
  for (int load = 0; load < 8; ++load) EXPECT_NE(code.at("LDG", load).control.write_scoreboard, 0);
}

TEST(Scoreboards, HoldMemoryAccessesBehindAFence) {
  const Compiled code("FENCE.VIEW.ASYNC.S ;\nSTS [R0], R1 ;");
  EXPECT_EQ(code.at("STS").control.wait_mask, 1 << code.at("FENCE").control.write_scoreboard);
}

TEST(Scoreboards, GuardDmma) {
  const Compiled code(repeat("DMMA.8x8x4 R0, R4, R6, R0 ;", 2));
  EXPECT_EQ(code.at("DMMA", 1).control.wait_mask, 1 << code.at("DMMA").control.write_scoreboard);
}

TEST(Scoreboards, KeepWhatIsPinned) {
  const Compiled code("{write=3 stall=7} LDS R0, [RZ] ;\nMOV R1, R0 ;");
  EXPECT_EQ(code.at("LDS").control.stall, 7);
  EXPECT_EQ(code.at("MOV").control.wait_mask, 1 << 3);
}

TEST(Reuse, IsSetOnlyWhereTheNextReadCanUseIt) {
  for (const auto& [rest, reused] : {
           std::pair("FFMA R5, R0, R3, R5 ;", true),
           std::pair("LDS R8, [R2] ;\nFFMA R5, R0, R3, R5 ;", true),
           std::pair("FFMA R6, R3, R1, R6 ;\nFFMA R5, R0, R3, R5 ;", true),
           std::pair("FFMA R6, R2, R1, R6 ;\nFFMA R5, R0, R3, R5 ;", false),
           std::pair("FFMA R5, R3, R0, R5 ;", false),
           std::pair("MOV R0, 1 ;\nFFMA R5, R0, R3, R5 ;", false),
           std::pair("@P0 FFMA R5, R0, R3, R5 ;", false),
           std::pair("target: FFMA R5, R0, R3, R5 ;", false),
       }) {
    const Compiled code(std::string("FFMA R4, R0, R1, R4 ;\n") + rest);
    EXPECT_EQ(code.at("FFMA").operands[1].reuse, reused) << rest;
  }
}

TEST(Reschedule, KeepsWaitsThatOrderMemory) {
  Kernel kernel = parse_body(R"({= stall=9 write=4} LDG.E.STRONG.GPU R0, desc[UR4][R2.64] ;
      {= stall=9 wait=4} CCTL.IVALL ;
      {= stall=9 write=5} LDS R1, [RZ] ;
      {= stall=9 wait=5} MOV R2, RZ ;)");
  release_controls(kernel, hopper());
  assign_controls(kernel);
  const auto control = [&](int index) { return kernel.statements[index].instruction.control; };
  EXPECT_EQ(control(0), (Control{.stall = 4, .write_scoreboard = 4}));
  EXPECT_EQ(control(1).wait_mask, 1 << 4);
  EXPECT_EQ(control(2), Control());
  EXPECT_EQ(control(3), Control());
}

}  // namespace
}  // namespace warpwright::sass
