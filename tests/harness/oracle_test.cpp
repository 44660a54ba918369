// The oracles agree, and a trial catches each kind of fault. These run on the emulator.
#include <gmock/gmock.h>

#include <cmath>

#include "harness/oracle/products.hpp"
#include "harness/verify/trial.hpp"
#include "tests/rig/problems.hpp"

namespace warpwright::harness {
namespace {

using testing::HasSubstr;

std::vector<Expectation> expectations_of(const Device& device, const Trial& trial) {
  return device.download<Expectation>(trial.expectations(), trial.result().elements());
}

// For what the inputs hold now.
std::vector<Expectation> expect_anew(const Device& device, Oracle& oracle, const Trial& trial) {
  return device.download<Expectation>(*oracle.expect(trial.problem(), trial.tensors())[0],
                                      trial.result().elements());
}

void store(const Device& device, const Tensor& matrix, int64_t offset, double value) {
  uint32_t bits = 0;
  encode(matrix.type, value, &bits);
  device.upload(matrix.address + offset * size_of(matrix.type), &bits, size_of(matrix.type));
}

using Fault = std::function<void(const Arguments&)>;

// Writes the right result, and then commits the fault.
Contender faulty(const Device& device, const Trial& trial, const Fault& fault = {}) {
  return {{}, 100, [&, fault](const Arguments& args, CUstream /*stream*/) {
            const Tensor& d = trial.result();
            const std::vector<Expectation> expected = expectations_of(device, trial);
            for (int64_t index = 0; index < d.elements(); ++index) {
              store(device, d, d.offset_of(index), expected[index].value);
            }
            if (fault) fault(args);
          }};
}

TEST(HostOracle, WorksOutAnExampleDoneByHand) {
  Device device("emulator");
  Oracle oracle(device, true);
  const Trial trial(
      device, oracle,
      problem_from("op=tn,m=2,n=2,k=2,alpha=2,beta=-1,bias_axis=per_row,activation=relu"));
  for (int index = 0; index < 4; ++index) {
    store(device, trial["a"], index, index + 1);  // op(A) is [1 3; 2 4].
    store(device, trial["b"], index, index + 5);  // B is [5 6; 7 8].
    store(device, trial["c"], index, 30 * index);
    store(device, trial["bias"], index % 2, index % 2 == 0 ? 1 : -1);
  }
  std::vector<double> values;
  for (const Expectation& each : expect_anew(device, oracle, trial)) values.push_back(each.value);
  EXPECT_THAT(values, testing::ElementsAre(52 + 1, 60 - 30 + 1, 76 - 60 - 1, 0));
}

TEST(HostOracle, WorksOutAConvolutionDoneByHand) {
  Device device("emulator");
  Oracle oracle(device, true);
  // Each pass reads two of the input [1 2 3 4], the filter [1 2] and the output's gradient [1 2 3].
  // The windows are [0 1], [2 3] and [4 0].
  for (const auto& [pass, expected] :
       std::vector<std::pair<std::string, std::vector<double>>>{{"forward", {2, 8, 4}},
                                                                {"input_gradient", {2, 2, 4, 3}},
                                                                {"filter_gradient", {16, 7}}}) {
    const Trial trial(
        device, oracle,
        problem_from("operation=conv,n=1,c=1,k=1,w=4,s=2,pad=1,stride=2,pass=" + pass));
    for (const Tensor& tensor :
         {trial.tensors()[Roles(trial.problem()).a], trial.tensors()[Roles(trial.problem()).b]}) {
      for (int index = 0; index < tensor.elements(); ++index)
        store(device, tensor, index, index + 1);
    }
    std::vector<double> values;
    for (const Expectation& each : expect_anew(device, oracle, trial)) values.push_back(each.value);
    EXPECT_EQ(values, expected) << pass;
  }
}

// The input is [1 2 3 4], the filter [Inf 2] and the output's gradient [1 2 3], as above.
TEST(HostOracle, AnInfiniteFilterMayGiveNaNOnlyWhereItMeetsPadding) {
  Device device("emulator");
  Oracle oracle(device, true);
  for (const auto& [settings, values, latitudes] :
       std::vector<std::tuple<std::string, std::vector<double>, std::vector<bool>>>{
           {"pad=1,stride=2", {2, infinity, infinity}, {true, false, false}},
           {"pad=1,stride=2,pass=bprop", {2, infinity, 4, infinity}, {false, false, false, false}},
           {"pass=bprop", {infinity, infinity, infinity, 6}, {false, false, false, true}}}) {
    const Trial trial(device, oracle,
                      problem_from("operation=conv,planted=inf,n=1,c=1,k=1,w=4,s=2," + settings));
    for (const Tensor& tensor :
         {trial.tensors()[Roles(trial.problem()).a], trial.tensors()[Roles(trial.problem()).b]}) {
      for (int index = 0; index < tensor.elements(); ++index)
        store(device, tensor, index, index + 1);
    }
    store(device, trial.tensors()[Roles(trial.problem()).b], 0, infinity);
    const std::vector<Expectation> expected = expect_anew(device, oracle, trial);
    for (size_t index = 0; index < values.size(); ++index) {
      EXPECT_EQ(expected[index].value, values[index]) << settings;
      EXPECT_EQ(expected[index].may_be_nan, latitudes[index]) << settings;
    }
  }
}

TEST(Judging, NoTolerancePassesNaNInfinityOrAnUnwrittenElement) {
  for (const double tolerance : {0.0, 1e30, infinity, not_a_number}) {
    for (const int type : {WW_TYPE_F32, WW_TYPE_F16, WW_TYPE_E5M2}) {
      EXPECT_FALSE(is_right(type, to_bits(type, not_a_number), {1, tolerance}));
      EXPECT_FALSE(is_right(type, to_bits(type, infinity), {1, tolerance}));
      EXPECT_FALSE(is_right(type, poison_bits(size_of(type)), {not_a_number, tolerance}));
      EXPECT_EQ(is_right(type, to_bits(type, 1), {1, tolerance}), std::isfinite(tolerance));
    }
    for (const int type : {WW_TYPE_I8, WW_TYPE_U8, WW_TYPE_I64}) {
      const Expectation expected = {1, tolerance};
      EXPECT_FALSE(is_right(type, unwritten_bits(type, expected), expected));
    }
  }
}

TEST(Judging, WhatIsNotFiniteMustBeOfTheRightKind) {
  const std::array kinds = {infinity, -infinity, not_a_number, 1.0};
  for (size_t pair = 0; pair < 16; ++pair) {
    EXPECT_EQ(is_right(WW_TYPE_F16, to_bits(WW_TYPE_F16, kinds[pair / 4]), {kinds[pair % 4], 1}),
              pair / 4 == pair % 4);
  }
  EXPECT_TRUE(is_right(WW_TYPE_F16, to_bits(WW_TYPE_F16, infinity), {1e6, 500}));
  EXPECT_FALSE(is_right(WW_TYPE_F16, to_bits(WW_TYPE_F16, -infinity), {1e6, 500}));
}

class BothOracles : public testing::TestWithParam<const char*> {};

TEST_P(BothOracles, AgreeOnDataValuesBoundsAndVerdicts) {
  Device device("emulator");
  Oracle on_host(device, true), on_device(device, false);
  const Problem problem = problem_from(GetParam());
  const Trial trial(device, on_device, problem);

  const std::vector<double> a = download_values(device, trial.tensors()[Roles(trial.problem()).a]);
  const Trial host_trial(device, on_host, problem);
  const std::vector<double> host_a =
      download_values(device, host_trial.tensors()[Roles(host_trial.problem()).a]);
  for (size_t index = 0; index < a.size() && problem.scalar("alpha") != 0; ++index) {
    const double step = std::max(2 * rounding_of(problem.type()).relative, 1e-3);
    if (!std::isfinite(a[index])) continue;
    ASSERT_NEAR(a[index], host_a[index], step * std::abs(a[index]));
  }

  const std::vector<Expectation> from_device = expectations_of(device, trial);
  const std::vector<Expectation> from_host = expect_anew(device, on_host, trial);
  for (size_t index = 0; index < from_host.size(); ++index) {
    const auto [value, tolerance, may_be_nan, is_unknown] = from_host[index];
    ASSERT_EQ(from_device[index].may_be_nan, may_be_nan) << index;
    if (!std::isfinite(value)) {
      ASSERT_THAT(from_device[index].value, testing::NanSensitiveDoubleEq(value)) << index;
      continue;
    }
    ASSERT_NEAR(from_device[index].value, value, tolerance / 8) << index;
    ASSERT_NEAR(from_device[index].tolerance, tolerance, tolerance / 100) << index;
  }

  const Tensor& d = trial.result();
  const Tally tally = trial.check(faulty(device, trial, [&](auto&) { store(device, d, 1, 1e4); }));
  const Tally host_tally = on_host.judge(d, trial.expectations(), {d.address, 0}, {});
  EXPECT_EQ(tally.wrong, 1);
  EXPECT_EQ(tally.stray(), 0);
  EXPECT_EQ(host_tally.wrong, 1);
  EXPECT_EQ(tally.written_in_result, host_tally.written_in_result);
  if (problem.planted != planted_none) return;
  EXPECT_NEAR(tally.relative_error() / host_tally.relative_error(), 1, 1e-4);
}

INSTANTIATE_TEST_SUITE_P(
    Problems, BothOracles,
    testing::Values(
        "m=67,n=70,k=19,data=normal", "op=tt,m=5,n=3,k=40,lda=7,ldb=41,ldd=9,data=wide",
        "op=tn,m=5,n=9,k=3,batch=3,stride_b=0,beta=0.5,stride_c=0,ldc=11,data=positive",
        "op=nt,m=5,n=9,k=17,batch=3,sum_batch=1,alpha=-1.5,bias_axis=per_row,activation=silu",
        "dtype=f16,m=9,n=9,k=9,bias_axis=per_column,type_bias=f32,activation=gelu,align_a=2",
        "dtype=bf16,m=9,n=9,k=9,beta=2,activation=relu,c_after_activation=1,c=in_place",
        "dtype=e4m3,type_b=e5m2,m=9,n=7,k=9,scale_mode_a=per_row,scale_mode_b=per_tensor",
        "dtype=e5m2,type_d=e4m3,m=9,n=7,k=9,alpha=200,scale_mode_b=per_row,data=integers",
        "dtype=i8,m=9,n=9,k=33,beta=1", "dtype=tf32,m=9,n=9,k=9", "m=3,n=4,k=0,beta=1",
        "m=3,n=4,k=5,alpha=0,beta=1", "m=5,n=4,k=20,beta=1,data=tiny", "m=5,n=4,k=20,data=huge",
        "dtype=f16,m=9,n=9,k=40,activation=gelu,planted=inf",
        "operation=conv,n=1,c=2,k=3,h=5,w=5,r=3,s=3,pad=1,planted=inf",
        "operation=conv,pass=bprop,n=1,c=2,k=3,w=9,s=5,stride=2,planted=nan",
        "operation=conv,pass=update,n=2,c=2,k=3,w=3,s=3,pad=2,planted=inf",
        "operation=conv,n=2,c=4,k=6,groups=2,h=9,w=9,r=3,s=2,pad=2,dilation=2,has_bias=1,beta=1",
        "operation=conv,pass=bprop,layout=nchw,dtype=f16,n=2,c=3,k=2,d=3,w=8,t=2,s=2,stride=3,pad="
        "1",
        "operation=conv,pass=update,layout=chwn,n=3,c=2,k=3,h=4,w=5,r=2,s=3,stride=2,alpha=2"));

class Faults : public testing::TestWithParam<bool> {
 protected:
  // What a trial says about the fault.
  std::string diagnose(const std::string& settings,
                       const std::function<void(const Tensor&, const Arguments&)>& fault) {
    const Trial trial(device, oracle, problem_from(settings));
    EXPECT_TRUE(trial.check(faulty(device, trial)).passed());
    const Tally tally = trial.check(
        faulty(device, trial, [&](const Arguments& args) { fault(trial.result(), args); }));
    EXPECT_FALSE(tally.passed());
    return trial.diagnose(tally);
  }

