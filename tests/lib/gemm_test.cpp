// The C API from a caller's side: results, and what bad arguments are told.
#include <cmath>
#include <random>

#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using Gemm = RuntimeTest;

TEST_F(Gemm, EveryCandidateIsRightWithAWorkspaceOfGarbage) {
  const ww::Handle handle = create();
  ww_gemm_desc desc = f32_product(2, 37, 8);
  desc.ldd = 41;
  int legal = 0;
  for (const ww::Candidate& candidate : handle.candidates(desc)) {
    if (!candidate.legal) continue;
    const ww::Plan plan =
        handle.plan(desc, forcing(candidate.variant.c_str(), candidate.knobs.c_str()));
    EXPECT_EQ(plan.workspace_bytes(), candidate.workspace_bytes);
    EXPECT_EQ(plan.candidate().launches, candidate.launches);
    EXPECT_EQ(plan.candidate().choice, WW_CHOSEN_BY_CALLER);
    const ww::Buffer workspace(handle, std::vector<float>(plan.workspace_bytes() / 4, NAN));
    Product product(handle, desc, 2, -1);
    product.args.workspace = workspace.data();
    product.args.workspace_bytes = workspace.bytes();
    plan.run(product.args);
    EXPECT_TRUE(product.is_right()) << label(candidate);
    ++legal;
  }
  EXPECT_EQ(legal, 18);
}

TEST_F(Gemm, OneCallTakesAndReturnsItsOwnWorkspace) {
  const ww::Handle handle = create();
  const Product product(handle, f32_product(3, 5, 200));
  ASSERT_GT(handle.plan(product.desc).workspace_bytes(), 0);
  const std::size_t allocations = emulator::statistics().allocations;
  handle.gemm(product.desc, product.args);
  EXPECT_TRUE(product.is_right());
  EXPECT_EQ(emulator::statistics().allocations, allocations);
}

TEST_F(Gemm, OneCallKeepsWithinAGivenWorkspace) {
  const ww::Handle handle = create();
  const ww::Buffer<char> workspace(handle, 256);
  Product product(handle, f32_product(3, 5, 200));
  product.args.workspace = workspace.data();
  product.args.workspace_bytes = workspace.bytes();
  handle.gemm(product.desc, product.args);
  EXPECT_TRUE(product.is_right());
  EXPECT_EQ(emulator::statistics().launches, 1);
}

TEST_F(Gemm, OneCallLooksAtThePointersAlignment) {
  const ww::Handle handle = create();
  const ww::Buffer<float> a(handle, {9, 1, 2, 3, 4, 1, 1, 1, 1, 0, 0, 0, 1}),
      b(handle, {1, 1, 1, 2});
  const ww::Buffer<float> d(handle, 3);
  const ww_gemm_args args = ww_gemm_args_of(a.data() + 1, b.data(), d.data());
  handle.gemm(f32_product(3, 1, 4), args);
  EXPECT_THAT(d.to_host(), testing::ElementsAre(14, 5, 2));
  EXPECT_THAT(failure_of([&] { handle.plan(f32_product(3, 1, 4)).run(args); }),
              HasSubstr("must be a multiple of 16"));
}

TEST_F(Gemm, ScalarsMayBeOnTheDevice) {
  const ww::Handle handle = create();
  const ww::Buffer<float> scalars(handle, std::vector<float>{3, 2});
  Product product(handle, f32_product(4, 4, 4), 3, 2);
  product.args.alpha = product.args.beta = 0;
  product.args.alpha_pointer = scalars.data();
  product.args.beta_pointer = scalars.data() + 1;
  handle.gemm(product.desc, product.args);
  EXPECT_TRUE(product.is_right());
}

TEST_F(Gemm, WhatIsNotReadMayBeNull) {
  const ww::Handle handle = create();
  for (const auto& [k, alpha] : {std::pair{0, 1.F}, {5, 0.F}}) {
    Product product(handle, f32_product(4, 4, k), alpha, 2);
    product.args.a = product.args.b = nullptr;
    handle.gemm(product.desc, product.args);
    EXPECT_TRUE(product.is_right());
  }
}

