// The runtime's dealings with the driver: launches, devices, threads, capture and failures.
#include <thread>

#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using Driving = RuntimeTest;

const Driver& emulated() { return emulator::driver(); }

void use_device(int ordinal) {
  CUcontext context = nullptr;
  ASSERT_EQ(emulated().primary_context_retain(&context, ordinal), CUDA_SUCCESS);
  ASSERT_EQ(emulated().context_set_current(context), CUDA_SUCCESS);
}

// What the latest launch of toy_mapped was given.
struct Seen {
  CUlaunchConfig config;
  std::vector<CUlaunchAttribute> attributes;
  CUtensorMap map;
  int clusters;
  char* scratch;
  char* bias;
} seen;

Driver watching_driver() {
  Driver driver = emulated();
  driver.launch_kernel = [](const CUlaunchConfig* config, CUfunction kernel, void** values,
                            void** extra) {
    seen = {*config,
            {config->attrs, config->attrs + config->numAttrs},
            *static_cast<CUtensorMap*>(values[0]),
            *static_cast<int*>(values[1]),
            *static_cast<char**>(values[2]),
            *static_cast<char**>(values[3])};
    return emulated().launch_kernel(config, kernel, values, extra);
  };
  return driver;
}

TEST_F(Driving, AStepGetsItsClusterTensorMapAndPointers) {
  const Driver driver = watching_driver();
  const ww::Handle handle = create(toy_catalog(), driver);
  const ww::Buffer<char> memory(handle, 8192);
  ww_gemm_args args = ww_gemm_args_of(memory.data() + 2048, memory.data(), memory.data() + 1024);
  args.workspace = memory.data() + 4096;
  args.workspace_bytes = 1024;
  handle.plan(mapped_product()).run(args);

  EXPECT_EQ(seen.clusters, 66);
  EXPECT_EQ(seen.config.gridDimX, 132);
  EXPECT_EQ(seen.config.sharedMemBytes, 200000);
  ASSERT_EQ(seen.attributes.size(), 2);
  EXPECT_EQ(seen.attributes[0].value.clusterDim.x, 2);
  EXPECT_EQ(seen.attributes[1].id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(seen.scratch, memory.data() + 4096 + 16);
  EXPECT_EQ(seen.bias, nullptr);

  CUtensorMap expected{};
  const cuuint64_t extents[] = {64, 8}, strides[] = {256};
  const cuuint32_t box[] = {64, 8}, ones[] = {1, 1};
  driver.tensor_map_encode_tiled(
      &expected, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, memory.data() + 2048, extents, strides, box,
      ones, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  EXPECT_THAT(seen.map.opaque, testing::ElementsAreArray(expected.opaque));
  handle.plan(mapped_product(0)).run(args);
  EXPECT_THAT(seen.map.opaque, testing::Each(0));
}

TEST_F(Driving, AValueThatDoesNotFitIsNeverTruncated) {
  ww_gemm_desc desc = f32_product(3, 3, 3);
  desc.lda = std::int64_t{1} << 31;
  EXPECT_THAT(failure_of([&] { create().plan(desc); }),
              HasSubstr("'a_row' of kernel toy_multiply would be 2147483648"));
}

TEST_F(Driving, KernelsAreLoadedByPlanningAndLastAsLongAsAPlan) {
  std::optional<ww::Handle> handle = create();
  handle->candidates(f32_product(4, 4, 4));
  EXPECT_EQ(emulator::statistics().libraries, 0);
  std::optional<ww::Plan> plan = handle->plan(f32_product(4, 4, 4));
  handle.reset();
  EXPECT_EQ(emulator::statistics().libraries, 1);
  const Product product(create(), f32_product(4, 4, 4));
  plan->run(product.args);
  EXPECT_TRUE(product.is_right());
  plan.reset();
  EXPECT_EQ(emulator::statistics().libraries, 0);
}

TEST_F(Driving, EachDeviceHasItsOwnPlans) {
  emulator::reset({.sm_counts = {78, 114, 132}});
  const ww::Handle handle = create();
  std::vector<std::string> choices;
  for (const int ordinal : {0, 1, 2}) {
    use_device(ordinal);
    const Product product(handle, f32_product(30, 3, 400));
    handle.gemm(product.desc, product.args);
    EXPECT_TRUE(product.is_right());
    choices.push_back(handle.plan(product.desc).candidate().knobs);
  }
  EXPECT_THAT(choices,
              testing::ElementsAre("split=2,warps=1", "split=2,warps=1", "split=4,warps=1"));

  const Product product(handle, f32_product(3, 3, 3));
  const ww::Plan plan = handle.plan(product.desc);
  use_device(1);
  EXPECT_EQ(handle.current_device().sm_count, 114);
  EXPECT_THAT(failure_of([&] { plan.run(product.args); }), HasSubstr("made for device 2"));
  std::thread([&] { plan.run(product.args); }).join();  // It has no context, and takes the plan's.
  use_device(2);
  EXPECT_TRUE(product.is_right());
}

TEST_F(Driving, ThreadsShareAHandle) {
  emulator::reset({.sm_counts = {78, 114}});
  const ww::Handle handle = create();
  write_file(folder_ / "empty.json",
             R"({"format": "warpwright-tuning", "version": 1, "gpus": []})");
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int index = 0; index < 6; ++index) {
    threads.emplace_back([&, index] {
      use_device(index % 2);
      for (int m = 1; m <= 12; ++m) {
        const Product product(handle, f32_product(m, 3, m % 2 == 0 ? 100 : 7));
        handle.gemm(product.desc, product.args);
        EXPECT_TRUE(product.is_right());
        if (index == 0 && m % 6 == 0) handle.load_tuning(folder_ / "empty.json");
      }
    });
  }
}

TEST_F(Driving, AGraphOutlivesItsThreadItsPlanAndOtherGraphs) {
  const ww::Handle handle = create();
  const ww::Buffer<float> alpha(handle, std::vector<float>{1});
  Product product(handle, f32_product(3, 5, 200), 2);
  product.args.alpha_pointer = alpha.data();
  CUstream stream = nullptr;
  emulated().stream_create(&stream, CU_STREAM_NON_BLOCKING);
  CUgraphExec graphs[2] = {};
  for (CUgraphExec& instance : graphs) {
    std::thread([&] {
      use_device(0);
      CUgraph graph = nullptr;
      emulated().stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
      EXPECT_EQ(ww_gemm(handle.get(), &product.desc, &product.args, stream), WW_SUCCESS)
          << ww_last_error();
      ASSERT_EQ(emulated().stream_end_capture(stream, &graph), CUDA_SUCCESS);
      emulated().graph_instantiate(&instance, graph, 0);
      emulated().graph_destroy(graph);
    }).join();
  }
  EXPECT_EQ(emulator::statistics().launches, 0);
  emulated().graph_exec_destroy(graphs[0]);
  const float two = 2;
  ww::check(ww_copy_to_device(handle.get(), alpha.data(), &two, sizeof two));
  for (int replay = 0; replay < 2; ++replay)
    ASSERT_EQ(emulated().graph_launch(graphs[1], stream), CUDA_SUCCESS);
  handle.synchronize(stream);
  EXPECT_TRUE(product.is_right());
}

// Each call that the runtime makes fails in turn. The failure is reported, and a retry succeeds.
TEST_F(Driving, AnyDriverCallMayFail) {
#define WW_NAME(member, function) #function,
  const std::string functions[] = {WW_DRIVER_ENTRIES(WW_NAME)};
#undef WW_NAME
  const ww_catalog* catalog = toy_catalog();
  int failures = 0;
  for (const std::string& function : functions) {
    for (int after = 0;; ++after) {
      emulator::reset({.sm_counts = {2}});
      const ww::Handle owner = create(catalog), handle = create(catalog);
      const Product product(owner, f32_product(1, 2, 300));
      const ww::Buffer<char> memory(owner, 4096);
      const auto work = [&] {
        handle.gemm(product.desc, product.args);
        handle.gemm(mapped_product(),
                    ww_gemm_args_of(memory.data(), memory.data(), memory.data() + 2048));
      };
      const std::size_t allocations = emulator::statistics().allocations;
      emulated().context_set_current(nullptr);
      emulator::inject({.function = function, .after = after});
      const std::string failure = failure_of(work);
      if (failure == "no failure") break;
      ++failures;
      SCOPED_TRACE(function);
      EXPECT_THAT(failure, HasSubstr("WW_ERROR_DRIVER: could not "));
      EXPECT_EQ(failure_of(work), "no failure");
      EXPECT_TRUE(product.is_right());
      EXPECT_EQ(emulator::statistics().allocations, allocations + (function == "cuMemFreeAsync"));
    }
  }
  EXPECT_GE(failures, 25);
}

TEST_F(Driving, EachSetUpFaultHasItsOwnMessage) {
  const auto failure_with = [&](const Driver& driver) {
    return failure_of([&] { create(toy_catalog(), driver).plan(f32_product(4, 4, 4)); });
  };
  Driver no_gpu = emulated(), old = emulated(), turing = emulated();
  no_gpu.init = [](unsigned) { return CUDA_ERROR_NO_DEVICE; };
  old.driver_get_version = [](int* version) {
    *version = 11080;
    return CUDA_SUCCESS;
  };
  turing.device_get_attribute = [](int* value, CUdevice_attribute which, CUdevice) {
    *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 7 : 5;
    return CUDA_SUCCESS;
  };
  EXPECT_THAT(failure_with(no_gpu),
              HasSubstr("NO_DEVICE: the NVIDIA driver is installed, but finds no GPU"));
  EXPECT_THAT(failure_with(old),
              HasSubstr("OLD_DRIVER: the NVIDIA driver is too old: it supports CUDA 11.8"));
  EXPECT_THAT(failure_with(turing),
              HasSubstr("compute capability 7.5, and the kernels were built for sm_90a"));
  emulator::inject({.function = "cuMemAllocFromPoolAsync", .result = CUDA_ERROR_OUT_OF_MEMORY});
  const Product product(create(), f32_product(3, 5, 200));
  EXPECT_THAT(failure_of([&] { create().gemm(product.desc, product.args); }),
              HasSubstr("OUT_OF_MEMORY: could not allocate a workspace of"));
  EXPECT_THAT(failure_of([] { open_driver("cpu"); }), HasSubstr("must be 'gpu' or 'emulator'"));
}

}  // namespace
}  // namespace warpwright::runtime
