"""Which data sets a run has, by --data and bench.toml, and where each one is."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.data import catalogue
from bench.data.catalogue import EMBEDDED, DataSet, Layout, Use
from bench.data.checking import absent, checked
from bench.data.readers.listing import name_of
from bench.data.recognition import is_yolo_settings, recognise
from bench.data.types import Splits
from bench.runtime.config import FILE, Config, Entries
from bench.runtime.files import subfolders
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown

# A folder with one of these in it may be a set itself, and not a folder of sets.
_PARTS_OF_A_SET = frozenset(
    {
        *("train", "val", "valid", "test", "images", "labels", "label", "annotations", "jpegimages"),
        *("our485", "real_captured", "synthetic", "eval"),
    }
)


def _name_of(folder: Path) -> str:
    declared = catalogue.spelt_as(name_of(folder))
    return declared.name if declared else name_of(folder)


def layout_of(run: Run, folder: Path) -> Layout | None:
    """Return the layout that a folder's files show. One that cannot be listed, such as lost+found, has none."""

    def look() -> Layout | None:
        with suppress(PermissionError):
            return recognise(folder)
        return None

    return run.once(f"layout of {folder}", look)


def _is_one_set(run: Run, root: Path, folders: Mapping[str, Path]) -> bool:
    """Tell whether --data names a set's own folder."""
    holds_declared_set = not folders.keys().isdisjoint(catalogue.all_data_sets())
    return not holds_declared_set and not _PARTS_OF_A_SET.isdisjoint(folders) and layout_of(run, root) is not None


def _list_data_root(run: Run) -> dict[str, Path]:
    root = run.data_root
    if root is None:
        return {}
    if is_yolo_settings(root):
        return {_name_of(root.parent): root}
    if not root.is_dir():
        raise InputError(f"{root}: no such data folder.")
    folders = {_name_of(folder): folder for folder in subfolders(root)}
    if folders.pop("exdark_annno", None):  # ExDark's two archives, unpacked side by side
        folders["exdark"] = root
    return {_name_of(root): root} if _is_one_set(run, root, folders) else folders


def holds_a_set(run: Run) -> bool:
    """Tell whether --data holds a declared set, one in a known layout, or the one that --set det_data names."""
    folders = run.once("data root", lambda: _list_data_root(run))
    requested = str(run.overrides.get("det_data")).lower()
    if not folders.keys().isdisjoint([*catalogue.all_data_sets(), requested]):
        return True
    return any(layout_of(run, folder) for folder in folders.values())


def root_folders(run: Run) -> Mapping[str, Path]:
    """Return every folder in --data: a declared set's by that set's name, and any other by its name in lower case."""
    if run.data_root is not None and not holds_a_set(run):
        raise InputError(
            f"{run.data_root}: it holds no data set. Expected a folder in a known layout, or one named one of: "
            f"{', '.join(catalogue.all_data_sets())}. `bench data check` says where to get them."
        )
    return run.once("data root", lambda: _list_data_root(run))


def check_data_root(run: Run) -> None:
    """Raise InputError if --data names a folder that is missing or that holds no data set."""
    root_folders(run)


def every_place(run: Run) -> list[Path]:
    """Return every folder that may hold the user's data, and so must never be overwritten."""
    configured = [Path(place).expanduser() for place in run.config.typed_places()]
    return [*root_folders(run).values(), *configured]


def _configured_folder(config: Config, name: str) -> Path:
    # A set of the papers' protocols is looked for by its name, so the user's cannot take its place.
    reserved = [data_set.name for data_set in catalogue.all_data_sets().values() if data_set.use is not Use.IF_PRESENT]
    if name in config.sets and name in (*reserved, EMBEDDED):
        raise InputError(f"{FILE}: [sets.{name}]: that name is taken. Choose another, or point at it under [data].")
    place = config.sets[name].path if name in config.sets else config.data[name]
    path = Path(place).expanduser()
    if not (path.is_dir() or is_yolo_settings(path)):
        raise InputError(f"{path}: no such folder (given for {name} in {FILE}).")
    return path


