"""`bench synth`, `bench profile` and `bench.darken` as users call them."""

import json
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import bench
from bench.data.readers import youtube_vis
from bench.media import images, video
from bench.media.images import read_image
from tests.support import trees
from tests.support.trees import picture, save

CLIP = np.stack([picture(k, size=(45, 63)) for k in range(5)])
TIMES = [Fraction(k, 1000) for k in (0, 33, 80, 100, 400)]
IDENTITY = {"exposure": 0, "shot_gain": 0, "read_sigma": 0, "quant_range": 0, "band_sigma": 0, "band_axis": "rows"}
IDENTITY |= {"blur_sigma_x": 0, "blur_sigma_y": 0, "blur_angle": 0}


@pytest.fixture
def inputs():
    video.write_video(
        Path("café clip.mp4"),
        map(video.Timed, CLIP, TIMES, strict=True),
        video.Timing(5, Fraction(30), Fraction(1, 1000)),
    )
    for number, frame in zip((1, 2, 10, 11, 100), CLIP, strict=True):
        save(Path(f"frames/{number}.PNG"), frame)


def pixels(path):
    path = Path(path)
    return np.stack(
        [read_image(file) for file in images.images_in(path)]
        if path.is_dir()
        else [own.frame for own in video.read_video(path)]
    )


@pytest.mark.parametrize("source", ["café clip.mp4", "frames"])
@pytest.mark.parametrize("target", ["out.mp4", "out.MKV", "out.avi", "out"])
def test_every_way_gives_the_pixels_of_darken(inputs, cli, source, target):
    assert cli("synth", source, target, "--synth", "ours", "--seed", 4, "--json").json["frames"] == 5
    assert (pixels(target) == bench.darken(CLIP, "ours", seed=4)).all()
    assert (pixels(target) == bench.darken(CLIP, "ours", profile=f"{target}.profile.json")).all()


def test_a_video_in_an_unknown_codec_is_named(inputs, cli):
    cli("synth", "frames", "known.avi")
    Path("odd.avi").write_bytes(Path("known.avi").read_bytes().replace(b"FFV1", b"QQQQ"))
    assert "odd.avi: FFmpeg has no decoder" in cli("synth", "odd.avi", "out.mp4", status=2).err
    assert not Path("out.mp4").exists()


def test_an_image_and_its_saved_profile(inputs, cli):
    cli("synth", "frames/1.PNG", "a.png", "--synth", "cui", "--seed", 2)
    cli("synth", "frames/1.PNG", "b.png", "--synth", "cui", "--profile", "a.png.profile.json")
    assert (read_image(Path("b.png")) == bench.darken(CLIP[0], "cui", seed=2)).all()
    assert (
        "not 'lv'"
        in cli("synth", "frames/1.PNG", "c.png", "--synth", "lv", "--profile", "a.png.profile.json", status=2).err
    )


def test_uneven_frame_times_survive(inputs, cli):
    cli("synth", "café clip.mp4", "out.mp4")
    assert [own.seconds for own in video.read_video(Path("out.mp4"))] == TIMES


