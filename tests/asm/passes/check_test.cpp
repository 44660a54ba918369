#include "asm/passes/report.hpp"
#include "tests/asm/passes/compiled.hpp"

namespace warpwright::sass {
namespace {

using testing::HasSubstr;

// Fields that the body leaves out stay at stall 1 and no scoreboard.
std::string check(const std::string& body) { return findings_in(parse_body(body), false); }

TEST(Check, FindsMissingWaits) {
  EXPECT_EQ(check("{write=0} LDS R0, [RZ] ;\nMOV R1, R0 ;"),
            "2: R0 is read before the LDS at line 1 has finished\n");
  EXPECT_EQ(check("STS [R0], R1 ;\nMOV R1, RZ ;"),
            "2: R1 is overwritten before the STS at line 1 has read it\n");
  EXPECT_EQ(check("loop: {stall=5} MOV R1, R0 ;\n{write=0} LDS R0, [RZ] ;\n{stall=5} BRA loop ;"),
            "1: R0 is read before the LDS at line 2 has finished\n");
}

TEST(Check, KnowsWhatReturnsInOrder) {
  const std::string use = "\n{wait=0} MOV R5, R0 ;";
  EXPECT_EQ(check("LDS R0, [RZ] ;\n{stall=2 write=0} LDS R1, [RZ] ;" + use), "");
  EXPECT_NE(
      check("LDG.E R0, desc[UR4][R2.64] ;\n{stall=2 write=0} LDG.E R1, desc[UR4][R2.64] ;" + use),
      "");
}

TEST(Check, KnowsWhatMayOverwriteTheAddressOfACopy) {
  const std::string copy = "LDGSTS.E.BYPASS.128 [R0], desc[UR4][R2.64] ;\n";
  EXPECT_EQ(check(copy + "LDL R2, [R1] ;"), "");
  EXPECT_THAT(check(copy + "LDS R2, [R1] ;"), HasSubstr("before the LDGSTS at line 1 has read it"));
}

TEST(Check, TakesTheReadScoreboardForThePredicateOfAGenericAtomic) {
  EXPECT_EQ(check("{stall=2 read=0} ATOM.E.ADD.F16x2.RN.STRONG.GPU P0, RZ, desc[UR6][R2.64], R4 ;\n"
                  "{wait=0} @P0 EXIT ;"),
            "");
}

TEST(Check, KnowsTheOrderOfTextureLoadsAndOfSpaceQueries) {
  EXPECT_EQ(check("TLD.LZ RZ, R0, R2, UR4, 0x0, 1D, 0x1 ;\n"
                  "{stall=2 write=0} TLD.LZ RZ, R1, R3, UR4, 0x0, 1D, 0x1 ;\n"
                  "{wait=0} MOV R2, R0 ;"),
            "");
  EXPECT_EQ(
      check("STS [R0], R1 ;\n{stall=2 write=0} QSPC.E.S P0, RZ, [R2] ;\n{wait=0} MOV R1, RZ ;"),
      "");
}

TEST(Check, LetsAnInstructionFollowAReadOfTheClock) {
  EXPECT_EQ(check("CS2R R2, SR_CLOCKLO ;\nMOV R0, RZ ;"), "");
}

TEST(Check, KnowsThatACopyHasReadItsAddressOnceItsGroupArrives) {
  const std::string group =
      "LDGSTS.E.BYPASS.128 [R0], desc[UR4][R2.64] ;\n{stall=2 write=0} LDGDEPBAR ;\n";
  EXPECT_EQ(check(group + "{stall=4} DEPBAR.LE SB0, 0 ;\nMOV R2, RZ ;"), "");
  EXPECT_THAT(check(group + "{stall=4} DEPBAR.LE SB0, 1 ;\nMOV R2, RZ ;"),
              HasSubstr("R2 is overwritten"));
}

TEST(Check, KnowsThatAGuardedLoadDidNotRunWhereItsGuardIsFalse) {
  const auto check_branch = [](const std::string& before, const std::string& guard) {
    return check(before + "{stall=5} " + guard + " BRA use ;\n{stall=5} EXIT ;\nuse: MOV R1, R0 ;");
  };
  const std::string load = "{write=0} @P3 LDS R0, [RZ] ;\n";
  EXPECT_EQ(check_branch(load, "@!P3"), "");
  EXPECT_THAT(check_branch(load, "@P3"), HasSubstr("R0 is read"));
  EXPECT_THAT(check_branch(load + "{stall=13} ISETP.EQ.AND P3, PT, R4, RZ, PT ;\n", "@!P3"),
              HasSubstr("R0 is read"));
  const std::string restore = "{stall=13} @P1 R2P PR, R9, 0x8 ;\n";
  EXPECT_EQ(check_branch("{stall=13} @!P1 R2P PR, RZ, 0x8 ;\n" + restore + load, "@!P1"), "");
  EXPECT_THAT(check_branch(restore + load, "@!P1"), HasSubstr("R0 is read"));
}

TEST(Check, OnlyWarnsOnAmpereWhereABarrierStandsForAWait) {
  const std::string body = "STS [R0], R1 ;\n{stall=6} BAR.SYNC.DEFER_BLOCKING 0 ;\nMOV R1, RZ ;";
  EXPECT_THAT(check(body), HasSubstr("R1 is overwritten"));
  const Kernel kernel = parse_body(body);
  const std::vector<Finding> findings = find_hazards(Code(kernel, Isa::of("sm_80")));
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].kind, Finding::Kind::unproven_wait);
}

