"""Puts our kernel in PyTorch's dispatch table, and takes it out again."""

import enum
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .. import _native
from .._convolution import error_growth_bound
from ._registry import LIBRARY

_Model = TypeVar("_Model", bound=nn.Module)

# We call some of PyTorch's C++, which is known to fit in these.
_OLDEST, _NEWEST = (2, 7), (2, 16)
# The driver stays closed until it is needed, so this does not ask the runtime.
IS_EMULATED = os.environ.get("WARPWRIGHT_DEVICE") == "emulator"


class Mode(enum.IntEnum):
    """As in python/native/torch/call.hpp."""

    NOTHING = 0
    OWN_OPERATORS = 1
    FASTER = 2
    SUPPORTED = 3
    FORCED = 4


def _open() -> str:
    """Returns why PyTorch cannot be served, if it cannot."""
    major, minor = map(int, torch.__version__.split(".")[:2])
    if not _OLDEST <= (major, minor) <= _NEWEST:
        return "this Warpwright serves releases {}.{} to {}.{}".format(*_OLDEST, *_NEWEST)
    if not IS_EMULATED and torch.version.cuda is None:
        return "it was built without CUDA"
    LIBRARY.define("_learn_kinds(Tensor a, int b, float c, bool d, int[] e, str f) -> ()")
    samples = torch.empty(1, device="cpu"), 1, 1.0, True, [1], "1"
    try:
        _native.open_pytorch(
            100 * major + minor,
            not IS_EMULATED,
            "warpwright::_learn_kinds",
            lambda: torch.ops.warpwright._learn_kinds(*samples),
        )
    except NotImplementedError as error:
        return str(error)
    return ""


with torch.utils._python_dispatch._disable_current_modes():
    _obstacle = _open()
_lock = threading.RLock()  # Guards all below.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_enabled: Mode | None = None
_holds: Counter[Mode] = Counter()
_is_installed = False
_stays_installed = False  # Once the functions are in use, for which installing would be too slow.
_max_error_growth: float = 1


def find_operator(name: str) -> Any:
    """None if this PyTorch lacks it."""
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(
        getattr(getattr(torch.ops, namespace), packet, None), overload or "default", None
    )


def install(namespace: str) -> None:
    for name in _native.served_operators():
        if name.startswith(f"{namespace}::") and (operator := find_operator(name)):
            key = "CPU" if IS_EMULATED else "CUDA"
            _native.install_kernel(name, key, len(operator._schema.arguments))


def _follow_state() -> None:
    global _is_installed
    held = [mode for mode, count in _holds.items() if count]
    mode = max(held if _enabled is None else [_enabled, *held], default=Mode.OWN_OPERATORS)
    _native.set_serving_mode(Mode.NOTHING if Mode.NOTHING in held else mode)
    is_needed = mode >= Mode.FASTER or _stays_installed
    if is_needed and not _is_installed:
        if _obstacle:
            message = f"PyTorch {torch.__version__} keeps its own kernels, since {_obstacle}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        install("aten")
    elif _is_installed and not is_needed:
        for name in _native.served_operators():
            if name.startswith("aten::") and (operator := find_operator(name)):
                _native.remove_kernel(name)
                # Python's dispatcher, which torch.compile uses, remembers that the key had a
                # kernel. Where ours was the only one, it would then call a null pointer.
                operator._dispatch_cache.clear()
    _is_installed = is_needed


def _set_enabled(mode: Mode | None) -> Mode | None:
    from ._inductor import set_fusing  # Importing Inductor takes a second.

    global _enabled
    with _lock:
        before, _enabled = _enabled, mode
        _follow_state()
        set_fusing(mode is not None and not _obstacle, IS_EMULATED)
    return before


def enable(*, slower: bool | None = None) -> AbstractContextManager[object]:
    """Has our kernels run PyTorch's own operators, in every thread, until disable().

    A call that we cannot take, or at which we are known to be slower, goes to PyTorch's kernel as
    before. `slower=True` takes the kinds of call that are slower too, which is the default only on
    the emulator. In a `with` statement, the block's end brings back the earlier state.
    """
    takes_slower = IS_EMULATED if slower is None else slower
    undo = ExitStack()
    undo.callback(_set_enabled, _set_enabled(Mode.SUPPORTED if takes_slower else Mode.FASTER))
    return undo


def disable() -> None:
    """Gives PyTorch its own kernels back."""
    _set_enabled(None)


def is_enabled() -> bool:
    return _enabled is not None


def swap_layers(model: _Model) -> _Model:
    """Calls enable(), and returns the model as it is."""
    if not is_enabled():
        enable()
    return model


class Hold:
    """Raises the mode, or for NOTHING lowers it, until its block ends or it is dropped."""

    def __init__(self, mode: Mode) -> None:
        self._modes = [mode]
        self._count(mode, 1)

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None:
        if self._modes:
            self._count(self._modes.pop(), -1)

    __del__ = __exit__

    @staticmethod
    def _count(mode: Mode, change: int) -> None:
        with _lock:
            _holds[mode] += change
            _follow_state()


def served(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """Calls PyTorch's function on our kernels, and its backward pass too, without enable()."""
    global _stays_installed
    if torch.compiler.is_compiling() or is_enabled():
        return function(*arguments)
    _stays_installed = True
    first = torch.autograd._get_sequence_nr()
    with Hold(Mode.SUPPORTED):
        result = function(*arguments)
    if isinstance(result, Tensor):
        _hold_during(result.grad_fn, range(first, torch.autograd._get_sequence_nr()))
    return result


def _hold_during(node: Any, numbers: range) -> None:
    """Serves the nodes of autograd's graph that have these numbers, from `node` back."""
    if node is None or node._sequence_nr() not in numbers:
        return
    holds: list[Hold] = []  # If the node fails, its hold ends with the graph.
    node.register_prehook(lambda _: holds.append(Hold(Mode.SUPPORTED)))
    node.register_hook(lambda *_: holds.pop().__exit__())
    for earlier, _ in node.next_functions:
        _hold_during(earlier, numbers)


def set_max_error_growth(bound: float) -> None:
    """Above 1, convolutions and their gradients may use Winograd's method, in every thread.

    `bound` limits their rounding error, as a multiple of a direct sum's.
    """
    global _max_error_growth
    _native.set_served_error_growth(error_growth_bound(bound))
    _max_error_growth = bound


def get_max_error_growth() -> float:
    return _max_error_growth
