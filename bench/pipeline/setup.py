"""Everything that one run is given: its scale, data, weights, cache, device and seed."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import platformdirs
from msgspec import Meta, Struct

from adapters import registry
from adapters.errors import InputError, unknown
from adapters.phases import Count, Phase, ScaleName
from bench.data.catalogue import DATA_SETS, find_sets
from bench.files import StrPath, read_bytes
from bench.pipeline.cache import Cache

Settings = TypeVar("Settings", bound=Struct)
Found = TypeVar("Found")


class Scale(Struct, frozen=True, forbid_unknown_fields=True):
    """How much data a run uses. Models and schedules come from their adapters. None means all."""

    test_side: Count  # the short side at which VIS models see test videos
    train_videos: Count | None = None
    test_videos: Count | None = None
    video_frames: Count | None = None
    test_pairs: Count | None = None  # enhancement: scenes, and frames of each
    pair_frames: Count | None = None
    bank_sources: Count | None = None
    bank_windows: Count = 8  # profiles from each source
    realism_frames: Annotated[int, Meta(ge=2)] = 1354
    estimator_trials: Count = 320
    scenes: tuple[Count, Count, Count] = (96, 32, 12)  # embedded: training videos, test videos, frames of each
    vis_data: str | None = None  # the VIS data set, if not the first of ytvis_2019, davis and scenes
    precision: Literal["mixed", "float32"] = "mixed"  # mixed is bfloat16 where the hardware has it


SCALES = {
    "smoke": Scale(
        54,
        4,
        3,
        5,
        test_pairs=2,
        pair_frames=1,
        bank_sources=3,
        bank_windows=1,
        realism_frames=4,
        estimator_trials=6,
        scenes=(6, 3, 5),
    ),
    "small": Scale(126, 200, 40, 36, test_pairs=16, pair_frames=4, bank_sources=48, bank_windows=2, realism_frames=64),
    "paper": Scale(360),
}
PHASES = ("vdpnet", "den", "start", "video-start", "finetune", "tracker", "refiner", "enhancer")


class _Config(Struct, forbid_unknown_fields=True):
    data: dict[str, str] = {}
    weights: dict[str, str] = {}
    slurm: dict[str, Any] = {}


def _read_config(path: Path) -> _Config:
    try:
        document = tomllib.loads(read_bytes(path, 1 << 20).decode("utf-8-sig"))
        for key in document.keys() - _Config.__struct_fields__:
            raise unknown("key", key, _Config.__struct_fields__)
        config = msgspec.convert(document, _Config)
        for name in config.data.keys() - DATA_SETS.keys():
            raise unknown("data set", name, DATA_SETS)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    return config


def _pairs(assignments: Sequence[str], option: str) -> dict[str, str]:
    if odd := [text for text in assignments if "=" not in text]:
        raise InputError(f"{option} takes NAME=VALUE, not {odd[0]!r}.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in assignments)}


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


def _changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    try:
        return msgspec.convert(msgspec.to_builtins(settings) | dict(changes), type(settings))
    except msgspec.ValidationError as error:
        raise InputError(f"--set: {error}.") from None


@dataclass(frozen=True)
class Setup:
    scale_name: ScaleName
    cache: Cache
    data: Mapping[str, Path] = field(default_factory=dict)
    weights: Mapping[str, Path] = field(default_factory=dict)
    overrides: Mapping[str, Any] = field(default_factory=dict)
    rows: Sequence[str] = ()  # only these, if any are named
    slurm: Mapping[str, Any] = field(default_factory=dict)
    validation: bool = False  # score on a held-out part of the training data
    device: str | None = None
    seed: int = 0
    _found: dict[str, Any] = field(default_factory=dict, repr=False)

    def once(self, name: str, find: Callable[[], Found]) -> Found:
        """Read a data set once a run, however many rows and seeds ask for it."""
        if name not in self._found:
            self._found[name] = find()
        found: Found = self._found[name]
        return found

    @cached_property
    def scale(self) -> Scale:
        own = {key: value for key, value in self.overrides.items() if key in Scale.__struct_fields__}
        return _changed(SCALES[self.scale_name], own)

    def phase(self, phase: Phase) -> Phase:
        """The phase with the overrides for all phases, then those for itself."""
        general = {key: value for key, value in self.overrides.items() if key in Phase.__struct_fields__}
        prefix = f"{phase.name}."
        own = {key.removeprefix(prefix): value for key, value in self.overrides.items() if key.startswith(prefix)}
        return _changed(phase, general | own)


def _check_device(device: str) -> None:
    import torch

    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {device!r} cannot be used: {str(error).splitlines()[0]}") from None


def make_setup(
    scale: str = "small",
    data: StrPath | None = None,
    cache: StrPath | None = None,
    *,
    overrides: Sequence[str] = (),
    weights: Sequence[str] = (),
    rows: Sequence[str] = (),
    validation: bool = False,
    device: str | None = None,
    seed: int = 0,
) -> Setup:
    """Check the user's choices, and add what the environment and a bench.toml in the current folder say."""
    scale_name: Any = scale
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    if device not in (None, "cpu"):
        _check_device(str(device))
    data, cache = data or os.environ.get("BENCH_DATA"), cache or os.environ.get("BENCH_CACHE")
    config = _read_config(Path("bench.toml")) if Path("bench.toml").exists() else _Config()
    sets = (find_sets(Path(data)) if data else {}) | {
        name: Path(place).expanduser() for name, place in config.data.items()
    }
    files = {name: Path(place).expanduser() for name, place in (config.weights | _pairs(weights, "--weights")).items()}
    for name, path in (sets | files).items():
        if not (path.is_dir() if name in sets else path.is_file()):
            raise InputError(f"{path}: no such {'folder' if name in sets else 'file'} (given for {name}).")
    checkpoints = [*registry.vis_models(scale), *registry.OTHER_CHECKPOINTS, *registry.start_checkpoints(scale)]
    for name in _pairs(weights, "--weights").keys() - checkpoints:
        raise unknown(f"{scale}-scale checkpoint", name, checkpoints)
    every_scale = {name for own in SCALES for name in (*registry.vis_models(own), *registry.start_checkpoints(own))}
    for name in config.weights.keys() - checkpoints - every_scale:
        raise InputError(f"bench.toml: {unknown('checkpoint', name, checkpoints)}")
    changes = {key: _value(text) for key, text in _pairs(overrides, "--set").items()}
    known = [*Scale.__struct_fields__, *(key for key in Phase.__struct_fields__ if key != "name")]
    for key in changes:
        phase, _, name = key.rpartition(".")
        if phase and phase not in PHASES:
            raise unknown("phase", phase, PHASES)
        if name not in known or (phase and name not in Phase.__struct_fields__):
            raise unknown("setting", name, known)
    root = Path(cache) if cache else platformdirs.user_cache_path("darkbench")
    return Setup(scale_name, Cache(root), sets, files, changes, rows, config.slurm, validation, device, seed)