TEST(Check, LetsADescriptorBeOverwrittenRightAfterItsLoad) {
  EXPECT_EQ(check("LDG.E R0, desc[UR4][R2.64] ;\nUIMAD.WIDE.U32 UR4, UR6, UR7, URZ ;"), "");
}

TEST(Check, CountsForDepbar) {
  const std::string loads = repeat("{write=5} LDG.E R#, desc[UR4][R8.64] ;", 3);
  EXPECT_EQ(check(loads + "{stall=4} DEPBAR.LE SB5, 1 ;\nMOV R5, R1 ;"), "");
  EXPECT_THAT(check(loads + "{stall=4} DEPBAR.LE SB5, 2 ;\nMOV R5, R1 ;"), HasSubstr("R1 is read"));
}

TEST(Check, LetsOppositeGuardsOverlapUntilThePredicateChanges) {
  const std::string load = "{write=0} @P0 LDS R0, [RZ] ;\n";
  EXPECT_EQ(check(load + "@!P0 MOV R0, RZ ;"), "");
  EXPECT_THAT(check(load + "{stall=13} ISETP.EQ.AND P0, PT, R1, RZ, PT ;\n@!P0 MOV R0, RZ ;"),
              HasSubstr("R0 is overwritten"));
}

TEST(Check, FollowsCallsAndReturns) {
  EXPECT_EQ(check(R"({stall=5} CALL.REL.NOINC function ;
      MOV R1, R0 ;
      {stall=5} EXIT ;
      function: {write=0} LDS R0, [RZ] ;
      {stall=5} RET.REL.NODEC R4 0x0 ;)"),
            "2: R0 is read before the LDS at line 4 has finished\n");
}

TEST(Check, UnderstandsWarpgroups) {
  const auto multiply = [](const char* last, int outstanding) {
    return check(std::string("{stall=6} WARPGROUP.ARRIVE ;\n"
                             "{stall=11} HGMMA.64x8x16.F32 R24, gdesc[UR4], R24 ;\n"
                             "{stall=11} HGMMA.64x8x16.F32 R24, gdesc[UR4], R24") +
                 last + " ;\n{stall=6} WARPGROUP.DEPBAR.LE gsb0, " + std::to_string(outstanding) +
                 " ;\nMOV R0, R25 ;");
  };
  EXPECT_EQ(multiply(", gsb0", 0), "");
  EXPECT_THAT(multiply(", gsb0", 1), HasSubstr("R25 is read before the HGMMA"));
  EXPECT_THAT(multiply("", 0), HasSubstr("R25 is read before the HGMMA"));
}

TEST(Check, WantsAWarpgroupsScoreboardToRiseBeforeTheWait) {
  const auto wait_after = [](const std::string& stall) {
    return check("{stall=6} WARPGROUP.ARRIVE ;\n{stall=" + stall +
                 "} HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0 ;\n"
                 "{stall=6} WARPGROUP.DEPBAR.LE gsb0, 0 ;");
  };
  EXPECT_EQ(wait_after("3"), "");
  EXPECT_THAT(wait_after("2"), HasSubstr("which needs 3"));
}

