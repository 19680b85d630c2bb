"""From a recipe to trained weights: one stage a phase, each shared by every row that needs it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec.structs import replace

from bench.data.checking import absent
from bench.runtime import processes
from bench.runtime.extensions import code_behind
from bench.runtime.seeds import derive
from bench.stages.cache import EVENTS, Notes, Stage, digest
from bench.stages.costs import Cost, Work
from bench.stages.run import Run
from darkbench_adapters.errors import InputError
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.phases import Phase
from darkbench_adapters.plugins.external import ResultsFile
from darkbench_adapters.protocols import Learner, Predictor, Recipe, Synthesizer
from darkbench_adapters.registry import HEAD_SUFFIX
from darkbench_adapters.weights.storing import WEIGHTS, write_weights

if TYPE_CHECKING:
    from torch.nn import Module

DOWNLOAD = "download"  # the kind of stage that holds published weights

type ClassCount = Callable[[], int]  # a function, since asking may mean generating the data


class Feed(NamedTuple):
    """What one phase trains on."""

    label: str
    settings: Mapping[str, Any]
    inputs: Sequence[Stage[Any] | None]  # the data first
    sampler: Callable[[int], Callable[[int], Any]]  # from a seed to a sample's maker; called only for a real training
    parts: Sequence[Stage[Path] | None] = ()  # among the inputs: weights of parts that were trained apart
    trial_sampler: Callable[[int], Callable[[int], Any]] | None = None  # where `sampler` needs something trained
    frame_bytes: Callable[[], int] | None = None  # the room that its decoded frames take in the cache


def _no_classes() -> int:
    return 0


def describe(adapter: Predictor | Synthesizer) -> dict[str, Any]:
    """Return all of an adapter that can change a result, for a stage's key."""
    return {"adapter": adapter.kind, "version": adapter.version, "settings": adapter, **code_behind(adapter)}


def _downloads(adapter: object) -> Sequence[str]:
    """Return the pretrained weights that an adapter starts from."""
    pretrained = getattr(adapter, "pretrained", None)
    return getattr(adapter, "needs", [pretrained] if pretrained else [])


def precision_for(run: Run, adapter: object) -> str:
    """Return the run's precision, or float32 for code from elsewhere that was not written for a lower one."""
    needs_float32 = getattr(adapter, "is_third_party", False) and not getattr(adapter, "allows_mixed_precision", False)
    return "float32" if needs_float32 else run.settings.precision


@dataclass(frozen=True)
class TrainedModel[Adapter: Predictor]:
    """A model that can be run, with the stages that make its weights."""

    name: str
    adapter: Adapter
    weights: Stage[Path] | None = None  # None for a model that comes ready
    class_count: ClassCount = _no_classes
    test_side: int | None = None
    imported: bool = False  # its weights are a given checkpoint
    parts: Mapping[str, TrainedModel[Any]] = field(default_factory=dict)  # submodules that were trained apart

    @property
    def kind(self) -> Literal["retrained", "rescored", "ready"]:
        """The kind of its row in a table."""
        if self.imported or self.is_results_file:
            return "rescored"
        sources = {stage.kind for stage in self.stages} - {DOWNLOAD}
        if not sources:
            return "ready"
        return "rescored" if sources == {"import"} else "retrained"

    @property
    def is_results_file(self) -> bool:
        """Whether it is only a file of results, for one test set."""
        return isinstance(self.adapter, ResultsFile)

    @property
    def stages(self) -> list[Stage[Path]]:
        """The stages that its weights and its parts' come from."""
        return [model.weights for model in (self, *self.parts.values()) if model.weights is not None]

    @property
    def has_authors_weights(self) -> bool:
        """Whether it, or a part of it, is a given checkpoint, which must run as its authors ran it."""
        return self.imported or any(part.has_authors_weights for part in self.parts.values())

    @property
    def needs(self) -> Sequence[str]:
        """The pretrained weights that it downloads when it is run."""
        if self.parts:
            return [name for part in self.parts.values() for name in part.needs]
        return () if self.weights else _downloads(self.adapter)

    def settings(self, run: Run) -> dict[str, Any]:
        """Return all that its predictions depend on, besides its `stages`."""
        settings: dict[str, Any] = {"precision": "float32" if self.has_authors_weights else run.settings.precision}
        if self.weights is None:
            settings["model"] = describe(self.adapter)
        if self.parts:
            settings["parts"] = {path: describe(part.adapter) for path, part in self.parts.items()}
        return settings

    def module(self) -> Module:
        """Return the module with its weights, on the CPU."""
        from safetensors.torch import load_file

        from bench.runtime import devices

        devices.seed_generators(derive("inference"))
        module = self.adapter.build(self.class_count())
        if self.weights is not None:
            module.load_state_dict(load_file(self.weights.value))
        for path, part in self.parts.items():
            if part.weights is not None:
                module.get_submodule(path).load_state_dict(load_file(part.weights.value))
        return module

    @contextmanager
    def running(self, run: Run) -> Iterator[tuple[Module, dict[str, str]]]:
        """Yield the module ready for inference, and the conditions that it runs under."""
        import torch

        from bench.runtime import devices

        module = self.module()
        device = devices.pick_device(run.device)
        precision = "float32" if self.has_authors_weights else precision_for(run, self.adapter)
        with torch.no_grad(), devices.autocast(device, precision):
            yield devices.move_to_device(module, device, self.adapter).eval(), devices.conditions(device, precision)


