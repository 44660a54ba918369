#include "generator/fusion/kernels/accumulator.hpp"

#include <limits>

#include "generator/fusion/kernels/arithmetic.hpp"
#include "generator/fusion/language/online.hpp"

namespace warpwright::fusion {
namespace {

using ir::Space;
using ir::Value;

int lanes_of(const LoopForm& form) { return form.schedule == Schedule::columns ? form.width : 1; }

// The most states that a block's warps exchange, for each lane.
int cell_count(const LoopForm& form) {
  return form.schedule == Schedule::columns ? block_threads : largest_team / warp_threads;
}

int field_bytes(Type type) { return std::max(type.info().bytes, 4); }

// From the lane whose number differs in the bit `distance`.
Value exchange(const Value& value, const Value& distance) {
  const auto shuffle = [&](const Value& word) {
    return word.writer->call("i32", "llvm.nvvm.shfl.sync.bfly.i32",
                             {word.like(-1), word, distance, word.like(warp_threads - 1)});
  };
  const int count = value.type == "float" || value.type == "i32" ? 1 : 2;
  ir::Values words =
      ir::unpack(ir::cast("bitcast", value, ir::vector_type("i32", count)), "i32", count);
  for (Value& word : words) word = shuffle(word);
  return ir::cast("bitcast", ir::pack(words), value.type);
}

// Knuth's exact sum: the second is what rounding took from the first.
std::pair<Value, Value> two_sum(const Value& a, const Value& b) {
  const auto minus = [](const Value& x, const Value& y) { return ir::binary("fsub", x, y); };
  const Value sum = ir::binary("fadd", a, b);
  const Value b_part = minus(sum, a);
  return {sum, ir::binary("fadd", minus(a, minus(sum, b_part)), minus(b, b_part))};
}

// Whether `b` is strictly the better of the two. As in NumPy, a NaN is the best.
Value beats(const Value& b, const Value& a, Type type, Reducer reducer) {
  const bool wants_least = reducer == Reducer::argmin;
  if (!type.is_real()) return wants_least ? is_less(b, a, type) : is_less(a, b, type);
  return ir::compare(wants_least ? "fcmp ult" : "fcmp ugt", b, a) & ir::compare("fcmp ord", a, a);
}

}  // namespace

Accumulator::Accumulator(Frame& frame, NodeId reduction)
    : Accumulator(frame, reduction, lanes_of(frame.form)) {}

Accumulator::Accumulator(Frame& frame, NodeId reduction, int lanes)
    : frame_(frame),
      id_(reduction),
      node_(frame.program.nodes[reduction]),
      reducer_(static_cast<Reducer>(node_.immediate)),
      online_(OnlineSum::of(frame, node_)),
      fields_(state_of(frame.program, node_)),
      lanes_(lanes) {
  const State start = identity();
  for (int lane = 0; lane < lanes_; ++lane) states_.emplace_back(start.begin(), start.end());
}

Accumulator::State Accumulator::identity() const {
  if (online_) return online_->identity();
  const Type type = fields_[0];
  const Value zero = Value{&frame_.writer, working_type(type)}.like(0);
  if (reducer_ == Reducer::product) return {zero.like(1)};
  if (reducer_ < Reducer::minimum) return State(fields_.size(), zero);
  const bool wants_least = reducer_ == Reducer::minimum || reducer_ == Reducer::argmin;
  const double infinity = std::numeric_limits<double>::infinity();
  const std::int64_t top = type.info().bytes == 8 ? INT64_MAX : INT32_MAX;
  State state = {type.is_real() ? zero.like_real(wants_least ? infinity : -infinity)
                 : type.is(Category::signed_integer) ? zero.like(wants_least ? top : -top - 1)
                                                     : zero.like(wants_least ? -1 : 0)};
  if (fields_.size() > 1) state.push_back(frame_.writer.constant(INT64_MAX));
  return state;
}

Accumulator::State Accumulator::merge(const State& a, const State& b, bool in_order) const {
  if (online_) return online_->merge(a, b);
  const Type type = fields_[0];
  switch (reducer_) {
    case Reducer::sum:
      return {ir::binary(type.is_real() ? "fadd" : "add", a[0], b[0])};
    case Reducer::compensated_sum: {
      const auto [sum, error] = two_sum(a[0], b[0]);
      return {sum, ir::binary("fadd", ir::binary("fadd", a[1], b[1]), error)};
    }
    case Reducer::product:
      return {ir::binary(type.is_real() ? "fmul" : "mul", a[0], b[0])};
    case Reducer::minimum:
      return {extreme(Op::minimum, a[0], b[0], type)};
    case Reducer::maximum:
      return {extreme(Op::maximum, a[0], b[0], type)};
    default: {
      Value takes = beats(b[0], a[0], type, reducer_);
      if (!in_order) takes = takes | ((b[1] < a[1]) & (beats(a[0], b[0], type, reducer_) ^ 1));
      return {select(takes, b[0], a[0]), select(takes, b[1], a[1])};
    }
  }
}

void Accumulator::set(int lane, const State& state) {
  for (std::size_t field = 0; field < state.size(); ++field) states_[lane][field].set(state[field]);
}

// The packet's own state, for each lane.
std::vector<Accumulator::State> Accumulator::states_of(const std::vector<Lanes>& fields,
                                                       int width) const {
  std::vector<State> states(width);
  for (int lane = 0; lane < width; ++lane) {
    states[lane] = identity();
    for (std::size_t field = 0; field < fields.size(); ++field) {
      states[lane][field] = lane_of(fields[field], lane);
    }
  }
  if (lanes_ == 1 && width > 1) {
    // Inside a packet, a lane's number is cheaper to carry than its 64-bit position.
    const bool has_position = reducer_ >= Reducer::argmin;
    for (int lane = 0; has_position && lane < width; ++lane) {
      states[lane][1] = frame_.writer.constant(lane, "i32");
    }
    for (int span = 1; span < width; span *= 2) {
      for (int lane = 0; lane < width; lane += 2 * span) {
        states[lane] = merge(states[lane], states[lane + span], true);
      }
    }
    if (has_position) {
      const Value step = lane_of(fields[1], 1) - fields[1][0];
      states[0][1] = fields[1][0] + ir::cast("zext", states[0][1], "i64") * step;
    }
  }
  return states;
}

void Accumulator::add(const std::vector<Lanes>& fields, int width, const Value& is_valid) {
  Lanes values = fields[0];
  values.resize(width, fields[0][0]);
  const std::vector<State> states = online_ ? std::vector<State>() : states_of(fields, width);
  for (int lane = 0; lane < lanes_; ++lane) {
    const State before = get(lane);
    State after = online_ ? online_->add(before, values) : merge(before, states[lane], false);
    // An invalid packet repeats a valid one, which changes only a sum or a product.
    for (std::size_t field = 0; reducer_ < Reducer::minimum && field < after.size(); ++field) {
      after[field] = select(is_valid, after[field], before[field]);
    }
    set(lane, after);
  }
}

void Accumulator::merge_in_warp(const Team& team) {
  ir::Writer& writer = frame_.writer;
  const bool by_columns = frame_.form.schedule == Schedule::columns;
  const Value nearest = by_columns ? team.count : writer.constant(1);
  const Value end = ir::cast("trunc", nearest << frame_.word(Word::warp_shift), "i32");
  const ir::Variable distance(ir::cast("trunc", nearest, "i32"));
  writer.repeat([&] { return distance.get() < end; },
                [&] {
                  for (int lane = 0; lane < lanes_; ++lane) {
                    State other = get(lane);
                    for (Value& field : other) field = exchange(field, distance.get());
                    set(lane, merge(get(lane), other, false));
                  }
                  distance.set(distance.get() << 1);
                });
}

// Each warp has a part of the team. The parts meet in shared memory, and every warp merges them
// all.
void Accumulator::combine(const Team& team, const Value& scratch) {
  ir::Writer& writer = frame_.writer;
  merge_in_warp(team);
  const Value shift = frame_.word(Word::warp_shift);
  const Value part_size = writer.constant(1) << shift;
  const Value place_in_part = team.member & (part_size - 1);
  const auto cell = [&](const Value& part) -> Place {
    return [&, index = part * team.count + team.number](std::size_t field) {
      return scratch + cell_count(frame_.form) * lanes_ * bytes_before(field) +
             index * (lanes_ * field_bytes(fields_[field]));
    };
  };
  writer.when(part_size < team.size, [&] {
    writer.when(place_in_part == 0, [&] { write(Space::shared, cell(team.member >> shift)); });
    frame_.barrier();
    for (int lane = 0; lane < lanes_; ++lane) set(lane, identity());
    writer.count(place_in_part, team.size >> shift, part_size,
                 [&](const Value& part) { add_from(Space::shared, cell(part)); });
    merge_in_warp(team);
    if (frame_.program.reductions.size() > 1) frame_.barrier();
  });
}

int Accumulator::scratch_bytes(const Frame& frame) {
  const auto& reductions = frame.program.signature.reductions;
  return cell_count(frame.form) * lanes_of(frame.form) *
         std::ranges::max(reductions, {}, &Signature::Reduction::state_bytes).state_bytes;
}

int Accumulator::bytes_before(std::size_t field) const {
  int bytes = 0;
  for (const Type earlier : std::span(fields_).first(field)) bytes += field_bytes(earlier);
  return bytes;
}

void Accumulator::write(Space space, const Place& place) {
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    Lanes lanes;
    for (const auto& state : states_) lanes.push_back(state[field].get());
    ir::store(space, place(field), ir::pack(lanes),
              std::min(lanes_ * field_bytes(fields_[field]), vector_bytes));
  }
}

