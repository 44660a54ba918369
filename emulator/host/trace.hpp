// Reports every write to some registers of some threads.
#pragma once

#include <string>
#include <vector>

#include "asm/cubin/cubin.hpp"
#include "emulator/core/launch.hpp"

namespace warpwright::emulator {

struct TraceRequest {
  std::vector<std::string> names;  // "tid", "sum" for all its elements, "sum[5]", or "R7".
  Extent block{};
  std::vector<int> threads;  // Counted along x, then y, then z.
};

// The observer passes `print` a line for each write. Throws Error for an unknown name.
Observer make_tracer(const sass::CubinKernel& kernel, const TraceRequest& request,
                     std::function<void(const std::string&)> print);

}  // namespace warpwright::emulator
