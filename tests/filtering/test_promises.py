"""Large kernels go through the FFT, and keep every promise of a direct sum."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import convref
from convref import apply_filter
from convref_backends.numba_filters import choice, methods, proven
from convref_backends.overlap_save import sizes

pytestmark = pytest.mark.slow  # each dtype compiles a transform and a direct filter

REAL_FFT_COST = choice._fft_cost
SHAPES = {
    "signal": ((9000,), (1500,)),
    "photo": ((90, 130), (45, 40)),
    "volume": ((22,) * 3, (9,) * 3),
}


@pytest.fixture(autouse=True)
def ran(monkeypatch):
    """Send small jobs to the FFT, and count what ran."""
    monkeypatch.setattr(choice, "_fft_cost", lambda *_: 0)
    counts = Counter()

    def count(owner, name, label):
        function = getattr(owner, name)

        def counted(*arguments):
            counts[label] += 1
            return function(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(methods.Plain, "correlate", "plain")
    count(methods.WithMagnitudes, "floors", "magnitudes")
    count(methods.Split, "correlate", "split")
    count(choice, "_filter_directly", "direct")
    return counts


@pytest.fixture(params=["probed", "unprobed"])
def probes(request, monkeypatch):
    """The results must be right even if the probes let every method run."""
    if request.param == "unprobed":
        monkeypatch.setattr(proven.ProvenFilter, "_would_prove", lambda *_: True)
        monkeypatch.setattr(proven, "MASK_COST", -(10**9))
        monkeypatch.setattr(proven, "MOST_UNCUT_COST", 10**5)


@pytest.fixture
def many_blocks(monkeypatch):
    monkeypatch.setattr(sizes, "ONE_BLOCK_CELLS", 0)
    yield
    sizes.block_shape.cache_clear()
    sizes.choose_tile.cache_clear()


def exact_sums(x, w):
    """Return x ⋆ w and |x| ⋆ |w|, in extended precision."""
    windows = sliding_window_view(x.astype(np.longdouble), w.shape)
    axes = list(range(x.ndim, 2 * x.ndim))
    with np.errstate(all="ignore"):
        sums = np.einsum(windows, range(2 * x.ndim), w.astype(np.longdouble), axes)
        sizes = sliding_window_view(np.abs(x.astype(np.longdouble)), w.shape)
        return sums, np.einsum(sizes, range(2 * x.ndim), np.abs(w).astype(np.longdouble), axes)


def assert_promises(x, w):
    y = apply_filter(x, w, extent="valid")
    sums, magnitudes = exact_sums(x, w)
    is_finite = np.isfinite(sums)
    assert_array_equal(y[~is_finite], sums[~is_finite])
    info = np.finfo(y.dtype)
    bound = (w.size + 2) * info.epsneg * magnitudes + w.size * info.tiny
    assert (np.abs(y[is_finite] - sums[is_finite]) <= bound[is_finite]).all()
    is_zero = magnitudes == 0
    assert not y[is_zero].any()
    assert not np.signbit(y[is_zero]).any()
    return y, sums


def hard_data(kind, shape, dtype):
    random = np.random.default_rng(len(kind))
    x = random.standard_normal(shape)
    some = random.integers(x.size, size=2)
    corner = tuple(slice(3 * length // 4) for length in shape)
    info = np.finfo(dtype)
    if kind == "sky":
        x += 100
    elif kind == "star":
        x = 1e-3 * np.abs(x)
        x.flat[0] = 1e14
    elif kind == "click":
        x[...] = 0
        x.flat[0] = 0.3
    elif kind == "mask":
        x[corner] = 0
    elif kind == "fading":
        x *= np.logspace(0, -25, x.size).reshape(shape)
    elif kind == "nan":
        x.flat[[0, some[0] // 9, -1]] = np.nan
    elif kind == "infinities":
        x.flat[[0, 3, -1]] = [np.inf, -np.inf, np.inf]
    elif kind == "huge":
        x *= float(info.max) / 1e5
    elif kind == "tiny":
        x *= float(info.tiny) * 1e6
    elif kind == "square-underflows":
        x *= float(info.tiny) ** 0.5 / 1e9
        x[corner] /= 1e20
    return x.astype(dtype)


KINDS = "noise sky star click mask fading nan infinities huge tiny square-underflows"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", KINDS.split())
@pytest.mark.parametrize("rank", SHAPES)
@pytest.mark.usefixtures("probes", "many_blocks")
def test_what_breaks_an_fft_stays_within_the_bound(rank, kind, dtype):
    shape, taps = SHAPES[rank]
    random = np.random.default_rng(0)
    w = random.random(taps) ** 4 if kind in ("sky", "star") else random.standard_normal(taps)
    w.flat[5] = 0
    assert_promises(hard_data(kind, shape, dtype), w.astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank", SHAPES)
@pytest.mark.parametrize("spoiler", [None, 0.5, 2.0**60, np.nan])
@pytest.mark.usefixtures("probes")
def test_whole_numbers_give_exact_sums_whatever_lies_beside_them(spoiler, rank, dtype):
    shape, taps = SHAPES[rank]
    random = np.random.default_rng(0)
    largest = 2 ** (np.finfo(dtype).nmant - 13)
    x = random.integers(-largest, largest, shape).astype(dtype)
    w = random.integers(-3, 4, taps).astype(dtype)
    if spoiler is not None:
        x.flat[0] = spoiler
    y, sums = assert_promises(x, w)
    assert_array_equal(y.ravel()[1:], sums.ravel()[1:])


@pytest.mark.parametrize("weight", [np.nan, np.inf, 3e38])
def test_a_weight_that_no_spectrum_can_hold(weight):
    random = np.random.default_rng(0)
    w = random.random((20, 20), np.float32)
    w[3, 4] = weight
    assert_promises(random.random((60, 60), np.float32) / 2, w)


@pytest.mark.parametrize(
    ("dtype", "kind", "taps", "expected"),
    [
        ("float32", "sky", 16_001, {"plain": 1}),
        ("float32", "noise", 2001, {"plain": 1}),
        ("float32", "mask", 2001, {"plain": 1}),
        ("float32", "nan", 2001, {"plain": 1}),
        ("float64", "sky", 4001, {"plain": 1}),
        ("float64", "noise", 4001, {"plain": 2, "magnitudes": 1}),
        ("float64", "noise", 401, {"split": 1}),
    ],
)
def test_common_data_needs_no_direct_filter(dtype, kind, taps, expected, ran):
    w = np.random.default_rng(0).random(taps).astype(dtype)
    assert_promises(hard_data(kind, (20_000,), dtype), w)
    assert ran == expected


def test_a_large_separable_kernel_of_whole_numbers_is_exact(ran):
    x = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8)
    y = apply_filter(x, np.ones((101, 101)), extent="valid")
    table = np.pad(x.astype(int).cumsum(0).cumsum(1), (1, 0))
    boxes = table[101:, 101:] - table[:-101, 101:] - table[101:, :-101] + table[:-101, :-101]
    assert_array_equal(y, boxes)
    assert ran["plain"]


@pytest.mark.parametrize("backend", ["numba", "fft"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(300, 410), (1100, 1300)], ids=["one-block", "blocks"])
@pytest.mark.usefixtures("many_cpus")
def test_the_bits_do_not_depend_on_the_threads(shape, dtype, backend):
    x = hard_data("fading", shape, dtype)
    x[200, 300] = np.nan
    w = np.random.default_rng(0).standard_normal((31, 27))
    backends = [convref.get_backend(backend, threads=count) for count in (1, 2, 5)]
    assert len({apply_filter(x, w, backend=be).tobytes() for be in backends}) == 1


@pytest.mark.parametrize("backend", ["numba", "fft"])
@pytest.mark.parametrize("mode", ["symmetric", "reflect", "edge", "wrap", "zeros"])
@pytest.mark.usefixtures("many_blocks")
def test_any_axes_border_and_memory_order_equal_the_numpy_backend(mode, backend):
    random = np.random.default_rng(len(mode))
    jobs = [((70, 90, 3), (0, 1)), ((2, 60, 3, 70), (3, 1)), ((900, 5), (0,)), ((9, 9), (0, 1))]
    for (shape, axes), dtype in zip(jobs * 2, random.choice(["u1", ">i4", "f2", "f4", "f8"], 8)):
        x = np.array(random.integers(0, 4, shape), dtype, order=random.choice(["C", "F"]))
        w = random.integers(-1, 2, (130,) if len(axes) == 1 else (14, 11))
        options = {"axes": axes, "padding_mode": mode, "extent": random.choice(["same", "full"])}
        y = apply_filter(x, w, backend=backend, **options)
        expected = apply_filter(x, w, backend="numpy", **options)
        assert_array_equal(y.round() if backend == "fft" else y, expected, strict=True)


def test_the_fft_backend_spreads_no_nan_or_infinity():
    x = hard_data("infinities", (200, 200), "float32")
    x[100, 100] = np.nan
    w = np.random.default_rng(0).standard_normal((9, 9))
    expected = apply_filter(x, w, backend="numpy")
    np.testing.assert_allclose(apply_filter(x, w, backend="fft"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shapes", "taps"),
    [(((1500,) * 2, (3000,) * 2), (63, 63)), (((3 * 10**6,), (12 * 10**6,)), (4097,))],
)
def test_the_workspace_does_not_grow_with_the_data(shapes, taps, traced):
    random = np.random.default_rng(0)
    w = random.standard_normal(taps, np.float32)
    be = convref.get_backend("numba", threads=1)
    apply_filter(np.ones(shapes[0], np.float32), w, backend=be)  # compiling takes memory too
    for shape in shapes:
        x = random.standard_normal(shape, np.float32)
        x.flat[::1_000_003] = np.nan
        out = np.empty_like(x)
        _, peak = traced(partial(apply_filter, x, w, out=out, backend=be))
        assert peak < 12 * 2**20


@pytest.mark.parametrize(("taps", "expected"), [((5, 5), "direct"), ((63, 63), "plain")])
def test_the_shapes_choose_the_method(taps, expected, ran, monkeypatch):
    monkeypatch.setattr(choice, "_fft_cost", REAL_FFT_COST)
    random = np.random.default_rng(0)
    apply_filter(random.random((500, 500), np.float32), random.random(taps))
    assert list(ran) == [expected]
