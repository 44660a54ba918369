#include "lib/fusion/geometry.hpp"

#include <bit>
#include <cmath>

namespace warpwright::fusion {
namespace {

// Enough to fill the GPU. More would only leave more partial results to merge.
constexpr std::int64_t blocks_per_sm = 4;
// A second launch costs about as much as this many trips through a thread's loop.
constexpr std::int64_t trips_worth_splitting = 8;
// Staging this much leaves room for six blocks on an SM, some loading while the others compute.
constexpr std::int64_t staged_bytes_per_thread = 128;

std::int64_t power_of_two_from(std::int64_t count, std::int64_t most) {
  return static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most))));
}

class Planner {
 public:
  Planner(const Work& work, const LoopForm& form)
      : work_(work),
        form_(form),
        rounds_(rounds_of(work.signature, form)),
        by_rows_(form.schedule == Schedule::rows),
        step_(by_rows_ ? form.width : 1),
        packets_(count_elements(work.layout.inner) / step_),
        outer_packets_(count_elements(work.layout.outer) / (by_rows_ ? 1 : form.width)) {
    for (std::size_t view = 0; view < form.access.size(); ++view) {
      if (form.access[view] == Access::staged) {
        staged_packet_bytes_ += form.width * work.binding.views[view].bytes;
      }
    }
  }

  std::optional<Geometry> plan() {
    by_rows_ ? shape_rows() : shape_columns();
    geometry_.groups = ceil_div(outer_packets_, geometry_.teams);
    if (staged_packet_bytes_ > 0) {
      geometry_.staged_packets = staged_packets();
      geometry_.shared_bytes = geometry_.staged_packets * staged_packet_bytes_;
      // The kernel has memory of its own, in which teams combine their states.
      const std::int64_t own_bytes = by_rows_ ? 1024 : block_threads * form_.width * 16;
      if (geometry_.shared_bytes + own_bytes > work_.device.shared_bytes) return std::nullopt;
    }
    split();
    return geometry_;
  }

 private:
  bool reduces() const { return !work_.signature.reductions.empty(); }

  std::int64_t staged_packets() const {
    // The cap keeps the product in range, and is still too much for any GPU.
    const std::int64_t trips = std::min<std::int64_t>(ceil_div(packets_, geometry_.team), 1 << 20);
    return trips * geometry_.team * geometry_.teams;
  }

  void shape_rows() {
    const bool is_staged = staged_packet_bytes_ > 0;
    const std::int64_t share =
        is_staged ? std::clamp<std::int64_t>(staged_bytes_per_thread / staged_packet_bytes_, 1, 32)
                  : form_.unroll;
    std::int64_t& team = geometry_.team;
    team = power_of_two_from(ceil_div(packets_, share), is_staged ? largest_team : block_threads);
    // Neighbours should fill sectors together.
    team =
        std::max(team, power_of_two_from(packets_ / form_.unroll, std::max(16 / form_.width, 2)));
    const auto leaves_sms_idle = [&] {
      return outer_packets_ * team < std::int64_t{work_.device.sm_count} * block_threads;
    };
    while (reduces() && team < largest_team && team < packets_ && leaves_sms_idle()) team *= 2;
    geometry_.teams = std::max<std::int64_t>(block_threads / team, 1);
  }

  void shape_columns() {
    const auto set_teams = [&](std::int64_t teams) {
      geometry_.teams = teams;
      geometry_.team = block_threads / teams;
    };
    const std::int64_t useful_team = power_of_two_from(packets_ / form_.unroll, block_threads);
    const std::int64_t coalescing_teams = form_.width > 1 ? warp_threads : 4 * warp_threads;
    set_teams(
        power_of_two_from(outer_packets_, std::max(coalescing_teams, block_threads / useful_team)));
    while (staged_packets() * staged_packet_bytes_ > 2 * staged_bytes_per_thread * block_threads &&
           geometry_.teams * staged_packet_bytes_ > sector_bytes && geometry_.teams > 1) {
      set_teams(geometry_.teams / 2);
    }
  }

  void split() {
    const std::int64_t trip = geometry_.team * form_.unroll;
    const std::int64_t trips = std::max<std::int64_t>(ceil_div(packets_, trip), 1);
    const std::int64_t trips_each = reduces() ? ceil_div(trips, reduction_splits(trips)) : 1;
    geometry_.splits = ceil_div(trips, trips_each);
    geometry_.chunk = trips_each * trip * step_;
    if (reduces() && geometry_.splits > 1) {
      geometry_.partials = partials(geometry_.splits);
      geometry_.workspace_bytes = geometry_.partials * rounds_.state_bytes;
    }
  }

  std::int64_t reduction_splits(std::int64_t trips) const {
    const std::int64_t sms = work_.device.sm_count;
    if (staged_packet_bytes_ > 0 || trips < trips_worth_splitting) return 1;
    std::int64_t splits =
        std::min({blocks_per_sm * sms / geometry_.groups, trips / 2, std::int64_t{UINT16_MAX}});
    // In later stages each block reads the partial results of all, which must stay the lesser part.
    if (rounds_.passes > 1 || work_.binding.once == 0) {
      splits = std::min(splits, static_cast<std::int64_t>(std::sqrt(packets_) / 2));
    }
    while (splits > 1 && static_cast<std::size_t>(partials(splits) * rounds_.state_bytes) >
                             work_.workspace_limit) {
      splits /= 2;
    }
    return std::max<std::int64_t>(splits, 1);
  }

  // Rounded up so that every field's array is aligned for vectors.
  std::int64_t partials(std::int64_t splits) const {
    return ceil_div(splits * count_elements(work_.layout.outer), vector_bytes) * vector_bytes;
  }

  const Work& work_;
  const LoopForm& form_;
  Signature::Rounds rounds_;
  bool by_rows_;
  std::int64_t step_;  // The inner elements of a packet.
  std::int64_t packets_, outer_packets_;
  std::int64_t staged_packet_bytes_ = 0;
  Geometry geometry_;
};

}  // namespace

int tile_edge(const Work& work) {
  int bytes = 0;
  for (std::size_t view = 0; view < work.binding.views.size(); ++view) {
    if ((work.layout.tiled & bit(view)) != 0) {
      bytes = std::max(bytes, work.binding.views[view].bytes);
    }
  }
  return tile_edge(bytes);
}

std::optional<Geometry> measure(const Work& work, const LoopForm& form) {
  if (form.schedule == Schedule::short_rows) {
    const std::int64_t threads = ceil_div(count_elements(work.layout.outer), form.width);
    return Geometry{.teams = block_threads, .groups = ceil_div(threads, block_threads)};
  }
  if (form.schedule != Schedule::tiles) return Planner(work, form).plan();
  const int edge = tile_edge(work);
  const auto& inner = work.layout.inner;
  return Geometry{.team = block_threads,
                  .groups = count_elements(work.layout.outer),
                  .splits = ceil_div(inner[0].extent, edge) * ceil_div(inner[1].extent, edge)};
}

// A thread waits for each partial result in turn, so a team takes as many threads as it can use.
// But results that a later pass has used must be merged in the same order again.
Geometry merging(const Work& work, const LoopForm& form, const Geometry& sweeps) {
  Geometry geometry = sweeps;
  geometry.splits = 1;
  if (form.schedule == Schedule::columns && work.signature.passes() == 1) {
    geometry.team = power_of_two_from(sweeps.splits, block_threads);
    geometry.teams = block_threads / geometry.team;
    geometry.groups = ceil_div(count_elements(work.layout.outer) / form.width, geometry.teams);
  }
  return geometry;
}

}  // namespace warpwright::fusion
