// What is refused because it would be wrong, and what happens around a call: contexts and forks.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <latch>
#include <random>
#include <set>
#include <thread>

#include "lib/launch/binder.hpp"
#include "lib/tuning/recorder.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using Safety = RuntimeTest;

std::set<std::uint64_t> bytes_of(std::uint64_t address, const ww_tensor_shape& shape) {
  std::set<std::uint64_t> bytes;
  for (std::int64_t byte = 0; byte < element_bytes(shape.type); ++byte)
    bytes.insert(address + byte);
  for (int axis = 0; axis < shape.rank; ++axis) {
    for (const std::uint64_t byte : std::exchange(bytes, {})) {
      for (std::int64_t index = 0; index < shape.extents[axis]; ++index) {
        bytes.insert(byte + index * shape.strides[axis] * element_bytes(shape.type));
      }
    }
  }
  return bytes;
}

TEST(Overlap, IsExactOnRandomViews) {
  std::mt19937 random(1);
  const auto view = [&] {
    ww_tensor_shape shape{.rank = static_cast<int>(random() % 4),
                          .type = static_cast<int>(1 + random() % 4)};
    for (int axis = 0; axis < shape.rank; ++axis) {
      shape.extents[axis] = static_cast<std::int64_t>(random() % 5);
      shape.strides[axis] = static_cast<std::int64_t>(random() % 14);
    }
    return std::pair(1000 + random() % 40, shape);
  };
  int meeting = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    const auto [start, shape] = view();
    const auto [other_start, other_shape] = view();
    const std::set<std::uint64_t> other = bytes_of(other_start, other_shape);
    const bool meet = std::ranges::any_of(bytes_of(start, shape),
                                          [&](auto byte) { return other.contains(byte); });
    ASSERT_EQ(overlap(start, shape, other_start, other_shape), meet) << trial;
    meeting += meet;
  }
  EXPECT_GT(meeting, 500);
}

TEST(Overlap, LargeColumnRangesKeepApartWhateverTheBatchStride) {
  const ww_tensor_shape left{{5000, 100000, 64}, {100000 * 128 + 3, 128, 1}, 3, WW_TYPE_F16};
  EXPECT_FALSE(overlap(4096, left, 4096 + 2 * 64, left));
  EXPECT_TRUE(overlap(4096, left, 4096 + 2 * 63, left));
}

TEST_F(Safety, AProductsOutputMayBeOnlyItsAddend) {
  using Args = ww_gemm_args&;
  const std::pair<void (*)(Args), const char*> cases[] = {
      {[](Args a) { a.a = a.d; }, "d overlaps a"},
      {[](Args a) { a.b = static_cast<float*>(a.d) + 4; }, "d overlaps b"},
      {[](Args a) { a.c = static_cast<float*>(a.d) + 8; }, "d overlaps c"},
      {[](Args a) { a.beta_pointer = static_cast<float*>(a.d) + 63; }, "d overlaps beta_pointer"},
      {[](Args a) { a.d = a.workspace; }, "workspace overlaps d"},
      {[](Args a) { a.a = a.workspace; }, "workspace overlaps a"},
      {[](Args a) { a.c = a.d; }, "no failure"},
      {[](Args a) { a.b = a.c = a.a; }, "no failure"},
      {[](Args a) { a.c = static_cast<float*>(a.d) + 8, a.beta = 0; }, "no failure"}};
  const ww::Handle handle = create();
  const Product product(handle, f32_product(8, 8, 8), 1, 1);
  const ww::Plan plan = handle.plan(product.desc, forcing("plain", "split=2"));
  const ww::Buffer<char> workspace(handle, plan.workspace_bytes());
  for (const auto& [change, message] : cases) {
    ww_gemm_args args = product.args;
    args.workspace = workspace.data();
    args.workspace_bytes = workspace.bytes();
    change(args);
    EXPECT_THAT(failure_of([&] { plan.run(args); }), HasSubstr(message));
  }
}

