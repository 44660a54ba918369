#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "harness/numbers.hpp"
#include "harness/oracle/bound.hpp"
#include "harness/oracle/host_sums.hpp"

namespace warpwright::harness {
namespace {

using Bytes = std::vector<unsigned char>;
using Values = std::vector<double>;

// Calls visit(index, byte offset) for each element.
template <typename Visit>
void for_each_element(const Layout& layout, const Visit& visit) {
  const int size = size_of(layout.type);
  int64_t index = 0;
  for (int64_t matrix = 0; matrix < layout.count; ++matrix) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      const int64_t start = matrix * layout.stride + row * layout.leading;
      for (int64_t column = 0; column < layout.columns; ++column) {
        visit(index++, (start + column) * size);
      }
    }
  }
}

uint32_t mix(uint32_t word) {
  word = (word ^ word >> 16) * 0x7feb352dU;
  word = (word ^ word >> 15) * 0x846ca68bU;
  return word ^ word >> 16;
}

float fraction(uint32_t word) { return static_cast<float>((word >> 8) + 1) * 0x1p-24F; }

// The same numbers as kernels/fill.ptx, so that a GPU's failure can be repeated on the emulator.
float draw(uint64_t index, uint32_t seed, int32_t data) {
  constexpr uint32_t golden = 0x9e3779b9;
  const uint32_t first = mix(mix(index) + static_cast<uint32_t>(index >> 32) * golden + seed);
  const uint32_t second = mix(first + golden);
  const float uniform = fraction(first);
  const float sign = second >> 31 != 0 ? -1 : 1;
  if (data == data_bounded) return sign * (uniform + 0.5F);
  if (data == data_integers) return uniform > 0.5F ? 2 * sign : sign;
  if (data == data_positive) return uniform;
  const float normal =
      std::sqrt(-2 * std::log(uniform)) * std::cos(std::numbers::pi_v<float> * fraction(second));
  const int exponent = static_cast<int>((second & 0xff) * 24 >> 8) - 12;
  return data == data_wide ? std::ldexp(normal, exponent) : normal;
}

double activate(int activation, double x) {
  switch (activation) {
    case WW_ACTIVATION_RELU:
      return std::max(x, 0.0);
    case WW_ACTIVATION_GELU:
      return 0.5 * x *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case WW_ACTIVATION_SILU:
      return x / (1 + std::exp(-x));
    default:
      return x;
  }
}

Expectation finish(const Problem& problem, const Bound& bound, Sums sums, double factor,
                   double addend, double bias) {
  const double product = factor * sums.products;
  double error = bound.summation * (4 * std::sqrt(sums.squares) + std::abs(sums.products));
  error = error * std::abs(factor) +
          bound.epilogue * (std::abs(product) + std::abs(addend) + std::abs(bias));
  const double x = product + bias + (problem.c_after_activation ? 0 : addend);
  if (problem.activation >= WW_ACTIVATION_GELU) error = 1.25 * error + bound.gate * std::abs(x);
  const double value =
      std::clamp(activate(problem.activation, x) + (problem.c_after_activation ? addend : 0),
                 -bound.limit, bound.limit);
  return {value, error + bound.relative * (std::abs(value) + error) + bound.absolute};
}

bool is_written(const unsigned char* element, int size) {
  return std::count(element, element + size, poison) != size;
}

class HostOracle : public Oracle {
 public:
  explicit HostOracle(Device& device) : device_(device) {}

  void fill(const Matrix& matrix, const Filling& filling) override {
    Bytes bytes = device_.download<unsigned char>(matrix.address, matrix.span_bytes());
    for_each_element(matrix, [&](int64_t index, int64_t offset) {
      uint32_t bits = 0;
      encode(matrix.type, draw(index, filling.seed, filling.data) * filling.scale, &bits);
      bits &= filling.kept_bits;
      std::memcpy(&bytes[offset], &bits, size_of(matrix.type));
    });
    device_.upload(matrix.address, bytes.data(), bytes.size());
  }

  void expect(const Problem& problem, const Inputs& inputs, CUdeviceptr to) override {
    const std::vector<Sums> sums = sums_on_host(device_, problem, inputs);
    const Values c = problem.beta == 0 ? Values() : download_values(device_, inputs.c);
    const Values bias = download_values(device_, inputs.bias);
    const Values scale_a = download_values(device_, inputs.scale_a);
    const Values scale_b = download_values(device_, inputs.scale_b);
    // What is shared, by a batch or a whole matrix, repeats.
    const auto pick = [](const Values& values, size_t index, double otherwise) {
      return values.empty() ? otherwise : values[index % values.size()];
    };
    const Bound bound = bound_of(problem);
    std::vector<Expectation> expectations(sums.size());
    for (size_t index = 0; index < sums.size(); ++index) {
      const size_t row = index / problem.n % problem.m;
      const size_t column = index % problem.n;
      const double factor = problem.alpha * pick(scale_a, row, 1) * pick(scale_b, column, 1);
      expectations[index] =
          finish(problem, bound, sums[index], factor, problem.beta * pick(c, index, 0),
                 pick(bias, problem.bias_axis == WW_BIAS_PER_ROW ? row : column, 0));
    }
    device_.upload(to, expectations.data(), expectations.size() * sizeof(Expectation));
  }

  Tally judge(const Matrix& result, CUdeviceptr expectations, Region buffer,
              const std::vector<Region>& guards) override {
    const int size = size_of(result.type);
    const Bytes bytes = device_.download<unsigned char>(result.address, result.span_bytes());
    const auto expected = device_.download<Expectation>(expectations, result.elements());
    Tally tally;
    for_each_element(result, [&](int64_t index, int64_t offset) {
      const auto [value, tolerance] = expected[index];
      const double error = std::abs(decode(result.type, &bytes[offset]) - value);
      tally.wrong += !(error <= tolerance);
      tally.written_in_result += is_written(&bytes[offset], size);
      tally.squared_error += error * error;
      tally.squared_expected += value * value;
      tally.worst = std::fmax(tally.worst, static_cast<float>(error / tolerance));
    });
    tally.written_in_buffer = count_written(buffer, size);
    for (const Region& guard : guards) tally.written_in_guards += count_written(guard, 1);
    return tally;
  }

  void sweep(Region /*region*/) override {}  // It serves the emulator, which has no cache.

 private:
  uint64_t count_written(Region region, int size) const {
    const Bytes bytes = device_.download<unsigned char>(region.address, region.bytes);
    uint64_t count = 0;
    for (size_t at = 0; at + size <= bytes.size(); at += size)
      count += is_written(&bytes[at], size);
    return count;
  }

  Device& device_;
};

}  // namespace

double Tally::relative_error() const {
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_expected);
}

Values download_values(const Device& device, const Matrix& matrix) {
  const Bytes bytes = device.download<unsigned char>(matrix.address, matrix.span_bytes());
  Values values(matrix.elements());
  for_each_element(matrix, [&](int64_t index, int64_t offset) {
    values[index] = decode(matrix.type, &bytes[offset]);
  });
  return values;
}

std::unique_ptr<Oracle> make_host_oracle(Device& device) {
  return std::make_unique<HostOracle>(device);
}

}  // namespace warpwright::harness
