// How a kernel's threads and blocks share the work of a call.
#pragma once

#include <optional>

#include "lib/device.hpp"
#include "lib/fusion/layout.hpp"

namespace warpwright::fusion {

// One call, ready for a kernel to be chosen.
struct Work {
  const Signature& signature;
  const Binding& binding;
  const runtime::DeviceInfo& device;
  std::size_t workspace_limit;
  Layout layout;
};

struct Geometry {
  std::int64_t team = 1;    // The threads that share an outer index,
  std::int64_t teams = 1;   // and how many such a block has.
  std::int64_t groups = 1;  // Blocks along the outer group.
  std::int64_t splits = 1;  // Blocks along the inner group.
  std::int64_t chunk = 0;
  std::int64_t staged_packets = 0;
  std::int64_t shared_bytes = 0;
  std::int64_t partials = 0;
  std::size_t workspace_bytes = 0;
};

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

int tile_edge(const Work& work);

// Empty if the form's staged views do not fit in shared memory.
std::optional<Geometry> measure(const Work& work, const LoopForm& form);

// For a last launch that only merges the partial results of `sweeps`, and writes them.
Geometry merging(const Work& work, const LoopForm& form, const Geometry& sweeps);

}  // namespace warpwright::fusion
