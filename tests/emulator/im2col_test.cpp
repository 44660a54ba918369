// TMA's im2col mode gathers what one tap of a filter sees from consecutive output pixels.
#include <numeric>

#include "tests/emulator/fixture.hpp"

namespace warpwright::emulator {
namespace {

struct Axis {
  int size = 1, pad = 0, stride = 1, outputs = 1, shift = 0;
};

struct Gathering {
  std::vector<Axis> axes;  // From w outwards.
  int first_pixel = 0;
};

class Im2colPrograms : public EmulatorTest {
 protected:
  using EmulatorTest::EmulatorTest;

  static constexpr int images = 3, channels = 8, first_channel = 4, box_channels = 4, pixels = 64;

  // Words that count up from 1.
  CUresult encode(const std::vector<Axis>& axes) {
    std::vector<cuuint64_t> extents = {channels}, strides = {4 * channels};
    std::vector<cuuint32_t> steps = {1};
    std::vector<int> lower, upper;
    for (const Axis& x : axes) {
      extents.push_back(x.size);
      strides.push_back(strides.back() * x.size);
      steps.push_back(x.stride);
      lower.push_back(-x.pad);
      upper.push_back((x.outputs - 1) * x.stride - x.pad - (x.size - 1));
    }
    extents.push_back(images);
    steps.push_back(1);
    std::vector<uint32_t> words(images * strides.back() / 4);
    std::iota(words.begin(), words.end(), 1);
    return session.driver().tensor_map_encode_im2col(
        &map_, CU_TENSOR_MAP_DATA_TYPE_UINT32, extents.size(),
        reinterpret_cast<void*>(session.upload(words)), extents.data(), strides.data(),
        lower.data(), upper.data(), box_channels, pixels, steps.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }

  // The start of an output pixel's window: w, h, d and the image.
  static std::array<int, 4> window_of(const std::vector<Axis>& axes, int pixel) {
    std::array<int, 4> start{};
    for (size_t i = 0; i < axes.size(); pixel /= axes[i++].outputs) {
      start[i] = pixel % axes[i].outputs * axes[i].stride - axes[i].pad;
    }
    start[3] = pixel;
    return start;
  }

  CUdeviceptr show(const std::vector<Axis>& axes, std::array<int, 4> first) {
    std::array<int16_t, 4> shifts{};
    std::ranges::transform(axes, shifts.begin(), &Axis::shift);
    const CUdeviceptr out = session.allocate(4 * pixels * box_channels);
    run("hopper.show_pixels", {.block = {pixels * box_channels, 1, 1}},
        {map_, out, static_cast<int>(axes.size() + 2), first, shifts});
    return out;
  }

 private:
  CUtensorMap map_{};
};

struct Im2col : Im2colPrograms {
  Im2col() : Im2colPrograms(true) {}
};
using Im2colMistake = Im2colPrograms;

TEST_F(Im2col, PixelsRunThroughRowsAndImagesWithZerosOutside) {
  const std::vector<Gathering> cases = {
      {{{7, 1, 1, 7, 2}, {5, 1, 1, 5, 0}}, 9},
      {{{9, 2, 2, 5, 3}, {8, 0, 3, 2, 4}}, 3},      // Strides, and an end past the last image.
      {{{6, -2, 1, 3, 1}, {4, 7, 8, 3, 6}}, 1},     // A box inside the image, and one far outside.
      {{{300, 128, 8, 50, 255}, {1, 0, 1, 1}}, 2},  // The limits.
      {{{5, 1, 1, 5}, {5, 1, 1, 5}}, 100},          // A start past the last image.
      {{{4, 1, 1, 4, 1}, {5, 0, 2, 2, 2}, {20, 16, 3, 8, 31}}, 11},
  };
  for (const Gathering& gathering : cases) {
    const std::vector<Axis>& axes = gathering.axes;
    SCOPED_TRACE(&gathering - cases.data());
    ASSERT_EQ(encode(axes), CUDA_SUCCESS);
    const CUdeviceptr out = show(axes, window_of(axes, gathering.first_pixel));
    expect<uint32_t>(out, pixels * box_channels, [&](int word) {
      const auto start = window_of(axes, gathering.first_pixel + word / box_channels);
      int index = start[3];
      if (index >= images) return 0;
      for (size_t i = axes.size(); i-- > 0;) {
        const int position = start[i] + axes[i].shift;
        if (position < 0 || position >= axes[i].size) return 0;
        index = index * axes[i].size + position;
      }
      return 1 + index * channels + first_channel + word % box_channels;
    });
  }
}

TEST_F(Im2col, MapsBeyondTheLimitsAreRefused) {
  EXPECT_EQ(encode({{9, 129, 1, 130}, {}}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(encode({{9, 17, 1, 20}, {}, {}}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(encode({{20, 0, 9, 2}, {}}), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Im2colMistake, AStartOutsideTheBoundingBoxIsReported) {
  const std::vector<Axis> axes = {{5, 1, 1, 5}, {5, 1, 1, 5}};
  ASSERT_EQ(encode(axes), CUDA_SUCCESS);
  EXPECT_REPORT(show(axes, {0, 4, 0, 0}), "coordinate 2 is 4, outside the bounding box of -1 to 3");
}

}  // namespace
}  // namespace warpwright::emulator
