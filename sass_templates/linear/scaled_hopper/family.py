"""Block-scaled weights on Hopper, in tiles of several widths. See persistent/direct.cuh."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Arguments, Family, Kernel, Value, Variant, ceil_div, maximum

from ...products.layer.view import Layer
from ...products.persistent import cost
from ...products.persistent.dense import DenseLaunch
from ...products.persistent.inputs import Matrix, addressable, is_addressable
from ...products.persistent.launch import Geometry
from ...products.persistent.passes import weight_map
from ..operation import Linear as op


@dataclass(frozen=True)
class ScaledHopper(Family):
    type: Literal["f16", "bf16"]
    rows: Literal[128, 256]
    columns: Literal[32, 48, 64, 80, 96, 112, 128]  # With a gate, the output gets half as many.

    def variant(self) -> Variant:
        layer, rows, places = Layer(op), self.rows, self.columns
        geometry = Geometry(
            type=self.type,
            rows=rows,
            depth=128,
            stage_bytes=128 * (places + rows) + 4 * (rows + 16),
            width_step=64,
            holds_output=False,
            places=places,
            is_upright=True,
            stores_directly=True,
        )
        launch = DenseLaunch(geometry, layer, op.y, op.k)
        operands: Arguments = {
            "w": weight_map(layer, places),
            "x": launch.input_rows(op.x, Matrix.of(op.x)),
            "weights": layer.weight_rows(op.n),
            "scales": layer.scales(),
        }
        name = f"scaled_hopper_{self.type}_{rows}x{places}"
        context = geometry.context() | {"PLACES": places}
        kernel = Kernel(name, "linear/scaled_hopper/product.cu", "sm_90a", context)
        requires: list[tuple[Value, str]] = [
            *layer.requires("forward", self.type, "e4m3_block"),
            *addressable(op.x, op.w, op.y),
            (
                ~op.residual.is_used | is_addressable(op.residual),
                "each row of residual must start on 16 bytes",
            ),
            (op.n % 8 == 0, "n must be a multiple of 8"),
            (op.scale_rows > 1, "128 rows of the weights must share a scale"),
            *launch.requires(),
        ]
        if places == 128:
            is_whole = (op.gate != "concatenated") | (op.n % 64 == 0)
            requires.append((is_whole, "with a concatenated gate, n must be a multiple of 64"))
        # Fitted on an H100.
        step_ns = maximum((120 + places * 9 // 16) * ceil_div(launch.usual_height, 64), 260)
        return Variant(
            name=f"linear_{name}",
            tile=layer.tile("forward", rows, places, geometry.depth),
            requires=requires,
            cost=cost.cost(launch, least_step_ns=step_ns),
            steps=[launch.step(kernel, operands)],
        )
