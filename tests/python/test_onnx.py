"""The node cases that the onnx package publishes, for the operators that we have."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.python.onnx_nodes import OPERATORS, InexpressibleError, max_pool_with_indices

onnx = pytest.importorskip("onnx", minversion="1.24")
pytestmark = pytest.mark.emulator

INEXPRESSIBLE = {"test_maxpool_2d_uint8", "test_reduce_max_empty_set", "test_reduce_min_empty_set"}


def published_cases():
    """Importing a module makes its cases. collect_testcases() would make every operator's."""
    package = importlib.import_module("onnx.backend.test.case.node")
    for module in OPERATORS:
        importlib.import_module(f"{package.__name__}.{module}")
    return [case for case in package._NodeTestCases if "_expanded" not in case.name]


def attribute_of(proto):
    value = onnx.helper.get_attribute_value(proto)
    return value.decode() if isinstance(value, bytes) else value


def run(node, inputs):
    has_indices = len(node.output) > 1
    function = max_pool_with_indices if has_indices else OPERATORS[node.op_type.lower()]
    results = function(
        *map(np.asarray, inputs), **{x.name: attribute_of(x) for x in node.attribute}
    )
    return results if has_indices else [results]


@pytest.mark.parametrize("case", published_cases(), ids=lambda case: case.name)
def test_case(case):
    [node], [(inputs, outputs)] = case.model.graph.node, case.data_sets
    if case.name in INEXPRESSIBLE:
        with pytest.raises(InexpressibleError):
            run(node, inputs)
        return
    for got, wanted in zip(run(node, inputs), map(np.asarray, outputs), strict=True):
        if wanted.dtype.kind == "f":
            assert_allclose(got, wanted, rtol=case.rtol, atol=case.atol, strict=True)
        else:
            assert_array_equal(got, wanted, strict=True)
