// warpwright explain: which variant a problem gets, and why.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/inspecting/library_flags.hpp"
#include "cli/measuring/flags.hpp"
#include "cli/verb.hpp"
#include "harness/device/status.hpp"
#include "lib/api/handle.hpp"
#include "lib/selection/neighbours.hpp"

namespace warpwright::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Explanation {
  std::string problem;
  std::vector<ww::Candidate> legal, illegal;
  std::optional<ww::Candidate> chosen;
  std::string why;  // Of the choice, or of there being none.
  std::vector<runtime::Vote> votes;
  std::size_t usable_untuned = 0;  // So many of the legal candidates come first.
};

std::string reason_for_choice(const ww::Candidate& chosen, const runtime::Selector& selector,
                              const runtime::Problem& problem, const ww_device_info& device) {
  const bool is_own = selector.variants().find(chosen.variant)->operation == problem.schema->name;
  const bool has_cost = selector.variants().find(chosen.variant)->has_cost;
  if (chosen.choice == WW_CHOSEN_BY_NEIGHBOUR) {
    return has_cost ? "no tuned entry applies, and the votes of tuned shapes nearby put it ahead"
                    : "it won on the nearest shape that was tuned";
  }
  if (chosen.choice == WW_CHOSEN_BY_TUNING) {
    return fmt::format("it won when this {} was tuned, in {:.2f} us",
                       is_own ? "problem" : "convolution's plain product",
                       selector.winner_for(problem, device)->median_us);
  }
  if (!is_own) {
    return "the convolution is a plain product, and this is the choice for that product";
  }
  if (!has_cost) {
    return "no tuned entry applies, and it is the first that is legal; it has no cost formula";
  }
  return fmt::format("no tuned entry applies, and the {} cost model predicts it to be fastest",
                     selector.model_for(device) != nullptr ? "calibrated" : "uncalibrated");
}

Explanation explain_shape(const ww::Handle& handle, const harness::Problem& problem,
                          const ww_device_info& device, const ww::PlanOptions& options) {
  const auto selector = handle.get()->selector();
  Explanation result{harness::describe(problem)};
  const std::vector<ww_field> fields = given_fields(problem);
  const ww_problem named{sizeof named, problem.schema->name.c_str(), fields.data(), fields.size()};
  for (const ww::Candidate& candidate : handle.candidates(named, &device, options)) {
    (candidate.legal ? result.legal : result.illegal).push_back(candidate);
    if (candidate.choice != WW_NOT_CHOSEN) result.chosen = candidate;
  }
  runtime::Constraints constraints;
  if (options.limit_workspace != 0) constraints.limit_workspace(options.workspace_limit);
  if (!result.legal.empty()) {
    for (const runtime::Candidate& each : selector->rank(problem, device, constraints))
      result.usable_untuned += each.reason == nullptr && !each.is_only_if_tuned;
  }
  if (result.chosen) {
    result.why = reason_for_choice(*result.chosen, *selector, problem, device);
    if (result.chosen->choice != WW_CHOSEN_BY_TUNING && result.chosen->predicted_us > 0)
      result.votes = selector->votes(problem, device, {});
  } else if (is_empty(problem)) {
    result.why = problem.operation() == "gemm" ? "the product is empty" : "it is empty";
  } else {
    result.why = runtime::refusal(*selector, problem, device, constraints).what();
  }
  return result;
}

std::string label(const ww::Candidate& candidate) {
  return candidate.knobs.empty() ? candidate.variant : candidate.variant + " " + candidate.knobs;
}

void print_illegal(const std::vector<ww::Candidate>& illegal, bool all) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const ww::Candidate& candidate : illegal)
    groups[{candidate.family, candidate.reason}].push_back(candidate.variant);
  if (!groups.empty()) fmt::print("  illegal:\n");
  for (const auto& [cause, names] : groups) {
    if (all || names.size() == 1) {
      for (const std::string& name : names) fmt::print("    {}: {}\n", name, cause.second);
    } else {
      fmt::print("    {} variants of {}: {}\n", names.size(), cause.first, cause.second);
    }
  }
}

void print(const Explanation& explanation, bool all) {
  constexpr std::size_t usually_listed = 10;
  fmt::print("\n{}\n  runs:    {}\n  because: {}\n", explanation.problem,
             explanation.chosen ? label(*explanation.chosen) : "nothing", explanation.why);
  if (!explanation.votes.empty())
    fmt::print("          vote  tuned shape nearby, and its winner\n");
  for (const auto& [problem, winner, weight] : explanation.votes) {
    fmt::print("  {:11.1f}%  {}\n{:18}{} {}\n", 100 * weight, *problem, "", winner->variant,
               winner->knobs);
  }
  if (!explanation.legal.empty()) fmt::print("  predicted us   workspace  launches  candidate\n");
  std::size_t listed = 0;
  for (std::size_t index = 0; index < explanation.legal.size(); ++index) {
    const ww::Candidate& candidate = explanation.legal[index];
    const bool chosen = candidate.choice != WW_NOT_CHOSEN;
    if (listed >= usually_listed && !all && !chosen) continue;
    fmt::print("  {}{:11.2f} {:11} {:9}  {}{}\n", chosen ? '*' : ' ', candidate.predicted_us,
               candidate.workspace_bytes, candidate.launches, label(candidate),
               index < explanation.usable_untuned ? "" : " (only if tuned)");
    ++listed;
  }
  if (listed < explanation.legal.size())
    fmt::print("  and {} more; --all lists them\n", explanation.legal.size() - listed);
  print_illegal(explanation.illegal, all);
}

