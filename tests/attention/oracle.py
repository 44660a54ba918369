"""Attention in plain PyTorch, a sequence at a time, with the options of warpwright.attention()."""

import math

import torch

import warpwright as ww

NAMES = ("o", "lse", "dq", "dk", "dv", "dsinks")


def ours(q, k, v, gradient=None, **options):
    """The results by their names. Without `gradient`, only those of the forward pass."""
    results = ww.attention(q, k, v, return_lse=True, **options)
    if gradient is not None:
        results += ww.attention_gradient(q, k, v, *results, gradient, **options)
    return dict(zip(NAMES, results, strict=False))


class Sequence:
    """Where one sequence lies in the stored tensors, and how its scores are made."""

    def __init__(self, index, q, k, options):
        self.options, self.index = options, index
        self.q_entry, self.queries = self._rows(options.get("q_offsets"), q)
        kv_entry, keys = self._rows(options.get("kv_offsets"), k)
        entries = torch.full_like(keys, kv_entry)
        if (table := options.get("page_table")) is not None:
            entries, keys = table[index].repeat_interleave(len(keys)), keys.repeat(table.shape[1])
        lengths = options.get("kv_lengths")
        used = slice(None if lengths is None else int(lengths[index]))
        self.kv_entries, self.keys = entries[used].long(), keys[used]

        scale, causal = options.get("scale"), options.get("causal")
        self.scale = q.shape[-1] ** -0.5 if scale is None else scale
        left, right = (math.inf if x is None else x for x in options.get("window") or (None, None))
        is_bottom_right = "bottom_right" in (causal, options.get("window_diagonal"))
        shift = len(self.keys) - len(self.queries) if is_bottom_right else 0
        # Of key - query.
        self.lowest, self.highest = shift - left, shift + (0 if causal else right)

    def _rows(self, offsets, tensor):
        if offsets is None:
            return self.index, torch.arange(tensor.shape[2])
        return 0, torch.arange(*offsets[self.index : self.index + 2].tolist())

    def gather(self, q, k, v):
        """Each as [heads, length, head_dim]."""
        keys = (each[self.kv_entries, :, self.keys].transpose(0, 1) for each in (k, v))
        return q[self.q_entry][:, self.queries], *keys

    def scores(self, products):
        scores = products * self.scale
        if softcap := self.options.get("softcap"):
            scores = softcap * torch.tanh(scores / softcap)
        rows, columns = scores.shape[1:]
        distance = torch.arange(columns) - torch.arange(rows)[:, None]
        is_seen = (self.lowest <= distance) & (distance <= self.highest)
        if (mask := self.options.get("mask")) is not None:
            mask = mask[(None,) * (4 - mask.ndim)]
            mask = mask[self.index % len(mask), :, :, :columns]
            if mask.dtype == torch.bool:
                is_seen = is_seen & mask
            else:
                is_seen, scores = is_seen & (mask != -math.inf), scores + mask
        return scores.masked_fill(~is_seen, -math.inf)


def softmax(scores, sinks):
    """The probabilities and the log-sum-exp. A row of -Inf gives zeros, and zero gradients."""
    extra = scores.new_full(scores.shape[:1], -math.inf) if sinks is None else sinks
    logits = torch.cat([scores, extra[:, None, None].expand(*scores.shape[:2], 1)], -1)
    is_empty = (logits == -math.inf).all(-1, keepdim=True)
    logits = logits.masked_fill(is_empty, 0)
    lse = logits.logsumexp(-1).masked_fill(is_empty[..., 0], -math.inf)
    return logits.softmax(-1).masked_fill(is_empty, 0)[..., :-1], lse


def shared(keys, q):
    return keys.repeat_interleave(len(q) // len(keys), 0)


def exact(sequence, q, k, v, sinks):
    probabilities, lse = softmax(sequence.scores(q @ shared(k, q).mT), sinks)
    return probabilities @ shared(v, q), lse


def evaluate(kernel, dtype, q, k, v, gradient=None, **options):
    """As ours(), with kernel(sequence, q, k, v, sinks) -> (o, lse) on operands in `dtype`."""
    sinks = options.get("sinks")
    inputs = [each.to(dtype) for each in (q, k, v)] + ([] if sinks is None else [sinks.double()])
    leaves = [each.detach().requires_grad_() for each in inputs]
    o = torch.zeros(q.shape, dtype=dtype)
    lse = torch.full(q.shape[:3], -math.inf, dtype=torch.float64)
    if sinks is not None:
        lse[:], sinks = sinks[:, None], leaves[3]
    offsets = options.get("q_offsets")
    for index in range(len(q) if offsets is None else len(offsets) - 1):
        sequence = Sequence(index, q, k, options)
        if len(sequence.queries) and len(sequence.keys):
            rows, sums = kernel(sequence, *sequence.gather(*leaves[:3]), sinks)
            o[sequence.q_entry, :, sequence.queries] = rows
            lse[sequence.q_entry, :, sequence.queries] = sums.detach().double()
    results = [o.detach(), lse]
    if gradient is not None and o.requires_grad:
        results += torch.autograd.grad(o, leaves, gradient.to(dtype))
    elif gradient is not None:
        results += map(torch.zeros_like, leaves)
    return dict(zip(NAMES, results, strict=False))


def expected(*tensors, **options):
    return evaluate(exact, torch.float64, *tensors, **options)
