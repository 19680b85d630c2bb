"""Video files, streamed a frame at a time."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation
from av.video.stream import VideoStream

from adapters.errors import InputError
from adapters.protocols import Frame
from bench.files import limit_bytes
from bench.media.images import check_size

# For each container, a codec that keeps RGB exactly.
_LOSSLESS = {".mp4": "libx264rgb", ".mov": "libx264rgb", ".m4v": "libx264rgb", ".mkv": "ffv1", ".avi": "ffv1"}
WRITABLE = frozenset(_LOSSLESS)
SUFFIXES = WRITABLE | {
    *(".webm", ".ogv", ".ogm", ".flv", ".f4v", ".wmv", ".asf", ".3gp", ".3g2", ".qt", ".divx", ".rm", ".rmvb"),
    *(".mpg", ".mpeg", ".mpe", ".m1v", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv", ".nut"),
    *(".y4m", ".ivf", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
DEFAULT_RATE = Fraction(25)
MAX_BYTES = 256 << 30
# Without these, the conversion from YUV loses about one level, which is much in dark footage.
_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Timed(NamedTuple):
    frame: Frame
    seconds: Fraction


class Timing(NamedTuple):
    frames: int
    rate: Fraction
    tick: Fraction
    # What a player needs besides the pixels: the colour primaries and curve, by FFmpeg's numbers, and a pixel's shape.
    primaries: int = 2
    transfer: int = 2
    pixel_aspect: Fraction | None = None


class _PacketFacts(NamedTuple):
    is_keyframe: bool
    is_discard: bool
    pts: int | None


def _fraction(ratio: Any) -> Fraction | None:
    """PyAV's ratios are of another type from one release to the next, and an unset one is None or 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, VideoStream]]:
    limit_bytes(path, MAX_BYTES)
    try:
        # A file object, so that no name or playlist is ever taken for an address.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.video:
                raise InputError(f"{path}: it holds no video.")
            stream = container.streams.video[0]
            if not stream.codec_context:
                raise InputError(f"{path}: FFmpeg has no decoder for its codec.")
            check_size(path, stream.codec_context.height, stream.codec_context.width)
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: not a readable video ({error.strerror}).") from None


def _decoded(container: av.container.InputContainer, stream: VideoStream) -> Iterator[av.VideoFrame]:
    """Decode the frames that a player shows. A stream copy may start with packets whose key frame was cut away."""
    stream.codec_context.thread_type = "AUTO"
    for packet in dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream)):
        yield from stream.decode(packet)


def timing(path: Path) -> Timing:
    """Count a video's frames, and read its rate and tags. Most videos need no decoding for this."""
    with _opened(path) as (container, stream):
        packets = [
            _PacketFacts(packet.is_keyframe, packet.is_discard, packet.pts)
            for packet in container.demux(stream)
            if packet.size
        ]
        if not packets or ("mp4" in container.format.name and len(packets) < stream.frames):
            raise InputError(f"{path}: the video is cut off; it has {len(packets)} of its {stream.frames} frames.")
        rate = _fraction(stream.guessed_rate) or DEFAULT_RATE
        tick = _fraction(stream.time_base) or 1 / rate
        aspect = _fraction(stream.sample_aspect_ratio)
        codec = stream.codec_context
        primaries, transfer = codec.color_primaries, codec.color_trc
        is_interlaced = codec.field_order > 1  # each field may then be a packet
    count = sum(not packet.is_discard for packet in packets)
    if is_interlaced or not _starts_cleanly(packets):
        with _opened(path) as (container, stream):
            count = sum(1 for _ in _decoded(container, stream))
    if not count:
        raise InputError(f"{path}: the video has no key frame, so none of its frames can be decoded.")
    if aspect and aspect != 1:
        with _opened(path) as (container, stream):
            if any(_quarter_turns(frame) % 2 for frame in islice(_decoded(container, stream), 1)):
                aspect = 1 / aspect
    return Timing(count, rate, tick, primaries, transfer, aspect)


def _starts_cleanly(packets: list[_PacketFacts]) -> bool:
    """Tell whether the stream starts with a key frame, and no later packet is to be shown before it."""
    first = packets[0]
    if not first.is_keyframe:
        return False
    if first.pts is None:
        return True
    return all(packet.is_discard or packet.pts is None or packet.pts >= first.pts for packet in packets)


def _quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90)


def read_video(path: Path, only: Container[int] | None = None) -> Iterator[Timed]:
    """Stream upright RGB frames with their times. Those not among `only` are decoded, but not converted."""
    with _opened(path) as (container, stream):
        rate = _fraction(stream.guessed_rate) or DEFAULT_RATE
        tick = _fraction(stream.time_base)
        for index, frame in enumerate(_decoded(container, stream)):
            if only is not None and index not in only:
                continue
            pixels = np.rot90(frame.to_ndarray(format="rgb24", interpolation=_EXACT), _quarter_turns(frame))
            seconds = index / rate if frame.pts is None or tick is None else frame.pts * tick
            yield Timed(np.ascontiguousarray(pixels, np.uint8), seconds)


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in _LOSSLESS:
        raise InputError(f"{path}: a video can be written as {', '.join(_LOSSLESS)}.")


def write_video(path: Path, frames: Iterable[Timed], clock: Timing, crf: int | None = None) -> None:
    """Lossless by default. With `crf`, ordinary H.264 that any player shows, at that quality."""
    codec = _LOSSLESS[path.suffix.lower()] if crf is None else "libx264"
    frames = iter(frames)
    first = next(frames)
    height, width = first.frame.shape[:2]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w") as container:
        options = {"libx264rgb": {"qp": "0", "preset": "ultrafast"}, "libx264": {"crf": str(crf)}}.get(codec, {})
        stream = container.add_stream(codec, clock.rate, options=options)
        assert isinstance(stream, VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = height, width
        subsampled = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        encoder.pix_fmt = {"libx264rgb": "rgb24", "ffv1": "bgr0"}.get(codec, subsampled)
        encoder.color_primaries, encoder.color_trc = clock.primaries, clock.transfer
        if clock.pixel_aspect:
            encoder.sample_aspect_ratio = clock.pixel_aspect
        if crf is not None:
            encoder.colorspace = 6  # BT.601, which the conversion uses; players guess otherwise
        encoder.time_base = tick = 1 / clock.rate if path.suffix.lower() == ".avi" else clock.tick
        last = -1
        for pixels, seconds in chain([first], frames):
            if pixels.shape[:2] != (height, width):
                raise InputError("The frames differ in size, so they cannot make one video. Write a folder instead.")
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = last = max(round((seconds - first.seconds) / tick), last + 1)
            frame.time_base = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
