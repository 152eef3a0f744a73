// A few tokens through a Llama-shaped decoder, in one call. In torch the same is about 1,500 small operations, whose
// overhead is as large as the time that the weights take to read.
//
// The tokens share one reading of the weights. Each gets exactly the numbers that it would get alone.

#include "linear.c"

// cpu/kernels.py mirrors these structs.

// A linear layer, and an adapter's low-rank update to it if `rank` is not 0. down is [rank][inputs], up is
// [rank][outputs] and already scaled, and `reduced` is room for down's product with each input.
typedef struct {
    Matrix matrix;
    float *down, *up, *reduced;
    int64_t rank;
} Projection;

// Each of keys and values is [kv_heads][capacity][head], in float or bfloat16.
typedef struct {
    Projection q, k, v, o, gate, up, down;
    float *attention_norm, *mlp_norm, *q_norm, *k_norm;
    void *keys, *values;
    int64_t capacity;
} Layer;

typedef struct {
    Layer *layers;
    float *norm;
    int64_t count, width, heads, kv_heads, head, bfloat16;
    float epsilon, scaling;
} Decoder;

enum { BLOCK = 64 };  // keys that are scored between two updates of the running softmax

// The inputs of a projection, one row for each token.
typedef struct {
    int64_t rows;
    int16_t *quantized;
    float scales[ROWS];
} Input;

// Takes x[rows][count] through the first half of a low-rank update. Every thread must call it.
static void reduce(const Projection *p, const float *x, int64_t rows, int64_t count) {
    if (!p->rank) return;
#pragma omp for collapse(2)
    for (int64_t row = 0; row < rows; row++)
        for (int64_t part = 0; part < p->rank; part++) {
            float sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int64_t i = 0; i < count; i++) sum += p->down[part * count + i] * x[row * count + i];
            p->reduced[row * p->rank + part] = sum;
        }
}

// Prepares x[rows][count] for a projection's panels. Every thread must call it.
static void prepare(const Projection *p, const float *x, int64_t count, Input *input) {
    reduce(p, x, input->rows, count);
    for (int64_t row = 0; row < input->rows; row++)
        input->scales[row] = quantize(x + row * count, count, input->quantized, row);
}

static void panel_of(const Projection *p, int64_t panel, const Input *input, float *y, int64_t y_stride) {
    any_tile(input->rows, &p->matrix, panel, input->quantized, input->scales, y, y_stride);
    for (int64_t row = 0; row < input->rows; row++)
        for (int64_t part = 0; part < p->rank; part++) {
            const float *up = p->up + part * p->matrix.outputs + panel * PANEL;
            const float weight = p->reduced[row * p->rank + part];
#pragma omp simd
            for (int i = 0; i < PANEL; i++) y[row * y_stride + i] += weight * up[i];
        }
}

static void normalize(const float *x, const float *weight, int64_t count, float epsilon, float *to) {
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < count; i++) squares += x[i] * x[i];
    float scale = 1 / sqrtf(squares / count + epsilon);
    for (int64_t i = 0; i < count; i++) to[i] = x[i] * scale * weight[i];
}

static void place(const Decoder *d, float *x, const float *norm, const float *cos, const float *sin) {
    if (norm) normalize(x, norm, d->head, d->epsilon, x);
    for (int64_t i = 0, j = d->head / 2; j < d->head; i++, j++) {
        float first = x[i], second = x[j];
        x[i] = first * cos[i] - second * sin[i];
        x[j] = second * cos[j] + first * sin[j];
    }
}

static void remember(const Decoder *d, void *cache, int64_t at, const float *x) {
    for (int64_t i = 0; i < d->head; i++) {
        uint32_t bits;
        memcpy(&bits, x + i, sizeof bits);
        if (d->bfloat16) ((uint16_t *)cache)[at + i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        else ((float *)cache)[at + i] = x[i];
    }
}

static const float *recall(const Decoder *d, const void *cache, int64_t at, int64_t count, float *room) {
    if (!d->bfloat16) return (const float *)cache + at;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)((const uint16_t *)cache)[at + i] << 16;
        memcpy(room + i, &bits, sizeof bits);
    }
    return room;
}

// `count` is at most 8. Past it, the last key is scored again.
INLINE __m256 eight_scores(const float *query, const float *keys, int64_t count, int64_t head) {
    __m256 sums[8] = {0};
    for (int64_t i = 0; i < head; i += 8)
#pragma GCC unroll 8
        for (int64_t key = 0; key < 8; key++) {
            const float *from = keys + (key < count ? key : count - 1) * head + i;
            sums[key] = _mm256_fmadd_ps(_mm256_loadu_ps(query + i), _mm256_loadu_ps(from), sums[key]);
        }
    __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
    __m256 high = _mm256_hadd_ps(_mm256_hadd_ps(sums[4], sums[5]), _mm256_hadd_ps(sums[6], sums[7]));
    return _mm256_add_ps(_mm256_permute2f128_ps(low, high, 0x20), _mm256_permute2f128_ps(low, high, 0x31));
}

