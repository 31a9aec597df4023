"""The libraries that the backends are measured against. Each is imported only if it is used."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..dtypes import Array
from ..geometry import Shape
from .contenders import Contender, Operands
from .layers import Layer
from .timing import Call

TORCH, TORCH_CHANNELS_LAST, ONNX_RUNTIME = "torch", "torch-nhwc", "onnxruntime"
DIRECT_PEERS = (TORCH, TORCH_CHANNELS_LAST, ONNX_RUNTIME)
NCNN = "ncnn"  # the peer that uses Winograd's algorithm

Step = tuple[Layer, Array, Array]  # a layer, its weights and its bias


class Torch:
    """PyTorch. For channels last, operands are converted before the timing starts."""

    accuracy = "componentwise"

    def __init__(self, threads: int, channels_last: bool = False) -> None:
        self.name = TORCH_CHANNELS_LAST if channels_last else TORCH
        self._torch = import_module("torch")
        self._torch.set_num_threads(threads)

    def layer_calls(self, layer: Layer, operands: Operands) -> Mapping[str, Call]:
        torch, g = self._torch, layer.geometry
        x, w, bias, dy = map(torch.from_numpy, operands)
        if g.ndim > 3 or any(before != after for before, after in g.padding):
            return {}  # PyTorch has no such convolution
        if self.name == TORCH_CHANNELS_LAST:
            if g.ndim == 1:
                return {}
            order = torch.channels_last if g.ndim == 2 else torch.channels_last_3d
            x, w, dy = (array.contiguous(memory_format=order) for array in (x, w, dy))
        steps = g.stride, [before for before, _ in g.padding], g.dilation
        backward = torch.ops.aten.convolution_backward  # what autograd calls, without the graph
        not_transposed = False, [0] * g.ndim
        return {
            "forward": partial(getattr(torch, f"conv{g.ndim}d"), x, w, bias, *steps, g.groups),
            "gradients": partial(
                backward, dy, x, w, bias.shape, *steps, *not_transposed, g.groups, [True] * 3
            ),
        }

    def elementwise_call(self, operation: str, *operands: Array) -> Call | None:
        torch, aten = self._torch, self._torch.ops.aten
        others = {
            "negate": torch.neg,
            "softmax": lambda x: torch.softmax(x, -1),
            "relu_gradient": lambda y, dy: aten.threshold_backward(dy, y, 0),
            "tanh_gradient": lambda y, dy: aten.tanh_backward(dy, y),
            "sigmoid_gradient": lambda y, dy: aten.sigmoid_backward(dy, y),
            "softmax_gradient": lambda y, dy: aten._softmax_backward_data(dy, y, -1, y.dtype),
        }
        function = others.get(operation) or getattr(torch, operation)
        return partial(function, *map(torch.from_numpy, operands)) if self.name == TORCH else None

    def algorithm(self, layer: Layer, task: str) -> None:
        return None


class OnnxRuntime:
    """ONNX Runtime, on a model of Conv nodes whose weights are constants that it may pack."""

    name, accuracy = ONNX_RUNTIME, "componentwise"

    def __init__(self, threads: int) -> None:
        self._onnx, self._runtime = import_module("onnx"), import_module("onnxruntime")
        self._settings = self._runtime.SessionOptions()
        self._settings.intra_op_num_threads = threads

    def layer_calls(self, layer: Layer, operands: Operands) -> Mapping[str, Call]:
        steps = [(layer, operands.w, operands.bias)]
        return {"prepared": self.network_call(steps, {layer.geometry.x_shape: operands.x})}

    def network_call(self, steps: list[Step], inputs: dict[Shape, Array]) -> Call:
        """Return a call for the last result. Each layer takes the latest array of its shape."""
        onnx, helper, nodes, constants = self._onnx, self._onnx.helper, [], list[object]()
        latest = {shape: f"x{i}" for i, shape in enumerate(inputs)}
        feed, unused = dict(zip(latest.values(), inputs.values())), dict[str, Shape]()
        for i, (layer, w, bias) in enumerate(steps):
            g, names = layer.geometry, (f"w{i}", f"bias{i}")
            pads = [pair[side] for side in (0, 1) for pair in g.padding]
            options = {
                "strides": g.stride,
                "pads": pads,
                "dilations": g.dilation,
                "group": g.groups,
            }
            nodes.append(
                helper.make_node("Conv", [latest[g.x_shape], *names], [f"y{i}"], **options)
            )
            constants += map(onnx.numpy_helper.from_array, (w, bias), names)
            unused.pop(latest[g.x_shape], None)
            latest[g.y_shape], unused[f"y{i}"] = f"y{i}", g.y_shape
        ends = (  # what no layer takes is an output, or its layer would be dropped
            [
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
                for name, shape in pairs
            ]
            for pairs in (zip(feed, inputs), unused.items())
        )
        graph = helper.make_graph(nodes, "layers", *ends, constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        session = self._runtime.InferenceSession(
            model.SerializeToString(), self._settings, providers=["CPUExecutionProvider"]
        )
        return lambda: session.run(None, feed)[-1]

    def elementwise_call(self, operation: str, *operands: Array) -> None:
        return None

    def algorithm(self, layer: Layer, task: str) -> None:
        return None


class Ncnn:
    """ncnn in float32, one sample at a time. It packs its weights as it loads a network."""

    name, accuracy = NCNN, "normwise"

    def __init__(self, threads: int) -> None:
        self._ncnn, self._threads = import_module("ncnn"), threads

    def layer_calls(self, layer: Layer, operands: Operands) -> Mapping[str, Call]:
        if layer.geometry.ndim != 2:
            return {}
        steps = [(layer, operands.w, operands.bias)]
        return {"prepared": self.network_call(steps, {layer.geometry.x_shape: operands.x})}

    def network_call(self, steps: list[Step], inputs: dict[Shape, Array]) -> Call:
        """Return a call for the last result, as a list of samples."""
        ncnn, (text, ends) = self._ncnn, _ncnn_graph(steps, list(inputs))
        net = self._load(text, steps)
        # A clone has ncnn's own alignment of channels.
        samples = [[ncnn.Mat(x).clone() for x in sample] for sample in zip(*inputs.values())]

        def run(sample: list[Any]) -> Array:
            extractor, y = net.create_extractor(), ncnn.Mat()
            for blob, x in enumerate(sample):
                extractor.input(f"x{blob}", x)
            for end in ends:  # only what is asked for runs. Type 1 leaves the channels packed.
                if extractor.extract(end, y, type=int(end != ends[-1])):
                    raise RuntimeError(f"ncnn could not compute {end}")
            return np.asarray(y)

        return lambda: [run(sample) for sample in samples]

    def _load(self, text: str, steps: list[Step]) -> Any:
        net = self._ncnn.Net()
        for option in dir(net.opt):
            if option.startswith(("use_bf16", "use_fp16", "use_vulkan")):
                setattr(net.opt, option, False)
        net.opt.num_threads, net.opt.blob_allocator = self._threads, _ncnn_pool()
        with TemporaryDirectory() as folder:
            weights = Path(folder, "weights")  # four zero bytes say that float32 follows
            weights.write_bytes(b"".join(bytes(4) + w.tobytes() + b.tobytes() for _, w, b in steps))
            if net.load_param_mem(text) or net.load_model(str(weights)):
                raise RuntimeError("ncnn could not load the network")
        return net

    def elementwise_call(self, operation: str, *operands: Array) -> None:
        return None

    def algorithm(self, layer: Layer, task: str) -> None:
        return None


@cache
def _ncnn_pool() -> Any:
    """Return memory that outlives every result. ncnn copies results out of a network's own."""
    return import_module("ncnn").PoolAllocator()


