"""operation(): a user's own operation, from the folder `library`."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpwright as ww

PACKAGE = Path(ww.__file__).parent


@pytest.fixture(scope="module")
def library(run_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toys") / "generated"
    spec = Path(__file__).parent / "library/spec.toml"
    run_python("-m", "warpwright", "generate", spec, "-o", folder)
    return folder


@pytest.fixture(scope="module")
def pairs(library):
    return ww.operation("pairs", library=library)


def test_fields_come_from_the_arrays_and_outputs_are_allocated(pairs, integers):
    x, other = integers(3, 12), integers(10)
    y = pairs(x=ww.to_device(x)[:, 2:7], other=ww.to_device(other), factor=2, sign="minus")
    assert_array_equal(y.get(), -2 * (x[:, 2:7] + other[::2]), strict=True)
    assert y.is_contiguous
    assert repr(pairs).startswith("pairs(x[rows, columns], other[")


def test_an_optional_output_is_made_on_request_with_its_strides(pairs, integers):
    x, other = integers(3, 5), integers(10)
    y, flipped = pairs(x=ww.to_device(x), other=ww.to_device(other), flipped=True)
    assert_array_equal([y.get(), flipped.get()], [x + other[::2]] * 2)
    assert flipped.strides == (1, 3)


@pytest.mark.emulator
def test_an_output_is_in_place_only_where_the_operation_allows(pairs, integers):
    x, other = integers(3, 5), integers(10)
    wanted = x + other[::2]
    assert pairs(x=x, other=other, y=x) is x
    assert_array_equal(x, wanted)
    row = integers(1, 5)
    with pytest.raises(ValueError, match="flipped.*x|x.*flipped"):
        pairs(x=row, other=other, flipped=row)
    with pytest.raises(ValueError, match="y may share memory with x"):
        pairs(x=x[:2], other=other, y=x[1:])


def test_pytorchs_tensors_give_tensors(pairs, torch_device):
    torch = pytest.importorskip("torch")
    x, other = torch.ones(2, 3, device=torch_device), torch.ones(6, device=torch_device)
    y, flipped = pairs(x=x, other=other, flipped=True)
    assert torch.equal(y, 2 * x) and torch.equal(flipped, y)
    with pytest.raises(ValueError, match="x requires a gradient"):
        pairs(x=x.requires_grad_(), other=other)


def array(*shape, dtype="f32"):
    return ww.empty(shape, dtype)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (
            lambda: {"y": array(3, 6)},
            ValueError,
            r"y has .* \(3, 6\) and x has .* \(3, 5\).*columns",
        ),
        (
            lambda: {"other": array(9)},
            ValueError,
            r"other has .* \(9,\).*\(10,\); x has .* \(3, 5\)",
        ),
        (lambda: {"x": array(5)}, ValueError, r"x has the shape \(5,\).*\[rows, columns\]"),
        (lambda: {"x": array(5, 3).T}, ValueError, r"x has the strides \(1, 3\)"),
        (
            lambda: {"other": array(10, dtype="f16")},
            TypeError,
            "float16 and x has the type float32",
        ),
        (lambda: {"x": array(3, 5, dtype="i8")}, TypeError, "x has the type int8, but takes f32"),
        (lambda: {"flipped": array(5, 3, dtype="f16").T}, TypeError, "it must have float32"),
        (lambda: {"other": None}, TypeError, "the array other is missing"),
        (lambda: {"x": None}, TypeError, "neither an array nor a keyword gives rows"),
        (lambda: {"rows": 4}, ValueError, "the keyword rows"),
        (lambda: {"gain": 1}, TypeError, r"there is no 'gain' in pairs\(x"),
        (lambda: {"sign": "up"}, ValueError, "sign is 'up', but must be one of plus, minus"),
        (lambda: {"factor": "2"}, TypeError, "factor is a str"),
        (
            lambda: {"x": array(3, 5, dtype="f16"), "other": array(10, dtype="f16")},
            NotImplementedError,
            "nearest supported problem has type = f32",
        ),
    ],
)
def test_bad_arguments(pairs, changes, error, message):
    with pytest.raises(error, match=message):
        pairs(**{"x": array(3, 5), "other": array(10), **changes()})


def test_bad_libraries(library, tmp_path):
    with pytest.raises(ValueError, match="pears.*pairs"):
        ww.operation("pears", library=library / "toys.wwcat")
    with pytest.raises(FileNotFoundError, match="has 0 .wwcat files"):
        ww.operation("pairs", library=tmp_path)
    (tmp_path / "cut.wwcat").write_bytes((library / "toys.wwcat").read_bytes()[:100])
    with pytest.raises(OSError, match="cut.wwcat"):
        ww.operation("pairs", library=tmp_path)


def test_a_shared_library_serves_too(library, tmp_path):
    runtime = next((PACKAGE / "lib").glob("libwarpwright.so*")).resolve()
    includes = f"-I{Path(__file__).parents[2]}/lib/include"
    words = ["cc", "-shared", "-fPIC", includes, "toys.c", runtime, "-o", tmp_path / "libtoys.so"]
    subprocess.run(words, cwd=library, check=True)
    ones = ww.to_device(np.ones((1, 2), np.float32))
    pairs = ww.operation("pairs", library=tmp_path / "libtoys.so")
    assert pairs(x=ones[:, :1], other=ones[0]).get() == 2


def test_its_calls_are_tuned_with_the_others(pairs, tmp_path, integers):
    x, other = ww.to_device(integers(3, 5)), ww.to_device(integers(10))
    before = pairs(x=x, other=other).get()
    with ww.tune(tmp_path / "tuning.json"):
        pairs(x=x, other=other)
        ww.matmul(x, x.T)
    (gpu,) = json.loads((tmp_path / "tuning.json").read_text())["gpus"]
    assert sorted(key.split()[:2] for key in gpu["winners"]) == [
        ["gemm", "m=3"],
        ["pairs", "rows=3"],
    ]
    assert_array_equal(pairs(x=x, other=other).get(), before)


def test_the_default_library_has_pooling(integers):
    x = integers(1, 2, 1, 4, 4)
    y = ww.operation("pool")(
        input=ww.to_device(x), r=2, s=2, layout="channels_first", pass_="forward"
    )
    assert_array_equal(y.get(), x.reshape(1, 2, 1, 2, 2, 2, 2).max((4, 6)))
