// warpwright bench model: timm's and transformers' models, with and without our kernels.
#include "cli/measuring/flags.hpp"
#include "cli/measuring/python_benchmark.hpp"
#include "cli/verb.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

int bench_model(Options& options) {
  std::vector<std::string> models, tasks, layouts, modes;
  int repeats = 5;
  Seconds budget;
  std::string profile;
  bool peer = false, by_name = false, slower = false, resume = false;
  options.value("model", models, "NAME[,NAME]",
                "resnet50, convnext, efficientnet, vit, llama, qwen3_moe; by default all");
  options.value("task", tasks, "TASK[,TASK]", "train, infer, prefill, decode; by default all");
  options.value("layout", layouts, "LAYOUT[,LAYOUT]",
                "of images: channels_last, channels_first; by default both");
  options.value("mode", modes, "MODE[,MODE]", "eager, graph, compile; by default all");
  options.value("repeats", repeats, "COUNT", "pairs of samples for each median (default: 5)");
  options.flag("peer", peer, "check against stock PyTorch, and time it");
  options.flag("by-name", by_name, "also choose our attention and experts in transformers");
  options.flag("slower", slower, "also serve the kinds of call that enable() leaves as slower");
  options.value("profile", profile, "DIR",
                "write each workload's GPU time by operator, and what we left and why");
  options.value("budget", budget, "TIME", "end the run after this long, such as 90 or 8m");
  options.flag("resume", resume, "keep the rows and profiles that exist, and add the others");
  PythonBenchmark benchmark(options, "write a row for each workload and mode");
  options.parse();
  if (repeats < 1) throw Error(Failure::bad_input, "--repeats must be at least 1");

  benchmark.pass("model", join(models, ","));
  benchmark.pass("task", join(tasks, ","));
  benchmark.pass("layout", join(layouts, ","));
  benchmark.pass("mode", join(modes, ","));
  benchmark.pass("repeats", std::to_string(repeats));
  if (peer) benchmark.pass("peer", "1");
  if (by_name) benchmark.pass("by_name", "1");
  if (slower) benchmark.pass("slower", "1");
  if (resume) benchmark.pass("resume", "1");
  if (!profile.empty()) benchmark.pass("profile", profile);
  benchmark.pass("budget", std::to_string(budget.value));
  benchmark.run("warpwright._benchmark.models.command");
}

const Verb verb("bench model", "Time timm's and transformers' models, beside stock PyTorch",
                "warpwright bench model --peer --csv models.csv --profile profiles --budget 8m\n"
                "warpwright bench model --peer --model llama --task decode --mode graph",
                bench_model);

}  // namespace
}  // namespace warpwright::cli
