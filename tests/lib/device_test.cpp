// The default library on a real GPU, where the emulator cannot stand in: against cuBLAS, and under
// the driver's own rules for capture and streams.
#include <dlfcn.h>

#include <cstring>
#include <random>
#include <thread>

#include "lib/api/handle.hpp"
#include "lib/shared_object.hpp"
#include "lib/status.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      driver_ = &open_driver("gpu");
    } catch (const StatusError& error) {
      GTEST_SKIP() << error.what();
    }
    driver_->context_set_current(nullptr);
  }

  static ww::Handle create() {
    const ww_catalog* catalog = open_catalog("");
    return ww::Handle(ww_options{sizeof(ww_options), &catalog, 1, "gpu"});
  }

  CUstream make_stream() const {
    CUstream stream = nullptr;
    check(*driver_, driver_->stream_create(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return stream;
  }

  const Driver* driver_ = nullptr;
  const ww_gemm_desc few_tiles_ = f32_product(33, 70, 20000);
};

TEST_F(OnGpu, TheVeryFirstCallCanBeCapturedAndOutlivesItsThread) {
  const ww::Handle handle = create();
  const Product product(handle, few_tiles_, 2, 1);
  CUstream stream = make_stream();
  CUgraph graph = nullptr;
  std::thread([&] {
    handle.current_device();
    ASSERT_EQ(driver_->stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_EQ(ww_gemm(handle.get(), &product.desc, &product.args, stream), WW_SUCCESS)
        << ww_last_error();
    ASSERT_EQ(driver_->stream_end_capture(stream, &graph), CUDA_SUCCESS);
  }).join();
  EXPECT_GT(handle.plan(few_tiles_).workspace_bytes(), 0);
  CUgraphExec instance = nullptr;
  ASSERT_EQ(driver_->graph_instantiate(&instance, graph, 0), CUDA_SUCCESS);
  driver_->graph_destroy(graph);
  for (int replay = 0; replay < 3; ++replay)
    ASSERT_EQ(driver_->graph_launch(instance, stream), CUDA_SUCCESS);
  handle.synchronize(stream);
  EXPECT_TRUE(product.is_right());
  driver_->graph_exec_destroy(instance);
  driver_->stream_destroy(stream);
}

TEST_F(OnGpu, SplitProductsRunOnSeveralStreamsAtOnce) {
  const ww::Handle handle = create();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int index = 1; index <= 4; ++index) {
    threads.emplace_back([&, index] {
      ww_gemm_desc desc = few_tiles_;
      desc.k += index;
      const Product product(handle, desc);
      CUstream stream = make_stream();
      for (int call = 0; call < 200; ++call) handle.gemm(product.desc, product.args, stream);
      handle.synchronize(stream);
      EXPECT_TRUE(product.is_right());
      driver_->stream_destroy(stream);
    });
  }
}

// The thread stays in the primary context.
TEST_F(OnGpu, AStreamOfAGreenContextGetsPlansForItsSms) {
  void* cuda = dlopen("libcuda.so.1", RTLD_NOW);
#define WW_DRIVER_FUNCTION(name) find_symbol<decltype(&(name))>(cuda, #name)
  const ww::Handle handle = create();
  const std::int32_t all_sms = handle.current_device().sm_count;
  CUdevResource whole{}, part{};
  unsigned groups = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUstream stream = nullptr;
  ASSERT_EQ(WW_DRIVER_FUNCTION(cuDeviceGetDevResource)(0, &whole, CU_DEV_RESOURCE_TYPE_SM), 0);
  for (const unsigned flags : {0U, unsigned{CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING}}) {
    ASSERT_EQ(
        WW_DRIVER_FUNCTION(cuDevSmResourceSplitByCount)(&part, &groups, &whole, nullptr, flags, 8),
        0);
    ASSERT_EQ(WW_DRIVER_FUNCTION(cuDevResourceGenerateDesc)(&description, &part, 1), 0);
    ASSERT_EQ(
        WW_DRIVER_FUNCTION(cuGreenCtxCreate)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM),
        0);
    ASSERT_EQ(WW_DRIVER_FUNCTION(cuGreenCtxStreamCreate)(&stream, green, CU_STREAM_NON_BLOCKING, 0),
              0);
    EXPECT_EQ(handle.get()->device_of(stream).sm_count, part.sm.smCount);
    for (ww_gemm_desc desc : {few_tiles_, f32_product(8, 256, 4096), f32_product(512, 512, 64)}) {
      for (const ww_type compute : {WW_TYPE_F32, WW_TYPE_TF32}) {
        desc.type_compute = compute;
        const Product product(handle, desc);
        handle.gemm(product.desc, product.args, stream);
        handle.synchronize(stream);
        EXPECT_TRUE(product.is_right());
      }
    }
    EXPECT_EQ(handle.current_device().sm_count, all_sms);
    driver_->stream_destroy(stream);
    WW_DRIVER_FUNCTION(cuGreenCtxDestroy)(green);
  }
}

