"""Everything that one run is given: its scale, data, weights, cache, device and seed."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from bench.runtime import methods
from bench.runtime.config import FILE, Config, Entries, read_config
from bench.runtime.files import StrPath
from bench.runtime.overrides import changed, named_values, read_overrides
from bench.runtime.scales import DEFAULT_SCALE, SCALES, Scale, Settings, scale_named
from bench.stages.cache import Cache
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.phases import Phase
from darkbench_adapters.tensors import check_device


@dataclass(frozen=True)
class Run:
    scale: Scale
    cache: Cache
    config: Config = field(default_factory=Config)
    data_root: Path | None = None  # the folder of data sets, by --data or BENCH_DATA
    given_weights: Mapping[str, Path] = field(default_factory=dict)  # by --weights
    overrides: Mapping[str, Any] = field(default_factory=dict)
    rows: Sequence[str] = ()  # only these, if any are named
    validation: bool = False  # score on a held-out part of the training data
    device: str | None = None
    seed: int = 0
    experiment: str | None = None  # the user's own, if this run is one
    _found: dict[str, Any] = field(default_factory=dict, repr=False)

    def once[Found](self, name: str, find: Callable[[], Found]) -> Found:
        """Read a data set once a run, however many rows and seeds ask for it."""
        if name not in self._found:
            self._found[name] = find()
        found: Found = self._found[name]
        return found

    @cached_property
    def weights(self) -> Mapping[str, Path]:
        """The file of each checkpoint from elsewhere."""
        return _checkpoints(self.given_weights, self.config, self.scale.name)

    @property
    def slurm(self) -> Mapping[str, Any]:
        return self.config.slurm

    def guests(self, role: str) -> list[methods.Guest]:
        """The methods from outside that --rows names."""
        named = self.once("guests", lambda: [methods.guest(name) for name in dict.fromkeys(self.rows)])
        return [guest for guest in named if guest is not None and guest.role == role]

    def synthesizers(self, usual: Sequence[str]) -> list[str]:
        """A table's own, and any other that --rows names."""
        named = [name for name in self.rows if name in registry.SYNTHESIZERS]
        return list(dict.fromkeys([*usual, *named, *(guest.name for guest in self.guests("synthesizer"))]))

    @property
    def backbones(self) -> registry.Backbones:
        return registry.BACKBONES[self.scale.name]

    @cached_property
    def settings(self) -> Settings:
        """The scale's settings, with the changes of --set."""
        changes = {key: value for key, value in self.overrides.items() if key in Settings.__struct_fields__}
        return changed(self.scale.settings, changes)

    def phase(self, phase: Phase) -> Phase:
        """The phase with the overrides for all phases, then those for itself."""
        general = {key: value for key, value in self.overrides.items() if key in Phase.__struct_fields__}
        prefix = f"{phase.name}."
        own = {key.removeprefix(prefix): value for key, value in self.overrides.items() if key.startswith(prefix)}
        return changed(phase, general | own)


def _checkpoint_file(name: str, place: str) -> Path:
    path = Path(place).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such file (given for {name}).")
    return path


def _given_checkpoints(assignments: Sequence[str], scale: str) -> dict[str, Path]:
    given = named_values(assignments, "--weights")
    for name in given.keys() - (known := registry.checkpoint_names(scale)):
        raise unknown(f"{scale}-scale checkpoint", name, known)
    return {name: _checkpoint_file(name, place) for name, place in given.items()}


def _checkpoints(given: Mapping[str, Path], config: Config, scale: str) -> Entries[Path]:
    known = registry.checkpoint_names(scale)
    # One file serves every scale, so it may name what this one does not use.
    for name in config.weights.keys() - {name for any_scale in SCALES for name in registry.checkpoint_names(any_scale)}:
        raise InputError(f"{FILE}: {unknown('checkpoint', name, known)}")
    names = [name for name in (*config.weights, *given) if name in known]
    return Entries(names, lambda name: given.get(name) or _checkpoint_file(name, config.weights[name]))


def cache_folder(given: StrPath | None) -> Path:
    return Path(given or os.environ.get("BENCH_CACHE") or platformdirs.user_cache_path("darkbench"))


def make_run(
    scale: str = DEFAULT_SCALE.name,
    data: StrPath | None = None,
    cache: StrPath | None = None,
    *,
    overrides: Sequence[str] = (),
    weights: Sequence[str] = (),
    rows: Sequence[str] = (),
    validation: bool = False,
    device: str | None = None,
    seed: int = 0,
    experiment: str | None = None,
    plain: bool = False,
) -> Run:
    """Check the user's choices, and add what the environment and a bench.toml in the current folder say.

    A `plain` run is on the embedded data, whatever those say.
    """
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    check_device(device)
    config, root = (Config(), None) if plain else (read_config(), data or os.environ.get("BENCH_DATA"))
    return Run(
        scale=scale_named(scale),
        cache=Cache(cache_folder(cache)),
        config=config,
        data_root=Path(root) if root else None,
        experiment=experiment,
        given_weights=_given_checkpoints(weights, scale),
        overrides=read_overrides(overrides),
        rows=[rows] if isinstance(rows, str) else rows,
        validation=validation,
        device=device,
        seed=seed,
    )
