#include "emulator/core/scoreboard.hpp"

#include <fmt/core.h>

#include "emulator/core/fault.hpp"

namespace warpwright::emulator {

void Scoreboard::wait(int scoreboard, size_t outstanding, Clock& clock) {
  for (auto& raised = raised_[scoreboard]; raised.size() > outstanding; raised.pop_front()) {
    const Raised& oldest = raised.front();
    const auto advance = [&](QueueSerials& finished, Queue queue) {
      uint32_t& serial = finished[static_cast<size_t>(queue)];
      if (queue != Queue::none) serial = std::max(serial, oldest.serial);
    };
    advance(read_through_, oldest.read_queue);
    advance(written_through_, oldest.write_queue);
    if (oldest.follows_copies) advance(read_through_, Queue::copy);
    retired_[scoreboard] = oldest.serial;
    if (oldest.completes) clock.see(*oldest.completes);
  }
}

bool Scoreboard::blocks(const Pending& pending, const QueueSerials& finished, LaneMask lanes,
                        Queue queue) const {
  if ((pending.lanes & lanes) == 0) return false;
  if (queue != Queue::none && queue == pending.queue) return false;
  return pending.serial > retired_[pending.scoreboards[0]] &&
         pending.serial > retired_[pending.scoreboards[1]] &&
         pending.serial > finished[static_cast<size_t>(pending.queue)];
}

void Scoreboard::check_read(Slot slot, LaneMask lanes, Queue queue) const {
  const Pending& write = writes_[slot.index()];
  if (blocks(write, written_through_, lanes, queue)) report(write, slot, "read", "written");
}

void Scoreboard::check(const Dependencies& instruction, LaneMask lanes) const {
  // Only wgmma hands a result to the next instruction in its queue.
  const Queue forwarding =
      instruction.write_queue == Queue::warpgroup ? Queue::warpgroup : Queue::none;
  for (const Slot slot : instruction.reads) check_read(slot, lanes, forwarding);
  for (const Slot slot : instruction.writes) {
    const Pending& write = writes_[slot.index()];
    const Pending& read = reads_[slot.index()];
    if (blocks(write, written_through_, lanes, instruction.write_queue)) {
      report(write, slot, "overwritten", "written");
    }
    if (blocks(read, read_through_, lanes, instruction.read_queue)) {
      report(read, slot, "overwritten", "read");
    }
  }
}

void Scoreboard::issue(const Dependencies& instruction, LaneMask lanes, uint32_t offset,
                       std::optional<Moment> completes) {
  const uint8_t on_read = instruction.read_scoreboard;
  const uint8_t on_write = instruction.write_scoreboard;
  // ptxas relies on a global load reading its registers after every earlier LDGSTS has.
  const bool follows_copies = instruction.read_queue == Queue::memory &&
                              instruction.write_queue == Queue::none &&
                              on_write != Dependencies::none;
  ++serial_;
  if (on_read != Dependencies::none) {
    raised_[on_read].push_back({serial_, instruction.read_queue, Queue::none,
                                on_write == Dependencies::none ? completes : std::nullopt,
                                follows_copies});
  }
  if (on_write != Dependencies::none) {
    raised_[on_write].push_back(
        {serial_, instruction.read_queue, instruction.write_queue, completes, follows_copies});
  }
  if (!instruction.variable_latency || lanes == 0) return;

  for (const Slot slot : instruction.reads) {
    // Predicates, and most uniform registers, travel with the instruction.
    if (slot.is_predicate() || (slot.is_uniform() && !instruction.reads_uniforms_late)) continue;
    reads_[slot.index()] = {lanes, serial_, offset, instruction.read_queue, {on_read, on_write}};
  }
  for (const Slot slot : instruction.writes) {
    const bool is_early = instruction.sets_predicate_early && slot.is_predicate();
    writes_[slot.index()] = {slot.is_uniform() ? all_lanes : lanes,
                             serial_,
                             offset,
                             instruction.write_queue,
                             {on_write, is_early ? on_read : on_write}};
  }
}

void Scoreboard::report(const Pending& pending, Slot slot, const char* use,
                        const char* earlier_use) {
  const int scoreboard = pending.scoreboards[pending.scoreboards[0] == Dependencies::none ? 1 : 0];
  std::string advice = fmt::format("wait on scoreboard {} first", scoreboard);
  if (scoreboard == Dependencies::none)
    advice = "give that instruction a scoreboard, and wait on it";
  if (pending.queue == Queue::warpgroup) advice = "commit the wgmma group and wait for it first";
  throw Fault{Kind::missing_wait,
              fmt::format("{} is {} before an earlier instruction is known to have {} it",
                          slot.name(), use, earlier_use),
              {{"that instruction is", pending.offset}, {advice}}};
}

}  // namespace warpwright::emulator
