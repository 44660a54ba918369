// Refuses an integer scalar that would wrap in the type that it adapts to.
#pragma once

#include "lib/fusion/signature.hpp"

namespace warpwright::fusion {

bool fits(std::int64_t value, const TypeInfo& type);

// Throws StatusError, naming the scalars.
void check_scalars(const Signature& signature, std::span<const ww_operand> operands);

}  // namespace warpwright::fusion
