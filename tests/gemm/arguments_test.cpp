// Arguments that have broken other GEMM libraries. Every trial has NaN in all padding, in D and in
// the workspace.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/numbers.hpp"
#include "tests/gemm/fixture.hpp"

namespace warpwright::harness {
namespace {

constexpr int64_t two_to_31 = int64_t{1} << 31;

TEST_P(Gemm, CIsNotReadWhenBetaIsZero) {
  expect_all_right("m=67,n=35,k=32,c=separate");
  expect_all_right("m=64,n=64,k=32,c=in_place,device_scalars=1");
}

TEST_P(Gemm, AAndBDoNotReachDWhenAlphaIsZero) {
  expect_all_right("m=67,n=35,k=32,alpha=0,beta=2");
  expect_all_right("m=9,n=16,k=1024,alpha=0,device_scalars=1");
}

TEST_P(Gemm, AnEmptySumLeavesTheEpilogue) {
  expect_all_right("m=67,n=35,k=0,beta=2,bias_axis=per_column,activation=relu");
  expect_all_right("m=5,n=8,k=0");
  expect_all_right("m=5,n=8,k=16,batch=0,sum_batch=1,beta=1");
}

// Between them, f32 and tf32 meet the SASS, portable and Hopper epilogues.
TEST(Activation, HasItsLimitsAtBothInfinitiesAndKeepsNaN) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const char* activation :
       {"relu,dtype=f32", "gelu,dtype=f32", "silu,dtype=f32", "relu,dtype=tf32", "gelu,dtype=tf32",
        "silu,dtype=tf32", "gelu_exact,dtype=f32", "gelu_exact,dtype=tf32"}) {
    const Problem problem = problem_from(fmt::format("m=1,n=1,k=1,activation={}", activation));
    const Trial trial(rig().device, *rig().oracle, problem);
    for (const Candidate& candidate : candidates_for(problem)) {
      const Contender contender = rig().library.plan(problem, candidate);
      const Workspace workspace(rig().device, contender.workspace_bytes);
      Arguments args = trial.arguments();
      workspace.attach_to(args);
      for (const float value : {infinity, 0x1p127F, -infinity, -0x1p127F, std::nanf("")}) {
        const float one = 1;
        rig().device.upload(reinterpret_cast<CUdeviceptr>(args["a"]), &value, sizeof value);
        rig().device.upload(reinterpret_cast<CUdeviceptr>(args["b"]), &one, sizeof one);
        contender.launch(args, rig().device.stream());
        EXPECT_THAT(rig().device.download<float>(reinterpret_cast<CUdeviceptr>(args["d"]), 1)[0],
                    testing::NanSensitiveFloatEq(value < 0 ? 0 : value))
            << activation << " in " << candidate.name();
      }
    }
  }
}

// The mean of nothing has an infinite alpha, and the scale of nothing is NaN.
TEST_P(Gemm, AnEmptySumIgnoresAlphaAndTheScales) {
  Problem problem = problem_of("m=9,n=16,k=0,beta=2");
  const Trial trial(rig().device, *rig().oracle, problem);
  const Workspace nans(rig().device, 4 * problem["m"]);
  Arguments args = trial.arguments();
  nans.attach_to(args);
  args["scale_a"] = std::exchange(args.workspace, nullptr);
  args.workspace_bytes = 0;
  if (is_8_bit_float(problem.type())) problem.set("scale_mode_a", "per_row");
  args.scalar("alpha").real = std::numeric_limits<float>::infinity();
  for (const Candidate& candidate : candidates_for(problem)) {
    trial.reset_result();
    rig().library.plan(problem, candidate).launch(args, rig().device.stream());
    expect_right(trial, trial.judge(), candidate);
  }
}

TEST_P(Gemm, TheScalesDoNotReachDWhenAlphaIsZero) {
  if (!is_8_bit_float(problem_of("m=1,n=1,k=1").type())) return;
  const Problem problem =
      problem_of("m=9,n=16,k=32,alpha=0,beta=2,scale_mode_a=per_row,scale_mode_b=per_tensor");
  const Trial trial(rig().device, *rig().oracle, problem);
  const Arguments args = trial.arguments();
  for (const char* scale : {"scale_a", "scale_b"}) {
    rig().device.set_bytes(trial[scale].address, poison, trial[scale].span_bytes());
  }
  for (const Candidate& candidate : candidates_for(problem)) {
    trial.reset_result();
    rig().library.plan(problem, candidate).launch(args, rig().device.stream());
    expect_right(trial, trial.judge(), candidate);
  }
}

