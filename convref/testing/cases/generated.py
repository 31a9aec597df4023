"""The generator of cases. It draws from a seed, or from a tool such as Hypothesis.

A real bug needs two or three conditions at once, a relation between sizes, or one huge count. So
each field is drawn from a class of values, some fields are tied to others, and a field that would
make the case costly stays small. Thousands of such cases then take seconds.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

from ...front.options import PADDING_MODES, PADDING_NAMES
from ...geometry import Shape, ceil_div, window_size
from ..expectations.elementwise import ROW_OPERATIONS
from .case import (
    ALL_CONVOLUTIONS,
    BYTES,
    CONVOLUTION_GRADIENTS,
    FLOATS,
    QUANTIZED,
    TRANSPOSES,
    ZERO_POINTS,
    Case,
    collapse,
)
from .classes import STEPS, STYLES, Choose, Style, count_below, seeded_choice, shuffled
from .features import BACKEND_FEATURES, features_of
from .memory import MEMORY_ORDERS
from .space import COUNTS, Change, Space

MOST_TERMS = 600_000
REAL_LAYER = 2**28  # terms: more than in a layer of ResNet-50, on one image
SHARES = (*[1 / 100] * 3, *[1 / 30] * 4, *[1 / 10] * 3, 1 / 3, 1)  # of that, for one case
TERMS_PER_ENTRY = 8  # what an array's entry costs, to draw and to compare


@dataclass(frozen=True)
class Generator:
    """Draws cases of one operation that some code can take.

    >>> case = next(Generator("convolve", ndim=1, features={"float32"}).cases(0, ["integers"]))
    >>> case.options, len(case.size)
    ({}, 1)

    Attributes:
        operation: The name of a `Backend` method.
        ndim: The number of spatial axes.
        features: The features that the cases may use.
        space: The values that their fields may have.
        orders: The memory orders that their operands may have.
        max_terms: The most multiplications in a case, if that is to be below the usual.
    """

    operation: str
    ndim: int = 2
    features: Collection[str] = BACKEND_FEATURES
    space: Space = field(default_factory=Space)
    orders: Sequence[str] = tuple(MEMORY_ORDERS)
    max_terms: float | None = None

    @cached_property
    def most_terms(self) -> int:
        """The size of the largest case. It is more where the code supports no small shapes."""
        ones = (1,) * self.ndim
        smallest = self.space.fit(
            Case(
                "convolve" if self.operation in QUANTIZED else self.operation,
                "reals",
                size=ones,
                kernel=ones,
            )
        )
        least = smallest.work if smallest else 1
        usual = max(MOST_TERMS, least, min(150 * least, REAL_LAYER))
        return int(min(usual, self.max_terms or usual))

    def cases(self, seed: int | str, data: Sequence[str]) -> Iterator[Case]:
        """Yield cases with these kinds of data, for as long as any can be drawn."""
        choose = seeded_choice(seed)
        while case := next(filter(None, (self.draw(choose, data) for _ in range(200))), None):
            yield case

    def draw(self, choose: Choose, data: Sequence[str]) -> Case | None:
        """Draw one case, or None if its fields turn out not to fit together."""
        fields = {"data": choose(data), "seed": choose(range(1000))} | self._storage(choose)
        try:
            is_convolution = self.operation in ALL_CONVOLUTIONS
            fields |= self._convolution(choose) if is_convolution else self._elementwise(choose)
            fields |= self._quantization(choose, fields) if self.operation in QUANTIZED else {}
            case = self.space.fit(Case(self.operation, **fields))
        except ValueError:
            return None
        if case is None or case.work > self.most_terms:
            return None
        return case if features_of(case) <= {*self.features, *case.gradients} else None

    def _sometimes(self, choose: Choose, feature: str, share: float) -> bool:
        return feature in self.features and choose(range(60)) >= 60 * (1 - share)

    def _storage(self, choose: Choose) -> Change:
        """Draw the dtype, and a memory order for each operand."""
        dtypes = BYTES if self.operation in QUANTIZED else FLOATS
        dtype = choose([each for each in dtypes if each in self.features] or dtypes)
        if not self._sometimes(choose, "strided_input", 1 / 3):
            return {"dtype": dtype}
        return {"dtype": dtype, "memory": collapse(tuple(choose(self._orders) for _ in range(3)))}

    @cached_property
    def _orders(self) -> list[str]:
        allowed = {*self.features, Case.dtype}
        usable = [each for each in self.orders if features_of(Case(memory=each)) <= allowed]
        return 3 * [each for each in usable if each in ("contiguous", "channels_last")] + usable

    def _convolution(self, choose: Choose) -> Change:
        style = choose(STYLES)
        options = self._options(choose, style)
        fields = options | self._sizes(choose, _Layer(options, self.operation), style)
        fields |= {name: _plain(name, options[name]) for name in options.keys() - {"kernel"}}
        is_forward = self.operation not in (*CONVOLUTION_GRADIENTS, "convolve_integer")
        fields["bias"] = is_forward and self._sometimes(choose, "bias", 1 / 2)
        return fields | self._front(choose, options["padding"]) | self.space.fixed

    def _options(self, choose: Choose, style: Style) -> Change:
        """Draw the kernel's size and the options, with a value for each axis."""
        axes, is_usual = range(self.ndim), style.is_usual

        def snap(name: str, values: Any) -> Any:
            values = self.space.snap(name, values, self.ndim)
            return (values,) * self.ndim if isinstance(values, int) else values

        def option(name: str, share: float, values: Callable[[int], Sequence[int]]) -> Any:
            """Leave an option at its default, or give it one value, or one for each axis."""
            default = getattr(Case, name)
            if not self._sometimes(choose, name, share):
                return snap(name, default)
            if is_usual or not self._sometimes(choose, "per_axis", 2 / 5):
                return snap(name, choose(values(-1)))
            return snap(name, tuple(choose(choose([[default], *[values(a)] * 2])) for a in axes))

        def pads(axis: int) -> list[int]:
            span = window[axis]
            odd = [1, 1, 2, span - 1, kernel[axis], span + 1, choose(STEPS)]
            return [span // 2] * 3 + ([1] if is_usual else odd)

        kernel = tuple(choose(choose(style.taps)) for _ in axes)
        is_square = is_usual or choose([True, False])
        kernel = snap("kernel", kernel[:1] * self.ndim if is_square else kernel)
        stride = option("stride", 0.4, lambda a: [2] if is_usual else [*STEPS, *[kernel[a]] * 4])
        steps = [*STEPS, count_below(choose, 2**8)]
        dilation = option("dilation", 0.1 if is_usual else 0.35, lambda _: steps)
        window = window_size(kernel, dilation)
        padding = option("padding", 0.6, pads)
        if self._sometimes(choose, "asymmetric", 1 / 5):
            sides = (tuple(choose([0, 0, 0, *pads(axis)]) for _ in range(2)) for axis in axes)
            padding = snap("padding", tuple(sides))
        if self._sometimes(choose, "same" if max(stride) == 1 else "same_strided", 1 / 6):
            padding = snap("padding", "same")
        options = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding}
        if not isinstance(padding, str):
            options["padding"] = tuple((n, n) if isinstance(n, int) else n for n in padding)
            if self.operation in TRANSPOSES:
                room = list(map(max, stride, dilation))
                options["output_padding"] = option("output_padding", 0.6, lambda a: range(room[a]))
        return options

    def _sizes(self, choose: Choose, layer: "_Layer", style: Style) -> Change:
        """Draw the counts and the sides in any order. The first may be huge; the rest fit in."""
        sides = [str(axis) for axis in range(self.ndim)]
        by_output = choose([False, False, True])

        def fields(numbers: dict[str, int]) -> Change:
            size = layer.size([numbers.get(side, 1) for side in sides], by_output)
            drawn = {name: numbers.get(name, 1) for name in COUNTS} | {"size": size}
            return {name: self.space.snap(name, each, self.ndim) for name, each in drawn.items()}

        first, *others = self._ties(choose, sides, style)
        numbers = dict.fromkeys(first, int(choose(choose(style.first))))
        if style.is_deep:
            numbers["filters"] = int(choose(choose(style.first)))
        slack = 2 * TERMS_PER_ENTRY if self.space.choices else 2  # it may have no cheap shapes
        if (cost := layer.cost(**fields(numbers))) > max(self.most_terms, MOST_TERMS) * slack:
            raise ValueError("it costs too much already")
        share = 1 if style.is_deep else choose(SHARES) * (3 if style.is_usual else 1)
        share = share if self.most_terms <= MOST_TERMS else share**0.5
        budget = min(max(self.most_terms * share, 3 * cost), self.most_terms)
        for tied in others:
            tries = (
                numbers | dict.fromkeys(tied, int(choose(choose(style.others)))) for _ in range(3)
            )
            numbers = next((n for n in tries if layer.cost(**fields(n)) <= budget), numbers)
        return fields(numbers)

    def _ties(self, choose: Choose, sides: list[str], style: Style) -> list[list[str]]:
        """Return the fields to draw, in sets that share one value. The others stay at one."""
        any_sides, square = [[side] for side in sides], [sides]
        if style.is_deep:
            groups = [["groups"]] * self._sometimes(choose, "groups", 1 / 5)
            return [["channels"], *groups, *choose([any_sides, square]), ["batch"]]
        counts = [["channels", "filters"]] * 6
        if "groups" in self.features:
            depthwise = [["groups"]] * (4 if style.is_usual else 2) + [["groups", "filters"]]
            counts += depthwise + [["groups", "channels", "filters"]] * 2
        shapes = [any_sides] * 5 + [square] * 4 + [[sides[-1:]], [sides[:1]]]
        sets = shuffled(choose, [["batch"], *[[name] for name in choose(counts)], *choose(shapes)])
        if choose([False, False, False, True]):
            return shuffled(choose, [sets[0] + sets[1], *sets[2:]])
        return sets

    def _front(self, choose: Choose, padding: Any) -> Change:
        """Draw what a backend's front end deals with."""
        fields: Change = {}
        if self.operation not in TRANSPOSES:
            fields["prepared"] = self._sometimes(choose, "prepared", 1 / 5)
            if self._sometimes(choose, "padding_mode", 1 / 5):
                fields["padding_mode"] = choose(PADDING_MODES[1:])
                if padding == "same":
                    fields["padding"] = choose([name for name in PADDING_NAMES if name != "valid"])
        if self.ndim <= 4 and self._sometimes(choose, "layout", 1 / 4):  # the axes with letters
            spatial = "TDHW"[-self.ndim :]
            any_order = "".join(shuffled(choose, choose(["NC", "NC", "C"]) + spatial))
            fields["layout"] = choose([f"N{spatial}C", any_order])
            fields["kernel_layout"] = "".join(shuffled(choose, "OI" + spatial))
        return fields

    def _quantization(self, choose: Choose, fields: Change) -> Change:
        """Draw the weights' dtype, the zero points in use, and what each channel has its own of."""
        has_scales = self.operation == "convolve_quantized"
        zeros = [
            name for name in ZERO_POINTS[: 2 + has_scales] if self._sometimes(choose, name, 2 / 3)
        ]
        is_each = {
            "w_scale": has_scales and self._sometimes(choose, "per_channel", 1 / 2),
            "w_zero": "w_zero" in zeros and self._sometimes(choose, "per_channel_zero", 1 / 3),
        }
        weights = choose(["int8", fields["dtype"]])
        return {
            "weights": weights,
            "zeros": tuple(zeros),
            "per_channel": tuple(filter(is_each.get, is_each)),
        }

    def _elementwise(self, choose: Choose) -> Change:
        rank = choose([1, 2, 3, 4])
        size = (*[choose(range(1, 6)) for _ in range(rank - 1)], count_below(choose, 2**8))
        fields: Change = {"size": size}
        if self.operation in ROW_OPERATIONS and self._sometimes(choose, "axis", 1 / 2):
            fields["axis"] = choose(range(-rank, rank))
        if self.operation in ("add", "multiply") and self._sometimes(choose, "broadcast", 2 / 3):
            fields["broadcast"] = tuple(choose(["", "a", "b"]) for _ in size)
        return fields


