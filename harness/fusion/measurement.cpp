#include "harness/fusion/measurement.hpp"

#include <fmt/core.h>
#include <warpwright/tensor.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "harness/bench/floor.hpp"
#include "harness/clock.hpp"
#include "harness/device/status.hpp"
#include "harness/numbers.hpp"
#include "lib/fusion/types.hpp"

namespace warpwright::harness {
namespace {

using Line = Workload::Line;
using Result = Workload::Result;

constexpr int64_t checked_lines = 16;
constexpr int64_t download_bytes = int64_t{4} << 20;  // At a time.
constexpr int most_copies = 64;
constexpr size_t workspace_bytes = size_t{32} << 20;

// One copy of a shape's tensors, with normal random inputs.
class Operands {
 public:
  Operands(Rig& rig, const FusionShape& shape, uint64_t seed)
      : rig_(rig),
        workload_(*shape.workload),
        type_(fusion::find_type(shape.dtype)->code),
        output_type_(workload_.result == Result::index_in_row ? WW_TYPE_I64 : type_),
        element_bytes_(size_of(type_)),
        extents_{shape.rows, shape.columns},
        transposed_{1, shape.rows},
        lines_(extents_[workload_.reads_columns() ? 1 : 0]),
        length_(extents_[workload_.reads_columns() ? 0 : 1]) {
    for (int input = 0; input < workload_.inputs; ++input) {
      inputs_.push_back(rig.device.memory().take(input_bytes()));
      const ww_operand out = matrix("out", inputs_.back());
      const ww_evaluate_options options{sizeof options, seed, static_cast<uint64_t>(input)};
      require(
          ww_evaluate(rig.library.handle(), "normal()", &out, 1, &options, rig.device.stream()));
    }
    output_ = rig.device.memory().take(output_bytes());
    rig.device.set_bytes(*output_, poison, output_bytes());
  }

  size_t bytes() const { return inputs_.size() * input_bytes() + output_bytes(); }

  void run(const Block& workspace) const {
    std::vector<ww_operand> operands = {matrix("y", output_), matrix("a", inputs_[0])};
    if (inputs_.size() > 1) operands.push_back(matrix("b", inputs_[1]));
    if (workload_.is_reduced()) {
      operands[0].tensor = ww_tensor_of(operands[0].tensor.data, output_type_, 1, &lines_);
    } else if (workload_.reads_columns()) {
      operands[0].tensor.strides = transposed_;
    }
    const ww_evaluate_options options{.size = sizeof options,
                                      .workspace = reinterpret_cast<void*>(*workspace),
                                      .workspace_bytes = workspace_bytes};
    require(ww_evaluate(rig_.library.handle(), workload_.text.c_str(), operands.data(),
                        operands.size(), &options, rig_.device.stream()));
  }

  // Compares whole lines, spread from the first to the last, with a reference in f64. A line may
  // have millions of elements, so each gets a thread.
  void check() const {
    std::vector<int64_t> lines(std::min(checked_lines, lines_));
    for (int64_t sample = 0; sample < std::ssize(lines); ++sample) {
      lines[sample] = sample * (lines_ - 1) / std::max<int64_t>(std::ssize(lines) - 1, 1);
    }
    std::vector<std::vector<Bytes>> inputs;
    inputs.reserve(inputs_.size());
    for (const Block& input : inputs_) {
      inputs.push_back(workload_.reads_columns() ? download_columns(input, lines)
                                                 : download_rows(input, input_bytes(), lines));
    }
    const std::vector<Bytes> outputs = download_rows(output_, output_bytes(), lines);

    std::vector<std::future<void>> checks;
    checks.reserve(lines.size());
    for (size_t sample = 0; sample < lines.size(); ++sample) {
      checks.push_back(std::async(std::launch::async, [&, sample] {
        const Line a = values_of(inputs[0][sample]);
        const Line b = inputs.size() > 1 ? values_of(inputs[1][sample]) : Line();
        compare(workload_.reference(a, b), outputs[sample], lines[sample]);
      }));
    }
    for (std::future<void>& each : checks) each.get();
  }

 private:
  using Bytes = std::vector<char>;

  size_t input_bytes() const { return lines_ * length_ * element_bytes_; }
  size_t output_bytes() const {
    return workload_.is_reduced() ? lines_ * size_of(output_type_) : input_bytes();
  }

  ww_operand matrix(const char* name, const Block& block) const {
    return ww_tensor_operand(name,
                             ww_tensor_of(reinterpret_cast<void*>(*block), type_, 2, extents_));
  }

