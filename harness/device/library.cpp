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

std::vector<const ww_catalog*> open_catalogs(std::vector<std::string> folders) {
  if (folders.empty()) folders.emplace_back();
  std::vector<const ww_catalog*> catalogs;
  catalogs.reserve(folders.size());
  for (const std::string& folder : folders) {
    catalogs.push_back(reporting_status([&] { return runtime::open_catalog(folder); }));
  }
  return catalogs;
}

Owned<ww_handle*> create_handle(const Device& device, const std::vector<std::string>& folders) {
  const std::vector<const ww_catalog*> catalogs = open_catalogs(folders);
  const ww_options options = {sizeof options, catalogs.data(), catalogs.size()};
  ww_handle* handle = nullptr;
  require(runtime::create_on_driver(device.driver(), &options, &handle));
  handle->pose_as(device.pose());
  return {handle, ww_destroy};
}

// A problem as the C API takes it.
struct Posed : ww_problem {
  explicit Posed(const Problem& problem) : ww_problem(), given(runtime::given_fields(problem)) {
    static_cast<ww_problem&>(*this) = {sizeof(ww_problem), problem.operation().c_str(),
                                       given.data(), given.size()};
  }

  std::vector<ww_field> given;
};

}  // namespace

std::vector<const Schema*> operations_in(const std::vector<std::string>& folders) {
  return reporting_status([&] {
    const runtime::VariantSet variants(open_catalogs(folders));
    return std::vector(variants.schemas().begin(), variants.schemas().end());
  });
}

Library::Library(const Device& device, LibraryOptions options)
    : device_(device),
      options_(std::move(options)),
      handle_(create_handle(device, options_.catalogs)) {
  for (const std::string& file : options_.tuning) require(ww_load_tuning(handle(), file.c_str()));
  require(ww_current_device(handle(), &device_info_));
  selector_ = handle()->selector();
  for (const std::string& glob : options_.variants) {
    const auto is_match = [&](const runtime::Variant& variant) {
      return matches(glob, std::string(variant.name));
    };
    if (std::ranges::any_of(selector_->variants().variants(), is_match)) continue;
    throw Error(Failure::bad_input, fmt::format("no variant matches '{}'", glob),
                {"'warpwright info --variants' lists them; a pattern may hold * and ?"});
  }
}

bool Library::passes_filter(const std::string& variant) const {
  if (const runtime::VariantSet& all = selector_->variants(); device_.pose() != 0) {
    // The variant must be built for the chip that is asked for, and for the one that runs it.
    const runtime::Variant& found = *all.find(variant);
    if (!all.runs_on(found, device_.pose()) || !all.runs_on(found, device_.compute_capability()))
      return false;
  }
  return options_.variants.empty() ||
         std::ranges::any_of(options_.variants, [&](auto& glob) { return matches(glob, variant); });
}

std::vector<const runtime::Variant*> Library::variants(const Schema& operation) const {
  std::vector<const runtime::Variant*> all;
  for (const runtime::Variant& variant : selector_->variants().variants()) {
    if (&variant.schema() == &operation && passes_filter(std::string(variant.name)))
      all.push_back(&variant);
  }
  std::ranges::sort(all, {}, &runtime::Variant::name);
  return all;
}

std::vector<Candidate> Library::verdicts(const Problem& problem, const std::string& variant,
                                         const std::string& knobs) const {
  std::vector<Candidate> all;
  const ww_plan_options options = {sizeof options, or_null(variant), or_null(knobs)};
  const auto collect = [](const ww_candidate* candidate, void* into) {
    static_cast<std::vector<Candidate>*>(into)->push_back(copy_of(*candidate));
  };
  const Posed posed(problem);
  require(ww_candidates(handle(), &posed, &options, &device_info_, collect, &all));
  return all;
}

