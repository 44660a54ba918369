#include "lib/expression/lanes.hpp"

#include <cmath>
#include <memory>

#ifdef __x86_64__
#define WW_VECTORS gnu::target("avx2")
#else
#define WW_VECTORS
#endif

namespace warpwright::runtime {
namespace {

#ifdef __x86_64__
using Doubles [[gnu::vector_size(32), gnu::may_alias]] = double;
bool has_vectors() { return __builtin_cpu_supports("avx2"); }
[[WW_VECTORS]] Doubles truncated(Doubles value) {
  constexpr int quietly_toward_zero = 11;
  return __builtin_ia32_roundpd256(value, quietly_toward_zero);
}
#else
using Doubles [[gnu::vector_size(16), gnu::may_alias]] = double;
bool has_vectors() { return true; }
Doubles truncated(Doubles value) { return Doubles{std::trunc(value[0]), std::trunc(value[1])}; }
#endif

constexpr std::size_t lanes_in_vector = sizeof(Doubles) / sizeof(double);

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
    struct alignas(64) Storage {
      Doubles values[most_slots * most / lanes_in_vector];
    };
    // Only the pages that programs use get memory.
    thread_local const auto of_thread = std::make_unique_for_overwrite<Storage>();
    Evaluator evaluator(of_thread->values, (rows.size() + lanes_in_vector - 1) / lanes_in_vector);
    lanes.values_ = reinterpret_cast<const double*>(evaluator.values_);
    lanes.stride_ = evaluator.vectors_ * lanes_in_vector;
    evaluator.load(program, table, rows);
    evaluator.compute(program);
    return evaluator.was_exact();
  }

 private:
  [[WW_VECTORS]] Evaluator(Doubles* values, std::size_t vectors)
      : values_(values), vectors_(vectors) {}

  Doubles* slot(std::size_t index) const { return values_ + index % most_slots * vectors_; }

  [[WW_VECTORS]] Doubles watched(Doubles value) {
    using Bits [[gnu::vector_size(sizeof(Doubles))]] = std::int64_t;
    const auto size = reinterpret_cast<Doubles>(reinterpret_cast<Bits>(value) & INT64_MAX);
    largest_ = largest_ > size ? largest_ : size;
    return value;
  }

  [[WW_VECTORS]] bool was_exact() const {
    for (std::size_t lane = 0; lane < lanes_in_vector; ++lane) {
      if (!(largest_[lane] < exact_below)) return false;
    }
    return true;
  }

  [[WW_VECTORS]] void fill(Doubles* out, std::int64_t value) {
    const Doubles all = watched(in_every_lane(static_cast<double>(value)));
    for (std::size_t index = 0; index < vectors_; ++index) out[index] = all;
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
    for (std::size_t lane = 0; lane < vectors_ * lanes_in_vector; ++lane)
      starts[lane] = rows[std::min(lane, rows.size() - 1)] * table.width;
    const Words inputs = program.inputs_;
    for (std::size_t index = 0; index < inputs.size(); ++index, ++next) {
      const std::size_t input = inputs[index];
      require_sound(input < table.size());
      if (input >= table.width) {
        fill(slot(next), table.at(0, input));
        continue;
      }
      for (std::size_t vector = 0; vector < vectors_; ++vector) {
        Doubles gathered{};
#pragma GCC unroll 4
        for (std::size_t lane = 0; lane < lanes_in_vector; ++lane) {
          const std::size_t start = starts[vector * lanes_in_vector + lane];
          gathered[lane] = static_cast<double>(table.values[table.varying[start + input]]);
        }
        slot(next)[vector] = watched(gathered);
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
    for (std::size_t lane = 0; lane < lanes_in_vector; ++lane) {
      value[lane] = static_cast<double>(runtime::compute(Which, static_cast<std::int64_t>(a[lane]),
                                                         static_cast<std::int64_t>(b[lane]), 0));
    }
    return watched(value);
  }

  template <Operation Which, std::size_t Count>
  [[WW_VECTORS]] void apply(Words nodes) {
    for (std::size_t at = 0; at < nodes.size(); at += 1 + Count) {
      Doubles* out = slot(nodes[at]);
      const Doubles* a = slot(nodes[at + 1]);
      const Doubles* b = slot(nodes[at + std::min<std::size_t>(2, Count)]);
      const Doubles* c = slot(nodes[at + Count]);
      for (std::size_t index = 0; index < vectors_; ++index)
        out[index] = value_of<Which>(a[index], b[index], c[index]);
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
  Doubles* values_;
  std::size_t vectors_;  // In a slot.
};

bool Lanes::run(const Program& program, const InputTable& table,
                std::span<const Words::Word> rows) {
  return has_vectors() && program.slot_count_ <= most_slots && rows.size() <= most &&
         Evaluator::run(program, table, rows, *this);
}

}  // namespace warpwright::runtime

#undef WW_VECTORS
