"""Image and video files as users have them. Pillow, tifffile and PyAV write the inputs and read the outputs."""

import errno
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from bench import InputError
from bench.media import footage, images, video
from bench.media.footage import Footage

ROWS, COLUMNS = np.mgrid[:48, :64]
CLIP = np.stack([np.dstack([ROWS * 4, COLUMNS * 3, 0 * ROWS + 20 + 10 * k]) for k in range(20)]).astype(np.uint8)
ALPHA = (ROWS * 3 + COLUMNS).astype(np.uint8)
RGBA = np.stack([np.dstack([frame, ALPHA]) for frame in CLIP[:3]])


def one_file(name, **options):
    return Footage(name, (Path(name),), **options)


def halve(_, frame):
    return frame // 2


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def encode(name, codec, frames=CLIP, pixel_format="yuv420p", options=None, sound=None, sound_delay=0):
    """Write 25 frames a second. `sound` names a codec, for silence that turns into a tone at 0.4 s."""
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 25, options=options or {}, width=64, height=48, pix_fmt=pixel_format)
        audio = container.add_stream(sound, 48000, layout="mono") if sound else None
        for frame in frames:
            source_format = "rgba" if frame.shape[2] == 4 else "rgb24"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=source_format)))
        container.mux(stream.encode())
        if audio:
            times = np.arange(round(sound_delay * 48000), 38400) / 48000
            tone = (np.sin(times * 2 * np.pi * 440) * (times >= 0.4) * 16000).astype(np.int16)
            samples = av.AudioFrame.from_ndarray(tone[None], format="s16", layout="mono")
            samples.sample_rate = 48000
            samples.time_base = Fraction(1, 48000)
            samples.pts = round(sound_delay * 48000)
            container.mux(audio.encode(samples))
            container.mux(audio.encode())


def decode(name, pixel_format="rgb24"):
    with av.open(name) as container:
        return np.stack([frame.to_ndarray(format=pixel_format) for frame in container.decode(video=0)])


def tone_onset(name):
    """Return how long after the first picture the tone starts."""
    with av.open(name) as container:
        picture_start = next(container.decode(video=0)).time
    with av.open(name) as container:
        resampler = av.AudioResampler("flt", "mono")
        for frame in container.decode(audio=0):
            loud = np.flatnonzero(np.abs(resampler.resample(frame)[0].to_ndarray()[0]) > 0.2)
            if len(loud):
                return frame.time + loud[0] / frame.sample_rate - picture_start
    return None


@pytest.mark.parametrize(
    "suffix", ["jfif", "JPE", "gif", "avif", "jp2", "j2k", "apng", "pnm", "tga", "qoi", "pcx", "sgi", "dib"]
)
def test_picture_formats_are_found_and_read(suffix):
    path = Path(f"a.{suffix}")
    Image.fromarray(CLIP[0]).save(path)
    assert images.images_in(Path()) == [path]
    assert not one_file(path.name).is_video
    assert difference(images.read_image(path), np.array(Image.open(path).convert("RGB"))) < 0.5


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *[(suffix, "libx264") for suffix in ("ts", "m2ts", "3gp", "h264", "f4v")],
        *[(suffix, "mpeg2video") for suffix in ("mxf", "vob", "m2v")],
        ("flv", "flv"),
        ("y4m", "rawvideo"),
        ("ogv", "libvpx"),
    ],
)
def test_video_formats_are_found_and_read(suffix, codec):
    encode(f"a.{suffix}", codec)
    Path("script.ts").write_text("Graph.draw();\n")
    assert images.images_in(Path(), video.SUFFIXES) == [Path(f"a.{suffix}")]
    assert difference(one_file(f"a.{suffix}").read_all(), decode(f"a.{suffix}")) < 2
    assert one_file(f"a.{suffix}").length == 20


