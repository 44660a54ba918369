"""Kernels in CUDA C++, and the check of a step's arguments in every language."""

import numpy as np
import pytest

FAMILY = """\
from dataclasses import dataclass

from generator.expand import *


@dataclass(frozen=True)
class Fill(Family):
    value: int = 7

    def variant(self):
        kernel = Kernel("fill", "toys/fill/fill.cu", "sm_80", {"VALUE": self.value})
        arguments = {"d": ptr(gemm.d), "n": i32(gemm.n)}
        step = Step(kernel=kernel, grid=[1], block=[32], arguments=arguments)
        return Variant(name="fill", tile=(1, 1, 1), cost={"all": 1}, steps=[step])
"""
KERNEL = """\
// Fills d.
#include <outer.cuh>

#include "../store.cuh"

extern "C" __global__ void KERNEL(int* d, int n) {
  if (threadIdx.x < n) store(d + threadIdx.x, VALUE + OFFSET + outer);
}
"""
STORE = """\
#pragma once

namespace {
__device__ __noinline__ void store(int* place, int value) {
  asm("st.u32 [%0], %1;" ::"l"(place), "r"(value));
}
}
"""
SPEC = """\
version = 1
architectures = ["sm_90a"]
family_folders = ["families"]
include_folders = ["third party"]
cuda_flags = ["-DOFFSET=20"]

[[variants]]
family = "toys_fill"
"""


@pytest.fixture
def cuda(project):
    project.write("spec.toml", SPEC)
    project.write("families/toys/fill/family.py", FAMILY)
    project.write("families/toys/fill/fill.cu", KERNEL)
    project.write("families/toys/store.cuh", STORE)
    project.write("third party/outer.cuh", '#include "detail/inner.cuh"\n')
    project.write("third party/detail/inner.cuh", "constexpr int outer = 100;\n")
    return project


def filled(project, run_command, *numbers):
    before, after = project.folder / "before.npy", project.folder / "after.npy"
    np.save(before, np.zeros(3, "i4"))
    cubin = project.output / "cubins/fill.sm_90.cubin"
    options = ("--kernel", "fill", "--block", 32, "--device", "emulator")
    run_command("run", cubin, f"{before}:{after}", *numbers or [2], *options)
    return np.load(after).tolist()


def test_a_kernel_gets_the_specs_parameters_headers_and_flags(cuda, run_command):
    cuda.edit("spec.toml", '"toys_fill"', '"toys_fill"\nvalue = 3')
    cuda.generate("--depfile", cuda.folder / "inputs.d")
    assert filled(cuda, run_command) == [123, 123, 0]
    for name in ("fill/fill.cu", "toys/store.cuh", "party/outer.cuh", "detail/inner.cuh"):
        assert name in (cuda.folder / "inputs.d").read_text()


def test_nvcc_s_flag_for_source_lines_reaches_the_cubin(cuda, run_command):
    cuda.edit("spec.toml", '"-DOFFSET=20"', '"-DOFFSET=20", "-lineinfo"')
    cuda.generate()
    launch = ("1xi32", 2, "--block", 32, "--device", "emulator")
    report = run_command("run", cuda.output / "cubins/fill.sm_90.cubin", *launch, status=1).stderr
    assert "(toys/store.cuh:5)" in report


def test_an_existing_function_template_is_instantiated(cuda, run_command):
    kernel = "template <class T, int value> __global__ void set(T* d, int n) { d[n] = value; }"
    cuda.write("families/toys/fill/fill.cu", f"namespace mine {{ {kernel} }}")
    cuda.edit("fill/family.py", "self.value})", 'self.value}, entry="mine::set<int, VALUE>")')
    cuda.generate()
    assert filled(cuda, run_command) == [0, 0, 7]


STRUCTS = """\
struct Output { int* data; long size; };
struct Arguments { Output d; const struct Map* map; int n; };
__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  a.d.data[a.n] = a.d.size;
}
"""


@pytest.fixture
def structs(cuda):
    cuda.write("families/toys/fill/fill.cu", STRUCTS)
    cuda.edit(
        "fill/family.py",
        "ptr(gemm.d),",
        '{"data": ptr(gemm.d), "size": i64(gemm.m)}, "map": ptr(gemm.a),',
    )
    return cuda


def test_nested_arguments_arrive_as_structs(structs, run_command):
    structs.generate()
    assert filled(structs, run_command, 55, 0, 1) == [0, 55, 0]
    shape = 'tensor_map(gemm.a, element="f16", extents=[64], strides=[], box=[64])'
    structs.edit("fill/family.py", "ptr(gemm.a)", shape)
    structs.generate()
    [step] = structs.catalog()["variants"][0]["steps"]
    assert [each["name"] for each in step["arguments"]] == ["d_data", "d_size", "map", "n"]


