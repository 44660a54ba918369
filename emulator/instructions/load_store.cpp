// Loads, stores and cp.async.
#include "emulator/instructions/addressing.hpp"
#include "emulator/instructions/polled_barrier.hpp"

namespace warpwright::emulator {
namespace {

struct Size {
  explicit Size(Decoder& decoder) {
    const int choice = decoder.choose({"U8", "U16", "32", "64", "128", "S8", "S16"}, 2);
    bytes = 1U << (choice % 5);
    is_signed = choice >= 5;
  }

  void extend(Words& words) const {
    if (!is_signed) return;
    const uint32_t sign = 1U << (8 * bytes - 1);
    for (uint32_t& value : words.values[0]) value = (value ^ sign) - sign;
    words.taints[0] = words.taints[0].spread();
  }

  uint32_t bytes;
  bool is_signed;
};

// By the opcode's last letter: LDG, LDS, LDL, or plain LD.
Space space_of(const Decoder& decoder) {
  if (decoder.opcode().size() == 2) return Space::generic;
  const char letter = decoder.opcode().back();
  return letter == 'G' ? Space::global : letter == 'S' ? Space::shared : Space::local;
}

Address take_address(Decoder& decoder, Space space) {
  return decoder.address(space == Space::global || space == Space::generic);
}

// A false predicate after the address loads zeros.
Handler load(Decoder& decoder) {
  const Space space = space_of(decoder);
  const Size size(decoder);
  ignore_memory_hints(decoder);
  const Slot d = decoder.destination();
  const Address address = take_address(decoder, space);
  const Predicate reads = decoder.optional_predicate();
  return [=](Step& step) {
    step.require_defined(step.taint_of(reads), "decides whether memory is read");
    const LaneMask active = std::exchange(step.lanes, step.lanes & step.test(reads));
    const WideLanes addresses = step.addresses(address);
    profile(step, space, {Traffic::Use::load, addresses, size.bytes});
    Accessor accessor(step, false);
    Words words;
    for (const int lane : LanesOf(step.lanes)) {
      step.lane = lane;
      words.load(lane, accessor.at(space, addresses[lane], size.bytes), size.bytes);
    }
    if (space == Space::shared) observe_polled_barriers(step, addresses);
    step.lanes = active;
    size.extend(words);
    words.write(step, d, size.bytes);
  };
}

Handler store(Decoder& decoder) {
  const Space space = space_of(decoder);
  const Size size(decoder);
  ignore_memory_hints(decoder);
  const Address address = take_address(decoder, space);
  const Slot data = decoder.destination();
  return [=](Step& step) {
    const WideLanes addresses = step.addresses(address);
    const Words words(step, data, size.bytes);
    const LaneMask global =
        lanes_where([&](uint64_t each) { return Accessor::is_global(space, each); }, addresses);
    step.require_defined(words.taint(size.bytes).only(global), "is stored to global memory");
    profile(step, space, {Traffic::Use::other, addresses, size.bytes});
    Accessor accessor(step, true);
    LaneBytes value;
    for (const int lane : LanesOf(step.lanes)) {
      step.lane = lane;
      words.store(lane, value.place(), size.bytes);
      accessor.put(space, addresses[lane], value.place(), size.bytes);
    }
  };
}

// QSPC asks whether a generic address is global, local, or in the shared memory of the block or of
// its cluster.
Handler query_space(Decoder& decoder) {
  decoder.require({"E"});
  const int asked = decoder.require({"G", "L", "S", "D"});
  const Slot answer = decoder.predicate().slot;
  if (!decoder.destination().is_fixed()) decoder.refuse("with a result in a register");
  const Address address = decoder.address(true);
  return [=](Step& step) {
    const auto holds = [&](uint64_t each) {
      const bool shared = each >> 32 == window::shared;
      const bool own =
          static_cast<int>(static_cast<uint32_t>(each) >> block_rank_shift) == step.block().rank;
      return std::array{Accessor::is_global(Space::generic, each), each >> 32 == window::local,
                        shared && own, shared}[asked];
    };
    step.set(answer, lanes_where(holds, step.addresses(address)));
  };
}

Handler load_constant(Decoder& decoder) {
  const Size size(decoder);
  const Slot d = decoder.destination();
  const Source constant = decoder.integer();
  if (constant.kind != Source::Kind::constant) decoder.refuse("without a constant");
  return [=](Step& step) {
    const WideLanes offsets =
        step.addresses({.base = constant.slot, .offset = static_cast<int64_t>(constant.value)});
    Words words;
    for (const int lane : LanesOf(d.is_uniform() ? all_lanes : step.lanes)) {
      step.lane = lane;
      step.check([&] {
        require_aligned(offsets[lane], size.bytes);
        words.load(lane, step.grid().constant(constant.bank, offsets[lane], size.bytes),
                   size.bytes);
      });
    }
    size.extend(words);
    words.write(step, d, size.bytes);
  };
}

// LDGSTS [to], [from], [reads]. It writes zeros for what it does not read: everything if the
// predicate is false, and with .ZFILL as many last bytes as the source's low address bits say.
Handler copy_to_shared(Decoder& decoder) {
  const uint32_t bytes = Size(decoder).bytes;
  const bool partial = decoder.take("ZFILL"), bypasses = decoder.take("BYPASS");
  ignore_memory_hints(decoder);
  const Address to = decoder.address(), from = decoder.address(true);
  const Predicate reads = decoder.optional_predicate();
  return [=](Step& step) {
    step.require_defined(step.taint_of(reads), "decides whether memory is read");
    const WideLanes targets = step.addresses(to);
    const LaneMask reading = step.lanes & step.test(reads);
    const LaneMask active = std::exchange(step.lanes, reading);
    const WideLanes sources = step.addresses(from);
    step.lanes = active;
    if (Counts* counts = step.counts()) {
      const Traffic source{Traffic::Use::other, sources, bytes};
      if (bypasses) {
        count_bypass(*counts, source, targets, reading);
      } else {
        count_global(*counts, source, reading);
        count_shared(*counts, {Traffic::Use::other, targets, bytes}, active);
      }
    }
    LaneBytes value;
    Accessor reader(step, false), writer(step, true, Route::async_copy, step.warp.copies);
    for (const int lane : LanesOf(active)) {
      step.lane = lane;
      value.place().fill(0, bytes);
      step.check([&] {
        if (!has_lane(reading, lane)) return;
        const uint32_t missing = partial ? sources[lane] % bytes : 0;
        require_aligned(sources[lane] - missing, bytes);
        value.place().copy_from(reader.global(sources[lane] - missing, bytes - missing),
                                bytes - missing);
      });
      writer.put(Space::shared, targets[lane], value.place(), bytes);
    }
  };
}

// cp.async.commit_group: its scoreboard stands for the copies since the last one.
Handler commit_copies(Decoder& /*decoder*/) {
  return [](Step& step) {
    step.completes = step.warp.copies;
    ++step.warp.copies.epoch;
  };
}

}  // namespace

Opcodes load_store_opcodes() {
  return {{"LD", load},
          {"LDG", load},
          {"LDS", load},
          {"LDL", load},
          {"ST", store},
          {"STG", store},
          {"STS", store},
          {"STL", store},
          {"QSPC", query_space},
          {"LDC", load_constant},
          {"ULDC", load_constant},
          {"LDCU", load_constant},
          {"LDGSTS", copy_to_shared},
          {"LDGDEPBAR", commit_copies}};
}

}  // namespace warpwright::emulator
