# For the one Python that is older than the stable ABI that the module uses. NumPy needs libstdcxx.
dependencies: [python=3.11, pip, libstdcxx]
