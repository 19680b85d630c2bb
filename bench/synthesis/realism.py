"""A synthesizer's realism and speed, as stages."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bench.media.footage import Footage
from bench.media.images import resize
from bench.runtime.provenance import environment
from bench.runtime.seeds import rng_for
from bench.scoring import realism
from bench.scoring.estimates import Estimate, Scores, exact, mean_of
from bench.scoring.metrics import feature_distances, metric_of
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.protocols import Frame
from darkbench_adapters.weights.pretrained import WeightsUnavailable

_TIMED_SIZE = (720, 1280)


def darkened_frames(run: Run, darkening: Darkening | None, picks: realism.Picks) -> Iterator[Frame]:
    """Yield the picked frames, each darkened with a newly drawn profile, or unchanged without a `darkening`."""
    for index, frame in enumerate(realism.picked_frames(picks)):
        yield frame if darkening is None else darkening.apply(frame[None], rng_for(run.seed, "realism", index))[0]


def realism_scores(
    run: Run,
    real: Stage[list[Footage]],
    source: Stage[list[Footage]],
    darkening: Darkening | None,
    metrics: list[str],
) -> Stage[Scores]:
    """Return the stage that scores how closely frames of `source`, darkened or unchanged, resemble the `real` ones.

    All of `metrics` must use the features of one network.
    """
    metric = metric_of(metrics[0])
    features = feature_distances([metric])[metric.name].features
    network = features.name
    fid_weights = run.weights.get("fid") if features.accepts_weights_file else None

    def measure() -> Scores:
        networks, why_unavailable = realism.load_extractors([network], fid_weights, run.device)
        if why_unavailable:
            raise WeightsUnavailable(why_unavailable[network])
        count = min(run.settings.realism_frames, realism.frame_count(real.value), realism.frame_count(source.value))
        real_features = realism.extract_features(
            realism.sample_frames(real.value, count), realism.picked_frames, networks
        )
        read_darkened = partial(darkened_frames, run, darkening)
        synthetic_features = realism.extract_features(
            realism.sample_frames(source.value, count), read_darkened, networks
        )
        scores = realism.compare(real_features, synthetic_features, metrics)
        return scores | {"samples": exact(count)}

    settings = {
        "realism": 1,
        "metrics": metrics,
        "frames": run.settings.realism_frames,
        "darkening": darkening.settings if darkening else None,
        "seed": run.seed if darkening else None,
        "weights": file_digest(fid_weights) if fid_weights else None,
    }
    label = f"{', '.join(metrics)} of {darkening.name if darkening else source.label} against {real.label}"
    inputs = [real, source, darkening.bank if darkening else None]
    return scores_stage(run, label, settings, inputs, measure, () if fid_weights else metric.weights)


def speed(run: Run, darkening: Darkening, clean: Stage[list[Footage]]) -> Stage[Scores]:
    """Return the stage that times a synthesizer: frames a second at 720p on all cores, over several profiles."""
    full_size = replace(darkening, shrink=1.0)
    clip_count, frame_count = run.settings.timed_clips

    def measure() -> Scores:
        frame = resize(clean.value[0].read([0])[0], _TIMED_SIZE)
        clip = np.stack([frame for _ in range(frame_count)])
        full_size.apply(clip, rng_for("warm-up"))
        seconds_per_frame = []
        for index in range(clip_count):
            start = time.perf_counter()
            full_size.apply(clip, rng_for(run.seed, "speed", index))
            seconds_per_frame.append((time.perf_counter() - start) / frame_count)
        mean = mean_of(seconds_per_frame)
        return {"frames_per_s": Estimate(1 / mean.value, 1 / mean.left_out, (0.0, np.inf))}

    settings = {
        "speed": [clip_count, frame_count],
        "darkening": full_size.settings,
        "seed": run.seed,
        "hardware": environment().hardware,
    }
    return scores_stage(run, f"speed of {darkening.name}", settings, [clean, darkening.bank], measure, kind="speed")
