"""Random kernels in two spellings: one for the passes, and one that leaves them nothing to do.

The plain spelling has a register for every name, and waits for everything after each instruction.
"""

import random
import re
from collections.abc import Callable

import numpy as np

THREADS = 64
WORDS = 64  # Of global memory for each thread: inputs at first, results at the end.
SALT = 0x1E3779A5  # The second parameter. Its low bits choose between branches.
VALUES = 24
SLOTS = 16  # Words of shared memory for each thread.

# {r} is any value, {d} a pair and {q} a quad; {u} and {w} are a uniform value and pair; {p} and {v}
# a predicate and a uniform one. {s} and {g} are a thread's own quad of shared and global memory.
PER_THREAD = (
    "IADD3 {r}, {r}, {r}, {r}",
    "IADD3 {r}, {p}, {r}, {u}, RZ",
    "IADD3.X {r}, {r}, {r}, RZ, {p}, !PT",
    "IMAD.X {r}, {r}, {r}, {r}, {p}",
    "LOP3.LUT {r}, {r}, {r}, {r}, 0x96, !PT",
    "SHF.L.W.U32.HI {r}, {r}, 0x7, {r}",
    "IMAD {r}, {r}, {r}, {r}",
    "IMAD {r}, {r}, {u}, {r}",
    "VIADD {r}, {r}, 0x9e3779b1",
    "IMAD.WIDE.U32 {d}, {r}, {r}, {d}",
    "IMAD.HI.U32 {r}, {r}, {r}, {d}",
    "FFMA {r}, {r}, {r}, {r}",
    "FADD {r}, {r}, {r}",
    "HADD2 {r}, {r}, {r}",
    "DADD {d}, {d}, {d}",
    "I2F {r}, {r}",
    "POPC {r}, {r}",
    "SEL {r}, {r}, {r}, {p}",
    "MOV {r}, {u}",
    "ISETP.LT.XOR {p}, PT, {r}, {r}, {p}",
    "PLOP3.LUT {p}, PT, PT, PT, {v}, 0x80, 0x0",
    "S2R {r}, SR_TID.X",
    "LDC {r}, salt",
    "LDS {r}, {s}",
    "LDS.128 {q}, {s}",
    "STS.64 {s}, {d}",
    "STS.128 {s}, {q}",
    "LDG.E {r}, {g}",
    "LDG.E.128 {q}, {g}",
    "STG.E.64 {g}, {d}",
)
PER_WARP = (
    "UIADD3 {u}, {v}, {u}, {u}, URZ",
    "UIMAD {u}, {u}, {u}, {u}",
    "UIMAD.WIDE.U32 {w}, {u}, {u}, {w}",
    "ULOP3.LUT {u}, {u}, {u}, {u}, 0x96, !UPT",
    "UISETP.LT.AND {v}, UPT, {u}, {u}, UPT",
    "USEL {u}, {u}, {u}, {v}",
    "@{v} UMOV {u}, {u}",
    "ULDC {u}, salt",
    "VOTEU.ANY {u}, UPT, {p}",
    "SHFL.BFLY PT, {r}, {r}, 0x5, 0x1f",
)
LOADS = re.compile(r"(@\S+ )?(I2F|POPC|S2R|LDC|LDS|LDG|SHFL)\b")
STORES = re.compile(r"(@\S+ )?(STS|STG|LDGSTS)\b")
FIRST_REGISTERS = {".reg": ("R", 0), ".ureg": ("UR", 4), ".pred": ("P", 0), ".upred": ("UP", 0)}


