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
  static constexpr std::size_t most = 64, in_vector = 4;
  static std::size_t vectors_for(std::size_t rows) { return (rows + in_vector - 1) / in_vector; }

  // Gets the pages that most programs need.
  Lanes();

  // Lane i gets rows[i]. Returns false if the results may differ from Program::run()'s, the CPU
  // lacks vectors, or the program has too many slots. Throws StatusError if it is damaged, or has a
  // condition.
  bool run(const Program& program, const InputTable& table, std::span<const Words::Word> rows);

  // A slot's lanes, after a run that returned true.
  const double* operator[](std::size_t slot) const {
    return values_.data() + slot % most_slots * vectors_ * in_vector;
  }
  // Gives each lane's weighted sum of these slots; without weights, each is 1. `copies` gets the
  // first vector of each slot, then the second, and so on.
  void add_up(Words slots, const double* weights, double* sums, float* copies) const;

 private:
  class Evaluator;
  static constexpr std::size_t most_slots = 256;

  std::size_t vectors_ = 0;  // In a slot.
  alignas(64) std::array<double, most_slots * most> values_;
};

}  // namespace warpwright::runtime
