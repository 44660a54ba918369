// A reduction's running state in one thread, and how the states of a team become one.
#pragma once

#include "generator/fusion/kernels/online_sum.hpp"

namespace warpwright::fusion {

// Where a thread is among those that share an outer index.
struct Team {
  ir::Value member, size;
  ir::Value number, count;  // Of the teams in the block.
};

// Rows have one state in a thread, and columns one for each element of a packet. The order in which
// states merge is fixed by the launch, so results repeat.
class Accumulator {
 public:
  Accumulator(Frame& frame, NodeId reduction);
  Accumulator(Frame& frame, NodeId reduction, int lanes);

  // What it needs of each element.
  std::span<const NodeId> roots() const {
    return std::span(node_.arguments).first(online_ ? 1 : node_.arguments.size());
  }

  // `fields` are the values of roots().
  void add(const std::vector<Lanes>& fields, int width, const ir::Value& is_valid);

  // Leaves every member with the state of the whole team. All threads of the block must call it.
  void combine(const Team& team, const ir::Value& scratch);
  static int scratch_bytes(const Frame& frame);

  // The partial result with this index, in the workspace.
  void write_partial(const ir::Value& index);
  void add_partial(const ir::Value& index);

  // Makes the result known. That of every earlier reduction must be.
  void publish(Packets& packets) const;

 private:
  using State = ir::Values;

  State identity() const;
  // With `in_order`, no position in `b` is before that in `a`.
  State merge(const State& a, const State& b, bool in_order) const;
  State get(int lane) const { return values_of(states_[lane]); }
  void set(int lane, const State& state);
  std::vector<State> states_of(const std::vector<Lanes>& fields, int width) const;
  void merge_in_warp(const Team& team);

  using Place = std::function<ir::Value(std::size_t field)>;
  void write(ir::Space space, const Place& place);
  void add_from(ir::Space space, const Place& place);
  Place partial(const ir::Value& index) const;
  int bytes_before(std::size_t field) const;

  Frame& frame_;
  NodeId id_;
  const Node& node_;
  Reducer reducer_;
  std::unique_ptr<OnlineSum> online_;
  std::vector<Type> fields_;
  int lanes_;
  std::vector<std::vector<ir::Variable>> states_;  // By lane and field.
};

}  // namespace warpwright::fusion
