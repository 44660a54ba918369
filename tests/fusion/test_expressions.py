"""What random expressions seldom reach: each schedule's edges, special values and pitfalls."""

import ctypes
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.fusion.device import bf16, from_bf16, poisoned, tensor, to_bf16


def normal(random, shape, dtype="f4"):
    return random.standard_normal(shape).astype(dtype)


def test_functions_of_op_trees(device, random):
    a, b = normal(random, 100), normal(random, 100)
    a[:3], b[:3] = (0, np.inf, 1), (0, 1, 1)
    comparisons = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    binary = ("add", "subtract", "multiply", "divide", "true_divide", "maximum", *comparisons)
    with np.errstate(all="ignore"):
        wanted = {f"{name}(a, b)": getattr(np, name)(a, b) for name in binary}
        unary = ("reciprocal", "negative", "absolute", "fabs", "square", "ceil", "trunc", "isnan")
        wanted |= {f"{name}(a)": getattr(np, name)(a) for name in unary}
        wanted |= {
            "sgn(a)": np.sign(a),
            "finite(a)": np.isfinite(a),
            "sig(b)": 1 / (1 + np.exp(-b)),
            "sig2(b)": 1 / (1 + 2**-b),
            "tanh2(b)": (4.0 ** b.astype("d") - 1) / (4.0 ** b.astype("d") + 1),
            "rsqrt(b)": 1 / np.sqrt(b),
            "relu(b)": np.maximum(b, 0),
            "silu(b)": b / (1 + np.exp(-b)),
            "gelu(b)": b
            / 2
            * (1 + np.tanh(math.sqrt(2 / math.pi) * (b + 0.044715 * b**3), dtype="d")),
        }
    outputs = {f"y{index}": poisoned(100, "f4") for index in range(len(wanted))}
    text = "\n".join(f"{name} = {call}" for name, call in zip(outputs, wanted, strict=True))
    device.evaluate(text, a=a, b=b, **outputs)
    for got, (call, value) in zip(outputs.values(), wanted.items(), strict=True):
        assert_allclose(got, value, rtol=1e-5, err_msg=call)


@pytest.mark.parametrize("text", ["a ** 2", "a ** 2.0", "a ** two"])
def test_square_of_a_negative_number(device, text):
    a = np.linspace(-3, 3, 37, dtype="f4")
    scalars = {"two": 2.0} if "two" in text else {}
    assert_allclose(device.compute(text, a=a, **scalars), a * a, rtol=3e-7)


def test_large_integers_are_exact(device):
    a = 2**62 + np.arange(300).reshape(3, 100)
    b = (2**24 + np.arange(100)).astype("i4")
    assert_array_equal(
        device.compute("a - b * 3 + n", a=a, b=b, n=2**53 + 1), a - b * 3 + 2**53 + 1
    )
    assert_array_equal(device.compute("sum(b)", b=b), [b.sum()])
    assert_array_equal(device.compute("argmax(a, axis=1)", a=a), [[99]] * 3)
    unsigned = a.astype("u8") + 1
    assert device.compute("(u > a) & (u > -a)", u=unsigned, a=a).all()