@pytest.mark.parametrize(
    ("members", "expected"),
    [("long length;", '"size"'), ("int size;", "narrowing"), ("long size, more;", "no argument")],
)
def test_a_struct_must_have_just_the_steps_members(structs, members, expected):
    structs.edit("fill.cu", "a.d.size", "1")
    structs.edit("fill.cu", "long size;", members)
    report = structs.generate(status=2).stderr
    assert expected in report
    assert "toys/fill/fill.cu" in report


def test_the_hash_follows_headers_and_flags_but_not_comments(cuda):
    def current_hash():
        cuda.generate("--stop-after", "expand")
        return cuda.catalog()["variants"][0]["hash"]

    hashes = [current_hash()]
    cuda.edit("inner.cuh", "constexpr int", "// Why.\n\n  constexpr /* and how */ int")
    cuda.edit("fill.cu", "// Fills d.", "")
    assert current_hash() == hashes[0]
    for edit in [
        ("inner.cuh", "100", "200"),
        ("spec.toml", "=20", "=30"),
        ("store.cuh", "%1;", "%1; // Part of a string."),
    ]:
        cuda.edit(*edit)
        hashes.append(current_hash())
    assert len(set(hashes)) == 4


def test_the_cache_follows_headers_and_the_bytes_repeat(cuda, run_command):
    cuda.generate()
    expected = cuda.contents()
    assert cuda.summary()["cached_cubins"] == 1
    cuda.generate("--no-cache", source="out")
    assert cuda.contents() == expected
    cuda.edit("inner.cuh", "100", "200")
    cuda.generate()
    assert filled(cuda, run_command) == [227, 227, 0]


MISTAKES = [
    ("fill.cu", "VALUE +", "VALEU +", ["toys/fill/fill.cu:7: error:", "VALEU"]),
    ("inner.cuh", "100", "hundred", ["\ndetail/inner.cuh:1: error:"]),
    ("store.cuh", "st.u32", "sit.u32", ["toys/store.cuh:5: error:", "sit"]),
    ("fill.cu", "<outer.cuh>", "<absent.cuh>", ["toys/fill/fill.cu:2:", "absent.cuh"]),
    ("fill.cu", "../store.cuh", "../../../spec.toml", ["fill.cu:4: error:", "include_folders"]),
    ("fill.cu", "int n)", "int n, int m)", ["fill.cu:6: error:", "(d: ptr, n: i32)"]),
    ("fill.cu", "int n)", "float n)", ["fill.cu:6: error:", "'n' as i32", "is not an int"]),
    ("fill/family.py", "ptr(gemm.d)", "i64(gemm.m)", ["fill.cu:6: error:", "'d' as i64"]),
    ("fill/family.py", "self.value}", "[1]}", ["toys/fill/family.py:10: error: 'VALUE' is [1]"]),
    ("spec.toml", "-DOFFSET=20", "-I..", ["spec.toml:5: error:", "include_folders"]),
]


@pytest.mark.parametrize(("file", "old", "new", "expected"), MISTAKES)
def test_a_mistake_in_cuda_is_placed(cuda, file, old, new, expected):
    cuda.edit(file, old, new)
    report = "\n" + cuda.generate(status=2).stderr
    assert [part for part in expected if part not in report] == [], report
    assert not cuda.output.exists()


def test_an_error_in_a_template_names_the_line_that_wrote_it(cuda):
    loop = "{% for index in range(VALUE) %}\n  d[{{ index }}] = 1;\n{% endfor %}\n"
    template = "__global__ void {{ kernel.name }}(int* d, int n) {\n" + loop + "  d[n] = m;\n}"
    cuda.write("families/toys/fill/fill.cu.j2", template)
    cuda.edit("fill/family.py", "fill.cu", "fill.cu.j2")
    assert cuda.generate(status=2).stderr.startswith("toys/fill/fill.cu.j2:5: error:")


@pytest.mark.parametrize(
    ("language", "opening", "expected"),
    [
        ("ptx", ".entry fill_ptx_1(.param .u64 d, .param .u32 n)", "ptx.j2:3: error: the kernel"),
        ("ptx", ".entry fill_ptx_1(\n.param .f32 d)", "'d' as ptr, but the parameter 'd' is f32"),
        ("ptx", ".entry other(.param .u64 d)", "there is no '.entry fill_ptx_1'"),
        ("sass", ".param d: ptr, n: u32", "has 2 parameters, but its step passes 1"),
        ("sass", ".param d: u32", "sass.j2:2: error: the step passes 'd' as ptr"),
    ],
)
def test_assembly_must_take_its_steps_arguments(project, language, opening, expected):
    project.list_values(f'tile = [8, 8]\nlanguage = "{language}"')
    project.edit("fill.ptx.j2", "{{ kernel.entry }}", opening)
    project.edit(
        "fill.sass.j2", "{{ kernel.header }}", f".target sm_90a\n.kernel fill_sass_1\n{opening}"
    )
    assert expected in project.generate(status=2).stderr
