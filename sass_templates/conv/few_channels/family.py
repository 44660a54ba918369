"""First layers straight from their channels-last input, by mma.sync on sm_80 and later."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Argument,
    Family,
    Kernel,
    Step,
    Value,
    Variant,
    ceil_div,
    ceil_log2,
    conv,
    define,
    maximum,
    minimum,
    one_of,
    ptr,
    round_up,
    select,
    u32,
)

from ...common.portable import CODES
from ..shared.axes import divisor
from ..shared.epilogue import epilogue_arguments
from ..shared.partial_sums import PartialSums
from ..shared.work import Work
from .patch import LOAD_LATENCY_NS, Crew, Patch

FORWARD_THREADS, GRADIENT_THREADS = 256, 128


@dataclass(frozen=True)
class ConvFewChannels(Family):
    type: Literal["f16", "bf16"]
    computes: Literal["forward", "filter_gradient"]
    # Of a block.
    filters: Literal[32, 64]

    @property
    def name(self) -> str:
        return f"conv_few_channels_{self.type}_{self.computes}_x{self.filters}"

    def variant(self) -> Variant:
        work = self._forward() if self.computes == "forward" else self._filter_gradient()
        share = self.filters // 8
        alignment = minimum(conv.align_output_gradient, conv.align_result, conv.align_addend)
        if self.computes == "filter_gradient":
            alignment = conv.align_output_gradient
        return Variant(
            name=self.name,
            operation="conv",
            supports=[conv.asymmetric_padding],
            tile=(256, self.filters, 4),
            requires=[
                (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
                (conv.type == self.type, f"the type must be {self.type}"),
                *work.requires,
                (
                    (conv.k % share == 0) & (alignment >= 2 * share),
                    f"the output must be whole, aligned vectors of {share} channels",
                ),
            ],
            cost=work.cost,
            steps=work.steps,
        )

    def _forward(self) -> Work:
        patch = Patch(8, (conv.s - 1) * conv.dilation_w + 1)
        steps, fragments = define("steps", ceil_div(conv.taps, 4)), self.filters // 16
        shared_bytes = steps * (512 * fragments + 16) + 16 + patch.bytes
        blocks_per_sm = 2 if self.filters == 64 else 3
        crew = Crew(patch, shared_bytes, blocks_per_sm, ceil_div(conv.k, self.filters))
        arguments = {
            "filter": ptr(conv.filter),
            "filter_bytes": u32(2 * conv.taps * conv.c),
            "taps": u32(conv.taps),
            "steps": u32(steps),
            "tap_step_w": u32(8 * conv.dilation_w),
            **divisor("taps_w", conv.s),
            **epilogue_arguments(),
        }
        step = self._step(crew, FORWARD_THREADS, blocks_per_sm, 1, arguments)
        chunks = ceil_div(patch.tile_pixels, 32)
        cycles = chunks * (steps * (4 * fragments + 9) + 20 + 16 * fragments)
        latency = ceil_div(chunks, FORWARD_THREADS // 32) * (steps * (30 + 15 * fragments) + 300)
        staging = ceil_div(32 * steps * fragments, 4 * FORWARD_THREADS) * LOAD_LATENCY_NS
        is_plain = (conv.type_result == self.type) & one_of(conv.activation, "none", "relu")
        requires: list[tuple[Value, str]] = [
            *patch.requires(),
            *crew.requires(),
            (is_plain, f"the result must be {self.type}, with no activation but ReLU"),
        ]
        return Work(
            [step], requires, {**crew.cost(FORWARD_THREADS, cycles, latency), "filters": staging}
        )

    def _filter_gradient(self) -> Work:
        # ldmatrix reads a pair of taps as 16 aligned bytes.
        pixel_bytes = define("pixel_bytes", select(conv.stride_w % 2 == 0, 8, 16))
        patch = Patch(pixel_bytes, round_up(conv.s, 2))
        # A warp keeps 96 sums, or 64.
        pairs, fragments = (6, 4) if self.filters == 64 else (8, 2)
        row_pairs, warps = ceil_div(conv.s, 2), GRADIENT_THREADS // 32
        groups = ceil_div(conv.r * row_pairs, pairs)
        across = define("across", ceil_log2(minimum(groups, warps)))
        layers = ceil_div(groups, 1 << across)
        shared_bytes = maximum(32 + patch.bytes, 512 * pairs * fragments << across)
        blocks_per_sm = 3 if self.filters == 64 else 4
        crew = Crew(patch, shared_bytes, blocks_per_sm, ceil_div(conv.k, self.filters) * layers)
        partial_sums = PartialSums(crew.blocks)
        arguments = {
            "output_gradient": ptr(conv.output_gradient),
            "pixel_bytes": u32(pixel_bytes),
            "across": u32(across),
            "pair_count": u32(conv.r * row_pairs),
            "taps_w": u32(conv.s),
            "filter_elements": u32(conv.taps * conv.c),
            **divisor("row_pairs", row_pairs),
            **partial_sums.arguments(),
        }
        step = self._step(crew, GRADIENT_THREADS, blocks_per_sm, layers, arguments, pairs=pairs)
        warp_steps = ceil_div(patch.tile_pixels, 16) << across
        conflicts = select(conv.stride_w * pixel_bytes % 32 == 0, 2, 1)
        cycles = warp_steps * (8 + 4 * fragments + 2 * pairs * conflicts)
        cost = crew.cost(
            GRADIENT_THREADS, cycles, ceil_div(warp_steps, warps) * 200 + LOAD_LATENCY_NS
        )
        requires: list[tuple[Value, str]] = [
            *patch.requires(),
            *crew.requires(),
            (conv.dilation_w == 1, "w must have no dilation"),
        ]
        return Work(
            [step, partial_sums.step()], requires, {**cost, "reduce": partial_sums.cost_ns()}
        )

    def _step(
        self,
        crew: Crew,
        threads: int,
        blocks_per_sm: int,
        layers: Value,
        arguments: dict[str, Argument],
        **own: int,
    ) -> Step:
        context = {
            "type": self.type, "filters": self.filters, "threads": threads,
            "blocks_per_sm": blocks_per_sm, "codes": CODES, **own,
        }  # fmt: skip
        return Step(
            kernel=Kernel(self.name, f"conv/few_channels/{self.computes}.ptx.j2", "sm_80", context),
            grid=[crew.blocks, ceil_div(conv.k, self.filters), layers],
            block=[threads],
            shared_bytes=crew.shared_bytes,
            arguments={**crew.patch.arguments(), **arguments},
        )
