// Turns a kernel's source into cubins, by our assembler or nvcc and ptxas, and those into a fatbin.
#pragma once

#include <string>

#include "generator/stages/expansion.hpp"
#include "support/cache.hpp"

namespace warpwright::generator {

// A hash of the assembler's sources and tables, computed by the build.
extern const char* const assembler_fingerprint;

// Works inside one library's folder. Safe to use from several threads.
class Compiler {
 public:
  struct Outcome {
    bool was_cached = false;
    std::string warnings;
  };

  Compiler(std::string folder, Cache cache, bool lineinfo)
      : folder_(std::move(folder)), cache_(std::move(cache)), lineinfo_(lineinfo) {}

  // For a CUDA C++ kernel, before compile(). Writes cubins/<kernel>.ptx.
  Outcome make_ptx(const KernelPlan& kernel) const;

  // Writes cubins/<kernel>.<image>.cubin; for a compute_ image, the PTX to embed.
  Outcome compile(const KernelPlan& kernel, const std::string& image) const;

  // Writes the kernel's fatbin from what compile() wrote for each of its images.
  void make_fatbin(const KernelPlan& kernel) const;

 private:
  Outcome assemble_sass(const KernelPlan& kernel, const std::string& image) const;
  Outcome compile_cuda(const KernelPlan& kernel) const;
  Outcome compile_ptx(const KernelPlan& kernel, const std::string& image) const;
  std::string image_path(const KernelPlan& kernel, const std::string& image) const;

  std::string folder_;
  Cache cache_;
  bool lineinfo_;
};

// The path of one of the CUDA Toolkit's programs. Throws Failure::missing.
std::string toolkit_program(const std::string& name);

bool is_ptx_image(const std::string& image);

}  // namespace warpwright::generator
