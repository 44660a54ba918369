"""`warpwright bench network`: a training step of six convolutional networks, beside PyTorch."""
