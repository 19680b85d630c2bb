"""Darkening clips and writing them, on all cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.media import images
from bench.media.footage import Footage
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.synthesis.profile_files import ClipProfile
from darkbench_adapters.protocols import Frame, Synthesizer

Darkener = Callable[[int, Frame], Frame]  # from a frame's number and its pixels


def _darkener(synthesizer: Synthesizer, clip: Footage, clip_profile: ClipProfile) -> Darkener:
    """Return a function that darkens the clip's frames one at a time, in any order."""
    if clip_profile.bright:
        return lambda _, frame: frame
    if synthesizer.whole_clips:
        dark_clip = synthesizer.darken(clip.read_all(), clip_profile.profile, clip_profile.seed)
        return lambda index, _: dark_clip[index]
    return lambda index, frame: synthesizer.darken(frame[None], clip_profile.profile, clip_profile.seed, index)[0]


def write_clip(
    synthesizer: Synthesizer, clip: Footage, clip_profile: ClipProfile, target: Path, *, as_file: bool, crf: int | None
) -> None:
    """Darken one clip into a file or a folder of frames."""
    clip.write(_darkener(synthesizer, clip, clip_profile), target, as_file=as_file, crf=crf)


def _write_picture(clip: Footage, index: int, darken: Darkener, target: Path) -> None:
    """Darken the image file at `index` of the clip into `target`, keeping its alpha channel."""
    dark = darken(index, next(clip.chosen([index])))
    alpha = images.read_alpha(clip.files[index], upright=clip.upright)
    if alpha is not None:
        dark = np.dstack([dark, alpha])
    if target.suffix in images.WRITABLE:
        images.write_image(target, dark)
        return
    # A picture without an image's suffix keeps its name, and holds PNG.
    with TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        png = Path(scratch, "picture.png")
        images.write_image(png, dark)
        png.replace(target)


def write_tree(
    synthesizer: Synthesizer,
    clips: Sequence[Footage],
    clip_profiles: Mapping[str, ClipProfile],
    targets: Mapping[Path, Path],
    crf: int | None,
) -> None:
    """Darken each file of the clips into its target. All pictures share one queue, so stills too use every core."""
    picture_clips = [clip for clip in clips if not clip.is_video]

    def jobs() -> Iterator[tuple[Footage, int, Darkener, Path]]:
        for clip in picture_clips:
            darken = _darkener(synthesizer, clip, clip_profiles[clip.name])
            for index, file in enumerate(clip.files):
                yield clip, index, darken, targets[file]

    written = in_parallel(lambda job: _write_picture(*job), jobs())
    for _ in track(written, "pictures", sum(clip.length for clip in picture_clips)):
        pass
    for clip in clips:
        if clip.is_video:
            write_clip(synthesizer, clip, clip_profiles[clip.name], targets[clip.files[0]], as_file=True, crf=crf)
