"""NOD's data, `bench run nod` and detectors on users' footage."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.models.detection import retinanet_resnet50_fpn

import bench
from bench.data import photos
from bench.data.embedded import night_scenes
from bench.data.readers import coco_boxes
from bench.data.readers import nod as nod_reader
from bench.experiments.figures.nod import extreme_share
from bench.media import video
from bench.media.images import read_image, resize
from bench.training import sampling
from darkbench_adapters.phases import Augmentation, Phase
from tests.support import peers
from tests.support.generated import dump
from tests.support.recipes import recipe_at
from tests.support.trees import picture, save

SMOKE = ("--scale", "smoke")
SONY = "data/nod/annotations/Sony_RX100m7/NOD_Sony_RX100m7_test"
CATEGORIES = [{"id": k, "name": name} for k, name in enumerate(("person", "bicycle", "car"), start=1)]


def rows(table):
    return {row["name"]: row["metrics"] for row in table["rows"]}


def boxed_set(file, folder, names, size=(256, 384), **fields):
    """A white rectangle in each image, with its box. Ids start at 0, as NOD's do."""
    images, annotations = [], []
    for number, name in enumerate(names):
        pixels, (left, top) = picture(folder.name, name, size=size) // 8, (40 + 20 * number, 30)
        pixels[top : top + 120, left : left + 160] = 255
        save(folder / name, pixels)
        images.append({"id": number, "file_name": name, "height": size[0], "width": size[1]})
        box = {"id": number, "image_id": number, "category_id": 3, "bbox": [left, top, 160, 120]}
        annotations.append(box | {key: values[number] for key, values in fields.items()})
    return dump(file, {"images": images, "annotations": annotations, "categories": CATEGORIES})


@pytest.fixture
def nod():
    root = Path("data/nod")
    for camera, prefix in (("Sony_RX100m7", "DSC0"), ("Nikon750", "DSC_")):
        for place, split in enumerate(("train", "val", "test")):
            names = [f"{prefix}{place}{k}.JPG" for k in range(3)]
            boxed_set(root / f"annotations/{camera}/NOD_{camera}_{split}.json", root / camera / "inner", names)
    names = [f"DSC02{k}.JPG" for k in (2, 0, 1)]
    boxed_set(
        Path(f"{SONY}_extreme_nonextreme.json"), root / "Sony_RX100m7/inner", names, isextreme=[True, False, False]
    )
    return root


def test_the_real_annotations(shared):
    files = nod_reader.annotation_files(shared / "data/nod", "nod-sony")
    photos = coco_boxes.read_annotations(files["test"]).photos
    assert (len(photos), sum(len(own.boxes) for own in photos), sum(own.extreme.sum() for own in photos)) == (
        321,
        1827,
        815,
    )
    nikon = coco_boxes.read_annotations(nod_reader.annotation_files(shared / "data/nod", "nod-nikon")["test"]).photos
    assert len(areas := np.hstack([own.areas for own in nikon])) == 2852 and (areas == 0).sum() == 1


def test_results_for_the_other_sony_file_are_refused_unless_they_carry_names(shared):
    plain, extreme = (shared / f"{SONY}{end}.json" for end in ("", "_extreme_nonextreme"))
    names, known = (
        {own["id"]: own["file_name"] for own in json.loads(file.read_text())["images"]} for file in (extreme, plain)
    )
    results = [own for own in json.loads((shared / "scoring/nod/results.json").read_text()) if own["image_id"] in known]
    results = [own | {"score": own["score"] + 1e-8 * k} for k, own in enumerate(results)]  # ties fall by image id
    with pytest.raises(bench.InputError, match="numbers the images differently"):
        bench.score_det(plain, dump(Path("results.json"), results))
    named = dump(Path("named.json"), [own | {"file_name": names[own["image_id"]]} for own in results])
    assert bench.score_det(plain, named)["AP"] == pytest.approx(
        bench.score_det(extreme, "results.json")["AP"], abs=1e-6
    )
    # A detector that is merely bad is scored.
    rng = np.random.default_rng(0)
    bad = [own | {"bbox": (rng.random(4) * [4000, 2000, 900, 1600]).tolist()} for own in results]
    assert bench.score_det(plain, dump(Path("bad.json"), bad))["AP"] < 1


