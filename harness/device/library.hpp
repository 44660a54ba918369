// The kernel library under test, reached through the runtime's public API.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "harness/device/arguments.hpp"
#include "lib/selection/selector.hpp"

namespace warpwright::harness {

// A ww_candidate that owns its strings.
struct Candidate {
  std::string variant;
  std::string family;
  std::string hash;
  std::string knobs;
  std::string reason;  // Empty if it is legal.
  std::array<int64_t, 3> tile = {};
  size_t workspace_bytes = 0;
  double predicted_us = 0;
  double error_growth = 1;

  bool is_peer() const { return family.empty(); }
  std::string name() const { return knobs.empty() ? variant : variant + " " + knobs; }
};

// A way to compute one problem: one of our candidates, or one of the peer's.
struct Contender {
  Candidate candidate;
  size_t workspace_bytes = 0;
  Launch launch;
  // If there is one, it goes before the launches with any one workspace, and leaves a filter there.
  Launch prepare = {};
  // If the peer takes its operands in another layout, the problem in that layout.
  std::optional<Problem> restated = {};
};

struct LibraryOptions {
  std::vector<std::string> catalogs;  // Folders from `generate`. None: the default library.
  std::vector<std::string> tuning;    // Files from `tune`.
  std::vector<std::string> variants;  // Globs. None: all.
  std::string knobs;                  // As in ww_plan_options.
};

// Those of the catalogs in these folders, or of the default library. It needs no device.
std::vector<const Schema*> operations_in(const std::vector<std::string>& folders);

class Library {
 public:
  Library(const Device& device, LibraryOptions options);

  ww_handle* handle() const { return handle_.get(); }
  const ww_device_info& device_info() const { return device_info_; }
  const LibraryOptions& options() const { return options_; }
  bool is_filtered() const { return !options_.variants.empty() || !options_.knobs.empty(); }

  // The operation's variants that pass the filter, by name.
  std::vector<const runtime::Variant*> variants(const Schema& operation) const;
  // The variants that might run problems of this kind, whatever their shape.
  std::vector<const runtime::Variant*> screen(const Problem& problem) const {
    return selector_->variants().screen(problem, device_info_);
  }
  // The legal candidates that pass the filter, fastest predicted first.
  std::vector<Candidate> candidates(const Problem& problem, const std::string& variant = "") const;
  // Whether the variant has any. Far quicker than listing them, if it has many settings.
  bool accepts(const Problem& problem, const std::string& variant) const;
  // Why there are none.
  std::string refusal(const Problem& problem, const std::string& variant = "") const;

  // Each value of each of the variant's knobs, as "name=value".
  std::vector<std::string> knob_values(const std::string& variant) const;

  Contender plan(const Problem& problem, const Candidate& candidate) const;
  // What an application would get; under a filter, the fastest predicted of what passes it.
  Contender choose(const Problem& problem, bool use_tuning) const;
  Contender reference(const Problem& problem) const;

 private:
  std::vector<Candidate> verdicts(const Problem& problem, const std::string& variant,
                                  const std::string& knobs) const;
  bool passes_filter(const std::string& variant) const;
  Contender plan_with(const Problem& problem, const ww_plan_options& options) const;

  const Device& device_;
  LibraryOptions options_;
  Owned<ww_handle*> handle_;
  ww_device_info device_info_ = {sizeof(ww_device_info)};
  std::shared_ptr<const runtime::Selector> selector_;
  mutable std::unique_ptr<Library> default_library_;
  mutable std::map<std::string, std::string> last_legal_knobs_;  // By variant.
};

}  // namespace warpwright::harness
