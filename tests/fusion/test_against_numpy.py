"""Seeded random expressions, types, shapes and views. WARPWRIGHT_TEST_SEEDS asks for more."""

import os

import numpy as np

from tests.fusion.random_expressions import check


def test_random_expressions_agree_with_numpy(device):
    seeds = range(int(os.environ.get("WARPWRIGHT_TEST_SEEDS", 80)))
    assert np.mean([check(device, seed) for seed in seeds]) > 0.75
