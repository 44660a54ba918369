// Branches, calls, convergence and waiting on scoreboards.
#include "asm/isa/isa.hpp"
#include "emulator/instructions/decoder.hpp"
#include "emulator/instructions/system_call.hpp"

namespace warpwright::emulator {
namespace {

using sass::OperandKind;

LaneMask lanes_taking(Step& step, const Predicate& condition) {
  step.require_defined(step.taint_of(condition), "decides a branch");
  return step.lanes & step.test(condition);
}

void send(Step& step, LaneMask lanes, uint32_t target) {
  Paths& paths = step.warp.paths;
  if (lanes == paths.lanes()) {
    paths.jump(target);
  } else if (lanes != 0) {
    paths.split(lanes, target);
  }
}

// The lanes whose guard is false go on, and the others wait for `members`.
void wait_for(Step& step, int meeting, LaneMask members) {
  Paths& paths = step.warp.paths;
  if (step.lanes != paths.lanes()) paths.split(paths.lanes() & ~step.lanes, paths.offset());
  if (!paths.meet(meeting, members)) step.stall("other lanes of its warp");
}

// BRA.DIV and BRA.CONV ask whether the lanes of a mask are those of this path whose guard is true.
// On an H100 the path then branches as a whole.
Handler branch_on_convergence(Decoder& decoder, bool when_converged) {
  const Predicate condition = decoder.optional_predicate();
  const Source mask = decoder.at(OperandKind::reg) ? decoder.integer() : Source{.flip = all_lanes};
  const uint32_t target = decoder.target();
  return [=](Step& step) {
    Paths& paths = step.warp.paths;
    const LaneMask taking = lanes_taking(step, condition);
    const bool converged = (step.scalar(mask) & paths.live()) == taking;
    if (taking != 0 && converged == when_converged) paths.jump(target);
  };
}

Handler branch(Decoder& decoder) {
  if (const int test = decoder.choose({"DIV", "CONV"}); test != Decoder::absent) {
    return branch_on_convergence(decoder, test == 1);
  }
  const bool together = decoder.take("U"), any = decoder.take("ANY");
  decoder.ignore({"REL", "NOINC"});
  const Predicate condition = decoder.optional_predicate();
  const uint32_t target = decoder.target();
  return [=](Step& step) {
    LaneMask taken = lanes_taking(step, condition);
    const LaneMask path = step.warp.paths.lanes();
    if (together) taken = (any ? taken != 0 : taken == path) ? path : 0;
    send(step, taken, target);
  };
}

// Goes to a register plus a place in the code, or plus a distance from the next instruction.
Handler branch_indirectly(Decoder& decoder) {
  const bool absolute = decoder.take("ABS");
  decoder.ignore({"REL", "NODEC", "NOINC"});
  const Predicate condition = decoder.optional_predicate();
  const Source place = decoder.integer();
  const bool relative = decoder.at(OperandKind::integer);
  const uint32_t base = relative ? decoder.immediate() : decoder.target();
  return [=](Step& step) {
    step.require_defined(step.taint_of(place), "is used as a branch target");
    const Lanes places = step.read(place);
    const uint32_t origin =
        relative && !absolute ? base + step.offset + sass::instruction_bytes : base;
    for (LaneMask rest = lanes_taking(step, condition); rest != 0;) {
      const uint32_t first = places[first_lane(rest)];
      const LaneMask alike = rest & lanes_where(std::equal_to(), places, broadcast(first));
      send(step, alike, origin + first);
      rest &= ~alike;
    }
  };
}

// An address beyond the code is a system call's, after which the warp simply goes on.
Handler call_absolutely(Decoder& decoder) {
  decoder.ignore({"NOINC"});
  const Source place =
      decoder.at(OperandKind::reg)
          ? decoder.integer()
          : Source{.kind = Source::Kind::immediate,
                   .value = static_cast<uint64_t>(decoder.operand(OperandKind::integer).value)};
  return [=](Step& step) {
    step.require_defined(step.taint_of(place), "is used as a branch target");
    const WideLanes places = step.read_wide(place);
    for (LaneMask rest = step.lanes; rest != 0; rest &= ~step.lanes) {
      const uint64_t first = places[first_lane(rest)];
      step.lanes = rest & lanes_where([&](uint64_t each) { return each == first; }, places);
      first >> 32 != 0 ? system_call(step, first) : send(step, step.lanes, first);
    }
  };
}

// A call is a branch: the caller has saved the return address.
Handler call(Decoder& decoder) {
  if (decoder.take("ABS")) return call_absolutely(decoder);
  const bool through_pointer = decoder.at(OperandKind::reg) && !decoder.at_predicate();
  return through_pointer ? branch_indirectly(decoder) : branch(decoder);
}

// A place in the code is its offset, as for CALL.REL. With no target, LEPC gives its own.
Handler take_address(Decoder& decoder) {
  const Slot d = decoder.destination();
  const std::optional<uint32_t> target =
      decoder.operands_left() > 0 ? std::optional(decoder.target()) : std::nullopt;
  return [=](Step& step) {
    step.write(d, broadcast(target.value_or(step.offset)));
    step.write(d + 1, broadcast(0));
  };
}

Handler exit(Decoder& decoder) {
  const Predicate condition = decoder.optional_predicate();
  return [=](Step& step) { step.warp.paths.exit(lanes_taking(step, condition)); };
}

int convergence_barrier(Decoder& decoder) {
  decoder.ignore({"RECONVERGENT", "RELIABLE"});  // What the compiler knows about the region.
  const auto& barrier = decoder.operand(OperandKind::reg).base;
  if (!barrier || barrier->file != sass::RegisterFile::barrier) decoder.refuse("without a barrier");
  return barrier->index;
}

Handler open_region(Decoder& decoder) {
  const int barrier = convergence_barrier(decoder);
  decoder.target();
  return [=](Step& step) { step.warp.paths.set_members(barrier, step.lanes, step.lanes); };
}

Handler close_region(Decoder& decoder) {
  const int barrier = convergence_barrier(decoder);
  return [=](Step& step) { wait_for(step, barrier, step.warp.paths.members(barrier)); };
}

Handler leave_region(Decoder& decoder) {
  const Predicate condition = decoder.optional_predicate();
  const int barrier = convergence_barrier(decoder);
  return [=](Step& step) { step.warp.paths.leave(barrier, lanes_taking(step, condition)); };
}

// A function that uses a convergence barrier saves its caller's members in a register.
Handler move_members(Decoder& decoder) {
  decoder.require({"32"});
  decoder.ignore({"CLEAR"});
  const sass::Operand to = decoder.operand(OperandKind::reg),
                      from = decoder.operand(OperandKind::reg);
  const sass::Register target = to.base.value_or(sass::Register()),
                       source = from.base.value_or(sass::Register());
  const bool saves = source.file == sass::RegisterFile::barrier;
  if (saves == (target.file == sass::RegisterFile::barrier)) decoder.refuse("between two barriers");
  return [=](Step& step) {
    Paths& paths = step.warp.paths;
    if (saves) return step.write(Slot(target), broadcast(paths.members(source.index)));
    const Lanes saved = step.read(Source::of(Slot(source)));
    for (const int lane : LanesOf(step.lanes))
      paths.set_members(target.index, lane_bit(lane), saved[lane]);
  };
}

// The lanes whose mask is not the first lane's stay behind, and run the instruction later.
void keep_first_group(Step& step, const Source& mask) {
  const Lanes masks = step.read(mask);
  LaneMask others = 0;
  for (const int lane : LanesOf(step.lanes)) {
    if (masks[lane] != masks[first_lane(step.lanes)]) others |= lane_bit(lane);
  }
  if (others == 0) return;
  step.warp.paths.split(others, step.warp.paths.offset() - sass::instruction_bytes);
  step.lanes &= ~others;
}

// With EXCLUSIVE, each group of lanes goes on alone, so that a vote counts only its own.
Handler synchronize_warp(Decoder& decoder) {
  const bool collective = decoder.take("COLLECTIVE"), exclusive = decoder.take("EXCLUSIVE");
  const Source mask = decoder.take("ALL") ? Source{.flip = all_lanes} : decoder.integer();
  if (collective) decoder.target();
  return [=](Step& step) {
    if (exclusive) keep_first_group(step, mask);
    wait_for(step, Paths::warp_sync, step.scalar(mask));
  };
}

Handler yield(Decoder& decoder) {
  decoder.ignore({"SYNCS"});
  if (decoder.opcode() == "NANOSLEEP") decoder.integer();
  return [](Step& step) { step.warp.paths.yield(); };
}

// DEPBAR.LE SBn, count, {others}
Handler wait_for_scoreboard(Decoder& decoder) {
  const bool counted = decoder.take("LE");
  const int scoreboard = counted ? decoder.keyword().back() - '0' : 0;
  const uint32_t outstanding = counted ? decoder.immediate() : 0;
  const uint32_t others =
      decoder.at(OperandKind::set) ? decoder.operand(OperandKind::set).value : 0;
  return [=](Step& step) {
    Warp& warp = step.warp;
    if (counted) warp.scoreboard.wait(scoreboard, outstanding, warp.clock);
    for (const int other : LanesOf(others)) warp.scoreboard.wait(other, 0, warp.clock);
  };
}

Handler trap(Decoder& decoder) {
  decoder.require({"TRAP"});
  if (decoder.operands_left() > 0) decoder.immediate();
  return [](Step&) { throw Fault{Kind::trap, "the kernel executed a trap"}; };
}

Handler nothing(Decoder& /*decoder*/) {
  return [](Step&) {};
}

}  // namespace

Opcodes control_opcodes() {
  return {{"BRA", branch},
          {"CALL", call},
          {"LEPC", take_address},
          {"RET", branch_indirectly},
          {"BRX", branch_indirectly},
          {"BRXU", branch_indirectly},
          {"EXIT", exit},
          {"BSSY", open_region},
          {"BSYNC", close_region},
          {"BREAK", leave_region},
          {"BMOV", move_members},
          {"WARPSYNC", synchronize_warp},
          {"ENDCOLLECTIVE", nothing},
          {"YIELD", yield},
          {"NANOSLEEP", yield},
          {"DEPBAR", wait_for_scoreboard},
          {"BPT", trap},
          {"NOP", nothing}};
}

}  // namespace warpwright::emulator
