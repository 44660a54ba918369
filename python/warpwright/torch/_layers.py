"""Layers that differ from PyTorch's only in the kernels that they run."""

from typing import Any, TypeVar

from torch import Tensor, nn

from ._functions import conv, conv_transpose, linear

_Model = TypeVar("_Model", bound=nn.Module)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class _Convolving:
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            sides = self._reversed_padding_repeated_twice
            input, padding = nn.functional.pad(input, sides, self.padding_mode), 0
        return conv(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _Transposing:
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        geometry = self.stride, self.padding, self.kernel_size, len(self.stride), self.dilation
        extra = self._output_padding(input, output_size, *geometry)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return conv_transpose(input, self.weight, self.bias, *settings)


class Conv1d(_Convolving, nn.Conv1d): ...


class Conv2d(_Convolving, nn.Conv2d): ...


class Conv3d(_Convolving, nn.Conv3d): ...


class ConvTranspose1d(_Transposing, nn.ConvTranspose1d): ...


class ConvTranspose2d(_Transposing, nn.ConvTranspose2d): ...


class ConvTranspose3d(_Transposing, nn.ConvTranspose3d): ...


_OURS = {
    layer.__bases__[-1]: layer
    for layer in (Linear, Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
}


def swap_layers(model: _Model) -> _Model:
    """Turns the model's Linear, Conv and ConvTranspose layers into ours, in place, and returns it.

    They keep their parameters, hooks and state_dict. Subclasses, which may compute something else,
    are left alone.
    """
    for module in model.modules():
        module.__class__ = _OURS.get(type(module), type(module))
    return model
