// What the memory of a call's tensors must satisfy.
#pragma once

#include "lib/fusion/binding.hpp"

namespace warpwright::fusion {

// Throws StatusError for a null or misaligned pointer, and wherever one thread could write what
// another reads or writes.
void check_memory(const Signature& signature, const Binding& binding);

}  // namespace warpwright::fusion
