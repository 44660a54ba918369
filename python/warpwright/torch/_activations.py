"""Finds an activation in a compiled graph, however it was written or decomposed.

Inductor breaks GELU and SiLU into arithmetic, differently in each release, and models write them
out by hand. So a formula is known by its values. All its operators are analytic, and one that
agrees with an activation at every probe cannot have a kink or a clamp between them.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.fx import Node, map_arg
from torch.utils._python_dispatch import _disable_current_modes

aten = torch.ops.aten
_CONVERT = torch.ops.prims.convert_element_type.default
_ANALYTIC = {
    aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor, aten.neg.default,
    aten.reciprocal.default, aten.exp.default, aten.erf.default, aten.tanh.default,
    aten.sigmoid.default, aten.gelu.default, aten.silu.default,
}  # fmt: skip
_SMOOTH = {
    "gelu": partial(nn.functional.gelu, approximate="tanh"),
    "gelu_exact": nn.functional.gelu,
    "silu": nn.functional.silu,
}


def find(source: Node) -> tuple[str, list[Node]]:
    """The activation that is the only reader of `source`, and its nodes in order; or "none"."""
    if [user.target for user in source.users] == [aten.relu.default]:
        return "relu", [*source.users]
    dtype = source.meta["val"].dtype
    formula = _formula_of(source, dtype)
    with _disable_current_modes():
        probes = torch.linspace(-10, 10, 201, dtype=torch.float64, device="cpu").sinh()
        values: dict[Node, Tensor] = {source: probes}
        for count, node in enumerate(formula, start=1):
            arguments, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
            is_cast = node.target == _CONVERT
            values[node] = arguments[0] if is_cast else node.target(*arguments, **keywords)
            is_closed = all(
                user in values for each in values if each is not node for user in each.users
            )
            if not is_closed or node.meta["val"].dtype != dtype:
                continue
            for name, activation in _SMOOTH.items():
                if torch.allclose(values[node], activation(probes), rtol=1e-7, atol=1e-7):
                    return name, formula[:count]
    return "none", []


def _formula_of(source: Node, dtype: torch.dtype) -> list[Node]:
    """The nodes that are analytic functions of `source` alone, in the graph's order."""

    def is_analytic(node: Node) -> bool:
        if node.target == _CONVERT:
            return node.args[1] in (dtype, torch.float32)
        if node.target == aten.pow.Tensor_Scalar:
            return node.args[1] in (2, 3)
        return node.target in _ANALYTIC

    found = [source]
    for node in found:
        for user in node.users:
            is_new = user not in found and all(each in found for each in user.all_input_nodes)
            if is_new and is_analytic(user):
                found.append(user)
    return sorted(found[1:])
