"""Asks nvdisasm what words mean, in large batches, and remembers the answers."""

import pickle
import re
import subprocess
import tempfile
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from .text import Text, parse

Result = TypeVar("Result")
# An experiment yields words, is sent their texts, and returns what it has learned.
Experiment = Generator[list[int], list[Text | None], Result]

NOP = 0x000FC000000000000000000000007918
BATCH = 100_000
# Before sm_90, nvdisasm hides a global address's descriptor unless this bit is set.
EXPLICIT_DESCRIPTOR = 1 << 101
WIDE_ADDRESS = re.compile(r"\.E\b.*\[")
MNEMONIC = re.compile(r"^(@\S+ )?\S+")
LISTED = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
REJECTED = re.compile(r"at address 0x([0-9a-f]+)")
# Instructions whose last operand is printed as an address, but encoded as a distance.
RELATIVE = re.compile(
    r"((?:@\S+ )?(?:BRA|BSSY|U?LEPC|(?:CALL|RET)\S*\.REL|WARPSYNC\S*\.COLLECTIVE)\b.*?)"
    r"(-?0x[0-9a-f]+)"
)


def to_bytes(words: Iterable[int]) -> bytes:
    return b"".join(word.to_bytes(16, "little") for word in words)


def nvdisasm_release() -> str:
    banner = subprocess.run(["nvdisasm", "-V"], capture_output=True, text=True, check=True).stdout
    return str(re.findall(r"V([\d.]+)", banner)[0])


def _position_independent(line: str, address: int) -> str:
    match = RELATIVE.fullmatch(line)
    if match is None:
        return line
    distance = (int(match[2], 16) - address - 16 + (1 << 63)) % (1 << 64) - (1 << 63)
    return f"{match[1]}`{distance}"


def disassemble(target: str, words: Sequence[int]) -> list[str]:
    """A line for each word as if they lay one after another; empty for an illegal word."""
    with tempfile.NamedTemporaryFile() as file:
        # nvdisasm complains about opcode 0 without saying where it stands.
        rejected = {index for index, word in enumerate(words) if word & 0xFFF == 0}
        legal = [NOP if index in rejected else word for index, word in enumerate(words)]
        while True:
            Path(file.name).write_bytes(to_bytes(legal))
            command = ["nvdisasm", "-ndf", "-b", target.replace("sm_", "SM"), file.name]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            # One illegal word fails the batch, but the complaints say which words to leave out.
            found = {int(address, 16) // 16 for address in REJECTED.findall(run.stderr)} - rejected
            if run.returncode == 0 or not found:
                break
            rejected |= found
            for index in found:
                legal[index] = NOP
    if run.returncode != 0:
        raise SystemExit(f"error: nvdisasm cannot read {target} code: {run.stderr[:1000]}")
    lines = {int(address, 16) // 16: line for address, line in LISTED.findall(run.stdout)}
    return ["" if index in rejected else lines.get(index, "") for index in range(len(words))]


class Oracle:
    def __init__(self, target: str, cache: Path) -> None:
        self.target = target
        self._store = cache / f"{target}-nvdisasm-{nvdisasm_release()}.answers"
        self._lines: dict[int, str] = {}
        if self._store.exists():
            with self._store.open("rb") as file:
                while file.peek(1):
                    self._lines.update(pickle.load(file))

    def _printed(self, words: Sequence[int]) -> list[str]:
        new = [word for word in dict.fromkeys(words) if word not in self._lines]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            answers = {
                word: _position_independent(" ".join(line.split()), 16 * index)
                for index, (word, line) in enumerate(
                    zip(batch, disassemble(self.target, batch), strict=True)
                )
            }
            self._lines.update(answers)
            with self._store.open("ab") as file:
                file.write(pickle.dumps(answers))
        return [self._lines[word] for word in words]

    def lines(self, words: Sequence[int]) -> list[str]:
        """What nvdisasm prints, except that a descriptor always shows, and its flag is named."""
        lines = self._printed(words)
        if not self.target.startswith("sm_8"):
            return lines
        wide = [index for index, line in enumerate(lines) if WIDE_ADDRESS.search(line)]
        shown = self._printed([words[index] | EXPLICIT_DESCRIPTOR for index in wide])
        for index, line in zip(wide, shown, strict=True):
            if "desc[" in line:
                explicit = words[index] & EXPLICIT_DESCRIPTOR
                lines[index] = MNEMONIC.sub(r"\g<0>.EXPLICIT", line) if explicit else line
        return lines

    def texts(self, words: Sequence[int]) -> list[Text | None]:
        return [parse(line) for line in self.lines(words)]

    def run(self, experiments: Sequence[Experiment[Result]]) -> list[Result]:
        """Steps all experiments together, since starting nvdisasm costs as much as 10,000 words."""
        results: dict[int, Result] = {}
        questions = {index: next(experiment) for index, experiment in enumerate(experiments)}
        while questions:
            self.lines([word for words in questions.values() for word in words])
            for index, words in list(questions.items()):
                try:
                    questions[index] = experiments[index].send(self.texts(words))
                except StopIteration as finished:
                    results[index] = finished.value
                    del questions[index]
        return [results[index] for index in range(len(experiments))]
