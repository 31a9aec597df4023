import os

import pytest

import convref


@pytest.fixture(scope="session", params=convref.backend_names())
def be(request):
    """Each registered backend in turn. In CI, one that cannot load is a failure."""
    try:
        # Three threads split work unevenly, and reach the threaded paths on any machine.
        return convref.get_backend(request.param, threads=3)
    except convref.BackendUnavailableError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))
