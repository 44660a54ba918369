// The rules that the emulator enforces and silicon does not, each with a kernel on either side.
#include <set>

#include "asm/assemble.hpp"
#include "emulator/core/kernel.hpp"
#include "tests/emulator/fixture.hpp"

namespace warpwright::emulator {
namespace {

// The body starts at line 12, where `mine` points to the thread's word of `data`.
constexpr const char* prologue = R"(.target sm_90a
.kernel test
.param data: ptr
.shared tile: 256
.reg tid, mine[2], x, y, z, wide[4]
.ureg memory[2]
.pred p
S2R tid, SR_TID.X ;
ULDC.64 memory, global_descriptor ;
LDC.64 mine, data ;
IMAD.WIDE mine, tid, 4, mine ;
)";

class Check : public EmulatorTest {
 protected:
  void run_body(const std::string& body, const Launch& shape = {.block = {64, 1, 1}}) {
    const sass::Bytes cubin =
        sass::assemble(prologue + body + "\nEXIT ;\n", "test.sass", {.check = false});
    session.launch(session.load(cubin, "test"), shape, {data});
  }

  CUdeviceptr data = session.upload(std::vector<int>(64, 7));
};

const std::string load_x = "LDG.E x, desc[memory][mine.64] ;\n";
const std::string store_x = "STG.E desc[memory][mine.64], x ;\n";
const std::string junk_y = "LDS y, [tile] ;\n";

TEST_F(Check, AReportNamesKernelInstructionLineAndThread) {
  EXPECT_REPORT(run_body("LDG.E x, desc[memory][mine.64 + 4] ;"),
                "4 bytes at global address .* are out of bounds.*"
                "kernel 'test' at 0x[0-9a-f]+ `LDG.E .*` \\(test.sass:12\\).*"
                "block \\(0, 0, 0\\), thread \\(63, 0, 0\\).*"
                "offset 256 in the allocation of 256 bytes");
}

TEST_F(Check, Bounds) {
  EXPECT_REPORT(run_body("STG.E desc[memory][mine.64 + -4], tid ;"), "offset -4 in the allocation");
  EXPECT_REPORT(run_body("STS [tile + 256], tid ;"), "shared address 0x500 are out of bounds");
  EXPECT_REPORT(run_body("LDS x, [RZ] ;"), "shared address 0x0 are out of bounds");
  EXPECT_REPORT(run_body("MOV y, 0x40000000 ;\nLDS x, [y + tile] ;"),
                "0x40000400 is out of bounds");
  EXPECT_REPORT(run_body("STL [RZ], tid ;"), "local address 0x0 are out of bounds");
  EXPECT_REPORT(run_body("LDC x, c[0x0][0x800] ;"), "c\\[0x0\\]\\[0x800\\] is out of bounds");
}

TEST_F(Check, Alignment) {
  EXPECT_REPORT(run_body("LDG.E.64 wide, desc[memory][mine.64] ;"),
                "multiple of 8.*thread \\(.?[13579],");
  EXPECT_REPORT(run_body("LDS.128 wide, [tile + 8] ;"), "0x408 is misaligned");
}

TEST_F(Check, UninitializedDataMustNotReachMemoryAnAddressOrABranch) {
  EXPECT_REPORT(run_body("FADD x, R9, 1 ;" + store_x), "stored to global memory.*R9, read before");
  EXPECT_REPORT(run_body(junk_y + "IADD3 x, y, 1, RZ ;" + store_x),
                "stored to global.*`LDS .*test.sass:12");
  EXPECT_REPORT(run_body(junk_y + "LDS x, [y] ;"), "is used as an address");
  EXPECT_REPORT(run_body(junk_y + "ISETP.EQ.AND p, PT, y, RZ, PT ; @p EXIT ;"), "decides whether");
  data = session.allocate(256);
  EXPECT_REPORT(run_body(load_x + store_x), "uninitialized memory that was read");
  EXPECT_REPORT(run_body("REDG.E.ADD.STRONG.GPU desc[memory][mine.64], tid ;"),
                "updates uninitialized");
}

TEST_F(Check, UninitializedDataMayBeComputedOnAndDiscarded) {
  const std::string never = "ISETP.LT.AND p, PT, tid, RZ, PT ;\n";
  run_body(junk_y + never + "FFMA y, y, y, y ; SEL x, y, tid, p ;" + store_x);
  run_body(junk_y + never + "ISETP.EQ.AND p, PT, y, RZ, p ; @p EXIT ;");
  run_body(junk_y + "PRMT x, tid, 0x5410, y ; STG.E.U16 desc[memory][mine.64], x ;");
  run_body(junk_y + "F2FP.F16.F32.PACK_AB x, y, RZ ; STG.E.U16 desc[memory][mine.64], x ;");
  run_body(junk_y + "LOP3.LUT x, y, tid, RZ, 0x80, !PT ;" + store_x);
  expect<int>(data, 64, [](int) { return 0; });
  EXPECT_REPORT(run_body(junk_y + "PRMT x, tid, 0x5410, y ;" + store_x), "uninitialized");
}

TEST_F(Check, AFlagMayLiveInOneBitOfAnUninitializedRegister) {
  run_body(junk_y +
           "LOP3.LUT y, y, 0xffffffef, RZ, 0xc0, !PT ;"
           "LOP3.LUT p, RZ, y, 0x10, RZ, 0xc0, !PT ; @p EXIT ;");
  EXPECT_REPORT(run_body(junk_y + "LOP3.LUT x, y, 0x1f, RZ, 0xc0, !PT ;" + store_x),
                "uninitialized");
}

TEST_F(Check, Scoreboards) {
  const auto after_load = [&](const std::string& wait, const std::string& use) {
    run_body(".ordered\n{write=1 read=2} " + load_x + "{wait=" + wait + "} " + use + "\n.end");
  };
  after_load("1", "IADD3 y, x, 1, RZ ;");
  after_load("2", "MOV mine, RZ ;");
  EXPECT_REPORT(after_load("2", "IADD3 y, x, 1, RZ ;"),
                "is read before .* written it.*`LDG.*scoreboard 1");
  EXPECT_REPORT(after_load("none", "MOV x, RZ ;"), "is overwritten before .* written it");
  EXPECT_REPORT(after_load("none", "MOV mine, RZ ;"), "is overwritten before .* read it");
}

TEST_F(Check, OnlySharedLoadsReturnInOrder) {
  const auto two_loads = [&](const std::string& load, const std::string& from) {
    run_body(".ordered\n{write=none} " + load + " x, " + from + "; {write=1} " + load + " y, " +
             from + "; {wait=1} IADD3 z, x, y, RZ ;\n.end");
  };
  two_loads("LDS", "[tile]");
  EXPECT_REPORT(two_loads("LDG.E", "desc[memory][mine.64]"), "is read before");
}

TEST_F(Check, Races) {
  const std::string places = "LEA y, tid, tile, 2 ; LOP3.LUT z, y, 0x80, RZ, 0x3c, !PT ;\n";
  const std::string write = "STS [y], tid ;\n", read = "LDS x, [z] ;\n";
  const std::string barrier = "BAR.SYNC.DEFER_BLOCKING 0 ;\n";
  run_body(places + write + barrier + read + barrier + write + store_x);
  expect<int>(data, 64, [](int i) { return i ^ 32; });
  run_body("STS.U8 [tid + tile + 1], tid ;");
  EXPECT_REPORT(run_body(places + write + read), "race on shared address");
  EXPECT_REPORT(run_body(places + write + barrier + read + write), "race on shared address");
  EXPECT_REPORT(run_body("STS [tile], tid ;"), "this write after a write by warp");
}

TEST_F(Check, AGlobalLoadReadsItsAddressAfterAnEarlierCopyHas) {
  const std::string copy =
      "LEA y, tid, tile, 2 ;\n.ordered\n{= stall=8} LDGSTS.E [y], desc[memory][mine.64] ;";
  const std::string reuse = "{= stall=8 wait=0} MOV mine, x ; LDGDEPBAR ; DEPBAR.LE SB0, 0 ;\n.end";
  run_body(copy + "{= stall=8 write=0} LDG.E x, desc[memory][mine.64] ;" + reuse);
  EXPECT_REPORT(run_body(copy + "{= stall=8 write=0} LDC x, c[0][0] ;" + reuse),
                "overwritten before");
}

TEST_F(Check, AnAsynchronousCopyMustBeWaitedFor) {
  const std::string copy =
      "LEA y, tid, tile, 2 ; LDGSTS.E [y], desc[memory][mine.64] ; LDGDEPBAR ;";
  run_body(copy + "LDGDEPBAR ; DEPBAR.LE SB0, 1 ; LDS x, [y] ;" + store_x);
  EXPECT_REPORT(run_body(copy + "DEPBAR.LE SB0, 1 ; LDS x, [y] ;"),
                "asynchronous write is at .*LDGSTS");
  EXPECT_REPORT(run_body(copy + "BAR.SYNC.DEFER_BLOCKING 0 ; DEPBAR.LE SB0, 0 ; LDS x, [tile] ;"),
                "race");
}

TEST_F(Check, Deadlocks) {
  EXPECT_REPORT(run_body("SHF.R.U32.HI x, RZ, 5, tid ; BAR.SYNC.DEFER_BLOCKING x ;"),
                "deadlock.*warp 0 of block \\(0, 0, 0\\) waits for a barrier");
  run_body("ISETP.GE.AND p, PT, tid, 32, PT ; @p EXIT ; BAR.SYNC.DEFER_BLOCKING 0 ;");
}

TEST(Patience, EndsAnEndlessLoop) {
  reset({.patience = 10'000});
  Session session(driver());
  const sass::Bytes cubin =
      sass::assemble(std::string(prologue) + "loop: NOP ; BRA loop ;", "test.sass");
  EXPECT_REPORT(session.launch(session.load(cubin, "test"), {}, {CUdeviceptr{}}), "endless loop");
}

TEST_F(Check, AProgrammaticDependentWaitsBeforeItReads) {
  const Launch dependent{.block = {64, 1, 1}, .dependent = true};
  run_body("ACQBULK ;" + load_x, dependent);
  EXPECT_REPORT(run_body(load_x + "ACQBULK ;", dependent), "previous kernel may still be running");
}

TEST_F(Check, AProgrammaticDependentWaitsBeforeItStartsTheNextKernel) {
  const Launch dependent{.block = {64, 1, 1}, .dependent = true};
  run_body("ACQBULK ; PREEXIT ;", dependent);
  run_body("PREEXIT ; ACQBULK ;");  // An ordinary launch has nothing to wait for.
  EXPECT_REPORT(run_body("PREEXIT ; ACQBULK ;", dependent), "the next kernel is started while");
}

// Three instructions a round.
std::string busy_for(int rounds) {
  return "MOV x, " + std::to_string(rounds) +
         " ;\nbusy: IADD3 x, x, -1, RZ ; ISETP.GT.AND p, PT, x, RZ, PT ; @p BRA busy ;\n";
}

TEST(Patience, IsNotUsedUpByManyBlocksTogether) {
  reset({.patience = 400'000});
  Session session(driver());
  const sass::Bytes cubin = sass::assemble(prologue + busy_for(100'000) + "EXIT ;", "test.sass");
  EXPECT_NO_THROW(
      session.launch(session.load(cubin, "test"), {.grid = {8, 1, 1}}, {CUdeviceptr{}}));
}

TEST_F(Check, LittleWorkFollowsTheStartOfTheNextKernel) {
  run_body(busy_for(30'000) + "PREEXIT ;");
  run_body("PREEXIT ;" + busy_for(20'000));
  EXPECT_REPORT(run_body("PREEXIT ;" + busy_for(30'000)), "since the next kernel was started");
}

TEST_F(Check, OneThreadStartsTheNextKernelForItsWholeBlock) {
  const std::string first_warp_signals_and_exits =
      "ISETP.LT.AND p, PT, tid, 32, PT ; @p PREEXIT ; @p EXIT ;\n";
  EXPECT_REPORT(run_body(first_warp_signals_and_exits + busy_for(30'000)), "gave the signal");
}

// ptxas relies on this when it adds pairs of 16-bit floats through a generic pointer.
TEST_F(Check, AGenericAtomicHasSetItsPredicateOnceItHasReadItsOperands) {
  const std::string add =
      "{read=0 write=1} ATOM.E.ADD.F16x2.RN.STRONG.GPU p, x, desc[memory][mine.64], tid ;\n";
  run_body(add + "{wait=0} SEL y, tid, RZ, p ;");
  EXPECT_REPORT(run_body(add + "{wait=none} SEL y, tid, RZ, p ;"), "P0 is read before");
  EXPECT_REPORT(run_body(add + "{wait=0} MOV y, x ;"), "is read before");
}

TEST_F(Check, WhatIsNotEmulatedIsNamed) {
  EXPECT_REPORT(run_body("GETLMEMBASE wide ;"), "does not know the instruction GETLMEMBASE");
  EXPECT_REPORT(run_body("FMUL.FMZ x, tid, tid ;"), "does not know FMUL with .FMZ");
  EXPECT_REPORT(run_body("S2R x, SR_PM0 ;"), "does not know S2R of SR_PM0");
}

TEST_F(Check, LaunchesThatADriverWouldRefuse) {
  EXPECT_REPORT(run_body("", {.block = {33, 32, 1}}), "the block is 33x32x1");
  EXPECT_REPORT(run_body("", {.grid = {1, 65536, 1}}), "the grid is 1x65536x1");
  EXPECT_REPORT(run_body("", {.grid = {3, 1, 1}, .cluster = {2, 1, 1}}), "must divide the grid");
  EXPECT_REPORT(run_body("", {.dynamic_shared_bytes = 232'448}), "that much shared memory");
}

std::vector<uint32_t> order_of_warps(uint64_t seed) {
  std::vector<uint32_t> order;
  reset({.seed = seed, .observer = [&](const Warp& warp, const Operation& operation, LaneMask) {
           if (operation.offset == 0) order.push_back(4 * warp.block.index[0] + warp.index);
         }});
  Session session(driver());
  const sass::Bytes cubin = sass::assemble(std::string(prologue) + "EXIT ;", "test.sass");
  session.launch(session.load(cubin, "test"), {.grid = {12, 1, 1}, .block = {128, 1, 1}},
                 {CUdeviceptr{}});
  return order;
}

TEST(Seed, DecidesTheOrderOfBlocksAndWarps) {
  std::set<std::vector<uint32_t>> orders;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const std::vector<uint32_t> order = order_of_warps(seed);
    EXPECT_EQ(order, order_of_warps(seed));
    EXPECT_EQ(order.size(), 48);
    EXPECT_EQ(std::set(order.begin(), order.end()).size(), 48);
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 8);
}

}  // namespace
}  // namespace warpwright::emulator
