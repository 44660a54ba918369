// warpwright info: what is installed, and what is missing.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/inspecting/library_flags.hpp"
#include "cli/verb.hpp"
#include "generator/stages/compiler.hpp"
#include "lib/api/handle.hpp"
#include "lib/status.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

using Json = nlohmann::ordered_json;

Json describe_driver(const std::string& device_name, const runtime::VariantSet* variants) {
  try {
    const runtime::Driver& driver = runtime::open_driver(device_name);
    int version = 0, count = 0;
    check(driver, driver.driver_get_version(&version), "read the driver's version");
    check(driver, driver.device_get_count(&count), "count the devices");
    Json report = {{"cuda", fmt::format("{}.{}", version / 1000, version % 1000 / 10)}};
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      const runtime::DeviceInfo device = runtime::query_device(driver, ordinal);
      Json entry = {{"name", device.name},
                    {"compute_capability", device.compute_capability},
                    {"sm_count", device.sm_count}};
      if (const auto fault =
              variants != nullptr ? unsupported_device(*variants, device) : std::nullopt) {
        entry["problem"] = fault->what();
      }
      report["devices"].push_back(entry);
    }
    return report;
  } catch (const runtime::StatusError& error) {
    return {{"problem", error.what()}};
  }
}

Json describe_toolkit() {
  try {
    return {{"ptxas", generator::toolkit_program("ptxas")}};
  } catch (const Error&) {
    return {{"problem",
             "no CUDA Toolkit was found in $CUDA_HOME or, if that is unset, in $PATH or "
             "/usr/local/cuda; the library's kernels run without one"}};
  }
}

Json describe_library(const runtime::Selector& selector) {
  const runtime::VariantSet& variants = selector.variants();
  Json report = {{"catalogs", Json::array()},
                 {"families", Json::object()},
                 {"tuning", Json::array()},
                 {"variants", Json::array()}};
  for (const runtime::Catalog& catalog : variants.catalogs()) {
    report["catalogs"].push_back({{"name", catalog.root.name},
                                  {"variants", catalog.root.variants.size()},
                                  {"kernels", catalog.root.kernels.size()},
                                  {"bytes", catalog.bytes.size()}});
  }
  std::map<std::string, std::pair<int, std::set<std::string_view>>> families;
  for (const runtime::Variant& variant : variants.variants()) {
    const auto targets = variants.targets(variant);
    auto& [count, family_targets] = families[std::string(variant.family)];
    ++count;
    family_targets.insert(targets.begin(), targets.end());
    Json knobs = Json::object();
    for (const auto& knob : variant.rules().knobs) knobs[std::string(knob.name)] = knob.values;
    report["variants"].push_back({{"name", variant.name},
                                  {"family", variant.family},
                                  {"operation", variant.operation},
                                  {"hash", variant.hash},
                                  {"tile", variant.tile},
                                  {"targets", targets},
                                  {"knobs", knobs}});
  }
  for (const auto& [name, family] : families) {
    report["families"][name] = {{"variants", family.first}, {"targets", family.second}};
  }
  for (const auto& [gpu, tuning] : selector.tuning()) {
    report["tuning"].push_back({{"gpu", gpu.name},
                                {"sm_count", gpu.sm_count},
                                {"problems", tuning.winners.size()},
                                {"calibrated", !tuning.model.empty()}});
  }
  return report;
}

// A value as a person would write it.
std::string plain(const Json& value) {
  if (!value.is_array()) return value.is_string() ? value.get<std::string>() : value.dump();
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(plain(item));
  return join(items, ",");
}

void print_driver(const Json& driver) {
  if (driver.contains("problem")) return fmt::print("driver:  {}\n", plain(driver["problem"]));
  fmt::print("driver:  supports CUDA {}\n", plain(driver["cuda"]));
  for (const Json& device : driver["devices"]) {
    const int capability = device["compute_capability"];
    fmt::print("device:  {}, compute capability {}.{}, {} SMs\n", plain(device["name"]),
               capability / 10, capability % 10, plain(device["sm_count"]));
    if (device.contains("problem")) fmt::print("         {}\n", plain(device["problem"]));
  }
}

void print_library(const Json& library, bool list_variants) {
  if (library.contains("problem")) return fmt::print("library: {}\n", plain(library["problem"]));
  for (const Json& catalog : library["catalogs"]) {
    fmt::print("library: {}, {} variants, {} kernels, {:.2f} MB\n", plain(catalog["name"]),
               plain(catalog["variants"]), plain(catalog["kernels"]),
               catalog["bytes"].get<double>() / 1e6);
  }
  for (const auto& [name, family] : library["families"].items()) {
    fmt::print("family:  {}, {} variants, for {}\n", name, plain(family["variants"]),
               plain(family["targets"]));
  }
  for (const Json& tuning : library["tuning"]) {
    fmt::print("tuning:  {} with {} SMs, {} problems{}\n", plain(tuning["gpu"]),
               plain(tuning["sm_count"]), plain(tuning["problems"]),
               tuning["calibrated"] == true ? ", calibrated" : "");
  }
  if (!list_variants) return;
  for (const Json& variant : library["variants"]) {
    std::string knobs;
    for (const auto& [name, values] : variant["knobs"].items())
      knobs += "  " + name + "=" + plain(values);
    fmt::print("variant: {}{}\n", plain(variant["name"]), knobs);
  }
}

int info(Options& options) {
  LibraryFlags flags;
  bool list_variants = false, json = false;
  flags.add_to(options);
  flags.add_device_to(options);
  options.flag("variants", list_variants, "list the variants and their knobs");
  options.flag("json", json, "print it all as JSON");
  options.parse();

  // What is missing is part of the report, unless the command line named it.
  std::shared_ptr<const runtime::Selector> selector;
  Json library;
  try {
    selector = flags.open().get()->selector();
    library = describe_library(*selector);
  } catch (const Error& error) {
    if (error.failure() != Failure::missing) throw;
    const std::string_view report = error.what();
    library["problem"] = report.substr(report.find(' ') + 1);  // After "error:".
  }
  const Json driver = describe_driver(flags.device, selector ? &selector->variants() : nullptr);
  const Json toolkit = describe_toolkit();
  if (json) {
    const Json report = {
        {"version", ww_version()}, {"driver", driver}, {"toolkit", toolkit}, {"library", library}};
    fmt::print("{}\n", report.dump(2));
    return 0;
  }
  fmt::print("warpwright {}\n", ww_version());
  print_driver(driver);
  fmt::print("toolkit: {}\n", plain(toolkit.front()));
  print_library(library, list_variants);
  return 0;
}

const Verb verb("info", "Show the driver, the devices, the toolkit and the library",
                "warpwright info --variants", info);

}  // namespace
}  // namespace warpwright::cli
