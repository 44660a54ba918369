"""A convolution's tensors as the kernels read them: where they lie, or from a packed copy."""

from dataclasses import dataclass, field

from generator.expand import Expr, conv, define, round_up
from generator.expand.window import Strides

from ..hopper.groups import UNMERGED, Groups
from ..hopper.operands import activations, prepared_filter
from ..shared.axes import (
    BATCH_LAST,
    CHANNELS_LAST,
    Digit,
    Number,
    Tensor,
    Window,
    in_order,
    like_filter,
    like_input,
    like_output,
    pixels_of,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work
from .places import Move


@dataclass(frozen=True, eq=False)
class Source:
    """A tensor in memory. The `n` of a filter runs over its k."""

    pointer: Expr
    strides: Strides
    # Of one group, with any padding.
    channels: Expr
    packing: Work = field(default_factory=Work)

    @property
    def channel(self) -> Move:
        return Move(self.strides.c)

    @property
    def image(self) -> Move:
        return Move(self.strides.n)

    @property
    def group(self) -> Move:
        return self.channel * self.channels

    def pixel(self, axis: Window) -> Move:
        return Move(getattr(self.strides, axis.name), **{axis.name: 1})


@dataclass(frozen=True, eq=False)
class InPlace:
    """The caller's own tensors as operands, for the kernels that gather element by element."""

    groups: Groups = UNMERGED

    def input(self) -> Source:
        return Source(conv.input, conv.input_strides, conv.group_c)

    def output_gradient(self) -> Source:
        return Source(conv.output_gradient, conv.output_strides, conv.group_k)

    def filter(self, filters: Expr) -> Source:
        return Source(conv.filter, conv.filter_strides, conv.group_c)


@dataclass(frozen=True, eq=False)
class InPackets:
    """Channels last, with whole aligned packets in each group. Any other tensor is packed first."""

    size: int  # Of an element.
    groups: Groups = UNMERGED

    def input(self) -> Source:
        return self._images("input", like_input(conv.input), conv.align_input, self.groups.c)

    def output_gradient(self) -> Source:
        tensor = like_output(conv.output_gradient)
        return self._images("gradient", tensor, conv.align_output_gradient, self.groups.k)

    def filter(self, filters: Expr) -> Source:
        """The filter as an operand, with `filters` filters in each group, padding included."""
        groups, tensor = self.groups, like_filter(conv.filter)
        channels = define("filter_channels", round_up(groups.c, self._packet))
        is_plain = (channels == conv.group_c) & (filters == conv.group_k)
        is_packed = define("packs_filter", ~(CHANNELS_LAST & (conv.align_filter >= 16) & is_plain))
        rows = [*groups.filters(filters), Digit(groups.count, n=groups.k)]
        change = LayoutChange(
            form="filter",
            tensor=tensor,
            rows=in_order(rows, conv.taps * channels),
            columns=in_order([*groups.channels(channels), *pixels_of(tensor)]),
            runs_along_rows=BATCH_LAST,
            is_portable=True,
        )
        pointer, packing = prepared_filter(change, self.size, is_packed)
        return Source(pointer, _channels_last(channels, tensor.extents), channels, packing)

    @property
    def _packet(self) -> int:
        return 16 // self.size

    def _images(self, name: str, tensor: Tensor, alignment: Expr, channels: Expr) -> Source:
        count = self.groups.count
        operand = activations(
            name, tensor, alignment, channels, self._packet, self.size, count, is_portable=True
        )
        strides = _channels_last(count * operand.channels, tensor.extents)
        return Source(operand.pointer, strides, operand.channels, operand.packing)


Sources = InPlace | InPackets


def _channels_last(pitch: Expr, extents: tuple[Number, ...]) -> Strides:
    w, h, d = extents
    return Strides(n=pitch * w * h * d, c=Expr("1"), d=pitch * w * h, h=pitch * w, w=pitch)
