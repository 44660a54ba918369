"""The norms and softmax against their definitions in NumPy, and the functions of norm.h."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import warpwright as ww

pytestmark = pytest.mark.emulator
SHAPE = (3, 8, 2, 4)
ORDERS = [(0, 1, 2, 3), (0, 2, 3, 1)]


@pytest.fixture
def normal():
    generator = np.random.default_rng(2)

    def make(*shape, order=None):
        order = order or range(len(shape))
        dense = generator.standard_normal([shape[axis] for axis in order], np.float32)
        return dense.transpose(np.argsort(order))

    return make


def standardized(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def log_softmax(x, axis):
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


DEFINITIONS = {
    "layer": lambda x: standardized(x, 1),
    "rms": lambda x: x / np.sqrt((x.astype(np.float64) ** 2).mean(1, keepdims=True) + 1e-5),
    "batch": lambda x: standardized(x, (0, 2, 3)),
    "group": lambda x: standardized(x.reshape(len(x), 2, -1), 2).reshape(x.shape),
}


def assert_close(ours, expected, tolerance=2e-5):
    np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance)


def assert_is_gradient(dx, function, x, dy):
    """Against central differences in float64."""
    expected = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        step = np.zeros(x.shape)
        step[index] = 1e-6
        expected[index] = ((function(x + step) - function(x - step)) * dy).sum() / 2e-6
    assert_close(dx, expected)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", DEFINITIONS)
def test_a_norm_and_its_gradient(normal, kind, order):
    x, dy, gain = normal(*SHAPE, order=order), normal(*SHAPE, order=order), normal(8)
    groups, bias = [2] * (kind == "group"), [normal(8)] * (kind != "rms")
    forward, backward = getattr(ww, f"{kind}_norm"), getattr(ww, f"{kind}_norm_gradient")
    define = DEFINITIONS[kind]

    y, *statistics = forward(x, *groups, gain, *bias, axis=1, return_statistics=True)
    assert y.strides == x.strides
    assert_close(y, define(x) * gain[:, None, None] + sum(each[:, None, None] for each in bias))
    assert statistics[0].shape == {"batch": (8,), "group": (3, 2)}.get(kind, (3, 2, 4))

    dx, dgain, *dbias = backward(dy, x, *groups, *statistics, gain, axis=1)
    assert_is_gradient(dx, define, x, dy * gain[:, None, None])
    assert_close(dgain, (dy * define(x)).sum((0, 2, 3)))
    assert_close(dbias, [dy.sum((0, 2, 3))] * len(bias))


def test_running_statistics_are_updated_and_then_frozen(normal):
    x, dy, gain = 3 * normal(*SHAPE) + 1, normal(*SHAPE), normal(8)
    mean, variance = np.ones(8, np.float32), np.full(8, 2, np.float32)
    ww.batch_norm(x, running_mean=mean, running_variance=variance, momentum=0.25)
    assert_close(mean, 0.75 + 0.25 * x.mean((0, 2, 3)))
    assert_close(variance, 1.5 + 0.25 * x.var((0, 2, 3), ddof=1))

    rstd = 1 / np.sqrt(variance + 0.5)[:, None, None]
    z = (x - mean[:, None, None]) * rstd
    y = ww.frozen_batch_norm(x, mean, variance, gain, epsilon=0.5)
    assert_close(y, z * gain[:, None, None])
    dx, dgain, _ = ww.frozen_batch_norm_gradient(dy, x, mean, variance, gain, epsilon=0.5)
    assert_close(dx, dy * rstd * gain[:, None, None])
    assert_close(dgain, (dy * z).sum((0, 2, 3)))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_and_its_gradient(normal, axis, log):
    def define(x):
        return log_softmax(x, axis) if log else np.exp(log_softmax(x, axis))

    x, dy = normal(3, 5, 8), normal(3, 5, 8)
    y = ww.softmax(x, axis, log=log)
    assert_close(y, define(x))
    assert_is_gradient(ww.softmax_gradient(dy, y, axis, log=log), define, x, dy)


@pytest.mark.parametrize("columns", [8, 9, 9001, 17000])
def test_masked_logits_add_nothing_even_if_they_fill_a_segment(normal, columns):
    x = normal(2, columns)
    x[0, :-2] = x[1] = -np.inf
    y = ww.softmax(x)
    assert not y[0, :-2].any()
    assert_close(y[0, -2:], np.exp(log_softmax(x[0, -2:], 0)))
    assert np.isnan(y[1]).all()


def test_a_softmax_of_halves_may_be_float32(normal):
    x = normal(4, 24).astype(np.float16)
    y = ww.softmax(x, dtype=np.float32)
    assert_close(y, np.exp(log_softmax(x, 1)))
    assert ww.softmax_gradient(normal(4, 24), y, dtype=np.float16).dtype == np.float16


@pytest.mark.parametrize("shape", [(4, 768), (4, 771), (1, 17000)])
def test_a_large_mean_costs_layer_norm_no_accuracy(normal, shape):
    x = normal(*shape) + np.float32(1e4)
    # A row in segments has its mean rounded to f32, whose last place is 1e-3 here.
    assert_close(ww.layer_norm(x), standardized(x, 1), 1e-3 if shape[1] > 16384 else 1e-5)
    assert_close(ww.layer_norm(np.full(shape, 1000.1, np.float32)), 0, 1e-6)


def test_batch_statistics_survive_a_large_mean_and_an_outlier_in_first_place(normal):
    x = normal(4000, 4) + np.float32(1e4)
    x[0, 0] = 1e7
    _, mean, rstd = ww.batch_norm(x, return_statistics=True)
    np.testing.assert_allclose(mean, x.astype(np.float64).mean(0), rtol=3e-7)
    np.testing.assert_allclose(rstd, 1 / x.astype(np.float64).std(0), rtol=2e-4)


def test_an_array_can_be_its_own_result(normal):
    x = normal(5, 16)
    expected = ww.layer_norm(x)
    assert ww.layer_norm(x, out=x) is x
    np.testing.assert_array_equal(x, expected)


def test_no_rows_give_gradients_of_zero(normal):
    x = normal(0, 8)
    y, mean, rstd = ww.layer_norm(x, return_statistics=True)
    _, dgain, dbias = ww.layer_norm_gradient(y, x, mean, rstd)
    assert dgain.tolist() == dbias.tolist() == [0] * 8
    assert ww.softmax(normal(3, 0)).shape == (3, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ww.layer_norm(x, axis=2), ValueError, r"axis is 2, but x has the shape \(4, 6"),
        (lambda x: ww.layer_norm(x[:, ::2]), ValueError, "x has the strides .* must be dense"),
        (lambda x: ww.layer_norm(x, x[0, :5]), ValueError, r"gain has the shape \(5,\), but"),
        (lambda x: ww.layer_norm(x, epsilon=-1), ValueError, "epsilon is -1"),
        (lambda x: ww.layer_norm(x, out=x.T.copy().T), ValueError, "in the order of x's"),
        (lambda x: ww.rms_norm(x, x[0].astype("f2")), ValueError, "f32 or have the type of x"),
        (lambda x: ww.softmax(x.astype("f8")), TypeError, "x has the type float64"),
        (lambda x: ww.group_norm(x, 4), ValueError, "c is 6, but .* multiple of groups = 4"),
        (lambda x: ww.group_norm(x.T, 2), ValueError, "needs the batch, axis 0, outermost"),
        (lambda x: ww.batch_norm(x[:0]), ValueError, "an empty batch has no statistics"),
        (lambda x: ww.batch_norm(x[:1], running_variance=x[1]), ValueError, "needs two values"),
    ],
)
def test_bad_arguments_are_named(normal, call, error, message):
    with pytest.raises(error, match=message):
        call(normal(4, 6))


class Args(ctypes.Structure):
    _fields_ = [
        (name, kind)
        for kind, names in [
            (ctypes.c_int64, "size n c pixels groups"),
            (ctypes.c_int32, "mode layout type y_type parameter_type statistics_type"),
            (ctypes.c_float, "epsilon momentum"),
            (ctypes.c_void_p, "x y gain bias mean rstd running_mean running_variance"),
            (ctypes.c_void_p, "dy dx dgain dbias workspace workspace_bytes"),
        ]
        for name in names.split()
    ]


@pytest.fixture(scope="module")
def run_in_c():
    library = ctypes.CDLL(str(Path(ww.__file__).parent / "lib/libwarpwright.so"))
    library.ww_last_error.restype = ctypes.c_char_p
    handle = ctypes.c_void_p()
    assert library.ww_create(ctypes.byref(handle)) == 0

    def run(mode, **arrays):
        """Both passes with the same arguments, on [5, 8] in f32. Gives the arrays, or the error."""
        arrays = {name: ww.to_device(array) for name, array in arrays.items()}
        addresses = {name: array.address for name, array in arrays.items()}
        args = Args(ctypes.sizeof(Args), 5, 8, 1, 1, mode, 0, 1, 1, 1, 1, 1e-5, 0.1, **addresses)
        for function in (library.ww_norm, library.ww_norm_gradient):
            if function(handle, ctypes.byref(args), None) != 0:
                return library.ww_last_error().decode()
        return {name: array.get() for name, array in arrays.items()}

    return run


def test_c_gives_the_bits_that_python_gives(normal, run_in_c):
    softmax, batch, frozen_batch = 2, 4, 5
    whole = {name: normal(5, 8) for name in ("x", "y", "dy", "dx")}
    names = ("gain", "bias", "mean", "rstd", "running_mean", "running_variance", "dgain", "dbias")
    small = {name: abs(normal(8)) for name in names}
    x, dy, gain, bias = whole["x"], whole["dy"], small["gain"], small["bias"]

    def assert_same(results, names, *expected):
        for name, array in zip(names.split(), expected, strict=True):
            np.testing.assert_array_equal(results[name], array, name)

    running = {name: small[name].copy() for name in ("running_mean", "running_variance")}
    y, *saved = ww.batch_norm(x, gain, bias, **running, return_statistics=True)
    expected = [y, *saved, *ww.batch_norm_gradient(dy, x, *saved, gain), *running.values()]
    results = run_in_c(batch, **whole, **small)
    assert_same(results, "y mean rstd dx dgain dbias running_mean running_variance", *expected)

    frozen = small["running_mean"], small["running_variance"]
    y = ww.frozen_batch_norm(x, *frozen, gain, bias)
    expected = [y, *ww.frozen_batch_norm_gradient(dy, x, *frozen, gain), frozen[0]]
    assert_same(
        run_in_c(frozen_batch, **whole, **small), "y dx dgain dbias running_mean", *expected
    )

    y = ww.softmax(x)
    assert_same(run_in_c(softmax, **whole), "y dx", y, ww.softmax_gradient(dy, y))
    assert "a softmax has no gain" in run_in_c(softmax, **whole, gain=gain)
    assert "has no output" in run_in_c(softmax, x=x, y=y, dy=dy)
