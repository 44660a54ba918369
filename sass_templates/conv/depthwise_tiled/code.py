"""Which windows share a kernel. Most of the time to compile a small kernel is a fixed cost."""

from typing import Any, Literal

from generator.expand import Arguments, Kernel, Step, Value, conv, i32, u32

from ...common.epilogue import EPILOGUE_CODES
from ..shared.epilogue import epilogue_arguments
from ..shared.partial_sums import PartialSums
from .window import THREADS, Window

# Each kernel's windows, as size, down, up and group. They need about as many registers, and with
# them is the number of blocks that an SM then holds.
_CLASSES = {
    "small": ([(3, 1, 1, 1), (3, 2, 1, 1), (3, 1, 2, 1), (0, 1, 1, 1)], 5),
    "medium": ([(5, 1, 1, 1), (5, 2, 1, 1), (5, 1, 2, 1)], 4),
    "large": ([(7, 1, 1, 1), (3, 1, 1, 4)], 3),
    "huge": ([(7, 2, 1, 1), (7, 1, 2, 1)], 2),
}
# These also hold the next rows in registers, of which the filter gradient has more.
_UNALIGNED_CLASSES = {
    "slide": {
        "small": ([(3, 1, 1, 1)], 5),
        "medium": ([(3, 2, 1, 1), (3, 1, 2, 1), (5, 1, 1, 1)], 4),
        "large": ([(5, 2, 1, 1), (7, 1, 1, 1)], 3),
        "huge": ([(7, 2, 1, 1)], 2),
        "wide": ([(5, 1, 2, 1), (7, 1, 2, 1)], 2),
    },
    "correlate": {
        "small": ([(3, 1, 1, 1), (3, 2, 1, 1)], 4),
        "large": ([(5, 1, 1, 1), (5, 2, 1, 1), (7, 1, 1, 1)], 3),
        "huge": ([(7, 2, 1, 1)], 2),
    },
}
_SQUARES = {
    "unaligned": "Square<{}, {}, {}, {}, true>",
    "last": "Square<{}, {}, {}, {}, true>",
    "first": "OnPlanes<Square<{}, {}, {}, {}, false>>",
}


class Code:
    def __init__(self, window: Window, layout: Literal["last", "first", "unaligned"]) -> None:
        self.window = window
        job = "correlate" if window.computes == "filter_gradient" else "slide"
        form = (window.size, window.down, window.up, window.group)
        classes = _UNALIGNED_CLASSES[job] if layout == "unaligned" else _CLASSES
        [name] = (name for name, (forms, _) in classes.items() if form in forms)
        forms, self.blocks_per_sm = classes[name]
        forms = [x for x in forms if (x[0] or layout == "first") and (x[2] == 1 or job == "slide")]
        self.index = forms.index(form)
        windows = ", ".join(_SQUARES[layout].format(*x) if x[0] else "Line" for x in forms)
        self.kernel = Kernel(
            f"conv_depthwise_{job}_{layout}_{name}",
            f"conv/depthwise_tiled/{job}_{layout}.cu",
            "sm_80",
            {"WINDOWS": windows, "BLOCKS": self.blocks_per_sm, **EPILOGUE_CODES},
        )

    def slide(self, blocks: Value, shared_bytes: Value, **own: Any) -> Step:
        return self._step(blocks, shared_bytes, {"epilogue": epilogue_arguments()}, own)

    def correlate(self, blocks: Value, shared_bytes: Value, sums: PartialSums, **own: Any) -> Step:
        return self._step(blocks, shared_bytes, {"partial_sums": sums.members()}, own)

    def _step(self, blocks: Value, shared_bytes: Value, output: Arguments, own: Arguments) -> Step:
        return Step(
            kernel=self.kernel,
            grid=[blocks],
            block=[THREADS],
            shared_bytes=shared_bytes,
            arguments={**output, **self.window.operand_arguments(), **own},
        )

    def layer_arguments(self) -> Arguments:
        """The first members of a Layer."""
        h, w = self.window.axes
        return {
            "window": u32(self.index),
            "elements": {"type": u32(conv.type)},
            "h": h.arguments(),
            "w": w.arguments(),
            "channels": i32(conv.c),
        }
