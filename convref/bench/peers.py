"""The libraries that the backends are measured against. Each is imported only if it is used."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module

from ..dtypes import Array
from ..geometry import Shape
from .contenders import Contender, Operands
from .layers import Layer
from .timing import Call

TORCH, TORCH_CHANNELS_LAST, ONNX_RUNTIME = "torch", "torch-nhwc", "onnxruntime"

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


PEERS: dict[str, Callable[[int], Contender]] = {
    TORCH: Torch,
    TORCH_CHANNELS_LAST: partial(Torch, channels_last=True),
    ONNX_RUNTIME: OnnxRuntime,
}
