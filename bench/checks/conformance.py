"""`bench adapter check`: what every adapter must do, built in or not."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.checks.probes import fixed_clip
from bench.data.embedded.scenes import CLASSES
from bench.media.footage import save_frames, saved_frames
from bench.runtime import methods
from bench.runtime.scales import SMOKE
from bench.runtime.seeds import rng_for
from bench.scoring.coco_json import Category
from bench.stages.run import Run, make_run
from bench.synthesis.measuring import adapt_bank, measure_bank
from bench.synthesis.profile_files import default_bank, rounded
from bench.tasks.catalogue import task_of
from bench.tasks.evaluation import predicting
from bench.tasks.task import Inference, Task, Trial
from bench.tasks.training import recipe_of
from bench.tasks.trials import require
from bench.training.models import TrainedModel
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.method import SYNTHESIZER, Method
from darkbench_adapters.plugins.external import Command
from darkbench_adapters.plugins.loading import METHODS
from darkbench_adapters.plugins.wrappers import PluginModel
from darkbench_adapters.protocols import Clip, Synthesizer

type Checks = Iterator[tuple[str, Callable[[], object]]]  # what is checked, and a function that raises if it fails


class Verdict(NamedTuple):
    """The outcome of one check."""

    check: str
    passed: bool
    cause: str


def _usual_clip() -> Clip:
    return fixed_clip(frames=5).clean


def _awkward_clips() -> dict[str, Clip]:
    clip = _usual_clip()
    return {
        "a clip": clip,
        "one frame": clip[:1].copy(),
        "an odd size": clip[:, :37, :51].copy(),
        "black frames": np.zeros_like(clip),
    }


def _require_untouched_input(call: Callable[[Clip], object]) -> None:
    clip = _usual_clip()
    call(clip)
    require((clip == _usual_clip()).all(), "it wrote into its input")


def _stored_profile(name: str, synthesizer: Synthesizer, clip: Clip, seed: int) -> Any:
    """Return a drawn profile, as it would be read back from a profile file."""
    if synthesizer.measures:
        night = rng_for("night").poisson(fixed_clip().clean / 8).astype(np.uint8)
        bank = adapt_bank(synthesizer, measure_bank(synthesizer, {"night": night}), [clip])
    else:
        bank = default_bank(name, synthesizer) or {}
    drawn = msgspec.json.decode(msgspec.json.encode(rounded(synthesizer.draw(rng_for(seed), bank, len(clip)))))
    synthesizer.check(drawn, len(clip))
    return drawn


def _synthesizer_checks(name: str, synthesizer: Synthesizer) -> Checks:
    profile = partial(_stored_profile, name, synthesizer)
    usual = _usual_clip()

    def darken(clip: Clip, seed: int = 0) -> Clip:
        return synthesizer.darken(clip, profile(clip, seed), seed)

    def keeps_shape(clip: Clip) -> None:
        dark = darken(clip)
        require(dark.dtype == np.uint8 and dark.shape == clip.shape, f"it gave {dark.dtype} {dark.shape}")

    def repeats() -> None:
        require((darken(usual) == darken(usual)).all(), "it draws from another generator than the given one")

    def changes() -> None:
        require(any((darken(usual) != darken(usual, seed)).any() for seed in (1, 2, 3)), "it ignores its seed")

    def without_copying(clip: Clip) -> object:
        return getattr(synthesizer, "darken_unchecked", synthesizer.darken)(clip, profile(clip, 0), 0)

    def same_in_parts() -> None:
        starts = range(0, len(usual), 2)
        parts = [synthesizer.darken(usual[first : first + 2], profile(usual, 0), 0, first) for first in starts]
        cause = "the noise of a frame must follow from the seed and its index"
        require((np.concatenate(parts) == darken(usual)).all(), cause)

    for what, example in _awkward_clips().items():
        yield f"gives uint8 of the same shape for {what}", partial(keeps_shape, example)
    yield "repeats with the same seed", repeats
    yield "changes with the seed", changes
    yield "leaves its input as it is", partial(_require_untouched_input, without_copying)
    if not synthesizer.whole_clips:
        yield "gives the same frames in parts as whole", same_in_parts


def _build(adapter: Any) -> Any:
    from bench.runtime.devices import seed_generators

    seed_generators(0)
    return adapter.build(len(CLASSES))


def _require_same_start(adapter: Any) -> None:
    import torch

    first = _build(adapter).state_dict()
    second = _build(adapter).state_dict()
    require(all(torch.equal(first[key], second[key]) for key in first), "its weights do not follow from PyTorch's seed")


def _require_gradient(trial: Trial, adapter: Any) -> None:
    import torch

    module = _build(adapter).train()
    losses = adapter.losses(module, trial.batch(adapter, fixed_clip), 0.0)
    total = torch.stack(list(losses.values())).sum()
    require(total.isfinite(), "the loss is not finite")
    total.backward()
    gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
    are_finite = all(gradient.isfinite().all() for gradient in gradients)
    require(are_finite and any(gradient.any() for gradient in gradients), "no finite gradient reaches its weights")


def _model_checks(method: Method, trial: Trial, adapter: Any) -> Checks:
    import torch

    built: list[Any] = []

    @torch.no_grad()
    def answer(clip: Clip) -> Any:
        return trial.answer(adapter, built[0], clip)

    @torch.no_grad()
    def without_copying(clip: Clip) -> object:
        if isinstance(adapter, PluginModel):
            return adapter.call(built[0], METHODS[method.role], trial.hook_input(adapter, clip))
        return answer(clip)

    yield "builds", lambda: built.append(_build(adapter).eval())
    if not built:
        return
    for what, example in _awkward_clips().items():
        yield f"answers in the right shapes and types for {what}", partial(answer, example)
    yield "repeats its answer", lambda: require(answer(_usual_clip()) == answer(_usual_clip()), "its answer is random")
    yield "leaves its input as it is", partial(_require_untouched_input, without_copying)
    if method.learns:
        yield "starts alike from the same seed", partial(_require_same_start, adapter)
        yield "gives a finite loss and gradient, with an empty sample too", partial(_require_gradient, trial, adapter)


def _command_results(run: Run, task: Task[Any], model: TrainedModel[Command]) -> list[bytes]:
    """Return the files that a command's answer for one small clip is stored as."""
    assert task.on_footage is not None
    with TemporaryDirectory() as scratch:
        frames = Path(scratch, "frames")
        results = Path(scratch, "results")
        save_frames(frames, fixed_clip().clean)
        categories = [Category(number, name) for number, name in enumerate(CLASSES, start=1)]
        test = task.on_footage.unlabelled(saved_frames("clip", frames), categories)
        results.mkdir()
        with predicting(run, task, model, test, Inference()) as outputs:
            task.save(outputs.by_unit, results)
        return [file.read_bytes() for file in sorted(results.rglob("*")) if file.is_file()]


