// What a program in hopper.cu does wrong, so that a test can see the emulator report it.
#pragma once

#include <cstdint>

enum class Mistake : uint8_t {
  none,
  no_wait,
  no_proxy_fence,
  no_first_barrier,
  early_exit,
  early_release,
  wrong_byte_count,
};
