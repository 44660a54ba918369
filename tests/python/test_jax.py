"""warpwright.jax against JAX's own functions. Small integers make products exact."""

from functools import partial

import numpy as np
import pytest

jax = pytest.importorskip("jax")
jax.config.update("jax_num_cpu_devices", 2)

import jax.numpy as jnp  # noqa: E402
from jax import lax  # noqa: E402
from jax.sharding import Mesh, PartitionSpec  # noqa: E402

import warpwright.jax as wj  # noqa: E402


@pytest.fixture(autouse=True)
def exact_reference():
    with jax.default_matmul_precision("highest"):
        yield


def with_gradients(function, *arguments):
    def run(*given):
        result, pull = jax.vjp(function, *given)
        weights = jnp.arange(result.size).reshape(result.shape) % 5 - 2
        return result, pull(weights.astype(result.dtype))

    return jax.jit(run)(*arguments)


def assert_same(found, expected, tolerance=0):
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        ours, theirs = np.float32(ours), np.float32(theirs)
        np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max(initial=0))


def assert_alike(ours, theirs, *arguments, tolerance=0):
    assert_same(with_gradients(ours, *arguments), with_gradients(theirs, *arguments), tolerance)


@pytest.mark.parametrize(
    "a, b, dtype",
    [
        ((5, 7), (7, 3), "float32"),
        ((2, 3, 8), (8, 16), "bfloat16"),
        ((2, 1, 3, 4), (3, 4, 2), "float16"),
        ((4,), (2, 4, 3), "float32"),
        ((4,), (4,), "float32"),
        ((3, 0), (0, 2), "float32"),
    ],
)
def test_matmul(integers, a, b, dtype):
    assert_alike(wj.matmul, jnp.matmul, *(integers(*each, dtype=dtype) for each in (a, b)))


def test_dot_general_with_scattered_axes_and_a_wider_result(integers):
    numbers = ((3, 0), (0, 2)), ((1,), (3,))
    options = {"dimension_numbers": numbers, "preferred_element_type": jnp.float32}
    a, b = integers(2, 3, 4, 5, dtype="bfloat16"), integers(5, 6, 2, 3, dtype="bfloat16")
    assert_alike(partial(wj.dot_general, **options), partial(lax.dot_general, **options), a, b)


def test_a_layer_and_its_gradients_copy_nothing_and_vmap_shares_the_weights(integers):
    def loss(weight, x):
        return (jax.vmap(partial(wj.matmul, weight))(x) ** 2).sum()

    weight, x = integers(6, 4), integers(3, 4)
    compiled = jax.jit(jax.grad(loss, (0, 1))).lower(weight, x).compile()
    text = compiled.as_text()
    assert text.count('custom_call_target="warpwright"') == 3
    assert " transpose(" not in text and " copy(" not in text and "[3,6,4]" not in text
    y = 2 * x @ weight.T
    assert_same(compiled(weight, x), (y.T @ x, y @ weight))


def test_forward_mode_and_second_derivatives_outside_jit(integers):
    x = integers(2, 2)
    ours, theirs = (
        jax.hessian(lambda x, f=f: (f(x, x) ** 2).sum()) for f in (wj.matmul, jnp.matmul)
    )
    assert_same(jax.jit(ours)(x), jax.jit(theirs)(x))
    assert_same(wj.matmul(x, x), x @ x)


def test_float32_is_exact_unless_less_is_allowed():
    a, b = np.full((64, 64), 1 + 2**-20, np.float32), np.eye(64, dtype=np.float32)
    assert (wj.matmul(a, b) == a).all()
    lowered = jax.jit(partial(wj.matmul, precision=lax.Precision.DEFAULT)).lower(a, b)
    assert "type_compute = 8 " in lowered.as_text()


