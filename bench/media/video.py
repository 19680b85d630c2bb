"""Video files, streamed a frame at a time."""

from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import Interpolation
from av.video.stream import VideoStream

from bench.media.images import Size, check_size
from bench.media.sound import SoundTrack
from bench.runtime.files import limit_bytes
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
# For each container, a codec and pixel format that keep RGB exactly, and those that keep RGBA.
_LOSSLESS = {
    "mp4": ("libx264rgb", "rgb24"),
    "mov": ("libx264rgb", "rgb24"),
    "matroska": ("ffv1", "bgr0"),
    "avi": ("ffv1", "bgr0"),
}
_LOSSLESS_WITH_ALPHA = {"mov": ("png", "rgba"), "matroska": ("ffv1", "bgra"), "avi": ("ffv1", "bgra")}
WRITABLE = frozenset(_CONTAINERS)
SUFFIXES = WRITABLE | {
    *(".webm", ".ogv", ".ogm", ".flv", ".f4v", ".wmv", ".asf", ".3gp", ".3g2", ".qt", ".divx", ".rm", ".rmvb"),
    *(".mpg", ".mpeg", ".mpe", ".m1v", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv", ".nut"),
    *(".y4m", ".ivf", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
DEFAULT_RATE = Fraction(25)
MAX_BYTES = 256 << 30
_UNSPECIFIED = 2  # FFmpeg's number for colour primaries or a transfer curve that a file does not state
# Without these, the conversion from YUV loses about one level, which is much in dark footage.
_EXACT_CONVERSION = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Timed(NamedTuple):
    """A frame, and the time at which it is shown."""

    frame: Frame
    seconds: Fraction


class Timing(NamedTuple):
    """A video's number of frames, its frames a second, and the unit of its times in seconds."""

    frames: int
    rate: Fraction
    tick: Fraction
    # What a player needs besides the pixels: the colour primaries and curve, by FFmpeg's numbers, and a pixel's shape.
    primaries: int = _UNSPECIFIED
    transfer: int = _UNSPECIFIED
    pixel_aspect: Fraction | None = None


class _PacketFacts(NamedTuple):
    is_keyframe: bool
    is_discard: bool
    pts: int | None


def _fraction(ratio: Any) -> Fraction | None:
    """Return one of PyAV's ratios, whose type differs between releases, as a Fraction, or None if it is unset."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


@contextmanager
def _container(path: Path) -> Iterator[av.container.InputContainer]:
    """Open a video file for reading."""
    # A file object, so that no name or playlist is ever taken for an address.
    with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
        yield container


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, VideoStream]]:
    """Open a file's first video stream. An error inside the block is blamed on the file."""
    limit_bytes(path, MAX_BYTES)
    try:
        with _container(path) as container:
            if not container.streams.video:
                raise InputError(f"{path}: it holds no video.")
            stream = container.streams.video[0]
            if not stream.codec_context:
                raise InputError(f"{path}: FFmpeg has no decoder for its codec.")
            check_size(path, stream.codec_context.height, stream.codec_context.width)
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: not a readable video ({error.strerror}).") from None


def _decoded(
    container: av.container.InputContainer, stream: VideoStream, decoder: VideoCodecContext | None = None
) -> Iterator[av.VideoFrame]:
    """Decode the frames that a player shows. A stream copy may start with packets whose key frame was cut away."""
    decoder = decoder or stream.codec_context
    decoder.thread_type = "AUTO"
    for packet in dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream)):
        yield from decoder.decode(packet)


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
        primaries = codec.color_primaries
        transfer = codec.color_trc
        is_interlaced = codec.field_order > 1  # each field may then be a packet
    count = sum(not packet.is_discard for packet in packets)
    if is_interlaced or not _starts_cleanly(packets):
        with _opened(path) as (container, stream):
            count = sum(1 for _ in _decoded(container, stream))
    if not count:
        raise InputError(f"{path}: the video has no key frame, so none of its frames can be decoded.")
    if aspect and aspect != 1:
        with _opened(path) as (container, stream):
            first_frame = next(_decoded(container, stream), None)
            if first_frame is not None and _quarter_turns(first_frame) % 2:
                aspect = 1 / aspect  # the frames are read upright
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
    """Return how many quarter turns anticlockwise make the frame upright."""
    return round(frame.rotation / 90)


def read_video(path: Path, only: Container[int] | None = None) -> Iterator[Timed]:
    """Stream upright RGB frames with their times. Those not among `only` are decoded, but not converted."""
    with _opened(path) as (container, stream):
        rate = _fraction(stream.guessed_rate) or DEFAULT_RATE
        tick = _fraction(stream.time_base)
        for index, frame in enumerate(_decoded(container, stream)):
            if only is not None and index not in only:
                continue
            stored_pixels = frame.to_ndarray(format="rgb24", interpolation=_EXACT_CONVERSION)
            pixels = np.rot90(stored_pixels, _quarter_turns(frame))
            seconds = index / rate if frame.pts is None or tick is None else frame.pts * tick
            yield Timed(np.ascontiguousarray(pixels, np.uint8), seconds)


def read_alphas(path: Path) -> Iterator[np.ndarray]:
    """Stream each frame's upright alpha channel as uint8 (H, W), or nothing if the video has none."""
    with _opened(path) as (container, stream):
        codec = stream.codec_context
        tags = {name.lower(): value for name, value in stream.metadata.items()}
        decoder = None
        if tags.get("alpha_mode") == "1" and codec.name in ("vp8", "vp9"):  # only libvpx reads WebM's alpha
            decoder = cast(VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[codec.name], "r"))
        elif not codec.format or not any(component.is_alpha for component in codec.format.components):
            return
        for frame in _decoded(container, stream, decoder):
            yield np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgba")[..., 3], _quarter_turns(frame)))