def test_a_reduced_decode_is_the_resized_image_and_annotations_decide_the_rotation():
    pixels, exif = picture(0, size=(480, 720)), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save("turned.jpg", quality=95, exif=exif)
    for size, expected in (((480, 720), pixels), ((720, 480), np.rot90(pixels, -1))):
        frame = next(photos.Photo.unlabelled("", Path("turned.jpg"), 1, size).footage(100).frames())
        assert abs(frame.astype(int) - resize(np.ascontiguousarray(expected), frame.shape[:2])).mean() < 2.5
    assert read_image(Path("turned.jpg"), (480, 720), (100, 150)).shape == (120, 180, 3)


@given(st.integers(0, 1000))
def test_boxes_follow_their_image_through_the_geometry(tmp_path_factory, seed):
    folder = tmp_path_factory.getbasetemp() / "boxed"
    if not folder.exists():
        boxed_set(folder / "test.json", folder, ["a.png"])
    geometry = Augmentation((100, 140), zoom_sides=(200,), zoom_crop=(150, 190), canvas=(96, 128))
    (photo,) = coco_boxes.read_set(folder).test.photos
    image, boxes, _ = sampling.boxed_image(
        photo, Phase("", 1, 1, 1, augmentation=geometry), np.random.default_rng(seed)
    )
    down, across = np.nonzero(image[..., 0] > 140)
    for box in boxes:
        assert box == pytest.approx([across.min(), down.min(), across.max() + 1, down.max() + 1], abs=1.5)
    # A box is dropped when under 30% of it shows. The lit pixels of its edge may be only partly covered.
    assert len(boxes) or not len(down) or np.ptp(down) * np.ptp(across) < 0.3 * 160 * 120 * (140 / 225) ** 2


def test_extreme_objects_of_the_embedded_scenes_are_the_darker():
    night_scenes.write_night_scenes(Path(), 1, 30)
    levels = {True: [], False: []}
    for photo in coco_boxes.read_set(Path("dark")).test.photos:
        for (left, top, width, height), extreme in zip(photo.boxes.astype(int), photo.extreme, strict=True):
            levels[bool(extreme)].append(read_image(photo.file)[top : top + height, left : left + width].mean())
    assert min(map(len, levels.values())) > 30 and np.median(levels[False]) > 2.5 * np.median(levels[True])


def test_the_share_of_errors_due_to_extreme_objects():
    assert extreme_share({"AP50": 60, "slices": {"non_extreme": {"AP50": 90}}}) == 75


def test_nod_on_the_embedded_scenes(cli):
    (table,) = cli("run", "nod", *SMOKE, "--json").json
    variants = ["fine-tuned", "patch-light", "block-shuffle", "unet-scratch", "unet-pretrained", "everything"]
    controls = ["bright-start", "clean", "brightened"]
    assert list(rows(table)) == [*variants, "lv", "cui", "lin", "ours", "matched", "adapted", *controls]
    records = [json.loads(Path(own["record"]).read_text()) for own in table["rows"]]
    trainings = [
        [step for step in own["stages"] if step["kind"] == "train" and "retina" in step["label"]] for own in records
    ]
    assert len({own[0]["key"] for own in trainings}) == 1 and len({own[-1]["fingerprint"] for own in trainings}) >= 12
    page = Path("leaderboards/nod.md").read_text()
    assert (
        all(f"{name}.png" in page for name in ("precision-recall", "features", "enhanced")) and "reported" not in page
    )


