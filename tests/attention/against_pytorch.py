"""Compares attention with PyTorch in float64, on seeded random configurations of every option.

Our error may be 1.5 times that of PyTorch's FlashAttention-2. Where that cannot run, as with a mask
or on the emulator, the yardstick is float64 arithmetic that rounds to 16 bits where it does.
Run it as `python -m tests.attention.against_pytorch`, with the package on PYTHONPATH.
"""

import argparse
import math
import os
import random
import sys
from collections import defaultdict
from functools import partial

import torch

from tests.attention import oracle

MOST_RATIO = 1.5
# With fewer rows than this, the ratio of two errors is a matter of luck.
LEAST_ROWS = 32


class CannotRun(Exception):
    pass


def flash(sequence, q, k, v, sinks):
    """FlashAttention-2 has one diagonal, at the bottom right, so another becomes a window."""
    options, rows, columns = sequence.options, q.shape[1], k.shape[1]
    shift = columns - rows
    left = None if sequence.lowest <= 1 - rows else shift - sequence.lowest
    right = None if sequence.highest >= columns - 1 else sequence.highest - shift
    is_plain = sinks is None and options.get("mask") is None and not options.get("softcap")
    # It confuses a side that is as long as the keys with an unbounded one, in both directions.
    fits = all(side is None or 0 <= side < columns for side in (left, right))
    fits &= left is None or right is not None or rows <= columns
    if not (q.is_cuda and is_plain and fits and sequence.scale > 0):
        raise CannotRun
    inputs = (each.transpose(0, 1).contiguous()[None] for each in (q, k, v))
    o, lse, *_ = torch.ops.aten._flash_attention_forward(
        *inputs, None, None, rows, columns, 0.0, False, False,
        scale=sequence.scale, window_size_left=left, window_size_right=right,
    )  # fmt: skip
    return o[0].transpose(0, 1), lse[0]


class Rounding(torch.autograd.Function):
    """Rounds the probabilities, the output and the scores' gradients, and nothing else."""

    @staticmethod
    def forward(ctx, dtype, scores, v, sinks):
        ctx.rounded = rounded = lambda tensor: tensor.to(dtype).double()
        probabilities, lse = oracle.softmax(scores, sinks)
        most = probabilities.amax(-1, keepdim=True).clamp(min=1e-300)
        o = rounded(rounded(probabilities / most) @ v * most)
        ctx.save_for_backward(probabilities, v, o)
        return o, lse

    @staticmethod
    def backward(ctx, gradient, _):
        probabilities, v, o = ctx.saved_tensors
        mean = (gradient * o).sum(-1, keepdim=True)
        of_scores = ctx.rounded(probabilities * (gradient @ v.mT - mean))
        of_sinks = ((probabilities.sum(-1, keepdim=True) - 1) * mean).sum((1, 2))
        of_v = ctx.rounded(probabilities).mT @ gradient
        return None, of_scores, of_v, of_sinks if ctx.needs_input_grad[3] else None


def rounding(dtype, sequence, q, k, v, sinks):
    scores = sequence.scores(q @ oracle.shared(k, q).mT)
    return Rounding.apply(dtype, scores, oracle.shared(v, q), sinks)


def yardstick(tensors, options):
    dtype = tensors[0].dtype
    try:
        return "FlashAttention-2", oracle.evaluate(flash, dtype, *tensors, **options)
    except CannotRun:
        results = oracle.evaluate(partial(rounding, dtype), torch.float64, *tensors, **options)
        return "rounding", results | {
            name: results[name].to(dtype) for name in results.keys() - {"lse", "dsinks"}
        }


def stored(draw, shape, dtype):
    """Normal numbers: dense, with the rows outside the heads, or with gaps and out of alignment."""
    batch, heads, rows, columns = shape
    kind = draw.choices(["dense", "transposed", "padded", "unaligned"], [5, 4, 1, 1])[0]
    if kind == "transposed":
        return torch.randn(batch, rows, heads, columns, dtype=dtype).transpose(1, 2)
    gap = {"dense": 0, "padded": 8, "unaligned": 3}[kind]
    return torch.randn(batch, heads, rows, gap + columns, dtype=dtype)[..., gap:]


def integers(values):
    return torch.tensor(values, dtype=torch.int32)


def storage(draw, batch, q_len, kv_len):
    """The options that say where sequences lie, and the batch entries and rows of q and of k."""

    def lengths(most):
        return [draw.choice([most, draw.randint(0, most)]) if n else most for n in range(batch)]

    def packed(most):
        offsets = integers([0, *lengths(most)]).cumsum(0, dtype=torch.int32)
        return offsets, (1, int(offsets[-1]) + draw.choice([0, 0, 5]))

    options, queries, keys = {}, (batch, q_len), (batch, kv_len)
    kind = draw.choices(["dense", "packed", "cache", "paged"], [6, 2, 1, 2])[0]
    if kind == "packed" or (kind != "dense" and draw.random() < 0.3):
        options["q_offsets"], queries = packed(q_len)
    if kind == "packed":
        options["kv_offsets"], keys = packed(kv_len)
    if kind in ("cache", "paged"):
        options["kv_lengths"] = integers(lengths(kv_len))
    if kind == "paged":
        size = draw.choice([1, 7, 16, 64, 256])
        slots = math.ceil(kv_len / size)
        keys = (batch * slots + 2, size)
        options["page_table"] = torch.randperm(keys[0])[2:].int().view(batch, slots)
    return options, queries, keys


