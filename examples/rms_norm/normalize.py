import numpy as np

import warpwright as ww

rms_norm = ww.operation("rms_norm", library="build/norms_generated")
x = ww.to_device(np.array([[1, 2, 1, 2]], np.float16))
residual = ww.to_device(np.array([[1, 0, -3, 0]], np.float16))
gain = ww.to_device(np.array([1, 2, 3, 4], np.float16))
y, total = rms_norm(x=x, residual=residual, gain=gain)
print("y =", y.get(), "sum =", total.get())
