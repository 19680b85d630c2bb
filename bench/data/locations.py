"""Which data sets a run has, by --data and bench.toml, and where each one is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.data import catalogue
from bench.data.catalogue import EMBEDDED, DataSet, Use
from bench.data.checking import absent, checked
from bench.data.types import Splits
from bench.runtime.config import FILE, Config, Entries
from bench.runtime.files import subfolders
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown


def _canonical(name: str) -> str:
    return name.lower().replace("-", "_")


def _list_data_root(run: Run) -> dict[str, Path]:
    root = run.data_root
    if root is None:
        return {}
    if not root.is_dir():
        raise InputError(f"{root}: no such data folder.")
    declared = catalogue.all_data_sets()
    spellings = {_canonical(name): name for name in declared}
    folders = {spellings.get(_canonical(folder.name), folder.name.lower()): folder for folder in subfolders(root)}
    # --set det_data may name a folder that nothing declares.
    requested = str(run.overrides.get("det_data")).lower()
    if folders.keys().isdisjoint([*declared, requested]):
        raise InputError(f"{root}: it holds no data set. Expected a folder named one of: {', '.join(declared)}.")
    return folders


def root_folders(run: Run) -> Mapping[str, Path]:
    """Return every folder in --data: a declared set's by that set's name, and any other by its name in lower case."""
    return run.once("data root", lambda: _list_data_root(run))


def check_data_root(run: Run) -> None:
    """Raise InputError if --data names a folder that is missing or that holds no data set."""
    root_folders(run)


def every_place(run: Run) -> list[Path]:
    """Return every folder that may hold the user's data, and so must never be overwritten."""
    configured = [Path(place).expanduser() for place in run.config.typed_places()]
    return [*root_folders(run).values(), *configured]


def _configured_folder(config: Config, name: str) -> Path:
    if name in config.sets and name in (*catalogue.all_data_sets(), EMBEDDED):
        raise InputError(f"{FILE}: [sets.{name}]: that name is taken. Choose another, or point at it under [data].")
    place = config.sets[name].path if name in config.sets else config.data[name]
    path = Path(place).expanduser()
    if not path.is_dir():
        raise InputError(f"{path}: no such folder (given for {name} in {FILE}).")
    return path


def _find_set_folders(run: Run) -> Entries[Path]:
    config = run.config
    declared = catalogue.all_data_sets()
    in_root = root_folders(run)
    names = list(dict.fromkeys([*(name for name in in_root if name in declared), *config.data, *config.sets]))
    allowed = config.experiments[run.experiment].data if run.experiment else None
    if allowed is None:
        # A misspelt name may be that of the very set which is looked for, and a stand-in would then serve unasked.
        misspelt = [name for name in config.data if name not in declared]
        if misspelt:
            name = misspelt[0]
            raise InputError(f"{FILE}: {unknown('data set', name, declared)} Your own go under [sets.{name}].")
    else:
        misspelt = [name for name in allowed if name not in (*names, EMBEDDED)]
        if misspelt:
            raise InputError(f"{FILE}: {unknown('data set', misspelt[0], [*names, EMBEDDED])}")
        names = [name for name in names if name in allowed]

    def folder_of(name: str) -> Path:
        return _configured_folder(config, name) if name in config.data or name in config.sets else in_root[name]

    return Entries(names, folder_of)


def set_folders(run: Run) -> Mapping[str, Path]:
    """Return the folder of each data set that the run may use. A folder is checked only when it is looked up."""
    return run.once(f"set folders of {run.experiment}", lambda: _find_set_folders(run))


def _user_set_names(run: Run) -> list[str]:
    return [name for name in set_folders(run) if name in run.config.sets]


def declaration_of(run: Run, name: str) -> DataSet:
    """Return the declaration of a set of bench.toml, or of a declared one, whether or not it is present."""
    if name in run.config.sets:
        return catalogue.user_set(name, run.config.format_of(name), run.config.bright_of(name))
    declared = catalogue.all_data_sets()
    if name not in declared:
        raise unknown("data set", name, [*run.config.sets, *declared])
    return declared[name]


def sets_with_role(run: Run, role: str) -> list[DataSet]:
    """Return the data sets that are present and serve in a role unasked: the declared ones, then those of bench.toml.

    A missing set's stand-in takes its place in the order.
    """
    folders = set_folders(run)
    uses = {Use.IF_PRESENT, Use.REQUIRED}
    if run.scale.has_stand_ins:
        uses.add(Use.WITH_STAND_INS)
    serving: dict[str, DataSet] = {}
    for declared in catalogue.declared_for(role):
        present = [data_set for data_set in catalogue.with_stand_ins(declared) if data_set.name in folders]
        if present and declared.use in uses:
            serving.setdefault(present[0].name, present[0])
    user_sets = [declaration_of(run, name) for name in _user_set_names(run)]
    return [*serving.values(), *(data_set for data_set in user_sets if role in data_set.roles)]


def added_sets(run: Run, role: str) -> list[DataSet]:
    """Return the present data sets of a role that are no part of the published protocol, such as the user's."""
    return [data_set for data_set in sets_with_role(run, role) if data_set.use is Use.IF_PRESENT]


def missing_stage(run: Run, *data_sets: DataSet) -> Stage[Any]:
    """Return a stage that stands for missing data sets, and says where to get them when it is read."""
    names = [data_set.name for data_set in data_sets]
    return absent(run.cache, ", ".join(names), *map(catalogue.missing, names))


def unmet_requirement(run: Run, *required: DataSet) -> Stage[Any] | None:
    """Return the missing_stage of those sets that are missing, or None if none is or if other data may serve."""
    if run.scale.has_stand_ins or _user_set_names(run):
        return None
    lacking = [data_set for data_set in required if data_set.name not in set_folders(run)]
    return missing_stage(run, *lacking) if lacking else None


def read_benchmarks(run: Run, data_set: DataSet, role: str = "", **options: Any) -> dict[str, Splits[Any]]:
    """Return the training and test part of each benchmark in a data set, by name. Most sets hold only one."""
    read = data_set.layout.role_readers.get(role, data_set.layout.read)
    content = read(set_folders(run)[data_set.name], **options)
    return dict(content) if isinstance(content, Mapping) else {data_set.name: Splits(*content)}


def load(run: Run, data_set: DataSet) -> Splits[Stage[Any]]:
    """Return the whole training and test part of a data set, or of its first benchmark, checked and fingerprinted.

    A set or a part that is missing becomes a stage that says so when it is read.
    """
    return run.once(f"loaded {data_set.name}", lambda: _load(run, data_set))


def _load(run: Run, data_set: DataSet) -> Splits[Stage[Any]]:
    if data_set.name not in set_folders(run):
        stage = missing_stage(run, data_set)
        return Splits(stage, stage)
    folder = set_folders(run)[data_set.name]
    if run.validation and not data_set.layout.has_val_part:
        raise InputError(f"{folder}: --validation needs a val part, and the layout of {data_set.name} has none.")
    options: dict[str, Any] = {"validation": True} if run.validation else {}
    name, splits = next(iter(read_benchmarks(run, data_set, **options).items()))

    def stage_of(part: str, content: Any) -> Stage[Any]:
        if content is None:
            return absent(run.cache, f"{name}/{part}", f"{folder}: it has no {part} part.")
        return checked(run.cache, f"{name}/{part}", content)

    return Splits(stage_of("train", splits.train), stage_of("val" if run.validation else "test", splits.test))
