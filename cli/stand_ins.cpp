#include "cli/stand_ins.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "emulator/driver/environment.hpp"
#include "harness/device/status.hpp"
#include "stand_in/verdict.hpp"

namespace warpwright::cli {
namespace {

namespace fs = std::filesystem;

const std::string nvidia_driver = "libcuda.so.1";
// The other stand-ins reach the driver under this name, whichever one it is.
const std::string inner_driver = "libwarpwright_cuda.so";

std::string installed(const std::string& library) {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* libraries : {WW_LIBRARIES_FROM_PROGRAMS, "../lib"}) {
    const fs::path path = programs / libraries / "warpwright" / library;
    if (fs::exists(path)) return path;
  }
  throw Error(
      Failure::missing,
      fmt::format(
          "{} is missing from {}", library,
          (programs / WW_LIBRARIES_FROM_PROGRAMS / "warpwright").lexically_normal().string()),
      {"it comes with Warpwright; in a build folder, build warpwright_stand_ins"});
}

void prepend(const char* variable, const std::string& item) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? item + ":" + rest : item).c_str(), 1);
}

Error cannot_run(const std::string& program, int cause) {
  std::vector<std::string> notes;
  if (cause == ENOENT && fs::exists(program)) {
    notes = {
        program.find('/') == program.npos
            ? "write ./" + program
            : "it is its interpreter that is missing: see its #! line, which must not end in CR"};
  } else if (cause == ENOEXEC) {
    notes = {"it must be a program, or a script that starts with a #! line"};
  }
  return {Failure::bad_input, fmt::format("cannot run '{}': {}", program, std::strerror(cause)),
          notes};
}

std::atomic<pid_t> child = 0;

// Whoever ends this process means the program, and the summary is still wanted.
void pass_on(int signal) { kill(child, signal); }

}  // namespace

void StandIns::add_to(Options& options) {
  std::vector<std::string> chips;
  for (const sass::Chip& chip : sass::Chip::all()) chips.emplace_back(chip.name);
  options.positional("-- PROGRAM", command_, "the program and its arguments");
  options.value("chip", chip_, "CHIP", "the GPU that is emulated; by default sm_90").one_of(chips);
  options.value("seed", seed_, "N", "decides the order of the emulator's warps");
  options.value("sms", sm_count_, "N", "how many SMs the emulator has; by default 132");
  options.value("threads", threads_, "N", "how many cores the emulator uses; by default all");
  options.flag("allow-errors", allow_errors_,
               "leave failed asserts, launches, copies and fills to the program");
}

void StandIns::link(const std::string& name, const std::string& target) const {
  fs::remove(folder_ / name);
  fs::create_symlink(target, folder_ / name);
}

void StandIns::use_emulator() {
  if (!chip_.empty()) setenv("WARPWRIGHT_CHIP", chip_.c_str(), 1);
  if (seed_) setenv("WARPWRIGHT_EMULATOR_SEED", std::to_string(*seed_).c_str(), 1);
  if (sm_count_) setenv("WARPWRIGHT_EMULATOR_SMS", std::to_string(*sm_count_).c_str(), 1);
  if (threads_) setenv("WARPWRIGHT_EMULATOR_THREADS", std::to_string(*threads_).c_str(), 1);
  emulator::configuration_from_environment();  // Refuses a wrong value before the program starts.

  const std::string runtime = fmt::format("libcudart.so.{}", CUDA_VERSION / 1000);
  for (const std::string& name : {inner_driver, nvidia_driver, std::string("libcuda.so")}) {
    link(name, installed(inner_driver));
  }
  link(runtime, installed("libwarpwright_cudart.so"));
  // A program's RPATH goes before LD_LIBRARY_PATH, but not before a library that is already loaded.
  prepend("LD_PRELOAD", folder_ / runtime);
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

void StandIns::use_gpu() {
  if (!chip_.empty() || seed_ || sm_count_ || threads_ || allow_errors_) {
    throw Error(Failure::bad_input,
                "--chip, --seed, --sms, --threads and --allow-errors need --device emulator");
  }
  harness::reporting_status([] { return &runtime::open_driver("gpu"); });
  link_map* driver = nullptr;
  dlinfo(dlopen(nvidia_driver.c_str(), RTLD_LAZY), RTLD_DI_LINKMAP, static_cast<void*>(&driver));
  link(inner_driver, fs::absolute(driver->l_name));
}

void StandIns::put_before_driver(const std::string& library) {
  link(nvidia_driver, installed(library));
  link("libcuda.so", installed(library));
  prepend("LD_PRELOAD", folder_ / nvidia_driver);
}

int StandIns::run() const {
  if (folder_.path().front() != '/' || folder_.path().find_first_of(" :;") != std::string::npos) {
    throw Error(Failure::bad_input,
                fmt::format("libraries cannot be loaded from '{}'", folder_.path()),
                {"set TMPDIR to an absolute path with no space, colon or semicolon"});
  }
  prepend("LD_LIBRARY_PATH", folder_.path());
  const std::string verdict = folder_ / "verdict";
  write_file(verdict, "");
  setenv(stand_in::verdict_variable, verdict.c_str(), 1);
  if (allow_errors_) setenv(stand_in::allow_errors_variable, "1", 1);
  // Warpwright's own runtime must use the same driver as the rest of the program.
  unsetenv("WARPWRIGHT_DEVICE");

  std::vector<char*> words(command_.size() + 1);
  for (size_t i = 0; i < command_.size(); ++i) words[i] = const_cast<char*>(command_[i].c_str());
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, the program's exit code is lost.
  pid_t started = 0;
  if (const int cause = posix_spawnp(&started, words[0], nullptr, nullptr, words.data(), environ)) {
    throw cannot_run(command_[0], cause);
  }
  child = started;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, pass_on);
  int status = 0;
  waitpid(started, &status, 0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  if (const std::string failures = read_text(verdict); status == 0 && !failures.empty()) {
    fmt::print(stderr, "error: '{}' exited with 0 in spite of the errors above\n", command_[0]);
    return std::stoi(failures);
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  fmt::print(stderr, "error: '{}' was ended by a signal: {}\n", command_[0],
             strsignal(WTERMSIG(status)));
  return 128 + WTERMSIG(status);
}

}  // namespace warpwright::cli