TEST_F(Gemm, AnEmptyProductDoesNothing) {
  const ww::Handle handle = create();
  ww_gemm_desc no_batch = f32_product(4, 4, 4);
  no_batch.batch = 0;
  const ww_gemm_args nothing = ww_gemm_args_of(nullptr, nullptr, nullptr);
  for (const ww_gemm_desc& desc : {f32_product(0, 4, 4), f32_product(4, 0, 4), no_batch}) {
    handle.gemm(desc, nothing);
    handle.plan(desc).run(nothing);
    EXPECT_TRUE(handle.candidates(desc).empty());
  }
  EXPECT_EQ(emulator::statistics().launches, 0);
  no_batch.sum_batch = 1;
  EXPECT_EQ(to_text(make_problem(no_batch)), "gemm m=4 n=4 k=0 type_a=f32 sum_batch=1");
}

TEST_F(Gemm, AWrongDescriptorIsToldTheFieldTheValueAndTheRule) {
  using Desc = ww_gemm_desc&;
  const std::pair<void (*)(Desc), const char*> cases[] = {
      {[](Desc d) { d.size = 0; }, "desc->size is 0"},
      {[](Desc d) { d.k = -1; }, "k is -1, but it must be from 0"},
      {[](Desc d) { d.lda = 7; }, "lda is 7, but it must be at least the 8 elements"},
      {[](Desc d) { d.ldd = -6; }, "ldd is -6"},
      {[](Desc d) { d.ldb = INT64_MAX; }, "would span more than 2^48"},
      {[](Desc d) { d.batch = 2; }, "stride_d is 0"},
      {[](Desc d) { d.batch = 2, d.stride_d = 1; }, "would overlap"},
      {[](Desc d) { d.batch = 3, d.stride_d = d.n, d.ldd = 3 * d.n - 1; }, "would overlap"},
      {[](Desc d) { d.type_a = 0; }, "type_a is 0"},
      {[](Desc d) { d.type_d = WW_TYPE_TF32; }, "values of type_compute"},
      {[](Desc d) { d.type_compute = WW_TYPE_F16; }, "type_compute is 2"},
      {[](Desc d) { d.activation = 9; }, "activation is 9"},
      {[](Desc d) { d.align_b = 2; }, "align_b is 2"},
      {[](Desc d) { d.align_b = 12; }, "power of two"}};
  const ww::Handle handle = create();
  for (const auto& [spoil, message] : cases) {
    ww_gemm_desc desc = f32_product(4, 6, 8);
    spoil(desc);
    EXPECT_THAT(failure_of([&] { handle.plan(desc); }),
                testing::AllOf(HasSubstr("INVALID_ARGUMENT"), HasSubstr(message)));
  }
}

TEST_F(Gemm, WrongArgumentsLaunchNothing) {
  using Args = ww_gemm_args&;
  const std::pair<void (*)(Args), const char*> cases[] = {
      {[](Args a) { a.b = nullptr; }, "b is null, but the plan needs it, since k > 0"},
      {[](Args a) { a.c = nullptr; }, "c is null, but beta"},
      {[](Args a) { a.c = a.d; }, "c is d, so they must be laid out alike"},
      {[](Args a) { a.d = static_cast<char*>(a.d) + 4; }, "multiple of 16"},
      {[](Args a) { a.workspace_bytes = 100; }, "workspace_bytes is 100, but the plan needs 512"},
      {[](Args a) { a.workspace = nullptr; }, "workspace is null"},
      {[](Args a) { a.workspace = static_cast<char*>(a.workspace) + 128; }, "multiple of 256"}};
  const ww::Handle handle = create();
  ww_gemm_desc desc = f32_product(4, 6, 8);
  desc.ldc = 8;
  const Product product(handle, desc, 1, 1);
  const ww::Plan plan = handle.plan(desc, forcing("plain", "split=2"));
  const ww::Buffer<char> workspace(handle, 1024);
  for (const auto& [spoil, message] : cases) {
    ww_gemm_args args = product.args;
    args.workspace = workspace.data();
    args.workspace_bytes = 512;
    spoil(args);
    EXPECT_THAT(failure_of([&] { plan.run(args); }), HasSubstr(message));
  }
  EXPECT_EQ(emulator::statistics().launches, 0);
}

