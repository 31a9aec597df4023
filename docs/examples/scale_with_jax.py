"""Learn a layer's filters from its outputs, with the batch split over every device."""

import argparse
import os
from functools import partial

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxlib import _jax

import convref

BATCH = 48  # over all devices, whose count must divide it
STEPS = 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
parser.add_argument("--processes", type=int, default=1, help="how many there are in all")
parser.add_argument("--process-id", type=int, default=0, help="which one this is, from 0")
arguments = parser.parse_args()

# On one machine, keep the devices' traffic off the network. NCCL serves GPUs, and Gloo CPUs.
if not arguments.coordinator or arguments.coordinator.startswith(("127.", "localhost:", "[::1]:")):
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    # Gloo listens on the address of the host's name, and JAX has no setting for that.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")

if arguments.coordinator:
    jax.distributed.initialize(
        arguments.coordinator,
        arguments.processes,
        arguments.process_id,
        coordinator_bind_address=arguments.coordinator,  # the default is every interface
        cluster_detection_method="deactivate",
        initialization_timeout=60,
    )
elif arguments.processes > 1:
    parser.error("--processes needs --coordinator")
if BATCH % jax.device_count():
    parser.error(f"{jax.device_count()} devices cannot share a batch of {BATCH} equally")

be = convref.get_backend("jax")
mesh = jax.make_mesh((jax.device_count(),), ("batch",))

# Every process draws the same data here, and hands each of its own devices one shard.
random = np.random.default_rng(0)
images = random.standard_normal((BATCH, 3, 16, 16), np.float32)
true_w = random.standard_normal((8, 3, 3, 3), np.float32)
by_batch = NamedSharding(mesh, PartitionSpec("batch"))
x = jax.make_array_from_callback(images.shape, by_batch, lambda shard: images[shard])
target = be.convolve(x, true_w, padding="same")  # split as x is


@jax.jit
def step(w, x, target):
    error = be.convolve(x, w, padding="same") - target
    dw = be.convolve_gradient(x, w, error, wrt="w", padding="same").dw  # summed across devices
    positions = error[:, 0].size
    return w - 0.2 * dw / positions, (error**2).mean()


print(f"processes: {jax.process_count()}, devices: {jax.device_count()}")
print(f"each device holds {target.addressable_shards[0].data.shape} of {target.shape}")
w = np.zeros_like(true_w)
for number in range(STEPS + 1):
    w, loss = jax.block_until_ready(step(w, x, target))
    if number % 5 == 0:
        print(f"step {number:2}: loss {loss:.6f}")
