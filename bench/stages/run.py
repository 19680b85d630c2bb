"""Everything that one run is given: its scale, data, weights, cache, device and seed."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from bench.runtime import methods
from bench.runtime.config import FILE, Config, Entries, read_config
from bench.runtime.files import StrPath
from bench.runtime.overrides import named_values, read_overrides, with_changes
from bench.runtime.scales import DEFAULT_SCALE, SCALES, Scale, Settings, scale_named
from bench.stages.cache import Cache
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.method import SYNTHESIZER, Method
from darkbench_adapters.phases import Phase
from darkbench_adapters.sizes import BACKBONES, Backbones
from darkbench_adapters.tensors import check_device


@dataclass(frozen=True)
class Run:
    """The choices of one run of one seed, with what it has found out so far."""

    scale: Scale
    cache: Cache
    config: Config = field(default_factory=Config)
    data_root: Path | None = None  # the folder of data sets, by --data or BENCH_DATA
    given_weights: Mapping[str, Path] = field(default_factory=dict)  # by --weights
    overrides: Mapping[str, Any] = field(default_factory=dict)
    rows: Sequence[str] = ()  # only these, if any are named
    compared: Sequence[str] = ()  # the synthesizers of `bench compare`
    validation: bool = False  # score on a held-out part of the training data
    device: str | None = None
    seed: int = 0
    experiment: str | None = None  # the user's own, if this run is one
    is_fetching: bool = False  # its tables are declared only to download their weights
    _found: dict[str, Any] = field(default_factory=dict, repr=False)

    def once[Found](self, name: str, find: Callable[[], Found]) -> Found:
        """Return what `find` gives, calling it once a run however many rows and seeds ask."""
        if name not in self._found:
            self._found[name] = find()
        found: Found = self._found[name]
        return found

    @cached_property
    def weights(self) -> Mapping[str, Path]:
        """The file of each checkpoint from elsewhere."""
        return _checkpoints(self.given_weights, self.config, self.scale)

    @property
    def slurm(self) -> Mapping[str, Any]:
        """What bench.toml asks of Slurm."""
        return self.config.slurm

    def wants_row(self, name: str) -> bool:
        """Return whether --rows names this row, by its name or an alias, or names no row at all."""
        return not self.rows or name in self.rows or name in map(methods.canonical_name, self.rows)

    def named_methods(self, role: str) -> list[Method]:
        """Return the methods of one role that --rows names."""
        named = self.once("methods", lambda: [methods.find(name, self.scale) for name in dict.fromkeys(self.rows)])
        return [method for method in named if method is not None and method.role == role]

    def named_pipelines(self, role: str) -> list[methods.Pipeline]:
        """Return each ENHANCER-then-MODEL that --rows names, if its model has this role."""
        pipelines = filter(None, map(methods.pipeline, dict.fromkeys(self.rows)))
        return [pipeline for pipeline in pipelines if methods.model(pipeline.model, self.scale).role == role]

    def synthesizers(self, usual: Sequence[str]) -> list[str]:
        """Return a table's usual synthesizers, and then any other that --rows names."""
        return list(dict.fromkeys([*usual, *(method.name for method in self.named_methods(SYNTHESIZER))]))

    @property
    def backbones(self) -> Backbones:
        """The backbones of the scale's models."""
        return BACKBONES[self.scale.models]

    @cached_property
    def settings(self) -> Settings:
        """The scale's settings, with the changes of --set."""
        changes = {key: value for key, value in self.overrides.items() if key in Settings.__struct_fields__}
        return with_changes(self.scale.settings, changes)

    def for_shared_training(self) -> Run:
        """Return this run with the seed of what its rows share, such as their start."""
        seed = self.settings.start_seed
        return self if seed is None else replace(self, seed=seed)

    def without_shared_training(self) -> Run:
        """Return this run with starts and estimators that follow its own seed, as they must where they are judged."""
        return replace(self, overrides={**self.overrides, "start_seed": None})

    def for_test_sets(self) -> Run:
        """Return this run with the seeds at 0, since a darkened test set must be the same whatever they are."""
        return replace(self.without_shared_training(), seed=0)

    def phase(self, phase: Phase) -> Phase:
        """Return the phase cut to the scale's length, with the overrides for all phases, and then those for itself."""
        if most_frames := self.scale.most_frames.get(phase.name):
            fitting_steps = max(1, most_frames // (phase.batch * phase.frames))
            phase = with_changes(phase, {"steps": min(phase.steps, fitting_steps)})
        general = {key: value for key, value in self.overrides.items() if key in Phase.__struct_fields__}
        prefix = f"{phase.name}."
        specific = {key.removeprefix(prefix): value for key, value in self.overrides.items() if key.startswith(prefix)}
        return with_changes(phase, general | specific)


def _checkpoint_file(name: str, place: str) -> Path:
    path = Path(place).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such file (given for {name}).")
    return path


def _given_checkpoints(assignments: Sequence[str], scale: Scale) -> dict[str, Path]:
    places = named_values(assignments, "--weights")
    known = methods.checkpoint_names(scale) if places else []
    for name in places:
        if name not in known:
            raise unknown(f"{scale.name}-scale checkpoint", name, known)
    return {name: _checkpoint_file(name, place) for name, place in places.items()}


def _checkpoints(given: Mapping[str, Path], config: Config, scale: Scale) -> Entries[Path]:
    known = methods.checkpoint_names(scale)
    # One bench.toml serves every scale, so it may name what this one does not use.
    known_at_any_scale = {name for any_scale in SCALES.values() for name in methods.checkpoint_names(any_scale)}
    for name in config.weights:
        if name not in known_at_any_scale:
            raise InputError(f"{FILE}: {unknown('checkpoint', name, known)}")
    names = [name for name in (*config.weights, *given) if name in known]
    return Entries(names, lambda name: given.get(name) or _checkpoint_file(name, config.weights[name]))


def cache_folder(given: StrPath | None) -> Path:
    """Return the given cache folder, or that of BENCH_CACHE, or the user's own."""
    return Path(given or os.environ.get("BENCH_CACHE") or platformdirs.user_cache_path("darkbench"))


def make_run(
    scale: str = DEFAULT_SCALE.name,
    data: StrPath | None = None,
    cache: StrPath | None = None,
    *,
    overrides: Sequence[str] = (),
    weights: Sequence[str] = (),
    rows: Sequence[str] = (),
    compared: Sequence[str] = (),
    validation: bool = False,
    device: str | None = None,
    seed: int = 0,
    experiment: str | None = None,
    plain: bool = False,
    is_fetching: bool = False,
) -> Run:
    """Check the user's choices, and add what the environment and a bench.toml in the current folder say.

    A `plain` run is on the embedded data, whatever those say.
    """
    chosen_scale = scale_named(scale)
    check_device(device)
    config = Config() if plain else read_config()
    root = None if plain else data or os.environ.get("BENCH_DATA")
    return Run(
        scale=chosen_scale,
        cache=Cache(cache_folder(cache)),
        config=config,
        data_root=Path(root) if root else None,
        experiment=experiment,
        given_weights=_given_checkpoints(weights, chosen_scale),
        overrides=read_overrides(overrides),
        rows=[rows] if isinstance(rows, str) else rows,
        compared=compared,
        validation=validation,
        device=device,
        seed=seed,
        is_fetching=is_fetching,
    )
