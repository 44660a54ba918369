#include "harness/bench/scoreboard.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace warpwright::harness {
namespace {

Candidate candidate_of(const std::optional<Timed>& timed) {
  return timed ? timed->candidate : Candidate();
}

Statistic statistic_of(const std::vector<const Row*>& rows, double (Row::*figure)() const) {
  const double none = std::nan("");
  Statistic statistic = {0, none, none, none};
  double logarithms = 0;
  for (const Row* row : rows) {
    const double value = (row->*figure)();
    if (!std::isfinite(value) || value <= 0) continue;
    logarithms += std::log(value);
    statistic.mean = std::exp(logarithms / ++statistic.count);
    statistic.most = std::fmax(statistic.most, value);
    if (value >= statistic.least) continue;
    statistic.least = value;
    statistic.least_shape = row->shape();
  }
  return statistic;
}

std::string figure(double value, int decimals) {
  return std::isfinite(value) ? fmt::format("{:.{}f}", value, decimals) : "-";
}

std::string line_of(const char* title, const Statistic& statistic, size_t rows) {
  if (statistic.count == 0) return "";
  const bool is_partial = static_cast<size_t>(statistic.count) < rows;
  return fmt::format("  {:<30} {:.3f}{}, worst {:.3f} at {}\n", title, statistic.mean,
                     is_partial ? fmt::format(" over {} of them", statistic.count) : "",
                     statistic.least, statistic.least_shape);
}

}  // namespace

double us_of(const std::optional<Timed>& timed) {
  return timed ? timed->timing.median_us : std::nan("");
}

std::string shape_text(Problem problem) {
  problem.data = data_bounded;
  return describe(problem);
}

double Row::ratio() const { return us_of(peer) / us_of(ours); }
double Row::untuned_ratio() const { return us_of(peer_default) / us_of(untuned); }
double Row::gain() const { return us_of(untuned) / us_of(ours); }
double Row::floor_share() const { return floor_us / us_of(ours); }

std::vector<Summary> summarize(const std::vector<Row>& rows) {
  std::vector<Summary> summaries;
  for (const Row& row : rows) {
    const std::string dtype = dtype_of(row.problem);
    auto summary = std::ranges::find_if(summaries, [&](const Summary& each) {
      return each.suite == row.suite && each.dtype == dtype;
    });
    if (summary == summaries.end()) summary = summaries.insert(summary, {row.suite, dtype});
    summary->rows.push_back(&row);
  }
  for (Summary& summary : summaries) {
    summary.ratio = statistic_of(summary.rows, &Row::ratio);
    summary.untuned_ratio = statistic_of(summary.rows, &Row::untuned_ratio);
    summary.gain = statistic_of(summary.rows, &Row::gain);
    summary.floor_share = statistic_of(summary.rows, &Row::floor_share);
  }
  return summaries;
}

Record record_of(const Row& row) {
  Record record = record_of(row.problem);
  record.insert(record.begin(), {"suite", row.suite});
  record.insert(record.end(), {{"variant", candidate_of(row.ours).variant},
                               {"knobs", candidate_of(row.ours).knobs},
                               {"ours_us", us_of(row.ours)},
                               {"peer_us", us_of(row.peer)},
                               {"floor_us", row.floor_us},
                               {"ratio", row.ratio()},
                               {"spread", row.ours ? row.ours->timing.spread : std::nan("")},
                               {"untuned_variant", candidate_of(row.untuned).variant},
                               {"untuned_knobs", candidate_of(row.untuned).knobs},
                               {"untuned_us", us_of(row.untuned)},
                               {"peer_default_us", us_of(row.peer_default)},
                               {"ours_chained_us", us_of(row.ours_chained)},
                               {"peer_chained_us", us_of(row.peer_chained)}});
  for (const Accuracy& accuracy : row.accuracies) {
    record.emplace_back("ours_error_" + data_names()[accuracy.data], accuracy.ours);
    record.emplace_back("peer_error_" + data_names()[accuracy.data], accuracy.peer);
  }
  return record;
}

Record record_of(const Summary& summary) {
  return {{"suite", summary.suite},
          {"dtype", summary.dtype},
          {"shapes", static_cast<int64_t>(summary.rows.size())},
          {"shapes_with_peer", summary.ratio.count},
          {"ratio", summary.ratio.mean},
          {"worst_ratio", summary.ratio.least},
          {"worst_shape", summary.ratio.least_shape},
          {"untuned_ratio", summary.untuned_ratio.mean},
          {"worst_untuned_ratio", summary.untuned_ratio.least},
          {"gain_over_untuned", summary.gain.mean},
          {"most_gain_over_untuned", summary.gain.most},
          {"share_of_floor", summary.floor_share.mean}};
}

Records candidate_records(const Row& row) {
  Record shape = record_of(row.problem);
  shape.insert(shape.begin(), {"suite", row.suite});
  Records records;
  for (const auto& [candidate, timing] : row.screened) {
    Record& record = records.emplace_back(shape);
    record.insert(record.end(),
                  {{"variant", candidate.variant},
                   {"knobs", candidate.knobs},
                   {"time_us", timing.median_us},
                   {"predicted_us", candidate.is_peer() ? std::nan("") : candidate.predicted_us},
                   {"hash", candidate.hash}});
  }
  return records;
}

std::string heading_text(size_t width) {
  return fmt::format("{:<{}}{:>10}{:>9}{:>10}{:>7}{:>10}{:>11}  {}\n", "shape", width, "ours us",
                     "TFLOP/s", "peer us", "ratio", "floor us", "untuned us", "variant");
}

std::string text_of(const Row& row, size_t width) {
  std::string text = fmt::format(
      "{:<{}}{:>10}{:>9}{:>10}{:>7}{:>10}{:>11}  {}", row.shape(), width,
      figure(us_of(row.ours), 2), figure(row.problem.operations() / us_of(row.ours) / 1e6, 1),
      figure(us_of(row.peer), 2), figure(row.ratio(), 3), figure(row.floor_us, 2),
      figure(us_of(row.untuned), 2), candidate_of(row.ours).name());
  if (row.unscreened > 0) text += fmt::format(" ({} not tried)", row.unscreened);
  for (const Accuracy& accuracy : row.accuracies) {
    text += fmt::format("\n  error on {} data: ours {:.2e}, peer {:.2e}",
                        data_names()[accuracy.data], accuracy.ours, accuracy.peer);
  }
  return text + "\n";
}

std::string text_of(const Summary& summary) {
  const size_t rows = summary.rows.size();
  std::string text = fmt::format("{} in {}, geometric means over {} shape{}:\n", summary.suite,
                                 summary.dtype, rows, rows == 1 ? "" : "s") +
                     line_of("peer's best over ours", summary.ratio, rows) +
                     line_of("peer's default over untuned", summary.untuned_ratio, rows) +
                     line_of("floor over ours", summary.floor_share, rows);
  if (summary.gain.count > 0 && (summary.gain.least != 1 || summary.gain.most != 1)) {
    text += fmt::format("  {:<30} {:.3f}, at most {:.3f}\n", "untuned over ours", summary.gain.mean,
                        summary.gain.most);
  }
  return text;
}

}  // namespace warpwright::harness
