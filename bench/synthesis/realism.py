"""A synthesizer's realism and speed, as stages."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from bench.media.footage import Footage
from bench.media.images import resize
from bench.runtime.provenance import environment
from bench.runtime.seeds import rng_for
from bench.scoring import realism
from bench.scoring.estimates import Estimate, Scores, mean_of
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.protocols import Frame
from darkbench_adapters.weights.pretrained import DINOV2_SMALL, FID_INCEPTION, WeightsUnavailable

_TIMED_SIZE = (720, 1280)


def darkened_frames(run: Run, darkening: Darkening | None, picks: realism.Picks) -> Iterator[Frame]:
    for index, frame in enumerate(realism.picked_frames(picks)):
        yield frame if darkening is None else darkening.apply(frame[None], rng_for(run.seed, "realism", index))[0]


def realism_scores(
    run: Run,
    real: Stage[list[Footage]],
    source: Stage[list[Footage]],
    darkening: Darkening | None,
    metrics: list[str],
) -> Stage[Scores]:
    """The real frames against frames of `source`, darkened or as they are. The metrics must share one network."""
    network = realism.METRICS[metrics[0]]
    fid_weights = run.weights.get("fid") if network == "inception" else None

    def measure() -> Scores:
        networks, reasons = realism.describers([network], fid_weights, run.device)
        if reasons:
            raise WeightsUnavailable(reasons[network])
        count = min(run.settings.realism_frames, realism.frame_count(real.value), realism.frame_count(source.value))
        true = realism.describe(realism.pick(real.value, count), realism.picked_frames, networks)
        scores = realism.compare(
            true,
            realism.describe(realism.pick(source.value, count), partial(darkened_frames, run, darkening), networks),
            metrics,
        )
        return scores | {"samples": Estimate(count, np.empty(0))}

    settings = {
        "realism": 1,
        "metrics": metrics,
        "frames": run.settings.realism_frames,
        "darkening": darkening and darkening.settings,
        "seed": darkening and run.seed,
        "weights": fid_weights and file_digest(fid_weights),
    }
    label = f"{', '.join(metrics)} of {darkening.name if darkening else source.label} against {real.label}"
    needs = {"inception": [] if fid_weights else [FID_INCEPTION], "dinov2": [DINOV2_SMALL]}.get(network, [])
    return scores_stage(run, label, settings, [real, source, darkening.bank if darkening else None], measure, needs)


def speed(run: Run, darkening: Darkening, clean: Stage[list[Footage]]) -> Stage[Scores]:
    """Frames a second at 720p on all cores, over several drawn profiles."""
    full_size, (clips, frames) = replace(darkening, shrink=1.0), run.settings.timed_clips

    def measure() -> Scores:
        clip = np.stack([resize(frame, _TIMED_SIZE) for frame in islice(cycle(clean.value[0].read([0])), frames)])
        full_size.apply(clip, rng_for("warm-up"))
        seconds = []
        for index in range(clips):
            start = time.perf_counter()
            full_size.apply(clip, rng_for(run.seed, "speed", index))
            seconds.append((time.perf_counter() - start) / frames)
        mean = mean_of(seconds)
        return {"frames_per_s": Estimate(1 / mean.value, 1 / mean.left_out, (0.0, np.inf))}

    settings = {
        "speed": [clips, frames],
        "darkening": full_size.settings,
        "seed": run.seed,
        "hardware": environment().hardware,
    }
    return scores_stage(run, f"speed of {darkening.name}", settings, [clean, darkening.bank], measure, kind="speed")
