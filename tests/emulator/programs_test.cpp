// CUDA C++ programs, as nvcc compiles them, against the same computation on the host.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "tests/emulator/fixture.hpp"

namespace warpwright::emulator {
namespace {

constexpr int threads = 192;
const Launch three_blocks{.grid = {3, 1, 1}, .block = {64, 1, 1}};

TEST_F(Program, Axpy) {
  const auto x = random<float>(1000, -999, 999, 7), y = random<float>(1000, -999, 999, 7);
  const CUdeviceptr out = session.upload(y);
  run("arithmetic.axpy", three_blocks, {out, session.upload(x), 0.3F, 1000});
  expect<float>(out, 1000, [&](int i) { return std::fma(0.3F, x[i], y[i]); });
}

TEST_F(Program, DivideIntegers) {
  const auto a = random<int>(threads, -2'000'000'000, 2'000'000'000);
  auto b = random<int>(threads, 1, 70'000);
  for (int i = 0; i < threads; i += 2) b[i] = -b[i];
  const CUdeviceptr quotient = session.allocate(4 * threads), rest = session.allocate(4 * threads);
  run("arithmetic.divide_integers", three_blocks,
      {quotient, rest, session.upload(a), session.upload(b)});
  expect<int>(quotient, threads, [&](int i) { return a[i] / b[i]; });
  expect<int>(rest, threads, [&](int i) { return a[i] % b[i]; });
}

TEST_F(Program, DivideLongIntegers) {
  auto a = random<uint64_t>(threads, 1, INT64_MAX), b = random<uint64_t>(threads, 1, INT64_MAX);
  for (int i = 0; i < threads; ++i) {
    a[i] >>= i % 5 * 9;
    b[i] = b[i] >> i % 61 | 1;
  }
  const CUdeviceptr out = session.allocate(8 * threads);
  run("arithmetic.divide_long_integers", three_blocks, {out, session.upload(a), session.upload(b)});
  expect<uint64_t>(out, threads,
                   [&](int i) { return a[i] / b[i] + (__uint128_t{a[i]} * b[i] >> 64); });
}

TEST_F(Program, DivideFloatsOfEveryMagnitude) {
  auto a = random<float>(threads, -9999, 9999, 13), b = random<float>(threads, 1, 9999, 11);
  for (int i = 0; i < threads; ++i) a[i] = std::ldexp(a[i], i - 150);
  const CUdeviceptr quotient = session.allocate(4 * threads), root = session.allocate(4 * threads);
  run("arithmetic.divide_floats", three_blocks,
      {quotient, root, session.upload(a), session.upload(b)});
  expect<float>(quotient, threads, [&](int i) { return a[i] / b[i]; });
  expect<float>(root, threads, [&](int i) { return std::sqrt(std::abs(a[i])); });
}

TEST_F(Program, TranscendentalFunctions) {
  auto x = random<float>(threads, -3000, 2000, 1000);
  x[5] = -3e6F;  // Takes the sine's slow path.
  const CUdeviceptr out = session.allocate(4 * threads);
  run("arithmetic.transcendental", three_blocks, {out, session.upload(x)});
  const auto sum = [&](int i) {
    const double v = x[i];
    return std::exp(v) + std::log(std::abs(v) + 1) + std::tanh(v) + std::erf(v) + std::sin(v);
  };
  expect<float>(out, threads, sum, 4e-6);
}

TEST_F(Program, DoublePrecision) {
  const auto a = random<double>(threads, -99999, 99999, 17);
  const auto b = random<float>(threads, 1, 999, 3);
  const CUdeviceptr out = session.allocate(8 * threads);
  run("arithmetic.double_precision", three_blocks, {out, session.upload(a), session.upload(b)});
  expect<double>(out, threads, [&](int i) {
    return std::max(a[i] / b[i], std::sqrt(std::abs(a[i]))) + std::floor(a[i]) + i;
  });
}

TEST_F(Program, CountBits) {
  auto x = random<uint32_t>(threads, 0, UINT32_MAX);
  for (int i = 0; i < threads; ++i) x[i] >>= i % 32;
  const CUdeviceptr out = session.allocate(16 * threads);
  run("arithmetic.count_bits", three_blocks, {out, session.upload(x)});
  expect<uint32_t>(out, 4 * threads, [&](int i) {
    const uint32_t v = x[i / 4];
    uint32_t reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed |= (v >> bit & 1) << (31 - bit);
    return std::array<uint32_t, 4>{static_cast<uint32_t>(std::popcount(v)),
                                   static_cast<uint32_t>(std::countl_zero(v)), reversed,
                                   std::rotl(v, i / 4) ^ __builtin_bswap32(v)}[i % 4];
  });
}

uint16_t half_of_whole(int value) {
  if (value == 0) return 0;
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112 << 23)) >> 13;
}

std::vector<uint16_t> halves(const std::vector<int>& values) {
  std::vector<uint16_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), half_of_whole);
  return bits;
}

