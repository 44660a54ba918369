// Probes for silicon/forms.txt whose results CUDA defines exactly. An H100's recording therefore
// also judges the quite different instructions that nvcc chooses for other chips.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>

namespace {

constexpr unsigned all_lanes = 0xffffffff;

// A thread's row of silicon/frame.sass: it reads operands of 16 bytes, and appends results.
class Row {
 public:
  __device__ Row(const uint4* in, uint4* out)
      : block_(in + 4 * blockIdx.x * blockDim.x),
        next_(reinterpret_cast<uint32_t*>(out + 4 * (blockIdx.x * blockDim.x + threadIdx.x))) {}

  template <typename Value>
  __device__ Value operand(int index, unsigned thread = threadIdx.x) const {
    return *reinterpret_cast<const Value*>(block_ + 4 * thread + index);
  }
  __device__ uint32_t* cell() const { return next_; }

  template <typename... Values>
  __device__ void put(Values... values) {
    ((memcpy(next_, &values, sizeof values), next_ += (sizeof values + 3) / 4), ...);
  }

 private:
  const uint4* block_;
  uint32_t* next_;
};

// Which NaN comes out is not defined.
template <typename Real>
__device__ Real number(Real value) {
  return value == value ? value : Real(77);
}

}  // namespace

#define PROBE(name, Type)                                                               \
  __device__ void name##_body(Row& row, Type a, Type b, Type c);                        \
  extern "C" __global__ void name(const uint4* __restrict__ in, uint4* out) {           \
    Row row(in, out);                                                                   \
    name##_body(row, row.operand<Type>(0), row.operand<Type>(1), row.operand<Type>(2)); \
  }                                                                                     \
  __device__ __forceinline__ void name##_body(Row& row, Type a, Type b, Type c)

