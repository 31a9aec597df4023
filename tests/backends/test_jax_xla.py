"""What is particular to the jax backend. The matrix checks it like any other."""

import gc
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convref
from convref.front.options import freeze_options
from convref.front.plan import plan_convolution
from convref.testing import Case, assert_case

jax = pytest.importorskip("jax")
jnp = jax.numpy
be, naive = convref.get_backend("jax"), convref.get_backend("naive")

# name: (x's shape, w's shape, options, the method that it must reach)
LAYERS = {
    "dense": ((2, 2, 5, 6), (3, 2, 2, 3), {"stride": (2, 1), "padding": 1}, "xla convolution"),
    "depthwise": ((2, 3, 7), (6, 1, 3), {"groups": 3, "dilation": 2}, "fused taps"),
    "depthwise-strided": ((2, 3, 8), (6, 1, 3), {"groups": 3, "stride": 2}, "fused taps"),
    "depthwise-long": ((1, 2, 53), (2, 1, 50), {"groups": 2}, "loop over taps"),
    "few-groups": ((2, 4, 6), (6, 2, 2), {"groups": 2, "padding": 1}, "loop over groups"),
    "wide-padding": ((2, 4, 6), (6, 2, 2), {"groups": 2, "padding": 2}, "loop over taps"),
    "many-groups": ((2, 66, 6), (66, 2, 2), {"groups": 33, "stride": 3}, "loop over taps"),
    "four-axes": ((1, 2, 3, 2, 4, 3), (2, 2, 2, 1, 2, 3), {"stride": 2}, "loop over taps"),
}


def whole_numbers(*shapes):
    random = np.random.default_rng(0)
    return [random.choice([-3, -2, -1, 1, 2, 3], shape).astype(np.float32) for shape in shapes]


def geometry(x_shape, w_shape, **options):
    return plan_convolution(x_shape, w_shape, freeze_options(options)).geometry


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.slow
def test_each_method_and_its_autodiff_equal_naive(name):
    x_shape, w_shape, options, method = LAYERS[name]
    y_shape = convref.output_shape(x_shape, w_shape, **options)
    x, w, bias, dy = whole_numbers(x_shape, w_shape, w_shape[:1], y_shape)
    assert be.algorithm(geometry(x_shape, w_shape, **options)) == method
    assert_array_equal(be.convolve(x, w, bias, **options), naive.convolve(x, w, bias, **options))

    def loss(x, w, bias):
        return (be.convolve(x, w, bias, **options) * dy).sum()

    expected = naive.convolve_gradient(x, w, dy, **options)
    explicit = be.convolve_gradient(x, w, dy, **options)
    automatic = jax.jit(jax.grad(loss, (0, 1, 2)))(x, w, bias)
    for right, first, second in zip(expected, explicit, automatic):
        assert_array_equal(first, right, strict=True)
        assert_array_equal(second, right, strict=True)


@pytest.mark.parametrize("name", LAYERS)
def test_a_nan_reaches_exactly_the_outputs_with_a_tap_on_it(name):
    x_shape, w_shape, options, _ = LAYERS[name]
    x, w, bias = whole_numbers(x_shape, w_shape, w_shape[:1])
    x.flat[0] = x.flat[-2] = np.nan
    assert_array_equal(be.convolve(x, w, bias, **options), naive.convolve(x, w, bias, **options))


@pytest.mark.parametrize("name", LAYERS)
def test_no_product_is_left_to_the_default_precision(name):
    x_shape, w_shape, options, _ = LAYERS[name]

    def everything(x, w):
        y = be.convolve(x, w, **options)
        return y, be.convolve_gradient(x, w, y, **options)

    program = jax.jit(everything).lower(*whole_numbers(x_shape, w_shape)).as_text()
    assert "stablehlo.multiply" in program or "HIGHEST" in program
    for line in program.splitlines():
        if "stablehlo.convolution" in line or "stablehlo.dot_general" in line:
            assert "HIGHEST" in line
        if "stablehlo.convolution" in line:  # XLA's grouped forms are the slow ones
            assert "batch_group_count = 1 " in line
            assert "feature_group_count = 1 " in line


