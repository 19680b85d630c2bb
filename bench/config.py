"""bench.toml: where data and weights are, and the user's own sets, adapters and experiments."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from adapters.errors import InputError, unknown
from bench.data.catalogue import DATA_SETS
from bench.files import read_bytes

FILE = Path("bench.toml")
FORMAT = 1


class OwnSet(Struct):
    format: Literal["youtube-vis", "davis", "coco", "pairs", "footage"]
    path: str


class OwnAdapter(Struct):
    use: str | None = None  # path/to/file.py:Name
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    predictions: str | None = None
    role: Literal["segmenter", "detector", "enhancer"] | None = None
    depends: list[str] = []

    def __post_init__(self) -> None:
        if [self.use, self.command, self.predictions].count(None) != 2:
            raise ValueError("give one of `use`, `command` and `predictions`")
        if self.use is None and self.role is None:
            raise ValueError("`role` is needed: segmenter, detector or enhancer")


class OwnExperiment(Struct):
    tables: Annotated[list[str], Meta(min_length=1)]
    rows: list[str] = []
    data: list[str] | None = None  # the only sets that it sees
    set: dict[str, Any] = {}
    seeds: Annotated[int, Meta(ge=1)] = 1


class Config(Struct):
    format: int = FORMAT
    data: dict[str, str] = {}
    weights: dict[str, str] = {}
    slurm: dict[str, Any] = {}
    sets: dict[str, OwnSet] = {}
    adapters: dict[str, OwnAdapter] = {}
    experiments: dict[str, OwnExperiment] = {}


_ENTRIES: dict[str, type[Struct]] = {"sets": OwnSet, "adapters": OwnAdapter, "experiments": OwnExperiment}


def _converted(document: Any, shape: type[Struct], place: str) -> Any:
    try:
        for key in document if isinstance(document, dict) else ():
            if key not in shape.__struct_fields__:
                raise unknown("key", key, shape.__struct_fields__)
        return msgspec.convert(document, shape)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{place}{error}") from None


def read_config() -> Config:
    """That of the current folder, if there is one."""
    if not FILE.exists():
        return Config()
    content = read_bytes(FILE, 1 << 20)
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        if isinstance(stated := document.get("format"), int) and stated > FORMAT:
            raise ValueError(f"its format {stated} is from a newer darkbench.")
        for section, shape in _ENTRIES.items():
            for name, entry in document[section].items() if isinstance(document.get(section), dict) else ():
                _converted(entry, shape, f"[{section}.{name}]: ")
        config: Config = _converted(document, Config, "")
        for name in config.data.keys() - DATA_SETS.keys():
            raise InputError(f"{unknown('data set', name, DATA_SETS)} Your own go under [sets.{name}].")
        for name in config.sets.keys() & {*DATA_SETS, "scenes"}:
            raise InputError(f"[sets.{name}]: that name is taken. Choose another, or point at it under [data].")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{FILE}: {error}") from None
    return config