def test_integer_division_and_powers_at_their_edges(device):
    a, b = np.meshgrid(*[np.array([-128, -7, -1, 0, 1, 2, 127], "i1")] * 2)
    q, r, p = (poisoned(a.shape, "i1") for _ in range(3))
    device.evaluate("q = a // b; r = a % b; p = a ** b", a=a, b=b, q=q, r=r, p=p)
    with np.errstate(all="ignore"):
        assert_array_equal(q, a // b)
        assert_array_equal(r, a % b)
    assert_array_equal(
        p, np.where((b < 0) & (abs(a.astype(int)) > 1), 0, a ** b.view("u1")).astype("i1")
    )


def test_conversion_to_integers_saturates_and_truncates(device):
    x = np.array([-1e9, -1.9, 1.9, 1e9, np.nan], "f4")
    assert_array_equal(device.compute("i8(x)", x=x), [-128, -1, 1, 127, 0])
    thirds = np.arange(1, 200, dtype="f2")
    assert_array_equal(device.compute("i32(3 * x / x)", x=thirds), np.full(199, 3))


def test_every_f16_through_the_approximate_functions(device):
    x = np.arange(2**16, dtype="u2").view("f2")
    wide = x.astype("d")
    with np.errstate(all="ignore"):
        wanted = {"exp": np.exp(wide), "tanh": np.tanh(wide), "sqrt": np.sqrt(wide)}
        wanted |= {"sigmoid": 1 / (1 + np.exp(-wide)), "reciprocal": 1 / wide}
        outputs = {f"y_{name}": poisoned(x.shape, "f2") for name in wanted}
        device.evaluate(";".join(f"y_{name} = {name}(x)" for name in wanted), x=x, **outputs)
        for got, value in zip(outputs.values(), wanted.values(), strict=True):
            ulps = abs(got - value) / np.spacing(abs(got)).astype("d")
            assert ((ulps < 0.55) | (got == value.astype("f2")) | np.isnan(value)).all()
            assert_array_equal(np.isnan(got), np.isnan(value))


def test_lanes_that_take_different_branches_of_a_function(device, random):
    x = random.uniform(-1.3, 1.3, 5000)
    assert_allclose(device.compute("tanh(x)", x=x), np.tanh(x), rtol=1e-15)


def test_extremes_of_16_bit_integers(device, random):
    for dtype in ("i2", "u2"):
        x = random.integers(0, 2**16, 800).astype(dtype)
        assert device.compute("argmin(maximum(x, 7) + 3)", x=x) == (np.maximum(x, 7) + 3).argmin()


def test_bf16(device, random):
    a, b = to_bf16(normal(random, (9, 64)) * 1e20), to_bf16(normal(random, 64))
    got = device.compute("a * b + a", a=a, b=b)
    assert got.dtype == bf16
    assert_array_equal(got, to_bf16(from_bf16(a) * from_bf16(b) + from_bf16(a)))
    x = to_bf16(normal(random, (33, 200)))
    e = np.exp(from_bf16(x))
    softmax = device.compute("e = exp(x - max(x, axis=1)); e / sum(e, axis=1)", x=x)
    assert_allclose(from_bf16(softmax), e / e.sum(1, keepdims=True), rtol=2**-8 + 1e-5)
    for other, common in (("i1", bf16), ("f2", "f4"), ("i2", "f4"), ("i4", "f8")):
        assert device.empty_result("a + b", a=a, b=np.zeros(1, other)).dtype == common
    just_over_a_tie = np.array([1 + 2**-8 + 2**-40])
    assert from_bf16(device.compute("bf16(x)", x=just_over_a_tie)) == 1 + 2**-7


def test_forty_operands(device, random):
    operands = {f"x{i}": random.integers(0, 9, (6, 40) if i % 3 else 40, "i4") for i in range(40)}
    assert_array_equal(device.compute("+".join(operands), **operands), sum(operands.values()))


def test_rank_twelve_with_nothing_to_merge(device, random):
    x = normal(random, (2,) * 12)
    assert_array_equal(device.compute("a - b", a=x, b=x.T), x - x.T)


def test_offsets_beyond_32_bits(device):
    address = device.allocate(2**32 + 256)
    x = tensor(address, "i4", (2, 3), (2**30 + 4, 1))
    device.evaluate("x = 10 * index(axis=0) + index(axis=1)", x=x)
    second_row, total = poisoned(3, "i4"), poisoned((), "i8")
    device.evaluate("y = x", x=tensor(address + 2**32 + 16, "i4", (3,), (1,)), y=second_row)
    device.evaluate("y = sum(x)", x=x, y=total)
    device.call("ww_free", ctypes.c_void_p(address))
    assert (list(second_row), total) == ([10, 11, 12], 36)


@pytest.mark.parametrize(("x_start", "y_start"), [(0, 0), (3, 3), (1, 5), (0, 3)])
def test_rows_that_start_anywhere_in_a_vector(device, random, x_start, y_start):
    x = random.integers(-9, 9, (9, 303)).astype("f2")[:, x_start:][:, :290]
    bias, memory = np.arange(290, dtype="f4"), np.zeros((9, 303), "f2")
    y, where = memory[:, y_start:][:, :290], poisoned(9, "i8")
    device.evaluate(
        "y = x - min(x, 1) + bias; where = argmax(x, 1)", x=x, bias=bias, y=y, where=where
    )
    assert_array_equal(y, x - x.min(1, keepdims=True) + bias)
    assert_array_equal(where, x.argmax(1))
    device.run("ww_copy", x, y)
    assert_array_equal(y, x)
    assert np.count_nonzero(memory) == np.count_nonzero(x)


# Rows that share a thread or a warp, fill a block, are staged, or are too long and are split; and
# columns.
SWEEPS = [
    ((1003, 5), 1),
    ((70, 3), 1),
    ((3, 4096), 1),
    ((3, 1001), 1),
    ((1, 130003), 1),
    ((40, 72), 0),
    ((9000, 3), 0),
    ((8000, 16), 0),
    ((5, 6, 24), (0, 2)),
]


@pytest.mark.parametrize(("shape", "axis"), SWEEPS)
def test_softmax_and_normalisation_in_place(device, random, shape, axis):
    x = normal(random, shape, "f2") + 30
    wide = x.astype("d")
    y, top = poisoned(shape, "f4"), poisoned(wide.max(axis).shape, "f2")
    text = f"""top = max(x, axis={axis})
               e = exp(x - top)
               y = e / sum(e, axis={axis})
               x = (x - mean(x, axis={axis})) / std(x, axis={axis})"""
    device.evaluate(text, x=x, y=y, top=top)
    assert_array_equal(top, wide.max(axis))
    e = np.exp(wide - wide.max(axis, keepdims=True))
    assert_allclose(y, e / e.sum(axis, keepdims=True), rtol=1e-5)
    centred = wide - wide.mean(axis, keepdims=True)
    assert_allclose(x, centred / wide.std(axis, keepdims=True), rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize(("shape", "axis"), [((4, 40000), 1), ((3000, 8), 0)])
def test_ties_infinities_and_nan_in_extremes(device, shape, axis):
    x = np.zeros(shape, "f4")
    lines = np.moveaxis(x, axis, 1)
    lines[0] = -np.inf
    lines[1, [777, 778, 2999]] = 5
    lines[2, [5, 1500, 2600]] = np.inf, np.nan, np.nan
    outputs = {name: poisoned(len(lines), "f8") for name in ("argmax", "argmin", "max", "min")}
    device.evaluate(";".join(f"{name} = {name}(x, {axis})" for name in outputs), x=x, **outputs)
    for name, got in outputs.items():
        assert_array_equal(got, getattr(np, name)(x, axis), name)


def test_empty_tensors(device):
    x = np.zeros((3, 0), "f4")
    assert device.compute("x + 1", x=x).shape == (3, 0)
    assert_array_equal(device.compute("sum(x, axis=1)", x=x), np.zeros((3, 1)))
    assert np.isnan(device.compute("mean(x, axis=1)", x=x)).all()


def test_a_workspace_limits_splitting_and_results_repeat(device, random):
    x = normal(random, 150_000)
    workspace = device.allocate(256)
    for options in (None, *({"workspace": workspace, "workspace_bytes": n} for n in (0, 256))):
        first, second = (device.compute("sum(x)", options, x=x) for _ in range(2))
        assert first == second == pytest.approx(x.sum(dtype="d"), abs=1e-3)
    device.call("ww_free", ctypes.c_void_p(workspace))


def test_compensated_sum(device, random):
    large = normal(random, 30000) * 1e7
    x = random.permutation(np.concatenate([large, -large, np.ones(1000, "f4")]))
    assert device.compute("compensated_sum(x)", x=x) == pytest.approx(1000, abs=0.01)
    x[7] = np.inf
    assert device.compute("compensated_sum(x)", x=x) == np.inf


def test_kahan_step_keeps_what_f16_would_lose(device):
    total, lost = np.full(8, 1024, "f2"), np.zeros(8, "f2")
    step = (
        "step = update - lost; before = total; total = total + step; lost = total - before - step"
    )
    for _ in range(40):
        device.evaluate(step, total=total, lost=lost, update=0.125)
    assert_array_equal(total, np.full(8, 1029))


def test_broadcast_and_gather_inside_a_reduction_over_axis_0(device, random):
    x, scale = (random.integers(-9, 9, shape).astype("f4") for shape in ((50, 24), (50, 1)))
    got = device.compute("sum(x * scale + row, axis=0)", x=x, scale=scale, row=x[0])
    assert_array_equal(got[0], (x * scale + x[0]).sum(0))
    for axis in (0, 1):
        i = random.integers(-24, 24, 70, "i4")
        got = device.compute(f"sum(take(x, i, axis={axis}), axis=0)", x=x, i=i)
        assert_array_equal(got[0], x.take(i, axis).sum(0))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_split_reduction_has_one_value_in_every_pass(device, random, axis):
    x = np.ascontiguousarray(np.moveaxis(normal(random, (60000, 8)), 0, axis))
    text = f"m = mean(x, axis={axis}); max(0 * x + m, axis={axis}) == m"
    assert device.compute(text, x=x).all()


def test_cross_entropy_and_its_gradient(device, random):
    x, labels = normal(random, (20, 48)), random.integers(0, 48, 20)
    loss, gradient = poisoned(20, "f4"), poisoned(x.shape, "f4")
    text = """total = sum(exp(x), axis=1)
              loss = log(total) - take_along_axis(x, column, axis=1)
              gradient = exp(x) / total - onehot(labels, axis=1)"""
    device.evaluate(text, x=x, labels=labels, column=labels[:, None], loss=loss, gradient=gradient)
    softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert_allclose(loss, -np.log(softmax[range(20), labels]), rtol=1e-5)
    assert_allclose(gradient, softmax - np.eye(48)[labels], atol=1e-6)


def test_a_reduction_takes_no_shape_from_what_it_does_not_read(device):
    x, v = np.arange(12, dtype="f4").reshape(3, 4), np.float32([1, 2, 3, 4])
    i, b = np.array([0, 2, 1]), np.zeros((2, 1, 1), "f4")
    for text, operands, expected in [
        ("x / sum(v * dropout(1.0))", {"x": x, "v": v}, x / 10),
        ("x / sum(v * (index(axis=-1) < 2))", {"x": x, "v": v}, x / 3),
        ("x / sum(p * dropout(1.0))", {"x": x, "p": np.array(2, "f4")}, x / 2),
        ("x / sum(dropout(1.0))", {"x": x}, x / 12),
        ("sum(x * onehot(i, axis=1), axis=1) + b", {"x": x, "i": i, "b": b}, b + [[0], [6], [9]]),
        ("sum(x * dropout(1.0), axis=1) + b", {"x": x, "b": b}, b + x.sum(1, keepdims=True)),
        ("sum(onehot(i, axis=1), axis=0) + v", {"i": i, "v": v}, [[2, 3, 4, 4]]),
    ]:
        result = device.compute(text, **operands)
        assert result.shape == np.shape(expected), text
        assert_allclose(result, expected, rtol=1e-6, err_msg=text)
    counts = poisoned(4, "i4")
    device.evaluate("counts = sum(onehot(i, axis=1), axis=0)", i=i, counts=counts)
    assert_array_equal(counts, [1, 1, 1, 0])


@pytest.mark.parametrize(
    "factor",
    [
        "2**-n",
        "2**(1 - 8) * n",
        "1 - 2**(1 - n)",
        "10**20 / n",
        "2**64 + n",
        "abs(2**-n)",
        "2**-n > 0",
        "2**62 + n - 2**62",
        "2**62 * 4 / n",
    ],
)
def test_scalar_products_and_powers_meet_a_real_as_in_python(device, factor):
    x, y, expected = np.ones(1, "f4"), poisoned(1, "f4"), eval(factor, {"n": 3})
    z = poisoned(1, bf16)
    device.evaluate(f"y = x * ({factor}); z = {factor}", x=x, y=y, z=z, n=3)
    assert_allclose(y, float(expected), rtol=1e-7)
    assert_allclose(from_bf16(z), float(expected), rtol=2**-8)


def test_other_scalar_arithmetic_stays_in_integers(device):
    times = {"now": 1_700_000_000_123_456_789, "seconds": 1_700_000_000}
    assert device.compute("x * (now - seconds * 10**9)", x=np.ones(1), **times) == 123_456_789
    assert_array_equal(device.compute("i // 3 + n // 3", i=np.int64([-7, 7]), n=-4), [-5, 0])
    assert device.compute("i & i64(2)**n - 1", i=np.int64([-1]), n=60) == 2**60 - 1
