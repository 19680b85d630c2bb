"""From any name that a user may give to the method behind it: built in, a plug-in, or an entry of bench.toml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from bench.runtime.config import FILE, AdapterEntry, read_config
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.fingerprints import files_digest
from darkbench_adapters.plugins import loading
from darkbench_adapters.plugins.entry_points import installed
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.plugins.loading import Role, Source
from darkbench_adapters.plugins.wrappers import PluginModel, PluginSynthesizer
from darkbench_adapters.protocols import Recipe, Step, Synthesizer


class Guest(NamedTuple):
    """A method from outside."""

    name: str
    role: Role
    origin: Source | Command | ResultsFile

    @property
    def trains(self) -> bool:
        return isinstance(self.origin, Source) and loading.trains(self.origin)

    def model(self, names: Sequence[str] = ()) -> PluginModel | Command | ResultsFile:
        return PluginModel(self.origin, tuple(names)) if isinstance(self.origin, Source) else self.origin

    def recipe(self, like: Recipe[Any], names: Sequence[str] = ()) -> Recipe[Any]:
        """A built-in model's schedule, so that the row is a fair one."""
        return replace(like, steps=tuple(Step(self.model(names), step.phase) for step in like.steps), checkpoint=None)


def built_in_names() -> list[str]:
    vis = [name for scale in registry.BACKBONES for name in registry.vis_models(scale)]
    return [*registry.SYNTHESIZERS, *registry.ENHANCERS, *registry.READY_MODELS, *registry.DETECTORS, *vis]


def guest_names() -> list[str]:
    return [*read_config().adapters, *installed()]


def _plug_in(name: str, target: str, depends: Sequence[str] = ()) -> Guest:
    source = loading.locate(installed().get(target, target))
    if depends:
        source = replace(source, data=source.data + files_digest(map(Path, depends)))
    return Guest(name, loading.role_of(source), source)


def _declared(name: str, entry: AdapterEntry) -> Guest:
    if entry.use is not None:
        return _plug_in(name, entry.use, entry.depends)
    role = cast(Role, entry.role)
    if entry.command is None:
        place = Path(str(entry.predictions)).expanduser()
        return Guest(name, role, ResultsFile(str(entry.predictions), files_digest([place])))
    named = [Path(word) for word in entry.command if len(word) < 256 and Path(word).is_file()]
    return Guest(name, role, Command(tuple(entry.command), files_digest([*named, *map(Path, entry.depends)])))


def guest(name: str) -> Guest | None:
    declared = read_config().adapters
    if name in built_in_names():
        if name in declared:
            raise InputError(f"{FILE}: [adapters.{name}]: that name is taken by a built-in method. Choose another.")
        return None
    if name in declared:
        return _declared(name, declared[name])
    if name.lower().endswith(".py"):
        raise InputError(f"{name}: name the function or class too, as {name}:Name.")
    return _plug_in(name, name) if loading.is_file_target(name) or name in installed() else None


def synthesizer(name: str) -> Synthesizer:
    if name in registry.SYNTHESIZERS:
        return registry.synthesizer(name)
    if (found := guest(name)) is None:
        raise unknown("synthesizer", name, [*registry.SYNTHESIZERS, *guest_names()])
    if found.role != "synthesizer" or not isinstance(found.origin, Source):
        raise InputError(f"{name}: its role is {found.role}, not synthesizer.")
    return PluginSynthesizer(found.origin)