TEST_F(Safety, AnEpiloguesOperandIsCheckedToItsEnd) {
  const ww::Handle handle = create(toy_catalog(
      {{R"("hash")", R"("epilogue_operands": [{"shape": "per_row", "type": "f32"}], "hash")"},
       {R"("value": "c")", R"("value": "epilogue_operand_0")"}}));
  ww_gemm_desc desc = f32_product(8, 4, 4);
  desc.epilogue = "named";
  const ww::Plan plan = handle.plan(desc, forcing("plain", "split=1"));
  const ww::Buffer<float> memory(handle, std::vector<float>(128));
  const auto with_operand_at = [&](int element) {
    const void* operand = memory.data() + element;
    ww_gemm_args args = ww_gemm_args_of(memory.data(), memory.data(), memory.data() + 64);
    args.epilogue_operands = &operand;
    args.epilogue_operand_count = 1;
    return failure_of([&] { plan.run(args); });
  };
  EXPECT_EQ(with_operand_at(56), "no failure");
  EXPECT_THAT(with_operand_at(60), HasSubstr("d overlaps epilogue_operand_0"));
}

TEST_F(Safety, AnI8SumThatCouldWrapIsRefused) {
  const auto failure = [](const char* fields) {
    return failure_of(
        [&] { parse_problem(std::string("gemm m=1 n=1 type_a=i8 type_d=f32 ") + fields); });
  };
  EXPECT_EQ(failure("k=131071"), "no failure");
  EXPECT_THAT(failure("k=131072"),
              HasSubstr("k is 131072, but a sum of more than 131071 products of i8 could wrap"));
  EXPECT_THAT(failure("k=1024 batch=128 sum_batch=1"), HasSubstr("could wrap"));
}

TEST_F(Safety, ACallRunsInItsStreamsContext) {
  emulator::reset({.sm_counts = {78, 132}});
  const Driver& driver = emulator::driver();
  const ww::Handle handle = create();
  CUcontext first = nullptr, second = nullptr, current = nullptr;
  driver.primary_context_retain(&first, 0);
  driver.primary_context_retain(&second, 1);
  driver.context_set_current(second);
  const Product product(handle, f32_product(30, 3, 400));
  CUstream stream = nullptr;
  driver.stream_create(&stream, CU_STREAM_NON_BLOCKING);

  driver.context_set_current(first);
  handle.gemm(product.desc, product.args, stream);
  ww::PlanOptions options;
  options.stream = stream;
  EXPECT_EQ(handle.plan(product.desc, options).candidate().knobs, "split=4,warps=1");
  EXPECT_EQ(handle.plan(product.desc).candidate().knobs, "split=2,warps=1");
  driver.context_get_current(&current);
  EXPECT_EQ(current, first);
  driver.context_set_current(second);
  EXPECT_TRUE(product.is_right());
}

// The emulator has no green contexts, so this driver calls the primary one green when told to.
bool is_green = false;

TEST_F(Safety, AGreenContextHasFewerSmsAndMayLackRoomForACluster) {
  Driver driver = emulator::driver();
  driver.context_get_id = [](CUcontext, unsigned long long* id) {
    return *id = is_green, CUDA_SUCCESS;
  };
  driver.context_get_resource = [](CUcontext, CUdevResource* resource, CUdevResourceType) {
    return resource->sm.smCount = is_green ? 8 : 132, CUDA_SUCCESS;
  };
  driver.occupancy_max_active_clusters = [](int* count, CUfunction, const CUlaunchConfig*) {
    return *count = is_green ? 0 : 66, CUDA_SUCCESS;
  };
  // The variant `plain` now has clusters, and is the cheapest.
  const Edits edits = {{"* 30", "* 1"}, {R"("grid":)", R"("cluster": [2, 1, 1], "grid":)"}};
  const ww::Handle handle = create(toy_catalog(edits), driver);
  const Product product(handle, f32_product(16, 4, 4));
  is_green = false;
  const ww::Plan whole = handle.plan(product.desc);
  EXPECT_EQ(whole.candidate().variant, "plain");

  is_green = true;
  EXPECT_EQ(handle.current_device().sm_count, 8);
  EXPECT_EQ(handle.plan(product.desc).candidate().variant, "aligned");
  EXPECT_THAT(failure_of([&] { whole.run(product.args); }),
              HasSubstr("made for 132 SMs, but the stream's context has 8"));
  handle.gemm(product.desc, product.args);
  EXPECT_TRUE(product.is_right());
}

