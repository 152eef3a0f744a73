// Stands in for the instructions of AVX-512 and VNNI that the kernels name, from their definitions. With it, every
// variant of the kernels runs on AVX2: the compiler splits the remaining 512-bit operations by itself.

#include <immintrin.h>

typedef union { __m512i whole; int lanes[16]; short halves[32]; } Wide;
typedef union { __m256i whole; int lanes[8]; short halves[16]; signed char bytes[32]; } Narrow;

static __attribute__((noinline, unused)) __m512i widen(__m256i from) {
    Wide to;
    for (int i = 0; i < 32; i++) to.halves[i] = (Narrow){from}.bytes[i];
    return to.whole;
}

static __attribute__((noinline, unused)) __m512i repeat(int value) {
    Wide to;
    for (int i = 0; i < 16; i++) to.lanes[i] = value;
    return to.whole;
}

#define DOT_PRODUCTS(name, Union, Vector)                                                               \
    static __attribute__((noinline, unused)) Vector name(Vector start, Vector left, Vector right) {     \
        Union sum = {start}, a = {left}, b = {right};                                                   \
        for (unsigned i = 0; i < sizeof sum / 2; i++) sum.lanes[i / 2] += a.halves[i] * b.halves[i];    \
        return sum.whole;                                                                               \
    }
DOT_PRODUCTS(wide_dot_products, Wide, __m512i)
DOT_PRODUCTS(narrow_dot_products, Narrow, __m256i)

#define _mm512_cvtepi8_epi16 widen
#define _mm512_set1_epi32 repeat
#define _mm512_madd_epi16(a, b) wide_dot_products((__m512i){0}, a, b)
#define _mm512_dpwssd_epi32 wide_dot_products
#define _mm256_dpwssd_avx_epi32 narrow_dot_products
#define IN_ORDER(sum)

// These come after the compiler's header, which would take them for the truth.
#ifdef EMULATE_avx512bw
#define __AVX512BW__ 1
#endif
#ifdef EMULATE_avx512_vnni
#define __AVX512VNNI__ 1
#endif
#ifdef EMULATE_avx_vnni
#define __AVXVNNI__ 1
#endif
