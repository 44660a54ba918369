"""The parts of `warpwright bench network` and `bench model` that run in Python."""
