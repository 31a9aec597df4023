"""One formula on many devices, for each of JAX's three kinds of mesh axis.

Auto      XLA divides the work and adds the sums across devices. Nothing is needed here.
Explicit  Every array's type says how it is split, and JAX refuses a step that is ambiguous.
Manual    Inside `shard_map` a formula sees one shard, whose type says if the devices differ.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec, auto_axes

from convref.geometry import Shape


def let_xla_divide(formula: Callable[..., Array], *operands: Array, kept_axes: int) -> Array:
    """Call a formula as if Explicit axes were Auto, and say only how its result is split.

    The result's first `kept_axes` axes are split as the first operand's, and the others are whole.
    """
    shardings = [jax.typeof(operand).sharding for operand in operands]
    mesh = next((each.mesh for each in shardings if each.mesh.explicit_axes), None)
    if mesh is None:
        return formula(*operands)
    # An operand from outside the mesh joins it first, or its gradient would keep Auto axes.
    whole = NamedSharding(mesh, PartitionSpec())  # type: ignore[no-untyped-call]
    placed = [each * jnp.ones((), each.dtype, out_sharding=whole) for each in operands]
    kept = PartitionSpec(*shardings[0].spec[:kept_axes])  # type: ignore[no-untyped-call]
    divided = auto_axes(formula, axes=mesh.explicit_axes, out_sharding=NamedSharding(mesh, kept))
    result: Array = divided(*placed)
    return result


def zeros_beside(shape: Shape, first: Array, second: Array) -> Array:
    """Return zeros that, inside `shard_map`, may differ between devices as the operands may.

    Plain zeros count as one value that all devices share, and autodiff would sum its gradient.
    """
    zero = jnp.zeros_like(first, shape=()) + jnp.zeros_like(second, shape=())
    return jnp.broadcast_to(zero, shape)


def vary_like(array: Array, other: Array) -> Array:
    """Return the array, typed inside `shard_map` as differing between devices where `other` may."""
    return array + jnp.zeros_like(other, shape=()) if _inside_shard_map() else array


def sum_over_devices(gradient: Array, operand: Any) -> Array:
    """Inside `shard_map`, sum a gradient over the devices that share its operand, like jax.grad."""
    if not _inside_shard_map():
        return gradient
    shared = jnp.broadcast_to(jnp.zeros_like(operand, gradient.dtype, shape=()), gradient.shape)
    # Adding hands each device a copy of `shared`, and the gradient of a copy is a sum.
    _, pull_back = jax.vjp(lambda shared: shared + gradient, shared)
    total: Array = pull_back(vary_like(gradient, shared))[0]
    return total


def _inside_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)
