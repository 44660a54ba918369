"""Block-scaled weights on Hopper, in tiles of several widths. See persistent/direct.cuh."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Arguments, Family, Kernel, Value, Variant, ceil_div

from ...products.layer.view import Layer
from ...products.persistent import cost
from ...products.persistent.dense import DenseLaunch
from ...products.persistent.inputs import Matrix, addressable, is_addressable
from ...products.persistent.launch import Geometry
from ...products.persistent.passes import weight_map
from ..operation import Linear as op

# For each 128 bytes that pass through shared memory. It is what linear_hopper's upright tiles take
# on an H100, at both their heights.
LINE_PS = 690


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
        # TMA writes the stage, and each wgmma reads 64 of its rows and all its weights.
        height = launch.usual_height
        lines = height + places + ceil_div(height, 64) * (64 + places)
        return Variant(
            name=f"linear_{name}",
            tile=layer.tile("forward", rows, places, geometry.depth),
            requires=requires,
            cost=cost.cost(launch, least_step_ns=lines * LINE_PS // 1000),
            steps=[launch.step(kernel, operands)],
            only_if_tuned=True,
        )
