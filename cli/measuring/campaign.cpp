#include "cli/measuring/campaign.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "cli/outputs.hpp"
#include "harness/bench/report.hpp"
#include "harness/device/activity.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace warpwright::cli {
namespace {

using harness::Records;
using harness::Row;
using harness::Shape;

std::vector<Shape> checked_shapes(const Campaign::Flags& flags) {
  if (flags.prune != 0 && !(flags.prune >= 1)) {
    throw Error(Failure::bad_input,
                fmt::format("--prune is {}, but must be at least 1, or 0 for none", flags.prune));
  }
  const std::array reports = {flags.csv, flags.candidates, flags.report};
  for (size_t index = 0; index < reports.size(); ++index) {
    flags.shapes.check_output(reports[index]);
    flags.rig.check_output(reports[index]);
    require_two_files(reports[index], reports[(index + 1) % reports.size()]);
  }
  std::vector<Shape> shapes;
  size_t index = 0;
  for (const Shape& shape : flags.shapes.read(harness::data_normal)) {
    if (flags.shard.has(index++)) shapes.push_back(shape);
  }
  return shapes;
}

std::unique_ptr<harness::Peer> open_peer(const Campaign::Flags& flags, const harness::Rig& rig) {
  if (!flags.peer) return nullptr;
  const std::string& operation = flags.shapes.operations[0]->name;
  if (!flags.shapes.operations[0]->is_built_in() && operation != "linear") {
    throw Error(Failure::bad_input, operation + " has no peer",
                {"leave out --peer; floor_us is the least time for its work and its bytes"});
  }
  if (rig.device.is_emulator()) {
    throw Error(
        Failure::bad_input,
        fmt::format("{} cannot run on the emulator", operation == "conv" ? "cuDNN" : "cuBLASLt"),
        {"leave out --peer"});
  }
  return operation == "conv" ? harness::open_cudnn() : harness::open_cublaslt();
}

template <typename Item>
Records records_of(const std::vector<Item>& items) {
  Records records;
  for (const Item& item : items) records.push_back(record_of(item));
  return records;
}

}  // namespace

void Campaign::Flags::add_to(Options& options) {
  shapes.add_to(options);
  rig.add_to(options);
  options.flag("peer", peer, "also time cuBLASLt or cuDNN");
  options.value("prune", prune, "FACTOR",
                fmt::format("skip candidates predicted to take over FACTOR times the best "
                            "prediction; 0 skips none (default {})",
                            prune));
  options.value("budget", budget, "TIME",
                "shorten the searches to finish in about this time, such as 90 or 10m");
  options.value("shard", shard, "I/N", "only every N-th shape, from the I-th (from 0)");
  options.value("csv", csv, "FILE", "write a row for each shape");
  options.value("candidates", candidates, "FILE", "write every candidate's time, as CSV");
  options.value("report", report, "FILE", "write an HTML page with ratios and a roofline plot");
  options.flag("json", json, "print the results as JSON");
}

Campaign::Campaign(const Flags& flags)
    : flags_(flags),
      shapes_(checked_shapes(flags)),
      rig_(flags.rig),
      peer_(open_peer(flags, rig_)),
      contest_(rig_, peer_.get()) {}