// Adds weighted values to `8 * vectors` columns of `sum`, after fading what is there.
INLINE void weigh(const int vectors, float *sum, float fade, const float *weights, const float *values, int64_t count,
                  int64_t head) {
    __m256 sums[8];
#pragma GCC unroll 8
    for (int i = 0; i < vectors; i++) sums[i] = _mm256_mul_ps(_mm256_loadu_ps(sum + 8 * i), _mm256_set1_ps(fade));
    for (int64_t key = 0; key < count; key++)
#pragma GCC unroll 8
        for (int i = 0; i < vectors; i++)
            sums[i] = _mm256_fmadd_ps(_mm256_set1_ps(weights[key]), _mm256_loadu_ps(values + key * head + 8 * i), sums[i]);
#pragma GCC unroll 8
    for (int i = 0; i < vectors; i++) _mm256_storeu_ps(sum + 8 * i, sums[i]);
}

// One KV head's keys from `start` to `end`, read once for all of its queries. For each query, `partial` gets the
// weighted sum of values, then the highest score, then the sum of the weights.
static void attend(const Decoder *d, const Layer *layer, int64_t kv, const float *queries, int64_t start, int64_t end,
                   float *partial) {
    const int64_t head = d->head, group = d->heads / d->kv_heads, bytes = d->bfloat16 ? 2 : 4;
    float key_room[BLOCK * head], value_room[BLOCK * head], weights[BLOCK];
    memset(partial, 0, group * (head + 2) * sizeof *partial);
    for (int64_t query = 0; query < group; query++) partial[query * (head + 2) + head] = -1e30f;
    for (; start < end; start += BLOCK) {
        const int64_t count = end - start < BLOCK ? end - start : BLOCK, at = (kv * layer->capacity + start) * head;
        const float *keys = recall(d, layer->keys, at, count * head, key_room);
        const float *values = recall(d, layer->values, at, count * head, value_room);
        for (int64_t query = 0; query < group; query++) {
            float *sum = partial + query * (head + 2), most = sum[head];
            for (int64_t key = 0; key < count; key += 8) {
                // The next block comes from memory while the later queries work on this one.
                for (int64_t line = query * 64; line < 8 * head * bytes; line += group * 64) {
                    _mm_prefetch((const char *)layer->keys + (at + (BLOCK + key) * head) * bytes + line, _MM_HINT_T1);
                    _mm_prefetch((const char *)layer->values + (at + (BLOCK + key) * head) * bytes + line, _MM_HINT_T1);
                }
                const float *asking = queries + query * head, *some = keys + key * head;
                __m256 scores = count - key >= 8 ? eight_scores(asking, some, 8, head)
                                                 : eight_scores(asking, some, count - key, head);
                _mm256_storeu_ps(weights + key, _mm256_mul_ps(scores, _mm256_set1_ps(d->scaling)));
            }
#pragma omp simd reduction(max : most)
            for (int64_t key = 0; key < count; key++) most = weights[key] > most ? weights[key] : most;
            float fade = expf(sum[head] - most), total = 0;
#pragma omp simd reduction(+ : total)
            for (int64_t key = 0; key < count; key++) total += weights[key] = exponential(weights[key] - most);
            sum[head] = most, sum[head + 1] = sum[head + 1] * fade + total;
            int64_t i = 0;
            for (; i + 64 <= head; i += 64) weigh(8, sum + i, fade, weights, values + i, count, head);
            for (; i < head; i += 8) weigh(1, sum + i, fade, weights, values + i, count, head);
        }
    }
}

// `partials` is [splits][heads][head + 2].
static void gather(const Decoder *d, const float *partials, int64_t splits, float *to) {
    const int64_t head = d->head, stride = d->heads * (head + 2);
    memset(to, 0, d->heads * head * sizeof *to);
    for (int64_t query = 0; query < d->heads; query++, to += head, partials += head + 2) {
        float most = -1e30f, total = 0;
        for (int64_t split = 0; split < splits; split++) most = fmaxf(most, partials[split * stride + head]);
        for (int64_t split = 0; split < splits; split++) {
            const float *part = partials + split * stride, fade = expf(part[head] - most);
            total += part[head + 1] * fade;
            for (int64_t i = 0; i < head; i++) to[i] += part[i] * fade;
        }
        for (int64_t i = 0; i < head; i++) to[i] /= total;
    }
}

// Adds to x[rows][outputs] the projection of from[rows][count]. Every thread must call it.
static void add_projection(const Projection *p, const float *from, int64_t count, Input *input, float *x) {
    prepare(p, from, count, input);
#pragma omp for schedule(guided, 2)
    for (int64_t panel = 0; panel < p->matrix.outputs / PANEL; panel++) {
        float y[ROWS][PANEL];
        panel_of(p, panel, input, y[0], PANEL);
        for (int64_t row = 0; row < input->rows; row++)
            for (int i = 0; i < PANEL; i++) x[row * p->matrix.outputs + panel * PANEL + i] += y[row][i];
    }
}