  std::vector<Bytes> download_rows(const Block& block, size_t bytes,
                                   const std::vector<int64_t>& rows) const {
    const size_t row_bytes = bytes / lines_;
    std::vector<Bytes> all;
    all.reserve(rows.size());
    for (const int64_t row : rows) {
      all.push_back(rig_.device.download<char>(*block + row * row_bytes, row_bytes));
    }
    return all;
  }

  // The matrix passes through one small buffer, since fresh memory costs more than the transfer.
  std::vector<Bytes> download_columns(const Block& block,
                                      const std::vector<int64_t>& columns) const {
    const int64_t row_bytes = lines_ * element_bytes_;
    const int64_t band_rows = std::clamp<int64_t>(download_bytes / row_bytes, 1, length_);
    Bytes band(band_rows * row_bytes);
    std::vector<Bytes> all(columns.size(), Bytes(length_ * element_bytes_));
    for (int64_t first = 0; first < length_; first += band_rows) {
      const int64_t rows = std::min(band_rows, length_ - first);
      rig_.device.download(band.data(), *block + first * row_bytes, rows * row_bytes);
      for (size_t sample = 0; sample < columns.size(); ++sample) {
        const char* const from = &band[columns[sample] * element_bytes_];
        char* const to = &all[sample][first * element_bytes_];
        element_bytes_ == 2 ? gather<2>(to, from, row_bytes, rows)
                            : gather<4>(to, from, row_bytes, rows);
      }
    }
    return all;
  }

  template <int Size>
  static void gather(char* to, const char* from, int64_t stride, int64_t count) {
    for (int64_t index = 0; index < count; ++index) {
      std::memcpy(to + index * Size, from + index * stride, Size);
    }
  }

  Line values_of(const Bytes& line) const {
    Line values(length_);
    for (int64_t index = 0; index < length_; ++index) {
      values[index] = decode(type_, &line[index * element_bytes_]);
    }
    return values;
  }

  void compare(const Line& wanted, const Bytes& output, int64_t line) const {
    const auto require_near = [&](double got, double value, double bound) {
      if (std::abs(got - value) <= bound) return;
      throw Error(Failure::check,
                  fmt::format("{} on {} x {} gives {} for {} in line {}", workload_.name,
                              extents_[0], extents_[1], got, value, line));
    };
    if (output_type_ == WW_TYPE_I64) {
      int64_t index = 0;
      std::memcpy(&index, output.data(), sizeof index);
      return require_near(static_cast<double>(index), wanted[0], 0);
    }
    // The arithmetic is f32 on terms of about 1, which may cancel; softmax's are all positive.
    const bool is_positive = workload_.name == "softmax";
    const double terms = workload_.is_reduced() ? std::sqrt(length_) : 1;
    const Rounding rounding = rounding_of(type_);
    for (size_t index = 0; index < wanted.size(); ++index) {
      const double size = std::abs(wanted[index]);
      require_near(
          decode(type_, &output[index * element_bytes_]), wanted[index],
          rounding.relative * size + rounding.absolute + 1e-4 * (is_positive ? size : terms));
    }
  }

  Rig& rig_;
  const Workload& workload_;
  ww_type type_, output_type_;
  int64_t element_bytes_;
  int64_t extents_[2], transposed_[2];
  int64_t lines_, length_;
  std::vector<Block> inputs_;
  Block output_;
};

}  // namespace

FusionResult measure_fusion(Rig& rig, Stopwatch& stopwatch, const FusionShape& shape) {
  Device& device = rig.device;
  const Block workspace = device.memory().take(workspace_bytes);
  std::vector<Operands> copies = {Operands(rig, shape, 0)};
  FusionResult result{shape};
  device.synchronize();
  const Clock clock;
  copies[0].run(workspace);
  result.first_call_ms = 1000 * clock.seconds();
  copies[0].check();

  const size_t rotated_bytes = device.is_emulator() ? 0 : 4 * rig.library.device_info().l2_bytes;
  while (copies.size() < most_copies && copies.size() * copies[0].bytes() < rotated_bytes) {
    copies.emplace_back(rig, shape, copies.size());
  }
  result.copies = static_cast<int>(copies.size());
  const int calls = device.is_emulator() ? 1 : std::max(result.copies, 8);
  const Replay replay(device, calls, [&] {
    for (int call = 0; call < calls; ++call) copies[call % copies.size()].run(workspace);
  });
  result.ours_us = stopwatch.race({&replay}, 1, device.is_emulator() ? 1 : 11)[0].median_us;
  result.floor_us = static_cast<double>(copies[0].bytes()) / ceilings_of(device).bytes_per_us;
  return result;
}

}  // namespace warpwright::harness
