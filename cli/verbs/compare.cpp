#include <fmt/core.h>

#include <filesystem>

#include "asm/cubin/cubin.hpp"
#include "cli/inspecting/kernel_names.hpp"
#include "cli/stand_ins.hpp"
#include "cli/verb.hpp"
#include "stand_in/compare/request.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

// Those that were asked for, or else all.
std::vector<std::string> kernels_of(const stand_in::ComparisonRequest& request) {
  const sass::Cubin cubin = sass::read_cubin(read_bytes(request.cubin), request.cubin);
  std::vector<std::string> names(cubin.kernels.size());
  std::ranges::transform(cubin.kernels, names.begin(), &sass::CubinKernel::name);
  std::vector<std::string> chosen = request.kernels;
  for (std::string& name : chosen) {
    name = symbol_for(name, names);
    if (cubin.find_kernel(name) != nullptr) continue;
    throw Error(SourceLocation{request.cubin}, fmt::format("there is no kernel named '{}'", name),
                {"it has " + join(names, ", ")});
  }
  return chosen.empty() ? names : chosen;
}

int compare(Options& options) {
  stand_in::ComparisonRequest request;
  StandIns program;
  const char* preset = std::getenv("WARPWRIGHT_DEVICE");
  std::string device = preset != nullptr ? preset : "gpu";
  options.positional("EDITED", request.cubin,
                     "a cubin, whose kernels replace those of the same name");
  program.add_to(options);
  options.value("device", device, "DEVICE", "by default WARPWRIGHT_DEVICE, else the GPU")
      .one_of({"gpu", "emulator"});
  options.value("kernel", request.kernels, "NAME", "replace only this kernel; may be repeated");
  options.value("launches", request.launches, "N",
                "compare each kernel's first N launches; by default 1");
  options.value("type", request.type, "TYPE", "how differing results are read; by default f32")
      .one_of({"f16", "bf16", "f32", "f64", "i32"});
  options.value("tolerance", request.tolerance, "X",
                "allow differences of X times a buffer's largest value; by default none");
  options.parse();
  if (request.launches < 1 || !(request.tolerance >= 0)) {
    throw Error(Failure::bad_input, "--launches must be at least 1, and --tolerance at least 0");
  }
  request.kernels = kernels_of(request);
  request.cubin = std::filesystem::absolute(request.cubin);
  request.journal = program.folder() / "journal";
  write_file(request.journal, "");
  setenv(stand_in::comparison_variable, nlohmann::json(request).dump().c_str(), 1);

  device == "emulator" ? program.use_emulator() : program.use_gpu();
  program.put_before_driver("libwarpwright_compare.so");
  const int code = program.run();

  const std::string journal = read_text(request.journal);
  fmt::print("{}", journal);
  if (code != 0) return code;
  if (journal.empty()) {
    throw Error(Failure::bad_input, "the program launched none of the edited kernels",
                {"they are " + join(request.kernels, ", ")});
  }
  if (journal.find(stand_in::difference_label) != journal.npos)
    return static_cast<int>(Failure::check);
  std::vector<std::string> missed = request.kernels;
  std::erase_if(missed, [&](const std::string& name) {
    return ("\n" + journal).find("\n" + name + ", launch ") != std::string::npos;
  });
  // A cubin may hold kernels that the program never uses, but one that was asked for must be seen.
  if (options.given("kernel") ? !missed.empty() : missed == request.kernels) {
    throw Error(Failure::bad_input, "no launch was compared of " + join(missed, ", "));
  }
  return 0;
}

const Verb verb("compare",
                "Run a program with an edited cubin, and compare the kernels' results and times",
                "warpwright compare softmax.cubin --kernel softmax -- ./app", compare);

}  // namespace
}  // namespace warpwright::cli
