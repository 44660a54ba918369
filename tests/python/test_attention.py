"""Attention's known traps and its errors, against PyTorch in float64."""

import math

import pytest

import warpwright as ww

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
oracle = pytest.importorskip("tests.attention.oracle")

NON_FINITE = [math.nan, math.inf]
# Decoding, the general kernels, and Hopper's, each have problems of their own.
SHAPES = [(3, 40, 64), (37, 45, 24), (70, 140, 64)]


@pytest.fixture(autouse=True)
def on_device(torch_device):
    torch.manual_seed(0)
    with torch.device(torch_device):
        yield


def operands(q_len, kv_len, head_dim, batch=1, heads=2, kv_heads=1, dtype=torch.float16):
    """q, k, v and the output's gradient."""
    rows = [(heads, q_len), (kv_heads, kv_len), (kv_heads, kv_len), (heads, q_len)]
    return [torch.randn(batch, *each, head_dim, dtype=dtype) for each in rows]


def integers(*values):
    return torch.tensor(values, dtype=torch.int32)


def assert_close(results, expected):
    assert results.keys() == expected.keys()
    step = torch.finfo(results["o"].dtype).eps
    for name, wanted in expected.items():
        size = float(wanted.nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0
        bound = 2e-3 if name == "lse" else 2 * step * size + 1e-5
        torch.testing.assert_close(
            results[name].double(), wanted, rtol=step, atol=bound, msg=f"{name}: {{}}".format
        )


def check(*tensors, **options):
    results = oracle.ours(*tensors, **options)
    assert_close(results, oracle.expected(*tensors, **options))
    return results


def test_the_oracle_is_pytorchs_attention():
    q, k, v, _ = operands(5, 9, 8, batch=2, heads=4, kv_heads=2, dtype=torch.float64)
    attend = torch.nn.functional.scaled_dot_product_attention
    mask = torch.randn(4, 1, 9, dtype=torch.float64)
    for ours, theirs in [({"causal": "top_left"}, "is_causal"), ({"mask": mask}, "attn_mask")]:
        wanted = attend(q, k, v, enable_gqa=True, **{theirs: ours.get("mask", True)})
        torch.testing.assert_close(oracle.expected(q, k, v, **ours)["o"], wanted)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", [torch.bool, torch.float16])
def test_a_row_with_every_key_masked_gives_zeros(shape, kind):
    mask = torch.ones(shape[:2], dtype=torch.bool)
    mask[1] = False
    results = check(*operands(*shape), mask=mask if kind == torch.bool else mask.to(kind).log())
    assert not results["o"][:, :, 1].any() and not results["dq"][:, :, 1].any()
    assert (results["lse"][:, :, 1] == -math.inf).all()


@pytest.mark.parametrize("head_dim", [24, 64])
def test_queries_before_the_first_key_give_zeros(head_dim):
    results = check(*operands(150, 10, head_dim, heads=1), causal="bottom_right")
    assert not results["o"][:, :, :140].any() and not results["dq"][:, :, :140].any()


@pytest.mark.parametrize("batch, q_len, kv_len", [(2, 5, 0), (2, 0, 5), (2, 0, 0), (0, 5, 5)])
@pytest.mark.parametrize("has_sinks", [False, True])
def test_empty_problems_give_zeros(batch, q_len, kv_len, has_sinks):
    sinks = torch.randn(2) if has_sinks else None
    results = check(*operands(q_len, kv_len, 16, batch), sinks=sinks)
    assert not any(each.any() for name, each in results.items() if name != "lse")


@pytest.mark.parametrize("way", ["strides", "mask", "lengths", "packed", "paged"])
def test_an_empty_problem_takes_every_option(way):
    tensors = [each.transpose(1, 2) for each in operands(2, 2, 16, heads=5, kv_heads=0)]
    assert [each.shape[2] for each in tensors] == [5, 0, 0, 5]
    options = {
        "strides": {},
        "mask": {"mask": torch.ones(5, 1, dtype=torch.bool)},
        "lengths": {"kv_lengths": integers(0)},
        "packed": {"q_offsets": integers(0, 2, 5), "kv_offsets": integers(0, 0, 0)},
        "paged": {"page_table": integers([])},
    }[way]
    if way == "paged":
        tensors = operands(5, 4, 16)[:3]
    results = oracle.ours(*tensors, **options)
    assert results["o"].shape == (1, 2, 5, 16) and (results.pop("lse") == -math.inf).all()
    assert not any(each.any() for each in results.values())


def test_a_mask_may_be_expanded_along_the_keys():
    check(*operands(9, 20, 16), mask=(torch.arange(9) % 3 > 0)[:, None].expand(9, 20))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("diagonal", ["top_left", "bottom_right"])
def test_causal_masks_and_windows_follow_the_named_diagonal(shape, diagonal):
    tensors = operands(*shape)
    check(*tensors, causal=diagonal)
    check(*tensors, window=(2, 5), window_diagonal=diagonal)


def test_a_window_includes_its_bounds():
    v = torch.eye(8, dtype=torch.float16)[None, None]
    seen = ww.attention(v, v, v, scale=0.0, window=(2, 1))[0, 0, 4]
    assert seen.tolist() == [0, 0, 0.25, 0.25, 0.25, 0.25, 0, 0]


@pytest.mark.parametrize("options", [{"causal": True}, {"window": (2, 0)}])
def test_an_unnamed_diagonal_needs_equal_lengths(options):
    with pytest.raises(ValueError, match="q_len is 4 and kv_len is 6.*top_left or bottom_right"):
        ww.attention(*operands(4, 6, 8)[:3], **options)
    q, k, v, gradient = operands(6, 6, 8)
    with pytest.raises(ValueError, match="on the device.*top_left or bottom_right"):
        ww.attention(q, k, v, kv_lengths=integers(4), **options)
    offsets = integers(0, 2, 6)
    check(q, k, v, gradient, q_offsets=offsets, kv_offsets=offsets, **options)


@pytest.mark.parametrize("poison", NON_FINITE)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("way", ["lengths", "mask", "additive", "causal", "slice"])
def test_hidden_keys_reach_no_result(shape, way, poison):
    q, k, v, gradient = operands(*shape)
    used = shape[0]
    is_seen = torch.arange(shape[1]) < used
    options = {
        "lengths": {"kv_lengths": integers(used)},
        "mask": {"mask": is_seen},
        "additive": {"mask": is_seen.float().log()},
        "causal": {"causal": "top_left"},
        "slice": {},
    }[way]
    tensors = (
        [q, k[:, :, :used], v[:, :, :used], gradient] if way == "slice" else [q, k, v, gradient]
    )
    expected = oracle.expected(*tensors, **options)
    k[:, :, used:] = v[:, :, used:] = poison
    assert_close(oracle.ours(*tensors, **options), expected)


@pytest.mark.parametrize("poison", NON_FINITE)
@pytest.mark.parametrize("head_dim", [24, 64])
def test_a_later_key_reaches_no_earlier_query(head_dim, poison):
    q, k, v, gradient = tensors = operands(70, 70, head_dim)
    expected = oracle.expected(*tensors, causal=True)
    v[:, :, 50] = poison
    results = oracle.ours(*tensors, causal=True)
    assert not results["o"][:, :, 50:].isfinite().any()
    early = [{name: each[name][:, :, :50] for name in ("o", "dq")} for each in (results, expected)]
    assert_close(*early)


def test_a_row_whose_scores_are_all_minus_infinity_gives_zeros():
    q, k, v, _ = operands(130, 130, 64)
    q[..., 0], k[:, :, 0, 0], v[:, :, 0] = 1, -math.inf, math.inf
    assert not ww.attention(q, k, v, causal=True)[:, :, 0].any()


@pytest.mark.parametrize("poison", NON_FINITE)
def test_neighbouring_sequences_and_padding_reach_no_result(poison):
    tensors = operands(60, 60, 64)
    offsets = integers(3, 20, 20, 41, 55)
    options = {"q_offsets": offsets, "kv_offsets": offsets}
    expected = oracle.expected(*tensors, **options)
    for each in tensors:
        each[:, :, :3] = each[:, :, 20:41] = each[:, :, 55:] = poison
    results = oracle.ours(*tensors, **options)
    others = [*range(20), *range(41, 60)]
    assert_close(*({name: x[:, :, others] for name, x in y.items()} for y in (results, expected)))


@pytest.mark.parametrize("poison", NON_FINITE)
@pytest.mark.parametrize("q_len", [1, 16, 20])
def test_unused_slots_of_a_paged_cache_reach_no_result(q_len, poison):
    q, (_, k, v, _) = operands(q_len, 1, 64, batch=2)[0], operands(1, 16, 64, batch=6)
    table, lengths = integers([4, 1, -7], [2, 99, 0]), integers(21, 5)
    options = {"page_table": table, "kv_lengths": lengths, "causal": "bottom_right"}
    expected = oracle.expected(q, k, v, **options)
    for cache in (k, v):
        cache[[0, 3, 5]] = cache[[1, 2], :, 5:] = poison
    assert_close(oracle.ours(q, k, v, **options), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_scores_near_the_largest_f16_give_no_nan(shape):
    q, k, v, gradient = operands(*shape)
    q[..., 0], k[..., 0] = 255 * q[..., 0].sign(), 255 * k[..., 0].sign()
    results = oracle.ours(q, k, v, gradient, scale=1.0)
    assert all(each.isfinite().all() for each in results.values())
    assert results["lse"].min() > 64000
    wanted = oracle.expected(q, k, v, scale=1.0)["o"]
    torch.testing.assert_close(results["o"].double(), wanted, rtol=0, atol=0.1)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16, torch.float32])
