"""Takes the cubins of the installed CUDA libraries through disasm and asm.

`python -m tests.asm.corpus sm_90 [--sample N] [--compare N]` prints the figures in docs/testing.md.
"""

import argparse
import random
import re
import resource
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tests.asm import tools

LIBRARIES = ("libcublas.so", "libcublasLt.so", "libcurand.so")
OURS = re.compile(r"^    /\*(\w+)\*/ (?:\{[^}]*\})? +(.*) ;$|^([^ /].*):$|^\.code (\S+)", re.M)
THEIRS = re.compile(r"^ +/\*(\w+)\*/ +(.*?) *;$|^([^ \t/].*):$|^\t\.section\t\.text\.(\S+?),", re.M)
LABEL = re.compile(r"`\(([^)+]*)(?:\+(0x\w+))?\)")


def library_path(name: str) -> Path:
    return tools.TOOLKIT / "lib64" / name


def cubins_of(library: Path, target: str, folder: Path) -> list[Path]:
    options = ("--arch", target, "--all", "--extract", "-o", folder)
    tools.succeed(tools.COMMAND, "disasm", library, *options)
    return sorted(folder.glob("*.cubin"))


def instructions(text: str, pattern: re.Pattern[str]) -> dict[tuple[str, int], str]:
    """By section and address, with the labels in them turned into addresses."""
    found, labels, waiting, section = {}, {}, [], ""
    for address, instruction, label, start in pattern.findall(text):
        section = start or section
        if instruction:
            found[section, int(address, 16)] = instruction
            labels.update({(section, name): int(address, 16) for name in waiting})
            waiting = []
        else:
            waiting.append(label or start)

    def resolve(section: str, text: str) -> str:
        def address(match: re.Match[str]) -> str:
            name, distance = match[1], int(match[2] or "0", 16)
            tagged = re.fullmatch(r"\.I\d+_(\w+)", name)
            return hex(
                (int(tagged[1], 16) if tagged else labels.get((section, name), 0)) + distance
            )

        return LABEL.sub(address, text) if "`" in text else text

    return {place: resolve(place[0], text) for place, text in found.items()}


def disagreements(cubin: Path) -> Iterator[tuple[str, str] | None]:
    """For each instruction None, or our text and nvdisasm's where they differ beyond spaces."""
    ours = instructions(tools.succeed(tools.COMMAND, "disasm", "--addresses", cubin), OURS)
    theirs = instructions(tools.succeed(tools.tool("nvdisasm"), "-c", cubin), THEIRS)
    assert ours.keys() == theirs.keys()
    for (section, address), mine in ours.items():
        other = re.sub(r"\(\*.*?\*\)", "", theirs[section, address])
        same = mine.replace(" ", "") == other.replace(" ", "")
        yield None if same or says_more(mine, other, address) else (mine, other)


def says_more(mine: str, other: str, address: int) -> bool:
    """Whether the texts differ only in what docs/sass.md says we print differently."""
    mine = re.sub(r"0F[7F]F[89A-F]\w{5}|0D[7F]FF\w{13}", "NAN", mine)
    other = re.sub(r"[+-][QS]NAN", "NAN", other) if "NAN" in mine else other
    mine = re.sub(r"[+-]QNAN", "NAN", mine)
    if "BRX" in mine:
        mine = re.sub(r"0x0$", hex(-address - 16), mine)
    if "CALL.ABS" in mine:
        mine = mine.removesuffix(" 0x0")
    if "desc[" not in other:
        mine = re.sub(r"desc\[UR\d+\]", "", mine)
    return mine.replace(" ", "") == other.replace(" ", "")


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=lambda: {"disasm": 0.0, "asm": 0.0})
    reasons: Counter[str] = field(default_factory=Counter)
    differences: list[tuple[str, str]] = field(default_factory=list)

    def round_trip(self, cubin: Path) -> None:
        listing, again = cubin.with_suffix(".sass"), cubin.with_suffix(".again")
        for verb, source, result in (("disasm", cubin, listing), ("asm", listing, again)):
            start = processor_seconds()
            tools.succeed(tools.COMMAND, verb, source, "-o", result)
            self.seconds[verb] += processor_seconds() - start
        text = listing.read_text()
        raw = text.count(" .raw ")
        sections = text.split("\n.code ")[1:]
        self.counts.update(
            cubins=1,
            identical=int(again.read_bytes() == cubin.read_bytes()),
            instructions=text.count("{= ") + raw,
            raw=raw,
            sections=len(sections),
            frozen=sum("\n.frozen " in section for section in sections),
        )
        reasons = re.findall(r'^\.frozen .*?"(.*)"', text, re.M)
        self.reasons.update(re.sub(r" at 0x\w+", "", reason) for reason in reasons)
        listing.unlink()
        again.unlink()

    def compare(self, cubin: Path) -> None:
        results = list(disagreements(cubin))
        self.counts.update(compared=len(results))
        self.differences += filter(None, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--sample", type=int, help="cubins from each library; the default is all")
    parser.add_argument("--compare", type=int, default=0, help="of those, how many nvdisasm reads")
    arguments = parser.parse_args()
    for name in LIBRARIES:
        tally = Tally()
        with tempfile.TemporaryDirectory() as folder:
            cubins = cubins_of(library_path(name), arguments.target, Path(folder))
            random.Random(1).shuffle(cubins)
            for cubin in cubins[: arguments.sample]:
                tally.round_trip(cubin)
            for cubin in cubins[: arguments.compare]:
                tally.compare(cubin)
        print(name, dict(tally.counts), f"differing from nvdisasm: {len(tally.differences)}")
        for verb, seconds in tally.seconds.items():
            print(f"  {verb}: {tally.counts['instructions'] / seconds:,.0f} instructions a second")
        for reason, count in tally.reasons.most_common():
            print(f"  frozen {count} times: {reason}")
        for mine, other in list({pair[0].split()[0]: pair for pair in tally.differences}.values()):
            print(f"  ours: {mine:60} nvdisasm: {other}")


if __name__ == "__main__":
    main()
