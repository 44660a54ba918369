"""What a spec can add to a GEMM's output: a named epilogue, and stochastic rounding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from generator.expand import (
    Argument,
    Epilogue,
    Expr,
    Family,
    Kernel,
    Step,
    Variant,
    ceil_div,
    gemm,
    ptr,
    select,
    u32,
    u64,
)

from .portable import outputs

INTEGERS_ARE_NOT_CUSTOM = "integer products take neither an epilogue nor stochastic rounding"

_F16_LEAST_NORMAL = 0x38800000  # As an f32.
_IN_PLACE_THREADS = 256


@dataclass(frozen=True, kw_only=True)
class Customisable(Family):
    """A family whose kernels call custom.ptx.j2 on each result, if `custom` is defined."""

    epilogue: Epilogue | None = None
    rounding: Literal["nearest", "stochastic"] = "nearest"

    @property
    def is_custom(self) -> bool:
        return self.epilogue is not None or self.rounding != "nearest"

    def customised(self, variant: Variant) -> Variant:
        """Gives the kernels that write D, which call it `d`, their own names and arguments."""
        if not self.is_custom:
            return variant
        steps = [self._customised(x) if "d" in x.arguments else x for x in variant.steps]
        return self.renamed(variant, steps)

    def followed_by_custom_step(self, variant: Variant) -> Variant:
        """For kernels that cannot take PTX, and whose D is f32: one more pass over D, in place."""
        if not self.is_custom:
            return variant
        row_quads = ceil_div(gemm.n, 4)
        blocks = ceil_div(row_quads * gemm.m * outputs(), _IN_PLACE_THREADS)
        step = Step(
            kernel=Kernel("gemm_finish_f32", "common/finish_in_place.ptx.j2", "sm_80"),
            grid=[blocks],
            block=[_IN_PLACE_THREADS],
            arguments={
                "d": ptr(gemm.d),
                "m": u64(gemm.m),
                "n": u64(gemm.n),
                "ldd": u64(gemm.ldd),
                "stride_d": u64(gemm.stride_d),
                "outputs": u64(outputs()),
            },
        )
        return replace(
            self.renamed(variant, [*variant.steps, self._customised(step)]),
            requires=[*variant.requires, (blocks < 2**31, "D must have under 2^41 elements")],
            cost={**variant.cost, "finish": 2000 + 3 * blocks},
        )

    @property
    def suffix(self) -> str:
        """What the names of its variants and kernels end in."""
        named = f"_{self.epilogue.name}" if self.epilogue else ""
        return named + ("_stochastic" if self.rounding == "stochastic" else "")

    def renamed(self, variant: Variant, steps: Sequence[Step]) -> Variant:
        """The variant with these steps, for just this epilogue and rounding."""
        name = variant.name + self.suffix
        return replace(
            variant, name=name, steps=steps, epilogue=self.epilogue, rounding=self.rounding
        )

    def _customised(self, step: Step) -> Step:
        context = {**step.kernel.context, "custom": self}
        kernel = replace(step.kernel, name=step.kernel.name + self.suffix, context=context)
        return replace(
            step, kernel=kernel, arguments={**step.arguments, **self._custom_arguments()}
        )

    def _custom_arguments(self) -> dict[str, Argument]:
        count = len(self.epilogue.operands) if self.epilogue else 0
        arguments = {f"operand{i}": ptr(gemm.epilogue_operands[i]) for i in range(count)}
        if self.rounding == "nearest":
            return arguments
        rounding = rounding_arguments()
        return arguments | {
            **{name: value for name, value in rounding.items() if name.startswith("random")},
            "quads_in_row": u64(ceil_div(gemm.n, 4)),
            "quads_in_matrix": u64(ceil_div(gemm.n, 4) * gemm.m),
            **rounding,
        }


def rounding_arguments() -> dict[str, Argument]:
    own_bits = select(gemm.type_d == "f16", 10, select(gemm.type_d == "bf16", 7, 23))
    kept_bits = select(gemm.mantissa_bits > 0, gemm.mantissa_bits, own_bits)
    return {
        "random_seed": u64(gemm.random_seed),
        "random_offset": u64(gemm.random_offset),
        "random_offset_pointer": ptr(gemm.random_offset_pointer),
        "dropped_bits": u32((Expr("1") << 23 - kept_bits) - 1),
        "least_normal": u32(select(gemm.type_d == "f16", _F16_LEAST_NORMAL, 0)),
    }