Json to_json(const ww::Candidate& candidate) {
  Json json = {{"variant", candidate.variant}, {"family", candidate.family}};
  if (candidate.legal) {
    json.update({{"knobs", candidate.knobs},
                 {"predicted_us", candidate.predicted_us},
                 {"workspace_bytes", candidate.workspace_bytes},
                 {"launches", candidate.launches},
                 {"tuned", candidate.choice == WW_CHOSEN_BY_TUNING}});
  } else {
    json["reason"] = candidate.reason;
  }
  return json;
}

Json to_json(const Explanation& explanation) {
  Json json = {{"problem", explanation.problem}, {"chosen", nullptr},
               {"why", explanation.why},         {"votes", Json::array()},
               {"candidates", Json::array()},    {"illegal", Json::array()}};
  for (const auto& [problem, winner, weight] : explanation.votes) {
    json["votes"].push_back({{"problem", *problem},
                             {"variant", winner->variant},
                             {"knobs", winner->knobs},
                             {"weight", weight}});
  }
  for (const ww::Candidate& each : explanation.legal) {
    const bool needs_tuning = json["candidates"].size() >= explanation.usable_untuned;
    json["candidates"].emplace_back(to_json(each))["only_if_tuned"] = needs_tuning;
    if (each.choice != WW_NOT_CHOSEN) json["chosen"] = json["candidates"].back();
  }
  for (const ww::Candidate& each : explanation.illegal) json["illegal"].push_back(to_json(each));
  return json;
}

ww_device_info find_device(const ww::Handle& handle, const std::string& model,
                           std::optional<int> sm_count) {
  ww_device_info device{sizeof device};
  if (!model.empty()) {
    harness::require(ww_known_device(model.c_str(), &device));
  } else if (ww_current_device(handle.get(), &device) != WW_SUCCESS) {
    throw Error(Failure::missing, ww_last_error(),
                {"explain needs no GPU if it is told one: --gpu h100"});
  }
  device.sm_count = sm_count.value_or(device.sm_count);
  if (device.sm_count < 1) {
    throw Error(Failure::bad_input,
                fmt::format("--sm-count is {}, but must be at least 1", device.sm_count));
  }
  return device;
}

int explain(Options& options) {
  ShapeFlags shapes;
  LibraryFlags library;
  std::string model;
  std::optional<int> sm_count;
  std::optional<std::uint64_t> workspace;
  bool all = false, json = false;
  shapes.add_to(options);
  options.value("gpu", model, "MODEL",
                "a model such as h100, h200 or a100; by default the one here");
  options.value("sm-count", sm_count, "COUNT", "instead of that GPU's own");
  options.value("workspace", workspace, "BYTES", "the most workspace that the caller has");
  library.add_to(options);
  library.add_device_to(options);
  options.flag("all", all, "list every candidate and every illegal variant");
  options.flag("json", json, "print it all as JSON");
  options.parse();
  shapes.find_operation(library.catalogs);

  const std::vector<harness::Shape> problems = shapes.read();
  const ww::Handle handle = library.open();
  const ww_device_info device = find_device(handle, model, sm_count);
  ww::PlanOptions limits;
  limits.limit_workspace = workspace.has_value();
  limits.workspace_limit = workspace.value_or(0);

  Json report = {{"gpu", device.name}, {"sm_count", device.sm_count}, {"problems", Json::array()}};
  if (!json) fmt::print("{}, {} SMs\n", device.name, device.sm_count);
  bool refused = false;
  for (const harness::Shape& shape : problems) {
    const Explanation explanation = explain_shape(handle, shape.problem, device, limits);
    refused |= !explanation.chosen && !is_empty(shape.problem);
    if (json) {
      report["problems"].push_back(to_json(explanation));
    } else {
      print(explanation, all);
    }
  }
  if (json) fmt::print("{}\n", report.dump(2));
  return refused ? static_cast<int>(Failure::bad_input) : 0;
}

const Verb verb(
    "explain", "Say which variant a problem gets, and why; needs no GPU",
    "warpwright explain gemm -m 64 -n 4096 -k 4096 --op nt --dtype bf16 --gpu h100\n"
    "warpwright explain conv -n 128 -c 3 -k 64 --image 224x224 --filter 7x7 --stride 2 --gpu h100",
    explain);

}  // namespace
}  // namespace warpwright::cli
