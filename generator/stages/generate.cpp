#include "generator/stages/generate.hpp"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "generator/pack/pack.hpp"
#include "generator/stages/compiler.hpp"
#include "generator/stages/expansion.hpp"
#include "generator/stages/output_folder.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"

namespace warpwright::generator {
namespace {

std::vector<KernelPlan> units_of(const LibraryPlan& plan) {
  std::vector<KernelPlan> units;
  for (const KernelPlan& kernel : plan.kernels)
    std::ranges::move(kernel.units(), std::back_inserter(units));
  return units;
}

// Takes up the sources of an earlier run, which the user may have edited since.
Expansion resume(const ExpandOptions& options, const std::string& folder) {
  if (!std::filesystem::exists(options.spec + "/catalog.json")) {
    throw Error(Failure::bad_input,
                "'" + options.spec + "' is a folder, but has no catalog.json from an earlier run",
                {"name the spec itself, such as " + options.spec + "/spec.toml"});
  }
  if (!options.name.empty() || !options.architectures.empty() || !options.only.empty() ||
      !options.family_folders.empty()) {
    throw Error(Failure::bad_input, "'" + options.spec + "' is already expanded",
                {"--name, --arch, --only and --families apply to a spec"});
  }
  Expansion expansion;
  const auto copy = [&](const std::string& file) {
    expansion.inputs.push_back(options.spec + "/" + file);
    write_file(folder + "/" + file, read_text(expansion.inputs.back()));
  };
  for (const KernelPlan& kernel : units_of(read_plan(options.spec))) {
    copy(kernel.source);
    for (const std::string& header : kernel.headers) copy(header_path(header));
  }
  copy("catalog.json");
  return expansion;
}

void compile_all(const LibraryPlan& plan, const Compiler& compiler, int jobs,
                 const Observer& observer, GenerateSummary& summary) {
  std::vector<const KernelPlan*> cuda_kernels;
  std::vector<std::pair<const KernelPlan*, std::string>> tasks;
  const std::vector<KernelPlan> units = units_of(plan);
  for (const KernelPlan& kernel : units) {
    if (kernel.is_cuda()) cuda_kernels.push_back(&kernel);
    for (const std::string& image : kernel.images) tasks.emplace_back(&kernel, image);
  }
  std::mutex mutex;
  size_t done = 0;
  const auto report = [&](const Compiler::Outcome& outcome, const std::string& what) {
    if (!outcome.warnings.empty()) observer.warning(outcome.warnings);
    observer.compiled(++done, cuda_kernels.size() + tasks.size(), what);
  };
  parallel_for(cuda_kernels.size(), jobs, [&](size_t index) {
    const Compiler::Outcome outcome = compiler.make_ptx(*cuda_kernels[index]);
    const std::lock_guard lock(mutex);
    report(outcome, cuda_kernels[index]->name + " to PTX");
  });
  parallel_for(tasks.size(), jobs, [&](size_t index) {
    const auto& [kernel, image] = tasks[index];
    const Compiler::Outcome outcome = compiler.compile(*kernel, image);
    const std::lock_guard lock(mutex);
    if (!is_ptx_image(image)) {
      ++summary.cubins;
      if (outcome.was_cached) ++summary.cached_cubins;
    }
    report(outcome, kernel->name + " for " + image);
  });
}

void pack_all(const std::string& folder, const GenerateOptions& options, const Expansion& expansion,
              const Observer& observer, GenerateSummary& summary) {
  pack::PackOptions packing{
      .only_winners = options.only_winners,
      .is_narrowed = !options.input.architectures.empty() || !options.input.only.empty()};
  for (const auto* files : {&expansion.tuning_files, &options.tuning_files}) {
    packing.tuning_files.insert(packing.tuning_files.end(), files->begin(), files->end());
    summary.inputs.insert(summary.inputs.end(), files->begin(), files->end());
  }
  const pack::PackSummary packed = pack::pack_library(folder, packing);
  for (const std::string& notice : packed.notices) observer.warning("warning: " + notice);
  summary.variants = packed.variants;
  summary.kernels = packed.kernels;
  summary.last_file = packed.name + ".wwcat";
}

}  // namespace

GenerateSummary generate(const GenerateOptions& options, const Observer& observer) {
  const TemporaryFolder work;
  const Expansion expansion = std::filesystem::is_directory(options.input.spec)
                                  ? resume(options.input, work.path())
                                  : expand(options.input, work.path());
  const LibraryPlan plan = read_plan(work.path());
  check_output_folder(options.output, plan.name);
  GenerateSummary summary{.name = plan.name,
                          .variants = plan.variants,
                          .kernels = plan.kernels.size(),
                          .dropped = expansion.dropped,
                          .inputs = expansion.inputs,
                          .last_file = "catalog.json"};

  const Compiler compiler(work.path(), Cache(options.cache_folder), options.lineinfo);
  if (options.last_stage >= Stage::compile) {
    compile_all(plan, compiler, options.jobs, observer, summary);
  }
  if (options.last_stage >= Stage::fatbin) {
    parallel_for(plan.kernels.size(), options.jobs,
                 [&](size_t index) { compiler.make_fatbin(plan.kernels[index]); });
  }
  if (options.last_stage >= Stage::pack)
    pack_all(work.path(), options, expansion, observer, summary);
  publish(work.path(), options.output);
  return summary;
}

}  // namespace warpwright::generator