def check_writable(path: Path) -> None:
    """Refuse a name whose suffix is not a container that can be written."""
    if path.suffix.lower() not in WRITABLE:
        raise InputError(f"{path}: a video can be written as {', '.join(_CONTAINERS)}.")


def holds_alpha(path: Path, crf: int | None) -> bool:
    """Tell whether a video written to `path` at this quality keeps an alpha channel."""
    return crf is None and _CONTAINERS.get(path.suffix.lower()) in _LOSSLESS_WITH_ALPHA


def write_video(
    path: Path, frames: Iterable[Timed], source_timing: Timing, crf: int | None = None, sound_from: Path | None = None
) -> None:
    """Write RGB or RGBA frames without loss, or with `crf` as ordinary H.264 at that quality.

    `sound_from` is the video that the frames and their times came from, whose sound is kept. A failure to write,
    such as a full disk, is a plain OSError.
    """
    check_writable(path)
    frames = iter(frames)
    first = next(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as stack:
            # By name, since PyAV prints a traceback for each failed write to a file object.
            output = stack.enter_context(av.open(f"file:{path}", "w", format=_CONTAINERS[path.suffix.lower()]))
            with_alpha = first.frame.shape[2] == 4 and holds_alpha(path, crf)
            stream = _add_video_stream(output, first.frame.shape[:2], source_timing, crf, with_alpha)
            tracks = _sound_tracks(stack, sound_from, output, first.seconds) if sound_from else []
            _encode(output, stream, chain([first], frames), first.seconds, tracks)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror) from None
        raise RuntimeError(f"FFmpeg could not write the video as {path.suffix} ({error.strerror}).") from None


def _add_video_stream(
    output: av.container.OutputContainer, size: Size, source_timing: Timing, crf: int | None, with_alpha: bool
) -> VideoStream:
    height, width = size
    if crf is None:
        lossless_codecs = _LOSSLESS_WITH_ALPHA if with_alpha else _LOSSLESS
        codec, pixel_format = lossless_codecs[output.format.name]
        options = {"qp": "0", "preset": "ultrafast"} if codec == "libx264rgb" else {}
    else:
        codec = "libx264"
        pixel_format = "yuv444p" if height % 2 or width % 2 else "yuv420p"  # 4:2:0 needs even sides
        options = {"crf": str(crf)}
    stream = output.add_stream(codec, source_timing.rate, options=options)
    assert isinstance(stream, VideoStream)
    encoder = stream.codec_context
    encoder.height = height
    encoder.width = width
    encoder.pix_fmt = pixel_format
    encoder.color_primaries = source_timing.primaries
    encoder.color_trc = source_timing.transfer
    if source_timing.pixel_aspect:
        encoder.sample_aspect_ratio = source_timing.pixel_aspect
    if crf is not None:
        encoder.colorspace = 6  # BT.601, which the conversion uses; players guess otherwise
    encoder.time_base = 1 / source_timing.rate if output.format.name == "avi" else source_timing.tick
    return stream


def _sound_tracks(
    stack: ExitStack, source: Path, output: av.container.OutputContainer, start: Fraction
) -> list[SoundTrack]:
    """Add each sound stream of `source` to the output. Each has its own reader, which `stack` closes."""
    with _opened(source) as (container, _):
        decodable = [
            number
            for number, stream in enumerate(container.streams.audio)
            if stream.codec_context and stream.codec_context.sample_rate
        ]
    readers = {number: stack.enter_context(_container(source)) for number in decodable}
    return [SoundTrack(reader, reader.streams.audio[number], output, start) for number, reader in readers.items()]


def _encode(
    output: av.container.OutputContainer,
    stream: VideoStream,
    frames: Iterable[Timed],
    start: Fraction,
    tracks: list[SoundTrack],
) -> None:
    """Encode the frames, timed from `start`, and write the sound that goes with each."""
    encoder = stream.codec_context
    tick = _fraction(encoder.time_base)
    assert tick is not None
    last_pts = -1
    for pixels, seconds in frames:
        if pixels.shape[:2] != (encoder.height, encoder.width):
            raise InputError("The frames differ in size, so they cannot make one video. Write a folder instead.")
        frame = av.VideoFrame.from_ndarray(pixels, format="rgba" if pixels.shape[2] == 4 else "rgb24")
        last_pts = max(round((seconds - start) / tick), last_pts + 1)
        frame.pts = last_pts
        frame.time_base = tick
        output.mux(stream.encode(frame))
        for track in tracks:
            track.write_until(last_pts * tick)
    output.mux(stream.encode())
    for track in tracks:
        track.write_until(None)
