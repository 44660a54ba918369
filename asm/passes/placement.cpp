#include "asm/passes/placement.hpp"

#include <limits>

namespace warpwright::sass {
namespace {

constexpr int packing_attempts = 48;
constexpr int spreading_sweeps = 2;

// What it costs, in cycles, to write a register `positions` after the end of `earlier`: it limits
// the scheduler, and after a late access it also takes a scoreboard and a wait.
double succession_cost(const Span& earlier, int positions) {
  const double reach = earlier.ends_late ? 256 : 64;
  return std::max(0.0, reach - positions) / 128;
}

}  // namespace

Placement::Placement(const Demand& demand, RegisterFile file, int first, int limit)
    : demand_(demand), file_(file), first_(first), limit_(limit) {
  for (int index = 0; index < std::ssize(demand.bundles); ++index) {
    if (demand.bundles[index].file == file) bundles_.push_back(index);
  }
}

// Wide bundles go first because they need aligned room, and long ones because short ones fill gaps.
// Neither order always works, so both are tried, and a bundle that fails moves forward.
std::optional<int> Placement::pack(bool mind_banks) {
  std::array<std::vector<int>, 2> orders{bundles_, bundles_};
  const auto mean_length = [&](int index) {
    const Bundle& bundle = demand_.bundles[index];
    return bundle.length / (bundle.highest - bundle.lowest + 1);
  };
  std::ranges::stable_sort(orders[0], std::greater(), [&](int index) {
    return std::pair(demand_.bundles[index].alignment, mean_length(index));
  });
  std::ranges::stable_sort(orders[1], std::greater(), mean_length);
  std::optional<int> failed;
  for (int attempt = 0; attempt < packing_attempts; ++attempt) {
    std::vector<int>& order = orders[attempt % 2];
    failed = pack_in_order(order, mind_banks);
    if (!failed) break;
    const auto position = std::ranges::find(order, *failed);
    std::rotate(order.begin(), position, position + 1);
  }
  return failed;
}

std::optional<int> Placement::pack_in_order(const std::vector<int>& order, bool mind_banks) {
  numbers_.assign(demand_.liveness.values.size(), unplaced);
  tenants_.assign(zero_index(RegisterFile::general) + 1, {});
  for (int value = 0; value < std::ssize(numbers_); ++value) {
    const Register name = value_at(value).name;
    if (name.file == file_ && !name.is_named()) put(value, name.index);
  }
  for (const int index : order) {
    const Bundle& bundle = demand_.bundles[index];
    const std::optional<int> base = best_base(bundle, mind_banks, false);
    if (!base) return index;
    for (const int value : bundle.values) put(value, *base + value_at(value).name.index);
  }
  return std::nullopt;
}

void Placement::spread(int limit) {
  limit_ = limit;
  for (int sweep = 0; sweep < spreading_sweeps; ++sweep) {
    for (const int index : bundles_) {
      const Bundle& bundle = demand_.bundles[index];
      const int old_base = number(bundle.values[0]) - value_at(bundle.values[0]).name.index;
      for (const int value : bundle.values) lift(value);
      const int base = best_base(bundle, true, true).value_or(old_base);
      for (const int value : bundle.values) put(value, base + value_at(value).name.index);
    }
  }
}

int Placement::registers_used() const {
  return numbers_.empty() ? 0 : *std::ranges::max_element(numbers_) + 1;
}

std::optional<int> Placement::best_base(const Bundle& bundle, bool mind_banks,
                                        bool mind_neighbours) const {
  std::array<double, bank_count> bank_costs{};
  for (int bank = 0; bank < bank_count && mind_banks; ++bank) {
    bank_costs[bank] = bank_cost(bundle, bank);
  }
  std::optional<int> best;
  double least = std::numeric_limits<double>::infinity();
  for (int base = first_ - bundle.lowest; base + bundle.highest < limit_; ++base) {
    if ((base + bundle.aligned_element) % bundle.alignment != 0) continue;
    double cost = bank_costs[bank_of(std::abs(base))];
    if (cost >= least || !fits(bundle, base)) continue;
    if (mind_neighbours) cost += neighbour_cost(bundle, base);
    if (cost >= least) continue;
    least = cost;
    best = base;
  }
  return best;
}

bool Placement::fits(const Bundle& bundle, int base) const {
  for (const int value : bundle.values) {
    const std::map<int, Span>& tenants = tenants_[base + value_at(value).name.index];
    for (const Span& span : value_at(value).spans) {
      const auto next = tenants.upper_bound(span.last);
      if (next != tenants.begin() && std::prev(next)->second.last >= span.first) return false;
    }
  }
  return true;
}

double Placement::bank_cost(const Bundle& bundle, int base) const {
  double cost = 0;
  for (const int value : bundle.values) {
    const int bank = bank_of(base + value_at(value).name.index);
    for (const Rival& rival : demand_.rivals[value]) {
      const int other = numbers_[rival.value];
      if (other != unplaced && bank_of(other) == bank) cost += rival.cycles;
    }
  }
  return cost;
}

double Placement::neighbour_cost(const Bundle& bundle, int base) const {
  double cost = 0;
  const auto add = [&](const Span& earlier, const Span& later) {
    const double cycles = succession_cost(earlier, later.first - earlier.last);
    if (cycles > 0) cost += cycles * demand_.code.frequency(later.first / 2);
  };
  for (const int value : bundle.values) {
    const std::map<int, Span>& tenants = tenants_[base + value_at(value).name.index];
    for (const Span& span : value_at(value).spans) {
      const auto next = tenants.upper_bound(span.last);
      if (next != tenants.end()) add(span, next->second);
      if (next != tenants.begin()) add(std::prev(next)->second, span);
    }
  }
  return cost;
}

void Placement::put(int value, int number) {
  numbers_[value] = number;
  for (const Span& span : value_at(value).spans) tenants_[number].emplace(span.first, span);
}

void Placement::lift(int value) {
  for (const Span& span : value_at(value).spans) tenants_[numbers_[value]].erase(span.first);
  numbers_[value] = unplaced;
}

}  // namespace warpwright::sass
