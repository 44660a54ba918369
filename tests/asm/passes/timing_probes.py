"""Runs pairs of dependent instructions on an H100, at every distance and at the assembler's own.

`python -m tests.asm.passes.timing_probes` prints h100_distances.txt.
"""

import itertools
import re
from collections.abc import Iterator
from ctypes import c_uint32
from dataclasses import dataclass

import numpy as np

from tests.asm import tools
from tests.asm.device import Device

SWEEP = (*range(1, 16), 18, 24, 33)
AMPLE = 60

# For each kind of register, instructions that write its probed register, and others that read it.
WRITERS = {
    "address": (
        "SHF.L.U32 R26, R25, 0x2, RZ",
        "IMAD R26, R25, R16, RZ",
        "IMAD.WIDE.U32 R26, R25, R16, RZ",
        "FADD R26, R16, R16",
        "CS2R R26, SRZ",
    ),
    "base": ("UIADD3 UR10, UR14, 0x40, URZ", "UIMAD.WIDE.U32 UR10, UR6, UR7, UR14"),
    "R": (
        "LOP3.LUT R8, R4, R5, R6, 0x96, !PT",
        "PRMT R8, R4, 0x3254, R5",
        "F2FP.F16.F32.PACK_AB R8, R4, R5",
        "I2FP.F32.S32 R8, R4",
        "VIMNMX R8, R4, R5, PT",
        "FFMA R8, R4, R5, R6",
        "IMAD R8, R0, R0, R6",
        "VIADD R8, R4, 0x10000",
        "IMAD.HI.U32 R8, R4, R5, R6",
        "IMAD.WIDE.U32 R8, R0, R5, R6",
        "HADD2 R8, R4, R5",
        "HFMA2.MMA R8, R4, R5, R6",
        "DADD R8, R4, R6",
        "CS2R R8, SRZ",
        "VOTE.ANY R8, PT, P2",
        "HMMA.16816.F32 R8, R4, R6, RZ",
        "IMMA.16832.S8.S8 R8, R4.ROW, R6.COL, RZ",
        "LDS R8, [R1]",
        "MUFU.RCP R8, R4",
    ),
    "P": (
        "ISETP.NE.AND P0, PT, R4, RZ, PT",
        "FSETP.GT.AND P0, PT, R4, RZ, PT",
        "IADD3 R20, P0, R4, -0x1, RZ",
        "R2P PR, R3, 0x1",
        "IMAD.WIDE.U32 R20, P0, R2, R2, R6",
        "HSETP2.NE.AND P0, PT, R4, RZ, PT",
        "DSETP.GT.AND P0, PT, R4, RZ, PT",
    ),
    "UR": (
        "UIADD3 UR8, UR6, UR7, URZ",
        "UIMAD UR8, UR6, UR7, URZ",
        "UIMAD.WIDE.U32 UR8, UR6, UR7, URZ",
        "USHF.L.U32 UR8, UR6, 0x2, URZ",
        "UFLO.U32 UR8, UR6",
        "UMOV UR8, 0x14",
        "ULDC UR8, c[0x0][0x218]",
        "R2UR UR8, R16",
        "VOTEU.ANY UR8, UPT, P2",
    ),
    "UP": (
        "UISETP.NE.AND UP0, UPT, UR6, URZ, UPT",
        "UIADD3 UR20, UP0, UR6, -0x1, URZ",
        "VOTEU.ANY UP0, P2",
    ),
}
READERS = {
    "address": (
        "LDS R12, [R26 + table]",
        "LDC R12, c[0x0][R26]",
        "LDG.E R12, [R26.U32 + UR10]",
        "LDGSTS.E [R17], [R26.U32 + UR10]",
    ),
    "base": ("LDG.E R12, [R26.U32 + UR10]", "LDGSTS.E [R17], [R26.U32 + UR10]"),
    "R": (
        "MOV R12, R8",
        "MOV R12, R9",
        "FFMA R12, R8, R5, R6",
        "FFMA R12, R4, R5, R8",
        "FADD R12, R9, R5",
        "IMAD R12, R8, R3, R6",
        "IMAD R12, R9, R3, R6",
        "IMAD.WIDE R12, R8, R5, R6",
        "IMAD.WIDE R12, R4, R5, R8",
        "HADD2 R12, R8, R5",
        "HFMA2.MMA R12, R8, R5, R6",
        "DADD R12, R8, R6",
        "HMMA.16816.F32 R12, R4, R8, RZ",
        "HMMA.16816.F32 R12, R4, R6, R8",
        "R2UR UR12, R8",
        "I2F R12, R8",
        "SHFL.BFLY PT, R12, R8, 0x1, 0x1f",
        "STS.64 [R17], R8",
    ),
    "P": (
        "SEL R12, R4, R5, P0",
        "IMAD.X R12, R4, R5, R6, P0",
        "P2R R12, PR, RZ, 0x1",
        "DSETP.GT.AND P1, PT, R4, RZ, P0",
        "VOTE.ANY R12, PT, P0",
        "VOTEU.ANY UR12, UPT, P0",
        "@P0 MOV R12, R4",
        "@P0 FADD R12, R4, R5",
        "@P0 DADD R12, R4, R6",
        "@P0 LDS R12, [R1]",
        "@P0 BRA skip",
    ),
    "UR": (
        "MOV R12, UR8",
        "FMUL R12, R4, UR8",
        "IMAD R12, R4, UR8, R6",
        "IMAD.WIDE R12, R4, UR8, R6",
        "HADD2 R12, RZ, UR8",
        "DADD R12, RZ, UR8",
        "UIADD3 UR12, UR8, UR6, URZ",
        "UMOV UR12, UR8",
        "I2F R12, UR8",
        "LDS R12, [R1+UR8]",
    ),
    "UP": (
        "PLOP3.LUT P1, PT, PT, PT, UP0, 0x80, 0x0",
        "USEL UR12, UR6, UR7, UP0",
        "UIADD3.X UR12, UR6, UR7, URZ, UP0, !UPT",
        "@UP0 UIADD3 UR12, UR6, UR7, URZ",
        "@UP0 UMOV UR12, UR6",
    ),
}