def _ncnn_graph(steps: list[Step], shapes: list[Shape]) -> tuple[str, list[str]]:
    """Return a network's text, and the names of the arrays ("blobs") that no layer takes."""
    latest = {shape: f"x{i}" for i, shape in enumerate(shapes)}
    users: dict[str, list[int]] = {blob: [] for blob in latest.values()}
    for i, (layer, _, _) in enumerate(steps):
        users[latest[layer.geometry.x_shape]].append(i)
        latest[layer.geometry.y_shape], users[f"y{i}"] = f"y{i}", []

    # A line has a layer's type, its name, how many blobs it takes and gives, and their names.
    lines, sources, blobs = [], dict[int, str](), len(users)
    for i, (blob, takers) in enumerate(users.items(), -len(shapes)):
        if i < 0:
            lines.append(f"Input {blob} 0 1 {blob}")
        else:
            g = steps[i][0].geometry
            kind = "Convolution" if g.groups == 1 else "ConvolutionDepthWise"
            (top, bottom), (left, right) = g.padding
            options = {0: g.out_channels, 5: 1, 6: steps[i][1].size, 7: g.groups}  # 5: has a bias
            options |= {4: left, 14: top, 15: right, 16: bottom}
            for key, (height, width) in enumerate((g.w_shape[2:], g.dilation, g.stride), 1):
                options |= {key: width, key + 10: height}
            numbers = " ".join(f"{key}={value}" for key, value in options.items())
            lines.append(f"{kind} {blob} 1 1 {sources[i]} {blob} {numbers}")
        names = [blob]
        if len(takers) > 1:  # a blob may have only one user, so Split gives each a name for it
            names = [f"{blob}_{taker}" for taker in takers]
            lines.append(f"Split split_{blob} 1 {len(names)} {blob} {' '.join(names)}")
            blobs += len(names)
        sources.update(zip(takers, names))
    text = "\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""])  # the format's magic number
    return text, [blob for blob, takers in users.items() if not takers]


PEERS: dict[str, Callable[[int], Contender]] = {
    TORCH: Torch,
    TORCH_CHANNELS_LAST: partial(Torch, channels_last=True),
    ONNX_RUNTIME: OnnxRuntime,
    NCNN: Ncnn,
}