TEST_P(Gemm, AnEmptyProductWritesNothing) {
  const Trial trial(rig().device, *rig().oracle, problem_of("m=8,n=8,k=16"));
  for (const auto extent : {&ww_gemm_desc::m, &ww_gemm_desc::n, &ww_gemm_desc::batch}) {
    ww_gemm_desc empty = gemm_desc(trial.problem());
    empty.*extent = 0;
    const ww_gemm_args args = gemm_arguments(trial.arguments());
    trial.reset_result();
    ASSERT_EQ(ww_gemm(rig().library.handle(), &empty, &args, rig().device.stream()), WW_SUCCESS)
        << ww_last_error();
    EXPECT_EQ(trial.judge().written_in_buffer, 0);
  }
}

TEST_P(Gemm, OddLeadingDimensionsAndPointersOffAlignment) {
  const Problem plain = problem_of("m=1,n=1,k=1");
  for (const char* op : {"nn", "tt"}) {
    expect_all_right(fmt::format("op={},m=40,n=48,k=32,lda=41,ldb=49,ldd=51,ldc=53,beta=1", op));
  }
  expect_all_right(fmt::format(
      "m=40,n=48,k=32,beta=1,bias_axis=per_column,align_a={0},align_b={0},align_c={1},align_d={1},"
      "align_bias={1}",
      size_of(plain["type_a"]), size_of(plain["type_d"])));
}

// Aligned rows whose last vector is part data and part NaN.
TEST_P(Gemm, NaNInRowPaddingDoesNotReachD) {
  for (const char* op : {"nt", "tn"}) {
    expect_all_right(fmt::format("op={},m=33,n=35,k=37,lda=48,ldb=48,ldd=48,beta=1", op));
  }
}

// Runs the trial with the rows, or the matrices, of one operand so far apart that it spans more
// than 2^32 elements. The memory between is never touched, so the emulator can do it too.
class Stretched {
 public:
  Stretched(const Trial& trial, const std::string& which, bool across_batch)
      : problem(trial.problem()), which_(which), near_(trial[which]) {
    if (near_.axes[2].stride > 1) std::swap(near_.axes[1], near_.axes[2]);  // As it is stored.
    far_ = near_;
    Axis& axis = far_.axes[across_batch ? 0 : 1];
    axis.stride = (2 * two_to_31 / (axis.extent - 1) / 64 + 1) * 64;
    problem.set("ld" + which, far_.axes[1].stride);
    problem.set("stride_" + which, far_.axes[0].stride);
    block_ = rig().device.memory().take(far_.span_bytes());
    far_.address = *block_;
  }

  Contender contender(const Candidate& candidate) const {
    Contender stretched = rig().library.plan(problem, candidate);
    stretched.launch = [this, launch = stretched.launch](Arguments args, CUstream stream) {
      copy_rows(far_, near_);
      args[which_] = reinterpret_cast<void*>(far_.address);
      launch(args, stream);
      copy_rows(near_, far_);
    };
    return stretched;
  }

  Problem problem;

 private:
  static void copy_rows(const Tensor& to, const Tensor& from) {
    const int64_t size = size_of(to.type), length = to.axes[2].extent;
    for (int64_t first = 0; first < to.elements(); first += length) {
      rig().device.copy(to.address + to.offset_of(first) * size,
                        from.address + from.offset_of(first) * size, length * size);
    }
  }

  std::string which_;
  Tensor near_;
  Tensor far_;
  Block block_;
};

TEST_P(Gemm, OffsetsBeyond32Bits) {
  for (const char* settings : {"op=nt", "op=tn", "batch=3"}) {
    const Trial trial(rig().device, *rig().oracle,
                      problem_of(fmt::format("m=16,n=16,k=16,{}", settings)));
    for (const char* which : {"a", "b", "d"}) {
      const Stretched stretched(trial, which, trial.problem()["batch"] > 1);
      for (const Candidate& candidate : candidates_for(stretched.problem)) {
        SCOPED_TRACE(candidate.name() + " on " + describe(stretched.problem));
        expect_right(trial, trial.check(stretched.contender(candidate)), candidate);
      }
    }
  }
}