def random_mask(draw, shape, dtype):
    shape = [draw.choice([1, size]) for size in shape[:3]] + [shape[3]]
    is_seen = torch.rand(shape) < 0.7
    kind = draw.choice([torch.bool, dtype, torch.float32])
    additive = torch.randn(shape).masked_fill(~is_seen, -math.inf)
    return is_seen if kind == torch.bool else additive.to(kind)


def configuration(draw, longest):
    dtype = draw.choice([torch.float16, torch.bfloat16])
    head_dim = draw.choice([64, 128, 256, draw.randrange(8, 257, 8), draw.randrange(8, 129, 8)])
    batch, kv_heads, group = draw.randint(1, 3), draw.randint(1, 2), draw.choice([1, 1, 2, 4, 7])
    q_len = draw.choice([1, draw.randint(2, 16), *(draw.randint(17, longest) for _ in range(4))])
    kv_len = draw.choice([max(q_len, LEAST_ROWS), draw.randint(LEAST_ROWS, 2 * longest)])
    kv_heads *= math.ceil(LEAST_ROWS / (kv_heads * group * q_len))
    heads = kv_heads * group
    options, queries, keys = storage(draw, batch, q_len, kv_len)

    diagonal = draw.choice(["top_left", "bottom_right", "bottom_right"])
    if draw.random() < 0.5:
        options["causal"] = True if q_len == kv_len and not options else diagonal
    if draw.random() < 0.3:
        options["window"] = tuple(draw.choice([None, draw.randint(1, longest)]) for _ in range(2))
        options["window_diagonal"] = None if "causal" in options else diagonal
    if draw.random() < 0.3:
        options["scale"] = draw.choice([0.05, 0.2, 0.2, -0.1, 0.0])
    if draw.random() < 0.15:
        options["softcap"] = draw.choice([2.0, 30.0])
    if draw.random() < 0.15:
        options["sinks"] = 2 * torch.randn(heads)
    if draw.random() < 0.2 and "q_offsets" not in options:
        columns = options["page_table"].shape[1] * keys[1] if "page_table" in options else kv_len
        options["mask"] = random_mask(draw, (batch, heads, q_len, columns), dtype)

    q_shape = (queries[0], heads, queries[1], head_dim)
    kv_shape = (keys[0], kv_heads, keys[1], head_dim)
    shapes = [q_shape, kv_shape, kv_shape, *([] if "page_table" in options else [q_shape])]
    return [stored(draw, shape, dtype) for shape in shapes], options


def faults(tensors, options, ratios):
    exact, results = oracle.expected(*tensors, **options), oracle.ours(*tensors, **options)
    peer, theirs = yardstick(tensors, options)
    for name, wanted in exact.items():
        found = results[name].double()
        if name in ("lse", "dsinks"):  # These are float32, and too few for statistics.
            rows = wanted.numel() if name == "lse" else exact["lse"].numel() / len(wanted)
            bound = 2e-3 if name == "lse" else 4 * torch.finfo(tensors[0].dtype).eps * rows**0.5
            if not torch.allclose(found, wanted, rtol=1e-3, atol=bound):
                yield f"{name} is off by {(found - wanted).nan_to_num(0).abs().max():.2g}"
            continue
        # A result may be 0 exactly, as dq is with one key, but for the noise of f32 sums.
        noise = 1e-5 * wanted.numel() ** 0.5
        ratio = float((found - wanted).norm() / (theirs[name] - wanted).norm().clamp(min=noise))
        ratios[peer].append(ratio)
        if not ratio <= MOST_RATIO:
            yield f"{name} has {ratio:.2f} times the error of {peer}"


def describe(tensors, options):
    def shown(value):
        is_large = isinstance(value, torch.Tensor) and value.numel() > 8
        return f"{value.dtype}{[*value.shape]}/{[*value.stride()]}" if is_large else str(value)

    named = dict(zip("qk", tensors, strict=False)) | options
    return " ".join(f"{name}={shown(value)}" for name, value in named.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--longest", type=int, default=700, help="the most queries in a sequence")
    arguments = parser.parse_args()
    torch.set_default_device("cpu" if os.getenv("WARPWRIGHT_DEVICE") == "emulator" else "cuda")
    ratios, failures = defaultdict(list), 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        torch.manual_seed(seed)
        tensors, options = configuration(random.Random(seed), arguments.longest)
        if found := [*faults(tensors, options, ratios)]:
            print(f"seed {seed}: {'; '.join(found)}\n  {describe(tensors, options)}", flush=True)
            failures += 1
    for peer, each in ratios.items():
        each.sort()
        middle = each[len(each) // 2]
        print(f"our error over {peer}'s, {len(each)} tensors: {middle:.2f}, at most {each[-1]:.2f}")
    print(f"{arguments.count - failures} of {arguments.count} configurations agree")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
