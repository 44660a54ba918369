// The kernel of element-wise work and reductions. A team sweeps the inner group once for each pass
// of reductions, and once more for the outputs; element-wise work has only that last sweep.
//
// When several blocks split a sweep, the kernel is launched once for each stage. It takes the
// passes before its stage from the workspace, sweeps for its own, and leaves the partial results
// there.
#include <fmt/core.h>

#include "generator/fusion/kernels/accumulator.hpp"
#include "generator/fusion/kernels/arithmetic.hpp"
#include "generator/fusion/kernels/kernels.hpp"

namespace warpwright::fusion {
namespace {

using ir::Space;
using ir::Value;

class Sweep {
 public:
  explicit Sweep(Frame& frame)
      : frame_(frame),
        writer_(frame.writer),
        form_(frame.form),
        by_rows_(form_.schedule == Schedule::rows),
        step_(by_rows_ ? form_.width : 1),
        packets_(frame) {}

  void write() {
    find_place();
    if (form_.has(Access::staged)) stage_inputs();
    const int passes = frame_.program.signature.passes();
    if (passes > 0) scratch_ = writer_.shared_array(Accumulator::scratch_bytes(frame_));
    for (int pass = 0; pass < passes; ++pass) reduce(pass);
    for (const bool once : {true, false}) write_outputs(once);
  }

 private:
  // A packet that a trip visits. One beyond the end repeats the trip's first: loading and storing
  // that again does no harm, and leaves no branch to keep the trip's loads apart.
  struct Visit {
    Packet packet;
    Value slot;  // Its place among a view's staged packets.
    Value is_valid;
  };
  using Consumer = std::function<void(Packet& packet, const Value& is_valid)>;

  enum class Order : std::uint8_t { forward, backward };

  void find_place() {
    const auto axis = [&](std::string_view name, bool is_x) {
      return frame_.special(fmt::format("{}.{}", name, is_x ? 'x' : 'y'));
    };
    team_ = {axis("tid", by_rows_), axis("ntid", by_rows_), axis("tid", !by_rows_),
             axis("ntid", !by_rows_)};
    // Neighbouring blocks touch neighbouring memory.
    const Value fast = frame_.special("ctaid.x");
    const Value slow = frame_.slow_block();
    split_ = by_rows_ ? fast : slow;
    outer_ = ((by_rows_ ? slow : fast) * team_.count + team_.number) * (by_rows_ ? 1 : form_.width);
    is_live_ = outer_ < frame_.word(Word::outer_count);
    origins_ = frame_.outer_origins(outer_);
    // A team beyond the end sweeps nothing, but still meets the others at barriers.
    count_ = select(is_live_, frame_.word(Word::inner_count), writer_.constant(0));
    head_ = writer_.constant(0);
    if (const auto anchor = anchor_of(frame_.program.signature, form_)) {
      const Value element =
          ir::binary("udiv", origins_[*anchor], head_.like(frame_.element_bytes(*anchor)));
      head_ = minimum((head_ - element) & (step_ - 1), count_);
    }
    packed_ = (count_ - head_) & -step_;
  }

  // Calls `body` for each `unroll` of this thread's whole packets.
  void for_each_trip(int unroll, const std::function<void(std::vector<Visit>)>& body,
                     Order order = Order::forward) {
    const auto narrow = [](const Value& value) { return ir::cast("trunc", value, "i32"); };
    const Value begin = split_ * frame_.word(Word::chunk);
    const Value end = minimum(begin + frame_.word(Word::chunk), packed_);
    const Value distance = team_.size * step_;
    const Value threads = team_.size * team_.count;
    const ir::Variable slot(frame_.special("tid.y") * frame_.special("ntid.x") +
                            frame_.special("tid.x"));
    const auto trip = [&](const Value& first) {
      const Value left = narrow(minimum(end - first, writer_.constant(INT32_MAX)));
      const ir::Values starts = frame_.advance(origins_, 0, form_.nested ? head_ : head_ + first);
      std::vector<Visit> visits;
      for (int later = 0; later < unroll; ++later) {
        const Value ahead = narrow(distance) * later;
        const Value is_valid = later == 0 ? writer_.constant(1, "i1") : ahead < left;
        const Value offset = ir::cast("zext", select(is_valid, ahead, ahead.like(0)), "i64");
        const ir::Values addresses =
            form_.nested ? frame_.advance(starts, writer_.constant(0),
                                          frame_.word(Word::inner_rank), first + offset)
                         : frame_.advance(starts, 0, offset);
        visits.push_back({{form_.width, addresses},
                          slot.get() + select(is_valid, threads * later, threads.like(0)),
                          is_valid});
      }
      body(std::move(visits));
      slot.set(slot.get() + threads * unroll);
    };
    const Value first = begin + team_.member * step_;
    if (frame_.program.reductions.empty()) {  // Each split is one trip.
      writer_.when(first < end, [&] { trip(first); });
    } else if (order == Order::backward) {  // A chunk is a whole number of trips.
      const Value last = first + frame_.word(Word::chunk) - distance * unroll;
      writer_.count(
          writer_.constant(0), frame_.word(Word::chunk), distance * unroll,
          [&](const Value& back) { writer_.when(last - back < end, [&] { trip(last - back); }); });
    } else {
      writer_.count(first, end, distance * unroll, trip);
    }
  }

