// Packs a call's arguments, and launches its kernel once for each stage.
#pragma once

#include "lib/fusion/geometry.hpp"
#include "lib/launch/session.hpp"

namespace warpwright::fusion {

struct Kernel {
  LoopForm form;
  const char* image;  // These two last as long as the handle.
  const char* name;
};

struct Call {
  std::span<const ww_operand> operands;
  ww_evaluate_options options;
  CUstream stream;
};

void launch(runtime::Session& session, CUdevice device, const Work& work, const Kernel& kernel,
            const Call& call);

}  // namespace warpwright::fusion