def test_a_mask_of_the_least_finite_value_gives_no_nan(shape, kind):
    tensors = operands(*shape)
    mask = torch.zeros(shape[:2], dtype=kind)
    mask[:, :33] = torch.finfo(kind).min
    check(*tensors, mask=mask)
    mask[1] = torch.finfo(kind).min  # As in PyTorch, this row still sees every key.
    results = oracle.ours(*tensors, mask=mask)
    assert all(each.isfinite().all() for each in results.values())
    wanted = oracle.expected(*tensors[:3], mask=mask)["o"]
    torch.testing.assert_close(results["o"].double(), wanted, rtol=0, atol=0.02)


@pytest.mark.parametrize("options", [{}, {"causal": True}, {"softcap": 5.0}])
def test_gradients_with_shared_key_heads_repeat_bit_for_bit(options, torch_device):
    length, batch = (2000, 3) if torch_device == "cuda" else (140, 1)
    tensors = operands(length, length, 64, batch, heads=3, dtype=torch.bfloat16)
    first, second = (oracle.ours(*tensors, **options) for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("head_dim", [32, 64, 96, 128, 192, 256])
def test_hoppers_pipelines_repeat_on_a_busy_chip(head_dim, causal):
    """A stage that is refilled too early shows only here: the emulator keeps loads in order."""
    tensors = operands(1500, 1500, head_dim, batch=4, heads=8, kv_heads=4)
    first = oracle.ours(*tensors, causal=causal)
    for _ in range(10):
        again = oracle.ours(*tensors, causal=causal)
        assert all(torch.equal(first[name], again[name]) for name in first)


@pytest.mark.parametrize("q_len", [1, 20])
def test_wild_numbers_on_the_device_lead_nowhere(q_len):
    """The emulator, or compute-sanitizer, reports any access out of bounds."""
    q, k, v, _ = tensors = operands(q_len, 16, 32, batch=3)
    wild = integers(2**31 - 1, -(2**31), 7, 3)
    clamped = oracle.expected(*tensors, kv_lengths=integers(16, 0, 7))
    assert_close(oracle.ours(*tensors, kv_lengths=wild[:3]), clamped)
    clamped = oracle.expected(q, k, v, page_table=integers([2], [0], [2]))
    assert_close(oracle.ours(q, k, v, page_table=wild[:3, None]), clamped)
    for offsets in (wild, wild.flip(0), integers(9, 1, 12, 0)):
        packed = [each[:1] for each in tensors]
        oracle.ours(*packed, q_offsets=offsets, kv_offsets=offsets, causal=True)
    ww.synchronize()


def test_bad_input_is_refused_with_its_numbers():
    q, k, v, gradient = operands(4, 6, 16, batch=2, heads=6, kv_heads=4)
    with pytest.raises(ValueError, match="heads is 6.*kv_heads = 4"):
        ww.attention(q, k, v)
    q = q[:, :4]
    for message, tensors, options in [
        (r"\(2, 4, 6, 8\).*head_dim", (q, k[..., :8], v[..., :8]), {}),
        ("head_dim is 12.*multiple of 8", [each[..., :12] for each in (q, k, v)], {}),
        ("head_dim is 264.*256", operands(1, 1, 264)[:3], {}),
        (r"v has the shape \(2, 4, 5, 16\).*\(2, 4, 6, 16\)", (q, k, v[:, :, :5]), {}),
        (r"k has the shape \(1, 4, 6, 16\)", (q, k[:1], v[:1]), {}),
        (r"q has the shape \(4, 4, 16\)", (q[0], k, v), {}),
        (r"kv_lengths has the shape \(3,\)", (q, k, v), {"kv_lengths": integers(1, 2, 3)}),
        (r"page_table has the shape \(1, 2\)", (q, k, v), {"page_table": integers([0, 1])}),
        ("mask_columns is 5.*kv_len = 6", (q, k, v), {"mask": torch.zeros(4, 5)}),
        ("window_left is -1", (q, k, v), {"window": (-1, 0)}),
        ("softcap is 0", (q, k, v), {"softcap": 0}),
        (r"softcap is 3e\+38", (q, k, v), {"softcap": 3e38}),
        ("causal is 'left'", (q, k, v), {"causal": "left"}),
    ]:
        with pytest.raises(ValueError, match=message):
            ww.attention(*tensors, **options)
    with pytest.raises(TypeError, match="kv_lengths has the type int64"):
        ww.attention(q, k, v, kv_lengths=torch.tensor([1, 2]))
    with pytest.raises(TypeError, match="no option 'dropout'"):
        ww.attention(q, k, v, dropout=0.1)


@pytest.mark.parametrize("compiled", [False, True])
def test_autograd_gives_every_gradient(compiled):
    q, k, v, gradient = operands(9, 20, 16)
    q = q.transpose(1, 2).contiguous().transpose(1, 2)
    mask = (torch.rand(9, 1) < 0.8).expand(9, 20)
    options = {"causal": "bottom_right", "window": (6, None), "softcap": 3.0, "mask": mask}
    leaves = [each.requires_grad_() for each in (q, k, v, torch.randn(2))]

    def attend(q, k, v, sinks):
        return wt.attention(q, k, v, sinks=sinks, **options)

    o = (torch.compile(attend, fullgraph=True, backend="aot_eager") if compiled else attend)(
        *leaves
    )
    assert o.stride() == q.stride()
    expected = oracle.expected(q, k, v, gradient, sinks=leaves[3].detach(), **options)
    del expected["lse"]
    results = o.detach(), *torch.autograd.grad(o, leaves, gradient)
    assert_close(dict(zip(expected, results, strict=True)), expected)


def test_autograd_refuses_what_it_cannot_differentiate():
    q, k, v = (each.requires_grad_() for each in operands(4, 4, 8)[:3])
    with pytest.raises(ValueError, match="mask requires a gradient"):
        wt.attention(q, k, v, mask=torch.zeros(4, 4, requires_grad=True))
    (dq,) = torch.autograd.grad(wt.attention(q, k, v).sum(), q, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        dq.sum().backward()


@pytest.mark.gpu
@pytest.mark.parametrize("is_paged", [False, True])
def test_a_replayed_graph_reads_the_lengths_again(is_paged):
    q, k, v, _ = operands(4, 4096, 128, batch=2, heads=8, kv_heads=2)
    options = {"kv_lengths": integers(1, 1), "causal": "bottom_right"}
    if is_paged:
        k, v = operands(1, 16, 128, batch=512, kv_heads=2)[1:3]
        options["page_table"] = torch.randperm(512).int().view(2, 256)
    ww.attention(q, k, v, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = oracle.ours(q, k, v, **options)
    for lengths in [(5, 300), (4096, 0), (1001, 4095)]:
        options["kv_lengths"].copy_(integers(*lengths))
        graph.replay()
        assert_close(results, oracle.expected(q, k, v, **options))


@pytest.mark.gpu
@pytest.mark.parametrize("q_len", [1, 130])
@pytest.mark.parametrize("options", [{}, {"softcap": 30.0}])
def test_131072_keys(q_len, options):
    tensors = operands(q_len, 131072, 128, dtype=torch.bfloat16)
    check(*tensors, causal="bottom_right", **options)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"softcap": 30.0}])
@pytest.mark.parametrize(
    "batch, q_len, kv_len, head_dim",
    [(70000, 1, 20, 64), (70000, 20, 20, 64), (66000, 256, 256, 128), (66000, 1, 256, 128)],
)
def test_a_batch_above_65535_and_more_than_2_to_the_31_elements(
    batch, q_len, kv_len, head_dim, options
):
    tensors = operands(q_len, kv_len, head_dim, batch, heads=1)
    sample = [0, 32768, 65535, 65536, batch - 1]
    results = {name: each[sample] for name, each in oracle.ours(*tensors, **options).items()}
    assert_close(results, oracle.expected(*(each[sample] for each in tensors), **options))
