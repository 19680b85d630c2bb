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
from bench.scoring.objects import score_det, score_vis
from bench.synthesis.measuring import adapted, measured
from darkbench_adapters import masks, registry
from darkbench_adapters.detection import recipes
from darkbench_adapters.protocols import BoxSample, Clip, EnhanceSample, VisSample

Values = dict[str, float | None]

FIXED_BOXES = np.array([[8, 6, 40, 30], [60, 36, 88, 60]], np.float32)  # those of the fixed clip's first frame

_SIZE = (64, 96)
_ELVIS = {"exposure": -2, "shot_gain": 0.3, "read_sigma": 0.015, "quant_range": 0.01, "band_sigma": 0.004}
_ELVIS |= {"blur_sigma_x": 2, "blur_sigma_y": 1, "blur_angle": 0.5, "band_axis": "rows"}  # type: ignore[dict-item]
_LV = {
    "alpha": 0.95,
    "beta": 0.7,
    "gamma": 2,
    "shot_sigma": 0.03,
    "read_sigma": 0.01,
    "response_exponent": 0.9,
    "response_knee": 0.5,
}
_CUI = {"gamma": 2.2, "camera": 1, "gain": 0.8, "red_gain": 2, "blue_gain": 1.7, "darkness": 0.2, "shot_variance": 2e-4}
_CUI |= {"read_variance": 4e-6, "bits": 14}
_LIN = {"alpha": 0.3, "gamma": 0.8, "shot": 0.05, "read": 0.015, "quant_range": 0.01, "band_sigma": 0.003}
_LIN |= {"grey_band_sigma": 0.003, "periodic_0": 0.1, "periodic_1": 0.1, "periodic_2": 0.1}
_PROFILES: dict[str, Any] = {
    "lv": _LV,
    "cui": _CUI,
    "cui-released": _CUI,
    "lin": _LIN,
    "lin-released": _LIN,
    "ours": _ELVIS,
}