  std::vector<std::size_t> staged_views() const {
    std::vector<std::size_t> views;
    for (std::size_t view = 0; view < frame_.view_count(); ++view) {
      if (form_.access[view] == Access::staged) views.push_back(view);
    }
    return views;
  }

  int packet_bytes(std::size_t view) const { return form_.width * frame_.element_bytes(view); }

  std::string packet_type(std::size_t view) const {
    return ir::vector_type(memory_type({frame_.program.type_of(view)}), form_.width);
  }

  Value staged_address(std::size_t view, const Value& slot) {
    int earlier = 0;
    for (const std::size_t other : staged_views())
      earlier += other < view ? packet_bytes(other) : 0;
    return writer_.shared_array(0) + frame_.word(Word::staged_packets) * earlier +
           slot * packet_bytes(view);
  }

  // A thread reads back only what it staged itself, so no barrier follows.
  void stage_inputs() {
    constexpr int least_asynchronous_bytes = 4;
    const std::vector<std::size_t> views = staged_views();
    const bool is_asynchronous = std::ranges::all_of(
        views, [&](std::size_t view) { return packet_bytes(view) >= least_asynchronous_bytes; });
    for_each_trip(is_asynchronous ? 1 : 8, [&](const std::vector<Visit>& visits) {
      std::vector<std::function<void()>> stores;
      for (const Visit& visit : visits) {
        for (const std::size_t view : views) {
          const int bytes = packet_bytes(view);
          const Value to = staged_address(view, visit.slot);
          const Value& from = visit.packet.addresses[view];
          if (is_asynchronous) {
            writer_.assembly("void",
                             fmt::format("cp.async.{}.shared.global [$0], [$1], {};",
                                         bytes == vector_bytes ? "cg" : "ca", bytes),
                             {ir::cast("trunc", to, "i32"), from});
          } else {
            const Value vector = ir::load(Space::global, from, packet_type(view), bytes);
            stores.emplace_back([=] { ir::store(Space::shared, to, vector, bytes); });
          }
        }
      }
      for (const auto& store : stores) store();
    });
    if (is_asynchronous) writer_.assembly("void", "cp.async.wait_all;", {});
  }

  void process(std::vector<Visit> visits, const std::vector<NodeId>& roots,
               const Consumer& consume) {
    for (Visit& visit : visits) packets_.fetch(visit.packet, roots);
    for (Visit& visit : visits) {
      for (const NodeId root : roots) packets_.evaluate(visit.packet, root);
    }
    for (Visit& visit : visits) consume(visit.packet, visit.is_valid);
  }

  void sweep(const std::vector<NodeId>& roots, const Consumer& consume,
             Order order = Order::forward) {
    const auto trip = [&](std::vector<Visit> visits) {
      for (Visit& visit : visits) {
        for (const std::size_t view : staged_views()) {
          visit.packet.fetched[view] = ir::load(Space::shared, staged_address(view, visit.slot),
                                                packet_type(view), packet_bytes(view));
        }
      }
      process(std::move(visits), roots, consume);
    };
    for_each_trip(form_.unroll, trip, order);
    if (!form_.ragged) return;
    // The elements before and after the whole packets belong to the first split.
    const Value end = select(split_ == 0, count_ - packed_, writer_.constant(0));
    writer_.count(team_.member, end, team_.size, [&](const Value& loose) {
      const Value index = select(loose < head_, loose, loose + packed_);
      const Packet packet{1, frame_.advance(origins_, 0, index)};
      process({{.packet = packet, .is_valid = writer_.constant(1, "i1")}}, roots, consume);
    });
  }

