// Makes operands, says what a product should be, and judges a result. All data stay in device
// memory. One oracle works on the CPU, and is the simpler; the other works on the device.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "harness/device/device.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

struct Matrix : Layout {
  CUdeviceptr address = 0;
};

struct Inputs {
  Matrix a, b, c, bias, scale_a, scale_b;
};

struct Filling {
  int32_t data = data_bounded;
  uint32_t seed = 0;
  float scale = 1;
  uint32_t kept_bits = ~0U;
};

// One for each element of D, densely packed.
struct Expectation {
  double value;
  double tolerance;
};

struct Region {
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

// kernels/compare.ptx knows this layout. An element counts as written if it is not poison.
struct Tally {
  uint64_t wrong = 0;
  uint64_t written_in_result = 0;
  uint64_t written_in_buffer = 0;
  uint64_t written_in_guards = 0;  // In bytes.
  double squared_error = 0;
  double squared_expected = 0;
  float worst = 0;  // The largest error as a share of its tolerance.

  uint64_t stray() const { return written_in_buffer - written_in_result; }
  bool passed() const { return wrong == 0 && stray() == 0 && written_in_guards == 0; }
  // In the Frobenius norm.
  double relative_error() const;
};

class Oracle {
 public:
  virtual ~Oracle() = default;

  // Leaves the padding as it is.
  virtual void fill(const Matrix& matrix, const Filling& filling) = 0;
  virtual void expect(const Problem& problem, const Inputs& inputs, CUdeviceptr expectations) = 0;
  // `buffer` holds the result, its padding and its guard bands. `guards` should be all poison.
  virtual Tally judge(const Matrix& result, CUdeviceptr expectations, Region buffer,
                      const std::vector<Region>& guards) = 0;
  // Reads the region, and so pushes all else out of the cache.
  virtual void sweep(Region region) = 0;
};

std::unique_ptr<Oracle> make_host_oracle(Device& device);
std::unique_ptr<Oracle> make_device_oracle(Device& device);

// The elements, batch by batch and row by row.
std::vector<double> download_values(const Device& device, const Matrix& matrix);

}  // namespace warpwright::harness
