"""Finding and loading a user's code: `path/to/file.py:Name`, or an entry point."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from modulefinder import ModuleFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from msgspec import Struct

from darkbench_adapters.errors import InputError, PluginError, unknown
from darkbench_adapters.fingerprints import files_digest
from darkbench_adapters.plugins.entry_points import GROUP
from darkbench_adapters.plugins.hooks import closest_hook, stray_hook

Role = Literal["synthesizer", "segmenter", "detector", "enhancer"]
METHODS: dict[Role, str] = {
    "synthesizer": "darken",
    "segmenter": "segment",
    "detector": "detect",
    "enhancer": "enhance",
}


class Source(Struct, frozen=True):
    target: str  # file.py:Name or module:Name
    code: str  # a hash of its own source files
    data: str = ""  # and of the files that it lists in `depends`

    def load(self) -> Any:
        return _load(self.target, self.code)


def is_file_target(name: str) -> bool:
    return name.rpartition(":")[0].lower().endswith(".py")


@contextmanager
def blamed(target: str, kind: type[Exception] = PluginError) -> Iterator[None]:
    """Whatever the user's code raises becomes one line that says where."""
    try:
        yield
    except InputError, PluginError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = Path(__file__).parents[1]
        own = [
            frame
            for frame in frames
            if not Path(frame.filename).is_relative_to(ours) and "contextlib" not in frame.filename
        ]
        own = [frame for frame in own if frame.filename == own[0].filename]
        where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise kind(f"{target}: {type(error).__name__}: {error}{where}") from error


def _own_modules(file: Path) -> dict[str, Path]:
    """The file, and what it imports from its own folder."""
    finder = ModuleFinder([str(file.parent)], excludes=["bench", "darkbench_adapters", "darkbench_reference"])
    finder.run_script(str(file))
    found = {name: getattr(module, "__file__", None) for name, module in sorted(finder.modules.items())}
    return {name: Path(place) for name, place in found.items() if place}


def _source_files(target: str) -> list[Path]:
    place = target.rpartition(":")[0]
    if is_file_target(target):
        if not Path(place).expanduser().is_file():
            raise InputError(f"{place}: no such file.")
        return list(_own_modules(Path(place).expanduser().absolute()).values())
    package = find_spec(place.partition(".")[0])
    if package is None:
        raise InputError(f"{target}: there is no module {place!r}. A plug-in is named as path/to/file.py:Name.")
    folders = package.submodule_search_locations
    return (
        [file for own in folders for file in sorted(Path(own).rglob("*.py"))]
        if folders
        else [Path(str(package.origin))]
    )


def _forget(target: str, name: str, path: Path) -> None:
    """So that an edit counts within one interpreter too. Another module of that name would be run in its place."""
    found = None if "." in name else find_spec(name)
    if found is not None and Path(str(found.origin)).resolve() != path.resolve():
        raise InputError(f"{target}: it imports {path}, but {found.origin} has that name already. Rename one.")
    sys.modules.pop(name, None)


@cache
def _load(target: str, code: str) -> Any:
    place, _, name = target.rpartition(":")
    with blamed(target, InputError):
        if not is_file_target(target):
            return EntryPoint(name, target, GROUP).load()
        file = Path(place).expanduser().absolute()
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        invalidate_caches()
        for beside, path in _own_modules(file).items():
            if beside != "__main__":
                _forget(target, beside, path)
        module = sys.modules[f"plugin_{code}"] = ModuleType(f"plugin_{code}")
        module.__file__ = str(file)
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise InputError(f"{place}: {unknown('name', name, own)}")
    return getattr(module, name)


def locate(target: str) -> Source:
    with blamed(target, InputError):
        code = files_digest(_source_files(target))
        listed = getattr(_load(target, code), "depends", ())
        return Source(target, code, files_digest(map(Path, [listed] if isinstance(listed, str | Path) else listed)))


def role_of(source: Source) -> Role:
    """Return the plug-in's role. Raise InputError if it has none, or has a hook that its role lacks."""
    plugin = source.load()
    roles = [role for role, method in METHODS.items() if callable(getattr(plugin, method, None))]
    if len(roles) == 1 and (isinstance(plugin, type) or roles == ["synthesizer"]):
        kind = plugin if isinstance(plugin, type) else type(plugin)
        if fault := stray_hook(kind, roles[0], _source_files(source.target)):
            raise InputError(f"{source.target}: {fault}")
        return roles[0]
    if not roles and callable(plugin) and not isinstance(plugin, type):
        return "synthesizer"
    message = f"a plug-in is a function f(clip, rng), or a class with one of {', '.join(METHODS.values())}."
    for name in () if roles else dir(plugin):
        if meant := closest_hook(name, METHODS.values()):
            raise InputError(f"{source.target}: {message} It has `{name}`. Did you mean `{meant}`?")
    raise InputError(f"{source.target}: {message}")


def trains(source: Source) -> bool:
    return callable(getattr(source.load(), "losses", None))