def _command_checks(run: Run, task: Task[Any], model: TrainedModel[Command]) -> Checks:
    answer = partial(_command_results, run, task, model)
    first: list[list[bytes]] = []
    yield "runs, and writes well-formed results", lambda: first.append(answer())
    if first:
        yield "repeats its answer", lambda: require(answer() == first[0], "its answer is random")


def _checks(method: Method) -> Checks:
    if method.role == SYNTHESIZER:
        return _synthesizer_checks(method.name, methods.synthesizer(method.name))
    if method.is_results_file:
        raise InputError(f"{method.name} is a file of results. It is checked when its row is run.")
    task = task_of(method)
    run = make_run(SMOKE.name, plain=True)
    adapter = recipe_of(run, task, method, lambda: CLASSES).model
    if isinstance(adapter, Command):
        return _command_checks(run, task, TrainedModel(method.name, adapter))
    if task.trial is None:
        raise InputError(f"{method.name}: the task {task.name} does not say how to try a model.")
    return _model_checks(method, task.trial, adapter)


def check_adapter(name: str) -> tuple[str, list[Verdict]]:
    """Return the role of the named method, and how it fares in each check of that role."""
    method = methods.find(name)
    if method is None:
        raise unknown("adapter", name, [*methods.declared(), *methods.plugin_names()])
    verdicts = []
    for what, check in _checks(method):
        try:
            check()
        except Exception as error:
            verdicts.append(Verdict(what, False, str(error) or repr(error)))
        else:
            verdicts.append(Verdict(what, True, ""))
    return method.role, verdicts