// cudaDataType and cublasComputeType_t values, and the bits of 1 and -1.
struct CublasType {
  int code;
  std::size_t bytes;
  std::uint32_t one, minus_one;
};
constexpr CublasType f32{0, 4, 0x3f800000, 0xbf800000}, f16{2, 2, 0x3c00, 0xbc00},
    bf16{14, 2, 0x3f80, 0xbf80}, i8{3, 1, 1, 0xff}, i32{10, 4, 1, 0xffffffff};

struct Combination {
  CublasType operands, result;
  int compute;
  CublasType scalars;
};
constexpr Combination combinations[] = {
    {f32, f32, 68, f32}, {f32, f32, 77, f32},   {f16, f16, 68, f32},  {f16, f16, 64, f16},
    {f16, f32, 68, f32}, {bf16, bf16, 68, f32}, {bf16, f32, 68, f32}, {i8, i32, 72, i32}};

// Ones and minus ones, so that every type holds every partial sum exactly.
std::vector<char> random_signs(const CublasType& type, std::size_t count, std::mt19937& random) {
  std::vector<char> bytes(count * type.bytes);
  for (std::size_t index = 0; index < count; ++index) {
    std::memcpy(&bytes[index * type.bytes], random() % 2 == 0 ? &type.one : &type.minus_one,
                type.bytes);
  }
  return bytes;
}

// The sign of a zero depends on how the epilogue is fused, and BLAS leaves it open.
std::vector<std::uint32_t> elements_of(const std::vector<char>& bytes, const CublasType& type) {
  std::vector<std::uint32_t> elements(bytes.size() / type.bytes);
  for (std::size_t index = 0; index < elements.size(); ++index) {
    std::memcpy(&elements[index], &bytes[index * type.bytes], type.bytes);
    if (elements[index] == 1U << (8 * type.bytes - 1)) elements[index] = 0;
  }
  return elements;
}

TEST_F(OnGpu, GemmExAgreesWithCublasOnRandomArguments) {
  void* cublas = nullptr;
  for (const char* name :
       {"libcublas.so.13", "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so"}) {
    if (cublas == nullptr) cublas = dlopen(name, RTLD_NOW);
  }
  if (cublas == nullptr) GTEST_SKIP() << "cuBLAS is not installed";
  using GemmEx = int (*)(void*, int, int, int, int, int, const void*, const void*, int, int,
                         const void*, int, int, const void*, void*, int, int, int, int);
  const ww::Handle handle = create();
  handle.current_device();
  void* peer = nullptr;
  ASSERT_EQ(find_symbol<int (*)(void**)>(cublas, "cublasCreate_v2")(&peer), 0);
  const auto their_gemm = find_symbol<GemmEx>(cublas, "cublasGemmEx");

  std::mt19937 random(1);
  int compared = 0;
  for (int trial = 0; trial < 400; ++trial) {
    const auto& [operands, result, compute, scalars] =
        combinations[trial % std::size(combinations)];
    const int unit = operands.bytes == 1 || random() % 2 == 0 ? 16 : 1;  // cuBLAS wants i8 aligned.
    const auto up_to = [&](int most) {
      return static_cast<int>(random() % (most / unit + 1)) * unit;
    };
    const int m = up_to(300), n = up_to(300), k = up_to(250);
    const int ta = static_cast<int>(random() % 3), tb = static_cast<int>(random() % 3);
    const int lda = std::max(ta ? k : m, unit) + up_to(20),
              ldb = std::max(tb ? n : k, unit) + up_to(20);
    const int ldc = std::max(m, unit) + up_to(20), offset = up_to(16);
    const std::uint32_t choices[] = {scalars.one, 0, scalars.minus_one, scalars.one};
    const std::uint32_t alpha = choices[random() % 4], beta = choices[random() % 4];

    const ww::Buffer a(handle, random_signs(operands, offset + lda * (ta ? m : k) + 1, random));
    const ww::Buffer b(handle, random_signs(operands, ldb * (tb ? k : n) + 1, random));
    const std::vector<char> c = random_signs(result, offset + ldc * n + 1, random);
    const ww::Buffer ours(handle, c), theirs(handle, c);
    const auto call = [&, &operands = operands, &result = result, compute = compute](
                          auto gemm, auto owner, char* out) {
      return gemm(owner, ta, tb, m, n, k, &alpha, a.data() + offset * operands.bytes, operands.code,
                  lda, b.data(), operands.code, ldb, &beta, out + offset * result.bytes,
                  result.code, ldc, compute, -1);
    };
    ASSERT_EQ(call(ww_gemm_ex, handle.get(), ours.data()), WW_SUCCESS) << ww_last_error();
    if (call(their_gemm, peer, theirs.data()) != 0) continue;
    EXPECT_TRUE(elements_of(ours.to_host(), result) == elements_of(theirs.to_host(), result))
        << "trial " << trial << ": type " << operands.code << " to " << result.code << ", " << m
        << "x" << n << "x" << k;
    ++compared;
  }
  EXPECT_GT(compared, 340);
  find_symbol<int (*)(void*)>(cublas, "cublasDestroy_v2")(peer);
}

}  // namespace
}  // namespace warpwright::runtime
