"""`bench synth`, `profile` and `predict`: the commands for a user's own footage."""

from pathlib import Path

from adapters.errors import InputError
from bench.cli.options import DEFAULT_TRAINING, Json, Training, print_json


def synth(
    input: Path,
    output: Path,
    /,
    *,
    synth: str = "ours",
    like: Path | None = None,
    profile: Path | None = None,
    seed: int | None = None,
    crf: int | None = None,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Darken an image, a video, a folder of frames or a whole data set.

    Args:
        input: What to darken.
        output: An image, a video or a folder, which must not exist. The profile is saved beside it.
        synth: The synthesizer.
        like: Real dark footage to estimate the profile from. The estimator is trained on first use.
        profile: A profile file, from `bench profile` or from an earlier `bench synth`.
        seed: By default the profile file's, or 0.
        crf: Write ordinary H.264 at this quality, for viewing. Otherwise video is lossless.
    """
    from bench import synth_files

    done = synth_files.synth(input, output, synth, seed=seed, profile=profile, like=like, crf=crf, **training.options())
    print_json(done) if json else print(f"Wrote {done['output']} ({done['frames']:,} frames) and {done['profile']}.")


def profile(
    *dark: Path,
    synth: str = "ours",
    output: Path | None = None,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Estimate degradation profiles from real dark footage.

    Args:
        dark: Images, videos or folders.
        synth: ours or lin. Its estimator is trained on first use, and cached.
        output: Save the profiles here, for `bench synth --profile`.
    """
    import msgspec
    import numpy as np

    from bench.banks import FORMAT, ProfileFile
    from bench.darkening import estimate_bank
    from bench.files import pretty_json, refuse_overwrite, write_bytes
    from bench.reports.grids import Cell, Grid, Value, print_grids

    if not dark:
        raise InputError("Name the dark footage to measure.")
    if output is not None:
        refuse_overwrite(output)
    sources = estimate_bank(dark, synth, **training.options())
    bank = ProfileFile(format=FORMAT, synthesizer=synth, about=f"Estimated at {training.scale} scale.", sources=sources)
    if output is not None:
        write_bytes(output, pretty_json(bank))
    if json:
        print_json(msgspec.to_builtins(bank))
        return
    keys, rows = list(next(iter(sources.values()))[0]), []
    for name, profiles in sources.items():
        values = [[own[key] for own in profiles] for key in keys]
        cells: list[Cell] = [
            max(own, key=own.count) if isinstance(own[0], str) else Value(float(np.hstack(own).mean()), 3)
            for own in values
        ]
        rows.append([name, *cells])
    print_grids(
        [Grid(f"Mean {synth} profile of each source", ["source", *keys], rows, [f"Wrote {output}."] if output else [])]
    )


def predict(
    model: str,
    input: Path,
    output: Path,
    /,
    *,
    synth: str = "ours",
    keep: int = 10,
    min_score: float = 0.3,
    seed: int = 0,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Segment and track the objects in your own footage.

    Args:
        model: detr-sam2 needs no training. Other VIS models are trained as for Table 1 on first use.
            Put sdsd-then- before any to enhance first.
        input: A video, a folder of frames or an image.
        output: A new folder, for results.json and overlay.mp4.
        synth: The synthesizer that the model is trained with.
        keep: The most tracks to keep.
        min_score: Tracks below this are in the results, but are not drawn.
        seed: The seed of the training.
    """
    from bench import predict as prediction
    from bench.pipeline.setup import make_setup

    setup = make_setup(seed=seed, **training.options())
    done = prediction.predict(setup, model, input, output, synthesizer=synth, keep=keep, least_score=min_score)
    print_json(done) if json else print(
        f"Wrote {output}: {done['tracks']} tracks in {done['frames']:,} frames, {len(done['drawn'])} drawn."
    )
