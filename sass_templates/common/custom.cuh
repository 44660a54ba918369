// The last things done to a result in f32: the spec's own epilogue, and stochastic rounding. They
// are those of custom.ptx.j2, draw for draw. epilogue.py gives the arguments and the macros.
#pragma once

#include "common/packet.cuh"

#ifdef IS_CUSTOM

namespace kit {
namespace detail {

// Philox4x32-10 (Salmon et al., 2011).
__device__ inline Packet<uint32_t, 4> philox(uint64_t key, uint64_t low, uint64_t high) {
  Packet<uint32_t, 4> words = bit_cast<Packet<uint32_t, 4>>(Packet<uint64_t, 2>{low, high});
  auto keys = bit_cast<Packet<uint32_t, 2>>(key);
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{words[0]} * 0xD2511F53,
                   second = uint64_t{words[2]} * 0xCD9E8D57;
    words = {uint32_t(second >> 32) ^ words[1] ^ keys[0], uint32_t(second),
             uint32_t(first >> 32) ^ words[3] ^ keys[1], uint32_t(first)};
    keys = {keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85};
  }
  return words;
}

}  // namespace detail

struct Custom {
  // `values` are neighbours within one quad of a row.
  template <class Place, int Width>
  __device__ void apply(Packet<float, Width>& values, const Place& place, int down,
                        int right) const {
#ifdef EPILOGUE_CODE
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      // The macro reads each operand at the index that has the name of its shape.
      [[maybe_unused]] const int64_t matrix = place.in_d(down, right) + i, scalar = 0;
      [[maybe_unused]] const int64_t per_row = place.row(down),
                                     per_column = place.column(right) + i;
      asm(EPILOGUE_CODE : "+f"(values[i]) : EPILOGUE_OPERANDS);
    }
#endif
#ifdef ROUNDS_STOCHASTICALLY
    // The counter is the number of a quad in a dense D, and the offset: so no tile changes a draw.
    const uint64_t offset = random_offset + (random_offset_pointer ? *random_offset_pointer : 0);
    const auto draws = detail::philox(random_seed, place.quad(down, right), offset);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (Width == 4 || i == right % 4) values[i % Width] = rounded(values[i % Width], draws[i]);
    }
#endif
  }

  // Adds random bits below the last place that is kept, and cuts them off, so that the store has
  // nothing left to round. An f16 subnormal is first lifted into the least normal binade, whose
  // spacing it shares.
  __device__ float rounded(float value, uint32_t draw) const {
    const float least = __uint_as_float(least_normal), lift = fabsf(value) < least ? least : 0;
    const uint32_t bits = __float_as_uint(__fadd_rn(fabsf(value), lift)) + (draw & dropped_bits);
    const float magnitude = __fsub_rn(__uint_as_float(bits & ~dropped_bits), lift);
    return isnan(value) ? value : copysignf(magnitude, value);
  }

  const void *operand0, *operand1, *operand2, *operand3, *operand4, *operand5, *operand6, *operand7;
  uint64_t random_seed, random_offset;
  const uint64_t* random_offset_pointer;
  uint32_t dropped_bits, least_normal;
};

}  // namespace kit

#endif
