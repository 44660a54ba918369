"""Element types and modes, by the runtime's numbers. A test holds this to lib/types.hpp."""

from typing import NamedTuple


class ElementType(NamedTuple):
    code: int  # Its ww_type, which is also its value in an expression.
    bits: int
    cuda: str


ELEMENT_TYPES = {
    "f32": ElementType(1, 32, "float"),
    "f16": ElementType(2, 16, "__half"),
    "bf16": ElementType(3, 16, "__nv_bfloat16"),
    "e4m3": ElementType(4, 8, "__nv_fp8_e4m3"),
    "e5m2": ElementType(5, 8, "__nv_fp8_e5m2"),
    "i8": ElementType(6, 8, "int8_t"),
    "i32": ElementType(7, 32, "int32_t"),
    "f64": ElementType(10, 64, "double"),
    "bool": ElementType(11, 8, "bool"),
    "u8": ElementType(12, 8, "uint8_t"),
    "i16": ElementType(13, 16, "int16_t"),
    "u16": ElementType(14, 16, "uint16_t"),
    "u32": ElementType(15, 32, "uint32_t"),
    "i64": ElementType(16, 64, "int64_t"),
    "u64": ElementType(17, 64, "uint64_t"),
}

MODES = {
    "activation": ("none", "relu", "gelu", "silu", "gelu_exact"),
    "bias_axis": ("none", "per_column", "per_row"),
    "scale_mode": ("none", "per_tensor", "per_row"),
}

# For a kernel that takes a type or a mode as an argument, and branches on it.
CONSTANTS = {
    **{name: each.code for name, each in ELEMENT_TYPES.items()},
    **{name: number for names in MODES.values() for number, name in enumerate(names)},
}
