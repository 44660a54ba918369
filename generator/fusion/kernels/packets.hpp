// Loading, evaluating and storing packets, for every schedule.
#pragma once

#include <map>
#include <optional>

#include "generator/fusion/kernels/random.hpp"

namespace warpwright::fusion {

// A node's value for each element of a packet, or one value for all of them.
using Lanes = ir::Values;

inline const ir::Value& lane_of(const Lanes& lanes, int lane) {
  return lanes[lanes.size() == 1 ? 0 : lane];
}

struct Packet {
  int width;
  ir::Values addresses;                      // By view.
  std::map<std::size_t, ir::Value> fetched;  // Vectors of the views' memory types.
  std::map<NodeId, Lanes> values;
};

class Packets {
 public:
  explicit Packets(Frame& frame);

  // Makes a reduction's result known to all packets from here on.
  void publish(NodeId reduction, Lanes result);
  // The value of a node that needs only scalars and such results.
  const Lanes& invariant(NodeId id) const { return invariant_.values.at(id); }

  // Issues the loads that `roots` need and the packet lacks. Their latencies overlap only if all
  // the packets of a trip are fetched before any is evaluated.
  void fetch(Packet& packet, std::span<const NodeId> roots);
  const Lanes& evaluate(Packet& packet, NodeId id);

  // What the outputs with these indices need. Evaluate all before storing any: an output may be an
  // input too.
  std::vector<NodeId> roots_of(std::span<const std::size_t> outputs) const;
  void store(Packet& packet, std::size_t output);

 private:
  // Computes what no longer depends on the element, so that no loop repeats it.
  void hoist();
  Lanes compute_lanes(Packet& packet, const Node& node);
  Lanes gather(const Packet& packet, const Node& node, const Lanes& index);
  Lanes offsets(const Packet& packet, std::size_t view);
  Lanes random(const Packet& packet, const Node& node);

  // Calls `body` with whether the view moves in vectors; for Access::either, under each condition.
  void by_access(std::size_t view, const std::function<void(bool is_vector)>& body);
  ir::Value lane_address(std::size_t view, const ir::Value& address, int lane);
  ir::Value read(std::size_t view, const ir::Value& address, int width);
  void write(std::size_t view, const ir::Value& address, const Lanes& elements, int bytes);
  // Calls `body` with the address that `index` selects in a table, unless it is out of range.
  void index_table(std::size_t view, const ir::Value& address, const ir::Value& index, Type type,
                   const std::function<void(const ir::Value&)>& body);

  Frame& frame_;
  const Program& program_;
  std::optional<RandomBits> random_bits_;
  Packet invariant_;
  Mask published_ = 0;
};

}  // namespace warpwright::fusion
