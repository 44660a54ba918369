// Streams, graphs, threads and dependent launches.
#include <map>
#include <thread>

#include "harness/bench/stopwatch.hpp"
#include "harness/device/status.hpp"
#include "tests/gemm/fixture.hpp"

namespace warpwright::harness {
namespace {

// Few tiles and a long sum: the shape that is split along k.
const char* deep_shape(bool small) { return small ? "m=9,n=16,k=1040" : "m=130,n=264,k=8208"; }

// For each variant (on the emulator, each family), the candidate that needs the most workspace.
std::vector<Contender> hungriest(const Problem& problem) {
  std::map<std::string, Candidate> most;
  for (const Candidate& candidate : rig().library.candidates(problem)) {
    const std::string& group = rig().device.is_emulator() ? candidate.family : candidate.variant;
    Candidate& best = most.try_emplace(group, candidate).first->second;
    const bool is_hungrier = rig().device.is_emulator()
                                 ? best.workspace_bytes == 0 && candidate.workspace_bytes > 0
                                 : candidate.workspace_bytes > best.workspace_bytes;
    if (is_hungrier) best = candidate;
  }
  std::vector<Contender> contenders;
  contenders.reserve(most.size());
  for (const auto& [group, candidate] : most) {
    contenders.push_back(rig().library.plan(problem, candidate));
  }
  return contenders;
}

TEST_P(Gemm, OnePlanOnTwoStreamsWithGarbageInTheWorkspaces) {
  Device& device = rig().device;
  const std::string shape = deep_shape(on_emulator());
  const Trial trials[] = {{device, *rig().oracle, problem_of(shape + ",seed=1")},
                          {device, *rig().oracle, problem_of(shape + ",seed=2")}};
  const Owned<CUstream> streams[] = {device.make_stream(), device.make_stream()};
  for (const Contender& contender : hungriest(trials[0].problem())) {
    const Workspace workspaces[] = {{device, contender.workspace_bytes},
                                    {device, contender.workspace_bytes}};
    Arguments args[] = {trials[0].arguments(), trials[1].arguments()};
    for (const int side : {0, 1}) {
      trials[side].reset_result();
      workspaces[side].attach_to(args[side]);
    }
    // One holds all ones, and one small numbers that could pass for counters.
    device.set_bytes(reinterpret_cast<CUdeviceptr>(args[1].workspace), 1, args[1].workspace_bytes);
    device.synchronize();
    for (int round = 0; round < (on_emulator() ? 1 : 20); ++round) {
      for (const int side : {0, 1}) contender.launch(args[side], streams[side].get());
    }
    ASSERT_TRUE(device.is_healthy());
    for (const int side : {0, 1}) {
      expect_right(trials[side], trials[side].judge(workspaces[side].guards()),
                   contender.candidate);
    }
  }
}

TEST_P(Gemm, AGraphOutlivesItsThreadItsPlanAndAnotherGraph) {
  Device& device = rig().device;
  const Trial trial(device, *rig().oracle, problem_of(deep_shape(on_emulator())));
  const Contender chosen = rig().library.choose(trial.problem(), true);
  const Workspace workspace(device, chosen.workspace_bytes);
  Arguments args = trial.arguments();
  workspace.attach_to(args);
  const ww_gemm_args bare = gemm_arguments(trial.arguments());
  const ww_gemm_desc desc = gemm_desc(trial.problem());
  const auto one_call = [&] {
    require(ww_gemm(rig().library.handle(), &desc, &bare, device.stream()));
  };

  CUcontext context = nullptr;
  device.check(device.driver().context_get_current(&context), "find the context");
  Owned<CUgraphExec> planned, unplanned, other;
  std::thread([&] {
    EXPECT_NO_THROW({
      device.check(device.driver().context_set_current(context), "share the context");
      const Contender own = rig().library.choose(trial.problem(), true);
      planned = capture(device, device.stream(), [&] { own.launch(args, device.stream()); });
      unplanned = capture(device, device.stream(), one_call);
      other = capture(device, device.stream(), one_call);
    });
  }).join();
  ASSERT_TRUE(planned && unplanned && other);
  other.reset();

  for (const auto& graph : {planned, unplanned, planned, unplanned}) {
    trial.reset_result();
    device.check(device.driver().graph_launch(graph.get(), device.stream()), "replay a graph");
    expect_right(trial, trial.judge(), chosen.candidate);
  }
}

// Lets its dependents start at once, but fills the operands only 100 us later.
constexpr const char* late_copy_ptx = R"(
.version 7.8
.target sm_90
.address_size 64
.visible .entry late_copy(.param .u64 table_) {
  .reg .u64 table, start, now, to, from, bytes, at, address;
  .reg .u32 word;
  .reg .pred more;
  griddepcontrol.launch_dependents;
  ld.param.u64 table, [table_];
  mov.u32 word, %ctaid.x;
  mad.wide.u32 table, word, 24, table;
  ld.global.u64 to, [table];
  ld.global.u64 from, [table + 8];
  ld.global.u64 bytes, [table + 16];
  mov.u64 start, %globaltimer;
wait:
  mov.u64 now, %globaltimer;
  sub.u64 now, now, start;
  setp.lt.u64 more, now, 100000;
  @more bra wait;
  mov.u32 word, %tid.x;
  cvt.u64.u32 at, word;
copy:
  setp.lt.u64 more, at, bytes;
  @!more ret;
  add.u64 address, from, at;
  ld.global.u8 word, [address];
  add.u64 address, to, at;
  st.global.u8 [address], word;
  add.u64 at, at, 256;
  bra copy;
})";

// Until the late kernel has run, every input is NaN.
class LateInputs {
 public:
  explicit LateInputs(const Trial& trial) {
    for (const char* name : {"a", "b", "c", "bias", "alpha_pointer", "beta_pointer"}) {
      const Tensor& input = trial[name];
      const size_t bytes = input.span_bytes();
      saved_.push_back(device_.memory().take(bytes));
      device_.copy(*saved_.back(), input.address, bytes);
      copies_.push_back({input.address, *saved_.back(), bytes});
    }
    table_ = device_.memory().take(copies_.size() * sizeof(Copy));
    device_.upload(*table_, copies_.data(), copies_.size() * sizeof(Copy));

    const runtime::Driver& driver = device_.driver();
    CUlibrary library = nullptr;
    device_.check(
        driver.library_load_data(&library, late_copy_ptx, nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load the late kernel");
    library_ = {library, driver.library_unload};
    device_.check(driver.library_get_kernel(&kernel_, library, "late_copy"),
                  "find the late kernel");
  }

  Contender before(Contender contender) const {
    contender.launch = [this, launch = contender.launch](const Arguments& args, CUstream stream) {
      for (const Copy& copy : copies_) device_.set_bytes(copy.to, poison, copy.bytes);
      CUdeviceptr table = *table_;
      void* arguments[] = {&table};
      const CUlaunchConfig config = {
          static_cast<unsigned>(copies_.size()), 1, 1, 256, 1, 1, 0, stream};
      device_.check(device_.driver().launch_kernel(&config, reinterpret_cast<CUfunction>(kernel_),
                                                   arguments, nullptr),
                    "launch the late kernel");
      launch(args, stream);
    };
    return contender;
  }

 private:
  struct Copy {
    CUdeviceptr to;
    CUdeviceptr from;
    uint64_t bytes;
  };

  Device& device_ = rig().device;
  std::vector<Block> saved_;
  std::vector<Copy> copies_;
  Block table_;
  Owned<CUlibrary> library_;
  CUkernel kernel_ = nullptr;
};

// The emulator needs no race: it reports any access that a dependent makes before its wait.
TEST_P(Gemm, ADependentLaunchReadsNothingBeforeItsWait) {
  for (const char* shape : {"m=16,n=32,k=528", "m=15,n=33,k=45"}) {
    const Problem problem =
        problem_of(std::string("alpha=2,beta=1,device_scalars=1,bias_axis=per_column,") + shape);
    const Trial trial(rig().device, *rig().oracle, problem);
    std::optional<LateInputs> late;
    if (!on_emulator() && rig().library.device_info().compute_capability >= 90) late.emplace(trial);
    for (const Candidate& candidate : candidates_for(problem)) {
      const Contender contender = rig().library.plan(problem, candidate);
      expect_right(trial, trial.check(late ? late->before(contender) : contender), candidate);
    }
  }
}

}  // namespace
}  // namespace warpwright::harness