@pytest.mark.parametrize("suffix", ["tif", "gif", "webp", "png", "avif"])
def test_an_image_of_several_frames_is_a_clip(suffix):
    first, *rest = map(Image.fromarray, CLIP[:15:3])
    first.save(f"a.{suffix}", save_all=True, append_images=rest, duration=100, lossless=True)
    clip = one_file(f"a.{suffix}")
    assert clip.is_video and clip.length == images.frame_count(clip.files[0]) == 5
    assert clip.timing.rate == (25 if suffix == "tif" else 10)
    assert difference(clip.read_all(), CLIP[:15:3]) < 4
    assert (np.stack(clip.read([3, 1])) == clip.read_all()[[3, 1]]).all()
    with pytest.raises(InputError, match=f"a.{suffix}: it holds 5 frames"):
        images.read_image(clip.files[0])
    clip.write(halve, Path("out.tiff"), as_file=True)
    assert (tifffile.imread("out.tiff")[..., :3] == clip.read_all() // 2).all()


def test_previews_are_not_frames():
    Image.fromarray(CLIP[0]).save("camera.mpo", save_all=True, append_images=[Image.fromarray(CLIP[9])])
    with tifffile.TiffWriter("pyramid.tif") as writer:
        for step in (1, 2, 4):
            writer.write(CLIP[0, ::step, ::step])
    with tifffile.TiffWriter("thumbnail-first.tif") as writer:
        writer.write(CLIP[9, :8, :8], subfiletype=1)
        writer.write(CLIP[0])
    for path in map(Path, ("camera.mpo", "pyramid.tif", "thumbnail-first.tif")):
        assert images.frame_count(path) == 1
        assert difference(images.read_image(path), CLIP[0]) < 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_a_cut_off_stack_is_named(suffix):
    path = Path(f"a.{suffix}")
    first, *rest = map(Image.fromarray, CLIP[:5])
    first.save(path, save_all=True, append_images=rest)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(InputError, match=f"a.{suffix}: not a readable image"):
        one_file(path.name).read_all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_or_ignored(suffix, orientation):
    path = Path(f"a.{suffix}")
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(CLIP[0] if suffix == "jpg" else RGBA[0]).save(path, exif=exif, lossless=True, exact=True)
    with path.open("rb") as file:
        shown = np.array(ImageOps.exif_transpose(Image.open(file)))
    assert (images.stored_size(path), images.exif_orientation(path)) == ((48, 64), orientation)
    assert difference(images.read_image(path), shown[..., :3]) < 1
    assert difference(one_file(path.name, upright=False).read_all()[0], CLIP[0]) < 3
    if suffix != "jpg":
        assert (images.read_alpha(path) == shown[..., 3]).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_without_alpha_is_turned_once(orientation):
    tifffile.imwrite("a.tif", CLIP[0], extratags=[(274, "H", 1, orientation)])
    with Path("a.tif").open("rb") as file:
        assert difference(images.read_image(Path("a.tif")), np.array(ImageOps.exif_transpose(Image.open(file)))) == 0
    assert difference(images.read_image(Path("a.tif"), upright=False), CLIP[0]) == 0


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_a_still_keeps_its_alpha(suffix):
    Image.fromarray(RGBA[0]).save("a.png")
    one_file("a.png").write(halve, Path(f"out.{suffix}"), as_file=True)
    assert (np.array(Image.open(f"out.{suffix}")) == np.dstack([CLIP[0] // 2, ALPHA])).all()
    one_file("a.png").write(halve, Path("out.jpg"), as_file=True)
    assert difference(np.array(Image.open("out.jpg")), CLIP[0] // 2) < 1


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "stack.tif"])
def test_few_bits_in_a_16_bit_file(bits, name):
    white = 2**bits - 1
    frames = CLIP[: 3 if name == "stack.tif" else 1]
    values = np.rint(frames / 255 * white).astype(np.uint16)
    cv2.imwritemulti(name, list(values[..., ::-1])) if name == "stack.tif" else cv2.imwrite(name, values[0, ..., ::-1])
    assert (np.stack(list(one_file(name).deep_frames())) == values).all()
    assert (one_file(name, white_level=white).read_all() == frames).all()
    assert (one_file(name).read_all() == np.rint(values / 257)).all()  # real dark footage is read as it is
    with pytest.raises(InputError, match=f"{name}: .* as {bits}-bit values would.*--white-level"):
        one_file(name).check_bright()
    with pytest.raises(InputError, match="above the white level of 300"):
        one_file(name, white_level=300).read_all()


def test_a_full_or_stated_range_needs_no_white_level():
    cv2.imwrite("full.png", CLIP[0, ..., ::-1].astype(np.uint16) * 257)
    Path("ten.ppm").write_bytes(b"P6\n# 7 7\n64 48\n1023\n" + np.rint(CLIP[0] / 255 * 1023).astype(">u2").tobytes())
    for name in ("full.png", "ten.ppm"):
        assert one_file(name).unused_range() is None
        assert (images.read_image(Path(name)) == CLIP[0]).all()


def test_dark_footage_of_few_bits_is_pointed_out(cli):
    cv2.imwrite("night.png", CLIP[0].astype(np.uint16) * 4)
    assert "night.png: its 16-bit values reach only 756" in cli("profile", "night.png", "--synth", "matched").err


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("cut.mkv", "libx264", {"g": "10", "sc_threshold": "0"}),
        ("cut.ts", "libx264", {"g": "10", "sc_threshold": "0"}),
        ("cut.mkv", "mpeg4", {"g": "10", "sc_threshold": "1000000"}),
        ("cut.webm", "libvpx-vp9", {"g": "10", "keyint_min": "10", "deadline": "realtime"}),
    ],
)
def test_a_stream_copy_starts_at_its_first_key_frame(name, codec, options):
    encode(f"whole-{name}", codec, options=options)
    with av.open(f"whole-{name}") as source, av.open(name, "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet in [packet for packet in source.demux(video=0) if packet.size][4:]:
            packet.stream = stream
            cut.mux(packet)
    assert one_file(name).length == 10
    assert (one_file(name).read_all() == one_file(f"whole-{name}").read_all()[10:]).all()


@pytest.mark.parametrize("target", ["out.mp4", "out.mov", "out.mkv", "out.avi"])
@pytest.mark.parametrize(
    ("source", "codec", "sound", "delay"),
    [
        ("a.mp4", "libx264", "aac", 0),
        ("a.ts", "libx264", "aac", 0),
        ("a.mpg", "mpeg2video", "mp2", 0),
        ("a.mkv", "libx264", "libopus", 0.2),
        ("a.avi", "mpeg4", "pcm_s16le", 0),
    ],
)
def test_sound_is_kept_in_step(source, codec, sound, delay, target):
    encode(source, codec, sound=sound, sound_delay=delay)
    one_file(source).write(halve, Path(target), as_file=True)
    assert tone_onset(target) == pytest.approx(tone_onset(source), abs=0.025)
    assert (decode(target) == one_file(source).read_all() // 2).all()


def test_a_video_for_viewing_has_the_same_sound_packets():
    encode("a.mp4", "libx264", sound="aac")
    one_file("a.mp4").write(halve, Path("out.mp4"), as_file=True, crf=18)
    with av.open("a.mp4") as before, av.open("out.mp4") as after:
        assert list(map(bytes, after.demux(audio=0))) == list(map(bytes, before.demux(audio=0)))
        assert after.streams.video[0].codec_context.pix_fmt == "yuv420p"


@pytest.mark.parametrize("target", ["out.mov", "out.mkv", "out.avi"])
@pytest.mark.parametrize(
    ("source", "codec", "pixel_format"), [("a.mov", "qtrle", "argb"), ("a.webm", "libvpx-vp9", "yuva420p")]
)
def test_a_video_keeps_its_alpha(source, codec, pixel_format, target):
    encode(source, codec, RGBA, pixel_format, {"lossless": "1"} if source == "a.webm" else None)
    one_file(source).write(halve, Path(target), as_file=True)
    written = decode(target, "rgba")
    assert np.abs(written[..., 3].astype(int) - ALPHA).max() <= 1  # making the YUVA input rounds
    assert (written[..., :3] == one_file(source).read_all() // 2).all()


def test_lossless_video_is_pointed_out_once_a_command(cli):
    Path("tree").mkdir()
    for name in ("a", "b"):
        encode(f"tree/{name}.mp4", "libx264", CLIP[:2])
    footage.say_once.cache_clear()
    assert "players" not in cli("synth", "tree", "view", "--crf", 18).err
    assert cli("synth", "tree", "dark").err.count("many players refuse. For viewing, add --crf 18") == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs the device that is always full")
@pytest.mark.parametrize("target", ["out.mp4", "out.mkv", "out.avi", "out.tif"])
def test_a_full_disk_is_not_blamed_on_the_input(target, capfd):
    encode("a.mp4", "libx264", sound="aac")
    Path(target).symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as caught:
        one_file("a.mp4").write(halve, Path(target), as_file=True)
    assert caught.value.errno == errno.ENOSPC
    assert "Traceback" not in capfd.readouterr().err
