"""Calls a backend through its public methods."""

from dataclasses import replace
from typing import Any

from ...backend import Backend
from ...dtypes import Array
from ...registry import backend_names
from ..cases.case import CONVOLUTION_GRADIENTS, OPERATIONS, QUANTIZED, Case
from ..expectations.bounds import check_accuracy
from ..settings import Settings
from .adapter import Adapter, operation_keywords
from .snippets import Snippet, source_of


class BackendAdapter(Adapter):
    """One operation of a backend and its gradient, or all of them."""

    is_backend = True

    def __init__(self, backend: Backend, settings: Settings) -> None:
        if (
            settings.gradient
            or settings.activation
            or settings.device
            or settings.arrays != "numpy"
        ):
            raise TypeError(
                "gradient=, activation=, arrays= and device= go with a function, not with a backend"
            )
        if settings.op in QUANTIZED or "bfloat16" in {*settings.dtype, *settings.include}:
            raise TypeError("a backend has no bfloat16 and no integer operations; check a function")
        self.settings, op = settings, settings.op
        self._backend, self.name, self.snippet = backend, backend.name, _source(backend)
        self.accuracy = check_accuracy(backend.accuracy)
        replace(settings, accuracy=settings.accuracy or self.accuracy)  # refuses a bad mix
        chosen = [name for name in OPERATIONS if op in (None, name, name.removesuffix("_gradient"))]
        self.keywords = {name: operation_keywords(name) for name in chosen}

    def invoke(self, case: Case, arrays: list[Array], keywords: dict[str, Any]) -> Any:
        wrt = {"wrt": case.wrt} if case.operation in CONVOLUTION_GRADIENTS else {}
        if not case.prepared:
            return getattr(self._backend, case.operation)(*arrays, **keywords, **wrt)
        x, w, *dy = arrays
        prepared = self._backend.prepare(w, **keywords)
        return prepared.gradient(x, *dy, wrt=case.wrt) if dy else prepared(x)


def _source(backend: Backend) -> Snippet:
    if backend.name in backend_names():
        call = f"get_backend({backend.name!r}, threads={backend.threads})"
        return Snippet(call, ("from convref import get_backend",))
    if type(backend).__init__ is not Backend.__init__:
        return source_of(backend, "backend")  # its arguments are unknown
    source = source_of(type(backend), "backend")
    return Snippet(f"{source.expression}(threads={backend.threads})", source.setup)