TEST_F(Program, CompareHalves) {
  const auto a = random<int>(2 * threads, -4, 4), b = random<int>(2 * threads, -4, 4);
  const CUdeviceptr out = session.allocate(12 * threads);
  run("arithmetic.compare_halves", three_blocks,
      {out, session.upload(halves(a)), session.upload(halves(b))});
  expect<uint16_t>(out, 6 * threads, [&](int i) {
    const int at = i / 6 * 2 + i % 2;
    return std::array<int, 3>{half_of_whole(a[at] > b[at] ? 1 : 0), a[at] <= b[at] ? 0xffff : 0,
                              half_of_whole(std::max({a[at], b[at], b[at ^ 2]}))}[i / 2 % 3];
  });
}

TEST_F(Program, HalfPrecision) {
  const auto a = random<int>(2 * threads, 1, 40), b = random<int>(2 * threads, -40, 40);
  const CUdeviceptr out = session.allocate(4 * threads);
  run("arithmetic.half_precision", three_blocks,
      {out, session.upload(halves(a)), session.upload(halves(b))});
  expect<uint16_t>(out, 2 * threads,
                   [&](int i) { return half_of_whole(std::max(a[i] * b[i] + a[i], a[i] + b[i])); });
}

TEST_F(Program, NarrowTypes) {
  const auto x = random<float>(threads, 100, 400'000, 1000);
  const CUdeviceptr out = session.allocate(16 * threads);
  run("arithmetic.narrow_types", three_blocks, {out, session.upload(x)});
  expect<float>(out, 4 * threads, [&](int i) {
    const float v = x[i / 4];
    const int fraction_bits = std::array{10, 7, 3, std::ilogb(v)}[i % 4];
    const int last_place = std::ilogb(v) - fraction_bits;
    return std::ldexp(std::nearbyint(std::ldexp(v, -last_place)), last_place);
  });
}

TEST_F(Program, DotBytes) {
  const auto a = random<int8_t>(4 * threads, -128, 127), b = random<int8_t>(threads, -128, 127);
  const CUdeviceptr out = session.allocate(4 * threads);
  run("arithmetic.dot_bytes", three_blocks, {out, session.upload(a), session.upload(b)});
  expect<int>(out, threads, [&](int i) {
    const auto four = a.begin() + 4 * i;
    return std::inner_product(four, four + 4, four, std::abs(b[i]));
  });
}

TEST_F(Program, PackedIntegers) {
  const auto a = random<int>(threads, INT32_MIN, INT32_MAX);
  const auto b = random<int>(threads, INT32_MIN, INT32_MAX);
  const CUdeviceptr out = session.allocate(16 * threads);
  run("arithmetic.packed_integers", three_blocks, {out, session.upload(a), session.upload(b)});
  expect<uint32_t>(out, 4 * threads, [&](int i) {
    const int x = a[i / 4], y = b[i / 4];
    std::array<int64_t, 4> sums{3, std::abs(int64_t{x} - y) + 3};
    for (const int half : {0, 1}) {
      sums[0] += static_cast<int16_t>(x >> 16 * half) * static_cast<int8_t>(y >> 8 * half) +
                 (x >> 16 * half & 0xffff) * (y >> (16 + 8 * half) & 0xff);
    }
    for (int bit = 0; bit < 32; bit += 8) {
      sums[2] += std::abs((x >> bit & 0xff) - (y >> bit & 0xff)) << bit;
      sums[3] += std::abs(static_cast<int8_t>(x >> bit) - static_cast<int8_t>(y >> bit));
    }
    return sums[i % 4];
  });
}

TEST_F(Program, Collatz) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("control.collatz", three_blocks, {out});
  expect<int>(out, threads, [](int i) {
    int steps = 0;
    for (int n = i + 1; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    return steps;
  });
}

TEST_F(Program, CallFunction) {
  const auto a = random<uint32_t>(threads, 0, 100'000), b = random<uint32_t>(threads, 0, 5000);
  const CUdeviceptr out = session.allocate(4 * threads);
  run("control.call_function", three_blocks, {out, session.upload(a), session.upload(b)});
  expect<uint32_t>(out, threads, [&](int i) { return std::gcd(a[i], i % 3 == 0 ? 360 : b[i]); });
}

TEST_F(Program, Recursion) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("control.recurse", three_blocks, {out});
  expect<int>(out, threads, [](int i) { return std::array{1, 1, 2, 3, 5, 7, 11, 15}[i % 8]; });
}

TEST_F(Program, SortInLocalMemory) {
  constexpr int length = 19;
  auto rows = random<int>(threads * length, -500, 500);
  const CUdeviceptr out = session.upload(rows);
  run("control.sort_locally", three_blocks, {out, length});
  for (auto row = rows.begin(); row != rows.end(); row += length) std::sort(row, row + length);
  expect<int>(out, rows.size(), [&](int i) { return rows[i]; });
}

TEST_F(Program, Interpret) {
  const auto code = random<uint8_t>(37, 0, 255);
  const CUdeviceptr out = session.allocate(4 * threads);
  run("control.interpret", three_blocks, {out, session.upload(code), 37});
  expect<int>(out, threads, [&](int i) {
    int v = i;
    for (const int step : code) {
      v = std::array{v + 3,
                     v * 5 % 1009,
                     v ^ 0x55,
                     v / 3,
                     std::abs(v - 700),
                     std::popcount(static_cast<unsigned>(v)),
                     v + code[v % 37],
                     std::min(v, 99)}[(step + i) % 8];
    }
    return v;
  });
}

TEST_F(Program, ConstantAndDeviceVariables) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("control.look_up", three_blocks, {out});
  expect<int>(out, threads, [](int i) {
    return std::array{2, 3, 5, 7, 11, 13, 17, 19}[i % 8] * (i % 4) * (i % 4) + 19;
  });
}

