"""From any name that a user may give to its method: built in, an extension's, a plug-in, or an entry of bench.toml."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from bench.runtime.config import FILE, AdapterEntry, read_config
from bench.runtime.extensions import with_extensions
from bench.runtime.scales import Scale
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.fingerprints import files_digest
from darkbench_adapters.method import ENHANCER, ESTIMATOR, SAVED_SETTINGS, SYNTHESIZER, Method, RecipeOptions
from darkbench_adapters.plugins import loading
from darkbench_adapters.plugins.entry_points import installed
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.weights.releases import RELEASES

if TYPE_CHECKING:
    from darkbench_adapters.protocols import Recipe, Synthesizer

THEN = "-then-"  # between an enhancer's name and that of the model behind it

_ALIASES = {"elvis": "ours", "elvis-random": "ours-random"}  # "ours" is the ELVIS paper's word for its own
_LONGEST_FILE_NAME = 255


class Pipeline(NamedTuple):
    """The two names in one such as sci-then-detr."""

    enhancer: str
    model: str


def declared() -> dict[str, Method]:
    """Return the built-in methods and the extensions', by name."""
    return with_extensions(Method, registry.METHODS.values())


def plugin_names() -> list[str]:
    """Return the names that bench.toml and installed packages give to plug-ins."""
    return [*read_config().adapters, *installed()]


def _ready(model: Command | ResultsFile, options: RecipeOptions) -> Recipe[Any]:
    from darkbench_adapters.protocols import Recipe

    return Recipe(ready=model)


def _plugin_recipe(source: loading.Source, options: RecipeOptions) -> Recipe[Any]:
    """Return the plug-in as it is, or if it learns, with the schedule of its task's usual model."""
    from darkbench_adapters.plugins.wrappers import PluginModel
    from darkbench_adapters.protocols import Recipe, Step

    model = PluginModel(source, options.class_names())
    if not loading.trains(source) or options.usual_recipe is None:
        return Recipe(ready=model)
    usual = options.usual_recipe()
    return replace(usual, steps=tuple(Step(model, step.phase) for step in usual.steps), checkpoint=None)


def _plugin(name: str, target: str, depends: Sequence[str] = ()) -> Method:
    from darkbench_adapters.plugins.wrappers import PluginSynthesizer

    source = loading.locate(installed().get(target, target))
    if depends:
        source = replace(source, data=source.data + files_digest(map(Path, depends)))
    role = loading.role_of(source)
    if role == SYNTHESIZER:
        return Method(name, role, target, partial(PluginSynthesizer, source), learns=False)
    return Method(name, role, target, partial(_plugin_recipe, source), learns=loading.trains(source))


def _from_entry(name: str, entry: AdapterEntry) -> Method:
    if entry.use is not None:
        return _plugin(name, entry.use, entry.depends)
    role = str(entry.role)
    model_roles = dict.fromkeys(method.role for method in model_methods())
    if role not in model_roles:
        raise InputError(f"{FILE}: [adapters.{name}]: {unknown('role', role, model_roles)}")
    if entry.command is None:
        place = str(entry.predictions)
        results = ResultsFile(place, files_digest([Path(place).expanduser()]))
        return Method(name, role, place, partial(_ready, results), learns=False, is_results_file=True)
    named_files = [Path(word) for word in entry.command if len(word) <= _LONGEST_FILE_NAME and Path(word).is_file()]
    command = Command(tuple(entry.command), files_digest([*named_files, *map(Path, entry.depends)]))
    return Method(name, role, " ".join(entry.command), partial(_ready, command), learns=False)


def _is_users_name(name: str) -> bool:
    return name in plugin_names() or Path(name, SAVED_SETTINGS).is_file()


def canonical_name(name: str) -> str:
    """Return the name that records and stages use: `ours` for `elvis`, unless the user has a method of that name."""
    is_alias = name.lower() in _ALIASES and name not in declared() and not _is_users_name(name)
    return _ALIASES[name.lower()] if is_alias else name


def _yields_to_user(method: Method) -> bool:
    """People wrap enhancers such as sci under those very names, so theirs take the place of the built-in ones."""
    return method.role == ENHANCER and not method.learns and _is_users_name(method.name)


def is_published_enhancer(name: str) -> bool:
    """Return whether the name stands for one of the built-in enhancers that run with their authors' weights."""
    return name in RELEASES and not _is_users_name(name)


def usual_ready_enhancers() -> list[str]:
    """Return the enhancers that have rows without --rows. A method of the user's has a row only when it is named."""
    return [name for name in registry.USUAL_READY_ENHANCERS if not _is_users_name(name)]


def pipeline(name: str) -> Pipeline | None:
    """Return the parts of a name of the form ENHANCER-then-MODEL, or None for any other name."""
    first, then, rest = name.partition(THEN)
    if not then or name in declared() or _is_users_name(name):
        return None
    enhancer = find(first)
    return Pipeline(first, rest) if enhancer is not None and enhancer.role == ENHANCER else None


def find(name: str, scale: Scale | None = None) -> Method | None:
    """Return the method of that name, if there is one. With a scale, models of other sizes are not found."""
    name = canonical_name(name)
    entries = read_config().adapters
    method = declared().get(name)
    if method is not None and not _yields_to_user(method):
        if name in entries:
            raise InputError(f"{FILE}: [adapters.{name}]: that name is taken by a built-in method. Choose another.")
        return method if scale is None or method.size in (None, scale.models) else None
    if name in entries:
        return _from_entry(name, entries[name])
    if name and Path(name, SAVED_SETTINGS).is_file():
        from darkbench_adapters.saved import saved_method

        return saved_method(name, Path(name))
    if pipeline(name):  # it is two methods
        return None
    if name.lower().endswith(".py"):
        raise InputError(f"{name}: name the function or class too, as {name}:Name.")
    if loading.is_file_target(name) or name in installed():
        return _plugin(name, name)
    return registry.hub_detector(name) if name.startswith(registry.HUB_PREFIX) else None


def model_methods() -> list[Method]:
    """Return the declared methods that serve a task."""
    return [method for method in declared().values() if method.role not in (SYNTHESIZER, ESTIMATOR)]


def model(name: str, scale: Scale, role: str | None = None) -> Method:
    """Return the model of that name, which must have the role if one is given, or raise InputError."""
    method = find(name, scale)
    if method is None:
        fitting = [
            other.name for other in model_methods() if role in (None, other.role) and other.size in (None, scale.models)
        ]
        raise unknown(f"{scale.name}-scale {role or 'model'}", name, [*fitting, *plugin_names()])
    if role not in (None, method.role):
        raise InputError(f"{name}: its role is {method.role}, not {role}.")
    return method


def synthesizer(name: str) -> Synthesizer:
    """Return the synthesizer of that name, or raise InputError."""
    # A built-in one is found without bench.toml, so that no fault in that file can stop `bench.darken`.
    method = registry.METHODS[name] if name in registry.SYNTHESIZERS else find(name)
    if method is None:
        known = [other.name for other in declared().values() if other.role == SYNTHESIZER]
        raise unknown("synthesizer", name, [*known, *plugin_names()])
    if method.role != SYNTHESIZER:
        raise InputError(f"{name}: its role is {method.role}, not synthesizer.")
    adapter: Synthesizer = method.make()
    return adapter


def checkpoint_names(scale: Scale) -> list[str]:
    """Return what a file of weights from elsewhere may stand for at this scale."""
    fitting = [method for method in declared().values() if method.size in (None, scale.models)]
    return list(dict.fromkeys([*(name for method in fitting for name in method.checkpoints), "fid"]))
