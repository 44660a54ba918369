#include "lib/api/handle.hpp"

#include <cstdio>
#include <cstdlib>

#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

// About 60 MB. Planning again takes microseconds, so a full cache simply starts afresh.
constexpr std::size_t most_cached_plans = 16384;

}  // namespace

Handle::Handle(const ww_options& options, const Driver* driver)
    : driver_(driver),
      device_name_(options.device != nullptr ? options.device : ""),
      notice_(options.notice),
      notice_data_(options.notice_data),
      ignore_tuning_(options.ignore_tuning != 0) {
  if (options.catalogs == nullptr || options.catalog_count == 0) {
    fail(WW_ERROR_INVALID_ARGUMENT, "catalog_count is 0 or catalogs is null, but a handle needs ",
         "a catalog, such as ww_default_catalog()");
  }
  const auto variants =
      std::make_shared<VariantSet>(std::span(options.catalogs, options.catalog_count));
  variants_ = variants;
  TuningFile tuning;
  for (std::size_t index = options.catalog_count; index-- > 0;) {
    const Catalog& catalog = variants->catalogs()[index];
    TuningFile own =
        usable_part(variants->take_tuning(index), concat("the tuning of ", catalog.root.name),
                    catalog.is_current ? Knobs::trust : Knobs::check);
    if (tuning.empty()) {
      tuning = std::move(own);
    } else {
      merge_tuning(tuning, own);
    }
  }
  selector_ = std::make_shared<Selector>(variants_, std::move(tuning));
  if (options.ignore_environment == 0) read_environment();
}

void Handle::read_environment() {
  const char* shapes = std::getenv("WARPWRIGHT_RECORD");
  if (shapes != nullptr && *shapes != '\0') recorder_.emplace(shapes);
  const char* paths = std::getenv("WARPWRIGHT_TUNING");
  for (const std::string_view path : split_words(paths != nullptr ? paths : "", ":")) {
    try {
      load_tuning(std::string(path));
    } catch (const StatusError& error) {
      notify(concat("WARPWRIGHT_TUNING: ", error.what(), "; going on without it"));
    }
  }
}

void Handle::notify(const std::string& message) const {
  if (notice_ != nullptr) {
    notice_(message.c_str(), notice_data_);
  } else {
    std::fprintf(stderr, "warpwright: %s\n", message.c_str());
  }
}

const std::shared_ptr<Session>& Handle::session() {
  return session_.get([this] {
    return std::make_shared<Session>(driver_ != nullptr ? *driver_ : open_driver(device_name_),
                                     variants_, pose_);
  });
}

const DeviceInfo& Handle::device_of(CUstream stream) {
  return Session::Scope(*session(), stream).context().info;
}

std::shared_ptr<const Selector> Handle::selector() const {
  const std::shared_lock lock(mutex_);
  return selector_;
}

void Handle::load_tuning(const std::string& path) {
  const TuningFile tuning = read_tuning_file(path);
  const TuningFile usable = usable_part(tuning, path, Knobs::check);
  const std::lock_guard lock(mutex_);
  TuningFile merged = selector_->tuning();
  merge_tuning(merged, usable);
  selector_ = std::make_shared<Selector>(variants_, std::move(merged));
  plans_.clear();
  for (const auto& [gpu, tuned] : tuning) loaded_gpus_.insert(gpu);
}

// Loading needs no device, so this waits for a plan. A fleet may load a file for each of its GPUs.
void Handle::notice_foreign_tuning(const DeviceInfo& device) {
  std::unique_lock lock(mutex_);
  if (loaded_gpus_.empty() || ignore_tuning_) return;
  const GpuKey own{device.name, device.sm_count};
  if (loaded_gpus_.contains(own) || !noticed_gpus_.insert(own).second) return;
  const GpuKey other = *loaded_gpus_.begin();
  lock.unlock();
  notify(concat("the tuning files have no winners for ", own.name, " with ", own.sm_count,
                " SMs, only for others such as ", other.name, " with ", other.sm_count));
}

TuningFile Handle::usable_part(TuningFile tuning, std::string_view origin, Knobs knobs) const {
  for (auto& [gpu, tuned] : tuning) {
    tuned.timings.clear();
    if (ignore_tuning_) tuned.winners.clear();
  }
  const std::string notice = drop_stale_winners(tuning, *variants_, origin, knobs);
  if (!notice.empty()) notify(notice);
  return tuning;
}

void Handle::record(const Problem& problem) {
  try {
    recorder_->record(problem);
  } catch (const StatusError& error) {
    if (recording_has_failed_.exchange(true)) return;
    notify(concat("WARPWRIGHT_RECORD: ", error.what(), "; not recording until that is mended"));
  }
}

std::size_t Handle::HashPlanKey::operator()(const PlanQuery& key) const {
  const auto& [problem, workspace_limit, context] = key;
  auto hash = static_cast<std::uint64_t>(workspace_limit) + context->id;
  // It leaves out the kind, since few kinds share a shape.
  const auto given = problem.schema->given_fields();
  for (const std::size_t field : given.first(given.size() - problem.schema->kind_fields().size())) {
    // The products do not depend on each other, so they overlap.
    hash =
        std::rotl(hash, 7) + static_cast<std::uint64_t>(problem.values[field]) * 0x9e3779b97f4a7c15;
  }
  return hash ^ (hash >> 32);
}

std::shared_ptr<const Plan> Handle::plan_anew(const Selector& chooser, const Problem& problem,
                                              const Constraints& constraints,
                                              const Context& context) {
  if (is_empty(problem)) return std::make_shared<Plan>(problem);
  notice_foreign_tuning(context.info);
  const std::optional<Choice> choice = chooser.choose(problem, context.info, constraints);
  if (!choice) throw refusal(chooser, problem, context.info, constraints);
  if (recorder_) record(problem);
  try {
    return std::make_shared<Plan>(session(), context, problem, *choice);
  } catch (const StatusError&) {
    if (context.is_whole) throw;
    // Only the driver knows which clusters a green context has room for.
    for (const Candidate& candidate : chooser.rank(problem, context.info, constraints)) {
      if (candidate.reason != nullptr) break;
      if (candidate.is_only_if_tuned && constraints.variant.empty()) continue;
      try {
        return std::make_shared<Plan>(session(), context, problem, Choice{candidate, choice->why});
      } catch (const StatusError&) {
        continue;
      }
    }
    throw;
  }
}

std::shared_ptr<const Plan> Handle::plan(const Problem& given, const Constraints& constraints,
                                         const Context& context) {
  const PlanQuery key{given, constraints.workspace_limit, &context};
  const bool usual =
      constraints.variant.empty() && constraints.knobs.empty() && !constraints.ignore_tuning;
  if (usual) {
    const std::shared_lock lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  }
  const std::shared_ptr<const Selector> chooser = selector();
  std::shared_ptr<const Plan> made = plan_anew(*chooser, resolve(given), constraints, context);

  const std::lock_guard lock(mutex_);
  if (plans_.size() >= most_cached_plans) plans_.clear();
  if (usual && chooser == selector_) plans_.emplace(key, made);
  return made;
}

}  // namespace warpwright::runtime
