// Picks a device's code from an image, and has ptxas compile it where there is only PTX.
#include <fmt/core.h>

#include <algorithm>

#include "asm/cubin/fatbin.hpp"
#include "emulator/core/launch_rules.hpp"
#include "stand_in/driver/driver.hpp"
#include "support/cache.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/process.hpp"

namespace warpwright::stand_in {
namespace {

const std::string name = "the program's device code";

sass::Bytes compile(const std::string& ptx, std::string target) {
  if (ptx.find(".target " + target + "a") != ptx.npos) target += 'a';
  const auto ptxas = find_program("ptxas");
  if (!ptxas) {
    stop(Error(Failure::missing, fmt::format("{} is PTX, and ptxas was not found", name),
               {fmt::format("build it with -arch={}, or put the CUDA Toolkit in PATH", target)}));
  }
  const Cache cache(Cache::default_folder());
  const std::string key =
      content_hash({"emulate", run_process({*ptxas, "--version"}).output, target, ptx});
  if (const auto found = cache.find(key)) return {found->cubin.begin(), found->cubin.end()};

  const TemporaryFolder folder;
  write_file(folder / "code.ptx", ptx);
  const ProcessResult result = run_process(
      {*ptxas, "-arch", target, "-lineinfo", folder / "code.ptx", "-o", folder / "code.cubin"});
  if (result.status != 0) throw Refusal{CUDA_ERROR_INVALID_PTX, result.errors};
  sass::Bytes cubin = read_bytes(folder / "code.cubin");
  cache.store(key, {{cubin.begin(), cubin.end()}});
  return cubin;
}

// How well PTX suits the chip; 0 if not at all. A target such as sm_90a serves only its own chip.
int suitability(const sass::EmbeddedCubin& ptx) {
  const int capability = std::stoi(ptx.target.substr(3));
  if (ptx.target.ends_with('a')) return capability == chip().capability ? capability + 1 : 0;
  return capability <= chip().capability ? capability : 0;
}

}  // namespace

sass::Bytes machine_code(const void* image) {
  require(image != nullptr, "the image is null");
  // What nvcc registers is a wrapper around the fatbin.
  struct Wrapper {
    char magic[8];
    const void* fatbin;
  };
  if (std::strncmp(static_cast<const char*>(image), "\xb1\x43\x62\x46", 4) == 0) {
    image = static_cast<const Wrapper*>(image)->fatbin;
  }
  const std::string target(chip().name);
  const sass::ByteView bytes(static_cast<const uint8_t*>(image), sass::image_size(image));
  if (bytes.empty()) return compile(static_cast<const char*>(image), target);

  const auto cubins = sass::list_cubins(bytes, name), sources = sass::list_ptx(bytes, name);
  for (const std::string& wanted : emulator::targets_of(chip())) {
    const auto cubin = std::ranges::find(cubins, wanted, &sass::EmbeddedCubin::target);
    if (cubin != cubins.end()) return sass::unpack(*cubin, name);
  }
  const auto source = std::ranges::max_element(sources, {}, suitability);
  if (source != sources.end() && suitability(*source) != 0) {
    const sass::Bytes text = sass::unpack(*source, name);
    return compile({text.begin(), std::ranges::find(text, 0)}, target);
  }
  throw Refusal{CUDA_ERROR_NO_BINARY_FOR_GPU,
                fmt::format("{0} has neither machine code nor PTX that {1} can run: build it with "
                            "-arch={1}, or choose another chip with --chip",
                            name, target)};
}

}  // namespace warpwright::stand_in
