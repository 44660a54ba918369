#include "emulator/reports/reporter.hpp"

#include <fmt/core.h>

#include "asm/isa/isa.hpp"
#include "emulator/core/kernel.hpp"
#include "emulator/reports/journal.hpp"

namespace warpwright::emulator {
namespace {

std::string identity_of(const Fault& fault, const Kernel& kernel, uint32_t offset) {
  const auto place = [&](uint32_t each) {
    std::string text;
    for (const SourceLocation& frame : kernel.lines().at(each)) text += " " + to_string(frame);
    return text.empty() ? fmt::format(" {:#x}", each) : text;
  };
  // A race is the same whichever of its accesses came first.
  std::set<std::string> places{place(offset)};
  for (const Fault::Note& note : fault.notes) {
    if (note.offset) places.insert(place(*note.offset));
  }
  std::string identity =
      fmt::format("{} {}", kind_names[static_cast<size_t>(fault.kind)], kernel.image().name);
  for (const std::string& each : places) identity += each;
  return identity;
}

Sightings& sightings_of(Cluster& cluster) {
  if (!cluster.sightings) cluster.sightings = std::make_shared<Sightings>();
  return *cluster.sightings;
}

// Instructions with no source line keep a row each.
ProfileRows rows_of(const Kernel& kernel, const std::vector<Counts>& counts) {
  ProfileRows rows;
  for (uint32_t index = 0; index < counts.size(); ++index) {
    if (counts[index][Counts::instructions] == 0) continue;
    const uint32_t offset = index * sass::instruction_bytes;
    const Frames& frames = kernel.lines().at(offset);
    rows[frames.empty()
             ? ProfilePlace{.offset = offset, .instruction = kernel.instruction_text(offset)}
             : ProfilePlace{frames[0].file, frames[0].line}] += counts[index];
  }
  return rows;
}

}  // namespace

Reporter::Reporter(ReportPolicy policy) : policy_(std::move(policy)) {
  if (!policy_.suppressions.empty()) suppressions_ = read_suppressions(policy_.suppressions);
}

void Reporter::report(const Fault& fault, const Warp& warp, int lane, uint32_t offset) const {
  std::string identity = identity_of(fault, warp.block.cluster.grid.kernel, offset);
  Sightings& sightings = sightings_of(warp.block.cluster);
  auto known = std::ranges::find(sightings, identity, &Sighting::identity);
  if (known == sightings.end()) {
    known = sightings.insert(known, {std::move(identity), Report(fault, warp, lane, offset)});
    const auto rule = std::ranges::find_if(
        suppressions_, [&](const Suppression& each) { return each.matches(known->report); });
    if (rule != suppressions_.end()) known->suppression = &*rule;
    known->is_fatal = !policy_.keep_going && known->suppression == nullptr;
  }
  ++known->times;
  if (known->is_fatal) throw known->report.as_error();
}

void Reporter::stop(const Fault& fault, const Warp& warp, int lane, uint32_t offset) const {
  const Report report(fault, warp, lane, offset);
  sightings_of(warp.block.cluster)
      .push_back(
          {identity_of(fault, warp.block.cluster.grid.kernel, offset), report, nullptr, true, 1});
  if (!policy_.keep_going && suppressions_.empty()) throw report.as_error();
  throw report.as_error().with_note("a launch cannot go on after this");
}

Counts* Reporter::begin_launch(const Kernel& kernel) {
  if (!policy_.profile) return nullptr;
  counts_.assign(kernel.image().code.size() / sass::instruction_bytes, {});
  return counts_.data();
}

bool Reporter::collect(Cluster& cluster) {
  if (!cluster.sightings) return true;
  const std::shared_ptr<Sightings> sightings = std::move(cluster.sightings);
  for (const Sighting& sighting : *sightings) {
    const auto known = std::ranges::find(of_launch_, sighting.identity, &Sighting::identity);
    if (known != of_launch_.end()) {
      known->times += sighting.times;
    } else {
      of_launch_.push_back(sighting);
    }
    // Whoever catches the Error of a fatal one prints it.
    if (sighting.is_fatal || sighting.suppression != nullptr) continue;
    if (std::ssize(printed_) < policy_.max_reports && printed_.insert(sighting.identity).second) {
      fmt::print(stderr, "{}\n", sighting.report.as_error().what());
    }
  }
  return !sightings->back().is_fatal;
}

void Reporter::end_launch(const Kernel& kernel) {
  const Sightings sightings = std::exchange(of_launch_, {});
  if (policy_.journal.empty()) return;
  for (const Sighting& each : sightings) {
    append_report(policy_.journal, each.identity, each.report, each.times,
                  each.suppression != nullptr ? each.suppression->number : 0);
  }
  if (policy_.profile) {
    append_launch(policy_.journal, demangled(kernel.image().name), rows_of(kernel, counts_));
  }
}

}  // namespace warpwright::emulator
