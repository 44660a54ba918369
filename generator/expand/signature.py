"""A kernel's opening lines in each language, written from the arguments of its steps."""

from collections.abc import Mapping
from dataclasses import dataclass

_PTX_VERSION = "8.4"  # The first with fp8 mma.sync; CUDA 12.4 and later read it.
_PTX_TYPES = {"ptr": "u64", "u64": "u64", "i64": "s64", "u32": "u32", "i32": "s32", "f32": "f32"}
_FIRST_PTX_VERSIONS = ((120, "8.7"), (100, "8.6"))


@dataclass(frozen=True)
class Signature:
    """What a template sees as `kernel`."""

    name: str
    target: str
    language: str
    arguments: Mapping[str, str]  # Names and types.

    @property
    def listed(self) -> str:
        return "(" + ", ".join(f"{name}: {kind}" for name, kind in self.arguments.items()) + ")"

    @property
    def header(self) -> str:
        """SASS and PTX only."""
        if self.language == "sass":
            parameters = (f".param {name}: {kind}" for name, kind in self.arguments.items())
            return "\n".join([f".target {self.target}", f".kernel {self.name}", *parameters])
        capability = int(self.target.removeprefix("sm_").removesuffix("a"))
        version = next((v for first, v in _FIRST_PTX_VERSIONS if capability >= first), _PTX_VERSION)
        return f".version {version}\n.target {self.target}\n.address_size 64"

    @property
    def entry(self) -> str:
        """PTX only. Directives such as .maxntid, and the body, follow it."""
        parameters = (
            f"    .param .align 64 .b8 {name}[128]"
            if kind == "tensor_map"
            else f"    .param .{_PTX_TYPES[kind]} {name}"
            for name, kind in self.arguments.items()
        )
        return f".visible .entry {self.name}(\n" + ",\n".join(parameters) + ")"

    @property
    def load_arguments(self) -> str:
        """PTX only. Puts each argument, or a tensor map's generic address, in %name."""
        return "\n".join(_load(name, kind) for name, kind in self.arguments.items()).lstrip()


def _load(name: str, kind: str) -> str:
    if kind == "tensor_map":
        return f"    .reg .u64 %{name}; mov.u64 %{name}, {name}; cvta.param.u64 %{name}, %{name};"
    return f"    .reg .{_PTX_TYPES[kind]} %{name}; ld.param.{_PTX_TYPES[kind]} %{name}, [{name}];"
