"""Runs clang-format, ruff, mypy and clang-tidy over the project, or over the given files."""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECK_FAILED, BAD_INPUT, MISSING_TOOL = 1, 2, 3

# Pinned, since each release formats differently and finds other things.
CLANG_FORMAT = "clang-format-14"
CLANG_TIDY = "clang-tidy-16"

_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
_FLAGS = ("-D", "-I", "-isystem", "-std", "-W")


def stop(code: int, message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(code)


def require(program: str) -> None:
    if not shutil.which(program):
        stop(MISSING_TOOL, f"{program} is not installed; run build_tools/setup --lint")


@cache
def project_files() -> list[Path]:
    if not (ROOT / ".git").exists():  # An unpacked archive.
        folders = (path for path in ROOT.iterdir() if not (path / "CMakeCache.txt").exists())
        return [file for path in folders for file in (path, *path.rglob("*")) if file.is_file()]
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def passes(command: list[str], files: list[Path]) -> bool:
    if not files:
        return True
    require(command[0])
    names = [str(file.relative_to(ROOT)) for file in files]
    return subprocess.run([*command, *names], cwd=ROOT, check=False).returncode == 0


@cache
def included_by(file: Path, folders: tuple[Path, ...]) -> list[Path]:
    names = _INCLUDE.findall(file.read_text(errors="replace"))
    paths = (folder / name for name in names for folder in (file.parent, *folders))
    return [path for path in paths if path.is_file()]


class Unit:
    """A source file as the build compiles it."""

    def __init__(self, entry: dict[str, str]) -> None:
        self.source = Path(entry["file"])
        # Among the flags that are left out is the precompiled header, which is GCC's.
        words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
        self.flags = [word for word in words if word.startswith(_FLAGS)]
        folders = tuple(Path(flag[2:]) for flag in self.flags if flag.startswith("-I"))
        self.files = [self.source]
        for file in self.files:
            self.files += [f for f in included_by(file, folders) if f not in self.files]

    def fingerprint(self, settings: str, build: Path) -> str:
        """The same in any clone that has the same code."""
        names = " ".join([*self.flags, *map(str, self.files)])
        portable_names = names.replace(str(build), "BUILD").replace(str(ROOT), "ROOT")
        digest = hashlib.sha256((settings + portable_names).encode())
        for file in self.files:
            digest.update(hashlib.sha256(file.read_bytes()).digest())
        return digest.hexdigest()


def units_for(files: list[Path], build: Path) -> list[Unit]:
    """The chosen sources, and for each chosen header that they miss, one that includes it."""
    database = build / "compile_commands.json"
    if not database.exists():
        stop(BAD_INPUT, f"{database} does not exist; run 'cmake -B {build}' first")
    entries = {entry["file"]: entry for entry in json.loads(database.read_text())}
    ours = set(project_files())
    units = [Unit(entry) for name, entry in entries.items() if Path(name) in ours]
    chosen = [unit for unit in units if unit.source in files]
    for header in files:
        users = [unit for unit in units if header in unit.files]
        if users and not any(unit in chosen for unit in users):
            chosen.append(min(users, key=lambda unit: unit.source.stem != header.stem))
    return chosen


def cache_folder() -> Path:
    if chosen := os.environ.get("WARPWRIGHT_LINT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "warpwright/lint"


def tidy_passes(files: list[Path], build: Path, jobs: int) -> bool:
    """A unit that passed leaves an empty file, named by its fingerprint, in the cache."""
    if not files:
        return True
    require(CLANG_TIDY)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    configurations = (file for file in project_files() if file.name == ".clang-tidy")
    settings = "".join([*re.findall("version.*", version), *map(Path.read_text, configurations)])
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    stamps = {unit: folder / unit.fingerprint(settings, build) for unit in units_for(files, build)}
    pending = [unit for unit, stamp in stamps.items() if not stamp.exists()]
    print(f"clang-tidy: {len(pending)} to check, {len(stamps) - len(pending)} cached", flush=True)

    def check(unit: Unit) -> bool:
        command = [CLANG_TIDY, "--quiet", str(unit.source), "--", *unit.flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            stamps[unit].touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(jobs) as pool:
        return all(list(pool.map(check, pending)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="build_tools/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, metavar="FILE|FOLDER")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--no-tidy", action="store_true", help="leave out the slowest check")
    options = parser.parse_args()
    paths = [path.resolve() for path in options.paths] or [ROOT]
    for path in paths:
        if not path.exists() or not path.is_relative_to(ROOT):
            stop(BAD_INPUT, f"'{path}' is not a file or folder of this project")

    files = [file for file in project_files() if any(map(file.is_relative_to, paths))]
    native = [file for file in files if file.suffix in (".c", ".h", ".cpp", ".hpp", ".cu", ".cuh")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    tidied = [] if options.no_tidy else native
    results = {
        "clang-format": passes([CLANG_FORMAT, "--dry-run", "-Werror"], native),
        "ruff format": passes(["ruff", "format", "--quiet", "--diff"], python),
        "ruff check": passes(["ruff", "check", "--quiet"], python),
        "mypy": passes(["mypy", "--strict", "--no-error-summary"], typed),
        "clang-tidy": tidy_passes(tidied, options.build.resolve(), options.jobs),
    }
    failed = [name for name, passed in results.items() if not passed]
    print(f"lint failed: {', '.join(failed)}" if failed else "lint passed")
    return CHECK_FAILED if failed else 0


if __name__ == "__main__":
    sys.exit(main())
