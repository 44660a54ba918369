"""Cubins from nvcc and from the CUDA libraries: round trips, edits and refusals."""

import random
import re

import pytest

from tests.asm import corpus, tools

NOP = "{= stall=9} NOP ;"
TARGETS = ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120"]


def listing_of(target, *flags):
    return tools.disassemble(tools.compile_kernels(target, *flags))


def edit(listing, kernel, pattern, replacement):
    """Replaces the first match within a kernel's code."""
    head, start, code = listing.partition(f"\n.code {kernel} ")
    edited, count = re.subn(pattern, replacement, code, count=1)
    assert count == 1
    return head + start + edited


def before_exit(listing, kernel, statement):
    return edit(listing, kernel, r".* EXIT ;", statement + r"\n\g<0>")


def resources(cubin, kernel):
    return re.search(
        f"{kernel}:\n.*", tools.read_with(cubin, tools.tool("cuobjdump"), "-res-usage")
    )[0]


@pytest.mark.parametrize(
    "options",
    [*TARGETS, "sm_90a -rdc=true", "sm_80 -rdc=true", "sm_90a -lineinfo", "sm_80 -G"],
)
def test_round_trip_is_byte_for_byte(options):
    cubin = tools.compile_kernels(*options.split())
    assert tools.assemble(tools.disassemble(cubin)) == cubin


@pytest.mark.parametrize("options", ["sm_80", "sm_90a", "sm_90a -rdc=true"])
def test_deletion_undoes_insertion(options):
    """The second listing finds each address anew, and would be frozen if one had gone stale."""
    original = tools.compile_kernels(*options.split())
    longer = tools.assemble(tools.insert_everywhere(tools.disassemble(original), 8 * NOP, 5))
    listing = tools.disassemble(longer)
    assert len(longer) > len(original) and ".frozen" not in listing
    assert tools.assemble(re.sub(r"\{= stall=9\} +NOP ;", "", listing)) == original


def test_metadata_follows_as_nvdisasm_reads_it():
    def marked(cubin):
        """What stands at each label that nvdisasm makes of an offset in the metadata."""
        text = tools.read_with(cubin, tools.tool("nvdisasm"))
        code = re.sub(r".*NOP ?;\n|/\*\w+\*/|0x\w+|\.L_x_\d+(?=[,)\"])", "", text)
        at = {name: re.search(f"{name}:\n(?:\\S.*\n)* +(.*)", code)[1] for name in labels(text)}
        return [at[name].split() for name in labels(text)]

    def labels(text):
        return re.findall(r"\.word\s+(\.L_x_\d+)@srel", text)

    original = tools.compile_kernels("sm_90a")
    edited = tools.assemble(tools.insert_everywhere(tools.disassemble(original), NOP, 3))
    assert len(marked(original)) > 20
    assert marked(edited) == marked(original)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_source_lines_follow_as_nvdisasm_reads_them(target):
    def lines(cubin, table):
        """Each instruction but the NOPs, with the place that the table gives it."""
        text = tools.read_with(cubin, tools.tool("nvdisasm"), "-c", table)
        parts = re.findall(r"//## .*|(?<=\*/) +(?:@\S+ )?(?!NOP)[A-Z][A-Z0-9.]*", text)
        return [part.strip() for part in parts]

    original = tools.compile_kernels(target, "-lineinfo")
    edited = tools.assemble(tools.insert_everywhere(tools.disassemble(original), 3 * NOP, 4))
    for table in ("--print-line-info-inline", "--print-line-info-ptx"):
        assert sum(line.startswith("//## ") for line in lines(original, table)) > 200
        assert lines(edited, table) == lines(original, table)


def test_an_instruction_with_a_source_line_may_be_deleted_or_copied():
    listing = listing_of("sm_90a", "-lineinfo")
    for replacement in ("{= stall=9} NOP ;", r"\g<0>\n\g<0>"):
        edited = tools.assemble(edit(listing, "stream", r".* was=.* EXIT ;", replacement))
        assert ".frozen" not in tools.disassemble(edited)


