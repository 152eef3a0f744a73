// All that differs between processors. cpu/kernels.py chooses the compiler's flags, and so one of these forms.

#pragma once

#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

// Keeps a sum's updates in the order written. The compiler would regroup them, and run out of registers.
#ifndef IN_ORDER
#define IN_ORDER(sum) __asm__ volatile("" : "+v"(sum))
#endif

#ifdef __AVX512BW__
enum { LANES = 16 };
typedef __m512i Pairs;  // two int16 in each lane
#define WIDEN(bytes) _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)(bytes)))
#define REPEAT _mm512_set1_epi32
#define MULTIPLY _mm512_madd_epi16
#else
enum { LANES = 8 };
typedef __m256i Pairs;
#define WIDEN(bytes) _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)(bytes)))
#define REPEAT _mm256_set1_epi32
#define MULTIPLY _mm256_madd_epi16
#endif

typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

// Adds to each lane of `sum` the two products of its pairs.
INLINE Ints multiply_add(Ints sum, Pairs a, Pairs b) {
#if defined __AVX512VNNI__
    sum = (Ints)_mm512_dpwssd_epi32((Pairs)sum, a, b);
#elif defined __AVXVNNI__
    sum = (Ints)_mm256_dpwssd_avx_epi32((Pairs)sum, a, b);
#else
    sum += (Ints)MULTIPLY(a, b);
#endif
    IN_ORDER(sum);
    return sum;
}

// e^x for x <= 0, to a relative 1e-5: a power of two, times a series for the rest. Unlike expf, it is vectorized.
INLINE float exponential(float x) {
    const float shift = 0x1.8p23f + 127;  // adding it rounds to a whole number, and leaves an exponent in the low bits
    union { float value; uint32_t bits; } power = {x * (float)M_LOG2E + shift};
    const float rest = x - (power.value - shift) * (float)M_LN2;
    const float series = ((((rest * (1 / 120.f) + 1 / 24.f) * rest + 1 / 6.f) * rest + 1 / 2.f) * rest + 1) * rest + 1;
    power.bits <<= 23;
    return x < -80 ? 0 : series * power.value;
}

INLINE float sigmoid(float x) {
    const float small = exponential(-fabsf(x));
    return (x > 0 ? 1 : small) / (1 + small);
}