TEST_P(Gemm, ABatchAbove65535) {
  for (const char* settings : {"m=3,n=8,k=16,batch=70001", "m=3,n=5,k=7,batch=66000,stride_b=0"}) {
    if (on_emulator()) {
      expect_launchable(problem_of(settings), candidates_for(problem_of(settings)));
    } else {
      expect_all_right(settings);
    }
  }
}

TEST_P(Gemm, ADenseOperandOfOver2To31Elements) {
  for (const char* settings : {"m=65600,n=8,k=32800", "op=nn,m=8,n=16777472,k=128"}) {
    const Problem problem = problem_of(std::string("data=integers,") + settings);
    ASSERT_GT(std::max(problem["m"], problem["n"]) * problem["k"], two_to_31);
    if (on_emulator()) {
      expect_launchable(problem, candidates_for(problem));
      continue;
    }
    const Trial trial(rig().device, *rig().oracle, problem);
    const Contender chosen = rig().library.choose(problem, true);
    expect_right(trial, trial.check(chosen), chosen.candidate);
  }
}

// CTest repeats this on emulated GPUs of 78 and 114 SMs.
TEST_P(Gemm, MoreTilesThanSMs) {
  const int64_t tiles = rig().library.device_info().sm_count + 3;
  for (const Candidate& first : candidates_for(problem_of("m=8,n=4096,k=32"))) {
    const Problem problem = problem_of(
        fmt::format("m=8,n={},k=32", tiles * std::max(first.tile[0], first.tile[1]) - 8));
    const Trial trial(rig().device, *rig().oracle, problem);
    const std::vector<Candidate> legal = rig().library.candidates(problem, first.variant);
    if (legal.empty()) continue;
    expect_right(trial, trial.check(rig().library.plan(problem, legal[0])), legal[0]);
  }
}

std::vector<unsigned char> bits_of_row(const Trial& trial, int64_t row) {
  const Tensor& d = trial.result();
  const int size = size_of(d.type);
  return rig().device.download<unsigned char>(d.address + row * d.axes[1].stride * size,
                                              d.axes[2].extent * size);
}

TEST_P(Gemm, ARowHasTheSameBitsAloneAndAmongOthers) {
  const int64_t row = on_emulator() ? 19 : 1003;
  const Problem whole =
      problem_of(fmt::format("{},data=normal,batch_invariant=1,bias_axis=per_column",
                             on_emulator() ? "m=70,n=24,k=528" : "m=2100,n=520,k=4112"));
  const Trial trial(rig().device, *rig().oracle, whole);
  const Contender chosen = rig().library.choose(whole, true);
  expect_right(trial, trial.check(chosen), chosen.candidate);
  const std::vector<unsigned char> bits = bits_of_row(trial, row);

  // Rows from `first` on, as one matrix or as a batch of single rows.
  for (const auto& [first, m, batch] :
       {std::array<int64_t, 3>{0, whole["m"], 1}, {row, 1, 1}, {row - 5, 16, 1}, {row - 2, 1, 3}}) {
    Problem part = whole;
    part.set("m", m);
    part.set("batch", batch);
    part.set("stride_a", whole["lda"]);
    part.set("stride_c", whole["ldd"]);
    part.set("stride_d", whole["ldd"]);
    for (const Candidate& candidate : candidates_for(part, 6)) {
      const Contender contender = rig().library.plan(part, candidate);
      const Workspace workspace(rig().device, contender.workspace_bytes);
      Arguments args = trial.arguments();
      workspace.attach_to(args);
      args["a"] = static_cast<char*>(args["a"]) + first * whole["lda"] * size_of(whole["type_a"]);
      args["d"] = static_cast<char*>(args["d"]) + first * whole["ldd"] * size_of(whole["type_d"]);
      trial.reset_result();
      contender.launch(args, rig().device.stream());
      EXPECT_TRUE(bits_of_row(trial, row) == bits) << candidate.name() << " on " << describe(part);
    }
  }
}

}  // namespace
}  // namespace warpwright::harness
