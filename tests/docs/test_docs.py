"""The manual's links, commands, specs and figures agree with the product."""

import re
import subprocess
from pathlib import Path

import pytest

from benchmarks import summarize

ROOT = Path(__file__).parents[2]
PAGES = {page: page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))}


def blocks(text, language=r"\w*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [body for name, body in found if re.fullmatch(language, name)]


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_every_page_is_listed():
    for page, text in PAGES.items():
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(PAGES[target]), f"{page.name}: {file}#{anchor}"
    index = ROOT / "docs/README.md"
    for page in set(ROOT.glob("docs/**/*.md")) - {index}:
        assert f"]({page.relative_to(index.parent)})" in PAGES[index]


def test_commands_use_options_that_exist(run_command):
    code = "\n".join(block for text in PAGES.values() for block in blocks(text, "|sh"))
    pattern = r"\bwarpwright (bench fusion|bench model|bench network|[a-z]+)\b([^#\n]*)"
    commands = re.findall(pattern, code.replace("\\\n", ""))
    assert len(commands) > 30
    for verb, rest in commands:
        usage = run_command("help", *verb.split()).stdout
        for flag in re.findall(r"(?<![\w-])--[a-z][\w-]*", rest):
            assert re.search(rf"{flag}(?![\w-])", usage), f"warpwright {verb} {flag}"


SPECS = {
    f"{page.stem}-{number}": spec
    for page, text in PAGES.items()
    for number, spec in enumerate(blocks(text, "toml"))
    if "family_folders" not in spec  # It belongs to an example, whose test builds it.
}


@pytest.mark.parametrize("name", sorted(SPECS))
def test_specs_expand(run_command, tmp_path, name):
    spec = tmp_path / "spec.toml"
    spec.write_text(SPECS[name] if "version" in SPECS[name] else f"version = 1\n{SPECS[name]}")
    result = run_command("generate", spec, "-o", tmp_path / "out", "--stop-after", "expand")
    assert "left out" not in result.stdout + result.stderr


def test_the_readme_s_c_compiles():
    (source,) = blocks(PAGES[ROOT / "README.md"], "c")
    command = ["cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT}/lib/include"]
    result = subprocess.run([*command, "-xc", "-"], input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_tables_and_the_chart_are_those_of_the_results():
    for title in summarize.TABLES:
        assert summarize.table(summarize.read_suites(title)) in PAGES[ROOT / "docs/benchmarks.md"]
    assert summarize.MODELS_MARKER + summarize.models_table() in PAGES[ROOT / "docs/models.md"]
    assert summarize.chart() == (ROOT / "docs/speed.svg").read_text()


def test_the_readme_s_figures_are_those_of_the_results():
    readme = PAGES[ROOT / "README.md"]
    assert summarize.MARKER + summarize.headline_table() + "\n\n" in readme
    stale = readme.replace(summarize.headline_table(), "| an earlier table |")
    assert summarize.with_headline_table(stale) == readme
