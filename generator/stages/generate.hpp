// From a spec to a kernel library: the generator's stages, in order.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace warpwright::generator {

enum class Stage : std::uint8_t { expand, compile, fatbin, pack };

// What to expand. Each field but `spec` narrows or overrides what the spec says, if not empty.
struct ExpandOptions {
  std::string spec;
  std::string name;
  std::vector<std::string> architectures;
  std::vector<std::string> only;
  std::vector<std::string> family_folders;
};

struct GenerateOptions {
  ExpandOptions input;  // Its `spec` may instead be a folder that an earlier run expanded.
  std::string output;
  Stage last_stage = Stage::pack;
  std::vector<std::string> tuning_files;
  bool only_winners = false;
  bool lineinfo = false;     // Whether ptxas records source lines, as our assembler always does.
  std::string cache_folder;  // Empty for no cache.
  int jobs = 1;
};

// Called on one thread at a time.
struct Observer {
  std::function<void(size_t done, size_t total, const std::string& what)> compiled;
  std::function<void(const std::string& report)> warning;
};

struct GenerateSummary {
  std::string name;
  size_t variants = 0;
  size_t kernels = 0;
  size_t cubins = 0;
  size_t cached_cubins = 0;
  std::vector<std::string> dropped;  // Illegal combinations, each with its reason.
  std::vector<std::string> inputs;   // The files that the result depends on.
  std::string last_file;             // What the last stage wrote, for a depfile's rule.
};

std::string to_json(const GenerateSummary& summary);

// Throws Error, and then has not touched the output folder.
GenerateSummary generate(const GenerateOptions& options, const Observer& observer);

}  // namespace warpwright::generator
