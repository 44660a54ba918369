#include <fmt/core.h>

#include <cstdlib>
#include <set>

#include "asm/assemble.hpp"
#include "asm/cubin/fatbin.hpp"
#include "cli/inspecting/inspection_flags.hpp"
#include "cli/inspecting/kernel_names.hpp"
#include "cli/verb.hpp"
#include "emulator/core/launch_rules.hpp"
#include "emulator/driver/environment.hpp"
#include "emulator/host/command_line.hpp"
#include "emulator/host/trace.hpp"
#include "harness/device/status.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

using emulator::parse_extent;
using emulator::volume;

struct Request {
  explicit Request(Options& options);

  std::string input;
  std::vector<std::string> arguments;
  std::string kernel;
  std::optional<int> index;
  std::string device;
  std::string grid = "1";
  std::string block;
  std::string cluster;
  int shared_bytes = 0;
  bool dependent = false;
  bool unchecked = false;
  std::optional<uint64_t> seed;
  std::optional<int> sm_count;
  std::vector<std::string> traced;
  std::vector<int> traced_threads;
  std::string traced_block = "0";
  InspectionFlags inspection;
};

Request::Request(Options& options) {
  if (const char* preset = std::getenv("WARPWRIGHT_DEVICE")) device = preset;
  options.positional("IN", input,
                     "a .sass source, a cubin, a fatbin, or a host object, library or program");
  options
      .positional(
          "ARGUMENT", arguments,
          "one for each parameter: a number, null, IN.npy, IN.npy:OUT.npy, or a new array "
          "such as 128x4xf32:OUT.npy; @BOX[/SWIZZLE] after an array makes a tensor map. Put "
          "-- before negative numbers")
      .required(false);
  options.value("kernel", kernel, "NAME", "which kernel, if the file has several");
  options.value("index", index, "N", "which cubin, as disasm --list numbers them");
  options.value("device", device, "DEVICE", "where to run (default: $WARPWRIGHT_DEVICE, else gpu)")
      .one_of({"gpu", "emulator"});
  options.value("grid", grid, "X[,Y[,Z]]", "blocks (default: 1)");
  options.value("block", block, "X[,Y[,Z]]",
                "threads in a block (default: what the kernel declares)");
  options.value("cluster", cluster, "X[,Y[,Z]]", "blocks in a cluster (default: likewise, else 1)");
  options.value("shared", shared_bytes, "BYTES", "dynamic shared memory");
  options.flag("dependent", dependent, "launch as a programmatic dependent");
  options.flag("unchecked", unchecked, "run a source even if the assembler finds hazards in it");
  options.value("seed", seed, "N", "emulator: varies the order of blocks and warps");
  options.value("sms", sm_count, "N", "emulator: the SM count to pose as");
  options.value("trace", traced, "NAME", "emulator: print each write to this register; repeatable");
  options.value("trace-thread", traced_threads, "N",
                "which thread to trace (default: 0); repeatable");
  options.value("trace-block", traced_block, "X[,Y[,Z]]", "which block to trace (default: 0)");
  inspection.add_to(options);
  options.parse();

  std::vector<const char*> flags = {"seed", "sms", "trace", "trace-thread", "trace-block"};
  flags.insert(flags.end(), InspectionFlags::names.begin(), InspectionFlags::names.end());
  for (const char* flag : flags) {
    if (device == "emulator" || !options.given(flag)) continue;
    throw Error(Failure::bad_input, fmt::format("--{} works only on the emulator", flag),
                {"add --device emulator"});
  }
  if (shared_bytes < 0) throw Error(Failure::bad_input, "--shared cannot be negative");
  if (sm_count.value_or(1) < 1) throw Error(Failure::bad_input, "--sms must be at least 1");
  if (traced_threads.empty()) traced_threads = {0};
}

sass::Bytes read_input(const Request& request) {
  if (!request.input.ends_with(".sass")) return read_bytes(request.input);
  return sass::assemble(read_text(request.input), request.input, {.check = !request.unchecked});
}

const sass::Chip& wanted_chip() { return *emulator::configuration_from_environment().chip; }

struct Definition {
  std::string kernel;
  size_t cubin;
};

// The kernels that the chip can run. One for sm_90a hides its namesakes for sm_90. A lone cubin is
// taken whatever its target, and the device judges it.
std::vector<Definition> list_kernels(const std::vector<sass::EmbeddedCubin>& cubins,
                                     const Request& request) {
  std::vector<Definition> definitions;
  std::set<std::string> hidden;
  const auto add = [&](size_t index) {
    const std::string name = sass::name_of_cubin(request.input, index, cubins.size());
    const sass::Cubin cubin = sass::read_cubin(sass::unpack(cubins[index], name), name);
    for (const sass::CubinKernel& kernel : cubin.kernels) {
      if (!hidden.contains(kernel.name)) definitions.push_back({kernel.name, index});
    }
  };
  if (request.index || cubins.size() == 1) {
    const int index = request.index.value_or(0);
    if (index < 0 || index >= std::ssize(cubins)) {
      throw Error(SourceLocation{request.input},
                  fmt::format("--index is {}, but it holds {} cubins", index, cubins.size()));
    }
    add(index);
    return definitions;
  }
  for (const std::string& target : emulator::targets_of(wanted_chip())) {
    for (size_t index = 0; index < cubins.size(); ++index) {
      if (cubins[index].target == target) add(index);
    }
    for (const Definition& definition : definitions) hidden.insert(definition.kernel);
  }
  return definitions;
}

