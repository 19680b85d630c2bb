"""Training a method for any task."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from bench.data.types import scenes_in
from bench.media.frame_store import open_store, stored_bytes
from bench.runtime import methods
from bench.runtime.extensions import code_behind
from bench.stages.cache import FRAMES, Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from bench.tasks.task import Draw, Task
from bench.training.models import Feed, TrainedModel, trained
from darkbench_adapters.method import Method, RecipeOptions
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Recipe


def recipe_of(
    run: Run, task: Task[Any], method: Method, class_names: Callable[[], tuple[str, ...]] = tuple
) -> Recipe[Any]:
    """Return a method's recipe at the run's scale."""
    options = RecipeOptions(run.scale.models, class_names, run.settings.head_layers)

    def usual_recipe() -> Recipe[Any]:
        assert task.usual_method is not None
        return recipe_of(run, task, methods.model(task.usual_method(run), run.scale), class_names)

    recipe: Recipe[Any] = method.make(options._replace(usual_recipe=usual_recipe if task.usual_method else None))
    return recipe


def only_phases(recipe: Recipe[Any], *, dark: bool) -> Recipe[Any]:
    """Return the recipe with only its dark phases, or only the clean ones that all rows share."""
    return msgspec.structs.replace(recipe, steps=tuple(step for step in recipe.steps if step.phase.dark == dark))


def train[Data](
    run: Run,
    task: Task[Data],
    name: str,
    recipe: Recipe[Any],
    bright: Stage[Data] | None,
    dark: Darkening | Stage[Data] | None = None,
    *,
    stills: Callable[[], Stage[Any] | None] = lambda: None,
    parts: Sequence[Stage[Path] | None] = (),
) -> TrainedModel[Any]:
    """Return the model that a recipe gives. Nothing is trained until its weights are needed.

    Clean phases see `bright`, and are left out without it. Dark phases see `dark` where that is real data, and else
    `bright`, darkened if `dark` is a synthesizer. `parts` are weights that were trained apart, which they start with.
    """
    real_dark = dark if isinstance(dark, Stage) else None
    labelled = bright or real_dark
    if recipe.ready is not None:
        return TrainedModel(name, recipe.ready, test_side=recipe.test_side)
    assert labelled is not None

    def feed(adapter: Any, phase: Phase) -> Feed:
        darkening = dark if phase.dark and isinstance(dark, Darkening) else None
        data = real_dark if phase.dark and real_dark else labelled
        extra = stills() if phase.stills_share else None
        used_parts = parts if phase.dark else ()

        uses_store = task.crops_frames and run.scale.stores_frames

        def sampler(applied: Darkening | None, seed: int) -> Callable[[int], Any]:
            split = data.value
            still_images = extra.value if extra else None
            store = open_store(run.cache.root / FRAMES) if uses_store else None
            return lambda number: task.sample(split, Draw(adapter, phase, seed, number, applied, still_images, store))

        def frame_bytes() -> int:
            split: Any = data.value
            return stored_bytes(side for scene in scenes_in(split) for side in scene.sides) if uses_store else 0

        return Feed(
            label=f"{data.label}, darkened by {darkening.name}" if darkening else data.label,
            settings={"task": task.name, **code_behind(task), **(darkening.settings if darkening else {})},
            inputs=[data, extra, darkening.bank if darkening else None, *used_parts],
            sampler=partial(sampler, darkening),
            parts=used_parts,
            trial_sampler=lambda seed: sampler(darkening and darkening.for_trial(), seed),
            frame_bytes=frame_bytes,
        )

    if bright is None:
        recipe = only_phases(recipe, dark=True)
    return trained(run, name, recipe, feed, lambda: len(task.class_names(labelled.value)), labelled)
