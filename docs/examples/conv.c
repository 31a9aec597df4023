#include <convref.h>

/* One output: filter o, on sample n, at row r and column c. */
static float window_sum(const convref_shape *s, const float *x, const float *w,
                        int64_t n, int64_t o, int64_t r, int64_t c) {
    int64_t channels = s->in_channels / s->groups;
    int64_t first = o / (s->out_channels / s->groups) * channels;
    float sum = 0;
    for (int64_t k = 0; k < channels; k++)
        for (int64_t i = 0; i < s->kernel_h; i++)
            for (int64_t j = 0; j < s->kernel_w; j++) {
                int64_t row = r * s->stride_h + i * s->dilation_h - s->pad_top;
                int64_t col = c * s->stride_w + j * s->dilation_w - s->pad_left;
                int inside = row >= 0 && row <= s->in_h && col >= 0 && col < s->in_w;
                int64_t cell = ((n * s->in_channels + first + k) * s->in_h + row) * s->in_w + col;
                int64_t tap = ((o * channels + k) * s->kernel_h + i) * s->kernel_w + j;
                sum += (inside ? x[cell] : 0) * w[tap];
            }
    return sum;
}

int conv(const convref_shape *s, const float *x, const float *w, const float *bias, float *y) {
    if (s->ndim > 2) return 1;
    for (int64_t n = 0; n < s->batch; n++)
        for (int64_t o = 0; o < s->out_channels; o++)
            for (int64_t r = 0; r < s->out_h; r++)
                for (int64_t c = 0; c < s->out_w; c++)
                    *y++ = window_sum(s, x, w, n, o, r, c) + (bias ? bias[o] : 0);
    return 0;
}
