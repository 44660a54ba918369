// Runs a Program for many rows of inputs at once, each in a lane of the CPU's vectors. Those cannot
// multiply or divide 64-bit integers, so the values are doubles, which are exact while they are
// small. A run says whether they were.
#pragma once

#include "lib/expression/program.hpp"

namespace warpwright::runtime {

// Rows of inputs, which differ in the first `width`. Each is given as a slot of `values`.
struct InputTable {
  const Program::Slots& values;
  std::size_t width;
  Words varying;  // Row by row.
  Words common;

  std::size_t size() const { return width + common.size(); }
  std::int64_t at(std::size_t row, std::size_t input) const {
    return values[input < width ? varying[row * width + input] : common[input - width]];
  }
};

class Lanes {
 public:
  static constexpr std::size_t most = 32;

  // Lane i gets rows[i]. Returns false if the results may differ from Program::run()'s, the CPU
  // lacks vectors, or the program has too many slots. Throws StatusError if it is damaged, or has a
  // condition.
  bool run(const Program& program, const InputTable& table, std::span<const Words::Word> rows);

  // A slot's lanes. They last until this thread runs lanes again.
  const double* operator[](std::size_t slot) const { return values_ + slot % most_slots * stride_; }

 private:
  class Evaluator;
  static constexpr std::size_t most_slots = 256;

  const double* values_ = nullptr;
  std::size_t stride_ = 0;
};

}  // namespace warpwright::runtime
