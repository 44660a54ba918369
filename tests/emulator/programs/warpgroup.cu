// Probes of Hopper's own instructions, with the inputs and outputs of silicon/frame.sass.
#include <cstdint>

namespace {

__device__ uint64_t describe(const void* start, uint64_t leading, uint64_t stride,
                             uint64_t swizzle) {
  return (__cvta_generic_to_shared(start) >> 4 & 0x3fff) | leading >> 4 << 16 | stride >> 4 << 32 |
         swizzle << 62;
}

__device__ void publish() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

__device__ int row() { return 4 * (blockIdx.x * blockDim.x + threadIdx.x); }

}  // namespace

#define WGMMA(text)                                              \
  "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." text \
  "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"

// One product of 64 rows and 8 columns. %0 to %3 are the sums, %4 and %5 describe A and B, and %6
// to %9 hold A's fragments.
#define PRODUCT(name, text)                                                                   \
  extern "C" __global__ void name(const uint4* in, uint4* out) {                              \
    __shared__ __align__(128) uint4 a[128], b[128];                                           \
    const uint4 mine = a[threadIdx.x] = in[row()];                                            \
    b[threadIdx.x] = in[row() + 1];                                                           \
    uint4 d = in[row() + 2];                                                                  \
    publish();                                                                                \
    asm volatile(WGMMA(text)                                                                  \
                 : "+r"(d.x), "+r"(d.y), "+r"(d.z), "+r"(d.w)                                 \
                 : "l"(describe(a, 128, 256, 0)), "l"(describe(b, 128, 256, 0)), "r"(mine.x), \
                   "r"(mine.y), "r"(mine.z), "r"(mine.w)                                      \
                 : "memory");                                                                 \
    out[row() + 1] = d;                                                                       \
  }

PRODUCT(f16, "m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0")
PRODUCT(f16_from_registers, "m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, {%6,%7,%8,%9}, %5, 1, -1, 1, 0")
PRODUCT(f16_negated, "m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 0, 1, -1, 0, 0")
PRODUCT(f16_to_f16, "m64n8k16.f16.f16.f16 {%0,%1}, %4, %5, 1, 1, 1, 0, 0")
PRODUCT(bf16, "m64n8k16.f32.bf16.bf16 {%0,%1,%2,%3}, %4, %5, 1, -1, 1, 0, 0")
PRODUCT(tf32, "m64n8k8.f32.tf32.tf32 {%0,%1,%2,%3}, %4, %5, 1, 1, 1")
PRODUCT(e4m3, "m64n8k32.f32.e4m3.e4m3 {%0,%1,%2,%3}, %4, %5, 1, 1, 1")
PRODUCT(e5m2, "m64n8k32.f32.e5m2.e5m2 {%0,%1,%2,%3}, %4, %5, 1, 1, 1")
PRODUCT(e4m3_e5m2, "m64n8k32.f32.e4m3.e5m2 {%0,%1,%2,%3}, {%6,%7,%8,%9}, %5, 1, 1, 1")
PRODUCT(s8_u8, "m64n8k32.s32.s8.u8 {%0,%1,%2,%3}, %4, %5, 1")
PRODUCT(u8_s8_saturated, "m64n8k32.satfinite.s32.u8.s8 {%0,%1,%2,%3}, %4, %5, 1")

// Multiplies numbers between 1 and 2 that lie all over 32 KiB, so each address shows in the sums.
#define LAYOUT(name, swizzle, transposed)                                                      \
  extern "C" __global__ void name(const uint4* in, uint4* out) {                               \
    __shared__ __align__(1024) uint32_t tile[8192];                                            \
    for (uint32_t i = threadIdx.x; i < 8192; i += 128) {                                       \
      tile[i] = (i * i * 2654435761U + in[row()].x) >> 5 & 0x03ff03ff | 0x3c003c00;            \
    }                                                                                          \
    publish();                                                                                 \
    uint32_t d[8] = {};                                                                        \
    const int slice = transposed || swizzle == 0 || swizzle == 3 ? 0 : blockIdx.x % 2 * 8;     \
    asm volatile(                                                                              \
        WGMMA("m64n16k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, 0, 1, 1, " #transposed \
              ", " #transposed)                                                                \
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]),  \
          "+r"(d[7])                                                                           \
        : "l"(describe(tile + slice, 3072, 1024, swizzle)),                                    \
          "l"(describe(tile + 4096 + slice, 1024, 2048, swizzle))                              \
        : "memory");                                                                           \
    out[row() + 1] = {d[0], d[1], d[2], d[3]};                                                 \
    out[row() + 2] = {d[4], d[5], d[6], d[7]};                                                 \
  }

LAYOUT(layout_none_k_major, 0, 0)
LAYOUT(layout_32_k_major, 3, 0)
LAYOUT(layout_64_k_major, 2, 0)
LAYOUT(layout_128_k_major, 1, 0)
LAYOUT(layout_none_mn_major, 0, 1)
LAYOUT(layout_32_mn_major, 3, 1)
LAYOUT(layout_64_mn_major, 2, 1)
LAYOUT(layout_128_mn_major, 1, 1)

// These DMMA shapes have more operands than a row has numbers, so a thread borrows its neighbours'.
// %0 to %3 are the sums, %4 to %11 are A, and %12 to %15 are B.
#define DOUBLE_PRODUCT(name, shape, factors)                                             \
  extern "C" __global__ void name(const double2* in, double2* out) {                     \
    const auto pair = [&](int neighbour, int operand) {                                  \
      return in[(row() ^ 4 * neighbour) + operand];                                      \
    };                                                                                   \
    const double2 a[] = {pair(0, 0), pair(1, 0), pair(32, 0), pair(64, 0)};              \
    const double2 b[] = {pair(0, 1), pair(32, 1)};                                       \
    double2 d[] = {pair(0, 2), pair(32, 2)};                                             \
    asm("mma.sync.aligned." shape ".row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, " factors     \
        ", {%0,%1,%2,%3};"                                                               \
        : "+d"(d[0].x), "+d"(d[0].y), "+d"(d[1].x), "+d"(d[1].y)                         \
        : "d"(a[0].x), "d"(a[0].y), "d"(a[1].x), "d"(a[1].y), "d"(a[2].x), "d"(a[2].y),  \
          "d"(a[3].x), "d"(a[3].y), "d"(b[0].x), "d"(b[0].y), "d"(b[1].x), "d"(b[1].y)); \
    out[row() + 1] = d[0];                                                               \
    out[row() + 2] = d[1];                                                               \
  }

DOUBLE_PRODUCT(f64_k4, "m16n8k4", "{%4,%5}, {%12}")
DOUBLE_PRODUCT(f64_k8, "m16n8k8", "{%4,%5,%6,%7}, {%12,%13}")
DOUBLE_PRODUCT(f64_k16, "m16n8k16", "{%4,%5,%6,%7,%8,%9,%10,%11}, {%12,%13,%14,%15}")

// ptxas copies the 128 bytes with an ATOMG that has no descriptor.
extern "C" __global__ void copy_tensor_map(const uint4* in, uint4* out) {
  __shared__ __align__(128) uint32_t maps[128];
  maps[threadIdx.x] = in[row()].x;
  __syncwarp();
  const int lane = threadIdx.x % 32;
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
      "[%0], [%1], 128;" ::"l"(out + row() - 4 * lane),
      "r"(static_cast<uint32_t>(__cvta_generic_to_shared(&maps[threadIdx.x - lane])))
      : "memory");
}
