"""What is run for each model: its training samples, its inference, and small inputs for a comparison."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from bench.checks.device.footage import Footages
from bench.checks.probes import fixed_clip
from bench.data.embedded.scenes import CLASSES
from bench.data.types import scenes_in
from bench.runtime.seeds import rng_for
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from bench.synthesis.estimators import estimator_recipe, estimator_sample
from bench.synthesis.profile_files import default_bank
from bench.tasks.catalogue import task_of
from bench.tasks.detection.task import usual_detector
from bench.tasks.enhancement.pretraining import UNET, patch_sample
from bench.tasks.task import Draw, Inference, Task
from bench.tasks.training import recipe_of
from darkbench_adapters import registry
from darkbench_adapters.detection.recipes import VARIANTS, with_variant
from darkbench_adapters.errors import unknown
from darkbench_adapters.method import DETECTOR, ENHANCER, ESTIMATOR, SEGMENTER, SYNTHESIZER, Method
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Recipe

if TYPE_CHECKING:
    from torch.nn import Module

_NOD_IN_FULL = "everything"
_ESTIMATOR_FRAMES = 5


class Workload(NamedTuple):
    """One model in one phase of its training, or a model that needs no training."""

    name: str
    adapter: Any
    phase: Phase | None
    sample: Callable[[int], Any]  # a training sample at the recipe's size
    infer: Callable[[Module], int]  # runs on one test unit at the recipe's size, and returns its number of frames
    small_batch: Callable[[], list[Any]]
    small_inference: Callable[[Module], object]


def usual_models(run: Run) -> list[str]:
    """Return the fewest models that together hold every layer and phase of the scale's built-in models."""
    backbones = run.backbones
    segmenters = [
        f"{tracker}-{backbone}{registry.HEAD_SUFFIX}"
        for tracker, transformer in (
            ("minvis", backbones.swin),
            ("genvis", backbones.swin),
            ("dvis-offline", backbones.vit),
        )
        for backbone in (backbones.cnn, transformer)
    ]
    retinanet = usual_detector(run)
    return [*segmenters, "detr-sam2", retinanet, f"{retinanet}+{_NOD_IN_FULL}", "detr", UNET, "sdsd", "vdpnet", "den"]


def _estimator_workload(run: Run, name: str, footages: Footages) -> Workload:
    (step,) = estimator_recipe(run, name).steps
    adapter = step.model
    phase = run.phase(step.phase)
    videos = [video.footage for video in footages.videos.videos]
    sample = partial(estimator_sample, adapter, videos, phase, run.seed)

    def infer(module: Module) -> int:
        adapter.estimate(module, videos[0].first(_ESTIMATOR_FRAMES).read_all())
        return _ESTIMATOR_FRAMES

    def small_inference(module: Module) -> object:
        return adapter.estimate(module, fixed_clip(frames=_ESTIMATOR_FRAMES).frames)

    return Workload(name, adapter, phase, sample, infer, lambda: [sample(0), sample(1)], small_inference)


def _infer(task: Task[Any], adapter: Any, data: Any, inference: Inference, module: Module) -> int:
    (unit,) = task.load(data, task.units(data)[:1], inference)
    output = task.predict(adapter, module, data, unit, inference)
    deque(output, maxlen=0)  # an enhancer makes its frames as they are read
    return scenes_in(data)[0].sides[0].length


def _task_workloads(run: Run, name: str, method: Method, recipe: Recipe[Any], footages: Footages) -> Iterator[Workload]:
    task = task_of(method)
    trial = task.trial
    assert trial is not None
    data = {SEGMENTER: footages.videos, DETECTOR: footages.photos, ENHANCER: footages.pairs}[method.role]
    inference = Inference(recipe.test_side or (task.usual_side(run) if task.usual_side else None))
    ours = registry.synthesizer("ours")
    darkening = Darkening("ours", ours, None, 1.0, default_bank("ours", ours) or {})

    def workload(adapter: Any, phase: Phase | None) -> Workload:
        def sample(number: int) -> Any:
            assert phase is not None
            if method.name == UNET:
                return patch_sample(adapter, footages.photos.photos, phase, run.seed, number)
            return task.sample(data, Draw(adapter, phase, run.seed, number, darkening if phase.dark else None, data))

        clip = fixed_clip(frames=5).clean + rng_for("texture").integers(0, 20, (5, 64, 96, 3), "uint8")
        return Workload(
            name=name,
            adapter=adapter,
            phase=phase,
            sample=sample,
            infer=partial(_infer, task, adapter, data, inference),
            small_batch=partial(trial.batch, adapter, fixed_clip),
            small_inference=lambda module: trial.answer(adapter, module, clip),
        )

    if recipe.ready is not None:
        yield workload(recipe.ready, None)
    for step in recipe.steps:
        yield workload(step.model, run.phase(step.phase))


class Choice(NamedTuple):
    """A model that was named, perhaps with one of NOD's variants."""

    name: str
    method: Method
    variant: str | None


def choose(run: Run, name: str) -> Choice:
    """Return the built-in model of that name, or raise InputError."""
    known = {
        method.name: method
        for method in registry.METHODS.values()
        if method.role != SYNTHESIZER and method.size in (None, run.scale.models)
    }
    detector, _, variant = name.partition("+")
    if variant in VARIANTS and detector in known and known[detector].role == DETECTOR:
        return Choice(name, known[detector], variant)
    if name not in known:
        raise unknown(f"{run.scale.name}-scale model", name, known)
    return Choice(name, known[name], None)


def workloads(run: Run, choices: Sequence[Choice], footages: Footages) -> list[Workload]:
    """Return a workload for each phase of these models. A phase that several share stands once."""
    found: list[Workload] = []
    for name, method, variant in choices:
        if method.role == ESTIMATOR:
            found.append(_estimator_workload(run, name, footages))
            continue
        recipe = recipe_of(run, task_of(method), method, lambda: CLASSES)
        if variant:
            recipe = with_variant(recipe, VARIANTS[variant], run.scale.models)
        for workload in _task_workloads(run, name, method, recipe, footages):
            if not any((workload.adapter, workload.phase) == (other.adapter, other.phase) for other in found):
                found.append(workload)
    return found
