#include "generator/fusion/kernels/packets.hpp"

#include "generator/fusion/kernels/arithmetic.hpp"

namespace warpwright::fusion {

using ir::Space;
using ir::Value;

Packets::Packets(Frame& frame) : frame_(frame), program_(frame.program), invariant_{1} {
  if (std::ranges::count(program_.nodes, Op::random, &Node::op) > 0) random_bits_.emplace(frame);
  hoist();
}

void Packets::publish(NodeId reduction, Lanes result) {
  invariant_.values[reduction] = std::move(result);
  published_ |= program_.uses[reduction].reductions;
  hoist();
}

void Packets::hoist() {
  for (NodeId id = 0; id < std::ssize(program_.nodes); ++id) {
    const Signature::Uses& uses = program_.uses[id];
    if (uses.views == 0 && (uses.reductions & ~published_) == 0) evaluate(invariant_, id);
  }
}

void Packets::fetch(Packet& packet, std::span<const NodeId> roots) {
  Mask wanted = 0;
  for (const NodeId root : roots) wanted |= program_.uses[root].views;
  for (const Node& node : program_.nodes) {
    if (node.op != Op::load || (wanted & bit(node.slot)) == 0 ||
        packet.fetched.contains(node.slot)) {
      continue;
    }
    packet.fetched[node.slot] = read(node.slot, packet.addresses[node.slot], packet.width);
  }
}

const Lanes& Packets::evaluate(Packet& packet, NodeId id) {
  for (const Packet* holder : {&invariant_, &packet}) {
    if (const auto found = holder->values.find(id); found != holder->values.end()) {
      return found->second;
    }
  }
  // Arguments first, so that the recursion through a long chain needs little stack.
  for (const NodeId argument : program_.nodes[id].arguments) evaluate(packet, argument);
  return packet.values[id] = compute_lanes(packet, program_.nodes[id]);
}

[[gnu::noinline]] Lanes Packets::compute_lanes(Packet& packet, const Node& node) {
  Lanes lanes;
  switch (node.op) {
    case Op::scalar:
      return {ir::cast("bitcast", frame_.word(frame_.places.scalar(node.slot)),
                       working_type(node.type))};
    case Op::count:
      return {frame_.word(Word::inner_count)};
    case Op::load: {
      const Value& vector = packet.fetched.at(node.slot);
      const std::string element = memory_type(node.type);
      lanes = ir::unpack(vector, element, vector.type == element ? 1 : packet.width);
      break;
    }
    case Op::gather:
      lanes = gather(packet, node, evaluate(packet, node.arguments[0]));
      break;
    case Op::offset:
      return offsets(packet, node.slot);
    case Op::random:
      return random(packet, node);
    default: {
      int width = 1;
      for (const NodeId argument : node.arguments) {
        width = std::max(width, static_cast<int>(evaluate(packet, argument).size()));
      }
      for (int lane = 0; lane < width; ++lane) {
        ir::Values arguments;
        for (const NodeId argument : node.arguments) {
          arguments.push_back(lane_of(evaluate(packet, argument), lane));
        }
        lanes.push_back(compute(frame_.writer, program_, node, arguments));
      }
      return lanes;
    }
  }
  for (Value& element : lanes) element = from_memory(element, node.type);
  return lanes;
}

Lanes Packets::gather(const Packet& packet, const Node& node, const Lanes& index) {
  const std::size_t view = node.slot;
  const std::string element = memory_type(node.type);
  const auto read_at = [&](int lane, int width) {
    if (frame_.form.access[view] == Access::uniform) width = 1;
    const ir::Variable vector({&frame_.writer, ir::vector_type(element, width), "zeroinitializer"});
    index_table(view, lane_address(view, packet.addresses[view], lane), index[lane],
                program_.nodes[node.arguments[0]].type,
                [&](const Value& address) { vector.set(read(view, address, width)); });
    return ir::unpack(vector.get(), element, width);
  };
  if (index.size() == 1) return read_at(0, packet.width);
  Lanes lanes;
  for (int lane = 0; lane < packet.width; ++lane) lanes.push_back(read_at(lane, 1)[0]);
  return lanes;
}

Lanes Packets::offsets(const Packet& packet, std::size_t view) {
  const Access access = frame_.form.access[view];
  const Value& first = packet.addresses[view];
  Lanes lanes = {first};
  for (int lane = 1; lane < packet.width && access != Access::uniform; ++lane) {
    lanes.push_back(access == Access::vector ? first + lane : lane_address(view, first, lane));
  }
  return lanes;
}

Lanes Packets::random(const Packet& packet, const Node& node) {
  const Lanes positions = offsets(packet, node.slot);
  const bool in_fours = frame_.form.access[node.slot] == Access::vector && packet.width % 4 == 0;
  Lanes lanes;
  while (lanes.size() < positions.size()) {
    const Value& position = positions[lanes.size()];
    const Lanes more = in_fours ? random_bits_->four(position, node.immediate)
                                : Lanes{random_bits_->one(position, node.immediate)};
    lanes.insert(lanes.end(), more.begin(), more.end());
  }
  return lanes;
}

std::vector<NodeId> Packets::roots_of(std::span<const std::size_t> outputs) const {
  std::vector<NodeId> roots;
  for (const std::size_t output : outputs) {
    roots.push_back(program_.outputs[output].value);
    if (program_.outputs[output].index >= 0) roots.push_back(program_.outputs[output].index);
  }
  return roots;
}

void Packets::store(Packet& packet, std::size_t output) {
  const NodeId value = program_.outputs[output].value;
  const NodeId index = program_.outputs[output].index;
  const std::size_t view = program_.signature.outputs[output].view;
  const Value& address = packet.addresses[view];
  const auto store_as = [&](Type type) {
    const int bytes = type.info().bytes;
    Lanes elements;
    for (const Value& lane : evaluate(packet, value)) {
      elements.push_back(to_memory(lane, program_.nodes[value].type, type));
    }
    elements.resize(packet.width, elements[0]);
    if (index < 0) return write(view, address, elements, bytes);
    const Lanes& places = evaluate(packet, index);
    for (int lane = 0; lane < std::ssize(places); ++lane) {
      index_table(view, lane_address(view, address, lane), places[lane], program_.nodes[index].type,
                  [&](const Value& place) {
                    write(view, place, places.size() == 1 ? elements : Lanes{elements[lane]},
                          bytes);
                  });
    }
  };
  if (program_.type_of(view) != any_type) return store_as({program_.type_of(view)});
  for (const TypeInfo& type : types) {
    frame_.writer.when(frame_.word(view, WordLayout::type) == type.code,
                       [&] { store_as({type.code}); });
  }
}

void Packets::by_access(std::size_t view, const std::function<void(bool)>& body) {
  const Access access = frame_.form.access[view];
  // The results of short rows are a large part of their traffic, so they move in vectors too.
  const bool is_either = access == Access::either ||
                         (access == Access::once && frame_.form.schedule == Schedule::short_rows);
  if (!is_either) return body(access == Access::vector || access == Access::staged);
  const Value flag = (frame_.word(Word::vector_views) >> static_cast<std::int64_t>(view)) & 1;
  frame_.writer.when(
      flag == 1, [&] { body(true); }, [&] { body(false); });
}

Value Packets::lane_address(std::size_t view, const Value& address, int lane) {
  return lane == 0 ? address : address + frame_.word(view, WordLayout::lane_stride) * lane;
}

Value Packets::read(std::size_t view, const Value& address, int width) {
  const std::string element = memory_type({program_.type_of(view)});
  const int bytes = frame_.element_bytes(view);
  if (width == 1 || frame_.form.access[view] == Access::uniform) {
    return ir::load(Space::global, address, element, bytes);
  }
  const std::string type = ir::vector_type(element, width);
  const ir::Variable vector({&frame_.writer, type, "poison"});
  by_access(view, [&](bool is_vector) {
    if (is_vector) return vector.set(ir::load(Space::global, address, type, width * bytes));
    Lanes elements;
    for (int lane = 0; lane < width; ++lane) {
      elements.push_back(read(view, lane_address(view, address, lane), 1));
    }
    vector.set(ir::pack(elements));
  });
  return vector.get();
}

void Packets::write(std::size_t view, const Value& address, const Lanes& elements, int bytes) {
  const int width = static_cast<int>(elements.size());
  by_access(view, [&](bool is_vector) {
    if (is_vector) return ir::store(Space::global, address, ir::pack(elements), width * bytes);
    for (int lane = 0; lane < width; ++lane) {
      ir::store(Space::global, lane_address(view, address, lane), elements[lane], bytes);
    }
  });
}

void Packets::index_table(std::size_t view, const Value& address, const Value& index, Type type,
                          const std::function<void(const Value&)>& body) {
  const bool is_signed = type.is(Category::signed_integer);
  const Value extent = frame_.word(view, WordLayout::table_extent);
  Value place = ir::cast(is_signed ? "sext" : "zext", index, "i64");
  if (is_signed) place = select(place < 0, place + extent, place);
  frame_.writer.when(ir::compare("icmp ult", place, extent),
                     [&] { body(address + place * frame_.word(view, WordLayout::table_stride)); });
}

}  // namespace warpwright::fusion
