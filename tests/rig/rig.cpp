#include "tests/rig/rig.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>

#include "harness/bench/stopwatch.hpp"
#include "harness/verify/verifier.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

Rig* the_rig = nullptr;

}  // namespace

Rig& rig() { return *the_rig; }

void require_support(const Problem& problem) {
  const bool is_supported = !rig().library.candidates(problem).empty();
  if (!is_supported && !rig().library.options().catalogs.empty())
    GTEST_SKIP() << "not in this library";
  ASSERT_TRUE(is_supported) << "the default library lacks " << describe(problem);
}

std::vector<Candidate> candidates_for(const Problem& problem, size_t more) {
  std::map<std::string, std::vector<Candidate>> groups;
  for (const Candidate& candidate : rig().library.candidates(problem)) {
    groups[on_emulator() ? candidate.family : candidate.variant].push_back(candidate);
  }
  EXPECT_FALSE(groups.empty()) << describe(problem) << ": " << rig().library.refusal(problem);
  std::vector<Candidate> chosen;
  for (const auto& [name, group] : groups) {
    chosen.push_back(group.front());
    if (on_emulator()) continue;
    const auto others = Verifier(rig(), {}).spread({group.begin() + 1, group.end()}, more);
    chosen.insert(chosen.end(), others.begin(), others.end());
  }
  return chosen;
}

void expect_right(const Trial& trial, const Tally& tally, const Candidate& candidate) {
  EXPECT_TRUE(tally.passed()) << Finding{trial.problem(), candidate, trial.diagnose(tally)}.report(
      "");
}

void expect_candidates_right(const Problem& problem) {
  const Trial trial(rig().device, *rig().oracle, problem);
  for (const Candidate& candidate : candidates_for(problem)) {
    SCOPED_TRACE(candidate.name() + " on " + describe(problem));
    expect_right(trial, trial.check(rig().library.plan(problem, candidate)), candidate);
  }
}

void expect_launchable(const Problem& problem, const std::vector<Candidate>& candidates) {
  // Memory that is never touched costs the emulator nothing.
  std::vector<Block> blocks;
  const auto allocate = [&](size_t bytes) {
    return reinterpret_cast<void*>(*blocks.emplace_back(rig().device.memory().take(bytes)));
  };
  Arguments args(problem);
  std::ranges::transform(tensors_of(problem), args.tensors.begin(), [&](const Tensor& tensor) {
    return tensor.elements() == 0 ? nullptr : allocate(tensor.span_bytes());
  });
  for (const Candidate& candidate : candidates) {
    const Contender contender = rig().library.plan(problem, candidate);
    args.workspace = allocate(contender.workspace_bytes);
    args.workspace_bytes = contender.workspace_bytes;
    CUstream stream = rig().device.stream();
    EXPECT_NO_THROW(capture(rig().device, stream, [&] { contender.launch(args, stream); }))
        << candidate.name() << " on " << describe(problem);
  }
}

ww_gemm_args gemm_arguments(const Arguments& args) {
  const auto floats = [&](const char* name) { return static_cast<const float*>(args[name]); };
  return {sizeof(ww_gemm_args),
          args["a"],
          args["b"],
          args["c"],
          args["d"],
          args["bias"],
          floats("scale_a"),
          floats("scale_b"),
          static_cast<float>(args.scalar("alpha").real),
          static_cast<float>(args.scalar("beta").real),
          floats("alpha_pointer"),
          floats("beta_pointer"),
          args.workspace,
          args.workspace_bytes};
}

ww_conv_args conv_arguments(const Arguments& args) {
  const auto floats = [&](const char* name) { return static_cast<const float*>(args[name]); };
  return {sizeof(ww_conv_args),
          args["input"],
          args["filter"],
          args["output_gradient"],
          args["addend"],
          args["result"],
          args["bias"],
          nullptr,
          static_cast<float>(args.scalar("alpha").real),
          static_cast<float>(args.scalar("beta").real),
          floats("alpha_pointer"),
          floats("beta_pointer"),
          args.workspace,
          args.workspace_bytes};
}

}  // namespace warpwright::harness

// Without the device it exits with 3, as the command does, and CTest shows a skip.
int main(int count, char** words) {
  using namespace warpwright;
  testing::InitGoogleTest(&count, words);
  try {
    harness::RigOptions options;
    if (const char* folders = std::getenv("WARPWRIGHT_TEST_CATALOG")) {
      options.library.catalogs = split(folders, ':');
    }
    harness::Rig rig(options);
    harness::the_rig = &rig;
    return RUN_ALL_TESTS();
  } catch (const Error& error) {
    std::puts(error.what());
    return static_cast<int>(error.failure());
  }
}