TEST_F(Gemm, NullPointersAreErrorsAndNotCrashes) {
  const ww::Handle handle = create();
  const ww_gemm_desc desc = f32_product(1, 1, 1);
  const ww_gemm_args args = ww_gemm_args_of(nullptr, nullptr, nullptr);
  ww_plan* plan = nullptr;
  ww_handle* made = nullptr;
  for (const ww_status status :
       {ww_create_from(nullptr, &made), ww_create_from(&options_, &made),
        ww_create_from(&options_, nullptr), ww_gemm(nullptr, &desc, &args, nullptr),
        ww_gemm(handle.get(), nullptr, &args, nullptr),
        ww_gemm(handle.get(), &desc, nullptr, nullptr),
        ww_gemm(handle.get(), &desc, &args, nullptr),
        ww_gemm_plan(handle.get(), &desc, nullptr, nullptr), ww_gemm_run(plan, &args, nullptr),
        ww_gemm_candidates(handle.get(), &desc, nullptr, nullptr, nullptr, nullptr),
        ww_load_tuning(handle.get(), nullptr), ww_current_device(handle.get(), nullptr),
        ww_known_device(nullptr, nullptr), ww_allocate(handle.get(), 1, nullptr),
        ww_copy_to_host(handle.get(), nullptr, nullptr, 1), ww_set_stream(nullptr, nullptr)}) {
    EXPECT_EQ(status, WW_ERROR_INVALID_ARGUMENT);
  }
  ww_plan_destroy(nullptr);
  ww_destroy(nullptr);
}

TEST_F(Gemm, ANewerCallersStructWorksUntilItUsesANewField) {
  struct {
    ww_gemm_desc desc = f32_product(4, 4, 4);
    std::int64_t added = 0;
  } newer;
  newer.desc.size = sizeof newer;
  const ww::Handle handle = create();
  EXPECT_EQ(handle.plan(newer.desc).candidate().variant, "aligned");
  newer.added = 1;
  EXPECT_THAT(failure_of([&] { handle.plan(newer.desc); }), HasSubstr("sets a field that"));
}

TEST_F(Gemm, CublasOrderIsColumnMajor) {
  const ww::Handle handle = create();
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int>(random() % (most + 1)); };
  for (int trial = 0; trial < 120; ++trial) {
    const int m = up_to(6), n = up_to(6), k = up_to(6), batch = up_to(3), ta = up_to(2),
              tb = up_to(2);
    const int lda = (ta ? k : m) + up_to(2), ldb = (tb ? n : k) + up_to(2), ldc = m + up_to(2);
    // A batch that runs downwards starts at the far end of its array.
    const int stride_a = 64 * (up_to(2) - 1), stride_b = 64 * (up_to(2) - 1),
              stride_c = 128 * up_to(1) - 64;
    const auto start = [](int stride, int item = 0) {
      return (stride < 0 ? 192 : 0) + item * stride;
    };
    const auto alpha = static_cast<float>(up_to(2)), beta = static_cast<float>(up_to(2));
    std::vector<float> a(256), b(256), c(256);
    for (auto* values : {&a, &b, &c}) std::ranges::generate(*values, [&] { return up_to(9); });
    const ww::Buffer on_a(handle, a), on_b(handle, b), on_c(handle, c);
    const int compute_type = trial % 2 == 0 ? 68 : 0;  // CUBLAS_COMPUTE_32F, or CUDA_R_32F.
    ww::check(ww_gemm_strided_batched_ex(
        handle.get(), ta, tb, m, n, k, &alpha, on_a.data() + start(stride_a), 0, lda, stride_a,
        on_b.data() + start(stride_b), 0, ldb, stride_b, &beta, on_c.data() + start(stride_c), 0,
        ldc, stride_c, batch, compute_type, -1));
    for (int index = 0; index < batch * m * n; ++index) {
      const int item = index / (m * n), i = index % m, j = index / m % n;
      float& result = c[start(stride_c, item) + i + j * ldc];
      result *= beta;
      for (int t = 0; t < k; ++t) {
        result += alpha * a[start(stride_a, item) + (ta ? t + i * lda : i + t * lda)] *
                  b[start(stride_b, item) + (tb ? j + t * ldb : t + j * ldb)];
      }
    }
    ASSERT_EQ(on_c.to_host(), c) << "trial " << trial;
  }
}

