#include "emulator/memory/race_detector.hpp"

#include <fmt/core.h>

namespace warpwright::emulator {

RaceDetector::RaceDetector(uint32_t bytes) : histories_(bytes), entries_(1) {}

inline void RaceDetector::begin(const SharedAccess& access) {
  fault_.reset();
  if (access == current_) return;
  current_ = access;
  current_write_ = 0;
  ++serial_;
}

const Fault* RaceDetector::record(const SharedAccess& access, const Clock& clock, uint32_t address,
                                  uint32_t bytes) {
  begin(access);
  const uint32_t end = address + bytes;
  while (address < end) {
    const History before = histories_[address];
    const History after = extend(before, clock, address);
    for (; address < end && histories_[address] == before; ++address) histories_[address] = after;
  }
  return fault_ ? &*fault_ : nullptr;
}

const Fault* RaceDetector::record_store(const SharedAccess& access, const Clock& clock,
                                        uint32_t address, uint32_t bytes, uint32_t unchanged) {
  begin(access);
  const uint32_t end = address + bytes;
  if (replaced_.size() < end) replaced_.resize(end);
  while (address < end) {
    const History before = histories_[address];
    if (unchanged % 2 != 0 && repeats_a_store(before, clock)) {
      require_order(replaced_[address], clock, address);
      histories_[address++] = add_to_chain(before);
      unchanged /= 2;
      continue;
    }
    const History after = extend(before, clock, address);
    for (; address < end && histories_[address] == before; ++address, unchanged /= 2) {
      histories_[address] = after;
      if (after != before) replaced_[address] = before;
    }
  }
  return fault_ ? &*fault_ : nullptr;
}

inline RaceDetector::History RaceDetector::extend(History history, const Clock& clock,
                                                  uint32_t address) {
  if (entries_[history].extended_by != serial_) {
    const History extension =
        current_.write ? add_write(history, clock, address) : add_read(history, clock, address);
    entries_[history].extended_by = serial_;
    entries_[history].extension = extension;
  }
  return entries_[history].extension;
}

RaceDetector::History RaceDetector::add_write(History history, const Clock& clock,
                                              uint32_t address) {
  require_order(history, clock, address);
  if (current_write_ == 0) {
    current_write_ = entries_.size();
    entries_.push_back({.access = current_, .write = current_write_});
  }
  return current_write_;
}

RaceDetector::History RaceDetector::add_read(History history, const Clock& clock,
                                             uint32_t address) {
  const auto is_visible = [&](const SharedAccess& writer) {
    const bool needs_fence = current_.route == Route::async_proxy && writer.route == Route::direct;
    return needs_fence ? clock.has_fenced(writer.moment) : clock.has_seen(writer.moment);
  };
  const History write = entries_[history].write;
  if (write == 0 || is_visible(entries_[write].access)) return add_to_chain(history);
  for (History each = history; each != write; each = entries_[each].earlier) {
    const SharedAccess& repeat = entries_[each].access;
    if (repeat.write && is_visible(repeat)) return add_to_chain(history);
  }
  const SharedAccess& writer = entries_[write].access;
  if (!clock.has_seen(writer.moment)) {
    report(writer, address);
  } else if (!fault_) {
    fault_ = Fault{
        Kind::missing_fence,
        fmt::format("shared address {:#x} is read through the asynchronous proxy, which may not "
                    "see an ordinary store yet",
                    address),
        {{fmt::format("warp {} stored it", writer.warp), writer.offset},
         {"put fence.proxy.async between the store and the barrier that follows it"}}};
  }
  return add_to_chain(history);
}

RaceDetector::History RaceDetector::add_to_chain(History history) {
  const History write = entries_[history].write;
  for (History each = history; each != write; each = entries_[each].earlier) {
    const SharedAccess& earlier = entries_[each].access;
    if (earlier.moment == current_.moment && (earlier.write || !current_.write)) return history;
    if (earlier.moment.agent == current_.moment.agent) break;
  }
  const Entry& last = entries_.back();
  if (last.earlier != history || last.access != current_) {
    entries_.push_back({.access = current_, .earlier = history, .write = write});
  }
  return entries_.size() - 1;
}

bool RaceDetector::precedes(const SharedAccess& earlier, const Clock& clock) const {
  return earlier.moment == current_.moment || clock.has_seen(earlier.moment);
}

bool RaceDetector::repeats_a_store(History history, const Clock& clock) const {
  if (entries_[history].extended_by == serial_) return false;
  for (History each = history; each != 0; each = entries_[each].earlier) {
    const SharedAccess& earlier = entries_[each].access;
    if (earlier.write && !precedes(earlier, clock)) return earlier.route != Route::async_proxy;
  }
  return false;
}

void RaceDetector::require_order(History history, const Clock& clock, uint32_t address) {
  for (History each = history; each != 0; each = entries_[each].earlier) {
    if (!precedes(entries_[each].access, clock)) return report(entries_[each].access, address);
  }
}

void RaceDetector::report(const SharedAccess& earlier, uint32_t address) {
  if (fault_) return;
  const auto noun = [](const SharedAccess& access) { return access.write ? "write" : "read"; };
  const bool direct = earlier.route == Route::direct;
  const std::string block = earlier.block_rank == current_.block_rank
                                ? ""
                                : fmt::format(" of the cluster's block {}", earlier.block_rank);
  fault_ = Fault{
      Kind::race,
      fmt::format("race on shared address {:#x}: nothing orders this {} after a {} by warp {}{}",
                  address, noun(current_), noun(earlier), earlier.warp, block),
      {{fmt::format("that {}{} is", direct ? "" : "asynchronous ", noun(earlier)), earlier.offset},
       {direct ? "put a barrier between them"
               : "wait for it to complete, and then pass a barrier if another warp waited"}}};
}

}  // namespace warpwright::emulator
