"""Bad input is refused, quickly and with its cause, before anything is written."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.fusion.device import INVALID_ARGUMENT, UNSUPPORTED, Failure, tensor


def refusal(device, text, status=INVALID_ARGUMENT, **operands):
    with pytest.raises(Failure) as caught:
        device.evaluate(text, **operands)
    assert caught.value.status == status
    return str(caught.value)


# `@` marks the place, and is then taken out.
@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("y = x + @* i", "expected a value, but found '*'"),
        ("y = (x + i@", "expected ')', but found the end"),
        ("y = x @i", "expected an operator"),
        ("y = x @× i", "found '×'"),
        ("y = @1.2.3 * x", "is not a number"),
        ("y = @99999999999999999999", "does not fit in 64 bits"),
        ("y = @xx", "did you mean 'x'?"),
        ("y = @tahn(x)", "did you mean 'tanh'?"),
        ("y = @_real(x)", "there is no function"),
        ("y = i + @exp(x, x)", "exp takes 1 value, but is given 2"),
        ("y = @max(x, i)", "use minimum or maximum"),
        ("y = x @& i", "take integers or bools"),
        ("y = i @+ 300", "300 does not fit in i8"),
        ("y = @clip(i, 0, 300)", "300 does not fit in i8"),
        ("y = i @** -1", "negative power"),
        ("y = 0 < x @< 1", "cannot be chained"),
        ("y = sum(x, @axes=1)", "there is no keyword"),
        ("y = sum(x, axis=@i)", "expected an integer literal"),
        ("y = @take(x + 1, i, axis=0)", "must be the name of an input tensor"),
        ("y = @take(x, x, axis=0)", "indices must be integers"),
        ("y = 1 + @scatter(x, i, axis=0)", "all that is assigned"),
        ("y = 0; y = @scatter(x, i, axis=0)", "cannot order the two"),
        ("y = scatter(x, i, axis=0); y = @scatter(-x, i, axis=0)", "cannot order the two"),
        ("y = @stochastic_round(x, f16, bits=11)", "from 0 to 10"),
        ("@x + i", "goes nowhere"),
        ("t = x # one\r\ny = t +\t@?", "line 2"),
    ],
)
def test_an_error_points_at_its_column(emulator, marked, message):
    x, i, y = np.zeros(4, "f4"), np.zeros(4, "i1"), np.zeros(4, "f4")
    report = refusal(emulator, marked.replace("@", ""), x=x, i=i, y=y)
    column = marked.split("\n")[-1].index("@")
    assert message in report
    assert f"column {column + 1}:" in report
    assert report.endswith("\n  " + " " * column + "^")


def test_shapes(emulator):
    a, b, y = np.ones((2, 3)), np.ones((4, 3)), np.zeros(3)
    assert "(2, 3) of 'a' and (4, 3) of 'b'" in refusal(emulator, "y = a + b", a=a, b=b, y=y)
    assert "shape (3), but the expression has the shape (2, 3)" in refusal(
        emulator, "y=a", a=a, y=y
    )
    assert "axis 2 is out of range" in refusal(emulator, "y = sum(a, axis=2)", a=a, y=y)
    assert "repeats" in refusal(emulator, "y = sum(a, axis=(0, -2))", a=a, y=y)
    assert "no minimum or maximum" in refusal(emulator, "y = max(a, axis=0)", a=a[:0], y=y)
    assert "same axes" in refusal(emulator, "a = sum(a, 0) + sum(a, 1)", UNSUPPORTED, a=a)
    assert "apart" in refusal(emulator, "a = a + sum(b, axis=0)", UNSUPPORTED, a=a, b=b[:1])
    row = np.ones(3)
    assert "neither the whole" in refusal(emulator, "y = sum(a) + v", UNSUPPORTED, a=a, v=row, y=y)
    assert not y.any()


def test_an_index_needs_an_extent_and_one_meaning(emulator):
    x, i, y = np.ones((3, 4)), np.arange(3), np.zeros((3, 1))
    reverse = "take_along_axis(x, 3 - index(axis=1), axis=1)"
    assert "no input gives it" in refusal(emulator, f"y = sum({reverse}, axis=1)", x=x, y=y)
    assert "no input gives it" in refusal(emulator, "y = sum(onehot(i, axis=1), axis=1)", i=i, y=y)
    for text, operands in (reverse, {"x": x}), ("onehot(i, axis=1)", {"i": i}), ("index(0)", {}):
        with pytest.raises(Failure, match="the output must be given"):
            emulator.empty_result(text, **operands)
    cube = np.zeros((2, 3, 1))
    for text in ("y = sum(x * index(axis=1), axis=1) + y", "y = sum(x * index(axis=1), axis=1)"):
        assert "count its axis from the end" in refusal(emulator, text, x=x, y=cube)


def test_operands(emulator):
    y = np.zeros(4, "f4")
    assert "neither reads nor assigns to 'y'" in refusal(emulator, "Y = 1", y=y)
    assert "assigns to none" in refusal(emulator, "t = y", y=y)
    assert "is a scalar" in refusal(emulator, "s = y", y=y, s=1.0)
    assert "is not a name" in refusal(emulator, "y = 1", y=y, **{"a b": 1})
    for x, message in [
        (tensor(0, "f4", (4,), (1,)), "the data of 'x' is null"),
        (tensor(4098, "f4", (4,), (1,)), "not aligned to the 4 bytes"),
        (tensor(4096, "f4", (-4,), (1,)), "has the extent -4"),
        (tensor(4096, "f4", (4,), (2**62,)), "exceed 2^56"),
        (tensor(4096, "f4", (1,) * 65, (1,) * 65), "from 0 to 64"),
    ]:
        assert message in refusal(emulator, "y = x", x=x, y=y)


def test_overlap_gives_the_right_result_or_a_refusal(emulator, random):
    accepted = 0
    for _ in range(300):
        memory = np.arange(96, dtype="i4")
        x, y = (
            np.ndarray((3, 4), "i4", memory, 4 * random.integers(8), strides)
            for strides in zip(
                random.choice([16, 32, 64], 2), random.choice([4, 8], 2), strict=True
            )
        )
        wanted = x + 100
        try:
            emulator.evaluate("y = x + 100", x=x, y=y)
        except Failure as failure:
            assert "overlap" in str(failure) or "same address" in str(failure)
            assert_array_equal(memory, np.arange(96))
        else:
            accepted += 1
            assert_array_equal(y, wanted)
    assert accepted > 20


def test_overlaps_that_only_a_reduction_or_an_index_makes_unsafe(emulator):
    x, mean = np.ones((4, 8), "f4"), np.ones((4, 1), "f4")
    assert "overlap" in refusal(emulator, "y = sum(x, axis=1)", x=x, y=x[:, :1])
    assert "overlap" in refusal(emulator, "x = x - m; m = mean(x, axis=1)", x=x, m=mean)
    assert "overlap" in refusal(emulator, "x = take(x, i, axis=0)", x=x, i=np.arange(4))
    emulator.evaluate("m = m + mean(x, axis=1)", x=x, m=mean)
    assert_array_equal(mean, np.full((4, 1), 2))


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("y = " + "(" * 20000 + "y", INVALID_ARGUMENT, "at most 100 deep"),
        ("y = " + "-" * 20000 + "y", INVALID_ARGUMENT, "at most 100 deep"),
        ("y = y" + "+y" * 20000, INVALID_ARGUMENT, "at most 2000 operations"),
        ("y = y" + " " * 10**6, INVALID_ARGUMENT, "at most 65536"),
        ("y = " + "+".join(f"sum(y + {i})" for i in range(17)), UNSUPPORTED, "more than 16"),
    ],
    ids=["parentheses", "signs", "operations", "characters", "reductions"],
)
def test_limits(emulator, text, status, message):
    start = time.process_time()
    assert message in refusal(emulator, text, status, y=np.zeros(4, "f4"))
    assert time.process_time() - start < 0.5


def test_too_many_operands(emulator):
    operands = {f"x{index}": 1 for index in range(65)}
    assert "at most 64" in refusal(emulator, "+".join(operands), UNSUPPORTED, **operands)
