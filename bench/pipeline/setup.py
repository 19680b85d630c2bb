"""Everything that one run is given: its scale, data, weights, cache, device and seed."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from adapters import registry
from adapters.errors import InputError, unknown
from adapters.phases import Phase, ScaleName
from adapters.tensors import check_device
from bench import methods
from bench.config import FILE, Config, read_config
from bench.data.catalogue import DATA_SETS, folders_in
from bench.files import StrPath
from bench.pipeline.cache import Cache
from bench.pipeline.scales import SCALES, Scale, changed, named_values, read_overrides


@dataclass(frozen=True)
class Setup:
    scale_name: ScaleName
    cache: Cache
    data: Mapping[str, Path] = field(default_factory=dict)
    formats: Mapping[str, str] = field(default_factory=dict)  # of the user's own sets among them
    folders: Mapping[str, Path] = field(default_factory=dict)  # all that the data folder holds
    weights: Mapping[str, Path] = field(default_factory=dict)
    overrides: Mapping[str, Any] = field(default_factory=dict)
    rows: Sequence[str] = ()  # only these, if any are named
    slurm: Mapping[str, Any] = field(default_factory=dict)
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

    def sets_in(self, *formats: str) -> dict[str, Path]:
        return {name: path for name, path in self.data.items() if self.formats.get(name) in formats}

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
        return registry.BACKBONES[self.scale_name]

    @cached_property
    def scale(self) -> Scale:
        own = {key: value for key, value in self.overrides.items() if key in Scale.__struct_fields__}
        return changed(SCALES[self.scale_name], own)

    def phase(self, phase: Phase) -> Phase:
        """The phase with the overrides for all phases, then those for itself."""
        general = {key: value for key, value in self.overrides.items() if key in Phase.__struct_fields__}
        prefix = f"{phase.name}."
        own = {key.removeprefix(prefix): value for key, value in self.overrides.items() if key.startswith(prefix)}
        return changed(phase, general | own)


def _data_sets(folders: dict[str, Path], config: Config, only: Sequence[str] | None) -> dict[str, Path]:
    places = config.data | {name: own.path for name, own in config.sets.items()}
    listed = {name: Path(place).expanduser() for name, place in places.items() if only is None or name in only}
    for name, path in listed.items():
        if not path.is_dir():
            raise InputError(f"{path}: no such folder (given for {name} in {FILE}).")
    found = {name: path for name, path in folders.items() if name in DATA_SETS} | listed
    for name in set(only or ()) - {*found, "scenes"}:
        raise InputError(f"{FILE}: {unknown('data set', name, [*dict.fromkeys([*found, *places]), 'scenes'])}")
    return {name: path for name, path in found.items() if only is None or name in only}


def _checkpoints(assignments: Sequence[str], config: Config, scale: str) -> dict[str, Path]:
    given, known = named_values(assignments, "--weights"), registry.checkpoint_names(scale)
    for name in given.keys() - known:
        raise unknown(f"{scale}-scale checkpoint", name, known)
    # One file serves every scale, so it may name what this one does not use.
    for name in config.weights.keys() - {name for own in SCALES for name in registry.checkpoint_names(own)}:
        raise InputError(f"{FILE}: {unknown('checkpoint', name, known)}")
    files = {name: Path(place).expanduser() for name, place in (config.weights | given).items() if name in known}
    for name, path in files.items():
        if not path.is_file():
            raise InputError(f"{path}: no such file (given for {name}).")
    return files


def cache_folder(given: StrPath | None) -> Path:
    return Path(given or os.environ.get("BENCH_CACHE") or platformdirs.user_cache_path("darkbench"))


def make_setup(
    scale: ScaleName = "small",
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
) -> Setup:
    """Check the user's choices, and add what the environment and a bench.toml in the current folder say.

    A `plain` run is on the embedded data, whatever those say.
    """
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    check_device(device)
    config, root = (Config(), None) if plain else (read_config(), data or os.environ.get("BENCH_DATA"))
    folders = folders_in(Path(root)) if root else {}
    if root and folders.keys().isdisjoint([*DATA_SETS, str(read_overrides(overrides).get("det_data")).lower()]):
        raise InputError(f"{root}: it holds no data set. Expected a folder named one of: {', '.join(DATA_SETS)}.")
    return Setup(
        scale_name=scale,
        cache=Cache(cache_folder(cache)),
        data=_data_sets(folders, config, config.experiments[experiment].data if experiment else None),
        formats={name: own.format for name, own in config.sets.items()},
        folders=folders,
        experiment=experiment,
        weights=_checkpoints(weights, config, scale),
        overrides=read_overrides(overrides),
        rows=[rows] if isinstance(rows, str) else rows,
        slurm=config.slurm,
        validation=validation,
        device=device,
        seed=seed,
    )
