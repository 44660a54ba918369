// Problems that probe one variant's edges, derived from its tile. Its requirements are learnt by
// asking the runtime, so a new family or operation needs no change here: each case starts from a
// problem that the variant accepts, and takes on every wanted change that leaves it legal.
#pragma once

#include <set>

#include "harness/device/library.hpp"
#include "harness/verify/space.hpp"

namespace warpwright::harness {

struct EdgeCase {
  Problem problem;
  bool is_large = false;  // Deep or wide enough for knobs to matter.
};

// The three sides of a tile that names no fields. Each is at least 2.
std::array<int64_t, 3> tile_of(const runtime::Variant& variant);

// Makes one variant's cases. Each takes the next of the starting points, and comes as near to its
// size as the variant allows.
class CaseBuilder {
 public:
  // However large a declared operation's tile is, a case may cost `room` times its least ragged
  // one.
  CaseBuilder(const Library& library, const Space& space, const runtime::Variant& variant,
              std::vector<Draft> starts, uint64_t seed, double room);

  // With a random mixture of the features that it accepts, each `boost` times as likely as usual.
  void add_mixed(const Size& size, double boost = 1);
  // Plain, and with features that a split must apply exactly once. The emulator gets only the
  // latter.
  void add_large(const Size& size);
  // Each pass has its own way to go wrong with the change.
  void add_in_each_pass(const Settings& change, const std::function<Size()>& draw_size);
  void add_every_signature_and_feature();

  // What the next case would be.
  Draft peek(const Size& size) const;
  size_t count_candidates(const Size& size) const;

  const runtime::Variant& variant;
  const int64_t sm_count;
  Dice dice;
  std::vector<EdgeCase> cases;

 private:
  bool attempt(Draft& draft, const Draft& changed) const;
  Draft resized(Draft draft, const Size& size) const;
  Draft start(const Size& size);
  Draft mixed(Draft draft, double boost, bool is_large = false);
  void add(const Draft& draft, bool is_large = false);

  const Library& library_;
  const Space& space_;
  std::vector<Draft> starts_;
  double most_cost_ = 1;
  size_t next_start_ = 0;
  std::set<std::string> seen_;
};

class EdgeCases {
 public:
  EdgeCases(const Library& library, const Space& space, uint64_t seed)
      : library_(library), space_(space), seed_(seed) {}

  // All, or else one small, ragged case with many features. None if the variant accepts nothing.
  std::vector<EdgeCase> of(const runtime::Variant& variant, bool all);
  // Why the variant refuses a plain problem, for each combination of types and modes.
  std::vector<std::string> refusals(const runtime::Variant& variant) const;

 private:
  // One for each signature that the variant accepts.
  std::vector<Draft> starting_points(const runtime::Variant& variant);

  const Library& library_;
  const Space& space_;
  uint64_t seed_;
  // By what is insisted on and signature: the variants that might run it, whatever its shape.
  std::map<std::pair<size_t, size_t>, std::vector<const runtime::Variant*>> screened_;
};

}  // namespace warpwright::harness
