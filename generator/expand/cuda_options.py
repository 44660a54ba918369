"""The include folders and flags that nvcc is given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# nvcc stops at PTX and sees only the headers that were gathered, so it would ignore these.
_IGNORED_FLAGS = {
    r"-I|-isystem|-include|--include-path|--system-include|--pre-include": (
        "list folders in the spec's 'include_folders', and #include the headers"
    ),
    r"-Xptxas|--ptxas-options|--?maxrregcount": "use __launch_bounds__ or __maxnreg__",
    r"-arch|-code|-gencode|--gpu-|--generate-code": "give the Kernel a target",
}


@dataclass(frozen=True)
class CudaOptions:
    """What a spec file adds to the CUDA C++ kernels of its own [[variants]] tables."""

    include_folders: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()


def check_flags(flags: Sequence[str]) -> None:
    if isinstance(flags, str):
        raise TypeError(f"the flags are the string {flags!r}, but must be a list")
    for flag in flags:
        for pattern, way_out in _IGNORED_FLAGS.items():
            if re.match(pattern, flag):
                raise ValueError(f"the flag '{flag}' would have no effect: {way_out}")
