"""Twenty publicly reported convolution bugs, each as a trigger and a way to spoil a result.

The conditions are model-labelled from the threads cited; they were not reproduced against the
libraries. The damage only resembles what was reported, and always keeps the shape. Arrays are
indexed (batch, channel, *spatial).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Bug(NamedTuple):
    source: str
    summary: str
    op: str
    ndim: int
    when: Callable
    damage: Callable


def last_channel_zero(a):
    a = a.copy()
    a[:, -1] = 0
    return a


def last_sample_zero(a):
    a = a.copy()
    a[-1] = 0
    return a


def later_samples_zero(a):
    a = a.copy()
    a[1:] = 0
    return a


def border_zero(a):
    a = a.copy()
    a[..., -1] = 0
    return a


def shifted(a):
    return np.roll(a, 1, axis=-1)


def scrambled(a):
    return a.ravel()[::-1].reshape(a.shape).copy()


def low_precision(a):
    mantissa, exponent = np.frexp(a)
    return np.ldexp(np.round(mantissa * 2048) / 2048, exponent).astype(a.dtype)


def in_dx(damage):
    return lambda result: (damage(result[0]), *result[1:])


def in_dw(damage):
    return lambda result: (result[0], damage(result[1]), *result[2:])


def channels_last(a):
    return np.moveaxis(a, 1, -1).flags.c_contiguous and not a.flags.c_contiguous


def unread_tail(c):
    """How many trailing cells of the padded input no window reaches, on the last axis."""
    span = c.dilation[-1] * (c.kernel[-1] - 1) + 1
    return (c.size[-1] + sum(c.padding[-1]) - span) % c.stride[-1]


BUGS = {
    "mkldnn_narrow_groups": Bug(
        "https://github.com/pytorch/pytorch/pull/18463",
        "groups of under 16 channels, with a multiple of 16 output channels",
        "convolve",
        2,
        lambda c: c.groups > 1 and c.channels < 16 and c.out_channels % 16 == 0,
        last_channel_zero,
    ),
    "nnpack_strided_weights": Bug(
        "https://github.com/pytorch/pytorch/issues/55781",
        "the weights are not contiguous",
        "convolve",
        2,
        lambda c: not c.w.flags.c_contiguous,
        scrambled,
    ),
    "mps_many_output_channels": Bug(
        "https://github.com/pytorch/pytorch/issues/129207",
        "more than 65,536 output channels",
        "convolve",
        1,
        lambda c: c.out_channels > 65536,
        last_channel_zero,
    ),
    "mps_long_kernel": Bug(
        "https://github.com/pytorch/pytorch/pull/188359",
        "a kernel side of 256 or more",
        "convolve",
        2,
        lambda c: max(c.kernel) >= 256,
        scrambled,
    ),
    "candle_gradient_strided_weights": Bug(
        "https://github.com/huggingface/candle/issues/3735",
        "gradients taken with weights that are not contiguous",
        "convolve_gradient",
        2,
        lambda c: not c.w.flags.c_contiguous,
        in_dx(scrambled),
    ),
    "mxnet_transpose_dilated": Bug(
        "https://github.com/apache/mxnet/issues/11203",
        "a transposed convolution is dilated",
        "convolve_transpose",
        2,
        lambda c: max(c.dilation) > 1,
        scrambled,
    ),
    "burn_unread_tail": Bug(
        "https://github.com/tracel-ai/burn/pull/4806",
        "the stride leaves two or more trailing inputs unread",
        "convolve_gradient",
        1,
        lambda c: unread_tail(c) >= 2,
        in_dx(shifted),
    ),
    "burn_output_padding_reaches_stride": Bug(
        "https://github.com/tracel-ai/burn/pull/4916",
        "the output padding is at least the stride",
        "convolve_transpose_gradient",
        1,
        lambda c: c.output_padding[0] >= c.stride[0],
        in_dx(border_zero),
    ),
    "ggml_transpose_batched": Bug(
        "https://github.com/ggml-org/ggml/issues/1448",
        "an unpadded transposed convolution has more than one sample",
        "convolve_transpose",
        2,
        lambda c: c.batch > 1 and not any(map(any, c.padding)),
        later_samples_zero,
    ),
    "ggml_samples_mixed": Bug(
        "https://github.com/ggml-org/ggml/pull/737",
        "there is more than one sample",
        "convolve",
        2,
        lambda c: c.batch > 1,
        scrambled,
    ),
    "mlx_grouped_strided_gradient": Bug(
        "https://github.com/ml-explore/mlx/pull/3800",
        "groups and a stride are used together",
        "convolve_gradient",
        2,
        lambda c: c.groups > 1 and max(c.stride) > 1,
        in_dx(scrambled),
    ),
    "onednn_narrow_strided_gradient": Bug(
        "https://github.com/fujitsu/oneDNN/issues/43",
        "over 16 input channels, at most 16 columns and a stride along them",
        "convolve_gradient",
        2,
        lambda c: c.stride[1] > 1 and c.in_channels > 16 and c.size[1] < 17,
        in_dx(last_channel_zero),
    ),
    "onednn_pointwise_channels_last": Bug(
        "https://github.com/uxlfoundation/oneDNN/issues/6035",
        "a strided 1x1 kernel on a channels-last input of under 8 channels",
        "convolve_gradient",
        2,
        lambda c: (
            c.kernel == (1, 1) and max(c.stride) > 1 and c.in_channels < 8 and channels_last(c.x)
        ),
        in_dw(scrambled),
    ),
    "miopen_uneven_dilation": Bug(
        "https://github.com/ROCm/legacy-rocm-build/issues/4606",
        "a 2x2 kernel dilated by (2, 1) in float32",
        "convolve_gradient",
        2,
        lambda c: c.kernel == (2, 2) and c.dilation == (2, 1) and c.dtype == "float32",
        in_dx(scrambled),
    ),
    "tvm_output_padding": Bug(
        "https://github.com/apache/tvm/issues/19524",
        "there is any output padding",
        "convolve_transpose",
        2,
        lambda c: any(c.output_padding),
        border_zero,
    ),
    "acl_transpose_lopsided_padding": Bug(
        "https://github.com/ARM-software/ComputeLibrary/issues/743",
        "the two ends of an axis are padded differently",
        "convolve_transpose",
        2,
        lambda c: any(before != after for before, after in c.padding),
        shifted,
    ),
    "max_eight_channels": Bug(
        "https://github.com/modular/modular/issues/6248",
        "8 or more input channels, ungrouped",
        "convolve",
        2,
        lambda c: c.groups == 1 and c.in_channels >= 8,
        low_precision,
    ),
    "neon_batch_remainder": Bug(
        "https://github.com/NervanaSystems/neon/issues/361",
        "a batch above 32 that is no multiple of 32",
        "convolve",
        3,
        lambda c: c.batch > 32 and c.batch % 32 != 0,
        last_sample_zero,
    ),
    "tfjs_depthwise_dilated": Bug(
        "https://github.com/tensorflow/tfjs/pull/6264",
        "a depthwise 3x3 kernel is dilated",
        "convolve",
        2,
        lambda c: c.groups > 1 and c.channels == 1 and c.kernel == (3, 3) and max(c.dilation) > 1,
        scrambled,
    ),
    "tflite_transpose_padding_swapped": Bug(
        "https://github.com/tensorflow/tensorflow/pull/24151",
        "rows and columns start with different padding",
        "convolve_transpose",
        2,
        lambda c: c.padding[0][0] != c.padding[1][0],
        shifted,
    ),
}
