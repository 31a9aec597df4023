import math
import warnings
from dataclasses import replace

import numpy as np
import pytest

from convref.testing import Checker, make_target
from convref.testing.pytest_checks import run_as_test

CHECKERS = {}  # by name, since each lists the suite and the matrix makes its backend for each test


def strict_checker(backend):
    target = make_target(backend)

    def subject(*arguments, **keywords):
        with warnings.catch_warnings(action="error"), np.errstate(all="warn", under="ignore"):
            return target.subject(*arguments, **keywords)

    return Checker(replace(target, subject=subject), max_terms=math.inf)


@pytest.fixture
def certify(be):
    """Run a check as `parametrize_with_checks` does, but allow neither a warning nor a skip."""
    if be.name not in CHECKERS:
        CHECKERS[be.name] = strict_checker(be)

    def certify(check):
        try:
            run_as_test(CHECKERS[be.name], check)
        except pytest.skip.Exception as skip:
            pytest.fail(f"{check.case} was skipped: {skip}")

    return certify
