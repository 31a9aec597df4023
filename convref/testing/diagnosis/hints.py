"""Hints: failures that point to a keyword, and not to a bug."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..adapters.adapter import Adapter
from ..cases.case import ACTIVATIONS, Case
from ..cases.features import FEATURES, features_of
from ..cases.space import Change, changed
from ..expectations.bounds import ELEMENTWISE_BOUNDS
from ..expectations.elementwise import operand_names
from ..running.outcome import Outcome
from ..running.suite import Check
from .trials import Run

NEARLY_ALL = 0.9


def hints(adapter: Adapter, run: Run, outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Say which features fail as a whole, or which keyword would make the code right."""
    judged = [each for each in outcomes if each.skipped is None]
    if not any(each.faults for each in judged):
        return
    first = [each for each in judged if each.check.case.operation == judged[0].check.case.operation]
    if (
        not adapter.is_backend
        and _failing_share(first) > 1 / 2
        and (hint := _other_keywords(adapter, run, first))
    ):
        yield hint
    else:
        yield from _whole_features(judged)


def _failing_share(outcomes: Sequence[Outcome]) -> float:
    return sum(bool(each.faults) for each in outcomes) / max(len(outcomes), 1)


def _whole_features(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Name the few features without which every check passes, if most checks with each fail."""
    left = [(each, features_of(each.check.case)) for each in outcomes]
    lines: list[tuple[str, str]] = []
    while failed := Counter(name for each, names in left if each.faults for name in names):
        used = Counter(name for _, names in left for name in names)
        whole = [
            name for name in FEATURES if used[name] / 2 < failed[name] and used[name] < len(left)
        ]
        if not whole:
            return
        name = max(
            whole,
            key=lambda name: (
                failed[name] > NEARLY_ALL * used[name],
                failed[name] ** 2 / used[name],
            ),
        )
        count = "All" if failed[name] == used[name] else f"{failed[name]} of the"
        lines.append(
            (name, f"{count} {used[name]} {'other ' * bool(lines)}checks that use {name} fail")
        )
        left = [(each, names) for each, names in left if name not in names]
    names = [name for name, _ in lines]
    if len(names) <= 3 and not {"dx", "dw", "db", "gradient"} & {*names}:
        yield (
            f"{'. '.join(line for _, line in lines)}, and the rest pass. If the code is not "
            f"meant to support {' or '.join(names)}, pass skip={names} (--skip {','.join(names)})."
        )


def _other_keywords(adapter: Adapter, run: Run, outcomes: Sequence[Outcome]) -> str | None:
    """Try the code as another operation, at another rank, and so on."""
    if any(each.cost for each in outcomes):
        return None
    messages = [
        str(fault.actual) for each in outcomes for fault in each.faults if fault.kind == "exception"
    ]
    if (
        adapter.settings.arrays == "numpy"
        and len(messages) == len(outcomes)
        and "Tensor" in messages[0]
    ):
        return "The code seems to want tensors: pass arrays='torch' (--arrays torch)."
    like = outcomes[0].check.case
    for keywords, cases in _alternatives(adapter, like):
        if cases and all(run(Check("alternative", case)).passed for case in cases):
            if not keywords:
                return None
            python = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
            shell = " ".join(
                f"--{name.replace('_', '-')} {value}" for name, value in keywords.items()
            )
            return f"A few cases pass with {python} ({shell}), so that is probably what was meant."
    return None


def _alternatives(adapter: Adapter, like: Case) -> Iterator[tuple[Change, list[Case]]]:
    """Yield other keywords, each with some cases that they would give; first, the present ones."""
    if not like.is_convolution:
        for name in (like.operation, *ELEMENTWISE_BOUNDS):
            if len(operand_names(name)) == len(operand_names(like.operation)):
                keywords = {} if name == like.operation else {"op": name}
                yield keywords, [Case(name, "reals", like.dtype, size=(3, n)) for n in (5, 8)]
        return

    def cases(ndim: int, change: Change) -> list[Case]:
        shapes = [(2, 3, 5, (7, 9), (2, 4)), (1, 4, 4, (6, 6), (3, 3))]
        drawn = (
            Case(
                like.operation,
                dtype=like.dtype,
                batch=n,
                channels=c,
                filters=o,
                size=size,
                kernel=kernel,
                wrt=like.wrt,
                accuracy=like.accuracy,
            ).with_rank(ndim)
            for n, c, o, size, kernel in shapes
        )
        fitted = (case and space.fit(case) for case in (changed(each, change) for each in drawn))
        return [case for case in fitted if case]

    space, ndim = adapter.settings.space, len(like.size)
    other = (
        like.operation.replace("_transpose", "")
        if like.is_transposed
        else like.operation.replace("convolve", "convolve_transpose")
    )
    yield {}, cases(ndim, {})
    yield {"op": other}, cases(ndim, {"operation": other})
    if not space.fixed:
        for rank in sorted({1, 2, 3} - {ndim}) if not space.choices else ():
            yield {"ndim": rank}, cases(rank, {})
        spatial = "DHW"[-ndim:]
        for kernel_layout in (f"{spatial}IO", f"O{spatial}I", f"OI{spatial}") if ndim <= 3 else ():
            layouts = {"layout": f"N{spatial}C", "kernel_layout": kernel_layout}
            yield layouts, cases(ndim, layouts)
        for name in ACTIVATIONS:
            yield {"activation": name}, cases(ndim, {"activation": name})
