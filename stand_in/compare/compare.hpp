// The library that `warpwright compare` puts between a program and its driver, the GPU's or the
// emulator's. It launches an edited kernel wherever the program launches its own.
#pragma once

#include <cuda.h>

#include <functional>
#include <string>
#include <vector>

#include "asm/cubin/cubin.hpp"
#include "stand_in/compare/request.hpp"
#include "stand_in/entries.hpp"

namespace warpwright::stand_in {

// A function of the driver underneath; null if it has none.
void* inner_symbol(const std::string& name);
#define WW_INNER(function) WW_EXPANDED_INNER(function)
#define WW_EXPANDED_INNER(function) reinterpret_cast<decltype(&::function)>(inner_symbol(#function))

// Stops the program unless `result` is success. `action` completes "could not ...".
void check(CUresult result, const std::string& action);

struct Buffer {
  CUdeviceptr address;
  size_t bytes;
  std::string name;  // Empty for an allocation.
};

// An edited kernel, loaded so that it shares the variables of the program's own.
struct Replacement {
  Replacement(const sass::Cubin& cubin, const std::string& name, CUfunction original);

  // Gives it what the program may have changed since the last launch.
  void follow(CUfunction original, CUstream stream) const;

  CUfunction function = nullptr;
  std::vector<Buffer> variables;
  std::vector<std::pair<Buffer, CUdeviceptr>> constants;  // The program's, and its own copy.
};

// Adds a line to the journal.
void note(const ComparisonRequest& request, const std::string& line);

struct Launch {
  std::string title;
  CUstream stream;
  std::function<CUresult(CUfunction)> start;
  std::vector<CUdeviceptr> arguments;  // Each parameter's value if it has 8 bytes, or else 0.
};

// Runs both kernels from the same contents of `buffers`, and leaves the edited one's results there.
// Notes the outcome.
CUresult compare(const ComparisonRequest& request, const Launch& launch, CUfunction original,
                 CUfunction edited, const std::vector<Buffer>& buffers);

}  // namespace warpwright::stand_in
