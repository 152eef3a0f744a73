// Matrix products with int8 weights and int16 activations.
//
// vpmaddwd does twice the multiplications of a float FMA, and a token's weights are a quarter of the bytes.
// Activations keep 15 bits: at 8, as in torch's dynamic quantization, their outliers wreck a vision tower.

#include "vectors.h"

enum {
    PANEL = 16,            // outputs that are computed together
    GROUP = 64,            // inputs that share a scale; their sum stays under 2^28
    WIDE = PANEL / LANES,  // vectors in a panel
    ROWS = 12 / WIDE,      // 12 sums, the weights, an activation and a product fill AVX2's 16 registers
};

// Both sizes are padded. weights is [outputs / PANEL][inputs / 2][PANEL][2], and scales is
// [outputs / PANEL][inputs / GROUP][PANEL].
typedef struct {
    int8_t *weights;
    float *scales, *bias;
    int64_t outputs, inputs;
} Matrix;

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

// Quantizes one row of a tile's activations, which are [inputs / GROUP][ROWS][GROUP]. Returns its scale.
INLINE float quantize(const float *x, int64_t count, int16_t *tile, int64_t row) {
    const float scale = largest(x, count) / 32767, inverse = scale > 1e-30f ? 1 / scale : 0;
    for (int16_t *to = tile + row * GROUP; count > 0; count -= GROUP, x += GROUP, to += ROWS * GROUP) {
        const int64_t some = count < GROUP ? count : GROUP;
#pragma omp simd
        for (int64_t i = 0; i < some; i++) to[i] = (int32_t)rintf(x[i] * inverse);
        for (int64_t i = some; i < GROUP; i++) to[i] = 0;
    }
    return scale;
}

// One panel of outputs for `rows` rows of x, a constant wherever this is inlined.
INLINE void tile(const int rows, const Matrix *m, int64_t panel, const int16_t *x, const float *x_scales, float *y,
                 int64_t y_stride) {
    const int8_t *w = m->weights + panel * m->inputs * PANEL;
    const Floats *scales = (const Floats *)(m->scales + panel * m->inputs / GROUP * PANEL);
    Floats totals[ROWS * WIDE] = {0};
    for (int64_t left = m->inputs; left; left -= GROUP, scales += WIDE, x += ROWS * GROUP) {
        Ints sums[ROWS * WIDE] = {0};
#pragma GCC unroll 4
        for (int at = 0; at < GROUP; at += 2, w += 2 * PANEL) {
            if (at % 4 == 0) __builtin_prefetch(w + 2048);
            const Pairs weights[] = {WIDEN(w), WIDEN(w + (WIDE - 1) * PANEL)};
#pragma GCC unroll 12
            for (int i = 0; i < rows * WIDE; i++) {
                int32_t pair;
                memcpy(&pair, x + i / WIDE * GROUP + at, sizeof pair);
                sums[i] = multiply_add(sums[i], weights[i % WIDE], REPEAT(pair));
            }
        }
#pragma GCC unroll 12
        for (int i = 0; i < rows * WIDE; i++) totals[i] += __builtin_convertvector(sums[i], Floats) * scales[i % WIDE];
    }
    const Floats *bias = (const Floats *)(m->bias + panel * PANEL);
#pragma GCC unroll 12
    for (int i = 0; i < rows * WIDE; i++)
        ((Floats *)(y + i / WIDE * y_stride))[i % WIDE] = totals[i] * x_scales[i / WIDE] + bias[i % WIDE];
}

static void any_tile(int64_t rows, const Matrix *m, int64_t panel, const int16_t *x, const float *x_scales, float *y,
                     int64_t y_stride) {
#define TILE(count) \
    if (count <= ROWS && count == (rows < ROWS ? rows : ROWS)) tile(count, m, panel, x, x_scales, y, y_stride);
    TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6) TILE(7) TILE(8) TILE(9) TILE(10) TILE(11) TILE(12)
}

// y[rows][m->outputs] from x[rows][inputs]. `quantized` and `scales` are room for x, in whole tiles.
void linear(const Matrix *m, const float *x, int64_t rows, int64_t inputs, float *y, int16_t *quantized, float *scales,
            int threads) {
    // A block of rows stays in the second-level cache while the panels go by.
    int64_t block = 128 * 1024 / (m->inputs * sizeof *quantized) / ROWS * ROWS;
    block = block < 48 ? 48 : block;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (int64_t row = 0; row < rows; row++)
            scales[row] = quantize(x + row * inputs, inputs, quantized + row / ROWS * ROWS * m->inputs, row % ROWS);
#pragma omp for collapse(2) schedule(guided, 4) nowait
        for (int64_t first = 0; first < rows; first += block)
            for (int64_t panel = 0; panel < m->outputs / PANEL; panel++)
                for (int64_t row = first; row < rows && row < first + block; row += ROWS)
                    any_tile(rows - row, m, panel, quantized + row * m->inputs, scales + row,
                             y + row * m->outputs + panel * PANEL, m->outputs);
    }
}
