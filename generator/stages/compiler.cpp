#include "generator/stages/compiler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "asm/assemble.hpp"
#include "generator/stages/nvcc_output.hpp"
#include "generator/stages/ptx_source.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace warpwright::generator {
namespace {

struct Tool {
  std::string path;
  std::string version = run_process({path, "--version"}).output;
};

const Tool& ptxas() {
  static const Tool found{toolkit_program("ptxas")};
  return found;
}

const Tool& nvcc() {
  static const Tool found{toolkit_program("nvcc")};
  return found;
}

std::string ptx_path(const KernelPlan& kernel) {
  const std::string stem = std::filesystem::path(kernel.source).stem();
  return kernel.is_cuda() ? "cubins/" + stem + ".ptx" : kernel.source;
}

template <typename Action>
Compiler::Outcome with_note(const std::string& note, const Action& action) {
  try {
    Compiler::Outcome outcome = action();
    if (!outcome.warnings.empty()) outcome.warnings += "\nnote: " + note;
    return outcome;
  } catch (const Error& error) {
    if (error.failure() == Failure::missing) throw;
    throw Error::verbatim(Failure::bad_input, error.what()).with_note(note);
  }
}

std::string as_string(const std::vector<std::uint8_t>& bytes) {
  return {bytes.begin(), bytes.end()};
}

}  // namespace

// A toolkit that the user names is the only place to look: another's ptxas would be a surprise.
std::string toolkit_program(const std::string& name) {
  const char* const toolkit = std::getenv("CUDA_HOME");
  const bool is_named = toolkit != nullptr && *toolkit != '\0';
  std::string path =
      is_named ? fmt::format("{}/bin/{}", toolkit, name) : find_program(name).value_or("");
  if (std::filesystem::exists(path)) return path;
  throw Error(Failure::missing,
              "generating kernels needs '" + name + "' from the CUDA Toolkit, which was not found",
              {is_named ? "CUDA_HOME is set, but there is no " + path
                        : "looked in $PATH, $CUDA_PATH/bin and /usr/local/cuda/bin",
               "install release 12.8 or later (no GPU is needed), or set CUDA_HOME to where it is",
               "'--stop-after expand' works without it"});
}

bool is_ptx_image(const std::string& image) { return image.starts_with("compute_"); }

Compiler::Outcome Compiler::make_ptx(const KernelPlan& kernel) const {
  return with_note("in variant " + kernel.variant, [&] { return compile_cuda(kernel); });
}

Compiler::Outcome Compiler::compile(const KernelPlan& kernel, const std::string& image) const {
  return with_note(fmt::format("in variant {}, for {}", kernel.variant, image), [&] {
    return kernel.source.ends_with(".sass") ? assemble_sass(kernel, image)
                                            : compile_ptx(kernel, image);
  });
}

Compiler::Outcome Compiler::assemble_sass(const KernelPlan& kernel,
                                          const std::string& image) const {
  // The whole text is in the key, as the cubin records each instruction's line.
  const std::string text = read_text(folder_ + "/" + kernel.source);
  const std::string key = content_hash({assembler_fingerprint, kernel.source, text});
  const std::optional<Compiled> cached = cache_.find(key);
  const Compiled compiled =
      cached ? *cached : Compiled{as_string(sass::assemble(text, kernel.source)), ""};
  if (!cached) cache_.store(key, compiled);
  write_file(image_path(kernel, image), compiled.cubin);
  return {cached.has_value(), ""};
}