class Program:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.labels = 0
        self.prologue()
        self.sequence(depth=0, converged=True, count=40)
        self.epilogue()
        self.limit = self.random.choice((48, 64, 255))
        self.input = np.random.default_rng(seed).integers(0, 2**32, THREADS * WORDS, np.uint32)

    def operand(self, kind: str) -> str:
        pick = self.random.randrange
        return {
            "r": f"x[{pick(VALUES)}]",
            "d": f"x[{pick(0, VALUES, 2)}]",
            "q": f"x[{pick(0, VALUES, 4)}]",
            "u": f"u[{pick(6)}]",
            "w": f"u[{pick(0, 6, 2)}]",
            "p": f"p[{pick(3)}]",
            "v": f"v[{pick(2)}]",
            "s": f"[own + tile + {4 * pick(0, SLOTS, 4)}]",
            "g": f"desc[memory][row.64 + {4 * pick(VALUES, WORDS, 4)}]",
        }[kind]

    def emit(self, *templates: str) -> None:
        for template in templates:
            self.lines.append(re.sub(r"\{(\w)\}", lambda match: self.operand(match[1]), template))

    def label(self) -> str:
        self.labels += 1
        return f"label{self.labels}"

    def prologue(self) -> None:
        self.emit("S2R own, SR_TID.X", "LDC.64 row, data", "ULDC.64 memory, global_descriptor")
        self.emit(f"IMAD.WIDE row, own, {4 * WORDS}, row", f"IMAD own, own, {4 * SLOTS}, RZ")
        for first in range(0, VALUES, 4):
            self.emit(f"LDG.E.128 x[{first}], desc[memory][row.64 + {4 * first}]")
        self.emit(*(f"STS.128 [own + tile + {4 * slot}], {{q}}" for slot in range(0, SLOTS, 4)))
        self.emit(*(f"UMOV u[{index}], {self.random.getrandbits(31)}" for index in range(6)))
        self.emit(*(f"ISETP.LT.AND p[{index}], PT, {{r}}, RZ, PT" for index in range(3)))
        self.emit(*(f"UISETP.LT.AND v[{index}], UPT, {{u}}, {{u}}, UPT" for index in range(2)))

    def epilogue(self) -> None:
        for index in range(6):
            self.emit(f"IADD3 x[{index}], x[{index}], u[{index}], RZ")
        # Values that are not stored die early, and leave registers to others.
        for first in self.random.sample(range(0, VALUES, 4), 4):
            self.emit(f"STG.E.128 desc[memory][row.64 + {4 * first}], x[{first}]")
        self.emit("EXIT")

    def sequence(self, depth: int, converged: bool, count: int) -> None:
        steps: list[Callable[[int, bool], None]] = [self.plain] * 8 + [self.temporary, self.product]
        if converged:
            steps += [self.exchange, self.copy]
        if converged and depth < 2:
            steps += [self.loop, self.choice, self.divergence]
        for _ in range(count):
            self.random.choice(steps)(depth, converged)

    def plain(self, _depth: int, converged: bool) -> None:
        if converged and self.random.random() < 0.3:
            self.emit(self.random.choice(PER_WARP))
        else:
            guard = self.random.choice(("", "", "", "@{p} ", "@!{p} "))
            self.emit(guard + self.random.choice(PER_THREAD))

    def temporary(self, depth: int, converged: bool) -> None:
        """Written only under guards."""
        self.emit("ISETP.LT.AND test, PT, {r}, RZ, PT", "@test LDG.E.128 spare, {g}")
        self.plain(depth, converged)
        if self.random.random() < 0.5:
            self.emit("@!test MOV spare[1], {r}", "IADD3 {r}, {r}, spare[1], RZ")
        else:
            self.emit("@test STS.128 {s}, spare")

    def product(self, _depth: int, _converged: bool) -> None:
        """Shares operands, some of which it overwrites, to exercise the reuse cache."""
        a, b, c = (self.operand("r") for _ in range(3))
        self.emit(".ordered")
        for _ in range(5):
            result, left, right = (self.random.choice((a, b, c, "{r}")) for _ in range(3))
            self.emit(f"IMAD {result}, {a}, {left}, {right}")
            if self.random.random() < 0.3:
                self.emit(self.random.choice(PER_THREAD))
        self.emit(".end")

    def exchange(self, _depth: int, _converged: bool) -> None:
        barrier = "BAR.SYNC.DEFER_BLOCKING 0"
        self.emit(f"LOP3.LUT spare, own, {4 * SLOTS * 33}, RZ, 0x3c, !PT", "STS [own + tile], {r}")
        self.emit(barrier, "LDS {r}, [spare + tile]", barrier)

    def copy(self, depth: int, converged: bool) -> None:
        constant = f"desc[memory][row.64 + {4 * self.random.randrange(0, VALUES, 4)}]"
        self.emit(f"LDGSTS.E.BYPASS.128 [own + landing], {constant}", "LDGDEPBAR")
        self.plain(depth, converged)
        self.emit("DEPBAR.LE SB0, 0", "LDS {r}, [own + landing]", "BAR.SYNC.DEFER_BLOCKING 0")

    def loop(self, depth: int, converged: bool) -> None:
        top, left = self.label(), f"left[{depth}]"
        self.emit(f"MOV {left}, {self.random.randint(2, 4)}", f"{top}:")
        self.sequence(depth + 1, converged, self.random.randint(1, 10))
        self.emit(f"IADD3 {left}, {left}, -1, RZ", f"ISETP.GT.AND test, PT, {left}, RZ, PT")
        self.plain(depth, converged)
        self.emit(f"@test BRA {top}")

    def choice(self, depth: int, converged: bool) -> None:
        other, done = self.label(), self.label()
        self.emit(
            "LDC spare, salt", f"LOP3.LUT test, RZ, spare, {1 << self.labels % 8}, RZ, 0xc0, !PT"
        )
        self.emit(f"@test BRA {other}")
        self.sequence(depth + 1, converged, self.random.randint(0, 4))
        self.emit(f"BRA {done}", f"{other}:")
        self.sequence(depth + 1, converged, self.random.randint(0, 4))
        self.emit(f"{done}:")

    def divergence(self, depth: int, _converged: bool) -> None:
        join, after = self.label(), self.label()
        self.emit(f"BSSY B0, {after}", f"@{{p}} BRA {join}")
        self.sequence(depth + 1, False, self.random.randint(1, 5))
        self.emit(f"{join}:", "BSYNC B0", f"{after}:")

    def header(self, name: str, pinned: bool) -> list[str]:
        lines = [f".kernel {name}", ".param data: ptr, salt: u32", f".threads {THREADS}"]
        lines += [f".shared {area}: {4 * SLOTS * THREADS}" for area in ("tile", "landing")]
        for directive, variables in (
            (".reg", {"x": VALUES, "spare": 4, "row": 2, "left": 2, "own": 1}),
            (".ureg", {"u": 6, "memory": 2}),
            (".pred", {"p": 3, "test": 1}),
            (".upred", {"v": 2}),
        ):
            prefix, number = FIRST_REGISTERS[directive]
            for variable, count in variables.items():
                pin = f" = {prefix}{number}" if pinned else ""
                lines.append(f"{directive} {variable}[{count}]{pin}")
                number += count
        return lines

    def for_passes(self, name: str) -> str:
        body = [line if line[0] == "." or line[-1] == ":" else f"{line} ;" for line in self.lines]
        return "\n".join([*self.header(name, False), f".max_registers {self.limit}", *body, ""])

    def plain_spelling(self, name: str) -> str:
        lines = self.header(name, True)
        for line in self.lines:
            if line[0] == "." or line[-1] == ":":
                lines.append(line)
                continue
            raised = "write=1" if LOADS.match(line) else "read=1" if STORES.match(line) else ""
            lines.append(f"{{= stall=11 {'write=0' if line == 'LDGDEPBAR' else raised}}} {line} ;")
            lines.append("{= stall=11 wait=1} NOP ;")
        return "\n".join([*lines[:-1], ""])


def module(programs: list[Program]) -> str:
    """Has the kernels `passes0`, `plain0`, `passes1` and so on."""
    kernels = [
        program.for_passes(f"passes{index}") + program.plain_spelling(f"plain{index}")
        for index, program in enumerate(programs)
    ]
    return ".target sm_90a\n" + "".join(kernels)
