// Matrix products with int8 weights and int16 activations, for AVX2.
//
// vpmaddwd does twice the multiplications of a float FMA, and a token's weights are a quarter of the bytes.
// Activations keep 15 bits: at 8, as in torch's dynamic quantization, their outliers wreck a vision tower.

#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <string.h>

enum {
    PANEL = 16,  // outputs that are computed together
    GROUP = 64,  // inputs that share a scale; their sum stays under 2^28
    ROWS = 6,    // 6 x 2 sums, 2 weights, an activation and a product fill the 16 registers
};

// Both sizes are padded. weights is [outputs / PANEL][inputs / 2][PANEL][2], and scales is
// [outputs / PANEL][inputs / GROUP][PANEL].
typedef struct {
    int8_t *weights;
    float *scales, *bias;
    int64_t outputs, inputs;
} Matrix;

#define INLINE static inline __attribute__((always_inline))

INLINE float largest(const float *x, int64_t count) {
    float most = 0;
#pragma omp simd reduction(max : most)
    for (int64_t i = 0; i < count; i++) most = fabsf(x[i]) > most ? fabsf(x[i]) : most;
    return most;
}

// Fills a zeroed matrix from floats of [outputs][inputs].
void pack(const Matrix *m, const float *source, int64_t outputs, int64_t inputs, int threads) {
#pragma omp parallel for num_threads(threads)
    for (int64_t row = 0; row < outputs; row++) {
        int8_t *to = m->weights + row / PANEL * m->inputs * PANEL + row % PANEL * 2;
        for (int64_t start = 0; start < inputs; start += GROUP) {
            const float *from = source + row * inputs + start;
            int64_t count = inputs - start < GROUP ? inputs - start : GROUP;
            float scale = largest(from, count) / 127, inverse = scale > 0 ? 1 / scale : 0;
            m->scales[(row / PANEL * m->inputs + start) / GROUP * PANEL + row % PANEL] = scale;
            for (int64_t i = 0; i < count; i++) to[(start + i) / 2 * 2 * PANEL + i % 2] = lrintf(from[i] * inverse);
        }
    }
}

// Returns the scale.
INLINE float quantize(const float *x, int64_t count, int16_t *to, int64_t padded) {
    float scale = largest(x, count) / 32767, inverse = scale > 1e-30f ? 1 / scale : 0;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) to[i] = (int32_t)rintf(x[i] * inverse);
    memset(to + count, 0, (padded - count) * sizeof *to);
    return scale;
}

// As intrinsics, the compiler regroups the additions across steps and runs out of registers.
INLINE void multiply_add(__m256i *sum, __m256i a, __m256i b) {
    __m256i product;
    __asm__("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0" : "+x"(*sum), "=&x"(product) : "x"(a), "x"(b));
}

// One panel of outputs for `rows` rows of x, a constant wherever this is inlined.
INLINE void tile(const int rows, const Matrix *m, int64_t panel, const int16_t *x, const float *x_scales, float *y,
                 int64_t y_stride) {
    const int64_t inputs = m->inputs;
    const int8_t *w = m->weights + panel * inputs * PANEL;
    const float *scales = m->scales + panel * inputs / GROUP * PANEL;
    __m256 totals[ROWS][2] = {0};
    for (int64_t start = 0; start < inputs; start += GROUP, scales += PANEL) {
        __m256i sums[ROWS][2] = {0};
#pragma GCC unroll 4
        for (int64_t at = start; at < start + GROUP; at += 2, w += 2 * PANEL) {
            if (at % 4 == 0) _mm_prefetch((const char *)w + 2048, _MM_HINT_T0);
            __m256i low = _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)w));
            __m256i high = _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)w + 1));
#pragma GCC unroll 6
            for (int row = 0; row < rows; row++) {
                int32_t pair;
                memcpy(&pair, x + row * inputs + at, sizeof pair);
                __m256i both = _mm256_set1_epi32(pair);
                multiply_add(&sums[row][0], low, both);
                multiply_add(&sums[row][1], high, both);
            }
        }
#pragma GCC unroll 12
        for (int i = 0; i < 2 * rows; i++) {
            __m256 sum = _mm256_cvtepi32_ps(sums[i / 2][i % 2]), scale = _mm256_loadu_ps(scales + i % 2 * 8);
            totals[i / 2][i % 2] = _mm256_fmadd_ps(sum, scale, totals[i / 2][i % 2]);
        }
    }
#pragma GCC unroll 12
    for (int i = 0; i < 2 * rows; i++) {
        __m256 bias = _mm256_loadu_ps(m->bias + panel * PANEL + i % 2 * 8);
        __m256 value = _mm256_fmadd_ps(totals[i / 2][i % 2], _mm256_set1_ps(x_scales[i / 2]), bias);
        _mm256_storeu_ps(y + i / 2 * y_stride + i % 2 * 8, value);
    }
}

static void any_tile(int64_t rows, const Matrix *m, int64_t panel, const int16_t *x, const float *x_scales, float *y,
                     int64_t y_stride) {
#define TILE(count) tile(count, m, panel, x, x_scales, y, y_stride)
    switch (rows) {
        case 1: TILE(1); break;
        case 2: TILE(2); break;
        case 3: TILE(3); break;
        case 4: TILE(4); break;
        case 5: TILE(5); break;
        default: TILE(ROWS);
    }
}

// y[rows][m->outputs] from x[rows][inputs]. `quantized` and `scales` are room for x.
void linear(const Matrix *m, const float *x, int64_t rows, int64_t inputs, float *y, int16_t *quantized, float *scales,
            int threads) {
    // A block of rows stays in the second-level cache while the panels go by.
    int64_t block = 128 * 1024 / (m->inputs * sizeof *quantized) / ROWS * ROWS;
    block = block < 8 * ROWS ? 8 * ROWS : block;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (int64_t row = 0; row < rows; row++)
            scales[row] = quantize(x + row * inputs, inputs, quantized + row * m->inputs, m->inputs);
#pragma omp for collapse(2) schedule(guided, 4) nowait
        for (int64_t first = 0; first < rows; first += block)
            for (int64_t panel = 0; panel < m->outputs / PANEL; panel++)
                for (int64_t row = first; row < rows && row < first + block; row += ROWS)
                    any_tile(rows - row, m, panel, quantized + row * m->inputs, scales + row,
                             y + row * m->outputs + panel * PANEL, m->outputs);
    }
}
