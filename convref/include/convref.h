/* The function that `convref check libconv.so:conv` calls.
 *
 *     cc -shared -fPIC -I"$(convref --include-dir)" conv.c -o libconv.so
 *
 * There is nothing to link with.
 */
#ifndef CONVREF_H
#define CONVREF_H

#include <stdint.h>

/* The type of every value. For `--dtype float64`, compile with -DCONVREF_REAL=double. */
#ifndef CONVREF_REAL
#define CONVREF_REAL float
#endif

#ifdef _WIN32
#define CONVREF_EXPORT __declspec(dllexport)
#else
#define CONVREF_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The sizes of one convolution. Along the height, and likewise along the depth and the width,
 * tap i at output row r reads the input row
 *
 *     r * stride_h + i * dilation_h - pad_top
 *
 * and a row outside [0, in_h) counts as zeros. The kernel is not flipped.
 *
 * An axis that the convolution lacks has sizes, stride and dilation of 1, and no padding. So a 2-D
 * kernel ignores the depth, and serves 1-D as it is.
 */
typedef struct convref_shape {
    int64_t ndim; /* spatial axes: 1 (w), 2 (h, w) or 3 (d, h, w) */
    int64_t batch, in_channels, out_channels, groups; /* channels are counted over all groups */
    int64_t in_d, in_h, in_w;
    int64_t out_d, out_h, out_w;
    int64_t kernel_d, kernel_h, kernel_w;
    int64_t stride_d, stride_h, stride_w;
    int64_t dilation_d, dilation_h, dilation_w;
    int64_t pad_front, pad_top, pad_left;    /* before the input */
    int64_t pad_back, pad_bottom, pad_right; /* after it; the output's sizes allow for these */
} convref_shape;

/* Set every value of y, and return 0. Any other result means "this shape is not supported".
 *
 *     x     [batch][in_channels][in_d][in_h][in_w]
 *     w     [out_channels][in_channels / groups][kernel_d][kernel_h][kernel_w]
 *     bias  [out_channels], or NULL if there is none
 *     y     [batch][out_channels][out_d][out_h][out_w], full of NaN on entry
 *
 * `--layout` and `--kernel-layout` choose another order of the axes.
 *
 * The arrays are contiguous, and do not overlap. They are aligned for one value and NO MORE, so
 * vector loads and stores must be the unaligned kind, and must not run over an array's end.
 * Threads are welcome, if they have finished with the arrays when the function returns.
 */
typedef int convref_kernel(const convref_shape *s, const CONVREF_REAL *x, const CONVREF_REAL *w,
                           const CONVREF_REAL *bias, CONVREF_REAL *y);

/* Declare a kernel of another name in the same way; in C++, put extern "C" in front. */
CONVREF_EXPORT convref_kernel conv;

#ifdef __cplusplus
}
#endif

#endif