def saved_folder(run: Run, model: TrainedModel[Any], classes: Sequence[str]) -> Stage[Path]:
    """Return the stage whose folder holds the model in the form that leaves darkbench."""
    from darkbench_adapters import saved

    def build(folder: Path) -> None:
        saved.save(model.adapter, model.module(), classes, model.test_side, folder)

    settings = {"format": saved.FORMAT, "classes": classes, "side": model.test_side}
    return run.cache.stage("save", model.name, settings, model.stages, build, lambda folder: folder)


def _weights_in(folder: Path) -> Path:
    return folder / WEIGHTS


def _authors_file(run: Run, name: str) -> Stage[Path]:
    if name not in run.weights:
        advice = f"The authors' checkpoint {name!r} is needed. Pass --weights {name}=FILE, or name it in bench.toml."
        return absent(run.cache, name, advice)
    file = run.weights[name]
    settings = {"name": name, "sha256": run.once(f"digest of {name}", lambda: file_digest(file))}
    return run.cache.stage("checkpoint", name, settings, [], None, lambda _: file, needs=[name])


def _import_stage(
    run: Run, name: str, adapter: Learner[Any], class_count: ClassCount, data: Stage[Any] | None, *, whole: bool
) -> Stage[Path]:
    """Return the stage that converts a checkpoint: of this very model if `whole`, else of the one it starts from."""
    file = _authors_file(run, name)
    label = f"the authors' checkpoint {name}"

    def build(folder: Path) -> Notes:
        import torch

        torch.manual_seed(derive(run.seed, "new parts"))
        module = adapter.build(class_count())
        adapter.import_weights(module, file.value, whole=whole)
        write_weights(module, folder)
        return {"start": label}

    settings = {"version": 2, "model": describe(adapter), "seed": None if whole else run.seed}
    return run.cache.stage("import", label, settings, [file, data], build, _weights_in)


def imported[Adapter: Learner[Any]](
    run: Run, name: str, recipe: Recipe[Adapter], class_count: ClassCount = _no_classes, data: Stage[Any] | None = None
) -> TrainedModel[Adapter]:
    """Return the recipe's model with the checkpoint `name` in place of a training. `data` decides its classes."""
    weights = _import_stage(run, name, recipe.model, class_count, data, whole=True)
    return TrainedModel(name, recipe.model, weights, class_count, recipe.test_side, imported=True)


def trained[Adapter: Learner[Any]](
    run: Run,
    name: str,
    recipe: Recipe[Adapter],
    feed: Callable[[Adapter, Phase], Feed],
    class_count: ClassCount = _no_classes,
    data: Stage[Any] | None = None,
) -> TrainedModel[Adapter]:
    """Return the recipe's model, with one stage for each of its phases. Nothing is trained until it is needed."""
    weights = None
    if recipe.checkpoint is not None:
        weights = _import_stage(run, recipe.checkpoint, recipe.steps[0].model, class_count, data, whole=False)
    for step in recipe.steps:
        phase = run.phase(step.phase)
        if phase.batch % processes.count():
            raise InputError(f"{processes.count()} processes cannot share a batch of {phase.batch}. Use --set batch=N.")
        seeded = run if phase.dark else run.for_shared_training()
        weights = _phase_stage(seeded, name, step.model, phase, feed(step.model, phase), weights, class_count)
    return TrainedModel(name, recipe.model, weights, class_count, recipe.test_side)


def _starting_module(adapter: Learner[Any], class_count: int, start: Stage[Path] | None, feed: Feed) -> Module:
    from safetensors.torch import load_file

    module = adapter.build(class_count)
    if start is None:
        adapter.initialise(module)
    for weights in filter(None, (start, *feed.parts)):  # a later phase may add parts, but drops none
        module.load_state_dict(module.state_dict() | load_file(weights.value))
    return module


def _phase_stage(
    run: Run,
    name: str,
    adapter: Learner[Any],
    phase: Phase,
    feed: Feed,
    start: Stage[Path] | None,
    class_count: ClassCount,
) -> Stage[Path]:
    # Rows with and without the ELVIS head share their clean phases.
    label = f"{name if phase.dark else name.removesuffix(HEAD_SUFFIX)}, {phase.name} on {feed.label}"

    def build(folder: Path) -> Notes:
        from bench.runtime import devices
        from bench.training import loop

        devices.seed_generators(derive(run.seed, phase.name, "weights"))
        module = _starting_module(adapter, class_count(), start, feed)
        curve_name = re.sub(r"[^\w+.]+", "-", f"{label}, seed {run.seed}")[:120]
        resume = folder / "resume.pt"
        notes = loop.train(
            adapter,
            module,
            phase,
            feed.sampler(derive(run.seed, phase.name)),
            seed=run.seed,
            device=devices.pick_device(run.device),
            precision=precision_for(run, adapter),
            resume=resume,
            events=run.cache.root / EVENTS / f"{curve_name}-{folder.stem}",
        )
        if processes.is_main():
            write_weights(module, folder)
            resume.unlink(missing_ok=True)
        return notes | {"start": start.label if start else adapter.pretrained or "random weights"}

    def trial() -> Cost:
        from bench.training.timing import training_cost

        sample = (feed.trial_sampler or feed.sampler)(run.seed)
        cost = training_cost(run, adapter, adapter.build(class_count()), phase, sample)
        return replace(cost, frame_bytes=feed.frame_bytes()) if feed.frame_bytes else cost

    data = feed.inputs[0]
    work = Work(digest([describe(adapter), phase, run.settings.precision, data and data.key]), trial)
    settings = {
        "version": 1,
        "model": describe(adapter),
        "phase": phase,
        "data": feed.settings,
        "seed": run.seed,
        "precision": run.settings.precision,
    }
    needs = _downloads(adapter) if start is None else []
    return run.cache.stage(
        "train", label, settings, [start, *feed.inputs], build, _weights_in, together=True, needs=needs, work=work
    )
