// The emulator as a CUDA driver.
#include "emulator/driver/environment.hpp"
#include "support/files.hpp"
#include "tests/emulator/fixture.hpp"

namespace warpwright::emulator {
namespace {

const runtime::Driver& cuda = driver();

std::string reason(CUresult result) {
  const char* text = nullptr;
  cuda.get_error_string(result, &text);
  return text;
}

// Holds four floats, and a kernel that doubles them.
class Driver : public EmulatorTest {
 protected:
  Driver() { cuda.stream_create(&stream, 0); }

  CUresult double_values(unsigned shared_bytes = 0) {
    float one = 1;
    int count = 4;
    std::array<void*, 4> arguments{&values, &values, &one, &count};
    const CUlaunchConfig config{1, 1, 1, 32, 1, 1, shared_bytes, stream};
    return cuda.launch_kernel(&config, reinterpret_cast<CUfunction>(axpy), arguments.data(),
                              nullptr);
  }
  float value() { return session.download<float>(values, 1)[0]; }

  CUkernel axpy = session.load(read_bytes(program_folder() + "/arithmetic.cubin"), "axpy");
  CUdeviceptr values = session.upload(std::vector<float>(4, 1));
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
};

TEST_F(Driver, AGraphRunsOnlyWhenLaunchedAndOutlivesItsSource) {
  CUgraphExec executable = nullptr;
  ASSERT_EQ(cuda.stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  ASSERT_EQ(double_values(), CUDA_SUCCESS);
  ASSERT_EQ(cuda.stream_end_capture(stream, &graph), CUDA_SUCCESS);
  EXPECT_EQ(value(), 1);
  ASSERT_EQ(cuda.graph_instantiate(&executable, graph, 0), CUDA_SUCCESS);
  ASSERT_EQ(cuda.graph_destroy(graph), CUDA_SUCCESS);
  for (int i = 0; i < 3; ++i) ASSERT_EQ(cuda.graph_launch(executable, stream), CUDA_SUCCESS);
  EXPECT_EQ(value(), 8);
  ASSERT_EQ(cuda.graph_exec_destroy(executable), CUDA_SUCCESS);
  EXPECT_EQ(cuda.graph_launch(executable, stream), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Driver, ForbiddenCallsInvalidateACapture) {
  CUdeviceptr address = 0;
  const std::vector<std::function<CUresult()>> calls{
      [&] { return cuda.stream_synchronize(stream); }, [] { return cuda.context_synchronize(); },
      [&] { return cuda.memory_allocate(&address, 4); },
      [&] { return cuda.copy_to_host(&address, values, 4); }};
  for (const auto& call : calls) {
    ASSERT_EQ(cuda.stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_EQ(call(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(cuda.stream_end_capture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(Driver, AGraphOwnsWhatItAllocates) {
  const CUmemPoolProps properties{};
  CUmemoryPool pool = nullptr;
  CUdeviceptr scratch = 0;
  ASSERT_EQ(cuda.memory_pool_create(&pool, &properties), CUDA_SUCCESS);
  ASSERT_EQ(cuda.stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  ASSERT_EQ(cuda.memory_allocate_from_pool_async(&scratch, 64, pool, stream), CUDA_SUCCESS);
  ASSERT_EQ(cuda.memory_free_async(scratch, stream), CUDA_SUCCESS);
  ASSERT_EQ(cuda.stream_end_capture(stream, &graph), CUDA_SUCCESS);
  EXPECT_EQ(statistics().allocations, 2);
  ASSERT_EQ(cuda.graph_destroy(graph), CUDA_SUCCESS);
  EXPECT_EQ(statistics().allocations, 1);
}

TEST_F(Driver, LargeSharedMemoryNeedsAnOptIn) {
  EXPECT_EQ(double_values(49'152), CUDA_SUCCESS);
  EXPECT_EQ(double_values(49'153), CUDA_ERROR_INVALID_VALUE);
  cuda.kernel_set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 232'448, axpy, 0);
  EXPECT_EQ(double_values(232'448), CUDA_SUCCESS);
}

TEST_F(Driver, InjectedFailuresHitTheChosenCalls) {
  inject({"cuLaunchKernelEx", CUDA_ERROR_OUT_OF_MEMORY, 1, 2});
  for (const bool works : {true, false, false, true}) {
    EXPECT_EQ(double_values(), works ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY);
  }
  EXPECT_EQ(value(), 4);
  EXPECT_REPORT(inject({"cuNothing"}), "no such function");
}

TEST_F(Driver, AFaultIsAResultWithAReportAndLeavesTheDeviceUsable) {
  values += 4;
  EXPECT_EQ(double_values(), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_THAT(reason(CUDA_ERROR_LAUNCH_FAILED), testing::HasSubstr("in kernel 'axpy'"));
  values -= 4;
  EXPECT_EQ(double_values(), CUDA_SUCCESS);
}

TEST_F(Driver, BadCopiesAndImagesAreRefused) {
  std::array<char, 64> text{".version 8.0"};
  CUlibrary library = nullptr;
  EXPECT_EQ(cuda.copy_to_device(values, text.data(), 17), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuda.memory_free(values + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuda.library_load_data(&library, text.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            CUDA_ERROR_INVALID_IMAGE);
  EXPECT_REPORT(session.allocate(size_t{81} << 30), "out of memory");
}

TEST_F(Driver, AHugeAllocationCostsOnlyWhatIsTouched) {
  constexpr size_t bytes = size_t{64} << 30;
  const CUdeviceptr last = session.allocate(bytes) + bytes - 16;
  ASSERT_EQ(cuda.copy_on_device_async(last, values, 16, stream), CUDA_SUCCESS);
  values = last;
  ASSERT_EQ(double_values(), CUDA_SUCCESS);
  EXPECT_EQ(value(), 2);
}

TEST(Devices, EachHasItsOwnSmCountAndMemory) {
  reset({.sm_counts = {78, 114}});
  CUdevice current = 0;
  EXPECT_EQ(cuda.context_get_device(&current), CUDA_ERROR_INVALID_CONTEXT);
  Session first(cuda, 0);
  const CUdeviceptr on_first = first.upload(std::vector<int>(1));
  Session second(cuda, 1);
  int sms = 0;
  ASSERT_EQ(cuda.context_get_device(&current), CUDA_SUCCESS);
  cuda.device_get_attribute(&sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, current);
  EXPECT_EQ(sms, 114);
  CUkernel collatz = second.load(read_bytes(program_folder() + "/control.cubin"), "collatz");
  EXPECT_REPORT(second.launch(collatz, {}, {on_first}), "out of bounds");
  EXPECT_REPORT(Session(cuda, 2), "no such device");
}

TEST(Environment, ConfiguresTheDevices) {
  setenv("WARPWRIGHT_EMULATOR_SMS", "78,114", 1);
  setenv("WARPWRIGHT_EMULATOR_FAIL", "cuMemAlloc:3:2", 1);
  EXPECT_EQ(configuration_from_environment().sm_counts, (std::vector{78, 114}));
  EXPECT_EQ(failures_from_environment().at(0).after, 2);
  setenv("WARPWRIGHT_EMULATOR_SMS", "many", 1);
  setenv("WARPWRIGHT_EMULATOR_FAIL", "cuMemAlloc", 1);
  EXPECT_REPORT(configuration_from_environment(), "WARPWRIGHT_EMULATOR_SMS is 'many'");
  EXPECT_REPORT(failures_from_environment(), "FUNCTION:CALL:RESULT");
  unsetenv("WARPWRIGHT_EMULATOR_SMS");
  unsetenv("WARPWRIGHT_EMULATOR_FAIL");
}

}  // namespace
}  // namespace warpwright::emulator
