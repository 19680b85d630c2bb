"""The weights of the published enhancers: their authors' files, downloaded or given, or the user's own."""

from pathlib import Path
from typing import Any

from bench.runtime import methods
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.training.models import DOWNLOAD, TrainedModel, describe, imported
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError
from darkbench_adapters.weights import pretrained
from darkbench_adapters.weights.downloads import RowUnavailable, WeightsUnavailable
from darkbench_adapters.weights.releases import RELEASES
from darkbench_adapters.weights.storing import WEIGHTS, write_weights


def _has_own_checkpoint(run: Run, name: str) -> bool:
    """Return whether --weights gives a published enhancer a file other than its authors'."""
    file = run.weights.get(name)
    if file is None or RELEASES[name].file.matches(file):
        return False
    for other, release in RELEASES.items():
        if release.file.matches(file):
            raise InputError(f"{file}: these are the weights of {other}, not of {name}. Use --weights {other}=FILE.")
    return True


def _released_weights(run: Run, name: str, adapter: Any) -> Stage[Path]:
    """Return the stage that converts the authors' file. It is the same stage whether that is given or downloaded."""
    given = run.weights.get(name)

    def build(folder: Path) -> None:
        try:
            file = given or pretrained.fetch(name)
        except WeightsUnavailable as error:
            raise RowUnavailable(f"{error} with --weights {name}=FILE") from error
        module = adapter.build(0)
        adapter.import_weights(module, file, whole=True)
        write_weights(module, folder)

    label = f"the authors' weights of {name}"
    settings = {"version": 1, "model": describe(adapter), "sha256": RELEASES[name].file.sha256}
    needs = [] if given else [name]
    return run.cache.stage(DOWNLOAD, label, settings, [], build, lambda folder: folder / WEIGHTS, needs=needs)


def published_enhancer(run: Run, name: str) -> TrainedModel[Any]:
    """Return one of `RELEASES`, with the checkpoint that --weights gives or else with its authors'."""
    recipe = registry.recipe(name, run.scale.models)
    if _has_own_checkpoint(run, name):
        return imported(run, name, recipe)
    return TrainedModel(name, recipe.model, _released_weights(run, name, recipe.model))


def why_left_empty(run: Run, name: str) -> str | None:
    """Return why a table's usual row with this enhancer is not run, or None if it is.

    Only --rows and --fetch start a download, so that no table waits on the network for a row that nobody asked for.
    """
    if not methods.is_published_enhancer(name) or name in run.weights or run.rows or run.is_fetching:
        return None
    file = RELEASES[name].file
    weights = published_enhancer(run, name).weights
    assert weights is not None
    if file.matches(file.path) or run.cache.holds(weights):
        return None
    return f"{name} has no weights here; download them with --fetch, or give them with --weights {name}=FILE"


def about_enhancer(run: Run, name: str) -> str:
    """Return a few words on an enhancer for its row's note, with its training data and its licence if it has them."""
    if methods.is_published_enhancer(name) and _has_own_checkpoint(run, name):
        return f"{RELEASES[name].source.title}, with a given checkpoint whose training data and licence are unknown"
    method = methods.model(name, run.scale)
    # A plug-in's summary is its path or its command, which a published record should not hold.
    return method.summary if method is methods.declared().get(name) else "an enhancer from elsewhere"