Definition choose_kernel(const std::vector<sass::EmbeddedCubin>& cubins, const Request& request) {
  const SourceLocation where{request.input};
  const std::vector<Definition> definitions = list_kernels(cubins, request);
  if (definitions.empty()) {
    throw Error(where, fmt::format("it holds no kernel's machine code for {}", wanted_chip().name),
                {"disasm --list shows its cubins, and --index takes one for another target"});
  }
  std::set<std::string> names;
  for (const Definition& definition : definitions) names.insert(definition.kernel);
  const std::string name = request.kernel.empty()
                               ? *names.begin()
                               : symbol_for(request.kernel, {names.begin(), names.end()});
  if (request.kernel.empty() ? names.size() > 1 : !names.contains(name)) {
    throw Error(where,
                request.kernel.empty() ? fmt::format("the file has {} kernels", names.size())
                                       : fmt::format("there is no kernel '{}'", request.kernel),
                {"choose one with --kernel: " + join({names.begin(), names.end()}, ", ")});
  }
  std::vector<std::string> holders;
  for (const Definition& definition : definitions) {
    if (definition.kernel == name) holders.push_back(std::to_string(definition.cubin));
  }
  if (holders.size() > 1) {
    throw Error(where, fmt::format("{} cubins define the kernel '{}'", holders.size(), name),
                {"choose one with --index: " + join(holders, ", ")});
  }
  return *std::ranges::find(definitions, name, &Definition::kernel);
}

emulator::Launch launch_of(const Request& request, const sass::CubinKernel& kernel) {
  emulator::Launch launch{
      .grid = parse_extent(request.grid, "--grid", 1),
      .block = volume(kernel.required_threads) != 0 ? kernel.required_threads : kernel.max_threads,
      .cluster = parse_extent(request.cluster, "--cluster", 1),
      .dynamic_shared_bytes = static_cast<uint32_t>(request.shared_bytes),
      .dependent = request.dependent};
  if (!request.block.empty()) {
    launch.block = parse_extent(request.block, "--block", 1);
  } else if (volume(launch.block) == 0) {
    throw Error(Failure::bad_input, fmt::format("kernel '{}' declares no block size", kernel.name),
                {"give one with --block"});
  }
  return launch;
}

emulator::Observer tracer(const Request& request, const sass::CubinKernel& kernel,
                          const emulator::Launch& launch) {
  const emulator::TraceRequest trace{request.traced,
                                     parse_extent(request.traced_block, "--trace-block", 0),
                                     request.traced_threads};
  if (!std::ranges::equal(trace.block, launch.grid, std::less())) {
    throw Error(Failure::bad_input, fmt::format("--trace-block {} is outside the grid {}",
                                                request.traced_block, request.grid));
  }
  for (const int thread : trace.threads) {
    if (thread >= 0 && static_cast<uint64_t>(thread) < volume(launch.block)) continue;
    throw Error(Failure::bad_input,
                fmt::format("--trace-thread {} is outside a block of {} threads", thread,
                            volume(launch.block)));
  }
  return make_tracer(kernel, trace, [](const std::string& line) { fmt::print("{}\n", line); });
}

const runtime::Driver& open_device(const Request& request, const std::string& target,
                                   const sass::CubinKernel& kernel,
                                   const emulator::Launch& launch) {
  if (request.device != "emulator") {
    return *harness::reporting_status([&] { return &runtime::open_driver(request.device); });
  }
  emulator::Configuration configuration = emulator::configuration_from_environment();
  if (std::ranges::count(emulator::targets_of(*configuration.chip), target) == 0) {
    configuration.chip = &sass::Chip::of(target);
  }
  configuration.seed = request.seed.value_or(configuration.seed);
  if (request.sm_count) configuration.sm_counts = {*request.sm_count};
  if (!request.traced.empty()) configuration.observer = tracer(request, kernel, launch);
  emulator::reset(configuration);
  for (const auto& failure : emulator::failures_from_environment()) emulator::inject(failure);
  return emulator::driver();
}

// The input, and every part of an argument that may name an array.
std::vector<std::string> files_of(const Request& request) {
  std::vector<std::string> files{request.input};
  for (const std::string& argument : request.arguments) {
    std::ranges::move(split(argument.substr(0, argument.find('@')), ':'),
                      std::back_inserter(files));
  }
  return files;
}

int run(Options& options) {
  const Request request(options);
  const sass::Bytes file = read_input(request);
  const std::vector<sass::EmbeddedCubin> cubins = sass::list_cubins(file, request.input);
  const Definition chosen = choose_kernel(cubins, request);
  const sass::Bytes image = sass::unpack(cubins[chosen.cubin], request.input);
  const sass::Cubin cubin = sass::read_cubin(image, request.input);
  const sass::CubinKernel& kernel = *cubin.find_kernel(chosen.kernel);
  const emulator::Launch launch = launch_of(request, kernel);

  const emulator::Inspection inspection(request.inspection.checked(options, files_of(request)));
  emulator::Session session(open_device(request, cubin.target, kernel, launch));
  emulator::KernelArguments arguments(session, kernel, request.arguments);
  try {
    session.launch(session.load(image, kernel.name), launch, arguments.values());
  } catch (const Error& error) {
    if (error.failure() != Failure::check) throw;
    fmt::print(stderr, "{}\n", error.what());
    inspection.finish();
    return static_cast<int>(Failure::check);
  }
  fmt::print("ran {} on {}\n", kernel.name,
             request.device == "emulator"
                 ? fmt::format("the emulator: {} instructions", emulator::statistics().instructions)
                 : "the GPU");
  for (const std::string& path : arguments.save()) fmt::print("wrote {}\n", path);
  return inspection.finish() ? 0 : static_cast<int>(Failure::check);
}

const Verb verb(
    "run", "Launch one kernel on .npy arguments",
    "warpwright run scale.sass x.npy:y.npy 0.5 --block 128 --device emulator --trace value", run);

}  // namespace
}  // namespace warpwright::cli
