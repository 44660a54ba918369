"""One kernel's source, in any of the three languages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from . import limits
from .arguments import Arguments, flattened
from .chip import Chip
from .cuda import CudaSource, Header
from .cuda_options import CudaOptions, check_flags
from .errors import InputError
from .family import Kernel, Step
from .lines import assembly_text, code_only
from .parameters import check_parameters
from .render import Renderer
from .signature import Signature
from .spec import is_c_name
from .targets import Target

_LANGUAGES = {".sass.j2": "sass", ".ptx.j2": "ptx", ".cu": "cu", ".cu.j2": "cu"}


def _waits_where_it_must(kernel: Kernel) -> bool:
    """A .cu file gets the instruction that waits only from a target that has it."""
    first = min(chip.capability for chip in Chip.all() if chip.has("dependent_launch"))
    later = [each for each in map(Target.parse, kernel.later_targets) if not each.is_exact]
    return (
        not kernel.template.endswith((".cu", ".cu.j2"))
        or Target.parse(kernel.target).capability >= first
        or any(each.capability == first for each in later)
    )


@dataclass(frozen=True)
class Recipe:
    """Everything that a source is made from."""

    kernel: Kernel
    signature: Signature
    arguments: Arguments
    options: CudaOptions

    @staticmethod
    def of(step: Step, options: CudaOptions) -> "Recipe":
        kernel, arguments = step.kernel, flattened(step.arguments)
        for name in (kernel.name, *arguments):
            if not is_c_name(name):
                raise ValueError(f"'{name}' is not a name: use letters, digits and underscores")
        language = next((v for k, v in _LANGUAGES.items() if kernel.template.endswith(k)), None)
        if language is None:
            endings = ", ".join(_LANGUAGES)
            raise ValueError(f"the template '{kernel.template}' must end in one of {endings}")
        if language != "cu" and (kernel.entry or kernel.flags):
            raise ValueError(f"'entry' and 'flags' are for CUDA C++, not for {kernel.template}")
        check_flags(kernel.flags)
        is_plain = isinstance(step.dependent, int) and not step.dependent
        if not is_plain and not _waits_where_it_must(kernel):
            raise ValueError(
                f"the step of {kernel.name} is dependent, so it needs code that waits from sm_90 "
                'on: give it that target, or later_targets=["sm_90"]'
            )
        types = {name: argument.type for name, argument in arguments.items()}
        signature = Signature(kernel.name, kernel.target, language, types)
        return Recipe(kernel, signature, step.arguments, options)

    def for_target(self, target: Target) -> "Recipe":
        return replace(self, signature=replace(self.signature, target=str(target)))

    def is_same_as(self, other: "Recipe") -> bool:
        """Spares rendering a shared kernel again. Argument order matters, unlike in a dict's ==."""
        try:
            return (
                vars(self.kernel) == vars(other.kernel)
                and self.options == other.options
                and [*self.signature.arguments.items()] == [*other.signature.arguments.items()]
            )
        except TypeError:  # A context that holds expressions cannot be compared.
            return False


@dataclass(frozen=True)
class Source:
    text: str
    code: str  # What of the text, the headers and the flags can change the machine code.
    headers: Mapping[str, Header] = field(default_factory=dict)
    flags: Sequence[str] = ()


def make_source(recipe: Recipe, renderer: Renderer, variant: str) -> Source:
    kernel, signature = recipe.kernel, recipe.signature
    with limits.time_limit("the template"):
        lines = renderer.lines(kernel, signature, variant)
    try:
        if not lines:
            raise InputError(kernel.template, "the template gives no text")
        if signature.language != "cu":
            check_parameters(signature, lines)
            text = assembly_text(lines, signature.language)
            return Source(text, code_only(text))
        folders = [*renderer.folders, *recipe.options.include_folders]
        unit = CudaSource(kernel, signature, recipe.arguments, lines, folders)
    except InputError as error:
        error.notes.append(f"in variant {variant}")
        raise
    flags = [f"-arch={Target.parse(signature.target)}", *recipe.options.flags, *kernel.flags]
    code = "\n".join([*flags, *signature.arguments.values(), unit.code])
    return Source(unit.text, code, unit.headers, flags)