def test_nod_as_downloaded_with_boxes_mapped_back(cli, nod):
    Path("white.py").write_text(
        "import numpy as np\n"
        "class White:\n"
        "    def detect(self, image):\n"
        "        y, x = np.nonzero(image.min(2) > 140)\n"
        "        return [[x.min(), y.min(), x.max() + 1, y.max() + 1]], [1], ['car']\n"
    )
    options = *SMOKE, "--data", "data", "--rows", "fine-tuned", "lv", "clean", "brightened", "white.py:White", "--json"
    (table,) = cli("run", "nod", *options).json
    white = rows(table)["white.py:White"]
    assert table["data"] == "nod-sony" and (white["AP"], white["AP_extreme"], white["AP_gap"]) == (100, 100, 0)
    empty = [row["name"] for row in table["rows"] if "needs bright images" in row["unavailable"].get("AP", "")]
    assert empty == ["lv", "clean", "brightened"]
    (table,) = cli("run", "nod", *options, "--set", "det_data=nod-nikon").json
    assert list(rows(table)["fine-tuned"]) == ["AP", "AP50", "AP75"]
    found = next(own for own in cli("data", "check", "data", "--json").json["sets"] if own["name"] == "nod")
    assert found["parts"]["nod-nikon/train"]["frames"] == 3

    photo = nod_reader.read_benchmark(nod, "nod-sony").test.photos[0]
    halved = np.array([[*photo.boxes[0, :2], *(photo.boxes[0, :2] + photo.boxes[0, 2:])]]) / 2
    (entry,) = photos.result_entries(
        photo, [bench.scoring.coco_json.Category(7)], (halved, np.ones(1), np.zeros(1, int)), (128, 192)
    )
    assert (entry.file_name, entry.bbox.x, entry.bbox.height) == ("DSC020.JPG", 60, 120)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "missing: DSC001.JPG"),
        (lambda file: save(file, picture(0)), "DSC001.JPG: it is 64x48, but its annotation says 384x256"),
        (lambda file: file.write_bytes(file.read_bytes()[:-900]), "DSC001.JPG: not a readable image"),
    ],
)
def test_a_bad_image_is_named_before_training(cli, nod, spoil, message):
    spoil(nod / "Sony_RX100m7/inner/DSC001.JPG")
    assert message in cli("run", "nod", *SMOKE, "--data", "data", "--cache", "cache", status=2).err
    assert not Path("cache/train").exists()


def test_a_users_own_set_whose_splits_repeat_their_names(cli):
    for split in ("train", "valid"):
        boxed_set(Path(f"street/{split}/_annotations.coco.json"), Path("street", split), ["0.jpg", "é.jpg"])
        Path("street", split, "é.jpg").rename(Path("street", split, "e\u0301.JPG"))
    Path("bench.toml").write_text('[sets.street]\nformat = "coco"\npath = "street"\n')
    (table,) = cli("run", "nod", "--rows", "everything", *SMOKE, "--json").json
    assert table["data"] == "street" and coco_boxes.read_set(Path("street")).test.photos[0].file == Path(
        "street/valid/0.jpg"
    )
    shutil.rmtree("street/valid")
    boxed_set(Path("street/test.json"), Path("street/train"), ["0.jpg"])
    assert "both trained and tested on" in cli("run", "nod", *SMOKE, status=2).err


def test_detr_finds_the_people_in_a_real_night_image(cli, shared):
    truth = json.loads((shared / "data/llvip/annotations.json").read_text())
    done = cli("predict", "detr", shared / "data/llvip/images/010001.jpg", "out", "--classes", "person", "--json").json
    own = truth | {
        "images": truth["images"][:1],
        "annotations": [box for box in truth["annotations"] if box["image_id"] == 1],
    }
    score = bench.score_det(dump(Path("gt.json"), own), "out/results.json")["AP50"]
    assert score > 50 and done["drawn"].keys() == {"person"} and Path("out/overlay/010001.png").exists()
    assert score == pytest.approx(
        peers.pycocotools_scores(dump(Path("gt.json"), own | {"info": {}}), "out/results.json")[0]["AP50"]
    )


def test_shelf(cli, shared):
    options = "--data", shared / "data", "--set", "test_images=2", "--json"
    (table,) = cli("run", "shelf", "--rows", "clean", "lv", *SMOKE, *options).json
    assert rows(table)["clean"] != rows(table)["lv"] and rows(table)["clean"]["AR100"] > 0