static void normalize_rows(const Decoder *d, const float *x, const float *weight, int64_t rows, float *to) {
    for (int64_t at = 0; at < rows * d->width; at += d->width) normalize(x + at, weight, d->width, d->epsilon, to + at);
}

// Into how many parts the threads divide a token's keys.
static int64_t splits_for(int64_t keys, int threads) {
    const int64_t blocks = (keys - 1) / BLOCK + 1;
    return blocks < threads ? blocks : threads;
}

// Turns the embeddings in x[rows][width] into last hidden states, and writes their keys and values from `filled` on.
// `rows` is at most ROWS, and every size a multiple of PANEL. cos and sin are [rows][head], and `partials` has room
// for [rows][threads] splits.
void step(const Decoder *d, float *x, int64_t rows, const float *cos, const float *sin, int64_t filled, float *partials,
          int threads) {
    const int64_t head = d->head, group = d->heads / d->kv_heads, inner = d->layers[0].gate.matrix.outputs;
    const int64_t queried = d->heads * head, keyed = d->kv_heads * head, all = queried + 2 * keyed;
    const int64_t split_size = d->heads * (head + 2), most_splits = splits_for(filled + rows, threads);
    float qkv[rows][all], hidden[rows][inner];
#pragma omp parallel num_threads(threads)
    {
        // Each thread prepares the small vectors for itself, which costs less than waiting for one to do it.
        float own[rows * (d->width + queried)];
        int16_t quantized[ROWS * (d->width + queried + inner + GROUP)];
        Input input = {rows, quantized};
        for (const Layer *layer = d->layers; layer < d->layers + d->count; layer++) {
            normalize_rows(d, x, layer->attention_norm, rows, own);
            prepare(&layer->q, own, d->width, &input);
            reduce(&layer->k, own, rows, d->width);
            reduce(&layer->v, own, rows, d->width);
#pragma omp for schedule(guided, 2)
            for (int64_t at = 0; at < all; at += PANEL) {
                const Projection *p = at < queried ? &layer->q : at < queried + keyed ? &layer->k : &layer->v;
                panel_of(p, (at < queried ? at : (at - queried) % keyed) / PANEL, &input, qkv[0] + at, all);
            }
#pragma omp for collapse(2)
            for (int64_t kv = 0; kv < d->kv_heads; kv++)
                for (int64_t row = 0; row < rows; row++) {
                    const float *own_cos = cos + row * head, *own_sin = sin + row * head;
                    float *queries = qkv[row] + kv * group * head, *key = qkv[row] + queried + kv * head;
                    for (int64_t i = 0; i < group; i++) place(d, queries + i * head, layer->q_norm, own_cos, own_sin);
                    place(d, key, layer->k_norm, own_cos, own_sin);
                    remember(d, layer->keys, (kv * layer->capacity + filled + row) * head, key);
                    remember(d, layer->values, (kv * layer->capacity + filled + row) * head, key + keyed);
                }
#pragma omp for collapse(2) schedule(dynamic)
            for (int64_t kv = 0; kv < d->kv_heads; kv++)
                for (int64_t split = 0; split < most_splits; split++)
                    for (int64_t row = 0; row < rows; row++) {
                        const int64_t keys = filled + row + 1, splits = splits_for(keys, threads);
                        float *partial = partials + (row * threads + split) * split_size + kv * group * (head + 2);
                        if (split < splits)
                            attend(d, layer, kv, qkv[row] + kv * group * head, keys * split / splits,
                                   keys * (split + 1) / splits, partial);
                    }
            for (int64_t row = 0; row < rows; row++)
                gather(d, partials + row * threads * split_size, splits_for(filled + row + 1, threads), own + row * queried);
            add_projection(&layer->o, own, queried, &input, x);

            normalize_rows(d, x, layer->mlp_norm, rows, own);
            prepare(&layer->gate, own, d->width, &input);
            reduce(&layer->up, own, rows, d->width);
#pragma omp for schedule(guided, 2)
            for (int64_t panel = 0; panel < inner / PANEL; panel++) {
                float gate[ROWS][PANEL], up[ROWS][PANEL];
                panel_of(&layer->gate, panel, &input, gate[0], PANEL);
                panel_of(&layer->up, panel, &input, up[0], PANEL);
                for (int64_t row = 0; row < rows; row++)
#pragma omp simd
                    for (int i = 0; i < PANEL; i++)
                        hidden[row][panel * PANEL + i] = gate[row][i] * sigmoid(gate[row][i]) * up[row][i];
            }
            add_projection(&layer->down, hidden[0], inner, &input, x);
        }
    }
    normalize_rows(d, x, d->norm, rows, x);
}
