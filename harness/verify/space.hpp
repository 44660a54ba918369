// What can vary in one operation's problems: the material of both edge cases and random problems.
// Most of it follows from the schema. Products and windows add shapes that are known to be hard.
#pragma once

#include <memory>
#include <random>

#include "harness/verify/draft.hpp"
#include "lib/catalog/variant.hpp"

namespace warpwright::harness {

// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Dice {
 public:
  // Each seed and name give another sequence.
  Dice(uint64_t seed, std::string_view name);

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool chance(double share) { return below(1000) < 1000 * share; }
  template <typename Items>
  auto one_of(const Items& items) {
    return items[below(std::ssize(items))];
  }
  // Every power of two up to `most` is as likely.
  int64_t any(int64_t most) { return std::llround(std::pow(most, below(1001) / 1000.0)); }
  // Likewise, but half are rounded, since fast paths need that.
  int64_t extent(int64_t most);

 private:
  std::mt19937 random_;
};

// Some of a draft's extents.
using Size = std::map<std::string, int64_t>;
Settings settings_of(const Size& size);

// Alternatives for one aspect of a problem, such as its activation or the alignment of one tensor.
struct Feature {
  double chance;  // That a mixture has one of them.
  std::vector<Settings> choices;
};

class CaseBuilder;

class Space {
 public:
  using Variant = runtime::Variant;

  // No `dtypes` means all. `keep_small` is for the emulator.
  static std::unique_ptr<Space> of(const Schema& schema, const Words& dtypes, bool keep_small);
  Space(const Schema& schema, const Words& dtypes, bool keep_small);
  virtual ~Space() = default;

  // Shapes of which the variant is likely to accept one.
  virtual std::vector<Settings> probes(const Variant& variant) const;
  // Whole and partial tiles in every direction. With `is_even`, the remainders are whole vectors.
  virtual Size ragged(const Variant& variant, bool is_even) const;
  // The cases at the edges of a tile, and those that are large enough for knobs to matter.
  virtual void add_cases(CaseBuilder& builder) const;
  // What a size means for a case that starts from this draft.
  virtual Size adapt(Size size, const Draft& /*start*/) const { return size; }
  // With no variant in mind. It may be invalid.
  virtual Draft draw(Dice& dice) const;
  // What checking the problem takes, as a share of the most that an edge case should.
  virtual double cost(const Problem& problem) const;

  const Schema& schema;
  const bool keep_small;
  // Each combination of the types and modes that variants are usually specialised for.
  std::vector<Draft> signatures;
  // What else a variant may insist on. The first is nothing.
  std::vector<Settings> insisted = {{}};
  std::vector<Feature> features;

 protected:
  // Multiplies the signatures by the field's values.
  void vary(const std::string& field);
  // Each choice is a list of settings.
  void add_feature(double chance, const Words& choices);
  // For every stride and alignment. `needs` has, by tensor or field, what makes it matter.
  void add_layout_features(const Settings& needs);
  // The signatures and features that the schema gives values for, but for the extents that are
  // `taken`.
  void add_declared(const Words& taken);

 private:
  Size sides_of(const Variant& variant) const;
};

std::unique_ptr<Space> make_product_space(const Schema& schema, const Words& dtypes,
                                          bool keep_small);
std::unique_ptr<Space> make_window_space(const Schema& schema, const Words& dtypes,
                                         bool keep_small);

// Chooses what the inputs hold, and what is planted in them.
void draw_data(Problem& problem, Dice& dice);

// It is valid, but a library may have no variant for it. Empty if this draw found none.
std::optional<Problem> random_problem(const Space& space, Dice& dice);

}  // namespace warpwright::harness
