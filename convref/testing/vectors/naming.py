"""Names the known mistake that gives the same results on the stored inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...dtypes import Array
from ..adapters.adapter import CallFailed
from ..cases.case import CANCELLING_DATA, PROBE_DATA
from ..diagnosis.naming import LARGEST_CASE, WRONG_MATCHES, is_decisive, is_wrong_where_small
from ..diagnosis.suspects import results_of, suspects_for
from ..mistakes import MISTAKES, Mistake
from .vector import Vector, is_exact


def name_mistake(
    seen: Mapping[Vector, Sequence[Array]], wrong: Collection[Vector], rounding: str | None
) -> Mistake | None:
    """Return the one mistake that has the results seen, where they are wrong and where not."""
    exact = [v for v in seen if v.case.work <= LARGEST_CASE and all(map(is_exact, v.results))]
    usable = [vector for vector in exact if is_decisive(vector.case)]

    def matches(mistake: Mistake) -> bool:
        wrong_matches = 0
        for vector in usable:
            try:
                case = replace(vector.case, rounding=rounding or vector.case.rounding)
                theirs = results_of(mistake, case, vector.inputs, vector.parameters)
            except (NotImplementedError, CallFailed):
                if vector in wrong:
                    return False
                continue
            if not all(map(np.array_equal, theirs, seen[vector])):
                return False
            wrong_matches += vector in wrong
        return wrong_matches >= WRONG_MATCHES

    named = list(filter(matches, suspects_for(next(iter(seen)).case)))
    if not named and _sums_in_a_narrow_format(seen, wrong):
        return MISTAKES["narrow_accumulator"]
    return named[0] if len(named) == 1 else None


def _sums_in_a_narrow_format(
    seen: Mapping[Vector, Sequence[Array]], wrong: Collection[Vector]
) -> bool:
    """Whether single products are right, and a layer is wrong only once its terms cancel."""
    right = {vector.case for vector in seen if vector not in wrong}
    return not any(vector.case.data in PROBE_DATA for vector in wrong) and any(
        any(map(is_wrong_where_small, vector.results, seen[vector]))
        for vector in wrong
        if vector.case.data in CANCELLING_DATA
        if replace(vector.case, data="integers") in right
    )