void Accumulator::add_from(Space space, const Place& place) {
  std::vector<State> others(lanes_);
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    const std::string type = working_type(fields_[field]);
    const Value vector = ir::load(space, place(field), ir::vector_type(type, lanes_),
                                  std::min(lanes_ * field_bytes(fields_[field]), vector_bytes));
    const Lanes lanes = ir::unpack(vector, type, lanes_);
    for (int lane = 0; lane < lanes_; ++lane) others[lane].push_back(lanes[lane]);
  }
  for (int lane = 0; lane < lanes_; ++lane) set(lane, merge(get(lane), others[lane], false));
}

Accumulator::Place Accumulator::partial(const Value& index) const {
  int earlier = 0;
  for (int other = 0; other < node_.slot; ++other) {
    earlier += frame_.program.signature.reductions[other].state_bytes;
  }
  return [=, this](std::size_t field) {
    return frame_.word(Word::workspace) +
           frame_.word(Word::partials) * (earlier + bytes_before(field)) +
           index * field_bytes(fields_[field]);
  };
}

void Accumulator::write_partial(const Value& index) { write(Space::global, partial(index)); }

void Accumulator::add_partial(const Value& index) { add_from(Space::global, partial(index)); }

void Accumulator::publish(Packets& packets) const {
  Lanes lanes;
  for (int lane = 0; lane < lanes_; ++lane) {
    const State state = get(lane);
    Value value = state.back();
    if (online_) {
      value = online_->result(state, packets.invariant(node_.arguments[online_center])[0]);
    } else if (reducer_ == Reducer::compensated_sum) {  // An infinite sum leaves NaN as its error.
      value = select(ir::compare("fcmp uno", value, value), state[0],
                     ir::binary("fadd", state[0], value));
    }
    lanes.push_back(value);
  }
  packets.publish(id_, std::move(lanes));
}

}  // namespace warpwright::fusion
