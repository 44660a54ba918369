"""Compares convolution and pooling with PyTorch in float64, on seeded random configurations.

It calls the C API of the library that it is given, on the device that WARPWRIGHT_DEVICE names.
Without PyTorch or that device it exits with 3, which CTest shows as a skip.
"""

import argparse
import ctypes
import random
import sys
from collections import Counter
from contextlib import ExitStack

try:
    import torch
    from torch.nn import functional
except ImportError:
    print("PyTorch is not installed")
    sys.exit(3)

# ww_type, the stored type, and how far one product may be off.
TYPES = {
    "f32": (1, torch.float32, 2**-20),
    "f16": (2, torch.float16, 2**-18),
    "bf16": (3, torch.bfloat16, 2**-18),
    "tf32": (8, torch.float32, 2**-9),
    "f32_split": (9, torch.float32, 2**-18),
}
# For each ww_layout, PyTorch's dimensions in the order in which they are stored.
ORDERS = [(0, 2, 3, 4, 1), (0, 1, 2, 3, 4), (1, 2, 3, 4, 0)]
MISSING_DEVICE = (3, 4, 5, 6)


def structure(*groups):
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    base = type(
        "Structure", (ctypes.Structure,), {"_fields_": [("size", ctypes.c_size_t), *fields]}
    )
    return base


def axes(*prefixes, letters="dhw"):
    return " ".join(f"{prefix}_{letter}" for prefix in prefixes for letter in letters)


INT, LONG, POINTER, SIZE = ctypes.c_int32, ctypes.c_int64, ctypes.c_void_p, ctypes.c_size_t
ConvDesc = structure(
    (LONG, f"n c k d h w t r s {axes('pad', 'stride', 'dilation')} groups"),
    (INT, "pass_ layout type type_result type_compute has_bias activation direct_only"),
    (INT * 8, "defaults"),
)
ConvArgs = structure(
    (POINTER, "input filter output_gradient addend result bias prepared_filter"),
    (ctypes.c_float, "alpha beta"),
    (POINTER, "alpha_pointer beta_pointer workspace"),
    (SIZE, "workspace_bytes"),
)
PoolDesc = structure(
    (LONG, f"n c d h w j t r s {axes('pad', 'stride', letters='cdhw')}"),
    (INT, "pass_ layout mode type"),
    (INT * 4, "defaults"),
)
PoolArgs = structure((POINTER, "input output_gradient result workspace"), (SIZE, "workspace_bytes"))
Candidate = structure(
    (ctypes.c_char_p, "variant family hash knobs reason"),
    (LONG * 3, "tile"),
    (SIZE, "workspace_bytes"),
    (ctypes.c_double, "predicted_us"),
    (INT, "launches choice"),
    (ctypes.c_double, "error_growth"),
)


class Library:
    def __init__(self, path):
        self.api = ctypes.CDLL(path)
        self.api.ww_last_error.restype = ctypes.c_char_p
        self.api.ww_plan_candidate.restype = ctypes.POINTER(Candidate)
        self.handle = POINTER()
        self.call("ww_create", ctypes.byref(self.handle))

    def call(self, name, *arguments):
        if status := getattr(self.api, name)(*arguments):
            print(f"{name}: {self.api.ww_last_error().decode()}")
            sys.exit(3 if status in MISSING_DEVICE else 1)

    def allocate(self, cleanup, size):
        pointer = POINTER()
        self.call("ww_allocate", self.handle, SIZE(size), ctypes.byref(pointer))
        cleanup.callback(self.call, "ww_free", self.handle, pointer)
        return pointer

    def run(self, operation, desc, args, tensors):
        """Returns the result, which starts as tensors["result"], and the candidate that ran."""
        desc.size, args.size = ctypes.sizeof(desc), ctypes.sizeof(args)
        order = ORDERS[desc.layout]
        with ExitStack() as cleanup:
            plan = POINTER()
            described = (self.handle, ctypes.byref(desc), None, ctypes.byref(plan))
            self.call(f"ww_{operation}_plan", *described)
            cleanup.callback(self.api.ww_plan_destroy, plan)
            candidate = self.api.ww_plan_candidate(plan).contents
            args.workspace_bytes = candidate.workspace_bytes
            args.workspace = self.allocate(cleanup, candidate.workspace_bytes)
            stored = {name: each.permute(order).contiguous() for name, each in tensors.items()}
            for name, tensor in stored.items():
                pointer = self.allocate(cleanup, tensor.nbytes)
                source = (POINTER(tensor.data_ptr()), SIZE(tensor.nbytes))
                self.call("ww_copy_to_device", self.handle, pointer, *source)
                setattr(args, name, pointer)
            self.call(f"ww_{operation}_run", plan, ctypes.byref(args), None)
            result = stored["result"]
            pointers = (POINTER(result.data_ptr()), POINTER(args.result))
            self.call("ww_copy_to_host", self.handle, *pointers, SIZE(result.nbytes))
            restored = result.permute([order.index(axis) for axis in range(5)])
            return restored, candidate.family.decode(), candidate.error_growth