def _find_set_folders(run: Run) -> Entries[Path]:
    config = run.config
    declared = catalogue.all_data_sets()
    in_root = root_folders(run)
    names = list(dict.fromkeys([*(name for name in in_root if name != EMBEDDED), *config.data, *config.sets]))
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

    def look_up(name: str) -> Path:
        return _configured_folder(config, name) if name in config.data or name in config.sets else in_root[name]

    return Entries(names, look_up)


def set_folders(run: Run) -> Mapping[str, Path]:
    """Return the folder of each data set that the run may use. A folder is checked only when it is looked up."""
    return run.once(f"set folders of {run.experiment}", lambda: _find_set_folders(run))


def _user_set_names(run: Run) -> list[str]:
    return [name for name in set_folders(run) if name in run.config.sets]


def _configured_set(run: Run, name: str) -> DataSet:
    """Return the declaration of a [sets.NAME] of bench.toml, in its stated layout or else in the one that it shows."""
    stated = run.config.format_of(name)
    layout = catalogue.FORMATS[stated] if stated else layout_of(run, _configured_folder(run.config, name))
    if layout is None:
        raise InputError(
            f"{FILE}: [sets.{name}]: the layout of {run.config.sets[name].path} was not recognised. "
            f"Give its `format`: {', '.join(catalogue.FORMATS)}."
        )
    bright = run.config.bright_of(name)
    if bright and not stated and layout.open is None:
        raise InputError(f"{FILE}: [sets.{name}]: only a set of images with boxes takes `bright`.")
    return catalogue.user_set(name, layout, bright)


def declaration_of(run: Run, name: str) -> DataSet:
    """Return the declaration of a set of bench.toml, of a folder in --data, or of a declared set, present or not."""
    if name in run.config.sets:
        return _configured_set(run, name)
    declared = catalogue.all_data_sets().get(name)
    # Copies of ExDark and its like are passed around in the general formats, under the same name.
    may_be_own = declared is None or catalogue.published_in(declared.layout) == declared
    layout = layout_of(run, set_folders(run)[name]) if may_be_own and name in set_folders(run) else None
    if layout and (declared is None or layout is not declared.layout):
        return catalogue.user_set(name, layout)
    if declared is None:
        raise unknown("data set", name, [*run.config.sets, *catalogue.all_data_sets()])
    return declared


def undeclared_folders(run: Run) -> dict[str, Path]:
    """Return the folders in --data that neither the catalogue nor bench.toml names."""
    known = {*catalogue.all_data_sets(), *run.config.sets}
    return {name: set_folders(run)[name] for name in set_folders(run) if name not in known}


def sets_with_role(run: Run, role: str) -> list[DataSet]:
    """Return the data sets that are present and serve in a role unasked: the declared ones, then those of bench.toml.

    A missing set's stand-in takes its place in the order. Where none of these has the role, the other folders of
    --data that are in a layout for it serve.
    """
    folders = set_folders(run)
    uses = {Use.IF_PRESENT, Use.REQUIRED}
    if run.scale.has_stand_ins:
        uses.add(Use.WITH_STAND_INS)
    names = []
    for declared in catalogue.declared_for(role):
        present = [data_set.name for data_set in catalogue.with_stand_ins(declared) if data_set.name in folders]
        if present and declared.use in uses:
            names.append(present[0])

    def with_role(set_names: Iterable[str]) -> list[DataSet]:
        data_sets = [declaration_of(run, name) for name in dict.fromkeys(set_names)]
        return [data_set for data_set in data_sets if role in data_set.roles]

    recognised = (name for name, folder in undeclared_folders(run).items() if layout_of(run, folder))
    return with_role([*names, *_user_set_names(run)]) or with_role(recognised)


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
    if not isinstance(content, Mapping):
        return {data_set.name: Splits(*content)}
    return {catalogue.benchmark_name(data_set, name): splits for name, splits in content.items()}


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