# R4 to R7 are ordinary numbers as floats, halves and doubles, and differ between threads.
PROLOGUE = """
.param out: ptr, twenty: u32
.shared table: 1024
.shared scratch: 8192
    S2R R0, SR_TID.X ;
    ULDC.64 UR4, global_descriptor ;
    LDC.64 R18, out ;
    IMAD.WIDE R18, R0, 4, R18 ;
    LOP3.LUT R1, R0, 0x7f, RZ, 0xc0, !PT ;
    IMAD R2, R1, 0x10001, RZ ;
    LEA R1, R1, table, 2 ;
    STS [R1], R2 ;
    STS [R1 + 512], R2 ;
    LEA R17, R0, scratch, 3 ;
    LOP3.LUT R2, R0, 0x1f, RZ, 0xc0, !PT ;
    ISETP.EQ.AND P2, PT, R2, 2, PT ;
    MOV R2, -1 ;
    MOV R3, 7 ;
    MOV R16, 24 ;
    IADD3 R4, R0, 0x3fa13c11, RZ ;
    IADD3 R5, R0, 0x3fd23a23, RZ ;
    IADD3 R6, R0, 0x40133935, RZ ;
    IADD3 R7, R0, 0x3f443847, RZ ;
    UMOV UR6, 16 ;
    UMOV UR7, 4 ;
    LOP3.LUT R25, R0, 0xf, RZ, 0xc0, !PT ;
    ULDC.64 UR14, out ;
    UIMAD.WIDE.U32 UR14, UR7, 0x8000, UR14 ;  // Past the results.
    BAR.SYNC.DEFER_BLOCKING 0 ;
"""

# Three rounds, so that the last runs from the instruction cache.
TRIAL = """
.scope
.ordered
    MOV R22, 3 ;
again:
    IADD3 R8, R4, 0x51234, RZ ;
    IADD3 R9, R5, 0x64321, RZ ;
    CS2R R10, SRZ ;
    CS2R R12, SRZ ;
    STS.64 [R17], R4 ;
    UMOV UR8, 8 ;
    UMOV UR9, 0 ;
    UMOV UR10, UR14 ;
    UMOV UR11, UR15 ;
    MOV R26, 0x1c0 ;
    UMOV UR12, 0 ;
    UISETP.EQ.AND UP0, UPT, UR6, URZ, UPT ;
    ISETP.EQ.AND P0, P1, R4, RZ, !PT ;
    {{stall=15 wait=0,1,2,3,4,5}} NOP ;
    {{stall=15}} NOP ;
{pair}
{tail}
    {{stall=15}} NOP ;
    {{stall=15}} NOP ;
    {{stall=15}} NOP ;
    LDGDEPBAR ;
    DEPBAR.LE SB0, 0 ;
    LDS R23, [R17] ;
    IMAD R23, R23, 33, R26 ;
    IMAD R23, R23, R3, UR10 ;
    IMAD R23, R23, 33, R8 ;
    IMAD R23, R23, 33, R9 ;
    IMAD R23, R23, 33, R12 ;
    IMAD R23, R23, 33, R13 ;
    IMAD R23, R23, R3, UR8 ;
    IMAD R23, R23, R3, UR12 ;
    PLOP3.LUT P3, PT, PT, PT, UP0, 0x80, 0x0 ;
    P2R R24, PR, RZ, 0xb ;
    IMAD R23, R23, 33, R24 ;
    IADD3 R22, R22, -1, RZ ;
    ISETP.NE.AND P4, PT, R22, RZ, PT ;
    @P4 BRA again ;
    STG.E desc[UR4][R18.64 + {offset}], R23 ;
.end
.end
"""


