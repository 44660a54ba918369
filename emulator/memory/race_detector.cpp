#include "emulator/memory/race_detector.hpp"

#include <fmt/core.h>

#include "emulator/core/fault.hpp"

namespace warpwright::emulator {

RaceDetector::RaceDetector(uint32_t bytes) : histories_(bytes), entries_(1) {}

void RaceDetector::record(const SharedAccess& access, const Clock& clock, uint32_t address,
                          uint32_t bytes) {
  if (access != current_) {
    current_ = access;
    current_write_ = 0;
    ++serial_;
  }
  const uint32_t end = address + bytes;
  while (address < end) {
    const History before = histories_[address];
    const History after = extend(before, clock, address);
    for (; address < end && histories_[address] == before; ++address) histories_[address] = after;
  }
}

RaceDetector::History RaceDetector::extend(History history, const Clock& clock, uint32_t address) {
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
  for (History each = history; each != 0; each = entries_[each].earlier) {
    const SharedAccess& earlier = entries_[each].access;
    if (earlier.moment != current_.moment && !clock.has_seen(earlier.moment)) {
      report(earlier, address);
    }
  }
  if (current_write_ == 0) {
    current_write_ = entries_.size();
    entries_.push_back({.access = current_, .write = current_write_});
  }
  return current_write_;
}

RaceDetector::History RaceDetector::add_read(History history, const Clock& clock,
                                             uint32_t address) {
  const History write = entries_[history].write;
  if (write != 0) {
    const SharedAccess& writer = entries_[write].access;
    if (!clock.has_seen(writer.moment)) report(writer, address);
    if (current_.route == Route::async_proxy && writer.route == Route::direct &&
        !clock.has_fenced(writer.moment)) {
      throw Fault{
          fmt::format("shared address {:#x} is read through the asynchronous proxy, which may not "
                      "see an ordinary store yet",
                      address),
          {{fmt::format("warp {} stored it", writer.warp), writer.offset},
           {"put fence.proxy.async between the store and the barrier that follows it"}}};
    }
  }
  for (History each = history; each != write; each = entries_[each].earlier) {
    const Moment earlier = entries_[each].access.moment;
    if (earlier == current_.moment) return history;
    if (earlier.agent == current_.moment.agent) break;
  }
  entries_.push_back({.access = current_, .earlier = history, .write = write});
  return entries_.size() - 1;
}

void RaceDetector::report(const SharedAccess& earlier, uint32_t address) const {
  const auto noun = [](const SharedAccess& access) { return access.write ? "write" : "read"; };
  const bool direct = earlier.route == Route::direct;
  const std::string block = earlier.block_rank == current_.block_rank
                                ? ""
                                : fmt::format(" of the cluster's block {}", earlier.block_rank);
  throw Fault{
      fmt::format("race on shared address {:#x}: nothing orders this {} after a {} by warp {}{}",
                  address, noun(current_), noun(earlier), earlier.warp, block),
      {{fmt::format("that {}{} is", direct ? "" : "asynchronous ", noun(earlier)), earlier.offset},
       {direct ? "put a barrier between them"
               : "wait for it to complete, and then pass a barrier if another warp waited"}}};
}

}  // namespace warpwright::emulator
