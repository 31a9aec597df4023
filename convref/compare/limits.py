"""How large a comparison may be. It holds several arrays of the input's size at once."""

from math import prod

from ..geometry import Geometry, Shape

MAX_VALUES = 160_000_000  # a colour photo of 53 megapixels
MAX_PRODUCTS = 10**12


def check_values(name: str, shape: Shape) -> None:
    """Refuse an array with too many values, from its shape alone."""
    if prod(shape) > MAX_VALUES:
        raise ValueError(f"{name} is too large: shape {shape}; the limit is {MAX_VALUES:,} values")


def check_geometry(geometry: Geometry) -> None:
    """Refuse a convolution whose arrays are too large, or that would run for hours."""
    check_values("the padded input", (*geometry.x_shape[:2], *geometry.padded_size))
    check_values("the output", geometry.y_shape)
    products = geometry.flops // 2
    if products > MAX_PRODUCTS:
        raise ValueError(
            f"the convolution takes {products:.1e} products and the limit is {MAX_PRODUCTS:.0e}; "
            "use a smaller kernel or a larger stride"
        )
