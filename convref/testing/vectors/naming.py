"""Names the known mistake that gives the same results on the stored inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...dtypes import Array
from ..adapters.adapter import CallFailed
from ..diagnosis.naming import LARGEST_CASE, WRONG_MATCHES
from ..diagnosis.suspects import results_of, suspects_for
from ..mistakes import Mistake
from .vector import Vector, is_exact


def name_mistake(
    seen: Mapping[Vector, Sequence[Array]], wrong: Collection[Vector], rounding: str | None
) -> Mistake | None:
    """Return the one mistake that has the results seen, where they are wrong and where not."""
    usable = [v for v in seen if v.case.work <= LARGEST_CASE and all(map(is_exact, v.results))]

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
    return named[0] if len(named) == 1 else None
