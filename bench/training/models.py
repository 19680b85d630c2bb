"""From a recipe to trained weights: one stage a phase, each shared by every row that needs it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from bench.data.checking import absent
from bench.runtime import processes
from bench.runtime.seeds import derive
from bench.stages.cache import EVENTS, Notes, Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.phases import Phase
from darkbench_adapters.plugins.external import ResultsFile
from darkbench_adapters.protocols import Learner, Predictor, Recipe

if TYPE_CHECKING:
    from torch.nn import Module


WEIGHTS = "model.safetensors"


class Feed(NamedTuple):
    """What one phase trains on."""

    label: str
    settings: Mapping[str, Any]
    inputs: Sequence[Stage[Any] | None]
    sampler: Callable[[], Callable[[int], Any]]  # called only when training is really needed
    parts: Sequence[Stage[Path] | None] = ()  # among the inputs: weights of parts that were trained apart


@dataclass(frozen=True)
class TrainedModel[Used: Predictor]:
    name: str
    model: Used
    weights: Stage[Path] | None  # None for a model that comes ready
    classes: Callable[[], int] = lambda: 0
    test_side: int | None = None
    imported: bool = False
    parts: Mapping[str, TrainedModel[Any]] = field(default_factory=dict)  # submodules that were trained apart

    @property
    def kind(self) -> Literal["retrained", "rescored", "ready"]:
        if self.imported or isinstance(self.model, ResultsFile):
            return "rescored"
        return "retrained" if self.stages else "ready"

    @property
    def stages(self) -> list[Stage[Path]]:
        """Where its weights come from."""
        return [own.weights for own in (self, *self.parts.values()) if own.weights is not None]

    @property
    def has_authors_weights(self) -> bool:
        """Whether it, or a part of it, is a given checkpoint, which must run as its authors ran it."""
        return self.imported or any(part.has_authors_weights for part in self.parts.values())

    @property
    def needs(self) -> Sequence[str]:
        """The pretrained weights that it downloads when it is run."""
        if self.parts:
            return [name for part in self.parts.values() for name in part.needs]
        return () if self.weights else _downloads(self.model)

    def settings(self, run: Run) -> dict[str, Any]:
        """With `stages`, all that its predictions depend on."""
        precision = "float32" if self.has_authors_weights else run.settings.precision
        return {"precision": precision} | ({"model": describe(self.model)} if self.weights is None else {})

    @contextmanager
    def running(self, run: Run) -> Iterator[tuple[Module, dict[str, str]]]:
        """The module ready for inference, and the conditions that it runs under."""
        import torch
        from safetensors.torch import load_file

        from bench.runtime import devices

        devices.seed_generators(derive("inference"))
        module, device = self.model.build(self.classes()), devices.pick_device(run.device)
        if self.weights is not None:
            module.load_state_dict(load_file(self.weights.value))
        for path, part in self.parts.items():
            if part.weights is not None:
                module.get_submodule(path).load_state_dict(load_file(part.weights.value))
        precision = "float32" if self.has_authors_weights else _precision(run, self.model)
        with torch.no_grad(), devices.autocast(device, precision):
            yield devices.place(module, device, self.model).eval(), devices.conditions(device, precision)


def _downloads(adapter: object) -> Sequence[str]:
    """Return the pretrained weights that an adapter starts from."""
    pretrained = getattr(adapter, "pretrained", None)
    return getattr(adapter, "needs", [pretrained] if pretrained else [])


def _precision(run: Run, adapter: object) -> str:
    return "float32" if getattr(adapter, "as_written", False) else run.settings.precision


def describe(adapter: Any) -> dict[str, Any]:
    return {"adapter": type(adapter).__name__, "version": adapter.version, "settings": adapter}


def _save(module: Module, folder: Path) -> None:
    from safetensors.torch import save

    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    # One key only: several are written in any order, and equal weights should have equal hashes.
    (folder / WEIGHTS).write_bytes(save(tensors, metadata={"darkbench_format": "1"}))


def _authors_file(run: Run, name: str) -> Stage[Path]:
    if name not in run.weights:
        advice = f"The authors' checkpoint {name!r} is needed. Pass --weights {name}=FILE, or name it in bench.toml."
        return absent(run.cache, name, advice)
    file = run.weights[name]
    settings = {"name": name, "sha256": run.once(f"digest of {name}", lambda: file_digest(file))}
    return run.cache.stage("checkpoint", name, settings, [], None, lambda _: file, needs=[name])


def _import_stage(
    run: Run, name: str, model: Learner[Any], classes: Callable[[], int], data: Stage[Any] | None, *, whole: bool
) -> Stage[Path]:
    file, label = _authors_file(run, name), f"the authors' checkpoint {name}"

    def build(folder: Path) -> Notes:
        import torch

        torch.manual_seed(derive(run.seed, "new parts"))
        module = model.build(classes())
        model.import_weights(module, file.value, whole=whole)
        _save(module, folder)
        return {"start": label}

    settings = {"version": 2, "model": describe(model), "seed": None if whole else run.seed}
    return run.cache.stage("import", label, settings, [file, data], build, lambda folder: folder / WEIGHTS)


def imported[Model: Learner[Any]](
    run: Run, name: str, model: Model, classes: Callable[[], int] = lambda: 0, data: Stage[Any] | None = None
) -> TrainedModel[Model]:
    """The authors' own weights for a whole model, to be scored without training. `data` decides the classes."""
    return TrainedModel(name, model, _import_stage(run, name, model, classes, data, whole=True), classes, imported=True)