  void reduce(int pass) {
    std::vector<Accumulator> accumulators;
    std::vector<NodeId> roots;
    for (std::size_t index = 0; index < frame_.program.reductions.size(); ++index) {
      if (frame_.program.signature.reductions[index].pass != pass) continue;
      const Accumulator& added =
          accumulators.emplace_back(frame_, frame_.program.reductions[index]);
      roots.insert(roots.end(), added.roots().begin(), added.roots().end());
    }
    const auto partial = [&](const Value& split) {
      return split * frame_.word(Word::outer_count) + outer_;
    };
    const auto add_partials = [&] {
      const Value splits = select(is_live_, frame_.word(Word::splits), writer_.constant(0));
      writer_.count(team_.member, splits, team_.size, [&](const Value& split) {
        for (Accumulator& accumulator : accumulators) accumulator.add_partial(partial(split));
      });
    };
    const auto add_packet = [&](Packet& packet, const Value& is_valid) {
      for (Accumulator& accumulator : accumulators) {
        std::vector<Lanes> fields;
        for (const NodeId root : accumulator.roots()) {
          fields.push_back(packets_.evaluate(packet, root));
        }
        accumulator.add(fields, packet.width, is_valid);
      }
    };
    // A kernel that stages its inputs is never split.
    const Value stage = form_.has(Access::staged) ? writer_.constant(-1) : frame_.word(Word::stage);
    writer_.when(writer_.constant(pass) < stage, add_partials, [&] { sweep(roots, add_packet); });
    for (Accumulator& accumulator : accumulators) accumulator.combine(team_, scratch_);
    writer_.when(stage == pass, [&] {
      writer_.when(is_live_ & (team_.member == 0), [&] {
        for (Accumulator& accumulator : accumulators) accumulator.write_partial(partial(split_));
      });
      writer_.leave();
    });
    for (const Accumulator& accumulator : accumulators) accumulator.publish(packets_);
  }

  void write_outputs(bool once) {
    std::vector<std::size_t> outputs;
    for (std::size_t index = 0; index < frame_.program.outputs.size(); ++index) {
      const Access access = form_.access[frame_.program.signature.outputs[index].view];
      if ((access == Access::once) == once) outputs.push_back(index);
    }
    if (outputs.empty()) return;
    const std::vector<NodeId> roots = packets_.roots_of(outputs);
    const auto store = [&](Packet& packet, const Value&) {
      for (const std::size_t output : outputs) packets_.store(packet, output);
    };
    // Rows that are too long to stage are read again from their ends, which L2 may still hold.
    if (!once) return sweep(roots, store, form_.online ? Order::backward : Order::forward);
    writer_.when(is_live_ & (team_.member == 0) & (split_ == 0), [&] {
      process({Visit{{by_rows_ ? 1 : form_.width, origins_}}}, roots, store);
    });
  }

  Frame& frame_;
  ir::Writer& writer_;
  const LoopForm& form_;
  bool by_rows_;
  int step_;  // The inner elements of a packet.
  Packets packets_;
  Team team_;
  Value split_, outer_, is_live_, scratch_;
  Value count_, head_, packed_;  // The inner elements: all, before the packets, and in them.
  ir::Values origins_;
};

// Left to itself, ptxas saves registers by issuing half of a trip's loads late, and spends them on
// staged sweeps, which would rather have more blocks.
int resident_threads(const Signature& signature, const LoopForm& form) {
  if (signature.weight > 200 || signature.views.size() > 4) return 0;
  const bool is_lean = !form.nested && !form.ragged && signature.weight <= 64;  // Else it spills.
  return form.has(Access::staged) && is_lean ? 1536 : 1024;
}

}  // namespace

std::string write_sweep(const Program& program, const LoopForm& form, const std::string& name) {
  Frame frame(program, form, name);
  Sweep(frame).write();
  if (form.schedule == Schedule::columns || program.reductions.empty()) {
    return frame.module(block_threads);
  }
  return frame.module(largest_team, resident_threads(program.signature, form));
}

}  // namespace warpwright::fusion
