#include "emulator/core/registers.hpp"

namespace warpwright::emulator {

Slot::Slot(const sass::Register& physical) {
  using sass::RegisterFile;
  const bool predicate =
      physical.file == RegisterFile::predicate || physical.file == RegisterFile::uniform_predicate;
  if (physical.is_zero()) {
    index_ = predicate ? true_index : zero_index;
  } else if (physical.file == RegisterFile::uniform_predicate) {
    index_ = first_uniform_predicate + physical.index;
  } else if (physical.file == RegisterFile::uniform) {
    index_ = first_uniform + physical.index;
  } else {
    index_ = (predicate ? first_predicate : 0) + physical.index;
  }
}

std::string Slot::name() const {
  if (is_fixed()) return is_predicate() ? "PT" : "RZ";
  if (is_general()) return "R" + std::to_string(index_);
  if (!is_predicate()) return "UR" + std::to_string(index_ - first_uniform);
  if (!is_uniform()) return "P" + std::to_string(index_ - first_predicate);
  return "UP" + std::to_string(index_ - first_uniform_predicate);
}

Registers::Registers() {
  for (int index = 0; index < Slot::count; ++index) {
    if (!Slot(index).is_fixed()) taints[index] = Taint::whole(all_lanes, Taint::unwritten | index);
  }
  predicate(Slot::always()) = all_lanes;
}

}  // namespace warpwright::emulator
