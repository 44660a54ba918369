"""A kernel's sources: one for all chips, or one for each if its text depends on the chip."""

from collections.abc import Sequence

from .operation import Json
from .render import Renderer
from .source import Recipe, Source, make_source
from .targets import Architectures, Target, narrowest


class Renderings:
    def __init__(self, recipe: Recipe, renderer: Renderer, variant: str) -> None:
        self.recipe = recipe
        self.variant = variant  # The first that uses the kernel, for errors.
        self.architectures = Architectures()  # Those that its variants are built for.
        self._renderer = renderer
        self._target = Target.parse(recipe.kernel.target)
        self._later = [Target.parse(each) for each in recipe.kernel.later_targets]
        self._sources: dict[Target, Source] = {}
        if not self.is_sass:
            self._source(self._target)  # Only that tells whether the template reads `chip`.
        self._is_per_chip = self.is_sass or recipe.kernel.name in renderer.chip_readers

    @property
    def is_sass(self) -> bool:
        return self.recipe.signature.language == "sass"

    def sources(self, capabilities: Sequence[int]) -> list[Source]:
        """The kernel's source for each of these chips, and for the PTX that later chips get."""
        targets = [] if self.is_sass else [self._target, *self._later]
        targets += [self._target_of(capability) for capability in capabilities]
        return [self._source(target) for target in dict.fromkeys(targets)]

    def files(self) -> dict[str, Source]:
        return {self._file(target): self._source(target) for target in self._images().values()}

    @property
    def entry(self) -> Json:
        name, images = self.recipe.kernel.name, self._images()
        builds = {image: self._build(target) for image, target in images.items()}
        first = next(iter(builds.values()))
        others = {image: build for image, build in builds.items() if build != first}
        entry = kernel_entry(name, list(images), self.variant) | first
        return entry | {"other_sources": others} if others else entry

    def _build(self, target: Target) -> Json:
        source, build = self._source(target), dict[str, object](source=self._file(target))
        return (
            build | {"flags": source.flags, "headers": [*source.headers]} if source.flags else build
        )

    def _images(self) -> dict[str, Target]:
        targets = [*map(self._target_of, self.architectures.capabilities), self._target]
        images = dict(zip(self._target.images(self.architectures), targets, strict=False))
        # The driver compiles the latest PTX that a GPU can take.
        later = [each for each in self._later if self.architectures.has_ptx and not each.is_exact]
        return images | {f"compute_{each.capability}": each for each in later}

    def _target_of(self, capability: int) -> Target:
        latest = narrowest(t for t in (self._target, *self._later) if t.runs_on(capability))
        return Target(capability, latest.is_exact) if self._is_per_chip else latest

    def _file(self, target: Target) -> str:
        chip = "" if target == self._target else f".{target}"
        return f"sources/{self.recipe.kernel.name}{chip}.{self.recipe.signature.language}"

    def _source(self, target: Target) -> Source:
        if target not in self._sources:
            recipe = self.recipe if target == self._target else self.recipe.for_target(target)
            self._sources[target] = make_source(recipe, self._renderer, self.variant)
        return self._sources[target]


def kernel_entry(name: str, images: Sequence[str], variant: str) -> Json:
    return {"name": name, "file": f"fatbins/{name}.fatbin", "images": images, "variant": variant}
