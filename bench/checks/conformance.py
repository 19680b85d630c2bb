"""`bench adapter check`: what every adapter must do, built in or not."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.checks.probes import FIXED_BOXES, fixed_clip
from bench.data import masks
from bench.data.embedded.scenes import CLASSES
from bench.data.photos import Photo, Photos
from bench.data.types import LabelledVideo, Videos
from bench.media.footage import save_frames, saved_frames
from bench.runtime import methods
from bench.runtime.seeds import rng_for
from bench.scoring.coco_json import Category
from bench.synthesis.measuring import adapted, measured
from bench.synthesis.profile_files import rounded
from bench.tasks import old_exchange
from darkbench_adapters import registry
from darkbench_adapters.detection import recipes
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.plugins.loading import METHODS
from darkbench_adapters.plugins.wrappers import PluginModel
from darkbench_adapters.protocols import BoxSample, Clip, EnhanceSample, Synthesizer

Checks = Iterator[tuple[str, Callable[[], object]]]


class Verdict(NamedTuple):
    check: str
    passed: bool
    cause: str


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise AssertionError(cause)


def _shapes() -> dict[str, Clip]:
    clip = fixed_clip(frames=5).clean
    return {
        "a clip": clip,
        "one frame": clip[:1].copy(),
        "an odd size": clip[:, :37, :51].copy(),
        "black frames": 0 * clip,
    }


def _untouched(call: Callable[[Clip], object]) -> None:
    call(clip := fixed_clip(frames=5).clean)
    _require((clip == fixed_clip(frames=5).clean).all(), "it wrote into its input")


def _synthesizer_checks(name: str, own: Synthesizer) -> Checks:
    from bench.synthesis.profile_files import default_bank

    def profile(clip: Clip, seed: int) -> Any:
        night = rng_for("night").poisson(fixed_clip().clean / 8).astype(np.uint8)
        bank = adapted(own, measured(own, {"night": night}), [clip]) if own.measures else default_bank(name, own) or {}
        drawn = msgspec.json.decode(msgspec.json.encode(rounded(own.draw(rng_for(seed), bank, len(clip)))))
        own.check(drawn, len(clip))
        return drawn

    def dark(clip: Clip, seed: int = 0) -> Clip:
        return own.darken(clip, profile(clip, seed), seed)

    def shaped(clip: Clip) -> None:
        _require(
            (found := dark(clip)).dtype == np.uint8 and found.shape == clip.shape,
            f"it gave {found.dtype} {found.shape}",
        )

    def in_parts() -> None:
        parts = [own.darken(clip[first : first + 2], profile(clip, 0), 0, first) for first in range(0, len(clip), 2)]
        _require(
            (np.concatenate(parts) == dark(clip)).all(), "the noise of a frame must follow from the seed and its index"
        )

    clip = fixed_clip(frames=5).clean
    for what, example in _shapes().items():
        yield f"gives uint8 of the same shape for {what}", lambda example=example: shaped(example)  # type: ignore[misc]
    yield (
        "repeats with the same seed",
        lambda: _require((dark(clip) == dark(clip)).all(), "it draws from another generator than the given one"),
    )
    yield (
        "changes with the seed",
        lambda: _require(any((dark(clip) != dark(clip, k)).any() for k in (1, 2, 3)), "it ignores its seed"),
    )
    yield (
        "leaves its input as it is",
        lambda: _untouched(lambda x: getattr(own, "unguarded", own.darken)(x, profile(x, 0), 0)),
    )
    if not own.whole_clips:
        yield "gives the same frames in parts as whole", in_parts


def _model_checks(role: str, model: Any) -> Checks:
    import torch

    from bench.runtime.devices import seed_generators

    def build() -> Any:
        seed_generators(0)
        return model.build(len(CLASSES))

    modules: list[Any] = []

    @torch.no_grad()
    def answer(clip: Clip) -> Any:
        module = modules[0].eval()
        if role == "segmenter":
            tracks = model.predict(module, lambda start: iter(clip[start:]), size := (70, 100), 3)
            _require(
                len(tracks) <= 3 and all(len(own.masks) == len(clip) for own in tracks),
                "a track needs one mask a frame",
            )
            return [
                (own.label, own.score, [masks.decode(masks.from_counts(text, size), size).sum() for text in own.masks])
                for own in tracks
            ]
        if role == "detector":
            boxes, scores, labels = model.detect(module, clip[0])
            _require(
                boxes.shape == (len(scores), 4) == (len(labels), 4) and np.isfinite(boxes).all(),
                "its boxes are malformed",
            )
            return boxes.tolist(), scores.tolist(), labels.tolist()
        frame = model.enhance(module, np.resize(clip, (model.window if len(clip) > 1 else 1, *clip.shape[1:])))
        _require(frame.dtype == np.uint8 and frame.shape == clip.shape[1:], f"it gave {frame.dtype} {frame.shape}")
        return frame.tolist()

    def unguarded(clip: Clip) -> object:
        if not isinstance(model, PluginModel):
            return answer(clip)
        with torch.no_grad():
            given = {"segmenter": clip, "detector": clip[0], "enhancer": clip[: model.window]}[role]
            return model.call(modules[0].eval(), METHODS[role], given)  # type: ignore[index]

    def learns() -> None:
        clip = fixed_clip(frames=model.window if role == "enhancer" else 3)
        batch: list[Any] = [clip, clip._replace(masks=clip.masks[:, :0], labels=clip.labels[:0])]
        if role == "detector":
            batch = [BoxSample(clip.frames[0], FIXED_BOXES[:count], clip.labels[:count]) for count in (2, 0)]
        elif role == "enhancer":
            batch = [EnhanceSample(clip.frames, clip.clean[0])] * 2
        total = torch.stack(list(model.losses(module := build().train(), batch, 0.0).values())).sum()
        _require(total.isfinite(), "the loss is not finite")
        total.backward()
        gradients = [own.grad for own in module.parameters() if own.grad is not None]
        _require(
            any(own.any() for own in gradients) and all(own.isfinite().all() for own in gradients),
            "no finite gradient reaches its weights",
        )

    def starts_alike() -> None:
        first, second = build().state_dict(), build().state_dict()
        _require(
            all(torch.equal(first[key], second[key]) for key in first), "its weights do not follow from PyTorch's seed"
        )

    clip = fixed_clip(frames=5).clean
    yield "builds", lambda: modules.append(build())
    if not modules:
        return
    for what, example in _shapes().items():
        yield f"answers in the right shapes and types for {what}", lambda example=example: answer(example)  # type: ignore[misc]
    yield "repeats its answer", lambda: _require(answer(clip) == answer(clip), "its answer is random")
    yield "leaves its input as it is", lambda: _untouched(unguarded)
    if hasattr(model.source.load() if isinstance(model, PluginModel) else model, "losses"):
        yield "starts alike from the same seed", starts_alike
        yield "gives a finite loss and gradient, with an empty sample too", learns


def _command_checks(role: str, command: Command) -> Checks:
    def answer() -> list[bytes]:
        with TemporaryDirectory() as scratch:
            clip, folder = fixed_clip().clean, Path(scratch)
            save_frames(folder / "frames", clip)
            footage = saved_frames("clip", folder / "frames")
            categories = [Category(*own) for own in enumerate(CLASSES, start=1)]
            (out := folder / "out").mkdir()
            if role == "segmenter":
                old_exchange.tracks(
                    command,
                    Videos([LabelledVideo(footage, 1, clip.shape[1:3], [])], categories),
                    None,
                    10,
                    out / "results",
                )
            elif role == "detector":
                old_exchange.boxes(
                    command,
                    Photos([Photo.unlabelled("0.png", footage.files[0], 1, clip.shape[1:3])], categories),
                    out / "results",
                )
            else:
                old_exchange.frames(command, [footage], out)
            return [file.read_bytes() for file in sorted(out.rglob("*")) if file.is_file()]

    answers: list[list[bytes]] = []
    yield "runs, and writes well-formed results", lambda: answers.append(answer())
    if answers:
        yield "repeats its answer", lambda: _require(answer() == answers[0], "its answer is random")


def _checks(name: str) -> tuple[str, Checks]:
    guest = methods.guest(name)
    if name in registry.SYNTHESIZERS or (guest and guest.role == "synthesizer"):
        return "synthesizer", _synthesizer_checks(name, methods.synthesizer(name))
    if guest is not None:
        if isinstance(model := guest.model(CLASSES), ResultsFile):
            raise InputError(f"{name} is a file of results. It is checked when its row is run.")
        return guest.role, _command_checks(guest.role, model) if isinstance(model, Command) else _model_checks(
            guest.role, model
        )
    if name in registry.ENHANCERS:
        return "enhancer", _model_checks("enhancer", registry.enhancer(name, "smoke").model)
    if registry.is_detector(name):
        return "detector", _model_checks("detector", recipes.recipe(name, "smoke", CLASSES).model)
    if name in registry.READY_MODELS:
        return "segmenter", _model_checks("segmenter", registry.ready_model(name, "smoke"))
    for scale in registry.BACKBONES:
        with suppress(InputError):
            return "segmenter", _model_checks("segmenter", registry.vis_model(name, scale).model)  # type: ignore[arg-type]
    raise unknown("adapter", name, [*methods.built_in_names(), *methods.guest_names()])


def check_adapter(name: str) -> tuple[str, list[Verdict]]:
    (role, checks), verdicts = _checks(name), []
    for what, check in checks:
        try:
            check()
            verdicts.append(Verdict(what, True, ""))
        except Exception as error:
            verdicts.append(Verdict(what, False, str(error) or repr(error)))
    return role, verdicts
