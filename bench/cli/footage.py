"""`bench synth`, `profile` and `predict`: the commands for a user's own footage."""

from pathlib import Path
from typing import Any, Literal

from bench.cli.options import DEFAULT_TRAINING, Json, Names, Training, print_json
from darkbench_adapters.errors import InputError
from darkbench_adapters.registry import DEFAULT_SYNTHESIZER


def synth(
    input: Path,
    output: Path,
    /,
    *,
    synth: str | None = None,
    like: Path | None = None,
    profile: Path | None = None,
    seed: int | None = None,
    crf: int | None = None,
    pictures: Names = (),
    labels: Names = (),
    skip: Names = (),
    group: Literal["auto", "frames", "stills"] = "auto",
    exif: Literal["auto", "upright", "stored"] = "auto",
    white_level: int | None = None,
    keep_bright: float | None = None,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Darken an image, a video, a folder of frames or a whole data set.

    Args:
        input: What to darken.
        output: An image, a video or a folder, which must not exist. The profile is saved beside it.
        synth: The synthesizer. By default that of --profile, or else matched.
        like: Real dark footage to imitate. matched measures it; the others train an estimator on first use.
        profile: A profile file, from `bench profile` or from an earlier `bench synth`.
        seed: By default the profile file's, or 0.
        crf: Write ordinary H.264 at this quality, for viewing. Otherwise video is lossless.
        pictures: Files, folders or patterns of the input to darken, whatever they look like.
        labels: Those to copy as labels, such as masks that are not recognised.
        skip: Those to leave out.
        group: Whether each folder holds a video's frames, which share a profile, or stills with one each.
        exif: Whether pictures with an EXIF rotation are turned upright. By default their labels decide.
        white_level: The value of white in 16-bit images, such as 1023 where they hold 10 bits.
        keep_bright: The share of a data set's stills and clips to leave bright, for training on a mix.
    """
    from bench.synthesis import files
    from bench.synthesis.profile_files import chosen_synthesizer
    from bench.synthesis.trees.classify import Patterns

    done = files.synth(
        input,
        output,
        chosen_synthesizer(synth, profile),
        seed=seed,
        profile=profile,
        like=like,
        crf=crf,
        user_patterns=Patterns(pictures, labels, skip),
        grouping=group,
        exif=exif,
        white_level=white_level,
        keep_bright=keep_bright,
        **training.options(),
    )
    if json:
        print_json(done)
        return
    counts = ", ".join(f"{kind.replace('_', ' ')} {count:,}" for kind, count in done["files"].items())
    print(f"Wrote {done['output']} ({done['frames']:,} frames) and {done['profile']}.")
    print(f"Files: {counts}. Edited to name the dark copies: {done['edited']:,}. Profiles: {done['clips']:,}.")
    if done["kept_bright"]:
        print(f"Left bright: {done['kept_bright']:,} of the {done['clips']:,} stills and clips.")


def _flattened(profile: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in profile.items():
        flat |= value if isinstance(value, dict) else {key: value}
    # A list of records has no mean, and neither has what was not found.
    return {
        key: float("nan") if value is None else value
        for key, value in flat.items()
        if not (isinstance(value, list) and any(isinstance(item, dict) for item in value))
    }


def profile(
    *dark: Path,
    synth: str = DEFAULT_SYNTHESIZER,
    output: Path | None = None,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Estimate degradation profiles from real dark footage.

    Args:
        dark: Images, videos or folders.
        synth: matched; or ours or lin, whose estimator is trained on first use, and cached.
        output: Save the profiles here, for `bench synth --profile`.
    """
    import msgspec
    import numpy as np

    from bench.reports.grids import Cell, Grid, Value, print_grids
    from bench.runtime import methods
    from bench.runtime.files import pretty_json, refuse_overwrite, write_bytes
    from bench.synthesis.arrays import estimate_bank
    from bench.synthesis.profile_files import FORMAT, ProfileFile

    if not dark:
        raise InputError("Name the dark footage to measure.")
    if output is not None:
        refuse_overwrite(output)
    synth = methods.canonical_name(synth)
    sources = estimate_bank(dark, synth, **training.options())
    about = None if methods.synthesizer(synth).measures else f"Estimated at {training.scale} scale."
    bank = ProfileFile(format=FORMAT, synthesizer=synth, about=about, sources=sources)
    if output is not None:
        write_bytes(output, pretty_json(bank))
    if json:
        print_json(msgspec.to_builtins(bank))
        return
    flat = {name: list(map(_flattened, profiles)) for name, profiles in sources.items()}
    keys = list(next(iter(flat.values()))[0])
    rows = []
    for name, profiles in flat.items():
        columns = [[estimate.get(key, np.nan) for estimate in profiles] for key in keys]
        cells: list[Cell] = [
            max(values, key=values.count)
            if isinstance(values[0], str)
            else Value(float(np.mean(list(map(np.mean, values)))), 3)
            for values in columns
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
    keep: int | None = None,
    classes: Names = (),
    min_score: float = 0.3,
    seed: int = 0,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Run a segmenter, a detector or an enhancer on your own footage.

    Args:
        model: detr-sam2, detr and enhancers such as sci need no training. Other models of `bench list` are trained on
            first use. A folder from `bench adapt` is run as it is. To enhance first, join two names, as in
            sci-then-detr. A row of nod may follow a detector, as in +everything.
        input: A video, a folder of frames or an image.
        output: A new folder, for results.json and an overlay. For an enhancer, an image, a video or a folder.
        synth: The synthesizer that a segmenter or an enhancer is trained with. An enhancer also takes real-pairs.
        keep: The most tracks to keep (10), or boxes in each frame (100).
        classes: What a model from elsewhere should look for.
        min_score: What scores less is in the results, but is not drawn.
        seed: The seed of the training.
    """
    from bench.runtime.device_notice import announce_device
    from bench.stages.run import make_run
    from bench.tasks import footage

    run = make_run(seed=seed, **training.options())
    announce_device(run.device)
    done = footage.predict(
        run, model, input, output, synthesizer=synth, keep=keep, least_score=min_score, classes=classes
    )
    if json:
        print_json(done)
        return
    found = "".join(f", {done[kind]:,} {kind}" for kind in ("tracks", "boxes") if kind in done)
    print(f"Wrote {output}: {done['frames']:,} frames{found}.")