def fixed_clip(number: int = 0, frames: int = 3) -> VisSample:
    """Two coloured rectangles that move over a ramp."""
    clip, shapes = np.empty((frames, *_SIZE, 3), np.uint8), np.zeros((frames, 2, *_SIZE), bool)
    clip[:] = np.linspace((40, 90, 160), (200, 120, 60), _SIZE[1]).astype(np.uint8)
    for frame in range(frames):
        shapes[frame, 0, 6 + number : 30, 8 + 3 * frame : 40 + 3 * frame] = True
        shapes[frame, 1, 36:60, 60 - 3 * frame - number : 88 - 3 * frame] = True
    clip[shapes[:, 0]], clip[shapes[:, 1]] = (230, 40, 30), (20, 200, 90)
    return VisSample(clip // 4, clip, shapes, np.array([0, 2]))


def _noise_statistics(dark: Clip) -> Values:
    """Of two flat colours side by side, away from the edge between them."""
    values: Values = {}
    for side, part in (("dim", dark[:, :, :48]), ("bright", dark[:, :, -48:])):
        values |= {f"{side} {name}": float(part[..., k].mean()) for k, name in enumerate(("red", "green", "blue"))}
        noise = part - part.mean((0, 1, 2))
        values[f"{side} deviation"] = float(noise.std())
    power = (noise**2).mean() + 1 / 12
    pairs = {"channels": (noise[..., 0], noise[..., 1]), "frames": (noise[1:], noise[:-1])}
    pairs |= {"columns": (noise[:, :, 1:], noise[:, :, :-1]), "rows": (noise[:, 1:], noise[:, :-1])}
    values |= {f"likeness of {name}": float((a * b).mean() / power) for name, (a, b) in pairs.items()}
    return values | {"beside the edge": float(dark[:, :, 62].mean())}


def synthesizers(seed: int) -> Values:
    clip = np.empty((8, 128, 128, 3), np.uint8)
    clip[:, :, :64], clip[:, :, 64:] = (120, 80, 50), (150, 200, 250)
    matched, noise = registry.synthesizer("matched"), rng_for(seed, "night").normal(0, 2.5, clip.shape)
    bank = adapted(matched, measured(matched, {"night": np.rint(clip / 6 + 6 + noise).astype(np.uint8)}), [clip])
    return {
        f"{name}/{statistic}": value
        for name, profile in (_PROFILES | {"matched": bank["night"][0]}).items()
        for statistic, value in _noise_statistics(registry.synthesizer(name).darken(clip, profile, seed)).items()
    }


def _built(model: Any) -> Any:
    """With weights from NumPy, so that they do not depend on PyTorch's version."""
    import torch

    module = model.build(4)
    for name, parameter in module.named_parameters():
        if parameter.dim() > 1:
            values = rng_for("probe weights", name).standard_normal(parameter.shape) * parameter[0].numel() ** -0.5
            parameter.data.copy_(torch.from_numpy(values))
        else:
            parameter.data.fill_(name.endswith("weight"))
    return module


def losses(seed: int) -> Values:
    import torch

    clips = [fixed_clip(0), fixed_clip(2)]
    cases: dict[str, tuple[Any, list[Any]]] = {
        name: (registry.vis_model(name, "smoke").model, clips)
        for name in ("minvis-r10", "genvis-r10+elvis", "dvis-r10", "dvis-offline-r10")
    }
    cases["dvis-r10+elvis, segmenter"] = registry.vis_model("dvis-r10+elvis", "smoke").steps[1].model, clips
    for name, frames in (("sdsd", 5), ("unet", 1)):
        still = fixed_clip(frames=frames)
        cases[name] = registry.enhancer(name, "smoke").model, [EnhanceSample(still.frames, still.clean[frames // 2])]
    detector = recipes.recipe("retinanet-r10", "smoke", tuple("abcd"), "unet-scratch").model
    cases["retinanet-r10 with the U-Net"] = (
        detector,
        [BoxSample(own.frames[0], FIXED_BOXES, own.labels) for own in clips],
    )
    for name in ("vdpnet", "den"):
        estimator = registry.estimator(name, "smoke").model
        cases[name] = (
            estimator,
            [estimator.sample(fixed_clip(k, 5).clean[:, :32, :32], rng_for(name, k)) for k in range(4)],
        )
    values: Values = {}
    for name, (model, batch) in cases.items():
        module = _built(model).train()
        torch.manual_seed(derive(seed, name))
        with torch.no_grad():
            values |= {f"{name}/{term}": float(value) for term, value in model.losses(module, batch, 0.75).items()}
    return values


def tracking(seed: int) -> Values:
    """The same objects in every frame, held by other queries each time. A track should keep to one of them."""
    import torch

    values: Values = {}
    for name in ("minvis-r10", "genvis-r10", "dvis-r10"):
        module, rng = _built(registry.vis_model(name, "smoke").model).eval(), rng_for("queries")
        objects = rng.standard_normal((module.size.queries, module.size.width))
        states = np.stack([rng.permutation(objects) + 0.05 * rng.standard_normal(objects.shape) for _ in range(6)])
        with torch.no_grad():
            scores, tracks = (own.numpy() for own in module.associate(torch.tensor(states).float()))
        values[f"{name}/drift along a track"] = float(np.abs(np.diff(tracks, axis=0)).mean() / tracks.std())
        values[f"{name}/best score"] = float(scores.max())
    return values


def scores(seed: int) -> Values:
    """Predictions that miss their objects by every amount, so that each IoU threshold decides some of them."""
    rng, true, found = rng_for("fixed predictions"), [], []

    def entry(unit: int, label: int, left: int) -> dict[str, Any]:
        mask = np.zeros((8, 400), bool)
        mask[1:7, left : left + 200] = True
        shapes = [{"size": mask.shape, "counts": masks.counts(mask)}] * 2
        return {
            "image_id": unit,
            "video_id": unit,
            "category_id": label,
            "bbox": [left, 1, 200, 6],
            "segmentations": shapes,
        }

    for unit in range(100):
        true.append(entry(unit, unit % 2, 0))
        found += [entry(unit, unit % 2, shift) | {"score": rng.random()} for shift in (unit, 150)]
    units = [{"id": unit, "height": 8, "width": 400, "length": 2} for unit in range(100)]
    truth = {"images": units, "videos": units, "categories": [{"id": 0}, {"id": 1}], "annotations": true}
    values: Values = {}
    with TemporaryDirectory() as scratch:
        for file, document in zip(files := [Path(scratch, own) for own in "ab"], (truth, found), strict=True):
            file.write_text(json.dumps(document))
        for name, report in (("tracks", score_vis(files[0], files[1])), ("boxes", score_det(files[0], files[1]))):
            values |= {f"{name}/{metric}": report[metric] for metric in ("AP", "AP50", "AP75", "AR1", "AR10")}
    reference = fixed_clip().clean[0]
    output = np.asarray(cv2.add(reference // 2, rng.integers(0, 40, reference.shape, np.uint8)), np.uint8)
    values |= {"frames/PSNR": fidelity.psnr(reference, output), "frames/SSIM": fidelity.ssim(reference, output)}
    return values | {"frames/KLD": kld.divergence(kld.histograms(reference).levels, kld.histograms(output).levels)}


PROBES: dict[str, Callable[[int], Values]] = {
    "noise": synthesizers,
    "loss": losses,
    "tracking": tracking,
    "scoring": scores,
}