Compiler::Outcome Compiler::compile_cuda(const KernelPlan& kernel) const {
  std::map<std::string, std::string> files = {
      {"kernel.cu", read_text(folder_ + "/" + kernel.source)}};
  for (const std::string& name : kernel.headers) {
    files[name] = read_text(folder_ + "/" + header_path(name));
  }
  std::vector<std::string> options = {"-ptx", "-std=c++20", "-lineinfo", "-I.",
                                      "--expt-relaxed-constexpr"};
  options.insert(options.end(), kernel.flags.begin(), kernel.flags.end());
  std::string key = content_hash({nvcc().version, kernel.name, join(options, "\n")});
  for (const auto& [name, text] : files) key = content_hash({key, name, text});

  std::optional<Compiled> compiled = cache_.find(key);
  const bool was_cached = compiled.has_value();
  if (!compiled) {
    // nvcc runs in a folder that holds just these files, so its reports give their own names.
    const TemporaryFolder scratch;
    for (const auto& [name, text] : files) write_file(scratch / name, text);
    std::vector<std::string> command = {"env", "-C", scratch.path(),
                                        std::filesystem::absolute(nvcc().path), "kernel.cu"};
    command.insert(command.end(), options.begin(), options.end());
    const ProcessResult result = run_process(command);
    const std::string report = translate_nvcc_report(result.errors + result.output);
    if (result.status != 0) throw Error::verbatim(Failure::bad_input, report);
    const std::string root = std::filesystem::canonical(scratch.path());
    compiled = {tidy_nvcc_ptx(read_text(scratch / "kernel.ptx"), root, kernel.name), report};
    cache_.store(key, *compiled);
  }
  write_file(folder_ + "/" + ptx_path(kernel), compiled->cubin);
  return {was_cached, compiled->messages};
}

Compiler::Outcome Compiler::compile_ptx(const KernelPlan& kernel, const std::string& image) const {
  const PtxSource source(read_text(folder_ + "/" + ptx_path(kernel)), kernel.source);
  std::string architecture = image;
  if (is_ptx_image(image)) {
    // The driver compiles this one, on a user's machine. Compiling it here too finds its errors.
    architecture = "sm_" + split(image, '_').back();
  }
  std::vector<std::string> command = {ptxas().path, "--gpu-name=" + architecture,
                                      "--warn-on-spills"};
  // The flag reaches nvcc too, but the places that nvcc writes are lost when its PTX is tidied.
  const bool has_places = lineinfo_ || std::ranges::count(kernel.flags, "-lineinfo") > 0;
  if (has_places) command.emplace_back("--generate-line-info");
  const std::string code = has_places ? source.code_with_places() : source.code();
  const std::string key =
      content_hash({ptxas().version, join({command.begin() + 1, command.end()}, " "), code});
  std::optional<Compiled> compiled = cache_.find(key);
  const bool was_cached = compiled.has_value();
  if (!compiled) {
    const TemporaryFolder scratch;
    write_file(scratch / "kernel.ptx", code);
    command.insert(command.end(), {scratch / "kernel.ptx", "-o", scratch / "kernel.cubin"});
    const ProcessResult result = run_process(command);
    if (result.status != 0) {
      const std::string report = source.translate(result.errors + result.output);
      throw Error::verbatim(Failure::bad_input,
                            report.empty()
                                ? fmt::format("error: ptxas ended with status {}", result.status)
                                : report);
    }
    compiled = {as_string(read_bytes(scratch / "kernel.cubin")), result.errors + result.output};
    cache_.store(key, *compiled);
  }
  write_file(image_path(kernel, image), is_ptx_image(image) ? source.code() : compiled->cubin);
  return {was_cached, source.translate(compiled->messages)};
}

void Compiler::make_fatbin(const KernelPlan& kernel) const {
  const std::string path = folder_ + "/" + kernel.fatbin;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::vector<std::string> command = {toolkit_program("fatbinary"), "--64", "--compress-all",
                                      "--create=" + path};
  for (const std::string& image : kernel.images) {
    command.push_back(fmt::format("--image3=kind={},sm={},file={}",
                                  is_ptx_image(image) ? "ptx" : "elf", split(image, '_').back(),
                                  image_path(kernel, image)));
  }
  const ProcessResult result = run_process(command);
  if (result.status != 0) {
    throw Error(Failure::bad_input, "fatbinary could not pack the kernel " + kernel.name,
                {std::string(trim(result.errors + result.output))});
  }
}

std::string Compiler::image_path(const KernelPlan& kernel, const std::string& image) const {
  return fmt::format("{}/cubins/{}.{}.{}", folder_, kernel.name, image,
                     is_ptx_image(image) ? "ptx" : "cubin");
}

}  // namespace warpwright::generator
