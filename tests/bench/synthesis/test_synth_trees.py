"""`bench synth` on whole data sets: pictures are darkened, labels stay true, and lists name the dark copies."""

import base64
import json
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bench
from bench.runtime import files
from bench.synthesis.files import synth
from bench.synthesis.trees import writing
from tests.support.random_sets import IN, RandomSet, id_map, lamp_in, save_lamp, save_mask, stored, write
from tests.support.trees import picture, save

HALF = {"exposure": -1, "shot_gain": 0, "read_sigma": 0, "quant_range": 0, "band_sigma": 0, "band_axis": "rows"}
HALF |= {"blur_sigma_x": 0, "blur_sigma_y": 0, "blur_angle": 0}
OUT = Path("out")


@pytest.fixture
def halve(cli):
    write("half.json", json.dumps(HALF))
    return lambda *options, status=0: cli("synth", IN, OUT, "--profile", "half.json", "--json", *options, status=status)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("layout", ["coco", "yolo", "voc", "davis", "youtube_vis", "plain"])
def test_a_set_in_a_random_layout_is_dark_and_its_labels_are_true(layout, seed):
    made = RandomSet([seed, *layout.encode()])
    read = getattr(made, layout)()
    done = synth(IN, OUT, "ours", profile=write("half.json", json.dumps(HALF)))
    listed = list(read(OUT))
    assert len(listed) == made.pictures == done["files"]["pictures"]
    for file, box in listed:
        assert file.resolve().is_relative_to(OUT.resolve())
        assert lamp_in(file) == box
    masks = {OUT / mask.relative_to(IN): mask.read_bytes() for mask in made.masks}
    assert {copy: copy.read_bytes() for copy in masks} == masks
    images = {file.resolve() for file in OUT.rglob("*") if file.suffix.lower() in Image.registered_extensions()}
    assert images == {file.resolve() for file in (*masks, *(file for file, _ in listed))}
    assert (done["clips"], done["files"]["masks"]) == (made.clips, len(masks))


def test_content_decides_where_names_mislead_or_say_nothing(halve):
    photographs = [save(IN / name, picture(name)) for name in ("a/0.jpg", "masks/face.png", "GT/7.png", "labels/x.bmp")]
    mask = id_map([4, 4, 30, 20])
    labels = [
        save_mask(IN / "whatever/0.png", mask, "palette"),
        save_mask(IN / "a/0_road.png", mask, "grey"),
        save(IN / "masks/0.jpg", mask * 255),
        save(IN / "depth/0.png", picture("depth")[..., 0].astype(np.uint16) * 99),
    ]
    assert halve().json["files"] == {"pictures": 4, "videos": 0, "masks": 4, "labels": 0, "other": 0, "left_out": 0}
    assert all((OUT / label.relative_to(IN)).read_bytes() == label.read_bytes() for label in labels)
    for file in photographs:
        assert abs(stored(OUT / file.relative_to(IN).with_suffix(".png")) - stored(file) / 2).max() <= 2


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(IN / "a/0.jpg")


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("b/flat.png", lambda path: save_mask(path, id_map([1, 1, 9, 9]), "rgb")),
        ("gt/0.png", lambda path: save(path, picture(1)[..., 0])),
        ("a/1.HEIC", lambda path: write(path, b"\0\0\0\x18ftypheic" + bytes(99))),
        ("a/phone", lambda path: write(path, b"\0\0\0\x18ftypheic" + bytes(99))),
        ("a/1.nef", lambda path: write(path, b"II*\0" + bytes(99))),
        ("more.zip", zipped),
        ("train.tfrecord", lambda path: write(path, bytes(9) + (IN / "a/0.jpg").read_bytes())),
        ("x.npy", lambda path: np.save(path, picture(1)[None])),
        ("rows.tsv", lambda path: write(path, b"1\t" + base64.b64encode((IN / "a/0.jpg").read_bytes()))),
    ],
)
def test_a_file_that_cannot_be_classed_stops_the_run_until_it_is_settled(halve, name, make):
    save(IN / "a/0.jpg", picture(0))
    make(IN / name)
    message = halve(status=2).err
    assert name in message and "--labels" in message
    assert sorted(path.name for path in Path().iterdir()) == ["half.json", "in"]
    halve("--labels", name)
    assert (OUT / name).read_bytes() == (IN / name).read_bytes()


