"""Normalisation and softmax, and their gradients. docs/normalization.md defines the modes."""

from generator.expand import (
    Operation,
    derived,
    element_type,
    extent,
    flag,
    mode,
    one_of,
    reads,
    scalar,
    select,
    updates,
    writes,
)

MODES = ("layer", "rms", "softmax", "log_softmax", "batch", "frozen_batch", "group")
TYPES = ("f32", "f16", "bf16")


class Norm(Operation):
    n = extent(least=0, trials=[1, 2, 3, 8, 19])
    c = extent(trials=[1, 3, 8, 12, 24, 48, 100, 264])
    pixels = extent(1, trials=[1, 2, 7, 16, 49, 72, 130])
    groups = extent(1, trials=[1, 2, 3, 4, 8])

    pass_ = mode("forward", "backward", default="forward", always_shown=True)
    layout = mode("channels_last", "channels_first", default="channels_last")
    mode = mode(*MODES, default="layer", always_shown=True)
    type = element_type(*TYPES)
    y_type, parameter_type = element_type(*TYPES, default=type), element_type(*TYPES, default=type)
    statistics_type = element_type(*TYPES, default="f32")
    parameters_only = flag()  # The backward pass leaves out dx.

    epsilon = scalar("f32", default=1e-5, trials=[1e-5, 0.25])
    momentum = scalar("f32", default=0.1, trials=[0.1, 1.0])

    is_forward, is_backward = pass_ == "forward", pass_ == "backward"
    is_softmax = one_of(mode, "softmax", "log_softmax")
    is_batch, is_frozen = one_of(mode, "batch", "frozen_batch"), mode == "frozen_batch"
    is_group = mode == "group"
    is_first = layout == "channels_first"

    # A set is the elements that share their statistics.
    sets = derived(select(is_batch, c, n * select(is_group, groups, pixels)))
    shape = [n, c, pixels]
    strides = [c * pixels, select(is_first, pixels, 1), select(is_first, 1, c)]

    dy = reads(y_type, shape, strides=strides, when=is_backward)
    dx = writes(type, shape, strides=strides, when=is_backward & ~parameters_only, may_be=[dy])
    dgain = writes(parameter_type, [c], optional=True, when=is_backward)
    dbias = writes(parameter_type, [c], optional=True, when=is_backward)

    # dbias is a plain sum of dy.
    needs_statistics = ~is_softmax & (is_forward | ~parameters_only | dgain.is_used)
    x = reads(type, shape, strides=strides, when=is_forward | needs_statistics)
    y = writes(y_type, shape, strides=strides, when=is_forward, may_be=[x])
    # `verify` plants Inf in an input that names no filling. Whether a gain of Inf gives NaN would
    # depend on the last bit of a mean.
    gain = reads(parameter_type, [c], optional=True, fill="positive")
    bias = reads(parameter_type, [c], optional=True)
    mean = writes(statistics_type, [sets], optional=True)
    rstd = writes(statistics_type, [sets], optional=True)
    running_mean = updates(parameter_type, [c], optional=True)
    running_variance = updates(parameter_type, [c], optional=True)
    frozen_mean = reads(parameter_type, [c], when=is_frozen & needs_statistics)
    frozen_variance = reads(parameter_type, [c], when=frozen_mean.is_used, fill="positive")

    is_saved = is_backward & ~is_frozen & needs_statistics
    saved_mean = reads(statistics_type, [sets], when=is_saved & (mode != "rms"))
    saved_rstd = reads(statistics_type, [sets], when=is_saved)
    forward_y = reads(
        y_type, shape, strides=strides, when=is_backward & is_softmax, fill="positive"
    )

    has_running = running_mean.is_used | running_variance.is_used
    has_parameter_gradient = dgain.is_used | dbias.is_used
    has_norm_tensors = gain.is_used | bias.is_used | mean.is_used | rstd.is_used
    rules = [
        (is_group | (groups == 1), "groups is {groups}, but only the mode group has groups"),
        (c % groups == 0, "c is {c}, but it must be a multiple of groups = {groups}"),
        (n * pixels < 2**31, "n * pixels is {n * pixels}, but it must be below 2^31"),
        (~is_group | (n * c < 2**28), "n * c is {n * c}, but group norm needs it below 2^28"),
        (~is_batch | (c < 2**28), "c is {c}, but batch norm needs it below 2^28"),
        ((mode != "batch") | (n > 0), "n is 0, but an empty batch has no statistics"),
        (
            one_of(parameter_type, type, "f32"),
            "the gain and its like (parameter_type) must be f32 or have the type of x",
        ),
        (
            (y_type == type) | (is_softmax & (y_type == "f32")),
            "y and dy (y_type) must have the type of x, or in a softmax f32",
        ),
        (
            ~is_softmax | ~(has_norm_tensors | has_parameter_gradient),
            "a softmax has no gain, bias, mean or rstd",
        ),
        ((mode != "rms") | ~mean.is_used, "the mode rms has no mean"),
        (
            is_forward | ~(bias.is_used | mean.is_used | rstd.is_used),
            "the backward pass takes no bias, and has saved_mean and saved_rstd for mean and rstd",
        ),
        (
            ~has_running | ((mode == "batch") & is_forward),
            "only the forward pass of the mode batch updates running statistics",
        ),
        (
            ~running_variance.is_used | (n * pixels > 1),
            "n * pixels is 1, but the unbiased variance for running_variance needs two values",
        ),
        (
            is_forward | ~parameters_only | has_parameter_gradient,
            "the backward pass has no output: give dx, dgain or dbias",
        ),
    ]
