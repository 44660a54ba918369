"""The pass that gives a layer's bias, activation and residual to our epilogue under torch.compile.

It sees Inductor's last graph, after autograd: a value that the backward pass needs has one more
user there, and so is never fused away.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from . import _activations

aten = torch.ops.aten
_VIEWS = (aten.view.default, aten.reshape.default, aten._unsafe_view.default)
_TYPES = (torch.float32, torch.float16, torch.bfloat16)


class FuseEpilogues(CustomGraphPass):
    def __init__(self, earlier: Callable[[Graph], None] | None, is_emulated: bool) -> None:
        self._is_emulated = is_emulated
        self.earlier = earlier  # Inductor has room for one pass, which may be taken.

    def __call__(self, graph: Graph) -> None:
        if self.earlier is not None:
            self.earlier(graph)
        if config.max_autotune or config.max_autotune_gemm:  # Inductor races its own epilogues.
            return
        for node in list(graph.nodes):
            is_product = node.target in (aten.mm.default, aten.addmm.default) and not node.kwargs
            if is_product and self._is_served(_value(node)):
                _Layer(node).fuse()

    def _is_served(self, y: Any) -> bool:
        """A fused call that is left to PyTorch would be several kernels, where Inductor has two."""
        if self._is_emulated:
            return bool(y.is_cpu and y.dtype in _TYPES)
        is_hopper = y.is_cuda and torch.cuda.get_device_capability(y.device)[0] == 9
        return bool(is_hopper and y.dtype in _TYPES)

    def uuid(self) -> Any:
        """None turns Inductor's cache off, as an earlier pass without an identity would."""
        earlier = "" if self.earlier is None else getattr(self.earlier, "uuid", lambda: None)()
        files = __file__, _activations.__file__
        return None if earlier is None else (get_hash_for_files(files), self._is_emulated, earlier)


def set_fusing(is_on: bool, is_emulated: bool) -> None:
    current = config.post_grad_custom_post_pass
    if is_on != isinstance(current, FuseEpilogues):
        following = FuseEpilogues(current, is_emulated) if is_on else current.earlier
        config.post_grad_custom_post_pass = following


def _value(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else None


def _is_known_equal(one: Any, other: Any) -> bool:
    """Without a guard on dynamic shapes."""
    return len(one) == len(other) and statically_known_true(sym_eq(tuple(one), tuple(other)))


class _Layer:
    """A product, and the run of nodes after it whose values nothing else reads."""

    def __init__(self, product: Node) -> None:
        self._product = product
        self._nodes = [product]
        self._shape: Any = None  # As the last view gave it.
        self._take([])

    def fuse(self) -> None:
        *addends, x, weight = self._product.args
        y = _value(self._product)
        if not isinstance(columns := y.shape[1], int) or columns == 0:
            return
        if addends and not self._is_row(addends[0]):
            return
        bias = addends[0] if addends else self._take_addend(self._is_bias)
        activation, nodes = _activations.find(self._nodes[-1])
        self._take(nodes)
        residual = self._take_addend(self._is_residual)
        if activation == "none" and residual is None:
            return

        graph, last = self._product.graph, self._nodes[-1]

        def add(operator: Any, *arguments: Any) -> Node:
            node = graph.call_function(operator, arguments)
            with y.fake_mode:
                node.meta["val"] = operator(*map_arg(arguments, _value))
            return node

        with graph.inserting_before(last):
            if residual is not None:
                residual = add(aten.reshape.default, residual, [-1, columns])
            weight = add(aten.permute.default, weight, [1, 0])
            result = add(
                torch.ops.warpwright.linear.detached, x, weight, bias, residual, activation
            )
            if self._shape is not None:
                result = add(aten.reshape.default, result, self._shape)
        last.replace_all_uses_with(result)
        for node in reversed(self._nodes):
            graph.erase_node(node)

    def _only_user(self) -> Any:
        users = self._nodes[-1].users
        return next(iter(users)) if len(users) == 1 else None

    def _take(self, nodes: list[Node]) -> None:
        """And the views that follow them, which keep the elements in their order."""
        self._nodes += nodes
        while (user := self._only_user()) and user.target in _VIEWS:
            self._nodes.append(user)
            self._shape = user.args[1]

    def _take_addend(self, fits: Callable[[Node], bool]) -> Node | None:
        user, last = self._only_user(), self._nodes[-1]
        if user is None or user.target != aten.add.Tensor or user.kwargs:
            return None
        addend = user.args[user.args[0] is last]
        if addend is last or not fits(addend):
            return None
        self._take([user])
        return addend

    def _is_like_product(self, value: Any) -> bool:
        y = _value(self._product)
        return isinstance(value, torch.Tensor) and (value.dtype, value.device) == (
            y.dtype,
            y.device,
        )

    def _is_row(self, node: Node) -> bool:
        value, y = _value(node), _value(self._product)
        return self._is_like_product(value) and _is_known_equal(value.shape, y.shape[1:])

    def _is_bias(self, node: Node) -> bool:
        last_axis = _value(self._nodes[-1]).shape[-1:]
        return self._is_row(node) and _is_known_equal(_value(node).shape, last_axis)

    def _is_residual(self, node: Node) -> bool:
        """One that lies otherwise would be copied, and would give the sum its strides."""
        value, y = _value(node), _value(self._nodes[-1])
        if not self._is_like_product(value) or not _is_known_equal(value.shape, y.shape):
            return False
        axes = zip(y.shape, y.stride(), value.stride(), strict=True)
        return all(statically_known_true((size == 1) | (own == its)) for size, own, its in axes)
