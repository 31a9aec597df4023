import math
import warnings

import numpy as np
import pytest

from convref.testing import Checker
from convref.testing.adapters.backends import BackendAdapter
from convref.testing.pytest_checks import run_as_test

CHECKERS = {}  # by name, since each lists the suite and the matrix makes its backend for each test


class WarningsAreErrors(BackendAdapter):
    def invoke(self, *arguments):
        with warnings.catch_warnings(action="error"), np.errstate(all="warn", under="ignore"):
            return super().invoke(*arguments)


@pytest.fixture
def certify(be):
    """Run a check as `parametrize_with_checks` does, but allow neither a warning nor a skip."""
    if be.name not in CHECKERS:
        CHECKERS[be.name] = Checker(WarningsAreErrors(be), max_terms=math.inf)

    def certify(check):
        try:
            run_as_test(CHECKERS[be.name], check)
        except pytest.skip.Exception as skip:
            pytest.fail(f"{check.case} was skipped: {skip}")

    return certify
