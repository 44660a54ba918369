"""python -m build_tools.probe_isa [TARGET...]: derives asm/isa/tables/TARGET.isa again."""

import argparse
import gc
import shutil
from pathlib import Path

from . import corpus
from .evidence import Evidence
from .hints import add_hints
from .liveness import Liveness
from .oracle import Oracle, nvdisasm_release
from .order import printing_order
from .roles import assign_roles
from .search import Search
from .table import table_text

TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a")
LIBRARIES = ("cublas", "cublasLt")
HELD_OUT_LIBRARY = "curand"  # Only collected, to show how the table fares on code it has not seen.
TABLES = Path(__file__).resolve().parents[2] / "asm" / "isa" / "tables"


def derive(target: str, cache: Path) -> str:
    corpus.library_words(HELD_OUT_LIBRARY, target, cache)
    # The libraries have little code for sm_86 and sm_89, which run that of sm_80.
    sources = {target, "sm_80"} if target.startswith("sm_8") else {target}
    compiled = [corpus.library_words(name, each, cache) for name in LIBRARIES for each in sources]
    evidence = Evidence(corpus.distinct([corpus.seed_words(target, cache), *compiled]))
    oracle = Oracle(target, cache)
    forms = Search(oracle).run(evidence)
    assign_roles(forms, Liveness(target, cache))
    order = printing_order(forms, oracle)
    add_hints(forms, oracle)
    origin = f"{target}, as build_tools/probe_isa derived it with nvdisasm {nvdisasm_release()}."
    return table_text(forms, order, evidence.variable_latency(forms), f"{origin} See docs/isa.md.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m build_tools.probe_isa", description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, metavar="TARGET")
    parser.add_argument("--output", type=Path, default=TABLES, help="the folder for the tables")
    parser.add_argument(
        "--cache",
        type=Path,
        default=TABLES.parents[2] / "build" / "probe_isa",
        help="the folder for the libraries' words and nvdisasm's answers",
    )
    arguments = parser.parse_args()
    for tool in ("nvdisasm", "cuobjdump", "ptxas", "nvcc"):
        if shutil.which(tool) is None:
            parser.exit(3, f"error: {tool} is not on PATH\nnote: it comes with the CUDA toolkit\n")
    for folder in (arguments.cache, arguments.output):
        folder.mkdir(parents=True, exist_ok=True)
    gc.disable()  # Millions of small tuples without cycles: collecting would double the time.
    for target in arguments.targets:
        (arguments.output / f"{target}.isa").write_text(derive(target, arguments.cache))


if __name__ == "__main__":
    main()