#define TERNARY(instruction, a, b, c)                                       \
  [&] {                                                                     \
    uint32_t d;                                                             \
    asm(instruction " %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c)); \
    return d;                                                               \
  }()

PROBE(packed_integers, uint32_t) {
  bool upper, lower;
  const uint32_t least = __vibmin_u16x2(a, b, &upper, &lower);
  row.put(least, 2 * upper + lower, __vadd2(a, b), __vsub2(a, b), __vneg2(a), __vaddss4(a, b),
          __vavgu4(a, b), __vcmpgts2(a, b), __vmaxs4(a, b), __vsubus2(a, b), __vabs2(a),
          __vsadu2(a, b), __vsubss4(a, b), __vaddus2(a, b), __vimax3_s32(a, b, c),
          __viaddmax_s16x2_relu(a, b, c));
}

PROBE(bits, uint32_t) {
  int saturated;
  asm("add.sat.s32 %0, %1, %2;" : "=r"(saturated) : "r"(a), "r"(b));
  row.put(TERNARY("prmt.b32.f4e", a, b, c), TERNARY("prmt.b32.b4e", a, b, c),
          TERNARY("prmt.b32.rc8", a, b, c), TERNARY("prmt.b32.ecl", a, b, c),
          TERNARY("prmt.b32.ecr", a, b, c), TERNARY("prmt.b32.rc16", a, b, c),
          TERNARY("cvt.pack.sat.s8.s32.b32", a, b, c), TERNARY("cvt.pack.sat.u8.s32.b32", a, b, c),
          TERNARY("bfe.s32", a, b % 32, c % 32), saturated, __mul24(a, b), __mulhi(a, b),
          __hadd(static_cast<int>(a), static_cast<int>(b)), __ffs(a), min(a, b));
}

PROBE(long_integers, int64_t) {
  const uint64_t x = a, y = b;
  row.put(x * y - c, min(a, b), max(x, y), __mul64hi(a, b), a >> (c & 63), a < b ? c : -5,
          x / (y | 1), __clzll(a), (a <= c) + 2 * (x > 9) + 4 * (a == b));
}

PROBE(longest_integers, uint64_t) {
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  const __uint128_t other = static_cast<__uint128_t>(c) << 64 | a;
  row.put(product + other, product - other, product >> (c & 127), product > other ? 1 : 0);
}

// What all threads of a block compute alike goes to the uniform datapath.
PROBE(uniform_numbers, int) {
  const int block = blockIdx.x, signed_block = (block - 9) * 0x1234567;
  const int64_t x = int64_t{signed_block} * 0x76543, y = int64_t{block} << 37;
  const float real = static_cast<float>(signed_block), small = static_cast<float>(block + 1);
  row.put(min(x, y), x < y ? x + 3 : y - x, min(signed_block, 77), abs(signed_block),
          signed_block / (block + 1), __fmaf_rn(real, small, 0.5F), __fmul_rn(real, small),
          real > small ? real : 2.5F, static_cast<int>(__fadd_rn(small, -3.5F)));
}

PROBE(votes, uint32_t) {
  int alike;
  const unsigned peers = __match_any_sync(all_lanes, a % 3);
  const unsigned mask = __match_all_sync(all_lanes, uint64_t{a >> 31} << 32, &alike);
  row.put(peers, __reduce_max_sync(peers, b), __reduce_add_sync(peers, c),
          __ballot_sync(peers, b % 2) & peers, __uni_sync(peers, b > 4),
          __shfl_sync(peers, c, __ffs(peers) - 1), mask, alike, __syncthreads_or(a == 1),
          __match_any_sync(all_lanes, uint64_t{b % 4} << 32));
}

// ptxas packs a barrier's number and its count into one register.
PROBE(named_barriers, uint32_t) {
  unsigned count;
  asm volatile(
      "{ .reg .pred odd; setp.ne.u32 odd, %1, 0; barrier.red.popc.aligned.u32 %0, %2, %3, odd; }"
      : "=r"(count)
      : "r"(a % 2), "r"(1 + threadIdx.x / 64), "r"(blockDim.x / 2));
  row.put(count);
}

// The pointer is shared or global by lane, so that each operation is generic.
PROBE(atomics, unsigned long long) {
  __shared__ unsigned long long slots[128];
  auto* volatile place = threadIdx.x % 2 == 0
                             ? &slots[threadIdx.x]
                             : reinterpret_cast<unsigned long long*>(row.cell() + 14);
  unsigned long long* pair = place;
  auto* word = reinterpret_cast<unsigned*>(pair);
  *pair = c;
  row.put(atomicAdd(pair, a));
  row.put(atomicMin(pair, b));
  row.put(atomicCAS(pair, b, a));
  row.put(atomicXor(pair, c));
  row.put(atomicInc(word, static_cast<unsigned>(a)));
  row.put(atomicMax(reinterpret_cast<int*>(word), static_cast<int>(b)));
  row.put(atomicCAS(reinterpret_cast<unsigned short*>(word) + 1, a >> 16, b));
  row.put(atomicAnd(word + 1, static_cast<unsigned>(a)));
  row.put(atomicExch(pair, 0));
}

PROBE(integer_products, uint4) {
  uint2 bytes{c.x, c.y}, ands = bytes, nibbles = bytes;
  uint4 wide = c;
  asm("mma.sync.aligned.m8n8k16.row.col.satfinite.s32.s8.u8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+r"(bytes.x), "+r"(bytes.y)
      : "r"(a.x), "r"(b.x));
  asm("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.and.popc {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+r"(ands.x), "+r"(ands.y)
      : "r"(a.x), "r"(b.x));
  asm("mma.sync.aligned.m8n8k32.row.col.s32.s4.u4.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+r"(nibbles.x), "+r"(nibbles.y)
      : "r"(a.x), "r"(b.x));
  asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.xor.popc {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
      "{%8,%9}, {%0,%1,%2,%3};"
      : "+r"(wide.x), "+r"(wide.y), "+r"(wide.z), "+r"(wide.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  row.put(bytes, ands, nibbles, wide);
}

PROBE(singles, float) {
  row.put(number(__fdiv_rn(a, b)), number(__fdiv_rz(a, b)), number(__fsqrt_ru(a)),
          number(__frcp_rd(a)), number(fmaxf(fmaxf(a, b), c)), number(fmodf(a, b)),
          number(roundf(a)), __saturatef(a), number(__fmaf_rd(a, b, c)),
          (a > b) != (b > c) ? 1.0F : 0.0F, __float2ll_rd(number(a)), __float2uint_ru(number(a)),
          __floats2half2_rn(number(a), number(b)), __floats2bfloat162_rn(number(a), number(b)),
          __ll2float_rz(int64_t{__float_as_int(a)} << 20));
}

PROBE(doubles, double) {
  row.put(number(__ddiv_rn(a, b)), number(__dsqrt_rn(a)), number(fmod(a, b)), number(fmin(a, c)),
          number(__drcp_ru(a)), __double2ll_rn(number(a)), __double2float_rd(number(a)),
          __half2float(__double2half(number(a))));
}

PROBE(double_product, double2) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+d"(c.x), "+d"(c.y)
      : "d"(a.x), "d"(b.x));
  row.put(number(c.x), number(c.y));
}

template <typename Pair>
__device__ void put_pairs(Row& row, Pair a, Pair b, Pair c) {
  const auto both = [](Pair pair) { return Pair(number(pair.x), number(pair.y)); };
  row.put(both(__hfma2(a, b, c)), both(__hfma2_relu(a, b, c)), both(__hcmadd(a, b, c)),
          both(__hadd2_rn(a, __hneg2(b))), both(__hmul2_rn(__habs2(a), b)), both(__hmin2_nan(a, b)),
          both(__hmax2(a, b)), both(h2floor(a)), __hisnan2(a), __hbgt2(a, b) ? 1 : 0,
          static_cast<int>(number(a.x)), number(static_cast<float>(a.y)));
}

PROBE(halves, __half2) { put_pairs(row, a, b, c); }
PROBE(brain_floats, __nv_bfloat162) { put_pairs(row, a, b, c); }
