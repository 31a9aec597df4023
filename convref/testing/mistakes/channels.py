"""Channels, groups and bias: the right numbers reach the wrong channel."""

from typing import Any

import numpy as np

from ...dtypes import Array
from .correct import add_bias, convolve, describe
from .mistake import mistake


@mistake("the weights are read with input and output channels swapped")
def weights_in_transposed_order(
    x: Array, w: Array, bias: Array | None = None, **options: Any
) -> Array:
    """The weights are `(out, in, ...)`. A transposed convolution keeps them as `(in, out, ...)`,
    and code copied from one indexes them that way. Filter `o` starts at `o * in * taps`.
    """
    filters, channels, *kernel = w.shape
    return convolve(x, w.reshape(channels, filters, *kernel).swapaxes(0, 1), bias, **options)


@mistake("every group reads the first group's channels")
def group_offset_missing(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """A filter's channel `i` is the input's channel `group * channels_per_group + i`. Without the
    first term, all the groups see the same block. Add the offset.
    """
    channel = np.arange(x.shape[1]) % w.shape[1]
    return convolve(x[:, channel], w, bias, **options)


@mistake("the groups take turns at the channels instead of taking blocks")
def groups_interleaved(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """Groups own consecutive channels, so the channel axis splits as `(groups, per_group)`. Split
    the other way, they are dealt out like cards. A depthwise layer cannot tell the two apart.
    """
    channel = np.arange(x.shape[1]).reshape(w.shape[1], -1).T
    return convolve(x[:, channel.ravel()], w, bias, **options)


@mistake("the bias is added along the wrong axis of a channels-last result")
def bias_on_wrong_axis(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """This kernel works channels last, but its bias loop was written for channels first: it gives
    each bias one consecutive run of the buffer. Channels last, the channel changes at every entry.
    Add the bias along the axis that the layout names.
    """
    channels_last = np.moveaxis(convolve(x, w, **options), 1, -1).copy()
    if bias is not None:
        runs = channels_last.reshape(len(x), len(bias), -1)
        runs += bias[:, None]
    return np.moveaxis(channels_last, -1, 1)


@mistake("the bias is added once for each input channel")
def bias_per_input_channel(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """The bias sits inside the loop over input channels. A grey image, or a bias of zero, hides
    it. Start the sum from the bias, or add it once after the loop.
    """
    y = convolve(x, w, **options)
    for _ in range(w.shape[1]):
        y = add_bias(y, bias)
    return y


@mistake("every group uses the first group's bias")
def bias_restarts_in_each_group(
    x: Array, w: Array, bias: Array | None = None, **options: Any
) -> Array:
    """Inside a group the filters are counted from zero, and that count indexes the bias. The bias
    has one entry per output channel: slice it along with the weights.
    """
    g = describe(x, w, options)
    if bias is not None:
        bias = bias[np.arange(g.out_channels) % g.group_out_channels]
    return convolve(x, w, bias, **options)
