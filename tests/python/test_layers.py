"""Gates, experts and block-scaled weights, from Python."""

import math
from pathlib import Path

import numpy as np
import pytest

import warpwright as ww

ACTIVATIONS = {
    None: lambda x: x,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu_exact": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


@pytest.fixture
def halves(integers):
    return lambda *shape: integers(*shape, dtype=np.float16)


def on_device(*arrays):
    return map(ww.to_device, arrays)


def ends_of(*ends):
    return ww.to_device(np.array(ends, np.int32))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("gate", ["concatenated", "interleaved"])
def test_a_gate_multiplies_its_two_halves(halves, gate, activation):
    x, weight, bias, residual = halves(2, 3, 16), halves(48, 16), halves(48), halves(2, 3, 24)
    both = x.astype(float) @ weight.T + bias
    first, up = (
        np.split(both, 2, -1) if gate == "concatenated" else (both[..., ::2], both[..., 1::2])
    )
    *factors, added = on_device(x, weight, bias, residual)
    y = ww.linear(*factors, activation=activation, gate=gate, residual=added).get()
    np.testing.assert_allclose(y, ACTIVATIONS[activation](first) * up + residual, 1e-3, 1e-3)


@pytest.mark.parametrize(
    ("activation", "small", "vanishing"),
    [("silu", -80, -110), ("gelu", -9, -16), ("gelu_exact", -10, -16)],
)
def test_a_gate_times_inf_is_nan_only_where_the_gate_underflows(activation, small, vanishing):
    x, weight = np.zeros((1, 8), np.float16), np.zeros((16, 8), np.float16)
    bias = np.float16([1, -1, small, vanishing] * 2 + [np.inf] * 4 + [-np.inf] * 4)
    y = ww.linear(*on_device(x, weight, bias), activation=activation, gate="concatenated").get()
    expected = np.array([np.inf, -np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(y[0], [*expected, *-expected])


def test_experts_and_their_gradients_with_an_empty_expert_and_rows_left_over(halves):
    x, weights, dy, ends = halves(12, 16), halves(3, 8, 16), halves(12, 8), ends_of(4, 4, 9)
    x[9:] = dy[9:] = np.nan
    y, dx, dw = np.zeros((12, 8)), np.zeros((12, 16)), np.zeros((3, 8, 16))
    for expert, rows in ((0, slice(0, 4)), (2, slice(4, 9))):
        y[rows], dx[rows] = x[rows] @ weights[expert].T, dy[rows] @ weights[expert]
        dw[expert] = dy[rows].T @ x[rows]
    x, weights, dy = on_device(x, weights, dy)
    np.testing.assert_array_equal(ww.experts(x, weights, ends).get(), y)
    np.testing.assert_array_equal(ww.experts_input_gradient(dy, weights, ends).get(), dx)
    np.testing.assert_array_equal(ww.experts_weight_gradient(x, dy, ends).get(), dw)


@pytest.mark.parametrize(
    ("ends", "owners"),
    [((5, 2, 6), [0] * 5 + [2]), ((-3, 2, 2**31 - 1), [1, 1, 2, 2, 2, 2]), ((6, 6, 6), [0] * 6)],
)
def test_ends_that_fall_or_pass_the_rows_are_clamped(halves, ends, owners):
    x, weights = halves(6, 16), halves(3, 8, 16)
    y = ww.experts(*on_device(x, weights), ends_of(*ends)).get()
    np.testing.assert_array_equal(y, np.einsum("rk,rnk->rn", x, weights[owners]))


def test_gathered_rows_that_x_lacks_are_zeros(halves):
    x, weights, dy = halves(3, 16), halves(2, 8, 16), halves(5, 8)
    rows = np.stack([x[2], x[0], 0 * x[0], x[2], 0 * x[0]])
    ends, gather = ends_of(2, 5), ends_of(2, 0, 3, 2, -1)
    y = ww.experts(*on_device(x, weights), ends, gather=gather).get()
    np.testing.assert_array_equal(y, np.einsum("rk,rnk->rn", rows, weights[[0, 0, 1, 1, 1]]))
    dw = ww.experts_weight_gradient(*on_device(x, dy), ends, gather=gather).get()
    np.testing.assert_array_equal(dw, [dy[:2].T @ rows[:2], dy[2:].T @ rows[2:]])


@pytest.mark.parametrize("scale_rows", [128, 1])
def test_block_scales_keep_a_block_of_zeros_and_an_outlier_apart_from_the_rest(scale_rows):
    random = np.random.default_rng(0)
    x, weight = (random.standard_normal((rows, 304)).astype(np.float16) for rows in (4, 136))
    x[0, :128], weight[:128, 128:256], x[1, 7] = 0, 0, 6000
    weights = ww.quantize_weights(ww.to_device(weight), scale_rows=scale_rows)
    assert weights.scales.shape == (2 if scale_rows == 128 else 136, 3)
    y = ww.linear(ww.to_device(x), weights).get()
    expected = x.astype(float) @ weight.T
    assert y.dtype == np.float16
    assert (np.linalg.norm(y - expected, axis=1) < 0.06 * np.linalg.norm(expected, axis=1)).all()


def test_packed_weights_serve_both_kinds_of_layer(halves):
    x, weights = halves(5, 64), halves(2, 16, 64)
    weights[..., ::32] = 7  # Each group's scale is then 1.
    packed = ww.pack_weights(ww.to_device(weights), "int4", group=32)
    y = ww.experts(ww.to_device(x), packed, ends_of(2, 5)).get()
    np.testing.assert_array_equal(y, np.einsum("rk,rnk->rn", x, weights[[0, 0, 1, 1, 1]]))
    packed = ww.pack_weights(ww.to_device(weights[1]), "int4", group=32)
    np.testing.assert_array_equal(ww.linear(ww.to_device(x), packed).get(), x @ weights[1].T)


def test_mistakes_are_told_with_their_numbers(halves):
    x, weight, odd, stack = on_device(
        halves(4, 256), halves(8, 256), halves(7, 256), halves(3, 8, 256)
    )
    with pytest.raises(ValueError, match="the weights have 7 rows, but a gate needs them in pairs"):
        ww.linear(x, odd, gate="interleaved")
    with pytest.raises(ValueError, match=r"\(3, 8, 256\).*\(2,\)|\(2,\).*\(3, 8, 256\)"):
        ww.experts(x, stack, ends_of(1, 4))
    with pytest.raises(ValueError, match=r"\(8, 256\), but their axes are \[experts, n, k\]"):
        ww.experts(x, weight, ends_of(4))
    scaled = ww.quantize_weights(weight)
    wrong = ww.Quantized(scaled.values, ww.to_device(np.ones((1, 3), np.float32)))
    with pytest.raises(ValueError, match=r"w_scales has the shape \(1, 3\).*\(1, 2\)"):
        ww.linear(x, wrong)


def test_no_gate_may_be_named_and_nothing_else_is_taken_for_one(halves):
    x, weight = halves(3, 32), halves(16, 32)
    weight[:, 0] = 7  # The scale is then 1.
    on, plain = on_device(x, weight)
    for weights in (plain, ww.pack_weights(plain, "int4", gate="none")):
        np.testing.assert_array_equal(ww.linear(on, weights, gate="none").get(), x @ weight.T)
    with pytest.raises(ValueError, match="gate is True, but must be None, 'concatenated' or"):
        ww.linear(on, plain, gate=True)


def test_the_two_quantizers_are_told_apart_where_their_scales_have_one_shape(halves):
    x = ww.to_device(halves(2, 256))
    for either in (ww.quantize(x), ww.quantize_weights(x, scale_rows=1)):
        with pytest.raises(TypeError, match=r"quantize\(\) is for x, and quantize_weights"):
            ww.linear(either, either)


@pytest.mark.parametrize("weights", ["plain", "int4", "e4m3_block"])
def test_the_routed_layer_example(run_python, torch_device, weights):
    pytest.importorskip("torch")
    example = Path(__file__).parents[2] / "examples/python/routed_layer.py"
    small = ["--tokens=6", "--experts=3", "--top=2", "--width=64"] * (torch_device == "cpu")
    assert run_python(example, f"--weights={weights}", *small).count("relative error") == 2
