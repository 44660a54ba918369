#include "generator/fusion/kernels/online_sum.hpp"

#include <limits>

#include "generator/fusion/kernels/arithmetic.hpp"
#include "generator/fusion/language/online.hpp"

namespace warpwright::fusion {
namespace {

using ir::Value;
using ir::Values;

Value plus(const Value& a, const Value& b) { return ir::binary("fadd", a, b); }
Value minus(const Value& a, const Value& b) { return ir::binary("fsub", a, b); }
Value times(const Value& a, const Value& b) { return ir::binary("fmul", a, b); }
Value exceeds(const Value& a, const Value& b) { return ir::compare("fcmp ogt", a, b); }

Value multiply_add(const Value& a, const Value& b, const Value& c) {
  return a.writer->call(a.type, a.type == "float" ? "llvm.fma.f32" : "llvm.fma.f64", {a, b, c});
}

Value in_pairs(Values values, const std::function<Value(const Value&, const Value&)>& combine) {
  for (std::size_t span = 1; span < values.size(); span *= 2) {
    for (std::size_t at = 0; at < values.size(); at += 2 * span) {
      values[at] = combine(values[at], values[at + span]);
    }
  }
  return values[0];
}

class Exponentials : public OnlineSum {
 public:
  Exponentials(Frame& frame, const Node& term) : frame_(frame), term_(term) {}

  // With a finite center, a value of -Inf adds 0 even if it comes first.
  State identity() const override {
    const Value zero = Value{&frame_.writer, working_type(term_.type)}.like(0);
    return {zero.like_real(zero.type == "float" ? std::numeric_limits<float>::lowest()
                                                : std::numeric_limits<double>::lowest()),
            zero};
  }

  // The center moves only by more than 1. So the rounding errors of earlier moves shrink with each,
  // and do not pile up along a row that keeps rising.
  State add(const State& state, const Values& values) const override {
    const Value top = in_pairs(values, [&](const Value& a, const Value& b) { return max(a, b); });
    const Value moved = select(exceeds(minus(top, state[center]), top.like(1)), top, state[center]);
    Values terms;
    for (const Value& value : values) terms.push_back(exp(minus(value, moved)));
    return {moved, plus(result(state, moved), in_pairs(terms, plus))};
  }

  State merge(const State& a, const State& b) const override {
    const Value top = max(a[center], b[center]);
    return {top, plus(result(a, top), result(b, top))};
  }

  Value result(const State& state, const Value& about) const override {
    return times(state[sum], exp(minus(state[center], about)));
  }

 private:
  enum Field : std::uint8_t { center, sum };

  Value max(const Value& a, const Value& b) const { return extreme(Op::maximum, a, b, term_.type); }
  Value exp(const Value& x) const { return compute(frame_.writer, frame_.program, term_, {x}); }

  Frame& frame_;
  const Node& term_;
};

// The center stays near the mean, so nothing cancels. It need not be exact, because the state also
// has the sum of the distances to it. The center is finite exactly if all the values are.
class Squares : public OnlineSum {
 public:
  Squares(Frame& frame, Type type) : zero_(Value{&frame.writer, working_type(type)}.like(0)) {}

  State identity() const override { return {zero_, zero_, zero_, zero_}; }

  State add(const State& state, const Values& values) const override {
    const Value size = zero_.like(std::ssize(values));
    const Value share = zero_.like_real(1.0 / static_cast<double>(values.size()));
    Values shares, offsets;
    for (const Value& value : values) shares.push_back(times(value, share));
    const Value mean = in_pairs(shares, plus);
    Value total = zero_;
    for (const Value& value : values) {
      offsets.push_back(minus(value, mean));
      total = multiply_add(offsets.back(), offsets.back(), total);
    }
    return merge(state, {mean, size, in_pairs(offsets, plus), total});
  }

  // The center of the heavier state moves toward that of the lighter.
  State merge(const State& a, const State& b) const override {
    const Value is_tie = ir::compare("fcmp oeq", a[count], b[count]);
    const Value is_b = exceeds(b[count], a[count]) | (is_tie & exceeds(b[center], a[center]));
    const Value heavy = select(is_b, b[center], a[center]);
    const Value light = select(is_b, a[center], b[center]);
    const Value both = plus(a[count], b[count]);
    const Value share = times(select(is_b, a[count], b[count]), rough_inverse(both));
    const Value mean = plus(heavy, minus(times(light, share), times(heavy, share)));
    const State first = moved(a, mean), second = moved(b, mean);
    return {mean, both, plus(first[distances], second[distances]),
            plus(first[squares], second[squares])};
  }

  // If the values are finite, only an overflow can have left Inf or NaN in the sum.
  Value result(const State& state, const Value& about) const override {
    const Value total = moved(state, about)[squares];
    const auto is_finite = [](const Value& x) { return ir::compare("fcmp ord", minus(x, x), x); };
    const Value is_defined = is_finite(state[center]) & ir::compare("fcmp ord", about, about);
    const Value sum = select(is_finite(total), select(exceeds(total, zero_), total, zero_),
                             zero_.like_real(std::numeric_limits<double>::infinity()));
    return select(is_defined, sum, zero_.like_real(std::numeric_limits<double>::quiet_NaN()));
  }

 private:
  enum Field : std::uint8_t { center, count, distances, squares };

  // The sum of (d + shift)^2 is that of d^2, and shift times the sums of d and of d + shift.
  static State moved(const State& state, const Value& to) {
    const Value shift = minus(state[center], to);
    const Value shifted = multiply_add(state[count], shift, state[distances]);
    return {to, state[count], shifted,
            multiply_add(shift, plus(state[distances], shifted), state[squares])};
  }

  // Of a count. That of 0 is finite.
  static Value rough_inverse(const Value& elements) {
    const Value narrow = ir::cast("fptrunc", elements, "float");
    const Value least_one = extreme(Op::maximum, narrow, narrow.like(1), {WW_TYPE_F32});
    return ir::cast("fpext",
                    narrow.writer->assembly("float", "rcp.approx.ftz.f32 $0, $1;", {least_one}),
                    elements.type);
  }

  Value zero_;
};

}  // namespace

std::unique_ptr<OnlineSum> OnlineSum::of(Frame& frame, const Node& reduction) {
  switch (static_cast<Reducer>(reduction.immediate)) {
    case Reducer::exponentials:
      return std::make_unique<Exponentials>(frame,
                                            frame.program.nodes[reduction.arguments[online_term]]);
    case Reducer::squares:
      return std::make_unique<Squares>(frame, reduction.type);
    default:
      return nullptr;
  }
}

}  // namespace warpwright::fusion
