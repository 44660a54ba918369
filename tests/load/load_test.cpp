// Random problems of every operation, from many threads, in graphs, and with memory running out.
#include <latch>
#include <list>
#include <thread>

#include "harness/bench/stopwatch.hpp"
#include "harness/device/status.hpp"
#include "harness/verify/space.hpp"
#include "harness/verify/verifier.hpp"
#include "tests/rig/rig.hpp"

namespace warpwright::harness {
namespace {

constexpr int thread_count = 8;

// The call that plans, and takes a workspace from the handle's pool, by itself.
ww_status call(const Problem& problem, const Arguments& args, CUstream stream) {
  const std::vector<ww_field> fields = given_fields(problem);
  const ww_problem posed = {sizeof posed, problem.operation().c_str(), fields.data(),
                            fields.size()};
  const ww_arguments view = args.view();
  return ww_call(rig().library.handle(), &posed, &view, stream);
}

std::vector<Problem> random_problems(uint32_t seed, size_t count) {
  const std::vector<const Schema*> operations = operations_in(rig().library.options().catalogs);
  Dice dice(seed, "");
  std::vector<Problem> problems;
  while (problems.size() < count) {
    const auto problem =
        random_problem(*Space::of(*dice.one_of(operations), {}, on_emulator()), dice);
    // A result that replaces an input differs from one call to the next.
    if (!problem || std::ranges::count(problem->passing, Passing::in_place) > 0) continue;
    if (rig().library.candidates(*problem).empty()) continue;
    problems.push_back(posed_for(rig().library.choose(*problem, true).candidate, *problem));
  }
  return problems;
}

// A problem that has been computed once, alone, and found right.
class Job {
 public:
  explicit Job(const Problem& problem) : trial_(rig().device, *rig().oracle, problem) {
    const Candidate chosen = rig().library.choose(problem, true).candidate;
    trial_.set_bound(chosen);
    trial_.reset_result();
    require(run(rig().device.stream()));
    expect_right(trial_, trial_.judge(), chosen);
    first_bits_ = bits();
    trial_.reset_result();
  }

  ww_status run(CUstream stream) const {
    return call(trial_.problem(), trial_.arguments(), stream);
  }

  void expect_repeated() const {
    EXPECT_TRUE(bits() == first_bits_) << describe(trial_.problem());
    trial_.reset_result();
  }

 private:
  std::vector<char> bits() const {
    return rig().device.download<char>(trial_.result().address, trial_.result().span_bytes());
  }

  Trial trial_;
  std::vector<char> first_bits_;
};

std::list<Job> random_jobs(uint32_t seed, size_t count) {
  const std::vector<Problem> problems = random_problems(seed, count);
  return {problems.begin(), problems.end()};
}

void in_threads(const std::function<void(int, CUstream)>& work) {
  const Device& device = rig().device;
  device.synchronize();
  CUcontext context = nullptr;
  device.check(device.driver().context_get_current(&context), "find the context");
  std::latch start(thread_count);
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int index = 0; index < thread_count; ++index) {
    threads.emplace_back([&, index, stream = device.make_stream()] {
      start.arrive_and_wait();
      EXPECT_NO_THROW({
        device.check(device.driver().context_set_current(context), "share the context");
        work(index, stream.get());
        device.check(device.driver().stream_synchronize(stream.get()), "finish the work");
      });
    });
  }
}

class Threads : public testing::Test {
 protected:
  void SetUp() override {
    for (int index = 0; index < thread_count; ++index) {
      jobs_.push_back(random_jobs(index, on_emulator() ? 1 : 24));
    }
  }

  void run_all(int thread, CUstream stream) const {
    for (const Job& job : jobs_[thread]) require(job.run(stream));
  }

  void expect_repeated() const {
    for (const auto& jobs : jobs_) std::ranges::for_each(jobs, &Job::expect_repeated);
  }

  const int rounds_ = on_emulator() ? 1 : 5;

 private:
  std::vector<std::list<Job>> jobs_;
};

TEST_F(Threads, EightStreamsRepeatBitForBit) {
  for (int round = 0; round < rounds_; ++round) {
    in_threads([&](int thread, CUstream stream) {
      for (int repeat = 0; repeat < rounds_; ++repeat) run_all(thread, stream);
    });
    expect_repeated();
  }
}

TEST_F(Threads, SoDoGraphsThatEightCaptureAtOnce) {
  const Device& device = rig().device;
  in_threads([&](int thread, CUstream stream) {
    const auto graph = capture(device, stream, [&] { run_all(thread, stream); });
    for (int round = 0; round < rounds_; ++round) {
      device.check(device.driver().graph_launch(graph.get(), stream), "replay a graph");
    }
    device.check(device.driver().stream_synchronize(stream), "finish the replays");
  });
  expect_repeated();
}

// Holds all of the device's memory that can be had in blocks of a mebibyte or more.
class Hoard {
 public:
  Hoard() {
    for (size_t bytes = size_t{1} << 36; bytes >= size_t{1} << 20; bytes /= 2) {
      for (CUdeviceptr block = 0; driver_.memory_allocate(&block, bytes) == CUDA_SUCCESS;) {
        blocks_.push_back(block);
      }
    }
  }
  Hoard(const Hoard&) = delete;
  Hoard& operator=(const Hoard&) = delete;
  ~Hoard() { std::ranges::for_each(blocks_, driver_.memory_free); }

 private:
  const runtime::Driver& driver_ = rig().device.driver();
  std::vector<CUdeviceptr> blocks_;
};

TEST(AFullGpu, RunsACallOrSaysWhatItLacksAndRecovers) {
  if (on_emulator()) GTEST_SKIP() << "the emulator's memory is the host's";
  std::list<Job> jobs = random_jobs(thread_count, 100);
  // Both operands are repacked, into more than the handle's pool keeps.
  jobs.emplace_back(problem_from("dtype=f16,op=nt,m=511,n=511,k=400001"));
  CUstream stream = rig().device.stream();
  std::vector<const Job*> refused;
  {
    const Hoard hoard;
    for (const Job& job : jobs) {
      if (const ww_status status = job.run(stream); status == WW_SUCCESS) {
        job.expect_repeated();
      } else {
        EXPECT_EQ(status, WW_ERROR_OUT_OF_MEMORY) << ww_last_error();
        refused.push_back(&job);
      }
    }
  }
  EXPECT_FALSE(refused.empty());
  EXPECT_LT(refused.size(), jobs.size() / 2);
  for (const Job* job : refused) {
    require(job->run(stream));
    job->expect_repeated();
  }
}

}  // namespace
}  // namespace warpwright::harness
