// The results of a benchmark: as rows, as summaries of suites, and as text.
#pragma once

#include <string>
#include <vector>

#include "harness/bench/contest.hpp"
#include "harness/records.hpp"

namespace warpwright::harness {

// NaN if there is none.
double us_of(const std::optional<Timed>& timed);

// The problem, without its data.
std::string shape_text(Problem problem);

struct Row : Result {
  std::string suite;

  std::string shape() const { return shape_text(problem); }

  // Each is NaN if either of its times is missing.
  double ratio() const;          // The peer's best over ours.
  double untuned_ratio() const;  // The peer's default over our untuned choice.
  double gain() const;           // Our untuned choice over ours.
  double floor_share() const;    // The floor over ours.
};

// Over the rows that have the figure.
struct Statistic {
  int64_t count = 0;
  double mean = 0;  // Geometric.
  double least = 0;
  double most = 0;
  std::string least_shape;
};

struct Summary {
  std::string suite;
  std::string dtype;
  std::vector<const Row*> rows;
  Statistic ratio, untuned_ratio, gain, floor_share;
};

// One for each suite and type, in the order of their first rows.
std::vector<Summary> summarize(const std::vector<Row>& rows);

Record record_of(const Row& row);
Record record_of(const Summary& summary);
// One for each candidate that was screened.
Records candidate_records(const Row& row);

// `width` is that of the shape's column.
std::string heading_text(size_t width);
std::string text_of(const Row& row, size_t width);
std::string text_of(const Summary& summary);

}  // namespace warpwright::harness
