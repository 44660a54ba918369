// Number formats, and problems as text.
#include <gmock/gmock.h>

#include <cmath>

#include "harness/numbers.hpp"
#include "tests/rig/problems.hpp"

namespace warpwright::harness {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

uint32_t bits_of(int type, double value) {
  uint32_t bits = 0;
  encode(type, value, &bits);
  return bits;
}

TEST(Numbers, EveryNarrowCodeSurvivesARoundTrip) {
  for (const int type : {WW_TYPE_F16, WW_TYPE_BF16, WW_TYPE_E4M3, WW_TYPE_E5M2, WW_TYPE_I8}) {
    for (uint32_t bits = 0; bits < 1U << (8 * size_of(type)); ++bits) {
      const double value = decode(type, &bits);
      if (!std::isfinite(value)) continue;
      ASSERT_EQ(bits_of(type, value), bits) << runtime::type_names[type];
    }
  }
}

TEST(Numbers, KnownValues) {
  EXPECT_EQ(bits_of(WW_TYPE_F16, 1), 0x3c00);
  EXPECT_EQ(bits_of(WW_TYPE_F16, 0x1p-24), 1);
  EXPECT_EQ(bits_of(WW_TYPE_F16, 65520), 0x7c00);
  EXPECT_EQ(bits_of(WW_TYPE_F16, 1 + 0x1p-11), 0x3c00) << "a tie goes to the even code";
  EXPECT_EQ(bits_of(WW_TYPE_F16, 1 + 0x3p-11), 0x3c02);
  EXPECT_EQ(bits_of(WW_TYPE_BF16, -2), 0xc000);
  EXPECT_EQ(bits_of(WW_TYPE_F32, 0.1), 0x3dcccccd);
  EXPECT_EQ(bits_of(WW_TYPE_E4M3, 1000), 0x7e);
  EXPECT_EQ(bits_of(WW_TYPE_I8, -1000), 0x80);
  EXPECT_EQ(largest_of(WW_TYPE_E4M3), 448);
  EXPECT_EQ(largest_of(WW_TYPE_E5M2), 57344);
}

TEST(Numbers, PoisonIsNaNInEveryFloatingType) {
  const uint32_t bits = ~0U;
  for (const int type : {WW_TYPE_F32, WW_TYPE_F16, WW_TYPE_BF16, WW_TYPE_E4M3, WW_TYPE_E5M2}) {
    EXPECT_TRUE(std::isnan(decode(type, &bits)));
  }
}

TEST(Problem, DefaultsFollowTheShapeAndType) {
  const Problem problem = problem_from("dtype=e4m3,op=tt,m=3,n=5,k=7,batch=2,ldb=9");
  EXPECT_EQ(problem["type_d"], WW_TYPE_BF16);
  EXPECT_THAT((std::array{problem["lda"], problem["ldb"], problem["ldd"]}), ElementsAre(3, 9, 5));
  EXPECT_THAT((std::array{problem["stride_a"], problem["stride_b"], problem["stride_d"]}),
              ElementsAre(21, 45, 15));
  EXPECT_EQ(as_flags(problem), "--dtype e4m3 --op tt -m 3 -n 5 -k 7 --set batch=2,ldb=9");
}

TEST(Problem, WrongSettingsAreNamed) {
  for (const auto& [setting, message] :
       {std::pair{"lda=3", "lda is 3, but it must be at least the 4"},
        {"activation=tanh", "must be one of none, relu, gelu, silu"},
        {"alpha=nan", "alpha is 'nan', but must be a number"},
        {"batch=-1", "a whole number, 0 or more"},
        {"beta=1,c=absent", "as beta is not 0"},
        {"c=in_place,ldc=8", "d differs from it"},
        {"lda=999999999999999", "more than 2^48 elements"},
        {"colour=red", "a setting's name is 'colour'"}}) {
    const Settings settings = parse_settings("m=4,n=4,k=4,"s + setting);
    EXPECT_THAT([&] { make_problem(runtime::gemm_schema(), settings); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace warpwright::harness
