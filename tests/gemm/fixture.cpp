#include "tests/gemm/fixture.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>

#include "harness/verify/verifier.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

Rig* the_rig = nullptr;

}  // namespace

Rig& rig() { return *the_rig; }

void Gemm::SetUp() {
  const bool has_type = !rig().library.candidates(problem_of("m=64,n=64,k=64")).empty();
  if (!has_type && !rig().library.options().catalogs.empty()) GTEST_SKIP() << "not in this library";
  ASSERT_TRUE(has_type) << "the default library lacks this type";
}

Problem Gemm::problem_of(const std::string& settings) {
  return make_problem(parse_settings("op=nt,dtype=" + GetParam() + "," + settings));
}

std::vector<Candidate> Gemm::candidates_for(const Problem& problem, size_t more) {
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

void Gemm::expect_right(const Trial& trial, const Tally& tally, const Candidate& candidate) {
  EXPECT_TRUE(tally.passed()) << Finding{trial.problem(), candidate, trial.diagnose(tally)}.report(
      "");
}

void Gemm::expect_all_right(const std::string& settings) {
  const Problem problem = problem_of(settings);
  const Trial trial(rig().device, *rig().oracle, problem);
  for (const Candidate& candidate : candidates_for(problem)) {
    SCOPED_TRACE(candidate.name() + " on " + describe(problem));
    expect_right(trial, trial.check(rig().library.plan(problem, candidate)), candidate);
  }
}

INSTANTIATE_TEST_SUITE_P(In, Gemm, testing::ValuesIn(dtype_names()),
                         [](const auto& info) { return info.param; });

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