@pytest.mark.parametrize(
    "call",
    [
        lambda n: (((1, 2, 9999), (2, 1, n)), {"groups": 2}),
        lambda n: (((1, 2 * n, 9), (n, 2, 3)), {"groups": n}),
        lambda n: (((1, n, 9), (n, 1, 3)), {"groups": n, "stride": 2}),
        lambda n: (((1, 1, 2), (2, 1, 3)), {"padding": n, "padding_mode": "reflect"}),
    ],
    ids=["taps", "groups", "strided-depthwise", "border"],
)
def test_the_program_does_not_grow_with_the_layer(call):
    def lines(n):
        shapes, options = call(n)
        convolve = jax.jit(lambda x, w: be.convolve(x, w, **options))
        return convolve.lower(*whole_numbers(*shapes)).as_text().count("\n")

    # It may shrink, since JAX can turn a large constant into an argument.
    assert lines(1000) <= lines(100)


def test_float64_leaves_the_global_flag_alone():
    y = be.convolve([[1 + 2**-40]], [[[1]]])
    assert y.item() == 1 + 2**-40
    assert be.prepare([[[1 + 2**-40]]])([[1]]).item() == 1 + 2**-40
    assert not jax.config.jax_enable_x64
    assert type(y) is np.ndarray
    assert y.flags.writeable


def test_numpy_operands_give_numpy_even_inside_a_jit():
    seen = []
    jax.jit(lambda: seen.append(be.negate(np.ones(2))))()
    assert type(seen[0]) is np.ndarray
    assert_array_equal(seen[0], [-1.0, -1.0], strict=True)


@pytest.mark.parametrize(
    ("a", "b", "x64", "expected"),
    [
        ("float32", "float64", False, "float32"),
        ("float32", ">f8", True, "float64"),
        ("float32", "int64", True, "float32"),  # NumPy would give float64
        ("float16", "uint8", False, "float16"),
        ("uint8", "uint8", False, "float32"),
        ("uint8", "bool", True, "float64"),
    ],
)
def test_a_jax_operand_brings_jax_promotion(a, b, x64, expected):
    with jax.enable_x64(x64):
        result = be.add(jnp.full(2, 255, a), np.ones(2, b))
    assert isinstance(result, jax.Array)
    assert_array_equal(result, np.full(2, 256, expected), strict=True)


def test_weak_jax_scalars_take_the_other_dtype():
    assert jax.jit(be.multiply)(np.ones(2, np.float16), 2.0).dtype == np.float16


def test_wide_integers_beside_a_jax_operand_do_not_wrap():
    x = np.array([[2**40]], ">i8")
    y = be.convolve(x, jnp.ones((1, 1, 2)), padding=[(1, 0)], padding_mode="edge")
    assert y.item() == 2**41


@pytest.mark.parametrize("dtype", ["complex64", "bfloat16"])
def test_other_jax_dtypes_are_refused(dtype):
    with pytest.raises(TypeError, match=f"x has dtype {dtype}"):
        be.relu(jnp.ones(2, dtype))


def test_out_is_refused_with_a_jax_operand():
    x, w = jnp.ones((1, 3)), np.ones((1, 1, 1), np.float32)
    with pytest.raises(TypeError, match="out cannot be used"):
        be.convolve(x, w, out=np.ones((1, 3), np.float32))
    with pytest.raises(TypeError, match="dw cannot be used"):
        be.convolve_gradient(x, w, x, out=(None, w, None))


def test_jax_operands_never_leave_the_device():
    x, w = map(jnp.asarray, whole_numbers((1, 2, 4), (2, 2, 2)))
    with jax.transfer_guard_device_to_host("disallow"):
        y = be.convolve(x, w)
        results = [y, *be.convolve_gradient(x, w, y), be.convolve(x[:0], w), be.prepare(w)(x)]
    assert all(isinstance(result, jax.Array) for result in results)


def test_a_numpy_operand_is_not_shared_with_a_jax_program():
    w = np.ones((1, 1, 64), np.float32)
    program = jax.jit(lambda x: be.convolve(x, w)).trace(jnp.ones((1, 64)))
    w[...] = 0
    assert program.lower().compile()(jnp.ones((1, 64))).item() == 64


