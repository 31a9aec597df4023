"""Run a script as `python on_loopback.py SCRIPT ARGUMENTS`, with JAX's collectives on 127.0.0.1.

Gloo listens on whatever address the host's name has, and JAX has no public setting for it.
"""

import runpy
import sys
from functools import partial

from jaxlib import _jax

made = []


def on_loopback(make, **arguments):
    made.append(make(hostname="127.0.0.1", **arguments))
    return made[-1]


_jax.make_gloo_tcp_collectives = partial(on_loopback, _jax.make_gloo_tcp_collectives)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
assert made, "JAX no longer makes its collectives with make_gloo_tcp_collectives"
