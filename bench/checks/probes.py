"""What `bench check` measures besides the smoke tables, whose scores are too weak to show most faults.

Each probe takes a seed for whatever is random in it. Its inputs never change.
"""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from bench.runtime.seeds import derive, rng_for
from bench.scoring import fidelity, kld
from bench.scoring.objects import score_vis
from bench.synthesis.measuring import adapt_bank, measure_bank
from bench.tasks.detection.scoring import score_det
from darkbench_adapters import masks, registry
from darkbench_adapters.detection import recipes
from darkbench_adapters.protocols import BoxSample, Clip, EnhanceSample, Recipe, VisSample
from darkbench_adapters.sizes import ModelSize

Values = dict[str, float | None]

FIXED_BOXES = np.array([[8, 6, 40, 30], [60, 36, 88, 60]], np.float32)  # those of the fixed clip's first frame

_SIZE = (64, 96)
_FLAT_COLOURS = ((120, 80, 50), (150, 200, 250))
_ELVIS = {
    "exposure": -2,
    "shot_gain": 0.3,
    "read_sigma": 0.015,
    "quant_range": 0.01,
    "band_sigma": 0.004,
    "blur_sigma_x": 2,
    "blur_sigma_y": 1,
    "blur_angle": 0.5,
    "band_axis": "rows",
}
_LV = {
    "alpha": 0.95,
    "beta": 0.7,
    "gamma": 2,
    "shot_sigma": 0.03,
    "read_sigma": 0.01,
    "response_exponent": 0.9,
    "response_knee": 0.5,
}
_CUI = {
    "gamma": 2.2,
    "camera": 1,
    "gain": 0.8,
    "red_gain": 2,
    "blue_gain": 1.7,
    "darkness": 0.2,
    "shot_variance": 2e-4,
    "read_variance": 4e-6,
    "bits": 14,
}
_LIN = {
    "alpha": 0.3,
    "gamma": 0.8,
    "shot": 0.05,
    "read": 0.015,
    "quant_range": 0.01,
    "band_sigma": 0.003,
    "grey_band_sigma": 0.003,
    "periodic_0": 0.1,
    "periodic_1": 0.1,
    "periodic_2": 0.1,
}
_PROFILES: dict[str, Any] = {
    "lv": _LV,
    "cui": _CUI,
    "cui-released": _CUI,
    "lin": _LIN,
    "lin-released": _LIN,
    "ours": _ELVIS,
}


