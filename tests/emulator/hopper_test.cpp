// TMA, mbarriers, clusters and wgmma: right programs give right results, and wrong ones a report.
#include <numeric>

#include "tests/emulator/fixture.hpp"
#include "tests/emulator/programs/mistake.hpp"

namespace warpwright::emulator {
namespace {

std::vector<uint32_t> counting(size_t count, uint32_t first = 1) {
  std::vector<uint32_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

class HopperPrograms : public EmulatorTest {
 protected:
  using EmulatorTest::EmulatorTest;

  CUtensorMap words(CUdeviceptr tensor, uint32_t box_columns, uint32_t swizzle,
                    CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT32) {
    return session.tensor_map(
        tensor, {type, 4, {rows, columns - padding}, {16, box_columns}, swizzle, padding});
  }

  CUdeviceptr show_box(const CUtensorMap& map, int row, int column, int bytes) {
    const CUdeviceptr out = session.allocate(4096);
    run("hopper.show_box", {.block = {1024, 1, 1}}, {map, out, row, column, bytes});
    return out;
  }

  CUdeviceptr store_box(Mistake mistake) {
    const CUdeviceptr tensor = session.upload(std::vector<uint32_t>(rows * columns));
    run("hopper.store_box", {.block = {256, 1, 1}}, {words(tensor, 16, 0), 10, 28, mistake});
    return tensor;
  }

  CUdeviceptr exchange(Mistake mistake) {
    const CUdeviceptr out = session.allocate(4 * 4 * 128);
    run("hopper.exchange", {.grid = {4, 1, 1}, .block = {64, 1, 1}},
        {out, session.upload(counting(128, 0)), mistake});
    return out;
  }

  CUdeviceptr pipeline(Mistake mistake) {
    const auto map = [&](const std::vector<int8_t>& matrix, uint32_t count) {
      return session.tensor_map(
          session.upload(matrix),
          {CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, {count, depth}, {count, 128}, 128});
    };
    const CUdeviceptr d = session.allocate(4 * 64 * 8);
    run("hopper.pipeline", {.block = {256, 1, 1}}, {map(a, 64), map(b, 8), d, depth, mistake});
    return d;
  }

  static constexpr int rows = 21, columns = 40, padding = 2, depth = 848;
  const std::vector<int8_t> a = random<int8_t>(64 * depth, -128, 127);
  const std::vector<int8_t> b = random<int8_t>(8 * depth, -128, 127);
};

struct Hopper : HopperPrograms {
  Hopper() : HopperPrograms(true) {}
};
using HopperMistake = HopperPrograms;

TEST_F(Hopper, BoxesAreSwizzledAndFilledWithZerosPastEachEdge) {
  const CUdeviceptr tensor = session.upload(counting(rows * columns));
  for (const auto& [width, swizzle] : {std::pair{12, 0}, {8, 32}, {16, 64}, {32, 128}, {8, 128}}) {
    for (const auto& [top, left] : {std::pair{0, 0}, {-3, -4}, {9, 36}}) {
      SCOPED_TRACE(testing::Message() << width << " wide, swizzle " << swizzle << ", from " << top);
      std::vector<uint32_t> wanted(1024, ~0U);
      for (int i = 0; i < 16 * width; ++i) {
        const int row = top + i / width, column = left + i % width;
        const int plain = i / width * std::max(width, swizzle / 4) + i % width;
        const int place = swizzle == 0 ? plain : plain ^ plain / 32 % (swizzle / 16) * 4;
        const bool inside = row >= 0 && row < rows && column >= 0 && column < columns - padding;
        wanted[place] = inside ? row * columns + column + 1 : 0;
      }
      expect<uint32_t>(show_box(words(tensor, width, swizzle), top, left, 64 * width), 1024,
                       [&](int i) { return wanted[i]; });
    }
  }
}

TEST_F(Hopper, LoadingTf32RoundsToNearestEven) {
  std::vector<uint32_t> values = counting(rows * columns, 0);
  for (uint32_t& value : values) value = 0x3f800000 + value * 0x800;
  const CUtensorMap map = words(session.upload(values), 32, 0, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
  expect<uint32_t>(show_box(map, 0, 0, 64 * 32), 16 * 32, [&](int i) {
    const uint32_t value = values[i / 32 * columns + i % 32];
    return (value + 0xfff + (value >> 13 & 1)) & ~0x1fff;
  });
}

TEST_F(Hopper, StoresAndReductionsFillTheLastSixteenBytesOfARow) {
  expect<int>(store_box(Mistake::none), rows * columns, [](int i) {
    const int row = i / columns - 10, column = i % columns - 28;
    return row >= 0 && column >= 0 ? 2 * (16 * row + column + 1) : 0;
  });
}

TEST_F(Hopper, BulkReductionsAddFloats) {
  const CUdeviceptr sums = session.upload(std::vector<float>(68, 3));
  run("hopper.add_bulk", {.block = {64, 1, 1}}, {sums});
  expect<float>(sums, 68, [](int i) { return i < 64 ? 3 + static_cast<float>(i) / 2 : 3; });
}

TEST_F(Hopper, BlocksOfAClusterShareMemory) {
  expect<int>(exchange(Mistake::none), 4 * 128, [](int i) {
    const int block = i / 128, message = i % 128 < 64 ? 1 - block % 2 : 0;
    return block / 2 * 64 + i % 64 + message;
  });
}

TEST_F(Hopper, CopiesArriveAtABarrier) {
  const CUdeviceptr out = session.allocate(256);
  run("hopper.copy_to_barrier", {.block = {64, 1, 1}}, {out, session.upload(counting(64))});
  expect<int>(out, 64, [](int i) { return 64 - i; });
}

TEST_F(Hopper, WarpSpecializedProduct) {
  expect<int>(pipeline(Mistake::none), 64 * 8, [&](int i) {
    return std::inner_product(&a[i / 8 * depth], &a[i / 8 * depth] + depth, &b[i % 8 * depth], 0);
  });
}

TEST_F(Hopper, BlocksKnowTheirCluster) {
  const CUdeviceptr out = session.allocate(4 * 21 * 4);
  run("hopper.locate", {.grid = {21, 4, 1}, .cluster = {3, 2, 1}}, {out});
  expect<int>(out, 21 * 4, [](int i) {
    const int x = i % 21, y = i / 21;
    return 100 * (y / 2 * 7 + x / 3) + y % 2 * 3 + x % 3;
  });
}

TEST_F(HopperMistake, InStoring) {
  EXPECT_REPORT(store_box(Mistake::no_proxy_fence), "fence.proxy.async");
  EXPECT_REPORT(store_box(Mistake::no_wait), "race on shared address.*asynchronous read.*UTMAREDG");
}

TEST_F(HopperMistake, InACluster) {
  EXPECT_REPORT(exchange(Mistake::no_first_barrier), "has not been initialized|race on shared");
  EXPECT_REPORT(exchange(Mistake::early_exit), "block 0 is accessed after that block has exited");
}

TEST_F(HopperMistake, InAPipeline) {
  EXPECT_REPORT(pipeline(Mistake::no_wait), "race on shared address");
  EXPECT_REPORT(pipeline(Mistake::early_release), "race on shared address");
  EXPECT_REPORT(pipeline(Mistake::wrong_byte_count), "deadlock.*waits for an mbarrier");
}

TEST_F(HopperMistake, InDescribingABox) {
  const CUdeviceptr tensor = session.upload(counting(rows * columns));
  EXPECT_REPORT(show_box(words(tensor, 8, 0), 0, 1, 512), "element 1 of a row.*misaligned");
  EXPECT_REPORT(show_box(CUtensorMap{}, 0, 0, 512), "no encoded tensor map");
  EXPECT_REPORT(words(tensor, 32, 64), "wider than its swizzle");
  EXPECT_REPORT(words(tensor + 4, 8, 0), "multiple of 16");
}

}  // namespace
}  // namespace warpwright::emulator
