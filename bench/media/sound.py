"""Carrying a video's sound into a new file, in step with the new frames."""

from collections.abc import Iterator
from fractions import Fraction

import av
from av.audio.stream import AudioStream
from av.filter import Graph

_MP4_CODECS = frozenset({"aac", "mp3", "ac3", "eac3", "alac"})
_PCM_CODECS = frozenset({"pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_f32le"})
# For each container, the codecs that it takes as they are. Any other is encoded again.
_COPIED = {
    "mp4": _MP4_CODECS,
    "mov": _MP4_CODECS | _PCM_CODECS,
    "matroska": _MP4_CODECS | _PCM_CODECS | {"mp2", "opus", "vorbis", "flac", "dts"},
    "avi": frozenset[str](),
}
_PRIMING_SECONDS = Fraction(1, 10)
_SAMPLE_RATE = 48_000


class SoundTrack:
    """One sound stream of an open file, on its way into an output whose time 0 is `start` seconds into that file."""

    def __init__(
        self,
        source: av.container.InputContainer,
        stream: AudioStream,
        output: av.container.OutputContainer,
        start: Fraction,
    ) -> None:
        self._output = output
        self._start = start
        self._format = output.format.name
        if stream.codec_context.codec.canonical_name in _COPIED[self._format]:
            target = output.add_stream_from_template(stream)
            self._packets = self._copied(source.demux(stream), target)
        else:
            target = self._add_encoder(stream)
            self._packets = self._encoded(source.demux(stream), stream, target)
        if language := stream.metadata.get("language"):
            target.metadata["language"] = language
        self._reached = Fraction(-1)

    def write_until(self, seconds: Fraction | None) -> None:
        """Write the sound up to a time in the output, or with None all that is left."""
        while seconds is None or self._reached < seconds:
            packet = next(self._packets, None)
            if packet is None:
                return
            self._reached = _seconds(packet.pts, packet.time_base)
            self._output.mux(packet)

    def _add_encoder(self, stream: AudioStream) -> AudioStream:
        layout = {1: "mono", 6: "5.1"}.get(stream.codec_context.layout.nb_channels, "stereo")
        codec = "pcm_s16le" if self._format == "avi" else "aac"
        target = self._output.add_stream(codec, _SAMPLE_RATE, layout=layout)
        assert isinstance(target, AudioStream)
        return target

    def _copied(
        self, packets: Iterator[av.Packet[AudioStream]], target: AudioStream
    ) -> Iterator[av.Packet[AudioStream]]:
        # A decoder needs the packets just before the start. MP4 can hide them; Matroska would delay the picture.
        earliest = 0 if self._format == "matroska" else -_PRIMING_SECONDS
        last_pts = None
        for packet in packets:
            if packet.pts is None or not packet.size:
                continue
            pts = packet.pts - round(self._start / _seconds(1, packet.time_base))
            if _seconds(pts, packet.time_base) >= earliest and (last_pts is None or pts > last_pts):
                last_pts = pts
                packet.pts = pts
                packet.dts = pts
                packet.stream = target
                yield packet

    def _encoded(
        self, packets: Iterator[av.Packet[AudioStream]], stream: AudioStream, target: AudioStream
    ) -> Iterator[av.Packet[AudioStream]]:
        graph = None
        for packet in packets:
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:  # as in a player, a damaged or cut packet is a moment of silence
                continue
            for frame in frames:
                if frame.pts is not None:
                    frame.pts -= round(self._start / _seconds(1, frame.time_base))
                graph = graph or _aligning_graph(frame)
                graph.push(frame)
                yield from _drained(graph, target)
        if graph:
            graph.push(None)
            yield from _drained(graph, target)
        yield from target.encode()


def _seconds(ticks: int | None, time_base: av.AVRational) -> Fraction:
    return Fraction((ticks or 0) * time_base.numerator, time_base.denominator) if time_base else Fraction(0)


def _aligning_graph(frame: av.AudioFrame) -> Graph:
    """Build a filter that trims or pads sound to start at time 0, and fills its gaps: AVI stores no times."""
    graph = Graph()
    graph.link_nodes(
        graph.add_abuffer(
            sample_rate=frame.sample_rate, format=frame.format.name, layout=frame.layout.name, time_base=frame.time_base
        ),
        graph.add("aresample", f"{_SAMPLE_RATE}:async=1:first_pts=0"),
        graph.add("abuffersink"),
    ).configure()
    return graph


def _drained(graph: Graph, target: AudioStream) -> Iterator[av.Packet[AudioStream]]:
    """Encode all that the filter has ready."""
    while True:
        try:
            frame = graph.pull()
        except av.BlockingIOError, av.EOFError:
            return
        assert isinstance(frame, av.AudioFrame)
        yield from target.encode(frame)