def test_patterns_choose_pictures_and_what_to_leave_out(halve):
    save(IN / "gt/0.png", np.full((20, 20), 200, np.uint8))
    write(IN / "raw/0.cr2", b"raw")
    assert "matches no file" in halve("--skip", "*.nef", status=2).err
    halve("--pictures", "gt", "--skip", "*.cr2")
    assert stored(OUT / "gt/0.png").max() == 100 and not (OUT / "raw/0.cr2").exists()


def test_no_bright_copy_comes_along(halve):
    jpeg = save(IN / "a.jpg", picture(0)).read_bytes()
    for name in ("no_suffix", "b.dat", "c.jfif", ".hidden/a.jpg", "__MACOSX/a.jpg", "Thumbs.db"):
        write(IN / name, jpeg)
    save(IN / "a.npy", picture(0))
    write(IN / "labels.cache", b"\x93NUMPY")
    write(IN / "a.json", json.dumps({"imagePath": "a.jpg", "imageData": base64.b64encode(jpeg).decode()}))
    pages = [Image.fromarray(picture(page)) for page in range(3)]
    for name in ("stack.tif", "moving.gif"):
        pages[0].save(IN / name, save_all=True, append_images=pages[1:])
    done = halve().json
    assert done["files"] == {"pictures": 4, "videos": 2, "masks": 0, "labels": 1, "other": 0, "left_out": 5}
    darkened = {"a.png", "no_suffix", "b.dat", "c.png", "stack.tif"}
    assert {file.name for file in OUT.iterdir()} == darkened | {"a.json", "moving.gif.mkv"}
    assert all(stored(OUT / name).max() <= 128 for name in darkened)
    assert Image.open(OUT / "stack.tif").n_frames == 3 and done["frames"] == 10
    assert json.loads((OUT / "a.json").read_text()) == {"imagePath": "a.png", "imageData": None}


def test_a_stack_alone_stays_a_stack(cli):
    pages = [Image.fromarray(picture(page)) for page in range(5)]
    pages[0].save("stack.tif", save_all=True, append_images=pages[1:])
    cli("synth", "stack.tif", "dark.tif", "--synth", "lv")
    dark = Image.open("dark.tif")
    dark.seek(4)
    assert (np.asarray(dark) == bench.darken(np.stack(pages), "lv", seed=0)[4]).all()


def test_pictures_of_one_stem_stay_apart_and_keep_it(halve):
    sources = [save(IN / name, picture(name)) for name in ("a.jpg", "a.png")]
    write(IN / "list.txt", "a.jpg\na.png\nhttp://example.org/a.jpg\nabsent.jpg\n")
    halve()
    names = (OUT / "list.txt").read_text().split()
    assert names == ["a.tif", "a.png", "http://example.org/a.jpg", "absent.jpg"]
    for source, name in zip(sources, names, strict=False):
        assert abs(stored(OUT / name) - stored(source) / 2).max() <= 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_finds_its_pictures_however_it_spells_them(halve, encoding):
    save(IN / "images/cafe\u0301, 1.JPG", picture(0))
    write(IN / "list.csv", 'file,x\r\n\r\n"Images\\caf\u00e9, 1.jpg",3\r\n'.encode(encoding))
    halve()
    assert (OUT / "list.csv").read_bytes() == 'file,x\r\n\r\n"Images\\cafe\u0301, 1.png",3\r\n'.encode(encoding)


def test_a_tracking_sequence_is_one_clip_and_states_its_new_suffix(halve):
    for frame in range(3):
        save(IN / f"MOT-02/img1/{frame:06d}.jpg", picture(frame))
    write(IN / "MOT-02/seqinfo.ini", "[Sequence]\r\nimDir=img1\r\nimExt=.jpg\r\n")
    assert halve().json["clips"] == 1
    assert (OUT / "MOT-02/seqinfo.ini").read_bytes() == b"[Sequence]\r\nimDir=img1\r\nimExt=.png\r\n"