CONVOLUTIONS = {
    "flax": ((2, 6, 6, 4), (3, 3, 4, 8), (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC")),
    "groups": ((2, 4, 7), (6, 2, 2), (1,), [(2, 0)], None, (2,), None, 2),
    "transposed": ((1, 2, 3, 3), (3, 2, 2, 2), (1, 1), [(1, 1), (-1, 2)], (2, 2)),
    "volume": ((2, 3, 3, 4, 2), (2, 2, 1, 2, 3), (1, 1, 2), "VALID", None, None,
               ("CDHWN", "IDHWO", "CDHWN")),
}  # fmt: skip


def convolutions(*settings):
    return [
        lambda x, w, f=f: f(x, w, *settings)
        for f in (wj.conv_general_dilated, lax.conv_general_dilated)
    ]


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_conv_general_dilated(integers, name):
    x, w, *settings = CONVOLUTIONS[name]
    assert_alike(*convolutions(*settings), integers(*x), integers(*w))


def test_conv_names_its_layout(integers):
    x, w = integers(2, 5, 5, 8, dtype="float16"), integers(8, 3, 3, 8, dtype="float16")
    settings = (2, 2), [(1, 1)] * 2, None, None, ("NHWC", "OHWI", "NHWC")
    ours = partial(wj.conv, stride=2, padding=1, layout="channels_last")
    assert_alike(ours, convolutions(*settings)[1], x, w)
    assert_same(ours(x, w, padding="same"), ours(x, w))


@pytest.mark.parametrize("axes", [(1, None), (None, 2), (0, 0)])
def test_vmap_of_a_grouped_convolutions_gradients(integers, axes):
    shapes = (2, 4, 5), (6, 2, 2)
    arguments = [
        integers(*(shape if axis is None else np.insert(shape, axis, 3)))
        for shape, axis in zip(shapes, axes, strict=True)
    ]

    def mapped(function):
        return jax.vmap(jax.grad(lambda x, w: (function(x, w) ** 2).sum(), (0, 1)), axes)

    ours, theirs = map(mapped, convolutions((1,), [(1, 1)], None, None, None, 2))
    assert_same(jax.jit(ours)(*arguments), jax.jit(theirs)(*arguments))


def test_vmap_over_nothing(integers):
    assert jax.vmap(wj.conv)(integers(0, 1, 2, 5), integers(0, 3, 2, 2)).shape == (0, 1, 3, 4)


def normal(*shapes):
    generator = np.random.default_rng(2)
    return [generator.normal(size=shape).astype("bfloat16") for shape in shapes]


def plain_attention(q, k, v, sinks=None, *, seen=True, scale=0.25, softcap=None):
    dtype = q.dtype
    k, v = (jnp.repeat(each, q.shape[1] // k.shape[1], 1).astype("float32") for each in (k, v))
    scores = scale * q.astype("float32") @ k.mT
    scores = jnp.where(seen, softcap * jnp.tanh(scores / softcap) if softcap else scores, -jnp.inf)
    total = jnp.exp(scores).sum(-1, keepdims=True)
    total += 0 if sinks is None else jnp.exp(sinks)[:, None, None]
    return (jnp.exp(scores) / total @ v).astype(dtype)


def test_attention_in_jaxs_order_of_axes():
    arrays = normal((2, 9, 2, 16), (2, 9, 1, 16), (2, 9, 1, 16))
    ours = partial(wj.attention, causal=True, window=(3, 0), heads_axis=2)
    theirs = partial(
        jax.nn.dot_product_attention, is_causal=True, local_window_size=(3, 0), implementation="xla"
    )
    assert_alike(ours, theirs, *arrays, tolerance=0.02)


def test_attention_with_a_mask_a_soft_cap_and_sinks():
    arrays = *normal((2, 2, 5, 16), (2, 2, 7, 16), (2, 2, 7, 16)), np.float32([0.5, 2])
    mask = np.arange(35).reshape(5, 7) % 3 > 0

    def ours(q, k, v, sinks):
        return wj.attention(q, k, v, 0.5, mask=mask, softcap=2, sinks=sinks)

    theirs = partial(plain_attention, seen=mask, scale=0.5, softcap=2)
    assert_alike(ours, theirs, *arrays, tolerance=0.02)


def test_vmap_of_attention_is_one_call():
    arrays = normal((3, 2, 1, 4, 16), (2, 1, 6, 16), (2, 1, 6, 16))
    lengths = np.int32([3, 6])
    seen = np.arange(6) < lengths[:, None, None, None]
    ours = jax.vmap(partial(wj.attention, kv_lengths=lengths), (0, None, None))
    theirs = jax.vmap(partial(plain_attention, seen=seen), (0, None, None))
    assert_alike(ours, theirs, *arrays, tolerance=0.02)
    assert "while" not in jax.jit(ours).lower(*arrays).as_text()


def test_vmap_of_packed_sequences():
    arrays = normal(*[(2, 1, 1, 6, 16)] * 3)
    offsets, sequence = np.int32([0, 2, 6]), np.arange(6) >= 2
    ours = partial(wj.attention, causal=True, q_offsets=offsets, kv_offsets=offsets)
    theirs = partial(plain_attention, seen=np.tril(sequence[:, None] == sequence))
    assert_alike(jax.vmap(ours), jax.vmap(theirs), *arrays, tolerance=0.02)


@pytest.mark.emulator
def test_shard_map_adds_up_the_gradients_of_what_is_shared():
    x, weight, k = normal((2, 1, 4, 8), (8, 16), (1, 1, 4, 16))
    split, shared = PartitionSpec("data"), PartitionSpec()
    mesh = Mesh(jax.devices(), ["data"])

    def sharded(multiply, attend):
        def layer(x, weight, k):
            return attend(multiply(x, weight), k, k)

        return jax.shard_map(layer, mesh=mesh, in_specs=(split, shared, shared), out_specs=split)

    ours, theirs = sharded(wj.matmul, wj.attention), sharded(jnp.matmul, plain_attention)
    assert_alike(ours, theirs, x, weight, k, tolerance=0.03)


def test_errors_name_their_cause(integers):
    q, x = normal((1, 1, 4, 16))[0], integers(2, 3)
    with pytest.raises(ValueError, match=r"\(2, 3\), but a's columns"):
        wj.matmul(x, x)
    with pytest.raises(TypeError, match="int32, but their common type"):
        wj.matmul(np.int32(x), np.int32(x.T))
    with pytest.raises(ValueError, match="precision is 'fast'"):
        wj.matmul(x, x.T, precision="fast")
    with pytest.raises(TypeError, match="q has the type float32"):
        wj.attention(*[np.float32(q)] * 3)
    with pytest.raises(TypeError, match="scale is traced"):
        jax.jit(wj.attention)(q, q, q, 0.5)
    with pytest.raises(NotImplementedError, match="mask no gradient"):
        jax.grad(lambda mask: wj.attention(q, q, q, mask=mask).sum())(jnp.zeros((4, 4)))


def test_the_handlers_errors_reach_python():
    call = jax.ffi.ffi_call("warpwright", jax.ShapeDtypeStruct((256,), np.uint8))
    with pytest.raises(jax.errors.JaxRuntimeError, match="gemn"):
        call(np.zeros(1), operation="gemn").block_until_ready()