def test_the_attributes_of_triton_and_of_barriers_on_sm_80_freeze_nothing(tmp_path):
    source, cubin = tmp_path / "barrier.cu", tmp_path / "barrier.cubin"
    source.write_text(
        "#include <cuda_awbarrier_primitives.h>\n"
        'extern "C" __global__ void k() {\n'
        "  __shared__ __mbarrier_t barrier;\n"
        "  const auto token = __mbarrier_arrive(&barrier);\n"
        "  while (!__mbarrier_test_wait(&barrier, token)) {}\n"
        "}"
    )
    tools.succeed(tools.tool("nvcc"), "-arch=sm_80", "-cubin", source, "-o", cubin)
    language = "    .info 0x66 words 3\n    .info MAXREG_COUNT"
    listing = tools.disassemble(cubin.read_bytes()).replace("    .info MAXREG_COUNT", language)
    edited = tools.disassemble(tools.assemble(tools.insert_everywhere(listing, NOP, 1)))
    tag = re.search(r"INSTR_REG_MAP words (\.I\w+)", edited)[1]
    assert re.search(rf"tag={tag}\}} +LDS ", edited)
    assert "LANGUAGE" in edited and ".frozen" not in edited


def test_counts_and_exits_follow():
    added = "MOV R77, 0x1 ;\nBAR.SYNC.DEFER_BLOCKING 0x5 ;\n@!PT EXIT ;"
    cubin = tools.assemble(before_exit(listing_of("sm_90a"), "stream", added))
    assert "REG:80 " in resources(cubin, "stream")
    listing = tools.disassemble(cubin, "--addresses")
    records = re.search(r'\.section \d+ "\.nv\.info\.stream".*?\n\n', listing, re.S)[0]
    code = listing.partition("\n.code stream ")[2].partition(".section")[0]
    exits = [hex(int(at, 16)) for at in re.findall(r"/\*(\w+)\*/.* EXIT ;", code)]
    assert f"EXIT_INSTR_OFFSETS words {', '.join(exits)}\n" in records
    assert "NUM_BARRIERS byte 0x6" in records


@pytest.mark.parametrize(
    ("options", "kernel", "pattern", "replacement", "reason"),
    [
        ("sm_120", "stream", r"stall=1\b", "stall=2", "cannot change: the .nv.capmerc"),
        ("sm_80 -G", "stream", r".* EXIT ;", NOP + r"\g<0>", "cannot move"),
        ("sm_75", "stream", r" +\.raw 0x.*", "", "cannot move: a .raw word"),
        ("sm_80", "stream", r" wait=[0-9,]+", "", "is read before"),
        ("sm_90a", "shuffles", r" tag=\S+(?=\}.*SHFL)", "", "delete this entry too"),
        ("sm_90a", "stream", r".* EXIT ;", r"MOV R254, RZ ;\g<0>", "255 registers"),
        ("sm_90a", "stream", r".* EXIT ;", r".reg x\n\g<0>", "numbered registers"),
    ],
)
def test_unsafe_edits_are_refused(options, kernel, pattern, replacement, reason):
    with pytest.raises(tools.Refused, match=r"in\.sass:\d+:\d+: error") as refusal:
        tools.assemble(edit(listing_of(*options.split()), kernel, pattern, replacement))
    assert reason in str(refusal.value)


def test_hazards_are_followed_through_jump_tables():
    listing = listing_of("sm_90a")
    label = re.findall(r"^    \.u32 (\.L\w+)$", listing, re.M)[
        -1
    ]  # The last entry of a jump table.
    loading = re.sub(r".* BRX ", r"{= stall=2 write=5} LDS R90, [RZ] ;\n\g<0>", listing)
    loading = re.sub(r" wait=\S+(?= tag.* BRX )", " wait=0,1,2,3,4", loading)
    with pytest.raises(tools.Refused, match="R90 is read before the LDS"):
        tools.assemble(loading.replace(f"{label}:", f"{label}: {{= stall=6}} MOV R91, R90 ;"))


