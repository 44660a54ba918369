"""Packed weights: what each checkpoint means, what plain weights become, and what is refused."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import warpwright as ww

SAMPLES = np.load(Path(__file__).parent / "checkpoints/samples.npz")
CHECKPOINTS = {
    "gptq": ("int4", "gptq", 64),
    "gptq_reordered": ("int4", "gptq", 32),
    "gptq_int8": ("int8", "gptq", 128),
    "gptqmodel": ("int4", "gptq", 32),
    "gptqmodel_int8": ("int8", "gptq", 64),
    "gptqmodel_v2": ("int4", "gptq_v2", 64),
    "gptqmodel_v2_int8": ("int8", "gptq_v2", 128),
    "awq": ("int4", "awq", 96),
    "compressed": ("int4", "compressed_tensors", 64),
    "compressed_zeros": ("int4", "compressed_tensors", 32),
    "compressed_int8": ("int8", "compressed_tensors", -1),
    "compressed_mxfp4": ("mxfp4", "mx_blocks", None),
    "gpt_oss": ("mxfp4", "mx_blocks", None),
}


def pack(sample, **changes):
    format, source, group = CHECKPOINTS[sample]
    arrays = {
        name: SAMPLES.get(f"{sample}.{name}") for name in ("weights", "scales", "zeros", "g_idx")
    }
    options = {"format": format, "source": source, "group": group, "dtype": "f16"}
    return ww.pack_weights(
        **{name: on_device(x) for name, x in (arrays | options | changes).items()}
    )


def on_device(value):
    return ww.to_device(value) if isinstance(value, np.ndarray) else value


def values_of(packed):
    """The identity picks out each weight, exactly."""
    *stack, rows, k = packed.shape
    identity = np.eye(k, dtype=np.float16)
    if not stack:
        return ww.linear(ww.to_device(identity), packed).get().T
    ends = ww.to_device(k * np.arange(1, stack[0] + 1, dtype=np.int32))
    y = ww.experts(ww.to_device(np.tile(identity, (stack[0], 1))), packed, ends)
    return y.get().reshape(-1, k, rows).transpose(0, 2, 1)


def normal(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("sample", CHECKPOINTS)
def test_a_checkpoint_gives_the_values_that_its_own_library_reads(sample):
    packed = pack(sample)
    np.testing.assert_array_equal(values_of(packed), SAMPLES[f"{sample}.values"])
    assert packed.reordered == sample.startswith(("gptq_reordered", "gptq_int8", "gptqmodel"))


@pytest.mark.parametrize(
    ("format", "asymmetric", "steps"),
    [
        ("int4", False, 7),
        ("int4", True, 7.5),
        ("int8", False, 127),
        ("int8", True, 127.5),
        ("mxfp4", False, 2.5),  # At worst, 5 lies between 4 and 6.
    ],
)
def test_plain_weights_are_within_half_a_step(format, asymmetric, steps):
    w = normal(5, 45, dtype=np.float32)
    w[1, :32], w[2, 3], w[3] = 0, 500, abs(w[3])
    packed = ww.pack_weights(ww.to_device(w), format, group=32, asymmetric=asymmetric, dtype="f16")
    largest = np.maximum.reduceat(abs(w), [0, 32], axis=1).repeat([32, 13], axis=1)
    assert (abs(values_of(packed) - w) <= largest * (0.5 / steps + 2**-10)).all()


@pytest.mark.parametrize("format", ["int4", "mxfp4"])
def test_a_weight_that_is_not_finite_reaches_only_its_own_column(format):
    w = normal(4, 64)
    w[1, 5], w[2, 40] = np.nan, -np.inf
    y = ww.linear(ww.to_device(normal(2, 64)), ww.pack_weights(ww.to_device(w), format)).get()
    assert np.isfinite(y).tolist() == 2 * [[True, False, False, True]]


@pytest.mark.parametrize("gate", ["concatenated", "interleaved"])
def test_a_gate_takes_the_rows_of_the_checkpoint(gate):
    x, bias = normal(3, 192), normal(32)
    y = ww.linear(
        ww.to_device(x), pack("awq", gate=gate), ww.to_device(bias), activation="silu", gate=gate
    )
    sums = x.astype(float) @ SAMPLES["awq.values"].T.astype(float) + bias
    first, second = (
        np.split(sums, 2, 1) if gate == "concatenated" else (sums[:, ::2], sums[:, 1::2])
    )
    np.testing.assert_allclose(y.get(), first / (1 + np.exp(-first)) * second, 1e-3, 1e-4)


@pytest.mark.parametrize("sample", ["gptq_reordered", "compressed_int8", "gpt_oss"])
def test_saved_data_describes_itself(sample):
    packed = pack(sample)
    loaded = ww.PackedWeights.from_data(ww.to_device(packed.data.get()))
    assert vars(loaded) | {"data": None} == vars(packed) | {"data": None}


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        (0, 0, "does not hold packed weights"),
        (1, 2, "packed in version 2 of the layout, but this library reads version 1"),
        (10, 1000, "data has 4512 words, but its header describes 17952"),
    ],
)
def test_other_data_is_refused_and_could_give_only_nan(word, value, message):
    packed = pack("gptq")
    words = packed.data.get()
    words[word] = value
    with pytest.raises(ValueError, match=message):
        ww.PackedWeights.from_data(ww.to_device(words))
    for rows in (1, 140):
        y = ww.linear(
            ww.to_device(normal(rows, 192)), dataclasses.replace(packed, data=ww.to_device(words))
        )
        assert np.isnan(y.get()).all()


@pytest.mark.parametrize(
    ("sample", "changes", "message"),
    [
        (
            "gptq",
            {"group": 128},
            r"scales has the shape \(3, 32\).* k = 192 in groups of 128 need \(2, 32\)",
        ),
        ("gptq", {"group": None}, "needs group, which is the checkpoint's group_size"),
        ("gptq", {"zeros": None}, "the source gptq needs zeros"),
        ("gptq", {"format": "int8"}, r"int8 weights from gptq with 32 rows of k = 96"),
        ("gptq", {"source": "awq"}, r"scales has the shape \(3, 32\).* 256 rows of k = 24"),
        (
            "gptq",
            {"g_idx": np.arange(192, dtype=np.int32) // 70},
            "gives 70 columns to the group 0.* have 64",
        ),
        (
            "compressed",
            {"group": 72},
            "group is 72, but must be a multiple of 32, or at least k = 192",
        ),
        ("gpt_oss", {"dtype": None}, "dtype is uint8, but it must name the activations' type"),
        ("awq", {"asymmetric": True}, "quantizing plain weights to integers, not awq to int4"),
        ("awq", {"format": "int8"}, "format is int8, but the source awq holds int4"),
        ("gptq", {"k": 184}, r"k is 184, but .* \(24, 32\) have room for 192 .* at most 7 spare"),
        ("gptq", {"scales": [1.0]}, "scales is a list, but it must be an array"),
    ],
)
def test_a_wrong_description_is_refused_with_its_numbers(sample, changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pack(sample, **changes)


def test_a_product_that_they_were_not_packed_for_is_refused():
    packed = pack("awq")
    with pytest.raises(
        ValueError, match=r"k = 128, but the packed weights have the shape \(32, 192\)"
    ):
        ww.linear(ww.to_device(normal(1, 128)), packed)
    with pytest.raises(TypeError, match="float16, but the weights were packed for bfloat16"):
        ww.linear(ww.to_device(normal(1, 192)), pack("awq", dtype="bf16"))
    with pytest.raises(
        ValueError, match="gate is 'interleaved', but the weights were packed with None"
    ):
        ww.linear(ww.to_device(normal(1, 192)), packed, gate="interleaved")