@pytest.mark.parametrize(
    ("pixel_format", "full_range", "space"), [("yuv420p", False, 1), ("yuv420p10le", False, 1), ("yuv444p", True, 6)]
)
def test_colour_and_rotation_of_ordinary_video(pixel_format, full_range, space):
    frame = np.zeros((32, 64, 3), np.uint8) + np.array([30, 120, 200], np.uint8)
    frame[:, :16] = 6
    with av.open("phone.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, options={"qp": "0"}, width=64, height=32, pix_fmt=pixel_format)
        stream.codec_context.colorspace, stream.codec_context.color_range = space, 1 + full_range
        stream.set_display_rotation(90)
        conversion = {"dst_colorspace": "ITU709" if space == 1 else "ITU601", "dst_color_range": 1 + full_range}
        container.mux(
            stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24").reformat(format=pixel_format, **conversion))
        )
        container.mux(stream.encode())
    (read,) = pixels("phone.mp4").astype(int)
    assert read.shape == (64, 32, 3) and abs(read[5, 5] - [30, 120, 200]).max() <= 2 and abs(read[-3, 5] - 6).max() <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["frames", "café clip.mp4"], "exists already"),
        (["frames", "frames/dark"], "inside the input"),
        (["frames", "one.png"], "must be a video or a folder"),
        (["frames", "out.webm"], "can be written as"),
        (["absent.mp4", "out.mp4"], "absent.mp4: no such file"),
        (["empty", "out"], "no images or videos"),
        (["cut.mp4", "out.mp4"], "cut.mp4"),
        (["broken", "out"], "2.jpg: not a readable image"),
        (["frames", "out", "--synth", "our"], "Did you mean 'ours'"),
        (["frames", "out", "--synth", "lv", "--like", "frames"], "at random"),
        (["frames", "out", "--seed", "-1"], "from 0 up"),
        (["frames", "out", "--profile", "short.json"], "short.json: Bad profile: blur_angle has 2 values"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(inputs, cli, arguments, message):
    Path("empty").mkdir()
    Path("cut.mp4").write_bytes(Path("café clip.mp4").read_bytes()[:5000])
    Path("broken/2.jpg").write_bytes(save(Path("broken/1.jpg"), CLIP[0]).read_bytes()[:-300])
    Path("short.json").write_text(json.dumps(IDENTITY | {"blur_angle": [0, 1]}))
    before = sorted(Path().rglob("*"))
    assert message in cli("synth", *arguments, status=2).err
    assert sorted(Path().rglob("*")) == before


def test_frames_past_the_limit_are_refused_from_their_header(inputs, cli, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    for source in ("frames", "café clip.mp4"):
        assert "63x45 is over the limit" in cli("synth", source, "out", status=2).err


@pytest.mark.parametrize(
    ("clip", "options", "message"),
    [
        (CLIP / 255, {}, "must be uint8"),
        (CLIP.transpose(0, 3, 1, 2), {}, "must be uint8 RGB of shape"),
        (CLIP, {"profile": {"exposure": -2}}, "missing required field"),
        (CLIP, {"profile": IDENTITY | {"read_sigma": float("nan")}}, "read_sigma"),
        (CLIP, {"profile": IDENTITY | {"exposur": 1}}, "unknown field `exposur`"),
    ],
)
def test_darken_refuses(clip, options, message):
    with pytest.raises(bench.InputError, match=message):
        bench.darken(clip, **options)


def test_darken_without_a_seed_never_repeats_its_noise():
    profile = IDENTITY | {"read_sigma": 0.05}
    assert (bench.darken(CLIP, profile=profile) != bench.darken(CLIP, profile=profile)).mean() > 0.5


def test_a_whole_data_set_keeps_its_annotations_and_lists_its_profiles(cli):
    trees.youtube_vis(Path("clean"))
    cli("synth", "clean", "dark", "--synth", "ours-random")
    before, after = (youtube_vis.read_split(Path(root), "valid").videos for root in ("clean", "dark"))
    assert [own.tracks for own in after] == [own.tracks for own in before]
    assert all(file.suffix == ".png" and file.exists() for own in after for file in own.footage.files)
    manifest = json.loads(Path("dark.profile.json").read_text())["clips"]
    assert len({own["profile"]["exposure"] for own in manifest.values()}) == len(manifest) == 6
    cli("synth", "clean", "again", "--synth", "ours-random", "--profile", "dark.profile.json")
    assert (pixels("again/valid/JPEGImages/s1v2") == pixels("dark/valid/JPEGImages/s1v2")).all()


def test_masks_are_copied_and_stills_get_a_profile_each(cli):
    trees.coco(Path("set"))
    mask = save(Path("set/Annotations/a/0.png"), trees.box_mask(0))
    assert cli("synth", "set", "dark", "--synth", "lv", "--json").json["clips"] == 3
    assert Path("dark/Annotations/a/0.png").read_bytes() == mask.read_bytes()


@pytest.mark.parametrize("name", ["ours", "lin"])
def test_profiles_from_footage_feed_synth(inputs, cli, name):
    bank = cli("profile", "café clip.mp4", "--synth", name, "--scale", "smoke", "--output", "bank.json", "--json").json
    assert list(bank["sources"]) == ["café clip.mp4"] and bank == json.loads(Path("bank.json").read_text())
    cli("synth", "frames", "a", "--synth", name, "--profile", "bank.json")
    cli("synth", "frames", "b", "--synth", name, "--like", "café clip.mp4", "--scale", "smoke")
    assert (pixels("a") == pixels("b")).all()
    used = json.loads(Path("a.profile.json").read_text())["profile"]
    assert used["quant_range"] == bank["sources"]["café clip.mp4"][0]["quant_range"]


def test_colour_tags_and_the_shape_of_a_pixel_survive(cli):
    clock = video.Timing(5, Fraction(30), Fraction(1, 1000), primaries=9, transfer=18, pixel_aspect=Fraction(4, 3))
    video.write_video(Path("hdr.mp4"), map(video.Timed, CLIP, TIMES, strict=True), clock, crf=10)
    cli("synth", "hdr.mp4", "dark.mp4")
    with av.open("dark.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.color_primaries, stream.codec_context.color_trc) == (9, 18)
        assert stream.sample_aspect_ratio == Fraction(4, 3)


def test_files_past_the_limit_are_refused_from_their_size(inputs, cli, monkeypatch):
    for module, source in ((images, "frames"), (video, "café clip.mp4")):
        monkeypatch.setattr(module, "MAX_BYTES", 100)
        assert "over the limit of 100" in cli("synth", source, "out", status=2).err


def test_the_transform_gives_other_noise_in_each_worker_and_epoch():
    import torch

    darken = bench.Darken(profile=IDENTITY | {"read_sigma": 0.05})
    loader = torch.utils.data.DataLoader([CLIP[0]] * 4, batch_size=None, collate_fn=darken, num_workers=2)

    def epochs():
        torch.manual_seed(0)
        return [frame.tobytes() for _ in range(2) for frame in loader]

    assert len(set(first := epochs())) == 8 and epochs() == first
    unchanged = bench.Darken(profile=IDENTITY)
    for clip in (torch.tensor(CLIP).permute(0, 3, 1, 2), torch.tensor(CLIP[0]).permute(2, 0, 1) / 255):
        torch.testing.assert_close(unchanged(clip), clip)
    with pytest.raises(bench.InputError, match="before you normalise"):
        unchanged(torch.randn(3, 8, 8))


def test_the_released_copies_have_their_faults():
    grey = np.full((64, 64, 3), 200, np.uint8)
    lost = [bench.darken(grey, "lin-released", seed=seed).mean() < 60 for seed in range(300)]
    assert np.mean(lost) == pytest.approx(56 / 81, abs=0.08)
    profile = {"gamma": 2, "camera": 0, "gain": 1, "red_gain": 2, "blue_gain": 2, "darkness": 0.5, "bits": 16}
    profile |= {"shot_variance": 0, "read_variance": 1e-4}
    right, released = (bench.darken(grey, name, seed=0, profile=profile)[..., 1] for name in ("cui", "cui-released"))
    assert right.std() > 5 * released.std() and released.mean() == pytest.approx(right.mean() - 0.5, abs=0.5)


@pytest.mark.parametrize("name", ["ours", "lin", "lv", "cui", "matched"])
def test_the_default_synthesizer_is_the_profiles_or_else_matched(cli, name):
    frame = np.random.default_rng(0).integers(0, 256, (40, 48, 3), np.uint8)
    assert (bench.darken(frame, seed=1) == bench.darken(frame, "matched", seed=1)).all()
    images.write_image(Path("day.png"), frame)
    cli("synth", "day.png", "named.png", "--synth", name)
    assert (
        cli("synth", "day.png", "again.png", "--profile", "named.png.profile.json", "--json").json["synthesizer"]
        == name
    )
    assert Path("again.png").read_bytes() == Path("named.png").read_bytes()
    bare = json.loads(Path("named.png.profile.json").read_text())["profile"]
    assert (bench.darken(frame, profile=bare, seed=1) == bench.darken(frame, name, profile=bare, seed=1)).all()


def test_a_profile_file_cannot_name_code_to_run():
    Path("mine.py").write_text("open('ran', 'w')\ndef f(clip, rng): return clip")
    with pytest.raises(bench.InputError, match=r"it is for the synthesizer 'mine\.py:f'"):
        bench.Darken(profile={"format": 1, "synthesizer": "mine.py:f", "profile": {}})
    assert not Path("ran").exists()
