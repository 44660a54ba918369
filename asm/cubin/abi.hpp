// Where the driver puts things for an sm_90 kernel.
#pragma once

#include <cstdint>
#include <string_view>

namespace warpwright::sass::abi {

inline constexpr uint32_t parameter_base = 0x210;  // In constant bank 0.
inline constexpr uint32_t most_parameter_bytes = 4096;
inline constexpr uint32_t reserved_shared_bytes = 1024;  // From address 0.
inline constexpr uint32_t most_static_shared_bytes = 48 * 1024;
inline constexpr int registers_in_a_block = 65536;
inline constexpr int hidden_registers = 2;  // A kernel that declares N may name R0 to R(N-3).

// The parts of bank 0 that a source can use by name, like parameters.
struct Builtin {
  std::string_view name;
  uint32_t offset;
  uint32_t size;
};

inline constexpr Builtin builtins[] = {{"block_dim", 0x0, 12},
                                       {"grid_dim", 0xc, 12},
                                       {"stack_pointer", 0x28, 4},
                                       {"dynamic_shared_bytes", 0x2c, 4},
                                       {"global_descriptor", 0x208, 8}};

}  // namespace warpwright::sass::abi
