// The one function that libwarpwright_fusion.so exports. The runtime and the generator's Python
// both call it, so it takes and gives only strings.
//
//   signature TEXT OPERANDS                  the expression's Signature
//   forms     TEXT OPERANDS                  the Forms to prebuild, one a line, fastest first
//   ptx       TEXT OPERANDS FORM NAME        one kernel's source
//   image     TEXT OPERANDS FORM CAPABILITY  one kernel, called `compiled_kernel_name`, ready to
//                                            load. It comes from the disk cache if it can
//   inline    TEXT OPERANDS PRECISION        a block of PTX that computes one element
#pragma once

#include <warpwright/warpwright.h>

#include <cstddef>

namespace warpwright::fusion {

// Receives the result, or the message if the status is not success.
using CompilerReply = void (*)(const char* data, std::size_t bytes, void* context);
using CompilerEntry = ww_status (*)(const char* const* words, std::size_t count,
                                    CompilerReply reply, void* context);

inline constexpr const char* compiler_entry_name = "warpwright_fusion_compile";
inline constexpr const char* compiled_kernel_name = "ww_expression";
// In place of a capability: for a device that cannot compile PTX itself.
inline constexpr const char* emulator_target = "emulator";

}  // namespace warpwright::fusion
