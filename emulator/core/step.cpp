#include "emulator/core/step.hpp"

#include <fmt/core.h>

#include "emulator/reports/reporter.hpp"

namespace warpwright::emulator {

Lanes Step::word(const Source& source, int index) {
  if (source.kind == Source::Kind::reg) {
    const Taint& taint = warp.registers.taint(source.slot + index);
    if (taint.lanes() != 0) collected = collected | taint;
    return warp.registers.value(source.slot + index);
  }
  if (source.kind == Source::Kind::immediate) return broadcast(source.value >> (32 * index));
  const uint32_t address = source.value + scalar(Source::of(source.slot)) + 4 * index;
  uint32_t value = 0;
  check([&] { std::memcpy(&value, grid().constant(source.bank, address, 4).data, 4); });
  return broadcast(value);
}

Lanes Step::read(const Source& source) {
  Lanes value = word(source, 0);
  if (!source.is_plain()) {
    const uint32_t keep = source.keep, flip = source.flip, increment = source.increment;
    for (uint32_t& each : value) each = ((each & keep) ^ flip) + increment;
  }
  return value;
}

WideLanes Step::read_wide(const Source& source) {
  return each_lane<WideLanes>(
      [&](uint64_t low, uint64_t high) {
        return (((high << 32 | low) & source.keep) ^ source.flip) + source.increment;
      },
      word(source, 0), word(source, 1));
}

LaneMask Step::test(const Predicate& predicate) {
  const Taint& taint = taint_of(predicate);
  if (taint.lanes() != 0) collected = collected | taint;
  const LaneMask value = warp.registers.predicate(predicate.slot);
  return predicate.invert ? ~value : value;
}

void Step::set_taint(Slot slot, LaneMask written, const Taint& taint) {
  Taint& old = warp.registers.taint(slot);
  if ((old.lanes() | taint.lanes() | guard_taint.lanes()) == 0) return;
  old = (taint | guard_taint).only(written) | old.only(~written);
}

void Step::write(Slot slot, const Lanes& value, const Taint& taint) {
  if (slot.is_fixed()) return;
  const LaneMask written = slot.is_uniform() ? all_lanes : lanes;
  Lanes& destination = warp.registers.value(slot);
  if (written == all_lanes) {
    destination = value;
  } else {
    for (const int each : LanesOf(written)) destination[each] = value[each];
  }
  set_taint(slot, written, taint);
}

void Step::write_wide(Slot slot, const WideLanes& value) {
  write(slot, each_lane([](uint64_t each) { return static_cast<uint32_t>(each); }, value));
  write(slot + 1, each_lane([](uint64_t each) { return each >> 32; }, value));
}

void Step::set(Slot slot, LaneMask value, const Taint& taint) {
  if (slot.is_fixed()) return;
  const LaneMask written = slot.is_uniform() ? all_lanes : lanes;
  LaneMask& destination = warp.registers.predicate(slot);
  destination = blend(written, value, destination);
  set_taint(slot, written, taint.spread());
}

void Step::report(const Fault& fault) const {
  grid().reporter.report(fault, warp, lane >= 0 ? lane : first_lane(lanes), offset);
}

void Step::require_defined(const Taint& taint, const char* use) {
  const LaneMask tainted = taint.lanes() & lanes;
  if (tainted == 0) return;
  lane = first_lane(tainted);
  Fault::Note origin{"it derives from uninitialized memory that was read", taint.origin};
  if ((taint.origin & Taint::unwritten) != 0) {
    const Slot slot(static_cast<int>(taint.origin & ~Taint::unwritten));
    origin = {fmt::format("it derives from {}, read before it was written", slot.name())};
  }
  report({Kind::uninitialized, fmt::format("uninitialized data {}", use), {origin}});
}

WideLanes Step::addresses(const Address& address) {
  const auto part = [&](Slot slot, bool wide) {
    const Slot upper = wide ? slot + 1 : Slot();
    const Registers& registers = warp.registers;
    require_defined(registers.taint(slot) | registers.taint(upper), "is used as an address");
    return each_lane<WideLanes>([](uint64_t low, uint64_t high) { return high << 32 | low; },
                                registers.value(slot), registers.value(upper));
  };
  const uint64_t width = address.wide_base || address.wide_uniform ? ~uint64_t{0} : 0xffffffff;
  return each_lane<WideLanes>(
      [&](uint64_t base, uint64_t uniform) {
        return (base * address.scale + uniform + address.offset) & width;
      },
      part(address.base, address.wide_base), part(address.uniform, address.wide_uniform));
}

uint32_t Step::scalar(const Source& source) {
  require_defined(taint_of(source), "controls the instruction");
  return read(source)[first_lane(lanes)];
}

uint64_t Step::wide_scalar(Slot pair) {
  return uint64_t{scalar(Source::of(pair + 1))} << 32 | scalar(Source::of(pair));
}

void Step::require_whole_warp() const {
  if (lanes == all_lanes) return;
  throw Fault{fmt::format("only lanes {:#010x} execute an instruction that needs all 32", lanes)};
}

void Step::stall(const char* what) {
  poll(what);
  finished = false;
}

}  // namespace warpwright::emulator
