"""Asks nvdisasm which registers an instruction reads and writes, through its life-range chart."""

import pickle
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import elf
from .oracle import NOP, REJECTED, nvdisasm_release, to_bytes

# For each register touched, such as ("UR", 8): "^" written, "v" read or "x" both.
Usage = dict[tuple[str, int], str]

EXIT = 0x000FEA0003800000000000000000794D
BATCH = 20_000
FILES = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}
ADDRESS = re.compile(r"\s*/\*([0-9a-f]{4,})\*/")
TOUCHED = re.compile(r"[v^x]")


def _columns(heading: list[str]) -> dict[int, tuple[str, int]]:
    """The heading names each register file, and spells each register's number downwards."""
    titles, *digits = heading
    columns = {}
    for panel in re.finditer(r"[^|]+", titles):
        if panel[0].strip() in FILES:
            for column in range(*panel.span()):
                number = "".join(row[column] for row in digits).strip()
                if number.isdigit():
                    columns[column] = FILES[panel[0].strip()], int(number)
    return columns


def _read_chart(listing: str) -> dict[int, Usage]:
    rows = [line.partition("// |")[::2] for line in listing.splitlines() if "// |" in line]
    last = next((index for index, (_, chart) in enumerate(rows) if "#" in chart), None)
    if last is None:
        return {}
    columns = _columns([chart for _, chart in rows[: last + 1]])
    return {
        int(address[1], 16) // 16: {columns[m.start()]: m[0] for m in TOUCHED.finditer(chart)}
        for code, chart in rows
        if (address := ADDRESS.match(code))
    }


class Liveness:
    def __init__(self, target: str, cache: Path) -> None:
        self._store = cache / f"{target}-nvdisasm-{nvdisasm_release()}.usage"
        self._known: dict[int, Usage] = {}
        if self._store.exists():
            self._known = pickle.loads(self._store.read_bytes())
        with tempfile.TemporaryDirectory() as folder:
            source = f".version 9.0\n.target {target}\n.address_size 64\n.entry k() {{ ret; }}"
            Path(folder, "k.ptx").write_text(source)
            subprocess.run(["ptxas", "-arch", target, "k.ptx", "-o", "k"], cwd=folder, check=True)
            self._shell = Path(folder, "k").read_bytes()

    def _ask(self, words: Sequence[int]) -> list[Usage]:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(elf.with_code(self._shell, to_bytes([*words, EXIT])))
            command = ["nvdisasm", "-c", "-plr", "-lrm", "narrow", file.name]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode == 0:
            chart = _read_chart(run.stdout)
            return [chart.get(index, {}) for index in range(len(words))]
        rejected = {int(address, 16) // 16 for address in REJECTED.findall(run.stderr)}
        legal = [NOP if index in rejected else word for index, word in enumerate(words)]
        if legal == list(words):
            raise SystemExit(f"error: nvdisasm gave no life ranges: {run.stderr[:1000]}")
        return self._ask(legal)

    def usage(self, words: Sequence[int]) -> list[Usage]:
        """Empty for an illegal word. No word may transfer control."""
        new = [word for word in dict.fromkeys(words) if word not in self._known]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            self._known.update(zip(batch, self._ask(batch), strict=True))
        if new:
            self._store.write_bytes(pickle.dumps(self._known))
        return [self._known[word] for word in words]
