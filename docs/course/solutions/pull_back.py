"""`jax.vjp` pulls any dy back. The gradient of a sum pulls back a dy of all ones."""

import jax

jax.config.update("jax_enable_x64", True)  # or JAX rounds float64 operands to float32


def convolve(x, w):
    """x (N, C, L), w (O, C, K) -> y (N, O, L - K + 1)."""
    return jax.lax.conv_general_dilated(x, w, (1,), "VALID", precision="highest")


@jax.jit
def gradient(x, w, dy):
    """Return (dx, dw, db). There is no bias, so db is None."""
    _, pull_back = jax.vjp(convolve, x, w)
    dx, dw = pull_back(dy)
    return dx, dw, None
