// The programs of programs/language.cu, against the same computation on the host.
#include <cmath>
#include <numeric>

#include "emulator/core/kernel.hpp"
#include "emulator/instructions/number.hpp"
#include "support/files.hpp"
#include "tests/emulator/fixture.hpp"

namespace warpwright::emulator {
namespace {

constexpr int threads = 128;
const Launch two_blocks{.grid = {2, 1, 1}, .block = {64, 1, 1}}, one_warp{.block = {32, 1, 1}};

std::vector<uint16_t> halves(const std::vector<double>& values) {
  std::vector<uint16_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), [](double value) { return encode(value, f16); });
  return bits;
}

TEST_F(Program, CallsThroughPointers) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("language.call_through_pointers", two_blocks, {out});
  expect<int>(out, threads,
              [](int i) { return i * (i % 2 == 0 ? 3 : i) + (i % 64 % 3 == 0 ? 0 : 3); });
}

TEST_F(OnEveryChip, RecursionGoesAsDeepAsTheStacksLimit) {
  GlobalMemory memory(0);
  Module module(sass::read_cubin(read_bytes(program_folder() + "/control.cubin"), "control"),
                tested_chip(), memory);
  const auto recurse = [&] {
    return emulator::run(module.kernel("recurse_deeply"), {}, memory, {});
  };
  EXPECT_REPORT(recurse(), "local address .* out of bounds");
  memory.stack_limit = 16 << 10;
  EXPECT_EQ(report_of(recurse), "");
}

TEST_F(Program, GenericPointersToParametersAndConstants) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("language.point_at_constants", two_blocks, {out, std::array{0, -1, -2, -3, -4, -5, -6, -7}});
  expect<int>(out, threads, [](int i) { return i % 2 == 0 ? -(i % 8) : i % 8 * 2 + 1; });
}

TEST_F(Program, SpecialRegistersDescribeTheLaunch) {
  const CUdeviceptr out = session.allocate(20);
  run("language.describe_launch",
      {.grid = {2, 3, 1}, .block = {4, 1, 5}, .dynamic_shared_bytes = 512}, {out});
  const std::array expected{512, 512, tested_chip().threads_per_sm / 32, 132, 514};
  expect<int>(out, expected.size(), [&](int i) { return expected.at(i); });
}

TEST_F(Program, SpecialRegistersDescribeTheCluster) {
  const CUdeviceptr out = session.allocate(20 * 24);
  const Launch launch{.grid = {4, 6, 1}, .cluster = {2, 3, 1}};
  if (!tested_chip().has(sass::Feature::clusters)) {
    EXPECT_REPORT(run("language.describe_cluster", launch, {out}), "has no clusters");
    return;
  }
  run("language.describe_cluster", launch, {out});
  expect<int>(out, 5 * 24, [](int i) {
    const int x = i / 5 % 4, y = i / 20;
    return std::array{132, 122, x / 2 + y / 3 * 10, x % 2 + y % 3 * 10, 16}[i % 5];
  });
}

TEST_F(Program, TheBlocksOfACooperativeLaunchMeet) {
  const auto x = random<int>(threads, -999, 999);
  const CUdeviceptr out = session.upload(x);
  Launch launch = two_blocks;
  launch.cooperative = true;
  run("language.swap_between_blocks", launch, {out});
  expect<int>(out, threads, [&](int i) { return x[i ^ 64]; });
}

TEST_F(Program, TilesOfSeveralWarps) {
  const auto x = random<int>(threads, -999, 999);
  const CUdeviceptr out = session.upload(x);
  run("language.sum_in_wide_tiles", {.block = {threads, 1, 1}}, {out});
  expect<int>(out, threads, [&](int i) {
    const auto first = x.begin() + i / 64 * 64;
    return std::accumulate(first, first + 64, 0);
  });
}

TEST_F(Program, ABarrierObjectOrdersStoresAndCopies) {
  const auto x = random<int>(threads, -999, 999);
  const CUdeviceptr out = session.allocate(4 * threads);
  run("language.reverse_behind_barrier", two_blocks, {out, session.upload(x), true});
  expect<int>(out, threads, [&](int i) { return x[i ^ 63] + 2; });
}

TEST_F(OnEveryChip, ArrivingAtABarrierObjectOrdersNothingWithoutTheWait) {
  const CUdeviceptr in = session.upload(std::vector<int>(threads));
  EXPECT_REPORT(run("language.reverse_behind_barrier", two_blocks, {in, in, false}),
                "race|uninitialized");
}

TEST_F(Program, APipelineWithinOneWarp) {
  constexpr int rounds = 5;
  const auto x = random<int>(16 * rounds, -999, 999);
  const CUdeviceptr out = session.allocate(4 * x.size());
  run("language.pass_through_pipeline", one_warp, {out, session.upload(x), rounds});
  expect<int>(out, x.size(), [&](int i) { return x[i ^ 15]; });
}

TEST_F(Program, DoubleFunctionsOfEveryMagnitude) {
  auto x = random<double>(threads, 1, 99999, 1000);
  for (int i = 0; i < threads; ++i) x[i] = std::ldexp(i % 2 == 0 ? x[i] : -x[i], 12 * i - 1060);
  const CUdeviceptr out = session.allocate(8 * threads);
  run("language.double_functions", two_blocks, {out, session.upload(x)});
  const auto sum = [&](int i) {
    const double size = std::abs(x[i]);
    return std::sin(x[i]) + std::log(size) + std::pow(size, 0.01) + std::atan2(x[i], 3) +
           std::erf(x[i]) + std::exp(-size);
  };
  expect<double>(out, threads, sum, 1e-12);
}

TEST_F(Program, WarpMatrixFunctions) {
  const auto a = random<double>(256, -99, 99), b = random<double>(256, -99, 99);
  const auto product = [&](int side, int depth) {
    return [&, side, depth](int i) {
      double sum = 0;
      for (int k = 0; k < depth; ++k) sum += a[i / side * depth + k] * b[k * side + i % side];
      return sum;
    };
  };
  const CUdeviceptr d = session.allocate(1024);
  run("language.wmma_f16", one_warp, {d, session.upload(halves(a)), session.upload(halves(b))});
  expect<float>(d, 256, product(16, 16));
  run("language.wmma_i8", one_warp,
      {d, session.upload(std::vector<int8_t>(a.begin(), a.end())),
       session.upload(std::vector<int8_t>(b.begin(), b.end()))});
  expect<int>(d, 256, product(16, 16));
  run("language.wmma_f64", one_warp, {d, session.upload(a), session.upload(b)});
  expect<double>(d, 64, product(8, 4));
}

// Row 0 adds four products of 2^-25 to 1, which only 25 bits keep. Row 1 adds 2^-24 in each half
// of k, and a chip that truncates after the first half loses both.
TEST_F(Program, TensorCoresRoundAsTheChipDoes) {
  std::vector<double> a(256), b(256, 0x1p-12);
  a[0] = a[16] = 0x1p12;
  a[1] = a[2] = a[3] = a[4] = 0x1p-13;
  a[17] = a[31] = 0x1p-12;
  const CUdeviceptr d = session.allocate(1024);
  run("language.wmma_f16", one_warp, {d, session.upload(halves(a)), session.upload(halves(b))});
  expect<float>(d, 32, [](int) { return tested_chip().capability >= 90 ? 1 + 0x1p-23 : 1; });
}

}  // namespace
}  // namespace warpwright::emulator