def test_an_indirect_branch_reaches_its_own_table_only(run_command, tmp_path):
    cubin = tmp_path / "switches.cubin"
    source = tools.KERNELS.with_name("switches.cu")
    tools.succeed(tools.tool("nvcc"), "-arch=sm_90a", "-cubin", source, "-o", cubin)
    listing = tools.disassemble(cubin.read_bytes())
    (_, first), *_, (branch, last) = re.findall(r"(.* BRX .*)\n(\.L\w+):", listing)
    # A load is pending at the last branch, and the first switch uses its register.
    edited = listing.replace(branch, "{= stall=2 write=5} LDS R90, [RZ] ;\n" + branch)
    edited = edited.replace(f"{first}:", f"{first}: {{= stall=6}} MOV R91, R90 ;")
    cubin.write_bytes(tools.assemble(edited))
    run_command("check", cubin)

    with pytest.raises(tools.Refused, match="R90 is read before the LDS"):
        tools.assemble(edited.replace(f".u32 {last}", f".u32 {first}"))


def test_frozen_code_may_be_edited_in_place():
    edited = edit(listing_of("sm_80", "-G"), "stream", r"FADD ", "FADD.FTZ ")
    assert "FADD.FTZ" in tools.read_with(tools.assemble(edited), tools.tool("nvdisasm"), "-c")


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_cubins_come_out_of_fatbins(tmp_path, mode):
    images = []
    for target in ("sm_80", "sm_90a"):
        (tmp_path / target).write_bytes(tools.compile_kernels(target))
        images.append(f"--image3=kind=elf,sm={target[3:]},file={tmp_path / target}")
    fatbin = tmp_path / "a.fatbin"
    packing = ["--compress-all", f"--compress-mode={mode}"]
    tools.succeed(tools.tool("fatbinary"), f"--create={fatbin}", *packing, *images)

    undecided = tools.run(tools.COMMAND, "disasm", fatbin)
    assert undecided.returncode == 2 and "--arch" in undecided.stderr
    for choice in (["--arch", "sm_90"], ["--kernel", "warpgroup"], ["--index", "1"]):
        assert tools.succeed(tools.COMMAND, "disasm", fatbin, *choice) == listing_of("sm_90a")
    assert "1  sm_90a" in tools.succeed(tools.COMMAND, "disasm", fatbin, "--list")


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_100", "sm_120"])
def test_a_sample_of_cublas(tmp_path, target):
    library = corpus.library_path("libcublas.so")
    if not library.exists():
        pytest.skip("no cuBLAS")
    cubins = corpus.cubins_of(library, target, tmp_path)
    small = [cubin for cubin in cubins if 50_000 < cubin.stat().st_size < 200_000]
    sample = random.Random(1).sample(small, 6)
    tally = corpus.Tally()
    for cubin in sample:
        tally.round_trip(cubin)
    tally.compare(sample[0])
    assert tally.counts["identical"] == len(sample)
    assert tally.counts["raw"] <= tally.counts["instructions"] // 1000
    assert tally.counts["compared"] > 0 and tally.differences == []


@pytest.mark.parametrize(
    "content", [b"", b"text", b"\x7fELF" + bytes(100), b"P\xedU\xba" + 20 * b"?"]
)
def test_other_files_are_refused_without_output(tmp_path, content):
    (tmp_path / "in").write_bytes(content)
    for verb in ("asm", "disasm"):
        result = tools.run(tools.COMMAND, verb, tmp_path / "in", "-o", tmp_path / "out")
        assert result.returncode == 2 and result.stderr.startswith(str(tmp_path / "in"))
        assert not (tmp_path / "out").exists()
