"""The kernels of kernels.cu, edited in ways that must not change their results."""

import functools
import re

from tests.asm import tools

NAMES = [*re.findall(r"^KERNEL\((\w+)\)", tools.KERNELS.read_text(), re.M), "cluster_exchange"]
CHANGES = ["pinned_insertions", "new_register", "rescheduled"]


@functools.cache
def version(edit: str) -> bytes:
    original = tools.compile_kernels("sm_90a")
    if edit == "original":
        return original
    listing = tools.disassemble(original)
    if edit == "pinned_insertions":
        listing = tools.insert_everywhere(listing, "{= stall=2} NOP ;", 3)
    if edit == "new_register":
        listing = tools.insert_everywhere(listing, "MOV R100, 0x1 ;", 5)
    return tools.assemble(listing, *(["--reschedule"] if edit == "rescheduled" else []))
