// Attention for a vision tower or a prefill, in fp32, which never holds more than one block of scores.
//
// Each query has a lane of its own. So the softmax adds nothing across lanes, keys and values are read as they lie,
// and both products are the same small kernel.

#include "vectors.h"

enum {
    VECTORS = 3,
    STRIP = 4,  // 4 x 3 sums, 3 operands and a repeated value fill 16 registers
    QUERIES = VECTORS * LANES,
    KEYS = 64,     // that are scored between two updates of the running softmax
    TOGETHER = 6,  // blocks of queries that share one copy of those keys
};

// A tensor of [heads][tokens][head], by its first two strides. cpu/kernels.py mirrors it.
typedef struct {
    float *values;
    int64_t heads, tokens, head_stride, token_stride;
} States;

// The running softmax of QUERIES queries.
typedef struct {
    float most[QUERIES], total[QUERIES];
    int32_t ends[QUERIES], first_end, last_end;
} Running;

// to[STRIP][QUERIES] gets the sum over `count` steps of a[strip * a_strip + step * a_step] * b[step][QUERIES].
// With `fade`, it is added to what is there, times that.
INLINE void strip_product(float *to, const float *fade, const float *a, int64_t a_strip, int64_t a_step, const float *b,
                          int64_t count) {
    Floats sums[STRIP * VECTORS] = {0};
#pragma GCC unroll 2
    for (int64_t step = 0; step < count; step++, a += a_step, b += QUERIES)
#pragma GCC unroll 12
        for (int i = 0; i < STRIP * VECTORS; i++) {
            sums[i] += a[i / VECTORS * a_strip] * ((const Floats *)b)[i % VECTORS];
            IN_ORDER(sums[i]);
        }
#pragma GCC unroll 12
    for (int i = 0; i < STRIP * VECTORS; i++) {
        if (fade) sums[i] += ((Floats *)to)[i] * ((const Floats *)fade)[i % VECTORS];
        ((Floats *)to)[i] = sums[i];
    }
}

// Takes `count` keys, the first of which is number `start`, into one block of queries. queries and sums are
// [head][QUERIES].
static void take_keys(Running *running, const float *queries, float *sums, const float *keys, const float *values,
                      int32_t start, int32_t count, int64_t head) {
    float scores[KEYS][QUERIES] __attribute__((aligned(64))), most[QUERIES], fade[QUERIES], total[QUERIES] = {0};
    for (int key = 0; key < count; key += STRIP) strip_product(scores[key], NULL, keys + key * head, head, 1, queries, head);
    for (int key = running->first_end > start ? running->first_end - start : 0; key < count; key++)
        for (int i = 0; i < QUERIES; i++) scores[key][i] = start + key < running->ends[i] ? scores[key][i] : -INFINITY;
    memcpy(most, running->most, sizeof most);
    for (int key = 0; key < count; key++)
#pragma omp simd
        for (int i = 0; i < QUERIES; i++) most[i] = scores[key][i] > most[i] ? scores[key][i] : most[i];
    for (int key = 0; key < count; key++)
#pragma omp simd
        for (int i = 0; i < QUERIES; i++) total[i] += scores[key][i] = exponential(scores[key][i] - most[i]);
#pragma omp simd
    for (int i = 0; i < QUERIES; i++) {
        fade[i] = exponential(running->most[i] - most[i]);
        running->most[i] = most[i];
        running->total[i] = running->total[i] * fade[i] + total[i];
    }
    for (int64_t i = 0; i < head; i += STRIP) strip_product(sums + i * QUERIES, fade, values + i, 1, head, scores[0], count);
}

// Copies `count` tokens of one head to [KEYS][head], with zeros after them.
static void copy_block(float *to, const States *from, int64_t kv, int64_t start, int64_t count, int64_t head) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * head, from->values + kv * from->head_stride + (start + i) * from->token_stride, head * sizeof *to);
    memset(to + count * head, 0, (KEYS - count) * head * sizeof *to);
}

// Attends from `count` of one KV head's queries. Those are numbered token by token, and within a token head by head.
static void attend_from(const States *q, const States *k, const States *v, const int32_t *ends, float *out, int64_t head,
                        float scaling, int64_t kv, int64_t first, int64_t count) {
    const int64_t group = q->heads / k->heads, blocks = (count - 1) / QUERIES + 1;
    float queries[blocks][head][QUERIES] __attribute__((aligned(64))), keys[KEYS * head], values[KEYS * head];
    float sums[blocks][head][QUERIES] __attribute__((aligned(64)));
    Running running[blocks];
    int32_t last_end = 0;
    memset(sums, 0, sizeof sums);
    for (int64_t at = 0; at < blocks * QUERIES; at++) {
        const int64_t query = first + (at < count ? at : count - 1), lane = at % QUERIES;  // spare lanes repeat the last
        const float *from = q->values + (kv * group + query % group) * q->head_stride + query / group * q->token_stride;
        const int32_t end = ends[query / group];
        Running *own = running + at / QUERIES;
        for (int64_t i = 0; i < head; i++) queries[at / QUERIES][i][lane] = from[i] * scaling;
        own->most[lane] = -1e30f, own->total[lane] = 0, own->ends[lane] = end;
        if (!lane || end < own->first_end) own->first_end = end;
        if (!lane || end > own->last_end) own->last_end = end;
        if (end > last_end) last_end = end;
    }
    for (int32_t start = 0; start < last_end; start += KEYS) {
        const int32_t copied = last_end - start < KEYS ? last_end - start : KEYS;
        copy_block(keys, k, kv, start, copied, head);
        copy_block(values, v, kv, start, copied, head);
        for (int64_t block = 0; block < blocks; block++) {
            const int32_t left = running[block].last_end - start;
            if (left > 0)
                take_keys(running + block, queries[block][0], sums[block][0], keys, values, start,
                          left < KEYS ? left : KEYS, head);
        }
    }
    for (int64_t at = 0; at < count; at++) {
        const int64_t query = first + at, block = at / QUERIES, lane = at % QUERIES;
        const float inverse = 1 / running[block].total[lane];
        float *to = out + (query / group * q->heads + kv * group + query % group) * head;
        for (int64_t i = 0; i < head; i++) to[i] = sums[block][i][lane] * inverse;
    }
}

// Fills out[tokens][heads][head]. A token attends to the first ends[token] keys, at least one. `head` is a multiple of
// STRIP.
void attention(const States *q, const States *k, const States *v, const int32_t *ends, float *out, int64_t head,
               float scaling, int threads) {
    const int64_t queries = q->tokens * q->heads / k->heads, blocks = (queries - 1) / QUERIES + 1;
    const int64_t fair = blocks * k->heads / (4 * threads);  // so that a short question still occupies every thread
    const int64_t size = QUERIES * (fair < 1 ? 1 : fair < TOGETHER ? fair : TOGETHER);
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(threads)
    for (int64_t kv = 0; kv < k->heads; kv++)
        for (int64_t first = 0; first < queries; first += size)
            attend_from(q, k, v, ends, out, head, scaling, kv, first, queries - first < size ? queries - first : size);
}
