// Chooses registers for the bundles of one register file.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "asm/passes/bundles.hpp"

namespace warpwright::sass {

// What every placement of a kernel works from.
struct Demand {
  const Code& code;
  Liveness liveness;
  std::vector<Bundle> bundles;
  std::vector<std::vector<Rival>> rivals;
};

class Placement {
 public:
  static constexpr int unplaced = -1;

  // Named values may have the registers from `first` up to, but not including, `limit`.
  Placement(const Demand& demand, RegisterFile file, int first, int limit);

  // Packs the bundles into low registers. On failure, returns one that found no room.
  std::optional<int> pack(bool mind_banks);

  // Moves packed bundles, within a new limit, to where they cause fewer bank conflicts and tie
  // fewer unrelated instructions together.
  void spread(int limit);

  int number(int value) const { return numbers_[value]; }
  int registers_used() const;

 private:
  std::optional<int> pack_in_order(const std::vector<int>& order, bool mind_banks);
  std::optional<int> best_base(const Bundle& bundle, bool mind_banks, bool mind_neighbours) const;
  bool fits(const Bundle& bundle, int base) const;
  double bank_cost(const Bundle& bundle, int base) const;
  double neighbour_cost(const Bundle& bundle, int base) const;
  void put(int value, int number);
  void lift(int value);
  const Value& value_at(int value) const { return demand_.liveness.values[value]; }

  const Demand& demand_;
  RegisterFile file_;
  int first_;
  int limit_;
  std::vector<int> bundles_;                  // Those of this file.
  std::vector<int> numbers_;                  // By value.
  std::vector<std::map<int, Span>> tenants_;  // By register and first position.
};

}  // namespace warpwright::sass
