#include "lib/selection/neighbours.hpp"

namespace warpwright::runtime {
namespace {

constexpr int steps_in_octave = 8;

// These come from a search on an H100's timings, whose result changed little around them.
constexpr std::size_t most_votes = 8;
constexpr double distance_of_a_mode = 0.25;
constexpr double least_distance = 1.0 / 16;
constexpr double weight_of_the_model = 24;
constexpr double discount_for_the_variant = 0.1;  // The rest is for having the knobs too.

bool has_coordinate(const Field& field) {
  return field.role == WW_FIELD_EXTENT || field.role == WW_FIELD_ALIGNMENT;
}

// About the logarithm of 1 more. A float's bits give it, and alike on every host.
char coordinate_of(std::int64_t extent) {
  const auto number = static_cast<float>(std::clamp<std::int64_t>(extent, 0, INT32_MAX) + 1);
  static_assert(steps_in_octave == 1 << 3);
  return static_cast<char>((std::bit_cast<std::uint32_t>(number) >> 20) - 127 * steps_in_octave);
}

// Whether it runs the code that `winner` does, but for another type or mode.
bool is_counterpart(const Variant& variant, const Variant& winner) {
  return variant.tile == winner.tile && variant.family == winner.family &&
         variant.knobs() == winner.knobs();
}

}  // namespace

// The coordinates are the extents and alignments, and then a byte for each type and mode.
Place place_of(const Problem& problem) {
  const Schema& schema = *problem.schema;
  Place place;
  const auto add_to_task = [&](std::int64_t value) {
    place.task = (place.task ^ static_cast<std::uint64_t>(value)) * 0x100000001b3;
  };
  for (const char letter : schema.name) add_to_task(letter);
  for (const std::size_t index : schema.given_fields()) {
    if (has_coordinate(schema.fields[index]))
      place.coordinates += coordinate_of(problem.values[index]);
  }
  for (const std::size_t index : schema.kind_fields()) {
    const Field& field = schema.fields[index];
    const std::int64_t given = problem.values[index];
    const std::int64_t value = field.role == WW_FIELD_TYPE ? element_bits(given) : given;
    place.coordinates += static_cast<char>(value % 251);
    if (field.names_the_task()) add_to_task(value);
  }
  return place;
}

Atlas::Atlas(const Winners& winners) {
  for (const auto& tuned : winners) {
    const auto& [task, coordinates] = tuned.second.place;
    Sheet& sheet = sheets_[{task, coordinates.size()}];
    const std::size_t lane = sheet.tuned.size() % in_block;
    if (lane == 0) sheet.coordinates.resize(sheet.coordinates.size() + coordinates.size());
    const auto block = std::span(sheet.coordinates).last(coordinates.size());
    auto axis = block.begin();
    for (const char coordinate : coordinates) (*axis++)[lane] = coordinate;
    sheet.tuned.push_back(&tuned);
  }
}

const Atlas::Sheet* Atlas::sheet_of(const Place& place) const {
  const auto found = sheets_.find({place.task, place.coordinates.size()});
  return found != sheets_.end() ? &found->second : nullptr;
}

bool Atlas::knows_task_of(const Place& place) const { return sheet_of(place) != nullptr; }

std::vector<Neighbour> Atlas::near(const Place& place, const Schema& schema, double limit) const {
  constexpr double unit = steps_in_octave * steps_in_octave;
  using Block [[gnu::vector_size(in_block)]] = std::uint8_t;
  const std::string_view own = place.coordinates;
  const std::size_t first_mode = own.size() - schema.kind_fields().size();
  const auto most_squares = static_cast<int>(std::min<double>(limit * unit, INT32_MAX));
  std::vector<Neighbour> neighbours;
  const Sheet* sheet = sheet_of(place);
  for (std::size_t first = 0; sheet != nullptr && first < sheet->tuned.size(); first += in_block) {
    const auto* block = sheet->coordinates.data() + first / in_block * own.size();
    // One axis alone puts most problems out of reach.
    Block widest{};
    for (std::size_t axis = 0; axis < first_mode; ++axis) {
      const Block mine = Block{} + static_cast<std::uint8_t>(own[axis]),
                  theirs = std::bit_cast<Block>(block[axis]);
      const Block gap = (mine > theirs ? mine : theirs) - (mine < theirs ? mine : theirs);
      widest = widest > gap ? widest : gap;
    }
    for (std::size_t lane = 0; lane < std::min(in_block, sheet->tuned.size() - first); ++lane) {
      if (widest[lane] * widest[lane] >= most_squares) continue;
      int squares = 0, modes = 0;
      for (std::size_t axis = 0; axis < first_mode; ++axis) {
        const int gap = static_cast<std::uint8_t>(own[axis]) - block[axis][lane];
        squares += gap * gap;
      }
      for (std::size_t axis = first_mode; axis < own.size(); ++axis)
        modes += static_cast<std::uint8_t>(own[axis]) != block[axis][lane];
      const double distance = squares / unit + modes * distance_of_a_mode;
      const Winners::value_type* tuned = sheet->tuned[first + lane];
      if (distance < limit)
        neighbours.push_back({&tuned->first, &tuned->second, distance, modes > 0});
    }
  }
  std::ranges::stable_sort(neighbours, {}, &Neighbour::distance);
  return neighbours;
}

std::vector<Vote> votes_of(std::vector<Neighbour> neighbours) {
  std::ranges::stable_sort(neighbours, {}, &Neighbour::distance);
  std::vector<Vote> votes;
  double total = weight_of_the_model;
  for (const Neighbour& neighbour : neighbours) {
    const double weight = Atlas::reach / (neighbour.distance + least_distance) - 1;
    if (votes.size() == most_votes || weight <= 0) break;
    votes.push_back({neighbour.problem, neighbour.winner, weight});
    total += weight;
  }
  for (Vote& vote : votes) vote.weight /= total;
  return votes;
}

Ballot::Ballot(std::span<const Vote> votes, std::span<const Candidate> candidates,
               const VariantSet& variants) {
  if (votes.empty()) return;
  std::vector<const Variant*> running;
  running.reserve(64);
  const Variant* last = nullptr;
  for (const Candidate& each : candidates) {
    if (each.variant != last) running.push_back(last = each.variant);
  }
  voters_.reserve(votes.size());
  for (const Vote& vote : votes) {
    if (const Variant* winner = variants.find(vote.winner->variant))
      voters_.push_back({vote, winner, std::ranges::count(running, winner) > 0});
  }
}

// A winner that is not running leaves its vote to its counterparts.
void Ballot::turn_to(const Variant& variant) {
  variant_ = &variant;
  for (auto& [vote, winner, is_running, backs_variant, knobs] : voters_) {
    backs_variant = winner == &variant || (!is_running && is_counterpart(variant, *winner));
    if (backs_variant && !knobs) knobs = KnobFilter::if_valid(*winner, vote.winner->knobs);
  }
}

double Ballot::discount(const Candidate& candidate) {
  if (candidate.variant != variant_) turn_to(*candidate.variant);
  double share = 0;
  for (const auto& [vote, winner, is_running, backs_variant, knobs] : voters_) {
    if (!backs_variant || !knobs) continue;
    share += vote.weight *
             (knobs->admits(candidate.setting) ? largest_discount : discount_for_the_variant);
  }
  return share;
}

}  // namespace warpwright::runtime
