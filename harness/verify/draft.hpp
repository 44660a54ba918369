// A problem whose strides, alignments and input size follow from rules, so that its extents and
// types can change freely.
#pragma once

#include "harness/settings.hpp"

namespace warpwright::harness {

// The first tensor whose strides or alignment a field sets, and the axis, counted from the
// innermost.
struct Use {
  size_t tensor, depth;
};
std::optional<Use> use_of(const Schema& schema, size_t field);

// Besides an operation's settings, a draft takes these:
//
//   a stride = aligned        the next multiple of 16 bytes. All but the innermost start so
//              roomy          that, and 48 bytes more
//              half_aligned   a multiple of 8 bytes, but not of 16
//              word_aligned   a multiple of 4 bytes, but not of 8
//              odd            an odd number of elements, with padding
//              dense, shared  as close as can be; 0
//   m, p, q                   a window's output, from which its input follows. Wide padding may
//                             make it larger. The channels c and k are then those of one group
//   rank, slack               how many axes it slides along; the input beyond its last place
class Draft {
 public:
  explicit Draft(const Schema& schema);

  Draft with(const Settings& settings) const;
  // With every stride dense.
  Draft packed() const;
  int64_t get(std::string_view field, int64_t otherwise = 0) const {
    return given_.get(field, otherwise);
  }

  // Empty if it is no valid problem.
  std::optional<Problem> build() const;

 private:
  struct Spacing {
    Use use;
    std::string rule;
  };

  void set_spacing(size_t field, const std::string& rule);
  void set_input(Problem& problem) const;

  Problem given_;
  std::map<size_t, Spacing> spacings_;  // By field.
  int64_t rank_ = 2, slack_ = 0;
};

}  // namespace warpwright::harness