def trained[Model: Learner[Any]](
    run: Run,
    name: str,
    recipe: Recipe[Model],
    feed: Callable[[Model, Phase], Feed],
    classes: Callable[[], int] = lambda: 0,
    data: Stage[Any] | None = None,
) -> TrainedModel[Model]:
    start = None
    if recipe.checkpoint is not None:
        start = _import_stage(run, recipe.checkpoint, recipe.steps[0].model, classes, data, whole=False)
    for step in recipe.steps:
        phase = run.phase(step.phase)
        if phase.batch % processes.count():
            raise InputError(f"{processes.count()} processes cannot share a batch of {phase.batch}. Use --set batch=N.")
        start = _phase_stage(run, name, step.model, phase, feed(step.model, phase), start, classes)
    return TrainedModel(name, recipe.model, start, classes, recipe.test_side)


def _phase_stage(
    run: Run,
    name: str,
    model: Learner[Any],
    phase: Phase,
    feed: Feed,
    start: Stage[Path] | None,
    classes: Callable[[], int],
) -> Stage[Path]:
    def build(folder: Path) -> Notes:
        from safetensors.torch import load_file

        from bench.runtime import devices
        from bench.training import loop

        devices.seed_generators(derive(run.seed, phase.name, "weights"))
        module = model.build(classes())
        if start is None:
            model.initialise(module)
            origin = model.pretrained or "random weights"
        else:  # a later phase may add parts, but drops none
            module.load_state_dict(module.state_dict() | load_file(start.value))
            origin = start.label
        for part in filter(None, feed.parts):
            module.load_state_dict(module.state_dict() | load_file(part.value))
        run_name = re.sub(r"[^\w+.]+", "-", f"{label}, seed {run.seed}")[:120]
        resume, device = folder / "resume.pt", devices.pick_device(run.device)
        notes = loop.train(
            model,
            module,
            phase,
            feed.sampler(),
            seed=run.seed,
            device=device,
            precision=_precision(run, model),
            resume=resume,
            events=run.cache.root / EVENTS / f"{run_name}-{folder.stem}",
        )
        if processes.is_main():
            _save(module, folder)
            resume.unlink(missing_ok=True)
        return notes | {"start": origin}

    settings = {
        "version": 1,
        "model": describe(model),
        "phase": phase,
        "data": feed.settings,
        "seed": run.seed,
        "precision": run.settings.precision,
    }
    label = f"{name if phase.dark else name.removesuffix('+elvis')}, {phase.name} on {feed.label}"
    needs = _downloads(model) if start is None else []
    return run.cache.stage(
        "train",
        label,
        settings,
        [start, *feed.inputs],
        build,
        lambda folder: folder / WEIGHTS,
        together=True,
        needs=needs,
    )
