// wgmma for each width from 16 to 256, in f16, bf16 and e4m3. wgmma.cuh is what kernels use.
//
// Inline assembly must name each register, so the lists are built up eight registers at a time.
#pragma once

#include "common/fragment.cuh"

struct __nv_fp8_e4m3;

namespace kit::detail {

template <class T>
struct Ptx {
  static constexpr char types[] = "k16.f32.f16.f16";
};
template <>
struct Ptx<bf16> {
  static constexpr char types[] = "k16.f32.bf16.bf16";
};
template <>
struct Ptx<__nv_fp8_e4m3> {
  static constexpr char types[] = "k32.f32.e4m3.e4m3";
};

// The last two operands, which only 16-bit types have.
template <int Bytes, bool A, bool B>
struct Transposes {
  static constexpr char text[] = {',', '0' + A, ',', '0' + B, 0};
};
template <>
struct Transposes<1, false, false> {
  static constexpr char text[] = " ";
};

// clang-format off
#define KIT_EIGHT(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                        "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define KIT_VALUES_16(d) KIT_EIGHT(d, 0)
#define KIT_VALUES_32(d) KIT_VALUES_16(d), KIT_EIGHT(d, 8)
#define KIT_VALUES_48(d) KIT_VALUES_32(d), KIT_EIGHT(d, 16)
#define KIT_VALUES_64(d) KIT_VALUES_48(d), KIT_EIGHT(d, 24)
#define KIT_VALUES_80(d) KIT_VALUES_64(d), KIT_EIGHT(d, 32)
#define KIT_VALUES_96(d) KIT_VALUES_80(d), KIT_EIGHT(d, 40)
#define KIT_VALUES_112(d) KIT_VALUES_96(d), KIT_EIGHT(d, 48)
#define KIT_VALUES_128(d) KIT_VALUES_112(d), KIT_EIGHT(d, 56)
#define KIT_VALUES_144(d) KIT_VALUES_128(d), KIT_EIGHT(d, 64)
#define KIT_VALUES_160(d) KIT_VALUES_144(d), KIT_EIGHT(d, 72)
#define KIT_VALUES_176(d) KIT_VALUES_160(d), KIT_EIGHT(d, 80)
#define KIT_VALUES_192(d) KIT_VALUES_176(d), KIT_EIGHT(d, 88)
#define KIT_VALUES_208(d) KIT_VALUES_192(d), KIT_EIGHT(d, 96)
#define KIT_VALUES_224(d) KIT_VALUES_208(d), KIT_EIGHT(d, 104)
#define KIT_VALUES_240(d) KIT_VALUES_224(d), KIT_EIGHT(d, 112)
#define KIT_VALUES_256(d) KIT_VALUES_240(d), KIT_EIGHT(d, 120)

#define KIT_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define KIT_NAMES_32 KIT_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define KIT_NAMES_48 KIT_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define KIT_NAMES_64 KIT_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define KIT_NAMES_80 KIT_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define KIT_NAMES_96 KIT_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define KIT_NAMES_112 KIT_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define KIT_NAMES_128 KIT_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define KIT_NAMES_144 KIT_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define KIT_NAMES_160 KIT_NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define KIT_NAMES_176 KIT_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define KIT_NAMES_192 KIT_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define KIT_NAMES_208 KIT_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define KIT_NAMES_224 KIT_NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define KIT_NAMES_240 KIT_NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define KIT_NAMES_256 KIT_NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"

// i0 to i7 are the numbers of the operands that follow the accumulator's.
#define KIT_WGMMA(n, i0, i1, i2, i3, i4, i5, i6, i7)                                               \
  template <class T, bool transpose_a, bool transpose_b>                                           \
  __device__ void wgmma_step(Fragment<n>& d, uint64_t a, uint64_t b, bool accumulate) {            \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #i0 ", 0;"                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #n "%" #i1 " {" KIT_NAMES_##n "}, "           \
                 "%" #i2 ", %" #i3 ", p, 1, 1%" #i4 "; }"                                          \
                 : KIT_VALUES_##n(d)                                                               \
                 : "r"(int{accumulate}), "C"(Ptx<T>::types), "l"(a), "l"(b),                       \
                   "C"(Transposes<sizeof(T), transpose_a, transpose_b>::text));                    \
  }                                                                                                \
  template <class T, bool transpose_b>                                                             \
  __device__ void wgmma_step(Fragment<n>& d, const uint32_t* a, uint64_t b, bool accumulate) {     \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #i0 ", 0;"                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #n "%" #i1 " {" KIT_NAMES_##n "}, "           \
                 "{%" #i2 ", %" #i3 ", %" #i4 ", %" #i5 "}, %" #i6 ", p, 1, 1, %" #i7 "; }"        \
                 : KIT_VALUES_##n(d)                                                               \
                 : "r"(int{accumulate}), "C"(Ptx<T>::types), "r"(a[0]), "r"(a[1]), "r"(a[2]),      \
                   "r"(a[3]), "l"(b), "n"(int{transpose_b}));                                      \
  }

KIT_WGMMA(16, 8, 9, 10, 11, 12, 13, 14, 15)
KIT_WGMMA(32, 16, 17, 18, 19, 20, 21, 22, 23)
KIT_WGMMA(48, 24, 25, 26, 27, 28, 29, 30, 31)
KIT_WGMMA(64, 32, 33, 34, 35, 36, 37, 38, 39)
KIT_WGMMA(80, 40, 41, 42, 43, 44, 45, 46, 47)
KIT_WGMMA(96, 48, 49, 50, 51, 52, 53, 54, 55)
KIT_WGMMA(112, 56, 57, 58, 59, 60, 61, 62, 63)
KIT_WGMMA(128, 64, 65, 66, 67, 68, 69, 70, 71)
KIT_WGMMA(144, 72, 73, 74, 75, 76, 77, 78, 79)
KIT_WGMMA(160, 80, 81, 82, 83, 84, 85, 86, 87)
KIT_WGMMA(176, 88, 89, 90, 91, 92, 93, 94, 95)
KIT_WGMMA(192, 96, 97, 98, 99, 100, 101, 102, 103)
KIT_WGMMA(208, 104, 105, 106, 107, 108, 109, 110, 111)
KIT_WGMMA(224, 112, 113, 114, 115, 116, 117, 118, 119)
KIT_WGMMA(240, 120, 121, 122, 123, 124, 125, 126, 127)
KIT_WGMMA(256, 128, 129, 130, 131, 132, 133, 134, 135)
// clang-format on

}  // namespace kit::detail
