// A library that release 0.1 generated: it keeps working, and is never given what it did not know.
#include "generator/pack/library.hpp"
#include "lib/schema/growth.hpp"
#include "lib/tuning/recorder.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

class OldLibrary : public RuntimeTest {
 protected:
  const ww_catalog* old_ = open_catalog(WW_SOURCE_DIR "/tests/interface/stored/0.1/library");
  const ww_pool_desc pairs_ = ww_pool_desc_of(WW_TYPE_F32, WW_POOL_MAX, 1, 1, 1, 4, 1, 2);
};

TEST_F(OldLibrary, StillMultipliesAndPools) {
  const ww::Handle handle = create(old_);
  const Product product(handle, f32_product(5, 7, 9), 2, 1);
  handle.gemm(product.desc, product.args);
  EXPECT_TRUE(product.is_right());

  const ww::Buffer<float> input(handle, {1, 5, -2, -3}), result(handle, 2);
  handle.pool(pairs_, ww_pool_args_of(input.data(), nullptr, result.data()));
  EXPECT_THAT(result.to_host(), ElementsAre(5, -2));
  EXPECT_EQ(handle.plan(pairs_).candidate().choice, WW_CHOSEN_BY_TUNING);
  EXPECT_THAT(failure_of([&] {
                handle.pool(pairs_, ww_pool_args_of(input.data(), nullptr, input.data()));
              }),
              HasSubstr("result overlaps input"));
  EXPECT_THAT(notices_, testing::IsEmpty());
}

// Its tuning has Winograd's method under the plain key, and a direct sum under direct_only.
TEST_F(OldLibrary, TransformsOnlyWithinTheBoundAndKeepsBothWinners) {
  const ww::Handle handle = create(old_);
  const auto chosen = [&](std::int32_t bound, std::int32_t direct_only = 0) {
    ww_conv_desc desc = ww_conv_desc_of(WW_TYPE_F32, 1, 8, 8, 6, 6, 3, 3);
    desc.max_error_growth = bound;
    desc.direct_only = direct_only;
    const ww::Candidate candidate = handle.plan(desc).candidate();
    return candidate.choice == WW_CHOSEN_BY_TUNING ? candidate.family : "untuned";
  };
  EXPECT_EQ(chosen(0), "conv_portable");
  EXPECT_EQ(chosen(1000, 1), "conv_portable");
  EXPECT_EQ(chosen(2), "conv_winograd");
  EXPECT_EQ(chosen(1000), "conv_winograd");
  EXPECT_THAT(failure_of([&] {
                handle.plan(ww_conv_desc_of(WW_TYPE_F32, 1, 8, 8, 6, 6, 3, 3),
                            forcing("conv_winograd_f32_f2x3_data_128x64x16"));
              }),
              HasSubstr("more than max_error_growth allows"));
  EXPECT_EQ(to_text(parse_problem("conv n=1 c=1 k=1 type=f32 max_error_growth=9 direct_only=1")),
            "conv n=1 c=1 k=1 pass=forward type=f32");
}

// A later library's pooling has one more mode and one more field.
TEST_F(OldLibrary, IsRefusedANewerModeOrField) {
  Declaration later = operations_of_release_0_1().back();
  std::ranges::find(later.fields, "mode", &Field::name)->values.push_back({"min", 4});
  later.fields.push_back({.name = "dilation", .value = "1"});
  const std::string bytes = pack::encode({.name = "later", .operations = {later}});
  const ww_catalog newer{bytes.data(), bytes.size()};
  for (const auto& catalogs : {std::array{old_, &newer}, std::array{&newer, old_}}) {
    const ww::Handle handle(ww_options{sizeof(ww_options), catalogs.data(), 2});
    const auto reason = [&](ww_field field) {
      const ww_field fields[] = {{"n", 1}, {"c", 1}, {"type", WW_TYPE_F32}, field};
      const ww_device_info device = ww::known_device("h100");
      return handle.candidates(ww_problem{sizeof(ww_problem), "pool", fields, 4}, &device)[0]
          .reason;
    };
    EXPECT_EQ(reason({"mode", WW_POOL_L2}), "");
    EXPECT_EQ(reason({"dilation", 1}), "");
    EXPECT_THAT(reason({"mode", 4}), StartsWith("its library is older than mode = min"));
    EXPECT_THAT(reason({"dilation", 2}),
                StartsWith("its library is older than the field dilation"));
  }
}

TEST_F(OldLibrary, IsRefusedTheLaterFieldsOfDescriptors) {
  const ww::Handle handle = create(old_);
  const auto reason = [&](const auto& desc) { return handle.candidates(desc)[0].reason; };
  ww_gemm_desc gemm = f32_product(5, 7, 9);
  gemm.broadcast_c = WW_BROADCAST_PER_COLUMN;
  EXPECT_THAT(reason(gemm), HasSubstr("older than the field broadcast_c"));
  ww_conv_desc conv = ww_conv_desc_of(WW_TYPE_F32, 1, 8, 8, 6, 6, 3, 3);
  conv.extra_pad_w = 1;
  EXPECT_THAT(reason(conv), HasSubstr("older than the field extra_pad_w"));
  ww_pool_desc pool = pairs_;
  pool.dilation_w = 2;
  EXPECT_THAT(failure_of([&] { handle.plan(pool); }), HasSubstr("older than dilation_w"));
  pool.size = offsetof(ww_pool_desc, extra_pad_c);  // As a program of that release has it.
  EXPECT_EQ(handle.plan(pool).candidate().choice, WW_CHOSEN_BY_TUNING);
}

TEST(Growth, ANewModeOfAProductRulesOutTheVariantsOfRelease01) {
  Declaration later = gemm_schema();
  std::ranges::find(later.fields, "scale_mode_a", &Field::name)
      ->values.push_back({"per_future", 99});
  const Growth growth(operations_of_release_0_1()[0], later);
  const auto is_guarded = [&](std::int64_t mode) {
    Problem problem = parse_problem("gemm m=1 n=1 k=1 type_a=e4m3");
    problem.set("scale_mode_a", mode);
    return std::ranges::any_of(
        growth.guards, [&](const Rule& guard) { return evaluate(problem, guard.test) == 0; });
  };
  EXPECT_TRUE(is_guarded(99));
  EXPECT_FALSE(is_guarded(WW_SCALE_PER_ROW));
  EXPECT_TRUE(growth.names.contains("per_future"));
}

TEST_F(OldLibrary, ARecordingOfThatReleaseIsContinued) {
  const std::string header =
      "n,c,k,d,h,w,t,r,s,pad_d,pad_h,pad_w,stride_d,stride_h,stride_w,dilation_d,dilation_h,"
      "dilation_w,groups,"
      "pass,layout,type,direct_only\n";
  write_file(folder_ / "shapes.conv.csv", header);
  Recorder recorder(folder_ / "shapes.csv");
  recorder.record(parse_problem("conv n=4 c=5 k=6 type=f16"));
  EXPECT_THAT(failure_of([&] {
                recorder.record(parse_problem("conv n=4 c=5 k=6 type=f16 max_error_growth=9"));
              }),
              HasSubstr("has other columns"));
  EXPECT_EQ(read_text(folder_ / "shapes.conv.csv"),
            header + "4,5,6,1,1,1,1,1,1,0,0,0,1,1,1,1,1,1,1,forward,channels_last,f16,1\n");
}

}  // namespace
}  // namespace warpwright::runtime