std::vector<Candidate> Library::candidates(const Problem& problem,
                                           const std::string& variant) const {
  std::vector<Candidate> legal = verdicts(problem, variant, "");
  const std::vector<std::string> wanted = split(options_.knobs, ',');
  std::erase_if(legal, [&](const Candidate& candidate) {
    const std::vector<std::string> knobs = split(candidate.knobs, ',');
    const auto has = [&](const std::string& knob) { return std::ranges::count(knobs, knob) > 0; };
    return !candidate.reason.empty() || !passes_filter(candidate.variant) ||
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
  for (const auto& knob : selector_->variants().find(variant)->rules().knobs) {
    for (const int64_t value : knob.values) {
      all.push_back(fmt::format("{}={}", std::string_view(knob.name), value));
    }
  }
  return all;
}

std::string Library::refusal(const Problem& problem, const std::string& variant) const {
  if (!is_filtered() && variant.empty()) {
    ww_plan* plan = nullptr;
    const Posed posed(problem);
    const ww_status status = ww_make_plan(handle(), &posed, nullptr, &plan);
    ww_plan_destroy(plan);
    return status == WW_SUCCESS ? "it is empty" : ww_last_error();
  }
  for (const Candidate& verdict : verdicts(problem, variant, "")) {
    if (!passes_filter(verdict.variant)) continue;
    if (!verdict.reason.empty()) return verdict.variant + ": " + verdict.reason;
    if (!options_.knobs.empty()) {
      const std::string values = join(knob_values(verdict.variant), " ");
      return fmt::format("{} cannot run it with {}; it has {}", verdict.variant, options_.knobs,
                         values.empty() ? "no knobs" : values);
    }
  }
  return is_empty(problem) ? "it is empty" : "no variant that was asked for is for this operation";
}

Contender Library::plan_with(const Problem& problem, const ww_plan_options& options) const {
  ww_plan* made = nullptr;
  const Posed posed(problem);
  require(ww_make_plan(handle(), &posed, &options, &made));
  const Owned<ww_plan*> plan(made, ww_plan_destroy);
  // A prepared filter lies at the start of the workspace.
  const size_t prepared_bytes = (ww_plan_prepared_filter_bytes(made) + 255) / 256 * 256;
  Contender contender = {copy_of(*ww_plan_candidate(made)),
                         prepared_bytes + ww_plan_workspace_bytes(made)};
  contender.launch = [plan, prepared_bytes](Arguments args, CUstream stream) {
    if (prepared_bytes > 0) {
      args["filter"] = nullptr;
      args["prepared_filter"] = args.workspace;
      args.workspace = static_cast<char*>(args.workspace) + prepared_bytes;
      args.workspace_bytes -= prepared_bytes;
    }
    const ww_arguments view = args.view();
    require(ww_run(plan.get(), &view, stream));
  };
  if (prepared_bytes == 0) return contender;
  contender.prepare = [plan](const Arguments& args, CUstream stream) {
    require(ww_conv_prepare_filter(plan.get(), args["filter"], args.workspace, stream));
  };
  return contender;
}

// A catalog from before references were variants is checked against the default library's.
Contender Library::reference(const Problem& problem) const {
  if (!options_.catalogs.empty() &&
      selector_->variants().find(problem.operation() + "_reference") == nullptr) {
    if (!default_library_) default_library_ = std::make_unique<Library>(device_, LibraryOptions());
    return default_library_->reference(problem);
  }
  std::string knobs;
  if (const runtime::Variant* variant =
          selector_->variants().find(problem.operation() + "_reference")) {
    for (const auto& knob : variant->rules().knobs) {
      for (const int64_t value : knob.values) {
        if (value <= problem.sample) knobs = fmt::format("{}={}", knob.name, value);
      }
    }
  }
  return plan_with(problem,
                   {.size = sizeof(ww_plan_options), .knobs = or_null(knobs), .reference = 1});
}

Contender Library::plan(const Problem& problem, const Candidate& candidate) const {
  return plan_with(problem,
                   {sizeof(ww_plan_options), or_null(candidate.variant), or_null(candidate.knobs)});
}

Contender Library::choose(const Problem& problem, bool use_tuning) const {
  if (!is_filtered()) {
    const auto untuned = use_tuning
                             ? std::nullopt
                             : selector_->choose(problem, device_info_, {.ignore_own_entry = true});
    if (!untuned) {
      return plan_with(problem, {.size = sizeof(ww_plan_options), .ignore_tuning = !use_tuning});
    }
    const runtime::Variant& variant = *untuned->candidate.variant;
    return plan(problem, {.variant = std::string(variant.name),
                          .knobs = variant.rules().setting_text(untuned->candidate.setting)});
  }
  const std::vector<Candidate> legal = candidates(problem);
  if (legal.empty()) throw Error(Failure::bad_input, refusal(problem));
  return plan(problem, legal.front());
}

}  // namespace warpwright::harness