TEST_F(Safety, ADriverOfAnEarlierMajorVersionIsOld) {
  Driver driver = emulator::driver();
  driver.driver_get_version = [](int* version) {
    return *version = CUDA_VERSION / 1000 * 1000 - 920, CUDA_SUCCESS;
  };
  EXPECT_THAT(failure_of([&] { create(toy_catalog(), driver).current_device(); }),
              testing::AllOf(HasSubstr("WW_ERROR_OLD_DRIVER"),
                             HasSubstr(CUDA_VERSION < 13000 ? "release 525" : "release 580")));
}

// The exit status of `body` in a child, which is killed if it hangs.
template <typename Body>
int in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(body());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_F(Safety, TheChildOfAForkDuringACallGetsAnError) {
  static std::latch inside(1), forked(1);
  Driver driver = emulator::driver();
  driver.library_get_kernel = [](CUkernel* kernel, CUlibrary library, const char* name) {
    inside.count_down();  // The session's lock is held.
    forked.wait();
    return emulator::driver().library_get_kernel(kernel, library, name);
  };
  const ww::Handle handle = create(toy_catalog(), driver);
  const ww_gemm_desc desc = f32_product(4, 4, 4);
  const auto plan = [&] {
    ww_plan* made = nullptr;
    const ww_status status = ww_gemm_plan(handle.get(), &desc, nullptr, &made);
    ww_plan_destroy(made);
    return status;
  };
  std::thread planner(plan);
  inside.wait();
  EXPECT_EQ(in_child(plan), WW_ERROR_UNSUPPORTED);
  forked.count_down();
  planner.join();
  EXPECT_EQ(in_child(plan), WW_SUCCESS);
}

Problem product_of(int m) { return make_problem(f32_product(m, 1, 1)); }

TEST_F(Safety, AFailedRecordingLeavesWholeRowsAndIsMadeUpFor) {
  const std::string path = folder_ / "shapes.csv", expected = folder_ / "expected.csv";
  for (const int m : {1, 2, 3}) Recorder(expected).record(product_of(m));
  const auto fill_the_disk = [&] {
    Recorder recorder(path);
    recorder.record(product_of(1));
    const std::string before = read_text(path);
    std::signal(SIGXFSZ, SIG_IGN);
    rlimit limit{before.size() + 10, RLIM_INFINITY};
    setrlimit(RLIMIT_FSIZE, &limit);
    const bool is_unharmed = failure_of([&] { recorder.record(product_of(2)); }) != "no failure" &&
                             read_text(path) == before;
    limit.rlim_cur = RLIM_INFINITY;
    setrlimit(RLIMIT_FSIZE, &limit);
    recorder.record(product_of(3));
    return is_unharmed ? 0 : 1;
  };
  EXPECT_EQ(in_child(fill_the_disk), 0);
  const std::string whole = read_text(expected);
  EXPECT_EQ(read_text(path), whole);

  // As a writer that was killed leaves it, and as an editor may.
  for (const std::size_t size : {std::size_t{9}, whole.size() - 30, whole.size() - 1}) {
    write_file(path, whole.substr(0, size));
    for (const int m : {1, 2, 3}) Recorder(path).record(product_of(m));
    EXPECT_EQ(read_text(path), whole) << size;
  }
}

TEST_F(Safety, RecordersShareAFileAndReadOnlyWhatIsNew) {
  const std::string path = folder_ / "shapes.csv";
  Recorder first(path), second(path);
  for (const int m : {1, 2, 3}) first.record(product_of(m)), second.record(product_of(m));
  std::string text = read_text(path);
  EXPECT_EQ(std::ranges::count(text, '\n'), 4);
  // A recorder that read the header again would now refuse the file.
  text[0] = '?';
  std::ofstream(path, std::ios::in) << text;
  EXPECT_EQ(failure_of([&] { first.record(product_of(4)); }), "no failure");
}

}  // namespace
}  // namespace warpwright::runtime