TEST_F(Program, DeviceVariablesThatPointToOthers) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("control.follow_pointers", three_blocks, {out});
  expect<int>(out, threads, [](int i) { return i % 2 == 0 ? 1 : 9; });
}

TEST_F(OnEveryChip, AFailedAssertIsNamed) {
  run("control.insist", three_blocks, {threads});
  EXPECT_REPORT(run("control.insist", three_blocks, {threads - 1}),
                "control.cu:[0-9]+: .*thread: \\[63,0,0] Assertion .* failed");
}

TEST_F(Program, SpinLock) {
  const CUdeviceptr total = session.upload(std::vector{0});
  run("control.spin_lock", three_blocks, {session.upload(std::vector{0}), total});
  expect<int>(total, 1, [](int) { return threads * (threads - 1) / 2; });
}

TEST_F(Program, BlockSum) {
  const auto x = random<float>(threads, -100, 100);
  const CUdeviceptr total = session.upload(std::vector{0.0F});
  run("cooperation.block_sum", three_blocks, {total, session.upload(x)});
  expect<float>(total, 1, [&](int) { return std::accumulate(x.begin(), x.end(), 0.0F); });
}

TEST_F(Program, PrefixSumInAPartialWarp) {
  auto x = random<int>(150, -100, 100);
  const CUdeviceptr out = session.upload(x);
  run("cooperation.prefix_sum", {.block = {150, 1, 1}, .dynamic_shared_bytes = 600}, {out});
  std::partial_sum(x.begin(), x.end(), x.begin());
  expect<int>(out, x.size(), [&](int i) { return x[i]; });
}

TEST_F(Program, Transpose) {
  constexpr int rows = 21, columns = 37;
  const auto in = random<uint16_t>(rows * columns, 0, 65535);
  const CUdeviceptr out = session.allocate(2 * in.size());
  run("cooperation.transpose", {.grid = {3, 2, 1}, .block = {16, 16, 1}},
      {out, session.upload(in), rows, columns});
  expect<uint16_t>(out, in.size(), [&](int i) { return in[i % rows * columns + i / rows]; });
}

TEST_F(Program, Histogram) {
  const auto x = random<uint8_t>(threads, 0, 15);
  const CUdeviceptr counts = session.upload(std::vector<int>(16));
  run("cooperation.histogram", three_blocks, {counts, session.upload(x)});
  expect<int>(counts, 16, [&](int i) { return std::ranges::count(x, i); });
}

TEST_F(Program, KeepPositive) {
  auto x = random<int>(threads, -100, 100);
  const CUdeviceptr out = session.allocate(4 * threads), count = session.upload(std::vector{0});
  run("cooperation.keep_positive", three_blocks, {out, count, session.upload(x)});
  std::erase_if(x, [](int value) { return value <= 0; });
  expect<int>(count, 1, [&](int) { return x.size(); });
  EXPECT_TRUE(std::ranges::is_permutation(session.download<int>(out, x.size()), x));
}