@pytest.mark.parametrize("model", ["retinanet-r10+everything", "sdsd", "unet"])
def test_predict_keeps_the_frames_and_their_times(cli, model):
    from tests.bench.synthesis.test_synth import CLIP, TIMES

    video.write_video(
        Path("é t.mp4"), map(video.Timed, CLIP, TIMES, strict=True), video.Timing(5, video.DEFAULT_RATE, TIMES[1] / 33)
    )
    output = Path("out" if "retina" in model else "out.mp4")
    cli("predict", model, "é t.mp4", output, *SMOKE, "--synth", "lv")
    frames = list(video.read_video(output / "overlay.mp4" if output.is_dir() else output))
    shape = (46, 64, 3) if output.is_dir() else CLIP.shape[1:]  # an overlay has even sides
    assert [(own.frame.shape, own.seconds) for own in frames] == [(shape, time) for time in TIMES]
    assert "exists already" in cli("predict", model, "é t.mp4", output, *SMOKE, status=2).err


ONE_STEP = [word for own in ("steps=1", "batch=1", "test_images=1") for word in ("--set", own)]
SMALL_IMAGES = "--set", 'detector.augmentation={"short_sides": [96]}'


def test_nod_at_paper_scale_from_a_coco_checkpoint(cli, nod):
    torch.manual_seed(0)
    torch.save(retinanet_resnet50_fpn(weights_backbone=None, num_classes=91).state_dict(), "coco.pth")
    for split in ("train", "val"):
        boxed_set(
            Path(f"data/coco/annotations/instances_{split}2017.json"), Path(f"data/coco/{split}2017"), [f"{split}.jpg"]
        )
    options = *ONE_STEP, *SMALL_IMAGES, "--set", "unet.crop=32", "--weights", "retinanet-r50=coco.pth", "--json"
    (table,) = cli(
        "run", "nod", "--rows", "everything", "--scale", "paper", "--device", "cpu", "--data", "data", *options
    ).json
    steps = json.loads(Path(table["rows"][0]["record"]).read_text())["stages"]
    unet, detector = (step for step in steps if step["kind"] == "train")
    assert (table["data"], unet["label"]) == ("nod-sony", "unet, unet on coco/train")
    assert detector["notes"]["start"] == "the authors' checkpoint retinanet-r50"
    assert detector["settings"]["phase"]["momentum"] == 0.9 and rows(table)["everything"]["AP"] is not None


def test_detr_is_fine_tuned_as_the_detector_of_every_row(cli, nod):
    options = *SMOKE, *ONE_STEP, "--data", "data", "--set", "detector=detr", "--json"
    (table,) = cli("run", "nod", "--rows", "unet-scratch", *options).json
    steps = json.loads(Path(table["rows"][0]["record"]).read_text())["stages"]
    (notes,) = (step["notes"] for step in steps if step["kind"] == "train")
    assert notes["start"] == "facebook/detr-resnet-50"
    assert notes["final_losses"]["detection"] > 0 and rows(table)["unet-scratch"]["AP"] is not None


def test_in_mixed_precision_only_detrs_backbone_leaves_float32():
    adapter = recipe_at("detr", "small").model
    module = adapter.build(0).eval()
    network = module["detector"].network
    types = {}
    for name in ("model.backbone.model.conv1", "model.encoder.layers.0.final_layer_norm", "bbox_predictor"):
        layer = network.get_submodule(name)
        layer.register_forward_hook(lambda layer, inputs, output, name=name: types.update({name: output.dtype}))
    with torch.autocast("cpu", torch.bfloat16):
        found = adapter.detect(module, picture(0))
    assert list(types.values()) == [torch.bfloat16, torch.float32, torch.float32] and found.boxes.dtype == np.float32
    adapter.detect(module, picture(0))
    assert set(types.values()) == {torch.float32}


def test_the_detectors_weights_are_among_what_a_run_needs(cli, nod):
    def needs(*options):
        planned = cli("run", "nod", "--data", "data", *options, "--dry-run", "--json").json
        return {name for stage in planned for name in stage["needs"]}

    assert needs("--rows", "detr", *SMOKE) == {"facebook/detr-resnet-50"}
    assert "torchvision's COCO RetinaNet" in needs("--rows", "fine-tuned", "--scale", "paper")


def test_labels_lie_on_the_stored_pixels_where_a_rotation_keeps_the_size():
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(picture(0)).save("upside-down.png", exif=exif)
    assert (read_image(Path("upside-down.png"), (48, 64)) == picture(0)).all()
