// The tuned shapes near a problem, and what their winners count for (docs/tuning.md).
#pragma once

#include "lib/catalog/variant_set.hpp"
#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

// Catalogs hold the places of their tuned problems, so a change here needs a new format::version.
Place place_of(const Problem& problem);

struct Neighbour {
  const std::string* problem;
  const Winner* winner;
  double distance;  // Twice the size of one extent is 1, and four times is 4.
  bool has_other_modes;
};

// The tuned problems of one GPU.
class Atlas {
 public:
  // Winners vote from up to this distance.
  static constexpr double reach = 4;

  // The winners must outlive it.
  explicit Atlas(const Winners& winners);

  // Whether any problem of that one's task was tuned.
  bool knows_task_of(const Place& place) const;
  // Those of the same task that are nearer than `limit`, nearest first.
  std::vector<Neighbour> near(const Place& place, const Schema& schema, double limit) const;

 private:
  // The problems of one task. A search reads all their coordinates, so those lie together: for each
  // block of problems, axis by axis.
  static constexpr std::size_t in_block = 16;
  struct Sheet {
    std::vector<std::array<std::uint8_t, in_block>> coordinates;
    std::vector<const Winners::value_type*> tuned;
  };

  const Sheet* sheet_of(const Place& place) const;

  std::map<std::pair<std::uint64_t, std::size_t>, Sheet> sheets_;  // By task and count of axes.
};

struct Vote {
  const std::string* problem;
  const Winner* winner;
  double weight;  // What all votes leave of 1 is the cost model's.
};

// Those of the nearest few.
std::vector<Vote> votes_of(std::vector<Neighbour> neighbours);

// The most that votes take off a predicted time.
inline constexpr double largest_discount = 0.3;

// The votes on one problem's candidates.
class Ballot {
 public:
  Ballot(std::span<const Vote> votes, std::span<const Candidate> candidates,
         const VariantSet& variants);

  // The share that they take off its predicted time. It is fastest a variant at a time.
  double discount(const Candidate& candidate);

 private:
  struct Voter {
    Vote vote;
    const Variant* winner;
    bool is_running;
    bool backs_variant = false;
    std::optional<KnobFilter> knobs;  // Read once it backs a variant.
  };

  void turn_to(const Variant& variant);

  std::vector<Voter> voters_;
  const Variant* variant_ = nullptr;
};

}  // namespace warpwright::runtime