// The toy library has no tf32, so only an f32 product runs.
TEST_F(Gemm, CublasOrderObeysTheTf32Override) {
  const ww::Handle handle = create();
  const ww::Buffer<float> values(handle, std::vector<float>{2, 3});
  const float one = 1;
  const auto with_fast_tf32 = [&] {
    return ww_gemm_ex(handle.get(), 0, 0, 1, 1, 1, &one, values.data(), 0, 1, values.data(), 0, 1,
                      &one, values.data() + 1, 0, 1, 77, 0);
  };
  setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
  EXPECT_EQ(with_fast_tf32(), WW_SUCCESS);
  unsetenv("NVIDIA_TF32_OVERRIDE");
  EXPECT_EQ(with_fast_tf32(), WW_ERROR_UNSUPPORTED);
}

TEST_F(Gemm, CublasOrderHasPointerModesAndItsOwnNames) {
  const ww::Handle handle = create();
  const ww::Buffer<float> values(handle, {2, 3, 5, 7, 11});
  float* const v = values.data();
  ww::check(ww_set_pointer_mode(handle.get(), 1));
  ww::check(ww_sgemm(handle.get(), 0, 0, 1, 1, 1, v, v + 1, 1, v + 2, 1, v + 3, v + 4, 1));
  EXPECT_EQ(values.to_host()[4], 2 * 3 * 5 + 7 * 11);
  EXPECT_EQ(ww_sgemm(handle.get(), 0, 0, 3, 1, 1, v, v, 2, v, 1, v, v, 3),
            WW_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(ww_last_error(),
              HasSubstr("lda is 2, but it must be at least the 3 elements of a stored column"));
  const int f64 = 1;
  EXPECT_EQ(ww_gemm_ex(handle.get(), 0, 0, 1, 1, 1, v, v, f64, 1, v, 0, 1, v, v, 0, 1, 68, 0),
            WW_ERROR_UNSUPPORTED);
  EXPECT_THAT(ww_last_error(), HasSubstr("a_type is 1"));
}

TEST_F(Gemm, CublasOrderNamesItsOwnSizesAtEveryLimit) {
  const ww::Handle handle = create();
  const ww::Buffer<float> values(handle, 1);
  struct Sizes {
    std::int64_t m = 2, n = 3, lda = 2, ldb = 4, ldc = 2, stride_a = 8, stride_c = 6;
  };
  const auto refusal = [&](const Sizes& s) {
    const float one = 1;
    float* const v = values.data();
    EXPECT_EQ(
        ww_gemm_strided_batched_ex(handle.get(), 0, 0, s.m, s.n, 4, &one, v, 0, s.lda, s.stride_a,
                                   v, 0, s.ldb, 12, &one, v, 0, s.ldc, s.stride_c, 2, 68, 0),
        WW_ERROR_INVALID_ARGUMENT);
    return std::string(ww_last_error());
  };
  using testing::StartsWith;
  constexpr std::int64_t most = std::int64_t{1} << 48;
  EXPECT_THAT(refusal({.m = most + 1}), StartsWith("m is"));
  EXPECT_THAT(refusal({.n = most + 1}), StartsWith("n is"));
  EXPECT_THAT(refusal({.lda = most}), StartsWith("lda is"));
  EXPECT_THAT(refusal({.ldb = most}), StartsWith("ldb is"));
  EXPECT_THAT(refusal({.ldc = most}), StartsWith("ldc is"));
  EXPECT_THAT(refusal({.lda = 0}), StartsWith("lda is 0"));
  EXPECT_THAT(refusal({.ldc = 0}), StartsWith("ldc is 0"));
  EXPECT_THAT(refusal({.stride_c = 0}), StartsWith("stride_c is 0"));
  EXPECT_THAT(refusal({.stride_c = INT64_MIN}), StartsWith("stride_c is -9"));
  EXPECT_THAT(refusal({.stride_a = most + 1}), StartsWith("stride_a is"));
  EXPECT_THAT(refusal({.stride_c = 5}), StartsWith("stride_c is 5, but the results of a batch"));
}

}  // namespace
}  // namespace warpwright::runtime
