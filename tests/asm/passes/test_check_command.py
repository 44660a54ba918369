"""The check verb, on our sources and on what ptxas compiled."""

import itertools
import json
import random
import re

import pytest

from tests.asm import corpus, tools

BROKEN = """.target sm_90a
.kernel broken
.threads 128
.reg value
    {write=2} S2R value, SR_TID.X ;
    {wait=none} STS [value], value ;
    EXIT ;
"""


@pytest.fixture
def broken(tmp_path):
    path = tmp_path / "broken.sass"
    path.write_text(BROKEN)
    return path


def test_a_hazard_names_its_place_value_and_cure(run_command, broken):
    report = run_command("check", broken, status=1).stdout
    assert f"{broken}:6:17: error: 'value' (R0) is read before the S2R at line 5 has" in report
    assert "note: wait on scoreboard 2" in report
    assert "64 warps an SM (16 x 128 threads)" in report


def test_asm_refuses_a_hazard_and_check_finds_it_in_the_cubin(run_command, broken, tmp_path):
    cubin = tmp_path / "broken.cubin"
    assert run_command("asm", broken, "-o", cubin, status=2).stderr.count("is read before") == 1
    assert not cubin.exists()
    run_command("asm", broken, "-o", cubin, "--unchecked")
    report = json.loads(run_command("check", cubin, "--json", status=1).stdout)
    [finding] = report["kernels"][0]["findings"]
    assert (finding["kind"], finding["where"]) == ("missing_wait", f"{broken}:6")


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--kernel", "other"), "it has: broken"), (("--threads", "2000"), "from 0 to 1024")],
)
def test_bad_options_are_refused(run_command, broken, flags, message):
    assert message in run_command("check", broken, *flags, status=2).stderr


def test_other_targets_are_not_passed_off_as_checked(run_command, tmp_path):
    cubin = tmp_path / "turing.cubin"
    cubin.write_bytes(tools.compile_kernels("sm_75"))
    assert "nothing was checked" in run_command("check", cubin, status=2).stderr


def test_one_chip_can_be_chosen(run_command, broken):
    assert (
        "has no kernel for sm_86"
        in run_command("check", broken, "--arch", "sm_86", status=2).stderr
    )
    assert "the chips are" in run_command("check", broken, "--arch", "sm_9", status=2).stderr
    run_command("check", broken, "--arch", "sm_90", status=1)


@pytest.mark.parametrize(("target", "warps"), [("sm_80", 16), ("sm_86", 8), ("sm_90", 20)])
def test_occupancy_is_the_chips(run_command, tmp_path, target, warps):
    source = tmp_path / "k.sass"
    source.write_text(f".target {target}\n.kernel k\n.threads 128\nEXIT")
    report = run_command("check", source, "--shared", 40_000).stdout
    assert f"occupancy: {warps} warps an SM" in report


@pytest.mark.parametrize("target", ["sm_100a", "sm_120"])
def test_nvcc_output_for_blackwell_is_clean(run_command, tmp_path, target):
    (tmp_path / "kernels.cubin").write_bytes(tools.compile_kernels(target))
    run_command("check", "--quiet", tmp_path / "kernels.cubin")


def test_rare_instructions_raise_no_alarm_and_reschedule_well(run_command, tmp_path):
    def stall_cycles(cubin):
        [kernel] = json.loads(run_command("check", cubin, "--kernel", "products", "--json").stdout)[
            "kernels"
        ]
        return kernel["loops"][0]["stall_cycles"]

    compiled, rescheduled = tmp_path / "compiled.cubin", tmp_path / "rescheduled.cubin"
    source = tools.KERNELS.with_name("rare.cu")
    tools.succeed(tools.tool("nvcc"), "-arch=sm_90", "-cubin", source, "-o", compiled)
    assert run_command("check", "--quiet", compiled).stdout == ""
    rescheduled.write_bytes(
        tools.assemble(tools.disassemble(compiled.read_bytes()), "--reschedule")
    )
    assert stall_cycles(rescheduled) <= stall_cycles(compiled)


@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_90a"])
def test_nvcc_output_is_clean_before_and_after_rescheduling(run_command, tmp_path, target):
    image = tools.compile_kernels(target)
    rescheduled = tools.assemble(tools.disassemble(image), "--reschedule")
    assert rescheduled != image
    for content in (image, rescheduled):
        (tmp_path / "kernels.cubin").write_bytes(content)
        assert "error" not in run_command("check", "--quiet", tmp_path / "kernels.cubin").stdout


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", ["libcublas.so", "libcurand.so"])
def test_a_sample_of_the_toolkits_libraries_is_clean(run_command, tmp_path, name, target):
    library = corpus.library_path(name)
    if not library.exists():
        pytest.skip(f"no {library}")
    cubins = corpus.cubins_of(library, target, tmp_path)
    random.Random(1).shuffle(cubins)
    with_kernels = (x for x in cubins if "registers" in run_command("disasm", "--list", x).stdout)
    for cubin in itertools.islice(with_kernels, 8):
        run_command("check", "--quiet", cubin)


def test_every_shipped_kernel_for_hopper_is_clean(run_command, build_folder):
    """They hold what the toolkit's libraries have little of: packed comparisons, st.async."""
    cubins = list(build_folder.glob("default_library/cubins/*.sm_90*.cubin"))
    assert cubins
    for cubin in cubins:
        run_command("check", "--quiet", cubin)


@pytest.mark.parametrize("chip", ["sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_shipped_kernels_are_clean_and_a_dropped_wait_is_caught(
    run_command, build_folder, tmp_path, chip
):
    cubins = sorted(build_folder.glob(f"default_library/cubins/*.{chip}.cubin"))
    if len(cubins) < 50:
        pytest.skip(f"the default library was not built for {chip}")
    generator = random.Random(1)
    caught = 0
    for cubin in generator.sample(cubins, 20):
        run_command("check", "--quiet", cubin)
        listing = re.sub(r"^\.frozen .*", "", tools.disassemble(cubin.read_bytes()), flags=re.M)
        if not (waits := [*re.finditer(r" wait=[0-9,]+", listing)]):
            continue
        wait = generator.choice(waits)
        mutant = tmp_path / "mutant.sass"
        mutant.write_text(listing[: wait.start()] + listing[wait.end() :])
        caught += '_wait"' in tools.run(tools.COMMAND, "check", "--json", mutant).stdout
    print(f"{chip}: {caught} of 20 dropped waits caught")
    # ptxas also waits for what an earlier wait has covered, and before barriers and exits.
    assert caught >= 13
