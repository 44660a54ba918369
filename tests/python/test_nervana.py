"""nervanagpu's tensors, op trees, products, convolution and pooling, with its meanings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpwright as ww
from warpwright.nervana import GPUTensor, NervanaGPU, layers


@pytest.fixture
def ng():
    return NervanaGPU(default_dtype=np.float32, rng_seed=1)


def value_of(ng, tree, shape, dtype=np.float32):
    out = ng.empty(shape, dtype)
    out[:] = tree
    return out.get()


def test_allocation():
    ng = NervanaGPU()
    assert_array_equal(ng.array([[1, 2.5]]).get(), np.float16([[1, 2.5]]), strict=True)
    assert_array_equal(ng.ones(3, np.int8).get(), np.int8([1, 1, 1]), strict=True)
    tensor = ng.zeros_like(ng.empty((2, 3), np.uint16), name="z")
    assert (len(tensor), tensor.size, tensor.nbytes, tensor.strides) == (2, 6, 12, (3, 1))
    assert "name:z" in str(tensor)
    assert not tensor.get().any()
    assert ng.empty((0, 3)).gpudata is None
    wrapped = GPUTensor(ng, (3,), np.uint16, gpudata=int(tensor) + 6).set([1, 2, 3])
    assert_array_equal(tensor.asnumpyarray()[1], wrapped.get())
    with pytest.raises(TypeError, match="dtype is float64"):
        ng.empty(1, np.float64)


def test_views(ng, integers):
    values = integers(3, 4, 5)
    tensor = ng.array(values)
    for index in (-1, (..., slice(1, None, 2)), (1, slice(None), 2), (0, ..., [4, 0, 4])):
        expected = values[0][:, [4, 0, 4]] if index == (0, ..., [4, 0, 4]) else values[index]
        assert_array_equal(tensor[index].get(), expected)
    assert_array_equal(tensor.T.get(), values.transpose(0, 2, 1))
    assert_array_equal(tensor.reshape((12, 5)).T.get(), values.reshape(12, 5).T)
    assert_array_equal(
        tensor.share((2, 2), np.int32).get(), values.view(np.int32).flat[:4].reshape(2, 2)
    )
    with pytest.raises(ValueError, match="244 bytes, out of only 240"):
        tensor.share(61)
    tensor[1, :, ::2] = values[1, :, ::2] = integers(4, 3)
    tensor[2] = tensor[0]
    values[2] = values[0]
    assert_array_equal(tensor.get(), values)


def test_gather_scatter_and_onehot(ng, integers):
    values, order = integers(4, 3), [2, 0, 3]
    table, indices = ng.array(values), ng.array(np.reshape(order, (3, 1)), np.int32)
    assert_array_equal(value_of(ng, ng.take(table, indices, 0) * 2, (3, 3)), values[order] * 2)
    table[indices] += 1
    values[order] += 1
    table[:, [1]] = values[:, [1]] = 7
    assert_array_equal(table.get(), values)
    assert_array_equal(value_of(ng, ng.onehot(indices, axis=0), (4, 3)), np.eye(4)[order].T)


def test_operators_and_functions(ng):
    x = np.float32([[-2, -0.5, 0, 1.5]])
    a = ng.array(x)
    for tree, expected in [
        (np.float32(2) - a**2 / 4 + 2**a * -a, 2 - x**2 / 4 + 2**x * -x),
        ((a > 0) - (a <= -1) + (a == 0) * abs(a - 3), (x > 0) * 1 - (x <= -1) + (x == 0) * 3),
        (ng.sgn(a) + ng.finite(1 / a) + ng.clip(a, -1, 1), [[-1, -0.5, 1, 3]]),
        (ng.sig2(a) + ng.tanh2(a), 1 / (1 + 2**-x) + (4**x - 1) / (4**x + 1)),
        (
            ng.log2(ng.exp(ng.maximum(a, ng.sig(a)))),
            np.maximum(x, 1 / (1 + np.exp(-x))) / np.log(2),
        ),
    ]:
        assert_allclose(value_of(ng, tree, (1, 4)), expected, rtol=1e-5, atol=1e-6)
    a **= 2.0
    assert_allclose(a.get(), x**2, rtol=1e-6)


def test_arithmetic_is_float32_but_integers_are_exact(ng):
    half = ng.array([300], np.float16)
    assert value_of(ng, (half * half > 80000) * (half * half / 1000), 1, np.float16) == 90
    assert value_of(ng, ng.array([1 << 24], np.int32) + 1, 1, np.int32) == (1 << 24) + 1
    rounded = value_of(ng, ng.array([0.5, 1.5, 2.7, -4, 1e20]), 5, np.uint8)
    assert_array_equal(rounded, [0, 2, 3, 0, 255])


def test_reductions(ng):
    x = np.random.default_rng(0).normal(size=(5, 6)).astype(np.float32)
    a = ng.array(x)
    normal = (a - ng.mean(a, axis=1)) / ng.std(a, axis=1)
    expected = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    assert_allclose(value_of(ng, normal, x.shape), expected, atol=1e-5)
    centered = ng.array(x)
    centered -= ng.mean(centered, axis=0)
    assert_allclose(centered.get(), x - x.mean(0), atol=1e-5)
    assert_allclose(ng.std(a, axis=0, out=ng.empty((1, 6))).get()[0], x.std(0), rtol=1e-5)
    assert ng.max(a, partial=ng.empty((5, 1)), out=ng.empty((1, 1))).get() == x.max()
    assert_array_equal(
        ng.argmax(a > 0, out=ng.empty((5, 1), np.int32)).get().T[0], (x > 0).argmax(1)
    )


def test_compensated_sum(ng):
    total, lost, step = (ng.array([value], np.float16) for value in (2048, 0, 0.25))
    for _ in range(16):
        ng.compensated_sum(total, lost, step, add_scale=2)
    assert total.get() == 2056  # Plain fp16 additions would stay at 2048.


def test_stochastic_rounding_follows_the_output():
    def means(seed):
        ng = NervanaGPU(stochastic_round=True, rng_seed=seed)
        column, row = ng.array(np.tile([1, 2.0**-12], (32, 1))), ng.ones((2, 32))
        product = ng.dot(column, row, ng.empty((32, 32))).get()
        assert set(product.flat) == {1, 1 + 2**-10}
        whole = value_of(ng, ng.ones(1024) * -0.25, 1024, np.int8)
        mask = ng.dropout(keep=0.25, out=GPUTensor(ng, 1024)).get()
        return [(product > 1).mean(), -whole.mean(), mask.mean(dtype=float)]

    assert means(1) == means(1) == pytest.approx([0.25] * 3, abs=0.05)
    assert means(1) != means(2)


def test_relu_comes_before_beta(ng, integers):
    a, b, c = integers(7, 5), integers(3, 7), integers(5, 3)
    out = ng.array(c)
    assert (
        ng.dot(ng.array(a).T, ng.array(b).T, out, alpha=2, beta=3, relu=True, size="128x32") is out
    )
    assert_array_equal(out.get(), np.maximum(2 * a.T @ b.T, 0) + 3 * c)


def test_batched_dot(ng, integers):
    w, x, e = integers(4, 5), integers(3, 5, 2), integers(3, 4, 2)
    assert_array_equal(ng.batched_dot(ng.array(w), ng.array(x), ng.empty((3, 4, 2))).get(), w @ x)
    update = ng.batched_dot(ng.array(e), ng.array(x).T, ng.empty((4, 5)))
    assert_array_equal(update.get(), np.einsum("xkn,xcn->kc", e, x))


def test_bench_and_repeat(ng, capsys):
    a, c = ng.ones((2, 2)), ng.zeros((2, 2))
    assert ng.dot(a, a, c, beta=1, repeat=3) > 0
    assert_array_equal(c.get(), 8)  # One launch to warm up, and three.
    ng.bench = True
    assert ng.dot(a.T, a, c) is c
    c += 1
    assert [line.split()[4] for line in capsys.readouterr().out.splitlines()] == [
        "dot_nn",
        "dot_tn",
    ]
    ng.bench = 2
    c += 1
    assert "GBps" in capsys.readouterr().out


def test_convolution(ng, integers):
    layer = ng.conv_layer(np.float16, N=3, C=2, K=5, H=6, W=5, R=3, S=2, pad_h=1, str_h=2)
    assert (layer.dimO, layer.dimF2, layer.flops) == ((5, 1, 3, 4, 3), (12, 5), 4320)
    x, w, e = (integers(*shape) for shape in (layer.dimI, layer.dimF, layer.dimO))
    taps = np.lib.stride_tricks.sliding_window_view(
        np.pad(x[:, 0], [(0, 0), (1, 1), (0, 0), (0, 0)]), (3, 2), (1, 2)
    )[:, ::2]
    y = np.einsum("cpqnrs,crsk->kpqn", taps, w[:, 0])
    inputs, weights, errors = (
        ng.array(each.reshape(-1, each.shape[-1]), "f2") for each in (x, w, e)
    )
    out, dx, dw = ng.empty(layer.dimO2, "f2"), ng.empty(layer.dimI, "f2"), ng.empty(layer.dimF)
    assert ng.fprop_conv(layer, inputs, weights, out, alpha=2, relu=True) == (0, 0)
    assert_array_equal(out.get(), np.maximum(2 * y, 0).reshape(layer.dimO2))
    ng.bprop_conv(layer, weights, errors, dx)
    assert (dx.get() * x).sum() == (y * e[:, 0]).sum()
    assert min(ng.update_conv(layer, inputs, errors, dw, repeat=2)) > 0
    assert_array_equal(dw.get()[:, 0], np.einsum("cpqnrs,kpqn->crsk", taps, e[:, 0]))
    with pytest.raises(ValueError, match=r"O has the shape \(2, 1, 3, 2, 5\)"):
        ng.fprop_conv(layer, inputs, weights, dw)
    deconvolution = ng.deconv_layer(np.float32, 3, 2, 5, P=3, Q=4, R=3, S=2, pad_h=1, str_h=2)
    assert (deconvolution.DHW, deconvolution.MPQ) == ((1, 5, 5), (1, 3, 4))


@pytest.mark.parametrize(
    ("op", "reduce"), [("max", np.max), ("avg", np.mean), ("l2", np.linalg.norm)]
)
def test_pooling(ng, op, reduce):
    layer = ng.pool_layer(op, 3, 4, W=3, J=2, S=3, pad_w=1, str_w=3)
    x = np.random.default_rng(0).uniform(1, 2, layer.dimI).astype(np.float32)
    out = ng.empty(layer.dimO)
    ng.fprop_pool(layer, ng.array(x), out)
    window = np.pad(x[:, 0, 0, :2], [(0, 0), (1, 0), (0, 0)]).reshape(2, 6, 3)
    assert_allclose(out.get().reshape(2, 3), reduce(window, axis=1), rtol=1e-5)
    gradient = ng.empty(layer.dimI)
    ng.bprop_pool(layer, ng.array(x), ng.ones(layer.dimO), gradient)
    # Each of the three is homogeneous, so this is Euler's theorem.
    assert_allclose((gradient.get() * x).sum(), out.get().sum(), rtol=1e-5)


def test_a_network_of_layers_has_the_right_gradient(ng, capsys):
    same = {"R": 3, "S": 3, "pad_h": 1, "pad_w": 1}
    pooled = {"layer": layers.PoolLayer, "op": "avg", "common": same, "str_h": 1, "str_w": 1}
    narrow = {"layer": layers.ConvLayer, "K": 2}
    confs = [
        {"layer": layers.DataLayer, "N": 2, "C": 2, "H": 4, "W": 4},
        {"layer": layers.ConvLayer, "common": same, "K": 3},
        {"layer": layers.Inception, "partitions": ([narrow], [pooled, narrow])},
        {"layer": layers.PoolLayer, "op": "max", "R": 2, "S": 2},
        {"layer": layers.FullLayer, "nOut": 5},
    ]
    network = []
    for conf in confs:
        network.append(layers.Layer.create(ng, conf, network[-1] if network else None, np.float32))
    assert (network[2].dimO, network[4].dimF) == ((4, 1, 4, 4, 2), (5, 16))
    np.random.seed(0)
    deltas = [ng.empty(128), ng.empty(128)]
    for position, layer in enumerate(network):
        layer.init_activations()
        layer.init_weights(loc=0.05)
        if position > 1:
            layer.init_deltas(shared=deltas)
    network[0].init_data(np.random.uniform(0, 1, network[0].dimO))
    flow = None
    for layer in network:
        flow = layer.fprop(flow, scale_weights=0.5)
    assert network[-1].get_activation_mean() == pytest.approx(0.5, rel=1e-4)
    flow = ng.ones(flow.shape)
    for layer in network[:0:-1]:
        flow = layer.bprop(flow)
    # Without biases, the sum of the outputs is homogeneous in each layer's weights.
    for layer in (network[1], network[4]):
        assert (layer.updat_out.get() * layer.weights.get()).sum() == pytest.approx(5, rel=1e-3)
    network[4].bprop_stats()
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_tensors_serve_the_plain_functions(ng, integers):
    a = integers(3, 3)
    assert_array_equal(ww.matmul(ng.array(a), ng.array(a).T).get(), a @ a.T)


def test_products_of_integers_do_not_wrap(ng):
    a, b = ng.array([100_000], np.int32), ng.array([4_000_000_000], np.uint32)
    assert value_of(ng, a * a * a * a, 1) == np.float32(1e20)
    assert value_of(ng, ng.square(b), 1) == np.float32(1.6e19)
    assert value_of(ng, b * b, 1, np.uint32) == (1 << 32) - 1
    assert value_of(ng, a * a * a - (a * a * a - 7), 1, np.int8) == 7


def test_numpy_gets_a_copy(ng, integers):
    values = integers(3, 4)
    assert_array_equal(np.asarray(ng.array(values)), values, strict=True)
    assert_array_equal(ng.array(ng.array(values)[[2, 0]]).get(), values[[2, 0]])
    assert not np.allclose(ng.ones((2, 2)), 5)


def test_an_upload_into_a_view_is_not_rounded():
    ng = NervanaGPU(stochastic_round=np.True_, default_dtype=np.float32)
    assert ng.round_mode == 10
    tensor, column = ng.zeros((4, 3)), np.full((4, 1), 1.2345678, np.float32)
    tensor[:, :1] = tensor[:, [2]] = column
    assert_array_equal(tensor.get(), column * [1, 0, 1])


def test_what_would_be_misread_is_refused(ng):
    tensor = ng.zeros((3, 3))
    with pytest.raises(TypeError, match="indices have the type bool"):
        tensor[np.array([False, False, True])] = 1
    with pytest.raises(IndexError, match="4294967297 does not fit"):
        tensor[[(1 << 32) + 1]] = 1
    with pytest.raises(ValueError, match=r"take\(\) cannot be lent"):
        ww.evaluate("x + 1", x=tensor[[0, 2]])
    with pytest.raises(TypeError, match="A is of the class OpTreeNode"):
        ng.dot(tensor * 2, tensor, tensor)


def test_masks_keep_integers_exact(ng):
    x = ng.array([[2**24 + 1, -(2**24) - 1]], np.int32)
    for tree, wanted in [
        (x * (x > 0), [2**24 + 1, 0]),
        (x * ng.sgn(x) + (x == x), [2**24 + 2] * 2),
        (x * ng.dropout(1.0), [2**24 + 1, -(2**24) - 1]),
        (x**2 - x * x + 1, [1, 1]),
    ]:
        assert value_of(ng, tree, (1, 2), np.int32).tolist() == [wanted]


@pytest.mark.parametrize(("dtype", "channels"), [(np.float16, 8), (np.float32, 16)])
def test_a_network_is_set_up_and_run_as_in_nervanagpus_benchmark(ng, dtype, channels):
    same = {"R": 3, "S": 3, "pad_h": 1, "pad_w": 1}
    by_type = {np.float16: {"K": 8, "grid_P": 3}, np.float32: {"K": 16, "update_size": "C128_K64"}}
    narrow = {"layer": layers.ConvLayer, **by_type}
    pooled = {"layer": layers.PoolLayer, "op": "max", "common": same, "str_h": 1, "str_w": 1}
    network = []
    for conf in [
        {"layer": layers.DataLayer, "N": 8, "C": 3, "H": 4, "W": 4},
        {"layer": layers.ConvLayer, "common": same, **by_type},
        {"layer": layers.Inception, "partitions": ((narrow,), (narrow, narrow), (pooled,))},
        {"layer": layers.PoolLayer, "op": "avg", "R": 4, "S": 4},
        {"layer": layers.FullLayer, "nOut": 8},
    ]:
        network.append(layers.Layer.create(ng, conf, network[-1] if network else None, dtype))
    assert [layer.K for layer in network[1:3]] == [channels, 3 * channels]

    np.random.seed(0)
    widest = max(network[2:], key=lambda layer: layer.sizeI)
    deltas = [ng.empty(widest.dimI, dtype=widest.dtype) for _ in range(4)]
    updates = ng.empty(max(network, key=lambda layer: layer.sizeF).dimF, dtype=np.float32)
    for position, layer in enumerate(network):
        layer.init_activations()
        layer.init_weights(shared=updates, zeros=0)
        if position > 1:
            layer.init_deltas(shared=deltas)
    network[0].init_data(np.random.uniform(0, 1, network[0].dimO))
    flow = None
    for layer in network:
        flow = layer.fprop(flow, scale_weights=0.5)
    assert network[-1].get_activation_mean() == pytest.approx(0.5, rel=1e-2)
    for layer in network[:0:-1]:
        flow = layer.bprop(flow)
    assert 0 < network[1].get_update_mean() < np.inf