int Campaign::run(const Hooks& hooks) {
  harness::report_activity_when_stopped();
  start_seconds_ = clock_.seconds();
  work_left_.assign(shapes_.size() + 1, 0);
  for (size_t index = shapes_.size(); index-- > 0;) {
    // Checking and recording a candidate costs about as much as a call of 200 us.
    work_left_[index] =
        work_left_[index + 1] + 200 + contest_.ceilings().floor_us(shapes_[index].problem);
  }
  const ww_device_info& device = rig_.library.device_info();
  say(fmt::format("{}, {} SMs{}\n", device.name, device.sm_count,
                  peer_ ? ", against " + peer_->name() : ""));
  size_t width = 32;
  for (const Shape& shape : shapes_)
    width = std::max(width, harness::shape_text(shape.problem).size());
  if (!shapes_.empty()) say(harness::heading_text(width));

  size_t done = 0;
  size_t failures = 0;
  size_t refused = 0;
  double next_save = 0;
  try {
    for (; done < shapes_.size() && clock_.seconds() < flags_.budget.value; ++done) {
      show_progress(done);
      const auto& [suite, problem] = shapes_[done];
      if (rig_.library.candidates(problem).empty()) {
        say(fmt::format("skipped {}: {}\n", describe(problem), rig_.library.refusal(problem)));
        ++refused;
        continue;
      }
      const auto search = flags_.search ? std::optional(search_for(done)) : std::nullopt;
      const Row& row = rows_.emplace_back(Row{contest_.run(problem, search), suite});
      say(text_of(row, width));
      for (const harness::Finding& finding : row.failures) {
        // The first few tell the story; a broken variant may fail hundreds of times.
        if (++failures <= 10) say(finding.report(flags_.rig.as_flags()));
      }
      if (hooks.on_row) hooks.on_row(row);
      if (const double now = clock_.seconds(); now > next_save) {
        save(hooks);
        next_save = now + 50 * (clock_.seconds() - now);  // Saving takes 2% of the time at most.
      }
    }
  } catch (const Error& error) {
    save(hooks);
    throw error.with_note("while measuring " + describe(shapes_[done].problem));
  }
  save(hooks);

  const std::vector<harness::Summary> summaries = summarize(rows_);
  for (const harness::Summary& summary : summaries) say("\n" + text_of(summary));
  say(fmt::format("\n{} of {} shapes measured in {:.1f} s{}\n", rows_.size(), shapes_.size(),
                  clock_.seconds(), done < shapes_.size() ? "; the budget ran out" : ""));
  if (failures > 0) say(fmt::format("FAILED: {} candidates gave wrong results\n", failures));
  if (flags_.json) {
    harness::Record head = facts();
    head.emplace_back("failures", static_cast<int64_t>(failures));
    head.emplace_back("shapes_left", static_cast<int64_t>(shapes_.size() - rows_.size()));
    fmt::print("{}", harness::to_json(head, {{"summaries", records_of(summaries)},
                                             {"rows", records_of(rows_)}}));
  }
  if (refused > 0 && rows_.empty()) {
    throw Error(Failure::bad_input, "no variant can run any of these shapes");
  }
  return failures > 0 ? static_cast<int>(Failure::check) : 0;
}

// References and races cannot be shortened, so time is kept back for those of all the shapes left,
// at a little more than their pace so far. The searches share what remains.
harness::Search Campaign::search_for(size_t index) const {
  const double share = 1 - work_left_[index + 1] / work_left_[index];
  harness::Search search;
  if (flags_.prune > 0) search.prune = flags_.prune;
  double fixed_seconds = clock_.seconds() - start_seconds_;
  for (const Row& row : rows_) fixed_seconds -= row.screening_seconds;
  const double reserve =
      index == 0 ? 0
                 : 1.3 * fixed_seconds * work_left_[index] / (work_left_[0] - work_left_[index]);
  search.seconds = 0.8 * share * (flags_.budget.value - clock_.seconds() - reserve);
  return search;
}

void Campaign::show_progress(size_t done) const {
  if (done == 0 || isatty(STDERR_FILENO) == 0) return;
  const double pace = (clock_.seconds() - start_seconds_) / (work_left_[0] - work_left_[done]);
  const double left = std::min(pace * work_left_[done], flags_.budget.value - clock_.seconds());
  fmt::print(stderr, "{} of {} shapes, about {:.0f} s left\r", done, shapes_.size(), left);
}

void Campaign::say(const std::string& text) const {
  if (isatty(STDERR_FILENO) != 0) std::fputs("\x1b[K", stderr);  // Erases the progress line.
  std::FILE* stream = flags_.json ? stderr : stdout;
  std::fputs(text.c_str(), stream);
  std::fflush(stream);
}

harness::Record Campaign::facts() const {
  const ww_device_info& device = rig_.library.device_info();
  return {{"format", "warpwright-bench"},
          {"version", int64_t{1}},
          {"device", device.name},
          {"sm_count", int64_t{device.sm_count}},
          {"peer", peer_ ? peer_->name() : ""},
          {"seconds", clock_.seconds()}};
}

void Campaign::save(const Hooks& hooks) const {
  if (rows_.empty()) return;
  if (hooks.on_save) hooks.on_save();
  if (!flags_.csv.empty()) write_file(flags_.csv, harness::to_csv(records_of(rows_)));
  if (!flags_.report.empty()) {
    write_file(flags_.report, html_report(rig_.library.device_info().name,
                                          peer_ ? peer_->name() : "", contest_.ceilings(), rows_));
  }
  if (!flags_.candidates.empty()) {
    Records all;
    for (const Row& row : rows_) std::ranges::move(candidate_records(row), std::back_inserter(all));
    write_file(flags_.candidates, harness::to_csv(all));
  }
}

}  // namespace warpwright::cli