@dataclass(frozen=True)
class Result:
    first: str
    second: str
    least: int  # From which on every distance of the sweep gave the right values.
    chosen: int  # By the assembler.
    chosen_works: bool


def pairs() -> Iterator[tuple[str, str]]:
    for file, writers in WRITERS.items():
        for writer, reader in itertools.product(writers, READERS[file]):
            yield writer, reader
            if "BRA" not in reader:
                yield reader, writer
        yield from itertools.permutations(writers, 2)


def trial(first: str, second: str, distance: int | None, slot: int) -> str:
    """Scoreboards are always the assembler's, and so are the stalls if there is no distance."""
    lines = [f"{first} ;"]
    if distance is not None:
        lines = [f"{{stall={min(distance, 11)}}} {first} ;"]
        lines += [f"{{stall={min(rest, 11)}}} NOP ;" for rest in range(distance - 11, 0, -11)]
    tail = "MOV R12, R4 ;\nskip:" if "BRA" in second else ""
    return TRIAL.format(pair="\n".join([*lines, f"{second} ;"]), tail=tail, offset=4096 * slot)


def source(probes: list[tuple[str, str]], distances: tuple[int | None, ...]) -> str:
    text = [".target sm_90a"]
    for index, (first, second) in enumerate(probes):
        trials = [trial(first, second, distance, slot) for slot, distance in enumerate(distances)]
        text += [f".kernel probe{index}", PROLOGUE, *trials, "EXIT ;"]
    return "\n".join(text)


def chosen_distances(probes: list[tuple[str, str]]) -> list[int]:
    listing = tools.disassemble(tools.assemble(source(probes, (None,))))
    distances = {}
    for code in listing.split("\n.code ")[1:]:
        pair = re.split(r".*wait=0,1,2,3,4,5.*\n.*\n", code)[1].splitlines()
        count = 1 + len(list(itertools.takewhile(lambda line: "NOP" in line, pair[1:])))
        stalls = re.findall(r"stall=(\d+)", "".join(pair[:count]))
        distances[int(re.findall(r"probe(\d+)", code)[0])] = sum(map(int, stalls))
    return [distances[index] for index in range(len(probes))]


def measure(device: Device, probes: list[tuple[str, str]]) -> Iterator[Result]:
    distances = (AMPLE, None, *SWEEP)
    image = tools.assemble(source(probes, distances), "--unchecked", "--strip")
    out = device.upload(np.arange(0x9000, dtype=np.uint32))
    for index, chosen in enumerate(chosen_distances(probes)):
        function = device.function(image, f"probe{index}")
        right = np.ones(len(distances), bool)
        for threads in (32, 1024):
            device.launch(function, 1, threads, [out, c_uint32(20)])
            values = device.download(out, 1024 * len(distances)).reshape(-1, 1024)[:, :threads]
            right &= (values == values[0]).all(axis=1)
        wrong = [distance for distance, ok in zip(SWEEP, right[2:], strict=True) if not ok]
        least = min(distance for distance in (*SWEEP, AMPLE) if distance > max(wrong, default=0))
        yield Result(*probes[index], least, chosen, bool(right[1]))


def measure_all(device: Device, start: int = 0, step: int = 1) -> Iterator[Result]:
    probes = list(pairs())[start::step]
    for first in range(0, len(probes), 16):
        yield from measure(device, probes[first : first + 16])


if __name__ == "__main__":
    print("# On an H100: the least distance at which the first instruction and the second worked.")
    for result in measure_all(Device()):
        print(f"{result.least} | {result.first} | {result.second}")
