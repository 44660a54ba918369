"""`warpwright bench model`: public libraries' models, with and without our kernels."""
