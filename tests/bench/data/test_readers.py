"""Each reader on a miniature of its real layout, traps included."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from bench.data import lmot_s, masks
from bench.data.readers import coco_masks, davis, lmot, pairs, real_lol_blur, youtube_vis
from bench.data.readers.layout import NoImages
from bench.media.finding import scenes_under
from darkbench_adapters.errors import InputError
from tests.support import trees
from tests.support.trees import SIZE, box_mask, picture, save

LAYOUTS = {
    "2019": {},
    "older names": {
        "files": ("annotations/instances_train_sub.json", "annotations/instances_val_sub.json"),
        "folders": ("train/JPEGImages", "val/JPEGImages"),
    },
    "all frames": {"folders": ("train_all_frames/JPEGImages", "Valid/valid/JPEGImages")},
    "2021": {"files": ("train/instances.json", "valid/instances.json")},
    "ovis": {
        "files": ("annotations_train.json", "annotations_valid.json"),
        "folders": ("train_images", "valid_images"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_youtube_vis(tmp_path, layout):
    trees.youtube_vis(tmp_path / "wrapper", **LAYOUTS[layout])
    for number, split in enumerate(("train", "valid")):
        videos = youtube_vis.read_split(tmp_path, split)
        first = videos.videos[0]
        assert (first.footage.name, [file.name for file in first.footage.files]) == (
            f"s{number}v1",
            ["00000.jpg", "00005.jpg", "00010.jpg"],
        )
        assert [category.id for category in videos.categories] == list(range(1, 41))
        decoded = [masks.decode(mask, SIZE) for mask in first.tracks[0].segmentations]
        assert (decoded[0] == box_mask(0)).all() and not decoded[1].any() and (decoded[2] == box_mask(2)).all()


def test_youtube_vis_prefers_labels_and_names_what_is_missing(tmp_path):
    trees.youtube_vis(tmp_path, labelled=False)
    assert not youtube_vis.read_split(tmp_path, "valid").videos[0].tracks
    trees.youtube_vis(tmp_path, files=("train.json", "valid/instances_val_sub_GT.json"))
    assert youtube_vis.read_split(tmp_path, "valid").videos[0].tracks
    shutil.rmtree(tmp_path / "train/JPEGImages/s0v2")
    with pytest.raises(InputError, match="missing: s0v2"):
        youtube_vis.read_split(tmp_path, "train")
    shutil.rmtree(tmp_path / "train")
    with pytest.raises(NoImages):
        youtube_vis.read_split(tmp_path, "train")


def test_coco_maps_classes_by_id_and_drops_crowds(tmp_path):
    trees.coco(tmp_path)
    assert [[track.category_id for track in still.tracks] for still in coco_masks.read_stills(tmp_path).videos] == [
        [6],
        [21],
    ]


@pytest.mark.parametrize(
    "listing", ["bear\r\n\r\n", "\ufeffBear", "/JPEGImages/480p/bear/00000.jpg /Annotations/480p/bear/00000.png \n"]
)
def test_davis_with_several_objects(tmp_path, listing):
    home = tmp_path / "DAVIS"
    labels = box_mask(0) * 2
    labels[:4] = 1
    labels[-4:] = 255
    save(home / "JPEGImages/480p/bear/00000.jpg", picture(0))
    (home / "Annotations/480p/bear").mkdir(parents=True)
    indexed = Image.fromarray(labels)
    indexed.putpalette(list(range(256)) * 3)
    indexed.save(home / "Annotations/480p/bear/00000.png")
    (home / "ImageSets/2017").mkdir(parents=True)
    (home / "ImageSets/2017/val.txt").write_text(listing)
    (video,) = davis.read_split(tmp_path, "val").videos
    assert [masks.decode(track.segmentations[0], SIZE).sum() for track in video.tracks] == [4 * 64, 20 * 28]


@pytest.mark.parametrize(
    "paint",
    [
        [0, 1, 2, 0],
        [0, 1, 2, 255],
        [0, 128, 255, 0],
        [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 0)],
        [(0, 0, 0), (128, 0, 0), (0, 128, 0), (224, 224, 192)],
        [(0, 0, 0), (0, 0, 9), (0, 0, 200), (255, 255, 255)],
        [(0, 0, 0), (1, 1, 1), (2, 2, 2), (255, 255, 255)],
    ],
)
def test_davis_masks_give_their_objects_however_the_ids_are_stored(tmp_path, paint):
    trees.davis(tmp_path, train=["a"], val=["b"])
    ids = box_mask(0)
    ids[35:45, 40:60] = 2
    ids[9, 8:36] = 3  # a void line
    for frame, shown in enumerate((ids, np.where(ids == 3, ids, 0))):
        save(tmp_path / f"Annotations/480p/b/{frame}.png", np.array(paint, np.uint8)[shown])
    (video,) = davis.read_split(tmp_path, "val").videos
    areas = [[masks.decode(mask, SIZE).sum() for mask in track.segmentations] for track in video.tracks]
    assert sorted(areas) == [[200, 0], [560, 0]]


def test_davis_masks_with_soft_edges(tmp_path):
    trees.davis(tmp_path, train=["a"], val=["b"])
    for frame in range(2):
        save(tmp_path / f"Annotations/480p/b/{frame}.png", cv2.GaussianBlur(255 * box_mask(0), (3, 3), 0))
    (track,) = davis.read_split(tmp_path, "val").videos[0].tracks
    assert (masks.decode(track.segmentations[0], SIZE) == box_mask(0)).all()
    coloured = box_mask(0)[..., None] * np.array([255, 0, 0], np.uint8)
    save(tmp_path / "Annotations/480p/b/1.png", cv2.GaussianBlur(coloured, (5, 5), 0))
    with pytest.raises(InputError, match="only along edges"):
        davis.read_split(tmp_path, "val")


def test_the_real_samples(shared):
    train, test = (davis.read_split(shared / "data/davis", split).videos for split in ("train", "val"))
    assert (len(train), len(test), test[0].footage.length, test[0].size) == (12, 8, 32, (480, 854))
    mask = np.asarray(Image.open(shared / "data/davis/Annotations/480p/blackswan/00003.png")) > 127
    assert (masks.decode(test[0].tracks[0].segmentations[3], (480, 854)) == mask).all()
    assert list(map(len, pairs.read_lol(shared / "data/lol"))) == [18, 15]
    assert [scene.length > 1 for scene in scenes_under(shared / "data/dark")] == [True] * 8
    assert len(scenes_under(shared / "data/lol/our485/low")) == 18
    assert len(coco_masks.read_stills(shared / "data/coco").videos) > 10


def test_sdsd(tmp_path):
    trees.sdsd(tmp_path)
    trees.pairs(tmp_path / "indoor/indoor_np", ["pair13"], frames=33)
    trees.pairs(tmp_path / "indoor/indoor_png/indoor", ["pair1"], suffix=".png")
    static = ["pair1", "pair1_2", "pair4", "pair9", "pair11", "pair19", "pair21", "pair10", "pair10_2"]
    trees.pairs(tmp_path / "indoor_static_np", static, dark="LQ")
    sets = pairs.read_sdsd(tmp_path)
    assert {name: [pair.dark.name for pair in splits.train] for name, splits in sets.items()} == {
        "sdsd-indoor": ["pair1", "pair2"],
        "sdsd-static-indoor": ["pair10", "pair10_2"],
    }
    dark, bright = sets["sdsd-indoor"].test[0]
    assert (dark.length, dark.files[1].name, bright.files[1].name) == (30, "10.npy", "0101.npy")
    (frame,) = bright.read([0])
    assert frame.shape == (512, 960, 3) and (frame[0, 0] == picture("indoor_np", "pair13")[0, 0]).all()  # RGB again

    dark.files[0].unlink()
    with pytest.raises(InputError, match="32 frames and its bright side 33"):
        pairs.read_sdsd(tmp_path)
    shutil.rmtree(dark.files[0].parent)
    with pytest.raises(InputError, match="missing: pair13"):
        pairs.read_sdsd(tmp_path)


def test_did_leaves_out_what_is_in_neither_list(tmp_path):
    trees.did(tmp_path)
    train, test = ({pair.dark.name for pair in part} for part in pairs.read_did(tmp_path))
    assert (len(train), len(test), train & test) == (238, 87, set()) and "video3" not in train | test


@pytest.mark.parametrize("rearranged", [False, True])
def test_bvi_rlv_pairs_each_level_with_its_own_truth(tmp_path, rearranged):
    trees.bvi_rlv(tmp_path, rearranged)
    found = pairs.read_bvi_rlv(tmp_path).train
    assert len(found) == 4 and all((dark.read([0])[0] == bright.read([0])[0] // 8).all() for dark, bright in found)


def test_real_lol_blur_groups_by_prefix(tmp_path):
    trees.real_lol_blur(tmp_path)
    assert sorted(scene.length for scene in real_lol_blur.read_scenes(tmp_path)) == [1, 1, 2, 2]


@pytest.mark.parametrize("merged", [False, True])
def test_lmot_s(tmp_path, merged):
    trees.lmot(tmp_path / "lmot", merged)
    (sequence,) = lmot.read_split(tmp_path / "lmot", "train")
    assert (sequence.name, len(sequence.dark), sequence.dark[0].suffix) == ("LMOT-02", 4, ".png")
    calls = []

    def stopping(frame, boxes):
        calls.append(frame.mean())
        if len(calls) == 4:
            raise KeyboardInterrupt
        return trees.whole_boxes(frame, boxes)

    arguments = tmp_path / "lmot", tmp_path / "lmot-s", "a stand-in"
    with pytest.raises(KeyboardInterrupt):
        lmot_s.build(*arguments, 3, lambda: stopping)
    assert not (tmp_path / "lmot-s").exists()
    with pytest.raises(InputError, match="other settings"):
        lmot_s.build(*arguments, 2, lambda: stopping)
    lmot_s.build(*arguments, 3, lambda: stopping)
    assert len(calls) == 5 and min(calls) > 100  # the first clip was not done again, and SAM saw the bright frames

    first, second = youtube_vis.read_split(tmp_path / "lmot-s", "valid").videos
    assert [track.category_id for track in first.tracks] == [6, 29]  # no bicycle, and no box outside the frame
    assert (masks.decode(second.tracks[0].segmentations[0], SIZE) == box_mask(4)).all()
    assert first.footage.read([0])[0].max() == 250 // 8
    assert "model-labelled" in json.loads((tmp_path / "lmot-s/valid.json").read_text())["info"]["labels"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\r\n", "no boxes"), ("1;1;5;5;9;9;1;1;1", "line 1"), ("1,1,5,5,9,9,1,1,1\n2,1,nan,5,9,9,1,1,1", "line 2")],
)
def test_bad_lmot_boxes(tmp_path, text, cause):
    (tmp_path / "gt.txt").write_text(text)
    with pytest.raises(InputError, match=f"gt.txt.*{cause}"):
        lmot.read_boxes(tmp_path / "gt.txt")


def test_lmot_s_is_reduced_to_720p_with_its_boxes(tmp_path):
    sequence = tmp_path / "lmot/val/LMOT-05"
    for name in ("img_dark_rgb/000001.png", "img_light_rgb/000001.jpg"):
        save(sequence / name, picture(0, size=(1000, 1800)))
    (sequence / "gt").mkdir()
    (sequence / "gt/gt.txt").write_text("1,1,500,250,100,50,1,4,1\n")
    lmot_s.build(tmp_path / "lmot", tmp_path / "out", "a stand-in", 55, lambda: trees.whole_boxes)
    (video,) = youtube_vis.read_split(tmp_path / "out", "valid").videos
    rows, columns = np.nonzero(masks.decode(video.tracks[0].segmentations[0], (720, 1296)))
    assert (video.tracks[0].category_id, rows.min(), rows.max(), columns.min(), columns.max()) == (
        21,
        180,
        215,
        360,
        431,
    )


def test_data_check_finds_gaps_faults_and_overlap(tmp_path, cli):
    for split, name, key in (("our485", "1", "a"), ("our485", "2", "b"), ("eval15", "7", "c"), ("eval15", "8", "a")):
        save(tmp_path / f"data/LOL/{split}/high/{name}.png", picture(key) // (1 + int(name) // 7))
        save(tmp_path / f"data/LOL/{split}/low/{name}.png", picture(key) // 9)
    trees.youtube_vis(tmp_path / "data/ytvis_2019", labelled=False)
    report = cli("data", "check", "--data", "data", "--json").json
    sets = {entry["name"]: entry for entry in report["sets"]}
    assert sets["lol"]["parts"]["lol/test"] == {"scenes": 2, "frames": 2} and "no labels" in sets["ytvis_2019"]["note"]
    assert sets["did"]["status"] == "missing" and "github.com/ciki000/DID" in sets["did"]["note"]
    assert [(entry["test"], entry["train"]) for entry in report["overlaps"]] == [("lol/test/8", "lol/train/1")]
    save(tmp_path / "data/LOL/eval15/low/7.png", picture(0, size=(40, 40)))
    assert "7.png" in cli("data", "check", "data", status=2).out
