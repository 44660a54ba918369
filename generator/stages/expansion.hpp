// The expand stage, which is a Python program, and what it leaves for the later stages.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "generator/stages/generate.hpp"

namespace warpwright::generator {

// Paths are relative to the library's folder.
struct KernelPlan {
  std::string name;
  std::string source;
  std::string fatbin;
  std::string variant;              // One that uses the kernel.
  std::vector<std::string> images;  // Such as sm_90a, or compute_80 for PTX.
  // For CUDA C++: nvcc's options, and the names of its headers under sources/include.
  std::vector<std::string> flags;
  std::vector<std::string> headers;
  // For each image that has a source of its own, the kernel as if it had only that image.
  std::vector<KernelPlan> others;

  // What is compiled: each source once, with the images that are made from it.
  std::vector<KernelPlan> units() const;
  bool is_cuda() const { return source.ends_with(".cu"); }
};

inline std::string header_path(const std::string& name) { return "sources/include/" + name; }

struct LibraryPlan {
  std::string name;
  size_t variants = 0;
  std::vector<KernelPlan> kernels;
};

struct Expansion {
  std::vector<std::string> inputs;
  std::vector<std::string> tuning_files;
  std::vector<std::string> dropped;
};

// The folder with generator/expand and sass_templates.
std::filesystem::path data_folder();

// Writes sources/ and catalog.json into `folder`.
Expansion expand(const ExpandOptions& options, const std::string& folder);

LibraryPlan read_plan(const std::string& folder);

}  // namespace warpwright::generator
