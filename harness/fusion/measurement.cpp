#include "harness/fusion/measurement.hpp"

#include <fmt/core.h>
#include <warpwright/tensor.h>

#include <algorithm>
#include <cstring>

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

  // Compares whole lines, spread from the first to the last, with a reference in f64.
  void check() const {
    const auto output = rig_.device.download<char>(*output_, output_bytes());
    std::vector<std::vector<char>> inputs;
    inputs.reserve(inputs_.size());
    for (const Block& input : inputs_) {
      inputs.push_back(rig_.device.download<char>(*input, input_bytes()));
    }
    const int64_t count = std::min(checked_lines, lines_);
    for (int64_t sample = 0; sample < count; ++sample) {
      const int64_t line = sample * (lines_ - 1) / std::max<int64_t>(count - 1, 1);
      const Line wanted =
          workload_.reference(read(inputs.front(), line), read(inputs.back(), line));
      for (size_t index = 0; index < wanted.size(); ++index) {
        compare(wanted[index], &output[(line * wanted.size() + index) * size(output_type_)], line);
      }
    }
  }

 private:
  static size_t size(ww_type type) { return fusion::find_type(type)->bytes; }
  size_t input_bytes() const { return lines_ * length_ * size(type_); }
  size_t output_bytes() const {
    return workload_.is_reduced() ? lines_ * size(output_type_) : input_bytes();
  }

  ww_operand matrix(const char* name, const Block& block) const {
    return ww_tensor_operand(name,
                             ww_tensor_of(reinterpret_cast<void*>(*block), type_, 2, extents_));
  }

  Line read(const std::vector<char>& matrix, int64_t line) const {
    Line values(length_);
    for (int64_t index = 0; index < length_; ++index) {
      const int64_t at = workload_.reads_columns() ? index * lines_ + line : line * length_ + index;
      values[index] = decode(type_, &matrix[at * size(type_)]);
    }
    return values;
  }

  void compare(double wanted, const char* element, int64_t line) const {
    double got = 0;
    double bound = 0;
    if (output_type_ == WW_TYPE_I64) {
      int64_t index = 0;
      std::memcpy(&index, element, sizeof index);
      got = static_cast<double>(index);
    } else {
      // The arithmetic is f32 on terms of about 1, which may cancel; softmax's are all positive.
      got = decode(type_, element);
      const double terms = workload_.name == "softmax" ? std::abs(wanted)
                           : workload_.is_reduced()    ? std::sqrt(length_)
                                                       : 1;
      const Rounding rounding = rounding_of(type_);
      bound = rounding.relative * std::abs(wanted) + rounding.absolute + 1e-4 * terms;
    }
    if (std::abs(got - wanted) <= bound) return;
    throw Error(Failure::check,
                fmt::format("{} on {} x {} gives {} for {} in line {}", workload_.name, extents_[0],
                            extents_[1], got, wanted, line));
  }

  Rig& rig_;
  const Workload& workload_;
  ww_type type_, output_type_;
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
