#include "harness/device/library.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "harness/device/status.hpp"
#include "lib/api/handle.hpp"
#include "lib/embedding.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }
std::string or_empty(const char* text) { return text == nullptr ? "" : text; }

Candidate copy_of(const ww_candidate& from) {
  return {or_empty(from.variant), or_empty(from.family), or_empty(from.hash),
          or_empty(from.knobs),   or_empty(from.reason), {from.tile[0], from.tile[1], from.tile[2]},
          from.workspace_bytes,   from.predicted_us,     from.error_growth};
}

bool matches(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

Owned<ww_handle*> create_handle(const Device& device, std::vector<std::string> folders) {
  if (folders.empty()) folders.emplace_back();
  std::vector<const ww_catalog*> catalogs;
  catalogs.reserve(folders.size());
  for (const std::string& folder : folders) {
    catalogs.push_back(reporting_status([&] { return runtime::open_catalog(folder); }));
  }
  const ww_options options = {sizeof options, catalogs.data(), catalogs.size()};
  ww_handle* handle = nullptr;
  require(runtime::create_on_driver(device.driver(), &options, &handle));
  return {handle, ww_destroy};
}

}  // namespace

Library::Library(const Device& device, LibraryOptions options)
    : options_(std::move(options)), handle_(create_handle(device, options_.catalogs)) {
  for (const std::string& file : options_.tuning) require(ww_load_tuning(handle(), file.c_str()));
  require(ww_current_device(handle(), &device_info_));

  // Every variant gives a verdict on any problem of its operation.
  std::vector<std::string> names;
  for (const char* settings :
       {"m=1,n=1,k=1", "operation=conv,n=1,c=2,k=2,groups=2", "operation=pool,n=1,c=1"}) {
    const Problem problem = make_problem(parse_settings(settings));
    std::map<std::string, Candidate> all;
    for (const Candidate& each : verdicts(problem, "", "")) all.emplace(each.variant, each);
    std::vector<Candidate>& kept = variants_[operation_of(problem)];
    for (const auto& [name, variant] : all) {
      names.push_back(name);
      if (passes_filter(variant)) kept.push_back(variant);
    }
  }
  for (const std::string& glob : options_.variants) {
    if (std::ranges::any_of(names, [&](auto& name) { return matches(glob, name); })) continue;
    throw Error(Failure::bad_input, fmt::format("no variant matches '{}'", glob),
                {"'warpwright info --variants' lists them; a pattern may hold * and ?"});
  }
}

bool Library::passes_filter(const Candidate& candidate) const {
  return options_.variants.empty() || std::ranges::any_of(options_.variants, [&](auto& glob) {
           return matches(glob, candidate.variant);
         });
}

std::vector<Candidate> Library::verdicts(const Problem& problem, const std::string& variant,
                                         const std::string& knobs) const {
  std::vector<Candidate> all;
  const ww_plan_options options = {sizeof options, or_null(variant), or_null(knobs)};
  const auto collect = [](const ww_candidate* candidate, void* into) {
    static_cast<std::vector<Candidate>*>(into)->push_back(copy_of(*candidate));
  };
  require(list_candidates(handle(), problem, &options, &device_info_, collect, &all));
  return all;
}

std::vector<Candidate> Library::candidates(const Problem& problem,
                                           const std::string& variant) const {
  std::vector<Candidate> legal = verdicts(problem, variant, "");
  const std::vector<std::string> wanted = split(options_.knobs, ',');
  std::erase_if(legal, [&](const Candidate& candidate) {
    const std::vector<std::string> knobs = split(candidate.knobs, ',');
    const auto has = [&](const std::string& knob) { return std::ranges::count(knobs, knob) > 0; };
    return !candidate.reason.empty() || !passes_filter(candidate) ||
           !std::ranges::all_of(wanted, has);
  });
  return legal;
}

bool Library::accepts(const Problem& problem, const std::string& variant) const {
  std::string& knobs = last_legal_knobs_[variant];
  if (!knobs.empty()) {
    const std::vector<Candidate> verdict = verdicts(problem, variant, knobs);
    if (!verdict.empty() && verdict[0].reason.empty()) return true;
  }
  const std::vector<Candidate> legal = candidates(problem, variant);
  if (!legal.empty()) knobs = legal[0].knobs;
  return !legal.empty();
}

std::vector<std::string> Library::knob_values(const std::string& variant) const {
  std::vector<std::string> all;
  for (const auto& knob : handle()->selector()->variants().find(variant)->rules().knobs) {
    for (const int64_t value : knob.values) {
      all.push_back(fmt::format("{}={}", std::string_view(knob.name), value));
    }
  }
  return all;
}

std::string Library::refusal(const Problem& problem, const std::string& variant) const {
  if (!is_filtered() && variant.empty()) {
    ww_plan* plan = nullptr;
    const ww_status status = make_plan(handle(), problem, nullptr, &plan);
    ww_plan_destroy(plan);
    return status == WW_SUCCESS ? "it is empty" : ww_last_error();
  }
  for (const Candidate& verdict : verdicts(problem, variant, "")) {
    if (!passes_filter(verdict)) continue;
    if (!verdict.reason.empty()) return verdict.variant + ": " + verdict.reason;
    if (!options_.knobs.empty()) {
      const std::string values = join(knob_values(verdict.variant), " ");
      return fmt::format("{} cannot run it with {}; it has {}", verdict.variant, options_.knobs,
                         values.empty() ? "no knobs" : values);
    }
  }
  return problem.windowed ? "no variant that was asked for is for this operation" : "it is empty";
}

Contender Library::plan_with(const Problem& problem, const ww_plan_options& options) const {
  ww_plan* made = nullptr;
  require(make_plan(handle(), problem, &options, &made));
  const Calls calls = calls_of(problem, {made, ww_plan_destroy});
  return {copy_of(*ww_plan_candidate(made)), calls.workspace_bytes, calls.launch, calls.prepare};
}

Contender Library::plan(const Problem& problem, const Candidate& candidate) const {
  return plan_with(problem,
                   {sizeof(ww_plan_options), or_null(candidate.variant), or_null(candidate.knobs)});
}

Contender Library::choose(const Problem& problem, bool use_tuning) const {
  if (!is_filtered()) {
    return plan_with(problem, {.size = sizeof(ww_plan_options), .ignore_tuning = !use_tuning});
  }
  const std::vector<Candidate> legal = candidates(problem);
  if (legal.empty()) throw Error(Failure::bad_input, refusal(problem));
  return plan(problem, legal.front());
}

}  // namespace warpwright::harness
