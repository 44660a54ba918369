#include "emulator/core/paths.hpp"

#include <algorithm>

#include "asm/isa/isa.hpp"

namespace warpwright::emulator {

void Paths::remove(LaneMask lanes) {
  for (Path& path : paths_) path.lanes &= ~lanes;
  std::erase_if(paths_, [](const Path& path) { return path.lanes == 0; });
}

void Paths::split(LaneMask lanes, uint32_t offset) {
  remove(lanes);
  paths_.insert(paths_.begin(), {offset, lanes});
}

void Paths::exit(LaneMask lanes) {
  live_ &= ~lanes;
  remove(lanes);
}

void Paths::switch_path() {
  if (paths_.size() > 1) std::rotate(paths_.begin(), paths_.end() - 1, paths_.end());
}

bool Paths::meet(int meeting, LaneMask members) {
  paths_.back().meeting = meeting;
  members |= lanes();
  const auto present = [&](const Path& path) {
    return path.meeting == meeting && (path.lanes & members) != 0;
  };
  LaneMask missing = members & live_;
  for (const Path& path : paths_) {
    if (present(path)) missing &= ~path.lanes;
  }
  if (missing != 0) return false;

  Path joined{offset(), lanes()};
  for (Path& path : paths_) {
    if (!present(path) || &path == &paths_.back()) continue;
    path = {path.offset + sass::instruction_bytes, path.lanes};
    if (path.offset == joined.offset) joined.lanes |= path.lanes;
  }
  remove(joined.lanes);
  paths_.push_back(joined);
  return true;
}

void Paths::set_members(int barrier, LaneMask viewers, LaneMask members) {
  for (const int lane : LanesOf(viewers)) members_.at(barrier)[lane] = members;
}

void Paths::leave(int barrier, LaneMask lanes) {
  for (LaneMask& members : members_.at(barrier)) members &= ~lanes;
}

void Paths::yield() {
  for (Path& path : paths_) {
    if (path.meeting == running || path.meeting >= convergence_barriers) continue;
    if ((members_[path.meeting][first_lane(path.lanes)] & lanes()) == 0) continue;
    leave(path.meeting, path.lanes);
    path = {path.offset + sass::instruction_bytes, path.lanes};
  }
}

}  // namespace warpwright::emulator
