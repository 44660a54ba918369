"""Specs and templates that run away, and runs that are cut short."""

import os
import resource
import signal
import subprocess
import time

import pytest

LOOP = "{% for _ in range(10 ** 12) %}BODY{% endfor %}{{ value }}"
MANY_TYPES = ", ".join(f'x{i} = ["f16", "f32"]' for i in range(40))

# The file, the text to replace, its replacement, and what the report must contain.
RUNAWAYS = {
    "product": (
        "spec.toml", "[8, 8]", f"{[[i, 8] for i in range(9000)]}\nvalue = {list(range(9000))}",
        ["spec.toml:6:", "81,000,000 combinations, but the limit is 20,000"],
    ),
    "types": (
        "spec.toml", "[8, 8]",
        f'[8, 8]\n[[expressions]]\nname = "e"\nexpression = "x0 = x1"\noperands = {{{MANY_TYPES}}}',
        ["spec.toml:12:", "limit of 1,000 choices"],
    ),
    "size": ("spec.toml", "[8, 8]", "[8, 8]\n" + "#\n" * 2**22, ["at most 4 MiB"]),
    "lists": ("spec.toml", "[8, 8]", "[" * 9999 + "]" * 9999, ["than the limit of 32"]),
    "tables": ("spec.toml", "tile =", "tile" + ".a" * 5000 + " =", ["than the limit of 32"]),
    "output": (
        "fill.ptx.j2", "ret;", LOOP.replace("BODY", "x" * 999),
        ["toy/fill.ptx.j2:7:", "limit of 64 MiB"],
    ),
    "loop": (
        "parts.j2", "{{ value }}", LOOP.replace("BODY", ""),
        ["toy/parts.j2:5:", "limit of 10 seconds"],
    ),
    "recursion": ("parts.j2", "{{ value }}", "{{ store(0) }}", ["toy/parts.j2:5:", "recursion"]),
}  # fmt: skip


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_is_refused(project, name):
    file, old, new, expected = RUNAWAYS[name]
    project.edit(file, old, new)
    report = project.generate(status=2).stderr
    assert [part for part in expected if part not in report] == [], report[:2000]
    assert len(report) < 1000
    assert not project.output.exists()


def test_includes_may_be_circular_but_not_endless(project):
    project.edit("spec.toml", "name =", 'include = ["0.toml"]\nname =')
    project.write("0.toml", 'version = 1\ninclude = ["spec.toml"]')
    project.generate()
    for level in range(40):
        project.write(f"{level}.toml", f'version = 1\ninclude = ["{level + 1}.toml"]')
    assert "deeper than the limit of 32" in project.generate(status=2).stderr


def start(project, build_folder, **keywords):
    command = [build_folder / "bin/warpwright", "generate", project.folder / "spec.toml"]
    variables = {"WARPWRIGHT_CACHE": str(project.cache), "TMPDIR": str(project.folder)}
    return subprocess.Popen(
        [*command, "-o", project.output],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **keywords,
    )


@pytest.mark.parametrize("room", [400, 6000, 24000])
def test_a_full_disk_keeps_the_earlier_library(project, build_folder, room):
    """A limit on the size of files makes writes fail as a full disk does."""

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    project.generate()
    earlier = project.contents()
    project.list_values(f"tile = {[[i, 8] for i in range(1, 60)]}\nvalue = 2")
    process = start(project, build_folder, preexec_fn=fill_disk)
    report = process.communicate()[1]
    assert process.returncode == 2
    assert "File too large" in report and "Traceback" not in report
    assert project.contents() == earlier


def test_a_run_after_a_kill_gives_the_same_library(project, build_folder):
    project.list_values("tile = [8, 8]\nvalue = [1, 2, 3, 4]")
    began = time.monotonic()
    project.generate("--no-cache")
    duration, expected = time.monotonic() - began, project.contents()
    for tenth in range(4, 11):
        process = start(project, build_folder, start_new_session=True)
        time.sleep(duration * tenth / 10)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        project.generate()
        assert expected.items() <= project.contents().items()
