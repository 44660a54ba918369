// What the emulator's tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "emulator/emulator.hpp"
#include "emulator/host/session.hpp"

namespace warpwright::emulator {

// The one that WARPWRIGHT_CHIP names. tests.cmake runs some tests again for each chip.
const sass::Chip& tested_chip();

// Where its cubins of tests/emulator/programs are.
std::string program_folder();

// The text of the Error that `action` throws; empty if it throws none.
std::string report_of(const std::function<void()>& action);
#define EXPECT_REPORT(action, pattern) \
  EXPECT_THAT(report_of([&] { (void)(action); }), testing::ContainsRegex(pattern))

class EmulatorTest : public testing::Test {
 protected:
  // With `anywhere`, WARPWRIGHT_DEVICE=gpu moves the test to a GPU, which checks the test itself.
  explicit EmulatorTest(bool anywhere = false);

  // `program` is "file.kernel", for a kernel in tests/emulator/programs/file.cu.
  void run(const std::string& program, const Launch& shape, std::vector<Argument> arguments);

  // Integers from `least` to `most`, divided by `scale`.
  template <typename Element>
  std::vector<Element> random(size_t count, int64_t least, int64_t most, int scale = 1) {
    std::vector<Element> values(count);
    for (Element& value : values) {
      value = static_cast<Element>(least + static_cast<int64_t>(engine_() % (most - least + 1)));
      value /= scale;
    }
    return values;
  }

  // Checks `count` elements in device memory against expected(i).
  template <typename Element, typename Expected>
  void expect(CUdeviceptr address, size_t count, Expected expected, double tolerance = 0) {
    const std::vector<Element> actual = session.download<Element>(address, count);
    for (size_t i = 0; i < count; ++i) {
      const auto wanted = static_cast<Element>(expected(i));
      if (tolerance != 0) {
        ASSERT_NEAR(actual[i], wanted, tolerance) << "at " << i;
      } else {
        ASSERT_EQ(actual[i], wanted) << "at " << i;
      }
    }
  }

  Session session;

 private:
  std::mt19937_64 engine_{1};
};

struct OnEveryChip : EmulatorTest {};

struct Program : EmulatorTest {
  Program() : EmulatorTest(true) {}
};

}  // namespace warpwright::emulator
