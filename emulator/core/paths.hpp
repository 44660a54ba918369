// Divergence: the groups of a warp's lanes that are at different instructions.
#pragma once

#include <cstddef>
#include <vector>

#include "emulator/core/lanes.hpp"

namespace warpwright::emulator {

// Like silicon, this joins lanes only where the code says so, never because they happen to meet.
class Paths {
 public:
  // What a path can wait at: a convergence barrier B0 to B15, or one of these.
  static constexpr int convergence_barriers = 16;
  static constexpr int warp_sync = 16;
  static constexpr int whole_warp = 17;

  explicit Paths(LaneMask lanes) : live_(lanes), paths_{{0, lanes}} {}

  LaneMask live() const { return live_; }  // The lanes that have not exited.
  size_t count() const { return paths_.size(); }

  // Of the running path, which exists while any lane lives. While a handler runs, the offset is
  // already that of the next instruction.
  uint32_t offset() const { return paths_.back().offset; }
  LaneMask lanes() const { return paths_.back().lanes; }

  void jump(uint32_t offset) { paths_.back().offset = offset; }
  void split(LaneMask lanes, uint32_t offset);  // Sends some of the running lanes elsewhere.
  void exit(LaneMask lanes);
  void switch_path();

  // The running path waits at `meeting` for `members`. Once all are there this returns true: all
  // have moved on, and those that waited at the same instruction have joined it.
  bool meet(int meeting, LaneMask members);

  // The running lanes are spinning, so those that wait for them to converge go on without them.
  void yield();

  // Each lane has its own view of a convergence barrier: two paths may use one at the same time.
  LaneMask members(int barrier) const { return members_.at(barrier)[first_lane(lanes())]; }
  void set_members(int barrier, LaneMask viewers, LaneMask members);
  void leave(int barrier, LaneMask lanes);

 private:
  static constexpr int running = -1;

  struct Path {
    uint32_t offset;
    LaneMask lanes;
    int meeting = running;
  };

  void remove(LaneMask lanes);

  LaneMask live_;
  std::vector<Path> paths_;
  std::array<Lanes, convergence_barriers> members_{};
};

}  // namespace warpwright::emulator