TEST(Check, WantsAnArriveBetweenAWriteAndAWarpgroupMma) {
  const std::string write = "{stall=15} MOV R25, RZ ;\n";
  const std::string arrive = "{stall=6} WARPGROUP.ARRIVE ;\n";
  const std::string multiply = "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24 ;";
  EXPECT_EQ(check(write + arrive + multiply), "");
  EXPECT_EQ(check(arrive + write + multiply),
            "3: R25 was written after the last WARPGROUP.ARRIVE\n");
}

TEST(Check, UnderstandsTmaAndMbarriers) {
  EXPECT_THAT(check("{read=0 stall=6} UTMALDG.2D [UR8], [UR4] ;\nUMOV UR9, URZ ;"),
              HasSubstr("UR9 is overwritten before the UTMALDG"));
  EXPECT_THAT(check("{write=0 stall=6} SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0 ;\n@P0 EXIT ;"),
              HasSubstr("P0 is read before the SYNCS"));
}

TEST(Check, FindsShortStalls) {
  EXPECT_EQ(check("{stall=3} FADD R0, R1, R2 ;\nFADD R3, R0, R0 ;"),
            "2: R0 is read 3 cycles after the FADD at line 1 writes it, which needs 4\n");
  EXPECT_THAT(check("{write=0} LDS R0, [RZ] ;\n{wait=0} MOV R1, R0 ;"),
              HasSubstr("raises its scoreboard, which needs 2"));
  EXPECT_THAT(check("{stall=5} R2UR UR4, R0 ;\n{stall=5} @P0 BRA far ;\n{stall=9} NOP ;\n"
                    "far: MOV R1, UR4 ;"),
              HasSubstr("4: UR4 is read 10 cycles after"));
}

TEST(Check, OnlyWarnsWhereThereIsNoEvidence) {
  const std::string body =
      "{stall=11} HMMA.16816.F32 R0, R4, R8, R0 ;\n{stall=11} NOP ;\nPOPC R9, R0 ;";
  EXPECT_EQ(check(body), "");
  EXPECT_THAT(findings_in(parse_body(body)), HasSubstr("the least known to work is"));
}

TEST(Check, FindsStaleReuse) {
  EXPECT_EQ(check("{stall=6} FADD R0, R0.reuse, R1 ;\nFADD R2, R0, R1 ;"),
            "2: R0 comes from the reuse cache, but was overwritten after the FADD at line 1 kept "
            "it\n");
}

TEST(Check, FindsRegistersBeyondTheDeclaredCount) {
  EXPECT_EQ(check(".max_registers 32\nMOV R29, RZ ;"), "");
  EXPECT_THAT(check(".max_registers 32\nMOV R30, RZ ;"), HasSubstr("R30 is beyond"));
}

TEST(Report, CountsConflictsAndCyclesOfLoops) {
  const Kernel kernel = parse_body(R"(MOV R9, RZ ;
      loop: FFMA R1, R0.reuse, R2, R4 ;
      FFMA R3, R0, R2, R3 ;
      {stall=5} @P0 BRA loop ;)");
  const Report report = report_on(Code(kernel, hopper()));
  EXPECT_THAT(report.bank_conflicts, testing::ElementsAre(1));
  ASSERT_EQ(report.loops.size(), 1);
  EXPECT_EQ(report.loops[0].instructions, 3);
  EXPECT_EQ(report.loops[0].issue_cycles, 5);
  EXPECT_EQ(report.loops[0].stall_cycles, 7);
}

TEST(Report, NamesWhatLimitsOccupancy) {
  const Kernel kernel = parse_body(".threads 256\nMOV R125, RZ ;");
  const Code code(kernel, hopper());
  EXPECT_EQ(report_on(code).blocks_per_sm, 2);
  EXPECT_EQ(report_on(code).limited_by, "registers");
  const Report crowded = report_on(code, {.dynamic_shared_bytes = 114 * 1024});
  EXPECT_EQ(crowded.blocks_per_sm, 1);
  EXPECT_EQ(crowded.limited_by, "shared memory");
}

}  // namespace
}  // namespace warpwright::sass
