#include "lib/expression/lanes.hpp"

#include <cmath>

#include "lib/vectors.hpp"

namespace warpwright::runtime {
namespace {

constexpr std::size_t in_vector = Lanes::in_vector;
using Doubles [[gnu::vector_size(in_vector * sizeof(double)), gnu::may_alias]] = double;
using Floats [[gnu::vector_size(in_vector * sizeof(float))]] = float;

#ifdef __x86_64__
[[WW_VECTORS]] Doubles truncated(Doubles value) {
  constexpr int quietly_toward_zero = 11;
  return __builtin_ia32_roundpd256(value, quietly_toward_zero);
}
#else
Doubles truncated(Doubles value) {
  for (std::size_t lane = 0; lane < in_vector; ++lane) value[lane] = std::trunc(value[lane]);
  return value;
}
#endif

// Below this, sums and products are exact, and in no rounding mode does a fraction become whole.
constexpr double exact_below = 0x1p52;

[[WW_VECTORS]] Doubles in_every_lane(double value) { return value - Doubles{}; }

// Division by zero gives 0.
[[WW_VECTORS]] Doubles fraction(Doubles a, Doubles b) {
  return a / (b == 0 ? in_every_lane(std::numeric_limits<double>::infinity()) : b);
}

}  // namespace

class Lanes::Evaluator {
 public:
  [[WW_VECTORS, gnu::flatten]] static bool run(const Program& program, const InputTable& table,
                                               std::span<const Words::Word> rows, Lanes& lanes) {
    Evaluator evaluator(reinterpret_cast<Doubles*>(lanes.values_.data()), lanes.vectors_);
    if (evaluator.first_offset_ == 0) return true;
    evaluator.load(program, table, rows);
    evaluator.compute(program);
    return evaluator.was_exact();
  }

  [[WW_VECTORS]] static void add_up(const Lanes& lanes, Words slots, const double* weights,
                                    double* sums, float* copies) {
    const auto* values = reinterpret_cast<const Doubles*>(lanes.values_.data());
    const std::size_t vectors = lanes.vectors_;
    for (std::size_t vector = 0; vector < vectors; ++vector) {
      Doubles sum{};
      for (std::size_t index = 0; index < slots.size(); ++index, copies += in_vector) {
        const Doubles value = values[slots[index] % most_slots * vectors + vector];
        sum += weights != nullptr ? weights[index] * value : value;
        const Floats copy = __builtin_convertvector(value, Floats);
        std::memcpy(copies, &copy, sizeof copy);
      }
      std::memcpy(sums + vector * in_vector, &sum, sizeof sum);
    }
  }

 private:
  static constexpr std::ptrdiff_t step = sizeof(Doubles);

  [[WW_VECTORS]] Evaluator(Doubles* values, std::size_t vectors)
      : first_end_(reinterpret_cast<char*>(values + vectors)),
        first_offset_(-static_cast<std::ptrdiff_t>(vectors) * step) {}

  // Its vectors have negative offsets, in bytes, so that a loop over them needs no comparison.
  struct Slot {
    char* end;

    Doubles& operator[](std::ptrdiff_t offset) const {
      return *reinterpret_cast<Doubles*>(end + offset);
    }
  };

  Slot slot(std::size_t index) const {
    char* end = first_end_ - static_cast<std::ptrdiff_t>(index % most_slots) * first_offset_;
    asm("" : "+r"(end));  // Or GCC derives one slot's address from another's, for each vector.
    return {end};
  }

  [[WW_VECTORS]] Doubles watched(Doubles value) {
    using Bits [[gnu::vector_size(sizeof(Doubles))]] = std::int64_t;
    const auto size = reinterpret_cast<Doubles>(reinterpret_cast<Bits>(value) & INT64_MAX);
    largest_ = largest_ > size ? largest_ : size;
    return value;
  }

  [[WW_VECTORS]] bool was_exact() const {
    for (std::size_t lane = 0; lane < in_vector; ++lane) {
      if (!(largest_[lane] < exact_below)) return false;
    }
    return true;
  }

  [[WW_VECTORS]] void fill(Slot out, std::int64_t value) {
    const Doubles all = watched(in_every_lane(static_cast<double>(value)));
    for (std::ptrdiff_t offset = first_offset_; offset != 0; offset += step) out[offset] = all;
  }