@pytest.mark.parametrize(("name", "text"), [("data.yaml", "train: {}\nnc: 1\n"), ("train.txt", "{}/0.jpg\n")])
@pytest.mark.parametrize("inside", ["0.jpg", "1.jpg"])
def test_a_list_of_bright_pictures_outside_the_input_is_refused(halve, name, text, inside):
    save(IN / "images" / inside, picture(1))
    write(IN / name, text.format(save(Path("elsewhere/0.jpg"), picture(0)).parent.resolve()))
    assert "outside the input" in halve(status=2).err


def test_labels_that_disagree_about_a_rotation_are_refused(halve):
    save_lamp(IN / "images/0.jpg", 0, [4, 4, 9, 9], orientation=6)
    write(IN / "labels/0.txt", "0 0.5 0.5 0.1 0.1\n")
    write(IN / "coco.json", json.dumps({"images": [{"file_name": "0.jpg", "height": 48, "width": 64}]}))
    assert "--exif" in halve(status=2).err
    halve("--exif", "stored")
    assert lamp_in(OUT / "images/0.png") == [4, 4, 9, 9]


def test_a_saved_profile_for_a_folder_keeps_it_one_clip(cli):
    clip = np.stack([picture(number) for number in range(3)])
    for number, frame in enumerate(clip):
        save(IN / f"images/{number}.png", frame)
    noisy = HALF | {"read_sigma": 0.05}
    write(
        "old.json", json.dumps({"format": 1, "synthesizer": "ours", "clips": {"images": {"seed": 7, "profile": noisy}}})
    )
    cli("synth", IN, OUT, "--profile", "old.json")
    assert (stored(OUT / "images/2.png") == bench.darken(clip, profile=noisy, seed=7)[2]).all()
    assert cli("synth", IN, "anew", "--json").json["clips"] == 3
    assert cli("synth", IN, "frames", "--group", "frames", "--json").json["clips"] == 1


def test_stills_are_darkened_side_by_side(halve, monkeypatch):
    for number in range(4):
        save(IN / f"images/{number}.jpg", picture(number))
    both_at_work = threading.Barrier(2, timeout=20)
    write_picture = writing._write_picture
    monkeypatch.setattr("bench.runtime.threads.cores", lambda: 2)
    monkeypatch.setattr(writing, "_write_picture", lambda *job: (both_at_work.wait(), write_picture(*job)))
    assert halve().json["clips"] == 4


def test_ten_bits_in_a_16_bit_file_need_their_white_level(halve):
    save(IN / "0.png", np.linspace(0, 1023, 400).astype(np.uint16).reshape(20, 20))
    assert "--white-level" in halve(status=2).err
    halve("--white-level", 1023)
    assert stored(OUT / "0.png").max() in (127, 128)


WRITER = """
import sys, pathlib, bench.runtime.files
with bench.runtime.files.atomic_write(pathlib.Path("other")) as draft:
    draft.mkdir()
    (draft / "0.png").touch()
    print(draft, flush=True)
    sys.stdin.read()
"""


def test_the_next_run_removes_a_killed_writers_draft_but_not_a_live_one(halve):
    save(IN / "0.jpg", picture(0))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = f"import sys; sys.path.insert(0, {str(Path(bench.__file__).parents[1])!r})" + WRITER
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        draft = Path(writer.stdout.readline().strip())
        halve()
        assert (draft / "0.png").exists()
        writer.kill()
    OUT.rename("first")  # as if that run had been killed with only its profile file in place
    files._remove_abandoned_drafts.cache_clear()
    halve()
    assert sorted(path.name for path in Path().iterdir()) == ["first", "half.json", "in", "out", "out.profile.json"]
    OUT.rename("second")
    assert "out.profile.json exists already" in halve("--seed", 1, status=2).err
