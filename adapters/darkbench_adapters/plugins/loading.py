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
from typing import Any

from msgspec import Struct

from darkbench_adapters.errors import InputError, PluginError, unknown
from darkbench_adapters.fingerprints import files_digest
from darkbench_adapters.plugins.entry_points import GROUP
from darkbench_adapters.plugins.hooks import closest_hook, stray_hook

# The method by which a plug-in's role is recognised.
METHODS = {
    "synthesizer": "darken",
    "segmenter": "segment",
    "detector": "detect",
    "enhancer": "enhance",
}


class Source(Struct, frozen=True):
    """Where a plug-in is, with hashes of all the files that can change its results."""

    target: str  # file.py:Name or module:Name
    code: str  # a hash of its source files
    data: str = ""  # a hash of the files that it lists in `depends`

    def load(self) -> Any:
        """Return the user's function or class. Each version of its code is run once in a process."""
        return _load(self.target, self.code)


def is_file_target(name: str) -> bool:
    """Return whether the name has the form `path/to/file.py:Name`."""
    return name.rpartition(":")[0].lower().endswith(".py")


@contextmanager
def plugin_errors(target: str, error_type: type[Exception] = PluginError) -> Iterator[None]:
    """Re-raise whatever the user's code raises as a one-line error that names the plug-in, its file and its line."""
    try:
        yield
    except InputError, PluginError:
        raise
    except (Exception, SystemExit) as error:
        raise error_type(f"{target}: {type(error).__name__}: {error}{_location(error)}") from error


def _location(error: BaseException) -> str:
    """Return " (file, line N)" for the last line run in the traceback's first file outside this package, if any."""
    package = Path(__file__).parents[1]
    outside = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(package) and "contextlib" not in frame.filename
    ]
    if not outside:
        return ""
    in_user_file = [frame for frame in outside if frame.filename == outside[0].filename]
    last = in_user_file[-1]
    return f" ({Path(last.filename).name}, line {last.lineno})"


def _local_modules(file: Path) -> dict[str, Path]:
    """Return the paths, by module name, of the file itself (as `__main__`) and of what it imports from its folder."""
    finder = ModuleFinder([str(file.parent)], excludes=["bench", "darkbench_adapters", "darkbench_reference"])
    finder.run_script(str(file))
    paths = {name: getattr(module, "__file__", None) for name, module in sorted(finder.modules.items())}
    return {name: Path(path) for name, path in paths.items() if path}


def _source_files(target: str) -> list[Path]:
    """Return the plug-in's source files: a file with its local imports, or all of an installed package."""
    location = target.rpartition(":")[0]
    if is_file_target(target):
        file = Path(location).expanduser().absolute()
        if not file.is_file():
            raise InputError(f"{location}: no such file.")
        return list(_local_modules(file).values())

    package = find_spec(location.partition(".")[0])
    if package is None:
        raise InputError(f"{target}: there is no module {location!r}. A plug-in is named as path/to/file.py:Name.")
    if not package.submodule_search_locations:
        return [Path(str(package.origin))]
    files = []
    for folder in package.submodule_search_locations:
        files.extend(sorted(Path(folder).rglob("*.py")))
    return files


def _unload(target: str, name: str, path: Path) -> None:
    """Drop a local module from `sys.modules`, so that an edit to it counts within one interpreter too."""
    spec = None if "." in name else find_spec(name)
    # Another module of that name would be run in its place.
    if spec is not None and Path(str(spec.origin)).resolve() != path.resolve():
        raise InputError(f"{target}: it imports {path}, but {spec.origin} has that name already. Rename one.")
    sys.modules.pop(name, None)


def _run_file(target: str, file: Path, module_name: str) -> ModuleType:
    """Run the file as a new module, which can import the modules beside it."""
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    invalidate_caches()
    for name, path in _local_modules(file).items():
        if name != "__main__":
            _unload(target, name, path)
    module = ModuleType(module_name)
    module.__file__ = str(file)
    sys.modules[module_name] = module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


@cache
def _load(target: str, code_hash: str) -> Any:
    location, _, name = target.rpartition(":")
    with plugin_errors(target, InputError):
        if not is_file_target(target):
            return EntryPoint(name, target, GROUP).load()
        module = _run_file(target, Path(location).expanduser().absolute(), f"plugin_{code_hash}")
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise InputError(f"{location}: {unknown('name', name, defined)}")
    return getattr(module, name)


def locate(target: str) -> Source:
    """Load the plug-in of this name and return its `Source`. Raise InputError if it cannot be loaded."""
    with plugin_errors(target, InputError):
        code_hash = files_digest(_source_files(target))
        depends = getattr(_load(target, code_hash), "depends", ())
        paths = [depends] if isinstance(depends, str | Path) else depends
        return Source(target, code_hash, files_digest(Path(path) for path in paths))


def role_of(source: Source) -> str:
    """Return the plug-in's role. Raise InputError if it has none, or has a hook that its role lacks."""
    plugin = source.load()
    is_class = isinstance(plugin, type)
    roles = [role for role, method in METHODS.items() if callable(getattr(plugin, method, None))]
    if not roles and callable(plugin) and not is_class:
        return "synthesizer"

    # Only a synthesizer may be an instance, since a model is built anew for each use.
    if len(roles) == 1 and (is_class or roles == ["synthesizer"]):
        fault = stray_hook(plugin if is_class else type(plugin), roles[0], _source_files(source.target))
        if fault:
            raise InputError(f"{source.target}: {fault}")
        return roles[0]

    message = f"a plug-in is a function f(clip, rng), or a class with one of {', '.join(METHODS.values())}."
    if not roles:
        for name in dir(plugin):
            if intended := closest_hook(name, METHODS.values()):
                raise InputError(f"{source.target}: {message} It has `{name}`. Did you mean `{intended}`?")
    raise InputError(f"{source.target}: {message}")


def trains(source: Source) -> bool:
    """Return whether the plug-in can be trained, which it can if it has `losses`."""
    return callable(getattr(source.load(), "losses", None))
