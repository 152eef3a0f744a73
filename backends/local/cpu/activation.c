// The activation of SigLIP and its kin. torch's own takes a twentieth of a vision tower's time.

#include "vectors.h"

// GELU in its tanh form, which is x times a sigmoid.
void gelu_tanh(const float *x, float *y, int64_t count, int threads) {
    const float factor = 2 * sqrtf(M_2_PI);
#pragma omp parallel for simd num_threads(threads)
    for (int64_t i = 0; i < count; i++) y[i] = x[i] * sigmoid(factor * x[i] * (1 + 0.044715f * x[i] * x[i]));
}
