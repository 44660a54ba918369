// Moves, selection and special registers.
#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {
namespace {

// Calls `handle(step, d, a, b)` for each word of a .64 instruction, or else for its one word.
template <typename Handle>
Handler by_words(Decoder& decoder, Slot d, const Source& a, const Source& b, Handle handle) {
  if (!decoder.take("64")) return [=](Step& step) { handle(step, d, a, b); };
  const auto upper = [](Source source) {
    source.slot = source.slot + 1;
    source.value >>= 32;
    return source;
  };
  return [=](Step& step) {
    handle(step, d, a, b);
    handle(step, d + 1, upper(a), upper(b));
  };
}

Handler move(Decoder& decoder) {
  decoder.ignore({"SPILL"});  // It parks a uniform register, which R2UR.FILL brings back.
  const Slot d = decoder.destination();
  const Source a = decoder.integer();
  return by_words(decoder, d, a, a, [](Step& step, Slot d, const Source& a, const Source&) {
    step.write(d, step.read(a), step.taint_of(a));
  });
}

Handler select(Decoder& decoder) {
  const bool is_real = decoder.opcode().ends_with("FSEL");
  const Slot d = decoder.destination();
  const Source a = is_real ? decoder.real() : decoder.integer();
  const Source b = is_real ? decoder.real() : decoder.integer();
  const Predicate first = decoder.predicate();
  return by_words(decoder, d, a, b, [first](Step& step, Slot d, const Source& a, const Source& b) {
    const LaneMask chosen = step.test(first);
    const auto pick = [](uint32_t first, uint32_t a, uint32_t b) { return first != 0 ? a : b; };
    step.write(
        d, each_lane(pick, ones_in(chosen), step.read(a), step.read(b)),
        step.taint_of(a).only(chosen) | step.taint_of(b).only(~chosen) | step.taint_of(first));
  });
}

// ptxas parks a register in the return address when it is short of one. Here that address lives in
// the two registers below RZ, which no kernel can name.
Handler move_return_address(Decoder& decoder) {
  decoder.require({"32"});
  const auto part = [&] { return Slot(Slot().index() - (decoder.keyword() == "Rpc.LO" ? 2 : 1)); };
  const bool saves = decoder.at(sass::OperandKind::keyword);
  const Slot d = saves ? part() : decoder.destination();
  const Source a = saves ? decoder.integer() : Source::of(part());
  return [=](Step& step) { step.write(d, step.read(a), step.taint_of(a)); };
}

// R2UR [differs], d, a. With .OR, a lane's predicate stays true if it was.
Handler to_uniform(Decoder& decoder) {
  const bool accumulates = decoder.take("OR");
  decoder.ignore({"FILL"});
  const Slot differs = decoder.optional_predicate_destination(), d = decoder.destination();
  const Source a = decoder.integer();
  return [=](Step& step) {
    const int lane = first_lane(step.lanes);
    const Lanes values = step.read(a), first = broadcast(values[lane]);
    const Taint& taint = step.taint_of(a);
    step.write(d, first, Taint::whole(has_lane(taint.lanes(), lane) ? all_lanes : 0, taint.origin));
    const LaneMask before = accumulates ? step.test({differs}) : 0;
    step.set(differs, before | lanes_where(std::not_equal_to(), values, first));
  };
}

using Reader = uint64_t (*)(const Step&, int lane);

template <int axis>
uint64_t thread_index(const Step& step, int lane) {
  return step.warp.thread(lane)[axis];
}

template <int axis>
uint64_t block_index(const Step& step, int /*lane*/) {
  return step.block().index[axis];
}

uint64_t time(const Step& step, int /*lane*/) {
  return step.grid().executed + step.cluster().executed;
}

uint64_t upper_time(const Step& step, int lane) { return time(step, lane) >> 32; }

uint64_t warp_slots(const Step& step, int /*lane*/) {
  return step.grid().chip.threads_per_sm / warp_size << 8;
}

uint64_t sm_index(const Step& step, int /*lane*/) {
  const uint64_t block = step.cluster().number * step.cluster().blocks.size() + step.block().rank;
  return block % step.grid().settings.sm_count;
}

constexpr std::pair<std::string_view, Reader> special_registers[] = {
    {"SRZ", [](const Step&, int) -> uint64_t { return 0; }},
    {"SR_LMEMHIOFF",
     [](const Step&, int) -> uint64_t { return 0; }},  // The stack's lowest address.
    {"SR_TID.X", thread_index<0>},
    {"SR_TID.Y", thread_index<1>},
    {"SR_TID.Z", thread_index<2>},
    {"SR_CTAID.X", block_index<0>},
    {"SR_CTAID.Y", block_index<1>},
    {"SR_CTAID.Z", block_index<2>},
    {"SR_LANEID", [](const Step&, int lane) -> uint64_t { return lane; }},
    {"SR_EQMASK", [](const Step&, int lane) -> uint64_t { return lane_bit(lane); }},
    {"SR_LTMASK", [](const Step&, int lane) -> uint64_t { return lane_bit(lane) - 1; }},
    {"SR_LEMASK", [](const Step&, int lane) -> uint64_t { return 2 * lane_bit(lane) - 1; }},
    {"SR_GTMASK", [](const Step&, int lane) -> uint64_t { return ~(2 * lane_bit(lane) - 1); }},
    {"SR_GEMASK", [](const Step&, int lane) -> uint64_t { return ~(lane_bit(lane) - 1); }},
    {"SR_CgaCtaId", [](const Step& step, int) -> uint64_t { return step.block().rank; }},
    // ptxas reads it to choose between two copies of the cluster's constants in bank 0.
    {"SR_CgaSize", [](const Step&, int) -> uint64_t { return 0; }},
    {"SR_SWINHI", [](const Step&, int) -> uint64_t { return window::shared; }},
    {"SR_SMEMSZ",
     [](const Step& step, int) -> uint64_t { return step.grid().allocated_shared_bytes(); }},
    {"SR_VIRTID",
     [](const Step& step, int lane) -> uint64_t { return step.warp.index << 8 | lane; }},
    {"SR_VIRTCFG", warp_slots},
    {"SR_VIRTUALSMID", sm_index},
    {"SR_CLOCKLO", time},
    {"SR_CLOCKHI", upper_time},
    {"SR_GLOBALTIMERLO", time},
    {"SR_GLOBALTIMERHI", upper_time},
};

Handler read_special(Decoder& decoder) {
  const bool wide = decoder.opcode().starts_with("CS2") && !decoder.take("32");
  const Slot d = decoder.destination();
  const std::string_view name = decoder.keyword();
  for (const auto& [known, reader] : special_registers) {
    if (known != name) continue;
    return [d, wide, reader = reader](Step& step) {
      WideLanes values;
      for (int lane = 0; lane < warp_size; ++lane) values[lane] = reader(step, lane);
      if (wide) return step.write_wide(d, values);
      step.write(d, each_lane([](uint64_t value) { return static_cast<uint32_t>(value); }, values));
    };
  }
  decoder.refuse("of " + std::string(name));
}

}  // namespace

Opcodes move_opcodes() {
  return {{"MOV", move},          {"UMOV", move},
          {"SEL", select},        {"USEL", select},
          {"FSEL", select},       {"UFSEL", select},
          {"R2UR", to_uniform},   {"RPCMOV", move_return_address},
          {"S2R", read_special},  {"S2UR", read_special},
          {"CS2R", read_special}, {"CS2UR", read_special}};
}

}  // namespace warpwright::emulator
