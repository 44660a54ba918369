// The kinds of arithmetic that mma.sync does. Each multiplies 16 rows of A by 8 rows of B, over a
// slice of 32 bytes of k.
//
// A Kind names its `Element` in memory and the `Value` of its sums. prepare() makes a factor of the
// Words that a stage gave, multiply() adds a product to a `Sum`, and total() gives its four values.
#pragma once

#include <cfloat>

#include "common/mma.cuh"

namespace mma {

constexpr int slice_bytes = 32;

// A lane's share of 16 rows by one slice: a word of each quarter of 8 rows by 16 bytes. In A the
// half of the rows changes first. B is two factors of 8 rows, so there the half of k does.
using Words = kit::Packet<uint32_t, 4>;

#define MMA_ADD(shape_and_types, constraint, sum, a, b)                                         \
  asm volatile("mma.sync.aligned." shape_and_types                                              \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"               \
               : constraint(sum[0]), constraint(sum[1]), constraint(sum[2]), constraint(sum[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// The kinds whose elements go to the tensor cores as they are.
template <class ElementType, class ValueType = float>
struct Direct {
  using Element = ElementType;
  using Value = ValueType;
  using Sum = kit::Packet<Value, 4>;

  __device__ static Words prepare_a(const Words& words) { return words; }
  __device__ static kit::Packet<uint32_t, 2> prepare_b(uint32_t low, uint32_t high) {
    return {low, high};
  }
  __device__ static Sum total(const Sum& sum) { return sum; }
};

struct F16 : Direct<kit::f16> {
  __device__ static void multiply(Sum& sum, const Words& a, const kit::Packet<uint32_t, 2>& b) {
    MMA_ADD("m16n8k16.row.col.f32.f16.f16.f32", "+f", sum, a, b);
  }
};

struct Bf16 : Direct<kit::bf16> {
  __device__ static void multiply(Sum& sum, const Words& a, const kit::Packet<uint32_t, 2>& b) {
    MMA_ADD("m16n8k16.row.col.f32.bf16.bf16.f32", "+f", sum, a, b);
  }
};

// The tensor cores ignore the last 13 bits of each f32.
struct Tf32 : Direct<float> {
  __device__ static void multiply(Sum& sum, const Words& a, const kit::Packet<uint32_t, 2>& b) {
    MMA_ADD("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", sum, a, b);
  }
};

struct Int8 : Direct<uint8_t, int> {
  __device__ static void multiply(Sum& sum, const Words& a, const kit::Packet<uint32_t, 2>& b) {
    MMA_ADD("m16n8k32.row.col.s32.s8.s8.s32", "+r", sum, a, b);
  }
};

// From sm_89. The parameters are the bits of A's and B's exponents: 4 for e4m3, and 5 for e5m2.
template <int ExponentA, int ExponentB>
struct Fp8 : Direct<uint8_t> {
  // Tensor cores keep too few bits of a long fp8 sum, so each part is added outside them.
  __device__ static void multiply(Sum& sum, const Words& a, const kit::Packet<uint32_t, 2>& b) {
    Sum part{};
    if constexpr (ExponentA == 4 && ExponentB == 4) {
      MMA_ADD("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f", part, a, b);
    } else if constexpr (ExponentA == 4) {
      MMA_ADD("m16n8k32.row.col.f32.e4m3.e5m2.f32", "+f", part, a, b);
    } else if constexpr (ExponentB == 4) {
      MMA_ADD("m16n8k32.row.col.f32.e5m2.e4m3.f32", "+f", part, a, b);
    } else {
      MMA_ADD("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f", part, a, b);
    }
    for (int i = 0; i < 4; ++i) sum[i] += part[i];
  }
};

// f32_split. Each f32 is split in registers into three bf16 that hold all of its bits, and six of
// their nine products are computed.
struct Split {
  using Element = float;
  using Value = float;

  // Tensor cores round towards zero, which a long sum of the leading products would show. So they
  // accumulate only the five others, which are 2^-7 of the whole.
  struct Sum {
    kit::Packet<float, 4> leading, rest;
  };

  // Two elements of one row.
  struct Planes {
    uint32_t high, middle, low;
  };

  __device__ static Planes prepare_b(uint32_t first, uint32_t second) {
    float x = __uint_as_float(first), y = __uint_as_float(second);
    const auto take_off = [&](uint32_t pair) {
      x -= __uint_as_float(pair << 16);
      y -= __uint_as_float(pair & 0xFFFF0000);
      return pair;
    };
    uint32_t high;  // Rounding to nearest would make the largest values infinite.
    asm("cvt.rz.bf16x2.f32 %0, %1, %2;" : "=r"(high) : "f"(y), "f"(x));
    take_off(high);
    const uint32_t middle = take_off(kit::detail::narrow_pair<kit::bf16>(x, y));
    return {high, middle, kit::detail::narrow_pair<kit::bf16>(x, y)};
  }

  __device__ static kit::Packet<Planes, 2> prepare_a(const Words& words) {
    return {prepare_b(words[0], words[2]), prepare_b(words[1], words[3])};
  }

  // A slice has 8 elements and the instruction takes 16, so one does two products.
  __device__ static void multiply(Sum& sum, const kit::Packet<Planes, 2>& a, const Planes& b) {
    kit::Packet<float, 4> leading{};
    multiply_half(leading, a[0].high, a[1].high, b.high);
    multiply_half(sum.rest, a[0].middle, a[1].middle, b.middle);
    Bf16::multiply(sum.rest, {a[0].low, a[1].low, a[0].high, a[1].high}, {b.high, b.low});
    Bf16::multiply(sum.rest, {a[0].middle, a[1].middle, a[0].high, a[1].high}, {b.high, b.middle});
    for (int i = 0; i < 4; ++i) sum.leading[i] += leading[i];
  }

  // The lower planes of Inf are NaN, and the leading product alone is then right. fmaxf drops NaN.
  __device__ static kit::Packet<float, 4> total(const Sum& sum) {
    kit::Packet<float, 4> values;
    for (int i = 0; i < 4; ++i) {
      values[i] = sum.leading[i] + fminf(fmaxf(sum.rest[i], -FLT_MAX), FLT_MAX);
    }
    return values;
  }

 private:
  __device__ static void multiply_half(kit::Packet<float, 4>& sum, uint32_t upper_rows,
                                       uint32_t lower_rows, uint32_t b) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(upper_rows), "r"(lower_rows), "r"(b));
  }
};

#undef MMA_ADD

}  // namespace mma
