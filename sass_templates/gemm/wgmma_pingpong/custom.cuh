// What kit::Custom does, for a piece that lies in registers as wgmma left it.
#pragma once

#include "common/epilogue.cuh"
#include "gemm/wgmma_pingpong/slots.cuh"

#ifdef IS_CUSTOM

struct PieceCustom : kit::Custom {
  using Values = kit::Fragment<piece_columns>;

  // Call it once, after the wait for the previous kernel.
  __device__ void read_offset() {
    if (random_offset_pointer != nullptr) random_offset += *random_offset_pointer;
  }

#ifdef EPILOGUE_CODE
  // `at` is the piece's column, row and matrix. Beyond D's edges, a lane takes an x of 1 and the
  // last operands that exist, since a branch would keep the loads from being in flight together.
  __device__ void evaluate(Values& values, const kit::OutputLayout& layout, int3 at) const {
    using kit::bf16, kit::f16, kit::f32, kit::widen;  // For the macro.
    const int last_row = layout.m - 1, last_group = layout.n - 8;
    values.for_each([&](float& value, int half, int offset) {
      const int row = at.y + kit::row_of(half), group = at.x + offset / 8 * 8;
      value = row <= last_row && group <= last_group ? value : 1;
      // The macro reads each operand at the index that has the name of its shape.
      const int64_t per_row = min(row, last_row);
      const int64_t per_column = min(group, last_group) + Values::first_column() + offset % 8;
      [[maybe_unused]] const int64_t scalar = 0;
      [[maybe_unused]] const int64_t matrix =
          at.z * layout.stride_d + per_row * layout.ldd + per_column;
      asm(EPILOGUE_CODE : "+f"(value) : EPILOGUE_OPERANDS);
    });
  }
#endif

  // A lane has only half of each quad. So the lanes draw for whole quads, and pass the draws
  // through `scratch`, which holds those of 32 columns. D has under 2^32 quads, and the compiler
  // drops two of Philox's products because the counter's second word is 0.
  __device__ void round(Values& values, const kit::OutputLayout& layout, int3 at,
                        void* scratch) const {
    constexpr int groups = 4;  // Of 8 columns.
    const uint32_t lane = kit::lane_index(), quads_in_row = layout.n / 4;
    const uint32_t row = at.z * static_cast<uint32_t>(layout.m) + at.y + lane / 2;
    const uint32_t first_quad = row * quads_in_row + at.x / 4 + lane % 2;
    const bool is_whole = at.y + piece_rows <= static_cast<int>(layout.m) &&
                          at.x + piece_columns <= static_cast<int>(layout.n);
#pragma unroll
    for (int first = 0; first < piece_columns / 8; first += groups) {
      const bool is_usual = are_all_normal<4 * groups>(&values[4 * first], is_whole);
#pragma unroll
      for (int group = 0; group < groups; ++group) {
        const uint32_t quad = first_quad + 2 * (first + group);
        const auto words = kit::detail::philox(random_seed, quad, random_offset);
        // The last round leaves each pair in its registers in this order.
        static_cast<uint4*>(scratch)[32 * group + lane] = {words[1], words[0], words[3], words[2]};
      }
      __syncwarp();
      uint32_t draws[4 * groups];
      for (int pair = 0; pair < 2 * groups; ++pair) {
        const uint2 words = static_cast<const uint2*>(scratch)[32 * pair + lane];
        draws[2 * pair] = words.y;
        draws[2 * pair + 1] = words.x;
      }
      __syncwarp();
      round_all(&values[4 * first], draws, is_usual);
    }
  }

 private:
  // Whether the warp has no NaN, and nothing below f16's normal range if D is f16. Sums
  // beyond D's edges may come from memory that was never written, so they must decide nothing.
  template <int Count>
  __device__ bool are_all_normal(const float* values, bool is_whole) const {
    float least = values[0];
#pragma unroll
    for (int i = 1; i < Count; ++i)
      asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(fabsf(least)), "f"(fabsf(values[i])));
    return __all_sync(~0U, (is_whole ? least : -1) >= __uint_as_float(least_normal));
  }

  // For such values, rounded() comes to three of its ten instructions.
  template <int Count>
  __device__ void round_all(float* values, const uint32_t (&draws)[Count], bool is_usual) const {
    if (is_usual) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const uint32_t bits = __float_as_uint(values[i]) + (draws[i] & dropped_bits);
        values[i] = __uint_as_float(bits & ~dropped_bits);
      }
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = rounded(values[i], draws[i]);
    }
  }
};

#endif