TEST_F(Program, WarpStatistics) {
  const auto x = random<int>(threads, -100, 20);
  const CUdeviceptr out = session.allocate(12 * threads);
  run("cooperation.warp_statistics", three_blocks, {out, session.upload(x)});
  expect<int>(out, 3 * threads, [&](int i) {
    const auto warp = x.begin() + i / 3 / 32 * 32, block = x.begin() + i / 3 / 64 * 64;
    return std::array<int64_t, 3>{
        *std::max_element(warp, warp + 32),
        std::count_if(warp, warp + 32, [&](int v) { return (v & 3) == (x[i / 3] & 3); }),
        std::count_if(block, block + 64, [](int v) { return v > 0; })}[i % 3];
  });
}

TEST_F(Program, AVoteCountsOnlyTheLanesOfItsMask) {
  const auto x = random<int>(threads, 0, 100);
  const CUdeviceptr out = session.allocate(4 * threads);
  run("cooperation.vote_in_quads", three_blocks, {out, session.upload(x)});
  expect<int>(out, threads, [&](int i) {
    const auto quad = x.begin() + i / 4 * 4;
    return std::all_of(quad, quad + 4, [](int value) { return value % 4 != 0; });
  });
}

TEST_F(Program, Softmax) {
  constexpr int length = 75;
  const auto x = random<float>(2 * length, -400, 400, 100);
  const CUdeviceptr out = session.upload(x);
  run("cooperation.softmax", {.grid = {2, 1, 1}, .block = {32, 1, 1}}, {out, length});
  const auto share = [&](int i) {
    double sum = 0;
    for (int j = 0; j < length; ++j) sum += std::exp(x[i / length * length + j]);
    return std::exp(x[i]) / sum;
  };
  expect<float>(out, x.size(), share, 1e-6);
}

TEST_F(Program, AsynchronousCopy) {
  const auto in = random<int>(4 * threads, 0, 1 << 30);
  const CUdeviceptr out = session.allocate(16 * threads);
  run("cooperation.reverse_through_copy", three_blocks, {out, session.upload(in)});
  expect<int>(out, in.size(), [&](int i) { return in[i ^ 63 * 4]; });
}

TEST_F(Program, TiledProduct) {
  constexpr int side = 48;
  const auto a = random<float>(side * side, -9, 9), b = random<float>(side * side, -9, 9);
  const CUdeviceptr c = session.allocate(4 * a.size());
  run("cooperation.tiled_product", {.grid = {3, 3, 1}, .block = {16, 16, 1}},
      {c, session.upload(a), session.upload(b), side});
  expect<float>(c, a.size(), [&](int i) {
    float sum = 0;
    for (int k = 0; k < side; ++k) sum += a[i / side * side + k] * b[k * side + i % side];
    return sum;
  });
}

TEST_F(Program, WideAndSharedAtomics) {
  const auto x = random<int>(threads, -50'000, 50'000);
  const CUdeviceptr largest = session.upload(std::vector{INT64_MIN}), totals = session.allocate(12);
  run("cooperation.extremes", three_blocks, {largest, totals, session.upload(x)});
  expect<int64_t>(largest, 1, [&](int) { return int64_t{std::ranges::max(x)} << 20; });
  expect<float>(totals, 3, [&](int i) { return std::reduce(&x[64 * i], &x[64 * i] + 64); });
}

TEST_F(Program, PackedAtomics) {
  const CUdeviceptr pair = session.upload(halves({0, 0})),
                    four = session.upload(std::vector(4, 0.0F));
  run("cooperation.packed_atomics", three_blocks, {pair, four});
  expect<uint16_t>(pair, 2, [](int i) { return half_of_whole((i + 1) * threads); });
  expect<float>(four, 4, [](int i) { return (i + 1) * threads; });
}

TEST_F(Program, SpacesOfPointers) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("cooperation.tell_spaces", three_blocks, {out});
  expect<int>(out, threads, [](int i) { return 1 << i % 64 % 3; });
}

TEST_F(Program, GenericPointers) {
  const CUdeviceptr out = session.allocate(4 * threads);
  run("cooperation.generic_pointer", three_blocks, {out, session.allocate(4 * threads)});
  expect<int>(out, threads, [](int i) { return 7 * i + 1; });
}

}  // namespace
}  // namespace warpwright::emulator
