"""What the worker's process does. The parent imports this too, so PyTorch is imported late."""

import gc
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ... import _native, load_tuning
from ...nervana.driver import Context
from ..common import Record
from .suite import Workload

if TYPE_CHECKING:
    from .race import Race


class Settings(NamedTuple):
    has_peer: bool
    by_name: bool
    slower: bool
    repeats: int
    tuning: tuple[str, ...]


_latest: dict[tuple[Workload, Settings], "Race"] = {}  # At most one, for its workload's next mode.


def measure(workload: Workload, mode: str, settings: Settings) -> Record:
    if (workload, settings) not in _latest:
        race = _new_race(workload, settings)
        race.take_reference()
        _latest[workload, settings] = race
    return _latest[workload, settings].measure(mode)


def profile(workload: Workload, settings: Settings) -> str:
    return f"{workload}\n\n{_new_race(workload, settings).profile()}\n"


@cache
def _open_device(tuning: tuple[str, ...]) -> str:
    Context.get_device().make_context()
    for path in tuning:
        load_tuning(path)
    return "cpu" if _native.is_emulator() else "cuda"


def _new_race(workload: Workload, settings: Settings) -> "Race":
    import torch

    from .race import Race
    from .steps import make_step

    _latest.clear()
    torch.compiler.reset()  # Its cache would keep a compiled model alive.
    gc.collect()
    torch.cuda.empty_cache()
    return Race(make_step(workload, _open_device(settings.tuning)), settings)
