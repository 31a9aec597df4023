"""Small copies of the layers that real networks use, since those are what fast paths are for.

A fast path is guarded by a kernel size, a stride or a round number of channels, so an edge case
never reaches it. None has a bias here: the suite runs each one without and with.
"""

from dataclasses import replace
from functools import partial
from itertools import product

from .case import Case

_dense = partial(Case, batch=2, channels=4, filters=6, size=(10, 12))
_three = partial(_dense, kernel=(3, 3))
_pointwise = partial(_dense, kernel=(1, 1))
_depthwise = partial(Case, batch=2, groups=8, size=(9, 20), kernel=(3, 3))

KERNEL_SIZES = {
    "five_by_five": _dense(channels=1, filters=20, kernel=(5, 5)),
    "five_by_five_padded": _dense(batch=4, kernel=(5, 5), padding=2),
    "five_by_five_strided": _dense(size=(11, 14), kernel=(5, 5), stride=2, padding=2),
    "seven_by_seven": _dense(size=(9, 17), kernel=(7, 7)),
    "stem": _dense(channels=3, filters=16, size=(16, 16), kernel=(7, 7), stride=2, padding=3),
    "wide_stem": _dense(channels=3, size=(19, 23), kernel=(11, 11), stride=4, padding=2),
    "one_row_kernel": _dense(kernel=(1, 3), padding=((0, 0), (1, 1))),
    "one_column_kernel": _dense(kernel=(7, 1), padding=((3, 3), (0, 0))),
}

STEPS = {
    "halving": _three(channels=18, filters=20, size=(8, 12), stride=2, padding=1),
    "halving_unpadded": _three(batch=9, size=(7, 10), stride=2),
    "two_by_two_patches": _dense(batch=8, kernel=(2, 2), stride=2),
    "three_by_three_patches": _three(batch=32, size=(9, 12), stride=3),
    "eight_by_eight_patches": _dense(channels=3, size=(16, 24), kernel=(8, 8), stride=8),
    "four_by_four_halving": _dense(batch=64, channels=1, kernel=(4, 4), stride=2, padding=1),
    "rows_strided": _three(stride=(2, 1)),
    "columns_strided": _three(size=(4, 261), stride=(1, 2)),
    "atrous": _three(batch=9, channels=17, size=(5, 19), dilation=2, padding=2),
    "far_atrous": _three(batch=1, size=(14, 131), dilation=12, padding=12),
}

POINTWISE = {
    "bottleneck": _pointwise(batch=1, channels=128, filters=64, size=(4, 8)),
    "projection": _pointwise(batch=3, channels=32, filters=128, size=(6, 8), stride=2),
    "classifier": _pointwise(batch=16, channels=40, filters=1_031, size=(1, 1)),
    "pointwise_grouped": _pointwise(groups=4, channels=19, filters=9, size=(3, 5)),
    "pointwise_every_option": _pointwise(groups=2, stride=2, padding=1, dilation=2),
    "channel_scale": _depthwise(kernel=(1, 1)),
}

GROUPED = {
    "depthwise_halving": _depthwise(groups=32, size=(8, 12), stride=2, padding=1),
    "depthwise_five": _depthwise(kernel=(5, 5)),
    "halving_five": _depthwise(groups=6, size=(28, 28), kernel=(5, 5), stride=2, padding=2),
    "depthwise_seven": _depthwise(kernel=(7, 7), padding=3),
    "depthwise_atrous": _depthwise(dilation=2, padding=2),
    "depthwise_times_four": _depthwise(batch=9, groups=3, filters=4, size=(5, 6)),
    "many_groups": _depthwise(batch=1, groups=259, size=(3, 5)),
    "grouped_halving": _three(groups=2, channels=9, filters=67, size=(5, 6), stride=2, padding=2),
    "cardinal": _three(groups=8, channels=4, filters=4, size=(6, 6), padding=1),
}

# Whole tiles of channels, which is where a tail loop runs once too often.
ROUND_NUMBERS = {
    "all_round": _three(channels=32, filters=32, size=(4, 32), padding=1),
    "all_round_unpadded": _three(batch=1, channels=64, filters=256, size=(6, 6)),
    "residual": _three(batch=1, channels=64, filters=64, size=(7, 7), padding=1),
    "last_stage": _three(channels=256, filters=16, size=(2, 2), padding=1),
    "round_rows": _three(batch=1, channels=8, filters=8, size=(10, 130)),
}

# One axis past the reach of an 8-bit or a 16-bit counter, and the rest small.
ONE_LONG_AXIS = {
    "long_batch": Case(batch=261, channels=2, filters=3, size=(2, 3), kernel=(2, 2)),
    "long_channels": Case(channels=3_701, size=(3, 4), kernel=(3, 3)),
    "long_kernel": Case(filters=2, size=(2, 270), kernel=(1, 259)),
    "long_column": Case(filters=2, size=(300, 2), kernel=(9, 2)),
    "tall_image": Case(size=(32_771, 2), kernel=(2, 2)),
}

LAYERS = KERNEL_SIZES | STEPS | POINTWISE | GROUPED | ROUND_NUMBERS | ONE_LONG_AXIS


def layers(ndim: int) -> dict[str, Case]:
    """Return the layers at this rank, each named with its input's width."""
    return {f"{name}_{case.size[-1]}_wide": _fit(case, ndim) for name, case in LAYERS.items()}


def small_values(ndim: int) -> dict[str, Case]:
    """Return tiny cases that give each option every small value, for a fault at only one."""
    cases = {}
    for taps in product((1, 2, 3, 5), repeat=2):  # no options, and few enough terms for any loop
        size = (taps[0] + 1, taps[1] + 2)
        small = Case(batch=2, channels=2, filters=2, size=size, kernel=taps)
        cases[f"kernel_{taps[0]}_by_{taps[1]}"] = small
    for n in range(4, 16):
        # Batch, channels and filters also take each value from 4 to 15, at different n.
        batch, channels, filters = (4 + (n + shift) % 12 for shift in (0, 4, 8))
        square = Case(channels=2, filters=filters, size=(n + 1, n + 3), kernel=(n, n))
        cases[f"kernel_{n}"] = replace(square, padding=n // 2 * (n % 4 == 1), bias=n % 2 == 1)
        cases[f"groups_{n}"] = Case(groups=n, channels=1 + n % 2, size=(3, n), kernel=(2, 3))
        small = Case(batch=batch, channels=channels, filters=2, size=(n, n + 1), kernel=(3, 3))
        cases[f"counts_{n}"] = small
        if n < 10:
            long = Case(channels=2, filters=2, size=(2 * n + 3, 3 * n + 2), kernel=(3, 3))
            cases[f"stride_{n}"] = replace(long, stride=n)
            cases[f"dilation_{n}"] = replace(long, dilation=n)
            cases[f"padding_{n}"] = replace(long, padding=n)
    return {f"{name}_{case.size[-1]}_wide": _fit(case, ndim) for name, case in cases.items()}


def _fit(case: Case, ndim: int) -> Case:
    """Keep a small square kernel a cube on three axes, as a fast path there expects."""
    fitted = case.with_rank(ndim)
    taps = case.kernel[0]
    if ndim == 3 and case.kernel == (taps, taps) and taps <= 3 and case.dilation == 1:
        return replace(fitted, size=(taps + 1, *case.size), kernel=(taps,) * 3)
    return fitted