def test_inputs_are_not_kept():
    memory = np.ones(5000, np.float32)
    inputs = [memory[start : start + 4096] for start in range(16)]  # JAX shares aligned memory
    results = [be.convolve(x[None], [[[1]]]) for x in inputs]
    reference = weakref.ref(memory)
    assert not any(np.shares_memory(result, memory) for result in results)
    del memory, inputs
    gc.collect(0)  # JAX lets go of shared memory at its next call or at a collection
    assert reference() is None


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap"])
@pytest.mark.parametrize("padding", [(1, 2), (8, 3)])
def test_the_front_serves_tracers(mode, padding):
    options = {"padding": [padding], "padding_mode": mode, "layout": "WC", "kernel_layout": "WIO"}
    y_shape = convref.output_shape((3, 2), (2, 2, 3), **options)
    x, w, dy = whole_numbers((3, 2), (2, 2, 3), y_shape)

    def both(backend, x):
        dx = backend.convolve_gradient(x, w, dy, wrt="x", **options).dx
        return backend.convolve(x, w, **options), dx

    for result, expected in zip(jax.jit(both, static_argnums=0)(be, x), both(naive, x)):
        assert_array_equal(result, expected, strict=True)


def test_vmap_and_jvp():
    x, w = whole_numbers((3, 2, 5), (2, 1, 2))
    convolve = jax.vmap(lambda x: be.convolve(x, w, groups=2))
    for result in jax.jit(lambda x: jax.jvp(convolve, (x,), (x,)))(x):
        assert_array_equal(result, naive.convolve(x, w, groups=2))


def test_transpose_of_tracers():
    operands, options = whole_numbers((1, 2, 3), (2, 3, 2), (3,)), {"dilation": 2}
    transpose = jax.jit(lambda *args: be.convolve_transpose(*args, output_padding=1, **options))
    expected = naive.convolve_transpose(*operands, output_padding=1, **options)
    assert_array_equal(transpose(*operands), expected)


@pytest.mark.parametrize("name", ["relu", "tanh", "sigmoid", "softmax"])
def test_autodiff_of_activations_equals_their_gradients(name):
    x, dy = jnp.array([-2.0, 0.0, 0.5]), jnp.array([1.0, -2.0, 3.0])
    y, pull_back = jax.vjp(getattr(be, name), x)
    np.testing.assert_allclose(pull_back(dy)[0], getattr(be, f"{name}_gradient")(y, dy), rtol=1e-5)


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
@pytest.mark.parametrize("made_in_trace", [False, True])
def test_a_prepared_convolution_keeps_no_tracer(kind, made_in_trace):
    x, w, bias = whole_numbers((1, 2, 4), (3, 2, 2), (3,))
    operands = kind(w), kind(bias)
    prepared = [] if made_in_trace else [be.prepare(*operands)]

    def first_call(x):
        if made_in_trace:
            prepared.append(be.prepare(*operands))
        return prepared[0](x)

    with jax.checking_leaks():
        traced = jax.jit(first_call)(x)
    later = prepared[0](x)
    assert isinstance(later, type(operands[0]))
    assert_array_equal(traced, naive.convolve(x, w, bias))
    assert_array_equal(later, traced)


def test_prepared_weights_can_be_differentiated_and_outlive_their_source():
    x, w = whole_numbers((1, 2, 4), (3, 2, 2))
    dw = jax.grad(lambda w: be.prepare(w)(x).sum())(w)
    assert_array_equal(dw, naive.convolve_gradient(x, w, np.ones((1, 3, 3))).dw)
    source = jnp.array(w)
    prepared = be.prepare(source)
    source.delete()
    assert_array_equal(prepared(x), naive.convolve(x, w))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "ulps"), [("tanh", 16), ("sigmoid", 8)])
