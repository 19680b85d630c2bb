"""bench.toml: where data and weights are, and the user's own sets, adapters and experiments."""

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct, field

from bench.runtime.files import read_bytes
from darkbench_adapters.errors import InputError, unknown

FILE = Path("bench.toml")
FORMAT = 1

BoxFormat = Literal["coco", "yolo", "voc", "exdark", "lis", "darkface", "bdd100k", "msrs"]
SetFormat = Literal[BoxFormat, "youtube-vis", "davis", "pairs", "lol", "lol-v2", "lsrw", "footage"]


class SetEntry(Struct):
    """A `[sets.NAME]` table: one of the user's data sets."""

    path: str
    format: SetFormat | None = None  # recognised from its files unless it is given
    bright: str | None = None  # of a detection set: the set whose training images are its bright side

    def __post_init__(self) -> None:
        if self.bright is not None and self.format not in (None, *get_args(BoxFormat)):
            raise ValueError("only a set of images with boxes takes `bright`")


class AdapterEntry(Struct):
    """An `[adapters.NAME]` table: one of the user's methods, as Python code, a command or a results file."""

    use: str | None = None  # path/to/file.py:Name
    command: Annotated[list[str], Meta(min_length=1)] | None = None  # a program and its arguments
    predictions: str | None = None  # a results file
    role: str | None = None  # any string, since an extension may add a role
    depends: list[str] = []

    def __post_init__(self) -> None:
        if [self.use, self.command, self.predictions].count(None) != 2:
            raise ValueError("give one of `use`, `command` and `predictions`")
        if self.use is None and self.role is None:
            raise ValueError("`role` is needed: segmenter, detector or enhancer")


class ExperimentEntry(Struct):
    """An `[experiments.NAME]` table: tables to run, with the rows, data and settings to run them with."""

    tables: Annotated[list[str], Meta(min_length=1)]
    rows: list[str] = []
    data: list[str] | None = None  # the only sets that it sees
    set: dict[str, Any] = {}  # as --set
    seeds: Annotated[int, Meta(ge=1)] = 1


class Entries[Value](Mapping[str, Value]):
    """Named entries that are checked only when they are looked up, so that an unused one cannot stop a command."""

    def __init__(self, names: Iterable[str], look_up: Callable[[str], Value]) -> None:
        self._names = dict.fromkeys(names)
        self._look_up = look_up

    def __getitem__(self, name: str) -> Value:
        if name not in self._names:
            raise KeyError(name)
        return self._look_up(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def described(self, describe: Callable[[Value], str]) -> dict[str, str]:
        """Return each entry's description, or what is wrong with it."""
        descriptions = {}
        for name in self:
            try:
                descriptions[name] = describe(self[name])
            except InputError as error:
                descriptions[name] = f"unusable: {error}"
        return descriptions


class Config(Struct):
    """The sections of bench.toml, with their entries as they were typed."""

    format: int = FORMAT
    slurm: dict[str, Any] = {}
    typed_data: dict[str, Any] = field(default={}, name="data")
    typed_weights: dict[str, Any] = field(default={}, name="weights")
    typed_sets: dict[str, Any] = field(default={}, name="sets")
    typed_adapters: dict[str, Any] = field(default={}, name="adapters")
    typed_experiments: dict[str, Any] = field(default={}, name="experiments")

    @property
    def data(self) -> Entries[str]:
        """Return the folder of each known data set."""
        return _checked_entries("data", self.typed_data, str)

    @property
    def weights(self) -> Entries[str]:
        """Return the file of each checkpoint."""
        return _checked_entries("weights", self.typed_weights, str)

    @property
    def sets(self) -> Entries[SetEntry]:
        """Return the user's data sets."""
        return _checked_entries("sets", self.typed_sets, SetEntry)

    @property
    def adapters(self) -> Entries[AdapterEntry]:
        """Return the user's methods."""
        return _checked_entries("adapters", self.typed_adapters, AdapterEntry)

    @property
    def experiments(self) -> Entries[ExperimentEntry]:
        """Return the user's experiments."""
        return _checked_entries("experiments", self.typed_experiments, ExperimentEntry)

    def typed_places(self) -> list[str]:
        """Return every data folder that the file names, whether or not its entry is sound."""
        set_paths = [entry.get("path") for entry in self.typed_sets.values() if isinstance(entry, dict)]
        return [path for path in (*self.typed_data.values(), *set_paths) if isinstance(path, str)]

    def bright_of(self, name: str) -> str | None:
        """Return the bright set that one of the user's sets names, even if something else is wrong with its entry."""
        entry = self.typed_sets[name]
        bright = entry.get("bright") if isinstance(entry, dict) else None
        return bright if isinstance(bright, str) else None

    def format_of(self, name: str) -> str | None:
        """Return the stated format of one of the user's sets, even if something else is wrong with its entry."""
        entry = self.typed_sets[name]
        stated_format = entry.get("format") if isinstance(entry, dict) else None
        return str(stated_format) if stated_format in get_args(SetFormat) else self.sets[name].format


def _checked_entries[Value](section: str, entries: dict[str, Any], shape: type[Value]) -> Entries[Value]:
    return Entries(entries, lambda name: _converted(entries[name], shape, f"{FILE}: [{section}.{name}]: "))


def _converted[Value](document: Any, shape: type[Value], error_prefix: str) -> Value:
    """Return the document as `shape`, or raise InputError for an unknown key or a bad value."""
    try:
        if issubclass(shape, Struct) and isinstance(document, dict):
            for key in document:
                if key not in shape.__struct_encode_fields__:
                    raise unknown("key", key, shape.__struct_encode_fields__)
        return msgspec.convert(document, shape)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{error_prefix}{error}") from None


def read_config() -> Config:
    """Return the bench.toml of the current folder, or an empty one."""
    if not FILE.exists():
        return Config()
    content = read_bytes(FILE, 1 << 20)
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{FILE}: {error}") from None
    stated_format = document.get("format")
    if isinstance(stated_format, int) and stated_format > FORMAT:
        raise InputError(f"{FILE}: its format {stated_format} is from a newer darkbench.")
    return _converted(document, Config, f"{FILE}: ")
