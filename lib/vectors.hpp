// A function with the attribute WW_VECTORS uses vectors of 32 bytes. Call it only if has_vectors().
#pragma once

namespace warpwright::runtime {

#ifdef __x86_64__
#define WW_VECTORS gnu::target("avx2")
inline bool has_vectors() { return __builtin_cpu_supports("avx2"); }
#else
#define WW_VECTORS
inline bool has_vectors() { return true; }
#endif

}  // namespace warpwright::runtime
