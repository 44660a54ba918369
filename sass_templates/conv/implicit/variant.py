"""A product and a multiplier, put together: the launches, and the problems that they take."""

from generator.expand import (
    Kernel,
    Step,
    Value,
    Variant,
    Workspace,
    all_of,
    ceil_div,
    conv,
    define,
    maximum,
    ptr,
    u32,
)

from ...common.epilogue import EPILOGUE_CODES
from ...common.tile_order import Partition
from ..shared.axes import WINDOWS, Pass
from ..shared.work import Work
from .cost import cost_of
from .multiplier import Multiplier
from .product import Product

_SQUARE = 32  # The side of what a block of add_pieces.cu takes.


def variant_of(
    family: str, computes: Pass, multiplier: Multiplier, product: Product, limits: Work
) -> Variant:
    rows, columns, depth = multiplier.tile
    tiles = ceil_div(product.rows.count, rows) * ceil_div(product.columns.count, columns)
    partition = Partition(
        define("tiles", tiles * product.groups * product.phase_count),
        define("steps", ceil_div(product.depth.count, depth)),
        multiplier.resident_blocks,
    )
    multiplying = Work(
        _steps(multiplier, product, partition),
        [
            *(_index_limits(product, partition) if multiplier.by_packets else []),
            *partition.requires(),
        ],
        cost_of(multiplier, product, partition),
    )
    work = limits + product.preparation + multiplying
    return Variant(
        name=f"{family}_{multiplier.type}_{computes}_{multiplier.shape}",
        operation="conv",
        supports=[conv.asymmetric_padding],
        tile=multiplier.tile,
        requires=[
            (conv.pass_ == computes, f"the pass must be {computes}"),
            *multiplier.type_requirements(),
            (
                all_of(*(x.size + 2 * x.pad < 2**31 for x in WINDOWS)),
                "each extent of the padded input must be below 2^31",
            ),
            *work.requires,
        ],
        cost=work.cost,
        steps=work.steps,
    )


def _index_limits(product: Product, partition: Partition) -> list[tuple[Value, str]]:
    elements = maximum(product.a.elements, product.b.elements, product.result_elements)
    indices = maximum(product.rows.count, product.depth.count, partition.tiles)
    bounds = [view.bounds for view in (product.a.view, product.result) if view.bounds]
    return [
        (elements <= 2**32, "each tensor must have at most 2^32 elements"),
        (indices < 2**31 - 256, "there must be under 2^31 pixels, taps and tiles"),
        (
            all_of(*(x.can_be_packed() for x in bounds)),
            "with its extents rounded up to powers of two, an image must have at most 2^28 pixels",
        ),
        (
            all_of(*(x.holds_far_overhangs() for x in bounds)),
            "asymmetric padding must not add or crop more than the image's own extent",
        ),
    ]


def _steps(multiplier: Multiplier, product: Product, partition: Partition) -> list[Step]:
    (rows, columns, _), is_wide = multiplier.tile, not multiplier.by_packets
    shared = {
        **product.result_arguments(is_wide, columns),
        "partition": partition.arguments(),
        "pieces": ptr(Workspace("pieces", partition.slots * (4 * rows * columns))),
    }
    multiply = Step(
        kernel=multiplier.kernel(product.form),
        grid=partition.grid(),
        block=[multiplier.tiling.threads],
        shared_bytes=multiplier.shared_bytes,
        arguments={**product.operand_arguments(is_wide), **shared},
    )
    bits = 64 if is_wide else 32
    context = {"INDEX": f"uint{bits}_t", "SIDE": _SQUARE, **EPILOGUE_CODES}
    add_pieces = Step(
        kernel=Kernel(f"conv_add_pieces_{bits}", "conv/implicit/add_pieces.cu", "sm_80", context),
        grid=[columns // _SQUARE, rows // _SQUARE, partition.shared_tiles],
        block=[_SQUARE * _SQUARE // 4],
        arguments={**shared, "tile_rows": u32(rows), "tile_columns": u32(columns)},
    )
    return [multiply, add_pieces]
