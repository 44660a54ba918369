"""warpwright generate on good input: specs, stages, the cache and the output folder."""

from concurrent.futures import ThreadPoolExecutor

import pytest

EXPAND = ("--stop-after", "expand")
BOTH_LANGUAGES = 'tile = [8, 8]\nlanguage = ["ptx", "sass"]'


def test_lists_multiply_and_illegal_combinations_are_explained(project):
    project.list_values("tile = [[8, 8], [8, 16]]\nvalue = [1, 100]")
    summary = project.summary(*EXPAND)
    assert project.names() == ["fill_ptx_1_8x8", "fill_ptx_1_8x16"]
    assert summary["kernels"] == 1
    assert (
        summary["left_out"][0] == "toy with tile = [8, 8], value = 100: the value must be below 100"
    )


def test_each_keeps_values_together(project):
    project.list_values("tile = [8, 8]\neach = [{value = [1, 2]}, {value = 3, tile = [4, 4]}]")
    project.generate(*EXPAND)
    assert project.names() == ["fill_ptx_1_8x8", "fill_ptx_2_8x8", "fill_ptx_3_4x4"]


def test_includes_add_up_and_repeats_count_once(project):
    table = 'version = 1\n[[variants]]\nfamily = "toy"\ntile = [8, 8]\nvalue = [1, 2]\n'
    project.write("more/part.toml", 'include = ["../spec.toml"]\n' + table)
    project.edit("spec.toml", "version = 1", 'version = 1\ninclude = ["more/*.toml", "none/*"]')
    project.generate(*EXPAND)
    assert project.names() == ["fill_ptx_1_8x8", "fill_ptx_2_8x8"]


def test_files_saved_on_windows_give_the_same_library(project):
    project.generate(*EXPAND)
    expected = project.contents()
    for path in [project.folder / "spec.toml", *project.folder.glob("families/toy/*.*")]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    project.generate(*EXPAND)
    assert project.contents() == expected


@pytest.mark.parametrize(
    ("architectures", "targets"),
    [
        ("sm_90a", [["sm_90"], ["sm_90a"]]),
        ("86,ptx,sm_90", [["sm_86", "sm_90", "compute_80"], ["sm_90a"]]),
        ("sm_120", [["sm_120"]]),
    ],
)
def test_a_variant_is_built_for_the_architectures_that_run_it(project, architectures, targets):
    project.list_values(BOTH_LANGUAGES)
    project.generate("--arch", architectures, *EXPAND)
    assert [variant["targets"] for variant in project.catalog()["variants"]] == targets


def test_only_filters_by_name(project):
    project.list_values("tile = [8, 8]\nvalue = [1, 2, 3]")
    project.generate("--only", "*_2_*", "--only", "fill_ptx_3_8x8", *EXPAND)
    assert project.names() == ["fill_ptx_2_8x8", "fill_ptx_3_8x8"]


def test_the_hash_follows_the_code_but_not_comments_or_architectures(project):
    def current_hash(*options):
        project.generate(*EXPAND, *options)
        return project.catalog()["variants"][0]["hash"]

    first = current_hash()
    project.edit("fill.ptx.j2", "    ret;", "    // Done.\n    ret;")
    assert current_hash("--arch", "sm_80") == first
    project.edit("parts.j2", "(0, 4)", "(0, 8)")
    assert current_hash() != first


def test_each_stage_adds_its_files_and_a_rerun_removes_stale_ones(project):
    project.write("out/notes.txt", "mine")
    stages = {
        "pack": {"toys.wwcat", "toys.h", "toys.c"},
        "fatbin": {"fatbins/fill_ptx_1.fatbin"},
        "compile": {"cubins/fill_ptx_1.sm_90.cubin"},
        "expand": {"catalog.json", "sources/fill_ptx_1.ptx"},
    }
    expected = {"notes.txt"}.union(*stages.values())
    for stage, files in stages.items():
        project.generate("--stop-after", stage)
        assert set(project.contents()) == expected
        expected -= files


def test_an_expanded_folder_can_be_finished_later(project):
    project.generate()
    expected = project.contents()
    project.generate(*EXPAND)
    project.generate(source="out")
    assert project.contents() == expected


def test_the_result_repeats_byte_for_byte(project):
    project.list_values(BOTH_LANGUAGES)
    project.generate("--arch", "sm_80,sm_90a,ptx", "--jobs", 1, PYTHONHASHSEED=1)
    expected = project.contents()
    project.folder = project.folder.rename(project.folder.with_name("elsewhere"))
    project.output = project.folder / "another/name"
    project.generate("--arch", "ptx,sm_90a,sm_80", "--jobs", 4, "--no-cache", PYTHONHASHSEED=2)
    assert project.contents() == expected


def test_only_changed_code_is_compiled_again(project):
    project.list_values(BOTH_LANGUAGES)
    assert project.summary()["cached_cubins"] == 0
    project.edit("fill.ptx.j2", "    ret;", "    // Done.\n    ret;")
    assert project.summary()["cached_cubins"] == 2
    project.edit("parts.j2", "(0, 4)", "(0, 8)")
    assert project.summary()["cached_cubins"] == 1
    project.edit("store.sass.j2", "value | hex", "(value + 1) | hex")
    assert project.summary()["cached_cubins"] == 1


def test_a_damaged_or_unusable_cache_changes_nothing(project):
    project.generate()
    expected = project.contents()
    [entry] = project.cache.glob("*/*")
    for damaged in (b"", entry.read_bytes()[:-1]):
        entry.write_bytes(damaged)
        assert project.summary()["cached_cubins"] == 0
        assert project.contents() == expected
    project.cache = project.folder / "spec.toml"
    project.generate()
    assert project.contents() == expected


def test_processes_can_share_a_cache(project, run_command):
    def generate(index):
        output = project.folder / f"out{index}"
        spec = project.folder / "spec.toml"
        run_command("generate", spec, "-o", output, WARPWRIGHT_CACHE=project.cache)
        return (output / "toys.wwcat").read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(generate, range(4)))) == 1


def test_the_depfile_lists_what_was_read(project):
    depfile = project.folder / "toys.d"
    project.generate("--depfile", depfile)
    target, _, inputs = depfile.read_text().partition(": ")
    assert target.endswith(r"my\ project/out/toys.wwcat")
    for name in ("spec.toml", "toy/family.py", "toy/fill.ptx.j2", "toy/parts.j2", "render.py"):
        assert name in inputs
    assert "fill.sass.j2" not in inputs
