"""Finds the built-in families' files by the names that they had in release 0.1.

A stored family may import any of them, as in `from ..hopper.tiling import Tiling`.
"""

import importlib
import sys
from collections.abc import Iterator, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

BUILT_IN_FAMILIES = (Path(__file__).parents[2] / "sass_templates").resolve()
PACKAGE = "sass_templates"

# Where a folder's shared files went. A family's own went from gemm_tiny/ to gemm/tiny/.
_SHARED = {
    "hopper": "products/hopper",
    "gemm_ffma": "products/ffma",
    "gemm_wgmma": "products/wgmma",
    "gemm_wgmma_split": "products/wgmma_split",
    "convolution": "conv/shared",
    "conv_wgmma": "conv/hopper",
    "conv_winograd": "conv/transforms",
}


def present_names(name: str) -> Iterator[str]:
    """The built-in files that a name from release 0.1, such as "hopper/load.ptx.j2", may mean."""
    folder, _, file = name.partition("/")
    for candidate in (folder.replace("_", "/", 1), _SHARED.get(folder, folder)):
        if candidate != folder and (BUILT_IN_FAMILIES / candidate / file).exists():
            yield f"{candidate}/{file}"


class MovedModules(MetaPathFinder, Loader):
    """It goes last in sys.meta_path, so a user's own folder of the same name wins."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package != PACKAGE or len(parts) not in (1, 2):
            return None
        is_folder = len(parts) == 1
        files = list(present_names(parts[0] if is_folder else f"{parts[0]}/{parts[1]}.py"))
        if not files:
            return None
        if parts[-1] == "family":  # What it defined is now partly its base's.
            files[:0] = present_names(f"{parts[0]}/product.py")
        return ModuleSpec(name, self, loader_state=[] if is_folder else files, is_package=is_folder)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        for file in module.__spec__.loader_state:
            moved = importlib.import_module(f"{PACKAGE}.{file[:-3].replace('/', '.')}")
            vars(module).update({k: v for k, v in vars(moved).items() if not k.startswith("__")})


sys.meta_path.append(MovedModules())