def test_activations_over_the_whole_range(name, ulps, dtype):
    tiny, largest = np.finfo(dtype).tiny, np.finfo(dtype).max
    sizes = np.r_[np.geomspace(tiny, largest / 2, 5000), np.linspace(0, 27.5, 5000) ** 2, largest]
    x = np.r_[sizes, -sizes, np.inf, -np.inf].astype(dtype)
    expected = getattr(naive, name)(x)
    assert np.all(abs(getattr(be, name)(x) - expected) <= ulps * np.spacing(abs(expected)) + tiny)


def test_describe_names_the_device():
    assert be.describe() == convref.Description(device=jax.devices()[0].device_kind)


def test_without_jax_the_error_gives_the_cause_and_the_cure():
    script = "import sys, convref; sys.modules['jax'] = None; convref.get_backend('jax')"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "BackendUnavailableError: the jax backend cannot load: import of jax" in error
    assert "pip install" in error.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("to_array", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
@pytest.mark.parametrize("name", LAYERS)
def test_it_works_under_jax_s_strictest_rules(name, to_array):
    x_shape, w_shape, options, _ = LAYERS[name]
    x, w, bias = (np.ones(shape, "f4") for shape in (x_shape, w_shape, w_shape[:1]))

    def everything(be, x):
        y = be.convolve(x, w, bias, **options)
        back = be.convolve_transpose(y, w, np.ones(x.shape[1], "f4"), **options)
        gradients = be.convolve_transpose_gradient(y, w, back, **options)
        return y, back, *gradients, *be.convolve_gradient(x, w, y, **options), be.add(y, y[0])

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        results = everything(be, to_array(x))
    for result, expected in zip(results, everything(naive, x)):
        assert_array_equal(result, expected)


def test_a_numpy_call_ignores_jax_s_debugging_guards():
    with jax.transfer_guard("disallow"), jax.debug_nans(True), jax.debug_infs(True):
        y = be.convolve([[np.nan, np.inf, 1]], [[[2]]])
    assert_array_equal(y, [[np.nan, np.inf, 2]])


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_a_gpu_is_never_left_to_choose_the_algorithm(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    x_shape, w_shape, options, _ = LAYERS[name]
    x, w = np.ones((5, *x_shape[1:]), "f4"), np.ones(w_shape, "f4")  # a batch not yet compiled

    def everything(be, x):
        y = be.convolve(x, w, **options)
        return y, *be.convolve_gradient(x, w, y, **options)

    assert "conv_general_dilated" not in str(jax.make_jaxpr(lambda x: everything(be, x))(x))
    for result, expected in zip(everything(be, x), everything(naive, x)):
        assert_array_equal(result, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "setting"),
    [
        ("convref.get_backend('jax')", "false"),
        (
            "from convref.cli import app; app(['explain', '1,3', '1,1,1'], standalone_mode=False)",
            "false",
        ),
        ("import jax; convref.get_backend('jax')", "None"),
        ("os.environ[NAME] = 'true'; convref.get_backend('jax')", "true"),
    ],
)
def test_a_gpu_s_memory_is_taken_only_as_needed_unless_jax_is_the_caller_s(script, setting):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    script = f"import os, convref; NAME = {name!r}; os.environ.pop(NAME, None); {script}"
    command = [sys.executable, "-c", script + "; print(os.environ.get(NAME))"]
    assert subprocess.check_output(command, text=True).split()[-1] == setting


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        Case(filters=2, size=(3, 1), kernel=(2, 2), padding=((1, 1), (2, 0))),
        Case(channels=3, filters=2, size=(20, 1), kernel=(2, 2), stride=2, padding=1),
        Case(filters=32_769, size=(1, 1), kernel=(1, 1)),
        Case(channels=32_769, size=(1, 1), kernel=(1, 1)),
        Case(batch=88, filters=2, size=(4, 3, 3, 3), kernel=(2, 2, 2, 2)),
        Case(batch=370, filters=2, size=(4, 3, 4, 3, 3), kernel=(2, 2, 2, 1, 2)),
    ],
    ids=str,
)
@pytest.mark.parametrize("operation", ["convolve", "convolve_gradient"])
def test_shapes_on_which_xla_is_wrong(case, operation):
    assert_case("jax", case=replace(case, operation=operation))
