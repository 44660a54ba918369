"""Times Warpwright and torch.compile in turn, on the same tensors. `bench fusion --peer` runs it.

The arguments are libwarpwright.so, and then name|text|rows|columns|dtype|copies for each race. It
prints PyTorch's version, and for each race our microseconds and the peer's.
"""

import ctypes as c
import importlib
import statistics
import sys
from collections.abc import Callable
from typing import Any

MISSING = 3
ROUNDS = 11

try:
    torch: Any = importlib.import_module("torch")
    torch.cuda.init()
except (ImportError, AssertionError, RuntimeError) as error:
    print(error, file=sys.stderr)
    sys.exit(MISSING)

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
CODES = {torch.float32: 1, torch.float16: 2, torch.bfloat16: 3, torch.int64: 16}
PEERS: dict[str, Callable[[Any, Any], Any]] = {
    "elementwise": lambda a, b: a * b + torch.tanh(a),
    "softmax": lambda a, b: torch.softmax(a, 1),
    "normalize": lambda a, b: torch.nn.functional.layer_norm(a, a.shape[1:], eps=1e-5),
    "sum_axis0": lambda a, b: a.sum(0),
    "argmax": lambda a, b: a.argmax(1),
    "transpose": lambda a, b: a.t().contiguous(),
    "sum_axis1": lambda a, b: a.sum(1),
    "copy": lambda a, b: a.clone(),
}


class Operand(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("kind", c.c_int64),
        ("data", c.c_void_p),
        ("type", c.c_int32),
        ("rank", c.c_int32),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("scalars", c.c_int64 * 2),
    )


class Warpwright:
    def __init__(self, path: str) -> None:
        self._library = c.CDLL(path)
        self._library.ww_last_error.restype = c.c_char_p
        self._handle = c.c_void_p()
        self._check(self._library.ww_create(c.byref(self._handle)))
        self._workspace = torch.empty(32 << 20, dtype=torch.uint8, device="cuda")

    def _check(self, status: int) -> None:
        if status != 0:
            sys.exit(self._library.ww_last_error().decode())

    def evaluate(self, text: str, tensors: dict[str, Any]) -> None:
        operands = (Operand * len(tensors))()
        for index, (name, x) in enumerate(tensors.items()):
            shape, strides = ((c.c_int64 * x.dim())(*each) for each in (x.shape, x.stride()))
            operands[index] = Operand(
                name.encode(), 0, x.data_ptr(), CODES[x.dtype], x.dim(), shape, strides
            )
        options = (c.c_uint64 * 6)(48, 0, 0, 0, self._workspace.data_ptr(), len(self._workspace))
        stream = c.c_void_p(torch.cuda.current_stream().cuda_stream)
        count = c.c_size_t(len(operands))
        self._check(
            self._library.ww_evaluate(self._handle, text.encode(), operands, count, options, stream)
        )


def capture(call: Callable[[int], object], calls: int, copies: int) -> Any:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # The peer allocates its outputs, which would all share one block if they were dropped.
        kept: list[object] = [None] * copies
        for index in range(calls):
            kept[index % copies] = None
            kept[index % copies] = call(index % copies)
    return graph


def microseconds(graph: Any) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # Keeps the device busy, so that the launch of the timed replay is hidden.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return 1000 * float(start.elapsed_time(end))


def race(ours: Warpwright, name: str, text: str, shape: list[int], dtype: Any, copies: int) -> str:
    inputs = [[torch.randn(shape, dtype=dtype, device="cuda") for _ in "ab"] for _ in range(copies)]
    torch.compiler.reset()
    peer = torch.compile(PEERS[name], dynamic=False)
    wanted = peer(*inputs[0])
    outputs = [torch.empty_like(wanted) for _ in range(copies)]

    def call_ours(copy: int) -> None:
        y = outputs[copy].t() if name == "transpose" else outputs[copy]
        names = "ab" if name == "elementwise" else "a"
        ours.evaluate(text, {"y": y, **dict(zip(names, inputs[copy], strict=False))})

    call_ours(0)
    share = 0.02 if wanted.is_floating_point() else 0
    torch.testing.assert_close(outputs[0], wanted, rtol=share, atol=share)
    calls = max(copies, 8)
    graphs = [capture(call, calls, copies) for call in (call_ours, lambda i: peer(*inputs[i]))]
    times: list[list[float]] = [[], []]
    for number in range(ROUNDS):
        for which in (number % 2, 1 - number % 2):
            times[which].append(microseconds(graphs[which]) / calls)
    return " ".join(str(statistics.median(samples)) for samples in times)


def main() -> None:
    ours = Warpwright(sys.argv[1])
    print(f"torch.compile {torch.__version__}")
    for argument in sys.argv[2:]:
        name, text, rows, columns, dtype, copies = argument.split("|")
        print(race(ours, name, text, [int(rows), int(columns)], DTYPES[dtype], int(copies)))


if __name__ == "__main__":
    main()