  [[WW_VECTORS]] void load(const Program& program, const InputTable table,
                           std::span<const Words::Word> rows) {
    std::size_t next = 0;
    for (Words constants = program.constants_; constants.size() > 0; ++next) {
      std::int64_t value = 0;
      std::memcpy(&value, constants.take(Program::words_in_constant).bytes().data(), sizeof value);
      fill(slot(next), value);
    }
    // Spare lanes repeat the last row.
    std::array<std::size_t, most> starts;
    for (std::size_t lane = 0; lane < vectors_for(rows.size()) * in_vector; ++lane)
      starts[lane] = rows[std::min(lane, rows.size() - 1)] * table.width;
    const Words inputs = program.inputs_;
    for (std::size_t index = 0; index < inputs.size(); ++index, ++next) {
      const std::size_t input = inputs[index];
      require_sound(input < table.size());
      if (input >= table.width) {
        fill(slot(next), table.at(0, input));
        continue;
      }
      Words column = table.varying;
      column.take(input);
      const Slot out = slot(next);
      const std::size_t* start = starts.data();
      for (std::ptrdiff_t offset = first_offset_; offset != 0; offset += step, start += in_vector) {
        const auto value = [&](std::size_t lane) {
          return static_cast<double>(table.values[column[start[lane]]]);
        };
        out[offset] = watched(Doubles{value(0), value(1), value(2), value(3)});
      }
    }
  }

  template <Operation Which>
  [[WW_VECTORS]] Doubles value_of(Doubles a, Doubles b, Doubles c) {
    using enum Operation;
    const Doubles zero{}, one = in_every_lane(1);
    switch (Which) {
      case add:
        return watched(a + b);
      case subtract:
        return watched(a - b);
      case multiply:
        return watched(a * b);
      case divide:
        return truncated(fraction(a, b));
      case remainder:
        return b == 0 ? zero : a - truncated(fraction(a, b)) * b;
      case ceil_div: {
        const Doubles exact = fraction(a, b), whole = truncated(exact);
        return whole + (whole < exact ? one : zero);
      }
      case less:
        return a < b ? one : zero;
      case less_equal:
        return a <= b ? one : zero;
      case equal:
        return a == b ? one : zero;
      case not_equal:
        return a != b ? one : zero;
      case logical_and:
        return ((a != 0) & (b != 0)) ? one : zero;
      case logical_or:
        return ((a != 0) | (b != 0)) ? one : zero;
      case min:
        return a < b ? a : b;
      case max:
        return a > b ? a : b;
      case select:
        return a != 0 ? b : c;
      default:
        return lane_by_lane<Which>(a, b);
    }
  }

  template <Operation Which>
  [[WW_VECTORS]] Doubles lane_by_lane(Doubles a, Doubles b) {
    Doubles value{};
    if (!was_exact()) return value;  // The operands may not even fit integers.
    for (std::size_t lane = 0; lane < in_vector; ++lane) {
      value[lane] = static_cast<double>(runtime::compute(Which, static_cast<std::int64_t>(a[lane]),
                                                         static_cast<std::int64_t>(b[lane]), 0));
    }
    return watched(value);
  }

  template <Operation Which, std::size_t Count>
  [[WW_VECTORS]] void apply(Words nodes) {
    for (std::size_t at = 0; at < nodes.size(); at += 1 + Count) {
      const Slot out = slot(nodes[at]), a = slot(nodes[at + 1]);
      const Slot b = slot(nodes[at + std::min<std::size_t>(2, Count)]), c = slot(nodes[at + Count]);
      for (std::ptrdiff_t offset = first_offset_; offset != 0; offset += step)
        out[offset] = value_of<Which>(a[offset], b[offset], c[offset]);
    }
  }

  [[WW_VECTORS]] void compute(const Program& program) {
    const Words runs = program.runs_;
    Words rest = program.slots_;
    for (std::size_t run = 0; run < runs.size(); run += 2) {
      switch (runs[run]) {
#define WW_CASE(name, count, value)                                          \
  case static_cast<std::size_t>(Operation::name):                            \
    apply<Operation::name, count>(rest.take(runs[run + 1] * (1 + (count)))); \
    break;
        WW_OPERATIONS(WW_CASE)
#undef WW_CASE
        default:
          require_sound(false);
      }
    }
  }

  Doubles largest_{};  // In size, of the values so far.
  char* first_end_;
  std::ptrdiff_t first_offset_;
};

Lanes::Lanes() {
  constexpr std::size_t usual_slots = 72;
  std::fill_n(values_.begin(), usual_slots * most, 0);
}

bool Lanes::run(const Program& program, const InputTable& table,
                std::span<const Words::Word> rows) {
  vectors_ = vectors_for(rows.size());
  return has_vectors() && program.slot_count_ <= most_slots && rows.size() <= most &&
         Evaluator::run(program, table, rows, *this);
}

void Lanes::add_up(Words slots, const double* weights, double* sums, float* copies) const {
  Evaluator::add_up(*this, slots, weights, sums, copies);
}

}  // namespace warpwright::runtime