def fixed_clip(number: int = 0, frames: int = 3) -> VisSample:
    """Return two coloured rectangles that move over a ramp."""
    clip = np.empty((frames, *_SIZE, 3), np.uint8)
    clip[:] = np.linspace((40, 90, 160), (200, 120, 60), _SIZE[1]).astype(np.uint8)
    shapes = np.zeros((frames, 2, *_SIZE), bool)
    for frame in range(frames):
        shapes[frame, 0, 6 + number : 30, 8 + 3 * frame : 40 + 3 * frame] = True
        shapes[frame, 1, 36:60, 60 - 3 * frame - number : 88 - 3 * frame] = True
    clip[shapes[:, 0]] = (230, 40, 30)
    clip[shapes[:, 1]] = (20, 200, 90)
    return VisSample(clip // 4, clip, shapes, np.array([0, 2]))


def _noise_statistics(dark: Clip) -> Values:
    """Return the statistics of two flat colours side by side, away from the edge between them."""
    values: Values = {}
    for side, part in (("dim", dark[:, :, :48]), ("bright", dark[:, :, -48:])):
        for channel, colour in enumerate(("red", "green", "blue")):
            values[f"{side} {colour}"] = float(part[..., channel].mean())
        noise = part - part.mean((0, 1, 2))
        values[f"{side} deviation"] = float(noise.std())
    power = (noise**2).mean() + 1 / 12  # of the bright side, with that of rounding
    neighbours = {
        "channels": (noise[..., 0], noise[..., 1]),
        "frames": (noise[1:], noise[:-1]),
        "columns": (noise[:, :, 1:], noise[:, :, :-1]),
        "rows": (noise[:, 1:], noise[:, :-1]),
    }
    for name, (first, second) in neighbours.items():
        values[f"likeness of {name}"] = float((first * second).mean() / power)
    return values | {"beside the edge": float(dark[:, :, 62].mean())}


def synthesizers(seed: int) -> Values:
    """Return the levels and noise that each synthesizer gives at a fixed profile."""
    clip = np.empty((8, 128, 128, 3), np.uint8)
    clip[:, :, :64], clip[:, :, 64:] = _FLAT_COLOURS
    matched = registry.synthesizer("matched")
    night = np.rint(clip / 6 + 6 + rng_for(seed, "night").normal(0, 2.5, clip.shape)).astype(np.uint8)
    bank = adapt_bank(matched, measure_bank(matched, {"night": night}), [clip])
    return {
        f"{name}/{statistic}": value
        for name, profile in (_PROFILES | {"matched": bank["night"][0]}).items()
        for statistic, value in _noise_statistics(registry.synthesizer(name).darken(clip, profile, seed)).items()
    }


def _recipe(name: str) -> Recipe[Any]:
    return registry.recipe(name, ModelSize.MINIMAL, tuple("abcd"))


def _built(model: Any) -> Any:
    """Return the module with weights from NumPy, so that they do not depend on PyTorch's version."""
    import torch

    module = model.build(4)
    for name, parameter in module.named_parameters():
        if parameter.dim() > 1:
            values = rng_for("probe weights", name).standard_normal(parameter.shape) * parameter[0].numel() ** -0.5
            parameter.data.copy_(torch.from_numpy(values))
        else:
            parameter.data.fill_(name.endswith("weight"))
    return module


def _loss_cases() -> dict[str, tuple[Any, list[Any]]]:
    """Return each model with a fixed batch for it."""
    clips = [fixed_clip(0), fixed_clip(2)]
    cases: dict[str, tuple[Any, list[Any]]] = {}
    for name in ("minvis-r10", "genvis-r10+elvis", "dvis-r10", "dvis-offline-r10"):
        cases[name] = (_recipe(name).model, clips)
    cases["dvis-r10+elvis, segmenter"] = (_recipe("dvis-r10+elvis").steps[1].model, clips)
    for name, frames in (("sdsd", 5), ("unet", 1)):
        window = fixed_clip(frames=frames)
        cases[name] = (_recipe(name).model, [EnhanceSample(window.frames, window.clean[frames // 2])])
    with_unet = recipes.with_variant(_recipe("retinanet-r10"), recipes.VARIANTS["unet-scratch"], ModelSize.MINIMAL)
    boxed = [BoxSample(clip.frames[0], FIXED_BOXES, clip.labels) for clip in clips]
    cases["retinanet-r10 with the U-Net"] = (with_unet.model, boxed)
    for name in ("vdpnet", "den"):
        estimator = _recipe(name).model
        crops = [fixed_clip(number, 5).clean[:, :32, :32] for number in range(4)]
        cases[name] = (estimator, [estimator.sample(crop, rng_for(name, number)) for number, crop in enumerate(crops)])
    return cases


def losses(seed: int) -> Values:
    """Return every term of every model's loss, at fixed weights."""
    import torch

    values: Values = {}
    for name, (model, batch) in _loss_cases().items():
        module = _built(model).train()
        torch.manual_seed(derive(seed, name))
        with torch.no_grad():
            values |= {f"{name}/{term}": float(value) for term, value in model.losses(module, batch, 0.75).items()}
    return values


def tracking(seed: int) -> Values:
    """Return how well each tracker keeps to one object, when other queries hold the objects in every frame."""
    import torch

    values: Values = {}
    for name in ("minvis-r10", "genvis-r10", "dvis-r10"):
        adapter = _recipe(name).model
        module = _built(adapter).eval()
        rng = rng_for("queries")
        objects = rng.standard_normal((adapter.size.queries, adapter.size.width))
        states = np.stack([rng.permutation(objects) + 0.05 * rng.standard_normal(objects.shape) for _ in range(6)])
        with torch.no_grad():
            scores, tracks = module.associate(torch.tensor(states).float())
        steps = np.diff(tracks.numpy(), axis=0)
        values[f"{name}/drift along a track"] = float(np.abs(steps).mean() / tracks.numpy().std())
        values[f"{name}/best score"] = float(scores.max())
    return values


def _bar(unit: int, left: int) -> dict[str, Any]:
    """Return an object that serves both as a track and as a box."""
    mask = np.zeros((8, 400), bool)
    mask[1:7, left : left + 200] = True
    return {
        "image_id": unit,
        "video_id": unit,
        "category_id": unit % 2,
        "bbox": [left, 1, 200, 6],
        "segmentations": [{"size": mask.shape, "counts": masks.counts(mask)}] * 2,
    }


def _object_scores(rng: np.random.Generator) -> Values:
    """The predictions miss their objects by every amount, so that each IoU threshold decides some of them."""
    units = [{"id": unit, "height": 8, "width": 400, "length": 2} for unit in range(100)]
    objects = [_bar(unit, 0) for unit in range(100)]
    predicted = [_bar(unit, shift) | {"score": rng.random()} for unit in range(100) for shift in (unit, 150)]
    document = {"images": units, "videos": units, "categories": [{"id": 0}, {"id": 1}], "annotations": objects}
    with TemporaryDirectory() as scratch:
        truth = Path(scratch, "truth.json")
        results = Path(scratch, "results.json")
        truth.write_text(json.dumps(document))
        results.write_text(json.dumps(predicted))
        reports = {"tracks": score_vis(truth, results), "boxes": score_det(truth, results)}
    metrics = ("AP", "AP50", "AP75", "AR1", "AR10")
    return {f"{name}/{metric}": report[metric] for name, report in reports.items() for metric in metrics}


def scores(seed: int) -> Values:
    """Return each scorer's values for fixed predictions."""
    rng = rng_for("fixed predictions")
    values = _object_scores(rng)
    reference = fixed_clip().clean[0]
    output = np.asarray(cv2.add(reference // 2, rng.integers(0, 40, reference.shape, np.uint8)), np.uint8)
    return values | {
        "frames/PSNR": fidelity.psnr(reference, output),
        "frames/SSIM": fidelity.ssim(reference, output),
        "frames/KLD": kld.divergence(kld.histograms(reference).levels, kld.histograms(output).levels),
    }


PROBES: dict[str, Callable[[int], Values]] = {
    "noise": synthesizers,
    "loss": losses,
    "tracking": tracking,
    "scoring": scores,
}
