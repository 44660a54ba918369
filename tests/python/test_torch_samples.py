"""PyTorch's own sample inputs (OpInfo) must give stock's results, strides and errors.

WARPWRIGHT_SAMPLES is "all", as by default on a GPU, or how many to draw for each operator and type.
`pytest -rP` shows how many we served.
"""

import os
import random

import pytest

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
pytest.importorskip("expecttest")
pytestmark = [pytest.mark.usefixtures("exact_torch"), pytest.mark.filterwarnings("ignore")]

FUNCTIONAL = """linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    max_pool1d max_pool2d avg_pool1d avg_pool2d scaled_dot_product_attention"""
NAMES = ["mm", "addmm", "bmm", "baddbmm", "matmul"]
NAMES += [f"nn.functional.{name}" for name in FUNCTIONAL.split()]
NAMES += ["native_layer_norm", "native_batch_norm", "softmax", "log_softmax"]
NAMES += [f"nn.functional.{kind}_norm" for kind in ("batch", "group", "instance")]
ARITHMETIC = ["mul", "add"]
RUNNING_STATISTICS = {"native_batch_norm": (3, 4), "nn.functional.batch_norm": (1, 2)}
TYPES = [torch.float32, torch.float16, torch.bfloat16]


def described(name):
    # The import would otherwise forbid later tests to change PyTorch's settings.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db

    return [each for each in op_db if each.name == name]


def channels_last(value):
    is_image = isinstance(value, torch.Tensor) and value.ndim == 4
    return value.detach().to(memory_format=torch.channels_last) if is_image else value


def enlarged(sample):
    """We serve only large products and sums, with aligned rows. A new first axis is broadcast."""
    (other,) = sample.args
    rank = max(sample.input.ndim, other.ndim)
    a, b = (x.tile(8) if x.ndim and x.shape[-1] > 1 else x for x in (sample.input, other))
    # With whole numbers, the very long sums in the gradient of b are exact in any order.
    a = a.round().repeat(2**20 // max(a.numel(), 8) + 1, *[1] * rank)
    return type(sample)(a, args=(b,), kwargs=sample.kwargs)


def samples_of(info, device, dtype):
    samples = list(info.sample_inputs(device, dtype))
    count = os.environ.get("WARPWRIGHT_SAMPLES", "all" if device == "cuda" else "3")
    if count != "all" and int(count) < len(samples):
        samples = random.Random(f"{info.name} {dtype}").sample(samples, int(count))
    for index, sample in enumerate(samples):
        yield sample
        if info.name in ARITHMETIC:
            yield enlarged(sample)
        if index % 2 == 0:
            yield sample.noncontiguous()
        elif "conv" in info.name or "pool" in info.name:
            yield sample.transform(channels_last)


def outcome(info, sample, dtype=None):
    """The results and the gradients, or else the error."""
    leaves = []

    def leaf(value):
        if not isinstance(value, torch.Tensor) or not value.is_floating_point():
            return value
        return value.detach().to(dtype or value.dtype)

    sample = sample.transform(leaf)
    for place, value in enumerate((sample.input, *sample.args)):
        is_running = place in RUNNING_STATISTICS.get(info.name, ())
        if isinstance(value, torch.Tensor) and value.is_floating_point() and not is_running:
            leaves.append(value.requires_grad_())
    try:
        results = info(sample.input, *sample.args, **sample.kwargs)
        results = list(results) if isinstance(results, tuple) else [results]
        # Small whole numbers are the same in every type.
        slopes = (torch.arange(results[0].numel()) % 5 - 2).to(results[0]).view(results[0].shape)
        return results + list(torch.autograd.grad(results[0], leaves, slopes, allow_unused=True))
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        return repr(error)


def telling_strides(tensor):
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return [stride for size, stride in steps if size > 1 and tensor.numel()]


def compare(info, sample):
    wanted = outcome(info, sample)
    with wt.enable(slower=True):
        results = outcome(info, sample)
    if isinstance(wanted, str) or isinstance(results, str):
        assert results == wanted
        return
    for index, (ours, theirs) in enumerate(zip(results, wanted, strict=True)):
        if ours is None or theirs is None:
            assert ours is theirs
            continue
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert telling_strides(ours) == telling_strides(theirs)
        try:
            torch.testing.assert_close(ours, theirs, equal_nan=True)
        except AssertionError:
            # Sums in another order differ by more than that where they cancel. Then ours must be
            # about as near to float64 as stock's, as PyTorch asks of its own decompositions.
            exact = outcome(info, sample.transform(on_cpu), torch.float64)[index].to(ours.device)
            our_error, their_error = ((each - exact).abs().max() for each in (ours, theirs))
            assert our_error <= 2 * their_error + torch.finfo(ours.dtype).eps * exact.abs().max()


def on_cpu(value):
    return value.cpu() if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("name", NAMES + ARITHMETIC)
def test_samples(name, torch_device):
    tried, served, failures = 0, 0, []
    for info in described(name):
        types = [each for each in TYPES if info.supports_dtype(each, torch_device)]
        samples = [sample for each in types for sample in samples_of(info, torch_device, each)]
        if info.error_inputs_func is not None:
            samples += [each.sample_input for each in info.error_inputs(torch_device)]
        for sample in samples:
            try:
                compare(info, sample)
            except AssertionError as error:
                failures.append(f"{sample.summary()}\n{error}\n{wt.report()}")
            tried += 1
            served += wt.report(clear=True).served > 0
    print(f"{name}: served in {served} of {tried} samples")
    if failures:
        pytest.fail(f"{len(failures)} differ:\n" + "\n\n".join(failures[:4]), pytrace=False)
    assert served > 0