def normal(shape, dtype):
    return torch.randn(shape).to(dtype)


def unwritten(shape, dtype):
    return torch.full(shape, torch.nan, dtype=dtype)


def is_close(result, expected, error):
    limits = torch.finfo(result.dtype)
    rounding = limits.eps * (expected.abs() + limits.smallest_normal)
    return bool(((result.double() - expected).abs() <= error + rounding).all())


def draw_axes(draw, rank, draw_axis):
    """The extents, windows, pads, strides and dilations of d, h and w."""
    alike = draw.random() < 0.5
    first = draw_axis()
    drawn = [first if alike else draw_axis() for _ in range(rank)]
    return list(zip(*[(1, 1, 0, 1, 1)] * (3 - rank), *drawn, strict=True))


def compare_convolution(library, draw):
    rank = draw.choice([1, 2, 2, 2, 3])

    def draw_axis():
        side = draw.choice([1, 2, 3, 3, 3, 5, 7][: 5 if rank == 3 else 7])
        pad = draw.choice([0, side // 2, side // 2, side + 1 if rank < 3 else 1])
        stride, dilation = draw.choice([1, 1, 1, 2, 3]), draw.choice([1, 1, 1, 2])
        least = max(dilation * (side - 1) + 1 - 2 * pad, 1)
        return least + draw.randrange([40, 10, 4][rank - 1]), side, pad, stride, dilation

    image, window, pad, stride, dilation = draw_axes(draw, rank, draw_axis)
    counts = [1, 3, 4, 7, 8, 16, 24, 32, 40]
    ungrouped = (1, draw.choice(counts), draw.choice(counts))
    grouped = (draw.randint(2, 4), draw.choice(counts[:5]), draw.choice(counts[:5]))
    depthwise = (draw.choice(counts), 1, draw.choice([1, 1, 2]))
    groups, c, k = draw.choice([ungrouped] * 4 + [grouped, depthwise])
    n, layout = draw.choice([1, 2, 3, 5, 8]), draw.randrange(3)
    code, dtype, precision = TYPES[draw.choice(list(TYPES))]

    def convolve(tensors):
        """The results of the three passes."""
        x, w, dy = (tensor.double().requires_grad_() for tensor in tensors)
        y = functional.conv3d(x, w, None, stride, pad, dilation, groups)
        return y.detach(), *torch.autograd.grad(y, (x, w), dy)

    x, w = normal((n, groups * c, *image), dtype), normal((groups * k, c, *window), dtype)
    dy = normal(
        functional.conv3d(x.double(), w.double(), None, stride, pad, dilation, groups).shape, dtype
    )
    sums, magnitudes = convolve((x, w, dy)), convolve((x.abs(), w.abs(), dy.abs()))
    for pass_, (expected, magnitude) in enumerate(zip(sums, magnitudes, strict=True)):
        desc = ConvDesc(0, n, groups * c, groups * k, *image, *window, *pad, *stride, *dilation)
        desc.groups, desc.pass_, desc.layout = groups, pass_, layout
        desc.type, desc.type_compute = (1, code) if code > 3 else (code, 0)
        desc.type_result = draw.choice([0, 0, 1])
        result_type = torch.float32 if desc.type_result else dtype
        args = ConvArgs(alpha=draw.choice([1, 1, -0.5]), beta=draw.choice([0, 0, 1.5]))
        tensors = {"input": x, "filter": w, "output_gradient": dy}
        del tensors[["output_gradient", "input", "filter"][pass_]]
        terms = {"addend": normal(expected.shape, result_type)} if args.beta else {}
        if pass_ < 2 and draw.random() < 0.4:
            desc.has_bias, desc.activation = 1, draw.randrange(2)
            terms["bias"] = normal((1, expected.shape[1], 1, 1, 1), result_type)
        expected = args.alpha * expected
        for name, term in terms.items():
            scaled = term.double() * (args.beta if name == "addend" else 1)
            expected, magnitude = expected + scaled, magnitude + scaled.abs()
        tensors |= terms | {"result": unwritten(expected.shape, result_type)}
        result, family, growth = library.run("conv", desc, args, tensors)
        error = precision * (growth * magnitude.max() if growth > 1 else magnitude)
        yield (
            desc,
            family,
            is_close(result, expected.relu() if desc.activation else expected, error),
        )


def pool(x, mode, window, pad, stride):
    if mode == 0:
        return functional.max_pool3d(x, window, stride, pad)
    if mode < 3:
        return functional.avg_pool3d(x, window, stride, pad, count_include_pad=mode == 2)
    padded = functional.pad(x, [side for side in reversed(pad) for _ in range(2)])
    return functional.lp_pool3d(padded, 2, window, stride)


def compare_pooling(library, draw):
    def draw_axis():
        side = draw.choice([1, 2, 2, 3, 3, 4])
        return side + draw.randrange(7), side, draw.randint(0, side // 2), draw.randint(1, 3), 1

    rank, mode, layout = draw.choice([1, 2, 2, 3]), draw.randrange(4), draw.randrange(3)
    extents, window, pad, stride, _ = draw_axes(draw, rank, draw_axis)
    # PyTorch's windows span no channels, so for those that do, the channels become the depth.
    spans_channels = rank == 3 and draw.random() < 0.6
    n, c = draw.choice([1, 3, 8]), 1 if spans_channels else draw.choice([1, 5, 8, 16])
    code, dtype, _ = TYPES[draw.choice(["f32", "f16", "bf16"])]

    def ours(values, filler):
        return (values[0], filler, *values[1:]) if spans_channels else (filler, *values)

    def turned(tensor):
        return tensor.transpose(1, 2) if spans_channels else tensor

    x = normal((n, c, *extents), dtype)
    wide = x.double().requires_grad_()
    y = pool(wide, mode, window, pad, stride)
    dy = normal(y.shape, dtype)
    for pass_, expected in enumerate((y.detach(), *torch.autograd.grad(y, wide, dy.double()))):
        geometry = (*ours(extents, c), *ours(window, 1), *ours(pad, 0), *ours(stride, 1))
        desc = PoolDesc(0, n, *geometry, pass_, layout, mode, code)
        tensors = {"input": x, "output_gradient": dy, "result": unwritten(expected.shape, dtype)}
        tensors = {name: turned(tensor) for name, tensor in tensors.items()}
        result, family, _ = library.run("pool", desc, PoolArgs(), tensors)
        yield desc, family, is_close(turned(result), expected, 0 if mode + pass_ == 0 else 2**-16)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libwarpwright.so")
    parser.add_argument("--count", type=int, default=300, help="configurations of each operation")
    options = parser.parse_args()
    torch.set_num_threads(1)
    library = Library(options.library)
    runs, failures = Counter(), 0
    for seed in range(options.count):
        for compare in (compare_convolution, compare_pooling):
            torch.manual_seed(seed)
            for desc, family, agrees in compare(library, random.Random(seed)):
                runs[family] += 1
                if not agrees:
                    failures += 1
                    fields = [f"{name}={getattr(desc, name)}" for name, _ in desc._fields_[1:-1]]
                    print(f"FAILED {family}, seed {seed}:", *fields, flush=True)
    print(f"{runs.total()} passes, {failures} failed:", dict(runs))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
