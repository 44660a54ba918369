#include "generator/stages/expansion.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace warpwright::generator {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Strings = std::vector<std::string>;

// The package is imported by path, so neither the current folder nor $PYTHONPATH can shadow it.
constexpr const char* run_package =
    "import runpy, sys; sys.path[0] = sys.argv.pop(1); "
    "runpy.run_module('generator.expand', run_name='__main__')";

// The build folder or the install prefix that holds this program.
fs::path prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

Strings python_candidates() {
  if (const char* chosen = std::getenv("WARPWRIGHT_PYTHON"); chosen != nullptr && *chosen != '\0') {
    return {chosen};
  }
  return {prefix() / "venv/bin/python3", "python3", "/usr/bin/python3"};
}

ProcessResult run_expander(const Strings& arguments) {
  Strings notes;
  const Strings candidates = python_candidates();
  for (const std::string& python : candidates) {
    if (python.find('/') == std::string::npos ? !find_program(python) : !fs::exists(python)) {
      if (candidates.size() == 1)
        notes.push_back("WARPWRIGHT_PYTHON is '" + python + "', which does not exist");
      continue;
    }
    Strings command = {python, "-B", "-c", run_package, data_folder()};
    command.insert(command.end(), arguments.begin(), arguments.end());
    ProcessResult result = run_process(command);
    if (result.status != static_cast<int>(Failure::missing)) return result;
    // Two of the names may be one Python.
    const std::string note(trim(result.errors));
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  }
  notes.emplace_back(
      "install them (on Debian: apt install python3-jinja2), or set WARPWRIGHT_PYTHON to a Python "
      "that has Jinja2");
  throw Error(Failure::missing, "expanding templates needs Python 3.11 or later with Jinja2",
              notes);
}

// Names become paths, so those in a catalog that someone edited must not lead out of its folder.
std::string checked_name(const Json& value) {
  auto name = value.get<std::string>();
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    throw std::invalid_argument("'" + name + "' is not a name");
  }
  return name;
}

void read_source(const Json& build, KernelPlan& plan) {
  const fs::path file = build.at("source").get<std::string>();
  plan.source = "sources/" + file.filename().string();
  plan.flags = build.value("flags", Strings());
  plan.headers = build.value("headers", Strings());
  for (const fs::path header : plan.headers) {
    if (header.is_absolute() || std::ranges::count(header, "..") > 0) {
      throw std::invalid_argument("'" + header.string() + "' is not a header's name");
    }
  }
}

KernelPlan read_kernel(const Json& kernel) {
  KernelPlan plan{.name = checked_name(kernel.at("name")), .variant = kernel.at("variant")};
  read_source(kernel, plan);
  plan.fatbin = "fatbins/" + plan.name + ".fatbin";
  const Json others = kernel.value("other_sources", Json::object());
  for (const Json& listed : kernel.at("images")) {
    const std::string& image = plan.images.emplace_back(checked_name(listed));
    if (!others.contains(image)) continue;
    KernelPlan other{.name = plan.name, .variant = plan.variant, .images = {image}};
    read_source(others.at(image), other);
    plan.others.push_back(other);
  }
  return plan;
}

}  // namespace

std::vector<KernelPlan> KernelPlan::units() const {
  std::vector<KernelPlan> all = {*this};
  for (const KernelPlan& other : others) {
    std::erase(all[0].images, other.images[0]);
    const auto same = std::ranges::find(all, other.source, &KernelPlan::source);
    if (same == all.end()) {
      all.push_back(other);
    } else {
      same->images.push_back(other.images[0]);
    }
  }
  return all;
}

fs::path data_folder() {
  const fs::path installed = prefix() / "share/warpwright";
  for (const fs::path& folder : {installed, prefix().parent_path()}) {
    if (fs::exists(folder / "generator/expand/__main__.py")) return folder;
  }
  throw Error(
      Failure::missing, "the templates and their expander are not in " + installed.string(),
      {"keep bin/warpwright and share/warpwright together, as 'cmake --install' puts them"});
}

Expansion expand(const ExpandOptions& options, const std::string& folder) {
  Strings arguments = {"--output=" + folder};
  if (!options.name.empty()) arguments.push_back("--name=" + options.name);
  for (const auto& name : options.architectures) arguments.push_back("--arch=" + name);
  for (const auto& pattern : options.only) arguments.push_back("--only=" + pattern);
  for (const auto& path : options.family_folders) arguments.push_back("--families=" + path);
  arguments.insert(arguments.end(), {"--", options.spec});

  const ProcessResult result = run_expander(arguments);
  if (result.status != 0)
    throw Error::verbatim(Failure::bad_input, std::string(trim(result.errors)));
  // The summary is the last line; a family that is being debugged may have printed others.
  const Json summary = Json::parse(split(trim(result.output), '\n').back());
  return {summary.at("inputs"), summary.at("tuning"), summary.at("dropped")};
}

LibraryPlan read_plan(const std::string& folder) {
  const std::string path = folder + "/catalog.json";
  const std::string text = read_text(path);
  try {
    const Json catalog = Json::parse(text);
    LibraryPlan plan{checked_name(catalog.at("name")), catalog.at("variants").size(), {}};
    for (const Json& kernel : catalog.at("kernels")) plan.kernels.push_back(read_kernel(kernel));
    return plan;
  } catch (const std::exception& cause) {
    throw Error(SourceLocation{path}, "this is not a catalog that 'warpwright generate' wrote",
                {cause.what()});
  }
}

std::string to_json(const GenerateSummary& summary) {
  const Json report = {{"name", summary.name},
                       {"variants", summary.variants},
                       {"kernels", summary.kernels},
                       {"cubins", summary.cubins},
                       {"cached_cubins", summary.cached_cubins},
                       {"left_out", summary.dropped}};
  return report.dump(2);
}

}  // namespace warpwright::generator
