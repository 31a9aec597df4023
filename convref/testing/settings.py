"""The checker's keywords."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .cases.case import OPERATIONS
from .cases.features import Names, feature_names
from .expectations.bounds import check_accuracy


@dataclass(kw_only=True)
class Settings:
    """The keywords of `check`, `Checker` and `parametrize_with_checks`, and of the command.

    Attributes:
        gradient: A function `g(x, w, dy, ...)` that returns `(dx, dw, db)`, with `None` for any
            that `skip` names. For an activation it is `g(y, dy)`, and returns `dx`.
        op: The `Backend` method that the function stands for. The default is `"convolve"`, and
            every operation for a backend.
        ndim: The number of spatial axes.
        skip: Features to leave out, such as `"groups"`, `"nan"` or `"db"`.
        include: Features to add, such as `"same"`. A backend has them all.
        require: Features that must be tested, such as `"stride"` or `"dw"`, or else the report is
            incomplete. They are included too.
        arrays: What the functions take and return: `"numpy"`, `"torch"` or `"jax"`.
        device: Where those arrays go, such as `"cuda"`.
        seed: Chooses the values, and the shapes of the generated cases.
        max_terms: Leaves out cases with more multiplications than this. The default is 100,000
            for code that loops over output positions in Python, and otherwise no limit.
        accuracy: The error model: `"componentwise"`, or `"normwise"` for Winograd and FFT. The
            default is what a backend declares, and componentwise for a function.
    """

    gradient: Callable[..., Any] | None = None
    op: str | None = None
    ndim: int = 2
    skip: Names = ()
    include: Names = ()
    require: Names = ()
    arrays: str = "numpy"
    device: Any = None
    seed: int = 0
    max_terms: float | None = None
    accuracy: str | None = None

    def __post_init__(self) -> None:
        if self.op not in (None, *OPERATIONS):
            raise ValueError(f"op={self.op!r} is not one of {', '.join(OPERATIONS)}")
        for name, value, least in (("ndim", self.ndim, 1), ("seed", self.seed, 0)):
            if not isinstance(value, int) or value < least:
                raise ValueError(f"{name}={value!r} must be an integer of at least {least}")
        if self.max_terms is not None and not self.max_terms >= 1:
            raise ValueError(f"max_terms={self.max_terms!r} must be at least 1")
        if self.accuracy is not None:
            check_accuracy(self.accuracy)
        for name in ("skip", "include", "require"):
            setattr(self, name, feature_names(name, getattr(self, name)))
            if name != "skip" and (both := sorted(getattr(self, name) & self.skip)):
                raise ValueError(f"{', '.join(both)} is in both skip and {name}")

    def as_source(self) -> list[str]:
        """Return, as Python, the keywords that say how a function is called."""
        values = {"op": self.op, "arrays": self.arrays, "device": self.device and str(self.device)}
        return [
            f"{name}={each!r}" for name, each in values.items() if each != getattr(Settings, name)
        ]
