// What differs between compilers. The headers under ez/ describe one tree and use no standard
// library, so that the CPU and CUDA launchers compile the same text.
#pragma once

#if defined(__CUDACC__)
#define EZ_FN __device__ inline
#elif defined(__AVX2__)
// The CPU launchers are compiled once per instruction set. The tag keeps the linker from merging
// their copies of a function, which could hand AVX2 code to a processor without it.
#define EZ_FN __attribute__((abi_tag("avx2"))) inline
#else
#define EZ_FN inline
#endif

// For arithmetic that is slow as a call, but that overlaps with its neighbours once inlined.
#define EZ_INLINE __attribute__((always_inline))
#define EZ_INLINE_FN EZ_INLINE EZ_FN

// For what few searches need, so that it stays out of the others' loops.
#define EZ_RARE_FN __attribute__((noinline)) EZ_FN

namespace ez {

using int64 = long long;
using uint64 = unsigned long long;

#if defined(__CUDACC_RTC__)
constexpr float kInfinity = __builtin_bit_cast(float, 0x7f800000u);
#else
constexpr float kInfinity = __builtin_huge_valf();
#endif
constexpr float kSmallestNormal = 1.17549435e-38f;
constexpr int kNone = -1;

template <class T>
EZ_FN T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
EZ_FN T smaller(T a, T b) {
  return a < b ? a : b;
}

#if defined(__AVX2__) && !defined(__CUDACC__) && !defined(__clang__)
// The same results. Left to itself, GCC turns a clamp to constants into branches that it
// mispredicts.
EZ_INLINE_FN float larger(float a, float b) {
  asm("vmaxss %2, %1, %0" : "=x"(a) : "x"(a), "x"(b));
  return a;
}

EZ_INLINE_FN float smaller(float a, float b) {
  asm("vminss %2, %1, %0" : "=x"(a) : "x"(a), "x"(b));
  return a;
}
#endif

template <class T>
EZ_FN T magnitude(T x) {
  return larger(x, -x);
}

template <class T>
EZ_FN T round_up(T size, T multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

EZ_FN void copy_bytes(void* to, const void* from, int64 count) {
#if defined(__CUDACC__)
  memcpy(to, from, count);
#else
  __builtin_memcpy(to, from, count);
#endif
}

EZ_FN void fill_bytes(char* to, int byte, int64 count) {
  for (int64 i = 0; i < count; ++i) {
    to[i] = char(byte);
  }
}

EZ_FN bool same_bytes(const char* a, const char* b, int64 count) {
  for (int64 i = 0; i < count; ++i) {
    if (a[i] != b[i]) {
      return false;
    }
  }
  return true;
}

}  // namespace ez