class _Layer:
    """The arithmetic of a convolution whose options are drawn, and whose sizes are not yet."""

    def __init__(self, options: Change, operation: str) -> None:
        self._transposed, self._taps = operation in TRANSPOSES, prod(options["kernel"])
        window = window_size(options["kernel"], options["dilation"])
        is_named = isinstance(options["padding"], str)
        pads = [span - 1 for span in window] if is_named else map(sum, options["padding"])
        # For each axis: the stride, the padding, and the cells that the first output takes.
        self._axes = [(s, p, span - p) for s, p, span in zip(options["stride"], pads, window)]

    def size(self, numbers: list[int], by_output: bool) -> Shape:
        """Return the input's sides. A number that is too small for one counts outputs instead."""
        sides = []
        for n, (step, _, first) in zip(numbers, self._axes):
            if self._transposed:
                sides.append(max(n, ceil_div(1 - first, step) + 1))
            else:
                sides.append(max(first + (n - 1) * step, 1) if by_output or n < first else n)
        return tuple(sides)

    def cost(self, batch: int, groups: int, channels: int, filters: int, size: Shape) -> int:
        """Return the multiplications, or what the largest array costs if that is more."""
        outputs = padded = 1
        for n, (step, pads, first) in zip(size, self._axes):
            count = (n - 1) * step + first if self._transposed else (n - first) // step + 1
            outputs, padded = outputs * count, padded * (max(n, count) + pads)
        weights = channels * filters * self._taps
        entries = max(batch * channels * prod(size), batch * filters * outputs, weights)
        terms = batch * max(weights * outputs, channels * padded)
        return groups * max(terms, TERMS_PER_ENTRY * entries)


def _plain(name: str, values: Any) -> Any:
    """Return an option as one integer, where that says the same."""
    shared = collapse(collapse(values)) if name == "padding" else collapse(values)
    return shared if isinstance(shared, int) else values
