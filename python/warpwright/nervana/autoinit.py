"""As pycuda.autoinit: importing it gives the thread a context, on device CUDA_DEVICE or else 0."""

import os

from . import driver

device = driver.Device(int(os.environ.get("CUDA_DEVICE", "0")))
context = device.make_context()
