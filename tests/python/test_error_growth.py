"""Convolutions sum directly unless the caller allows more error, in all three interfaces."""

import math
import os

import numpy as np
import pytest

import warpwright as ww
from warpwright.nervana import NervanaGPU

# Winograd's method pays only when the layer fills the device, and the emulator has few SMs.
EMULATED = os.environ.get("WARPWRIGHT_DEVICE", "emulator") == "emulator"
BATCH, DEPTH = (16, 32) if EMULATED else (256, 128)
WINDOWS = DEPTH * 9  # The outputs whose windows hold one pixel.


@pytest.fixture
def operands():
    """One pixel is NaN, which Winograd's method spreads over its tile."""
    x = np.ones((BATCH, DEPTH, 12, 12), np.float32)
    x[0, 0, 5, 5] = np.nan
    return x, np.ones((DEPTH, DEPTH, 3, 3), np.float32)


def test_the_plain_functions(operands):
    def reach(**options):
        return np.isnan(ww.conv(*map(ww.to_device, operands), padding=1, **options).get()).sum()

    assert reach() == reach(max_error_growth=1000, direct_only=True) == WINDOWS
    assert reach(max_error_growth=math.inf) > WINDOWS
    with pytest.raises(ValueError, match="max_error_growth is 0.5, but it must be 1 or more"):
        reach(max_error_growth=0.5)


def test_nervana(operands):
    def reach(**options):
        ng = NervanaGPU(default_dtype=np.float32, **options)
        layer = ng.conv_layer(
            np.float32, BATCH, DEPTH, DEPTH, H=12, W=12, R=3, S=3, pad_h=1, pad_w=1
        )
        out = ng.empty(layer.dimO)
        ng.fprop_conv(layer, *(ng.array(np.moveaxis(each, 0, -1)) for each in operands), out)
        return np.isnan(out.get()).sum()

    assert reach() == WINDOWS < reach(max_error_growth=1000)


def test_pytorch(operands, torch_device):
    torch, wt = pytest.importorskip("torch"), pytest.importorskip("warpwright.torch")
    x, weight = (torch.from_numpy(each).to(torch_device) for each in operands)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert wt.conv(x, weight, padding=1).isnan().sum() == WINDOWS
        wt.set_max_error_growth(1000)
        try:
            assert wt.conv(x, weight, padding=1).isnan().sum() > WINDOWS
        finally:
            wt.set_max_error_growth(1)
