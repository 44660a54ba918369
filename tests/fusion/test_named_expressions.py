"""A spec's [[expressions]], called through their generated C functions."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fusion.device import Failure, Tensor, poisoned

SPEC = """version = 1
name = "mine"
architectures = ["sm_90a", "ptx"]

[[expressions]]
name = "softmax"
expression = "e = exp(x - max(x, axis=1)); y = e / sum(e, axis=1)"
operands = { x = "f16", y = "f32" }

[[expressions]]
name = "step"
expression = "stream = stream - rate * gradient + int"
operands = { stream = "f32", gradient = ["f16", "f32"], rate = "float", int = "int" }

[[expressions]]
name = "total"
expression = "y = sum(x, axis=(0, 2))"
operands = { x = "i32", y = "i64" }
"""


@pytest.fixture(scope="module")
def mine(run_command, library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    (folder / "spec.toml").write_text(SPEC)
    run_command("generate", folder / "spec.toml", "-o", folder / "mine")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-shared", "-fPIC", "-Wa,-Imine"]
    headers = Path(__file__).parents[2] / "lib/include"
    link = [library, f"-Wl,-rpath,{library.parent}", "-o", "libmine.so"]
    subprocess.run(["cc", *flags, f"-I{headers}", "mine/mine.c", *link], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "libmine.so"))


def call(device, function, *arguments):
    def body(*values):
        pointers = (ctypes.byref(x) if isinstance(x, Tensor) else x for x in values)
        device.check(function(device.handle, *pointers, None, None))

    device.with_tensors(arguments, body)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(8, 512), (5, 33), (1, 130001), (2, 9, 16)])
def test_any_shape_and_strides(device, mine, random, shape, order):
    x = random.standard_normal(shape).astype("f2", order)
    y = poisoned(shape, "f4").copy(order)
    call(device, mine.mine_softmax, x, y)
    e = np.exp(x.astype("d"))
    assert_allclose(y, e / e.sum(1, keepdims=True), rtol=1e-5)


def test_a_reduced_output(device, mine, random):
    for shape in ((8, 5, 6), (7, 3, 9), (1, 5, 1), (0, 5, 2), (4, 1, 4)):
        x = random.integers(-9, 9, shape, "i4").T
        y = poisoned(x.shape[1], "i8")
        call(device, mine.mine_total, x, y)
        assert list(y) == list(x.sum((0, 2)))


def test_scalars_broadcasting_and_the_choice_of_types(device, mine):
    scalars = ctypes.c_double(0.5), ctypes.c_int64(3)
    ramp = np.arange(64, dtype="f2")
    for gradient in (ramp, ramp[:4, None], ramp.astype("f4")[::-1]):
        weights = np.ones((4, 64), "f4")
        call(device, mine.mine_step, weights, gradient, *scalars)
        assert (weights == 4 - gradient / 2).all()
    with pytest.raises(Failure, match="gradient:f64 .* was built for stream:f32 gradient:f16"):
        call(device, mine.mine_step, weights, ramp.astype("d"), *scalars)
    with pytest.raises(Failure, match="'gradient'"):
        call(device, mine.mine_step, weights, None, *scalars)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("exp(x", "exq(x", "spec.toml:7: error: column 5: there is no function 'exq'"),
        ('x = "f16"', 'x = "half"', "'x' has the type 'half'"),
        ('x = "f16"', "x = 16", "spec.toml:8: error: 'x' = [16] is not a name and its types"),
        ('x = "f16"', 'x = ["f16", "float"]', "share one C function"),
        ('operands = { x = "f16"', 'operand = { x = "f16"', "did you mean 'operands'?"),
        ('"softmax"', '"step"', "two expressions are named 'step'"),
        ('"softmax"', '"soft max"', "needs a name for its C function"),
    ],
)
def test_a_bad_table_is_reported_with_its_line(run_command, tmp_path, old, new, complaint):
    (tmp_path / "spec.toml").write_text(SPEC.replace(old, new))
    result = run_command("generate", tmp_path / "spec.toml", "-o", tmp_path / "out", status=2)
    assert complaint in result.stderr
    assert not (tmp_path / "out").exists()
