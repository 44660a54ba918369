"""Copies of a finished kernel, each with one wait dropped or one stall a cycle shorter."""

import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from tests.asm import tools

WAIT_FINDINGS = {"missing_wait", "unproven_wait"}


@dataclass(frozen=True)
class Mutant:
    kind: str  # "wait" or "stall".
    index: int  # Of the changed line.
    line: str


class Original:
    """A one-kernel source, respelled with every register and control field written out."""

    def __init__(self, source: str) -> None:
        self.target = re.search(r"^ *\.target .*\n", source, re.M)[0]
        declarations = r"^ *\.(?:param|shared|threads|max_registers) .*"
        self.header = re.findall(declarations, source, re.M)
        listing = tools.disassemble(tools.assemble(source)).split("\n.code ")[1]
        lines = [line.strip() for line in re.findall(r"^(?: +\{=.*|\.L\w+:)$", listing, re.M)]
        self.lines = [re.sub(r" tag=[.\w]+", "", line) for line in lines]
        while "BRA" not in self.lines.pop():  # The closing branch to itself, and its padding.
            pass

    def mutants(self) -> Iterator[Mutant]:
        for index, line in enumerate(self.lines):
            if wait := re.search(r" wait=([\d,]+)", line):
                for dropped in wait[1].split(","):
                    rest = ",".join(other for other in wait[1].split(",") if other != dropped)
                    yield Mutant("wait", index, line.replace(wait[0], f" wait={rest or 'none'}"))
            if (stall := re.search(r"stall=(\d+)", line)) and int(stall[1]) > 1:
                yield Mutant("stall", index, line.replace(stall[0], f"stall={int(stall[1]) - 1}"))

    def kernel(self, name: str, mutant: Mutant | None = None) -> str:
        lines = list(self.lines)
        if mutant:
            lines[mutant.index] = mutant.line
        return "\n".join([f".kernel {name}", *self.header, *lines, ""])

    def findings(self, mutants: list[Mutant | None]) -> list[set[str]]:
        """The kinds of finding that `check` has for each."""
        kernels = [self.kernel(f"mutant{index}", mutant) for index, mutant in enumerate(mutants)]
        with tempfile.NamedTemporaryFile("w", suffix=".sass") as file:
            file.write(self.target + "".join(kernels))
            file.flush()
            result = tools.run(tools.COMMAND, "check", "--json", file.name)
        assert result.returncode in (0, 1), result.stderr
        return [
            {finding["kind"] for finding in kernel["findings"]}
            for kernel in json.loads(result.stdout)["kernels"]
        ]
