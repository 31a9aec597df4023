"""Pictures of a convolution: `scene` says which cells feed which, and `svg` draws them."""

from collections.abc import Sequence
from typing import Unpack

from numpy.typing import ArrayLike

from ..front.options import Options, PerAxis
from .scene import build_scene
from .svg import render


class Picture(str):
    """The text of an SVG file, which Jupyter shows as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def draw(
    x_shape: Sequence[int],
    w_shape: Sequence[int],
    *,
    view: str = "forward",
    position: PerAxis | None = None,
    animate: bool = False,
    x: ArrayLike | None = None,
    w: ArrayLike | None = None,
    dy: ArrayLike | None = None,
    output_padding: PerAxis = 0,
    **options: Unpack[Options],
) -> Picture:
    """Draw a 1-D or 2-D convolution as SVG, with one result and the cells that feed it lit.

    >>> picture = draw((4,), (2,), x=[1, 2, 3, 4], w=[1, 10], position=1)
    >>> "y[1] = 2×1 + 3×10 = 32" in picture
    True

    Args:
        x_shape: Spatial, such as `(5, 5)`, or the full shape that `convolve` would get.
        w_shape: Spatial, such as `(3, 3)`, or full if `x_shape` is.
        view: `"forward"`, `"transposed"`, `"input_gradient"`, `"weight_gradient"` or `"im2col"`.
        position: The result to light: a spatial index, or a full channels-first one.
            The default is the first of those that sum the most products.
        animate: Light every result in turn, unless the reader prefers reduced motion.
        x: Numbers to show in the input.
        w: Numbers to show in the weights.
        dy: Numbers to show in the output's gradient, in the two gradient views.
        output_padding: As for `convolve_transpose`, in the transposed view.
        **options: As for `convolve`.

    Returns:
        A `str` of SVG, without scripts or ids, which displays in Jupyter.

    Raises:
        ValueError: If the convolution is impossible, or has over 2,000 cells or 20,000 products.
    """
    values = {"x": x, "w": w, "dy": dy}
    scene = build_scene(x_shape, w_shape, view, values, output_padding, options)
    return Picture(render(scene, scene.step_at(position), animate))
