// warpwright generate: builds a kernel library from a spec.
#include "generator/stages/generate.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "cli/verb.hpp"
#include "support/cache.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"

namespace warpwright::cli {
namespace {

using namespace generator;

const std::vector<std::string> stage_names = {"expand", "compile", "fatbin", "pack"};

// One line that rewrites itself on a terminal; in a log, a line every few seconds.
class Progress {
 public:
  explicit Progress(bool is_quiet) : is_quiet_(is_quiet) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void show(size_t done, size_t total, const std::string& what) {
    if (is_quiet_) return;
    if (is_terminal_) {
      fmt::print(stderr, "\r\x1b[K[{}/{}] {:.65}", done, total, what);
    } else if (const auto now = Clock::now(); now - last_shown_ >= std::chrono::seconds(5)) {
      fmt::print(stderr, "[{}/{}] {}\n", done, total, what);
      last_shown_ = now;
    }
  }

  void clear() const {
    if (is_terminal_ && !is_quiet_) std::fputs("\r\x1b[K", stderr);
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_quiet_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point last_shown_ = Clock::now();
};

GenerateSummary generate_with_progress(const GenerateOptions& options, bool is_quiet) {
  Progress progress(is_quiet);
  return generate(options, {.compiled = std::bind_front(&Progress::show, &progress),
                            .warning = [&](const std::string& report) {
                              progress.clear();
                              fmt::print(stderr, "{}\n", report);
                            }});
}

std::string make_path(const std::string& path) {
  std::string escaped;
  for (const char letter : std::filesystem::absolute(path).lexically_normal().string()) {
    if (letter == ' ' || letter == '#') escaped += '\\';
    if (letter == '$') escaped += '$';
    escaped += letter;
  }
  return escaped;
}

std::string make_rule(const std::string& output, const GenerateSummary& summary) {
  std::string rule = make_path(output + "/" + summary.last_file) + ":";
  for (const std::string& input : summary.inputs) rule.append(" \\\n  ").append(make_path(input));
  return rule + "\n";
}

void print_text(const GenerateSummary& summary, const std::string& output) {
  for (const std::string& reason : summary.dropped) fmt::print("left out {}\n", reason);
  fmt::print("{}: {} variants, {} kernels, {} cubins ({} from the cache) in {}\n", summary.name,
             summary.variants, summary.kernels, summary.cubins, summary.cached_cubins, output);
}

int run(Options& options) {
  GenerateOptions request{.cache_folder = Cache::default_folder(), .jobs = processor_count()};
  ExpandOptions& input = request.input;
  std::string last_stage = stage_names.back();
  std::string depfile;
  bool no_cache = false;
  bool is_quiet = false;
  bool as_json = false;
  options.positional("SPEC", input.spec, "a TOML spec, or a folder that an earlier run expanded");
  options.value("output,o", request.output, "DIR", "where the library goes").required();
  options.value("name", input.name, "NAME", "the library's name, instead of the spec's");
  options.value("arch", input.architectures, "LIST",
                "such as sm_80,sm_90a,ptx, instead of the spec's architectures");
  options.value("only", input.only, "PATTERN",
                "keep only this family, or the variants that match, such as '*_nn_*'; may repeat");
  options.value("families", input.family_folders, "DIR",
                "a folder that holds families of your own; may repeat");
  options.value("tuning", request.tuning_files, "FILE", "a tuning file to embed; may repeat");
  options.flag("only-winners", request.only_winners, "keep only the variants that tuning chose");
  options.flag("lineinfo", request.lineinfo,
               "record source lines, for the emulator's reports and for profilers");
  options.value("stop-after", last_stage, "STAGE", "the last stage to run").one_of(stage_names);
  options.value("depfile", depfile, "FILE", "write the inputs as a rule for Make or Ninja");
  options.value("jobs,j", request.jobs, "N", "kernels to compile at once (default: one a core)");
  options.flag("no-cache", no_cache, "neither read nor write the cache ($WARPWRIGHT_CACHE)");
  options.flag("quiet,q", is_quiet, "print only warnings and errors");
  options.flag("json", as_json, "print the summary as JSON");
  options.parse();
  if (request.jobs < 1) {
    throw Error(Failure::bad_input,
                fmt::format("--jobs is {}, but must be 1 or more", request.jobs));
  }
  if (request.output.empty()) throw Error(Failure::bad_input, "--output must name a folder");
  if (no_cache) request.cache_folder.clear();
  request.last_stage = Stage(std::ranges::find(stage_names, last_stage) - stage_names.begin());

  const GenerateSummary summary = generate_with_progress(request, is_quiet);
  if (!depfile.empty()) write_file(depfile, make_rule(request.output, summary));
  if (as_json) {
    fmt::print("{}\n", to_json(summary));
  } else if (!is_quiet) {
    print_text(summary, request.output);
  }
  return 0;
}

const Verb verb("generate", "Build a library of kernels from a spec",
                "warpwright generate spec.toml -o mykernels\n"
                "warpwright generate spec.toml -o draft --arch sm_90a --only '*_nn_*' "
                "--stop-after expand",
                run);

}  // namespace
}  // namespace warpwright::cli