  Device device{"emulator", Device::Allocation::pooled};
  Oracle oracle{device, !GetParam()};
};

TEST_P(Faults, NaNNeverPasses) {
  const std::string text = diagnose("dtype=f16,m=4,n=6,k=3", [&](const Tensor& d, auto&) {
    for (const int offset : {13, 14, 17}) store(device, d, offset, std::nan(""));
  });
  EXPECT_THAT(text, HasSubstr("3 of 24 elements are wrong\n3 are NaN"));
  EXPECT_THAT(text, HasSubstr("rows 2\ncolumns 1-2, 5\n"));
  EXPECT_THAT(text, HasSubstr("2 .##..#\n"));
}

TEST_P(Faults, AWriteInPaddingOrBeforeTheStartIsFound) {
  const std::string text = diagnose("m=4,n=6,k=3,ldd=8", [&](const Tensor& d, auto&) {
    for (const int offset : {-1, 15, 32}) store(device, d, offset, 0);
  });
  EXPECT_THAT(text, HasSubstr("3 elements were written in D's padding or guard bands"));
  EXPECT_THAT(text, HasSubstr("row 1, column 7"));
}

TEST_P(Faults, AWritePastTheWorkspaceIsFound) {
  const std::string text = diagnose("m=2,n=2,k=2", [&](auto&, const Arguments& args) {
    device.set_bytes(reinterpret_cast<CUdeviceptr>(args.workspace), 0, args.workspace_bytes + 2);
  });
  EXPECT_EQ(text, "2 bytes were written outside the workspace\n");
}

INSTANTIATE_TEST_SUITE_P(OnHostAndDevice, Faults, testing::Bool());

TEST(Trial, WhatMustNotBeReadIsNaN) {
  Device device("emulator");
  Oracle oracle(device, true);
  const Trial trial(device, oracle, problem_from("m=2,n=2,k=2,lda=3,c=separate"));
  const Tensor padded = {
      WW_TYPE_F32, 1, {{{3, 1}}}, trial.tensors()[Roles(trial.problem()).a].address};
  EXPECT_THAT(download_values(device, padded),
              testing::ElementsAre(testing::Not(testing::IsNan()), testing::_, testing::IsNan()));
  EXPECT_THAT(download_values(device, trial.tensors()[Roles(trial.problem()).c]),
              testing::Each(testing::IsNan()));
}

// The least term of bounded data is a quarter.
TEST(Bound, IsBelowAnyOneTermOfALongSum) {
  Device device("emulator");
  Oracle oracle(device, true);
  for (const char* settings :
       {"k=100000", "dtype=f32_split,k=100000", "dtype=tf32,k=8192", "dtype=f16,type_d=f32,k=8192",
        "dtype=e4m3,type_d=f32,k=256", "dtype=f16,type_d=f32,k=500000,data=integers"}) {
    const Trial trial(device, oracle, problem_from(std::string("m=2,n=2,") + settings));
    for (const Expectation& each : expectations_of(device, trial)) {
      EXPECT_LT(each.tolerance, 0.25) << settings;
    }
  }
}

TEST(Bound, HoldsForAPlainSumInF32) {
  Device device("emulator");
  Oracle oracle(device, true);
  for (const std::string& data : data_names()) {
    const Trial trial(device, oracle, problem_from("op=nt,m=16,n=16,k=4000,data=" + data));
    const std::vector<double> a =
        download_values(device, trial.tensors()[Roles(trial.problem()).a]);
    const std::vector<double> b = download_values(device, trial["b"]);
    const std::vector<Expectation> expected = expectations_of(device, trial);
    for (int index = 0; index < 256; ++index) {
      float sum = 0;
      for (int term = 0; term < 4000; ++term) {
        sum = std::fmaf(a[index / 16 * 4000 + term], b[term * 16 + index % 16], sum);
      }
      ASSERT_NEAR(sum, expected[index].value, expected[index].tolerance / 2) << data;
    }
  }
}

}  // namespace
}  // namespace warpwright::harness
