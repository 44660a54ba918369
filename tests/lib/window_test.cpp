// Convolution and pooling, as far as they need no kernels: descriptors, names and recording.
#include <gmock/gmock.h>

#include "lib/operations/product.hpp"
#include "lib/tuning/recorder.hpp"
#include "support/files.hpp"
#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Windows, TheOutputFollowsFromPaddingStrideAndDilation) {
  ww_conv_desc conv = ww_conv_desc_of(WW_TYPE_F16, 2, 3, 64, 224, 20, 11, 3);
  conv.pad_h = 2, conv.stride_h = 4, conv.dilation_w = 5;
  EXPECT_THAT(ww::output_extents(conv), ElementsAre(64, 1, 55, 10));
  ww_pool_desc pool = ww_pool_desc_of(WW_TYPE_F32, WW_POOL_L2, 2, 12, 55, 9, 3, 2);
  pool.j = 4, pool.stride_h = 2;
  EXPECT_THAT(ww::output_extents(pool), ElementsAre(3, 1, 27, 4));
}

TEST(Windows, SamePaddingKeepsTheExtentOverTheStride) {
  ww_conv_desc conv = ww_conv_desc_of(WW_TYPE_F16, 1, 1, 1, 8, 7, 3, 4);
  conv.stride_h = 2, conv.padding = WW_PADDING_SAME;
  const std::string layer = "conv n=1 c=1 k=1 h=8 w=7 r=3 s=4 ", kind = " pass=forward type=f16";
  EXPECT_THAT(ww::output_extents(conv), ElementsAre(1, 1, 4, 7));
  EXPECT_EQ(to_text(make_problem(conv)),
            layer + "pad_w=1 stride_h=2 extra_pad_h=1 extra_pad_w=1" + kind);
  // At that stride no window would reach a zero after the input, so one may as well be there.
  conv.padding = WW_PADDING_SAME_LOWER;
  EXPECT_EQ(to_text(make_problem(conv)),
            layer + "pad_h=1 pad_w=2 stride_h=2 extra_pad_w=-1" + kind);
  conv.pad_w = 1;
  EXPECT_THAT([&] { make_problem(conv); }, ThrowsMessage<StatusError>(HasSubstr("pad_w is 1")));
}

TEST(Windows, BadDescriptorsAreRefusedWithTheNumbers) {
  const std::string conv = "conv type=f16 n=1 c=6 k=4 h=5 w=5 ",
                    pool = "pool type=f16 n=1 c=6 w=5 ";
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {conv + "r=8 pad_h=1",
            "the output is empty: r = 8 spans 8 elements, but h = 5 with pad_h = 1 has only 7"},
           {conv + "s=3 dilation_w=3", "s = 3 with dilation_w = 3 spans 7 elements"},
           {conv + "groups=3", "groups is 3, but it must divide both c = 6 and k = 4"},
           {conv + "n=0", "n is 0, but it must be from 1"},
           {conv + "d=0", "d is 0"},
           {conv + "w=2147483648", "w is 2147483648"},
           {conv + "s=3 extra_pad_w=-3", "pad_w = 0 and extra_pad_w = -3 has only 2"},
           {conv + "extra_pad_w=2147483647", "padded to more than 2^31 - 1"},
           {conv + "pad_w=-1", "pad_w is -1"},
           {conv + "pad_w=2000000000", "padded to more than 2^31 - 1"},
           {conv + "stride_h=-2", "stride_h is -2"},
           {conv + "n=2000000000 h=2000000000 w=2000000000", "more than 2^48 elements"},
           {conv + "type=6", "type is 6"},
           {conv + "type_result=bf16", "type_result is 3"},
           {conv + "type_compute=tf32", "for f32 tensors"},
           {conv + "layout=3", "layout is 3"},
           {conv + "pass=filter_gradient has_bias=1", "neither a bias nor an activation"},
           {conv + "align_result=1", "align_result is 1"},
           {conv + "p=3", "is not part of a problem"},
           {pool + "j=7", "the output is empty: j = 7 spans 7 elements, but c = 6"},
           {pool + "s=2 pad_w=2", "pad_w is 2, but it must be less than s = 2"},
           {pool + "s=0", "s is 0"},
           {pool + "mode=4", "mode is 4"},
           {pool + "pass=filter_gradient", "must be one of forward, input_gradient"}}) {
    const std::string& given = text;
    EXPECT_THAT([&] { parse_problem(given); }, ThrowsMessage<StatusError>(HasSubstr(message)));
  }
  const ww_conv_desc empty = ww_conv_desc_of(WW_TYPE_F32, 1, 1, 1, 2, 2, 3, 3);
  std::array<std::int64_t, 4> extents{};
  EXPECT_EQ(ww_conv_output_extents(&empty, extents.data()), WW_ERROR_INVALID_ARGUMENT);
}

TEST(Windows, EachProblemHasOneName) {
  for (const char* text :
       {"conv n=8 c=3 k=64 h=9 w=9 r=3 s=3 pad_w=1 stride_h=2 groups=1 pass=forward type=f16",
        "conv n=8 c=3 k=64 h=9 w=9 r=3 s=3 pad_w=1 stride_h=2 dilation_d=7 align_bias=4 "
        "type=f16"}) {
    EXPECT_EQ(to_text(parse_problem(text)),
              "conv n=8 c=3 k=64 h=9 w=9 r=3 s=3 pad_w=1 stride_h=2 pass=forward type=f16");
  }
  EXPECT_EQ(to_text(parse_problem("pool n=1 c=2 w=9 s=3 stride_w=3 type=f32")),
            "pool n=1 c=2 w=9 s=3 pass=forward mode=max type=f32");
}

TEST(Windows, OnlyPointwiseAndCoveringFiltersArePlainProducts) {
  const auto product_of = [](const std::string& fields) {
    const auto product =
        as_plain_product(parse_problem("conv n=2 c=4 k=6 h=3 w=5 type=f16 " + fields));
    return product ? to_text(product->problem) : "";
  };
  EXPECT_EQ(product_of(""), "gemm m=30 n=6 k=4 transpose_b=1 type_a=f16");
  EXPECT_EQ(product_of("r=3 s=5 pass=input_gradient"), "gemm m=2 n=60 k=6 type_a=f16");
  for (const char* fields :
       {"r=2", "stride_w=2", "pad_h=1", "stride_h=2 extra_pad_h=2", "groups=2",
        "r=2 s=3 dilation_h=2 dilation_w=2", "r=3 s=5 pass=input_gradient has_bias=1"}) {
    EXPECT_EQ(product_of(fields), "") << fields;
  }
}

TEST(Windows, EachOperationIsRecordedInItsOwnFile) {
  const TemporaryFolder folder;
  for (const char* text : {"gemm m=1 n=2 k=3 type_a=f16", "conv n=4 c=5 k=6 type=f16",
                           "pool n=7 c=8 type=f32", "conv n=4 c=5 k=6 type=f16"}) {
    Recorder(folder / "shapes.csv").record(parse_problem(text));
  }
  EXPECT_THAT(read_text(folder / "shapes.csv"), HasSubstr("\nnn,f16,1,2,3,"));
  EXPECT_THAT(read_text(folder / "shapes.pool.csv"), HasSubstr("\n7,8,"));
  const std::string convolutions = read_text(folder / "shapes.conv.csv");
  EXPECT_THAT(convolutions, HasSubstr("\n4,5,6,"));
  EXPECT_EQ(std::ranges::count(convolutions, '\n'), 2);
}

}  // namespace
}  // namespace warpwright::runtime
