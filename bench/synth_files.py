"""Darkening an image, a video, a folder of frames or a whole data set, streamed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adapters import registry
from adapters.errors import InputError
from adapters.protocols import Bank, Frame
from bench.banks import FORMAT, ProfileFile, Used, blaming, read_profiles
from bench.darkening import check_seed, choose_profile, estimate_bank
from bench.data.mirror import copy_the_rest, without_masks
from bench.files import pretty_json, refuse_overwrite, whole, write_bytes
from bench.media import images, video
from bench.media.footage import Footage, footage_under
from bench.media.images import write_image
from bench.progress import track
from bench.seeds import derive


@dataclass(frozen=True)
class _Darkener:
    name: str
    seed: int | None
    given: ProfileFile | None
    bank: Bank | None
    crf: int | None

    def choose(self, clip: Footage, *, alone: bool) -> Used:
        """A clip alone takes the seed itself, as `bench.darken` does; among many, each gets one from its name."""
        given = self.given
        seed = self.seed if self.seed is not None else (given and given.seed) or 0
        if not alone:
            seed = derive(seed, clip.name) >> 11  # small enough for any JSON reader
        if given is None or given.clips is None:
            return Used(seed, choose_profile(self.name, given, self.bank, seed, clip.length))
        if clip.name not in given.clips:
            raise InputError(f"It has no profile for {clip.name!r}.")
        earlier = given.clips[clip.name]
        registry.synthesizer(self.name).check(earlier.profile, clip.length)
        return earlier if self.seed is None else Used(seed, earlier.profile)

    def write(self, clip: Footage, used: Used, target: Path, *, as_file: bool) -> None:
        synthesizer, to_video = registry.synthesizer(self.name), as_file and target.suffix.lower() in video.SUFFIXES

        def darken(index: int, frame: Frame) -> Frame:
            dark: Frame = synthesizer.darken(frame[None], used.profile, used.seed, index)[0]
            if not to_video:
                stem = f"{index:06d}" if clip.is_video else clip.files[index].stem
                write_image(target if as_file else target / f"{stem}.png", dark)
            return dark

        frames = track(clip.transformed(darken), clip.name, clip.length)
        if to_video:
            video.write_video(target, frames, clip.timing, self.crf)
        for _ in frames:
            pass


def _check_output(clips: Sequence[Footage], output: Path, as_file: bool) -> None:
    if not as_file:
        for clip in clips:
            clip.by_stem()  # two frames must not become one file
    elif len(clips) > 1:
        raise InputError(f"{output}: the input holds {len(clips)} videos or folders, so the output must be a folder.")
    elif output.suffix.lower() in video.SUFFIXES:
        video.check_writable(output)
    elif clips[0].length > 1:
        raise InputError(
            f"{output}: the input has {clips[0].length} frames, so the output must be a video or a folder."
        )


def _mirror(source: Path, target: Path, clips: Sequence[Footage]) -> list[tuple[Footage, Path]]:
    """Start a copy of the tree, and say where in it each clip goes."""
    stills, places = copy_the_rest(source, target, clips), []
    for clip in clips:
        place = target / clip.name
        if clip.files[0].name in stills:  # a detection set's images are unrelated, so each gets its own profile
            places += [(Footage(f"{clip.name}/{file.name}", (file,)), place) for file in clip.files]
        elif clip.is_video and place.suffix.lower() not in video.WRITABLE:
            places.append((clip, place.with_name(f"{place.name}.mkv")))
        else:
            places.append((clip, place))
    return places


def synth(
    source: Path,
    output: Path,
    name: str,
    *,
    seed: int | None = None,
    profile: Path | None = None,
    like: Path | None = None,
    crf: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the dark version of `source`, and beside it the profiles that were used. `options` are for `like`."""
    registry.synthesizer(name)
    if profile and like:
        raise InputError("Give either --profile or --like, not both.")
    if crf is not None and not 0 <= crf <= 51:
        raise InputError("--crf runs from 0 to 51.")
    clips, beside = without_masks(footage_under(source)), output.with_name(f"{output.name}.profile.json")
    for path in (output, beside):
        refuse_overwrite(path, source)
    as_file = output.suffix.lower() in images.SUFFIXES | video.SUFFIXES
    _check_output(clips, output, as_file)
    seed, given = None if seed is None else check_seed(seed), read_profiles(profile, name) if profile else None
    darkener = _Darkener(name, seed, given, estimate_bank([like], name, **options) if like else None, crf)

    with whole(output) as draft:
        mirrored = source.is_dir() and not as_file
        places = _mirror(source, draft, clips) if mirrored else [(clips[0], draft)]
        with blaming(profile):
            used = {clip.name: darkener.choose(clip, alone=len(places) == 1) for clip, _ in places}
        for clip, place in places:
            darkener.write(clip, used[clip.name], place, as_file=as_file or (mirrored and clip.is_video))
        if len(used) > 1:
            record = ProfileFile(format=FORMAT, synthesizer=name, clips=used)
        else:
            (only,) = used.values()
            record = ProfileFile(format=FORMAT, synthesizer=name, seed=only.seed, profile=only.profile)
        write_bytes(beside, pretty_json(record))
    frames = sum(clip.length for clip, _ in places)
    return {"output": str(output), "profile": str(beside), "synthesizer": name, "clips": len(used), "frames": frames}
