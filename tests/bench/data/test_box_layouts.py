"""The field's layouts of boxes: what each reader makes of its files, and what it refuses."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.data import given_sets
from bench.data.given_sets import ground_truth
from bench.data.readers import exdark, yolo
from bench.data.recognition import recognise
from darkbench_adapters.class_names import join_classes
from darkbench_adapters.errors import InputError
from tests.support import box_layouts as layouts
from tests.support.box_layouts import Sample, invented, link, write
from tests.support.generated import dump
from tests.support.trees import SIZE, litter, picture

ROOT = Path("set")
WRITERS = {
    "coco": layouts.coco,
    "yolo": layouts.yolo,
    "yolo polygons": layouts.yolo_polygons,
    "voc": layouts.voc,
    "exdark": layouts.exdark,
    "exdark maet": layouts.exdark_maet,
    "bdd100k": layouts.bdd100k,
    "lis": layouts.lis,
    "msrs": layouts.msrs,
}


def truth(path=ROOT, split=None):
    return json.loads(ground_truth(path, split).content)


def stems(path=ROOT, split=None):
    return [Path(image["file_name"]).stem for image in truth(path, split)["images"]]


@pytest.mark.parametrize("name", WRITERS)
def test_each_layout_is_recognised_and_gives_back_the_boxes_that_were_written(name):
    splits = invented()
    WRITERS[name](ROOT / "wrapper", splits)
    litter(ROOT / "wrapper")
    assert recognise(ROOT).name == name.split()[0]
    test = given_sets.test_boxes(ROOT)
    by_name = {photo.file.name: photo for photo in test.photos}
    assert by_name.keys() == {sample.file.name for sample in splits["test"]}
    labels = join_classes(layouts.CLASSES, test.names)
    for sample in splits["test"]:
        photo = by_name[sample.file.name]
        assert photo.size == SIZE and photo.labels.tolist() == labels
        assert photo.boxes == pytest.approx(np.array([box for _, box in sample.objects]), abs=1e-4)
    assert test.protocol == ("voc" if name.startswith(("voc", "exdark")) else "coco")


def test_msrs_night_scores_alike_in_every_layout_up_to_its_rounding(cli, shared):
    source = shared / "data/msrs-night"
    shutil.copytree(source / "test", "originals", copy_function=shutil.copyfile)
    document = json.loads((source / "test.json").read_text())
    by_id = {image["id"]: Sample(Path("originals", image["file_name"]), (480, 640), []) for image in document["images"]}
    for annotation in document["annotations"]:
        by_id[annotation["image_id"]].objects.append((annotation["category_id"] - 1, annotation["bbox"]))
    samples = list(by_id.values())
    dump(Path("results.json"), layouts.jittered_results(samples))

    def score(truth):
        return cli("score", "det", truth, "results.json", "--json").json["AP"]

    def score_in_coco_format(rounded):
        changed = [
            sample._replace(objects=[(label, rounded(*box)) for label, box in sample.objects]) for sample in samples
        ]
        return score(dump(Path("rounded.json"), layouts.coco_document(changed)))

    def with_whole_corners(x, y, w, h):
        left, top = round(x + 1) - 1, round(y + 1) - 1
        return [left, top, round(x + w) - left, round(y + h) - top]

    exact = score(source / "test.json")
    expected = {
        "yolo": exact,
        "bdd100k": exact,
        "voc": score_in_coco_format(with_whole_corners),
        "exdark": score_in_coco_format(lambda *box: list(map(round, box))),
    }
    for name in expected:
        WRITERS[name](Path(name), {"train": [], "test": samples})
    assert {name: score(name) for name in expected} == pytest.approx(expected, abs=1e-6)
    assert exact > 10 and list(expected.values()) == pytest.approx([exact] * 4, abs=0.5)


def test_yolo_polygons_are_scored_as_masks(cli):
    splits = invented()
    layouts.yolo_polygons(ROOT, splits)
    for name, outline in (("triangles", True), ("rectangles", False)):
        for sample in splits["test"]:
            corners = [(label, [x, y, x + w, y, x + w, y + h, x, y + h]) for label, (x, y, w, h) in sample.objects]
            rectangles = [" ".join(map(str, [label, *np.divide(xy, SIZE[::-1] * 4)])) for label, xy in corners]
            lines = layouts.yolo_lines(sample, polygons=True) if outline else rectangles
            write(Path(name, f"{sample.file.stem}.txt"), *(f"{line} 0.9" for line in lines))
    assert cli("score", "det", ROOT, "triangles", "--masks", "--json").json["AP"] == pytest.approx(100)
    assert cli("score", "det", ROOT, "rectangles", "--masks", "--json").json["AP75"] == 0
    assert cli("score", "det", ROOT, "rectangles", "--json").json["AP"] == pytest.approx(100)


@pytest.mark.parametrize(
    "settings",
    [
        "path: ../datasets/elsewhere\ntrain: images/train\nval: images/val\nnames: [person, bicycle, car]",
        "path: set\ntrain: images/train\nvalidation: [images/val]\nnc: 3",
        "train: ../images/train\nval: ../images/val\ntest: ../images/absent\nnc: 3\nnames: ['a', 'b', 'c']",
        "train: /content/old/images/train\nval: C:\\old\\images\\val\ntest:\nnames: {2: car, 0: person, 1: no}",
        "\ufefftrain: &all images/train\r\nval: val.txt\r\nnc: 3\r\ndownload: |\r\n  open('ran', 'w')",
        "train: images/train\nval: images/val\nnc: 3\ndownload: !!python/object/apply:os.mkdir [ran]",
    ],
)
def test_yolo_settings_as_people_write_them(settings):
    layouts.yolo(ROOT, invented())
    write(ROOT / "val.txt", "./images/val/4.jpg", "", "/elsewhere/set/images/val/5.jpg", "images/val/4.jpg")
    write(ROOT / "runs/args.yaml", "data: data.yaml", "val: true")
    (ROOT / "data.yaml").write_text(settings, newline="")
    assert stems() == stems(ROOT / "data.yaml") == ["4", "5"] and stems(split="train") == ["1", "2", "3"]
    assert len(truth()["categories"]) == 3 and not Path("ran").exists()


def test_yolo_ids_repeats_backgrounds_and_polygons():
    layouts.yolo(ROOT, invented())
    write(ROOT / "labels/test/6.txt", "2 0.5 0.5 0.25 0.5", "2.0\t0.5 0.5 0.25 0.50", "0 0 0 0.5 0 0 0.5")
    (ROOT / "labels/test/7.txt").unlink()
    write(ROOT / "labels/test/8.txt")
    assert [image["id"] for image in truth()["images"]] == [6, 7, 8]
    box, triangle = truth()["annotations"]
    assert (box["category_id"], box["bbox"], "segmentation" in box) == (3, [24, 12, 16, 24], False)
    assert (triangle["segmentation"], triangle["area"]) == ([[0, 0, 32, 0, 0, 24]], 384)


def test_yolo_without_settings_needs_its_class_names():
    for sample in invented()["test"]:
        link(sample, ROOT / "Images" / sample.file.name.upper())
        write(ROOT / "Labels" / f"{sample.file.stem}.TXT", *layouts.yolo_lines(sample))
    with pytest.raises(InputError, match=r"Add a data\.yaml, or a classes\.txt"):
        truth()
    write(ROOT / "Labels/classes.txt", "walker", "bike", "traffic light")
    train, day_test = given_sets.bright_boxes(ROOT)
    assert (train.names, len(train.photos), day_test) == (("walker", "bike", "traffic light"), 3, None)
    assert yolo.class_names(ROOT / "Labels/classes.txt") == list(train.names) and len(truth()["annotations"]) == 9


def test_a_yolo_label_belongs_to_the_image_of_its_exact_stem():
    splits = invented([("val", 3)])
    for stem, sample in zip(("a", "A", "a.png"), splits["val"], strict=True):
        link(sample, ROOT / f"images/{stem}.jpg")
        write(ROOT / f"labels/{stem}.txt", *layouts.yolo_lines(sample))
    write(ROOT / "data.yaml", "train: images", "val: images", "nc: 3")
    boxes = {photo.id: photo.boxes[0].round().tolist() for photo in given_sets.test_boxes(ROOT).photos}
    assert [boxes[stem] for stem in ("a", "A", "a.png")] == [sample.objects[0][1] for sample in splits["val"]]


def test_a_yolo_test_part_without_labels_gives_way_to_val(capsys):
    layouts.yolo(ROOT, invented())
    shutil.rmtree(ROOT / "labels/test")
    assert stems() == ["4", "5"] and "its test part has no images with label files" in capsys.readouterr().err


def turned(file, orientation):
    """Saves a picture with a white square at its stored top left corner, and an EXIF rotation."""
    pixels = picture(0) // 4
    pixels[:12, :12] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    file.unlink()
    Image.fromarray(pixels).save(file, exif=exif)


def boxed_level(photo):
    left, top, width, height = photo.boxes[0].round().astype(int)
    return next(photo.footage().frames())[top : top + height, left : left + width].mean()


@pytest.mark.parametrize(
    ("name", "orientation", "label", "is_doubtful"),
    [
        ("yolo", 3, "0 0.90625 0.875 0.1875 0.25", False),
        ("yolo", 6, "0 0.875 0.09375 0.25 0.1875", False),
        ("exdark", 6, "Car 0 0 12 12\nCar 50 0 12 12", False),  # the second fits only as stored
        ("exdark", 6, "Car 36 0 12 12\nCar 0 50 12 12", False),  # and here only upright
        ("exdark", 6, "Car 0 0 12 12", True),
        ("exdark", 3, "Car 0 0 12 12", True),
    ],
)
def test_boxes_lie_on_a_rotated_image_and_on_its_dark_copy(cli, capsys, name, orientation, label, is_doubtful):
    WRITERS[name](ROOT, invented([("test", 1)], suffix=".png"))
    turned(next(ROOT.rglob("1.png")), orientation)
    write(next(ROOT.rglob("1*.txt")), "% bbGt version=3" if name == "exdark" else "", label)
    assert boxed_level(given_sets.test_boxes(ROOT).photos[0]) == 255
    assert ("EXIF rotation" in capsys.readouterr().err) == is_doubtful
    write(Path("same.py"), "def same(clip, rng):", "    return clip")
    cli("synth", ROOT, "dark", "--synth", "same.py:same")
    assert boxed_level(given_sets.test_boxes(Path("dark")).photos[0]) == 255


def test_voc_difficult_objects_parts_sizes_and_years():
    home = ROOT / "VOCdevkit/VOC2007"
    layouts.voc(home, invented())
    write(home / "ImageSets/Segmentation/test.txt", "1")
    link(Sample(home / "JPEGImages/6.jpg", SIZE, []), home / "SegmentationClass/6.png")
    box = "<bndbox><xmin>1</xmin><ymin>3</ymin><xmax>10</xmax><ymax>3.5</ymax></bndbox>"
    hand = "<part><name>hand</name><bndbox><xmin>2</xmin></bndbox></part>"
    write(home / "Annotations/6.xml", f"<annotation><object>{hand}<name>Person</name><difficult>1</difficult>{box}")
    with (home / "Annotations/6.xml").open("a") as file:
        file.write("</object></annotation>")
    document = truth()
    assert [category["name"] for category in document["categories"]] == ["bicycle", "car", "person"]
    first = document["annotations"][0]
    assert (first["bbox"], first["difficult"], first["category_id"]) == ([0, 2, 10, 1.5], True, 3)
    assert (document["images"][0]["width"], ground_truth(ROOT).protocol) == (64, "voc07")


def test_voc_files_beside_their_images_in_folders_that_repeat_names():
    for split, (sample,) in invented([("train", 1), ("valid", 1)]).items():
        link(sample, ROOT / split / "a.b.JPG")
        write(ROOT / split / "a.b.xml", *layouts.voc_lines(sample, layouts.CLASSES))
    train, test = given_sets.bright_boxes(ROOT)
    assert [part.photos[0].file.parent.name for part in (train, test)] == ["train", "valid"]


def test_exdark_joins_names_in_any_case_and_slices_both_splits():
    splits = invented()
    layouts.exdark(ROOT, splits)
    layouts.exdark_maet(ROOT / "MAET", splits | {"test": splits["val"]})
    (ROOT / "ExDark/People/6.jpg").rename(ROOT / "ExDark/People/6.JPEG")
    tested = {name: benchmark.parts for name, benchmark in exdark.open_set(ROOT).items()}
    official = {photo.id: photo.slices for photo in tested["exdark"]["test"]().photos.photos}
    assert official[6] == {"light": "low", "place": "indoor"} and official[7] == {
        "light": "ambient",
        "place": "outdoor",
    }
    maet = tested["exdark-maet"]["val"]().photos.photos
    assert [(photo.file.parent.name, photo.slices["light"]) for photo in maet] == [("IMGS", "low"), ("IMGS", "ambient")]


def test_a_voc_copy_is_exdarks_official_split_only_with_yolas_lists():
    for split, (sample,) in invented([("train", 1), ("val", 1), ("test", 1)]).items():
        name = f"2015_9000{sample.file.name}"
        link(sample, ROOT / "JPEGImages" / name)
        write(ROOT / f"Annotations/{name}.xml", *layouts.voc_lines(sample, layouts.EXDARK_NAMES))
        write(ROOT / f"{split}.txt", name)
    assert (list(exdark.open_set(ROOT)), stems(), len(truth()["categories"])) == (["exdark"], ["2015_90003"], 12)
    (ROOT / "test.txt").unlink()
    assert recognise(ROOT).name == "voc"


def test_bdd100k_old_names_ignore_regions_and_times():
    splits = invented()
    layouts.bdd100k(ROOT, splits, invented(seed=1))
    file = ROOT / "labels/det_20/det_val.json"
    frames = json.loads(file.read_text())
    box = {"x1": 2, "y1": 3, "x2": 11, "y2": 7}
    frames[0]["labels"] = [{"category": name, "box2d": box} for name in ("motor", "van", "trailer", "other person")]
    frames[0]["labels"] += [{"category": "lane"}, {"category": "bus", "box2d": box, "attributes": {"crowd": True}}]
    del frames[1]["labels"]
    frames[2]["attributes"]["timeofday"] = "dawn/dusk"
    file.write_text("\ufeff" + json.dumps(frames))
    test = given_sets.test_boxes(ROOT)
    first, empty = test.photos
    assert [test.names[label] for label in first.labels] == ["motorcycle", "car", "truck", "pedestrian", "bus"]
    assert (first.crowd.tolist(), first.boxes[0].tolist()) == ([False, False, True, True, True], [2, 3, 10, 5])
    day_train, day_test = given_sets.bright_boxes(ROOT)
    assert not len(empty.boxes) and [day_train.photos[0].name, day_test.photos[0].name] == ["day-1.jpg", "day-6.jpg"]


def test_darkface_is_split_by_number_but_scored_whole():
    splits = invented([("train", 12)])
    layouts.darkface(ROOT, splits)
    link(splits["train"][0], ROOT / "unlabelled/11.jpg")
    test = given_sets.test_boxes(ROOT)
    assert ([photo.id for photo in test.photos], test.names, test.protocol) == ([11, 12], ("face",), "voc")
    assert test.photos[0].boxes.tolist() == [box for _, box in splits["train"][10].objects]
    assert test.photos[0].file.parent.name == "image" and (len(stems()), len(stems(split="test"))) == (12, 2)


def test_lis_is_scored_against_its_own_file_with_its_masks():
    layouts.lis(ROOT, invented(), invented(seed=1))
    assert ground_truth(ROOT).file.name == "lis_coco_JPG_test+1.json"
    assert given_sets.bright_boxes(ROOT)[0].photos[0].file.parts[1] == "RGB-normal"
    assert given_sets.test_boxes(ROOT).photos[0].file.parts[1] == "RGB-dark"


LAUGHS = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
ALIASES = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 10}]\n" for level in range(12))
YOLO_LABEL = "yolo", "labels/test/6.txt"
SETTINGS = "yolo", "data.yaml"
XML = "voc", "Annotations/6.xml"


@pytest.mark.parametrize(
    ("where", "content", "cause"),
    [
        (YOLO_LABEL, "0 32 24 10 10", "line 1 .*not pixels"),
        (YOLO_LABEL, "\n3 0.5 0.5 0.1 0.1", "line 2 .*from 0 to 2"),
        (YOLO_LABEL, "0 0.5 0.5 0.1 0.1 0.9", "holds results"),
        (YOLO_LABEL, "0 0,5 0,5 0,1 0,1", "decimal point"),
        (YOLO_LABEL, "0 nan 0.5 0.1 0.1", "expected numbers"),
        (SETTINGS, "val: images/val\nnc: 2\nnames: [a, b, c]", "nc is 2, but names has 3"),
        (SETTINGS, "val: images/val\nnc: 99999999999", "nc must be"),
        (SETTINGS, "val: images/val\nnames: {1: a, 2: b}", "without a gap"),
        (SETTINGS, "val: images/absent\nnc: 3", "val part images/absent is missing"),
        (SETTINGS, f"val: images/val\nnc: 3\na0: &a0 [x]\n{ALIASES}", "repeats a list"),
        (SETTINGS, "val: images/val\nnames: " + "[" * 100_000, "nested more than 16"),
        (XML, f'<!DOCTYPE annotation [<!ENTITY e0 "x">{LAUGHS}]><annotation>&e12;</annotation>', "entities"),
        (XML, '<!DOCTYPE annotation [<!ENTITY e SYSTEM "6.xml">]><annotation>&e;</annotation>', "entities"),
        (XML, f"<annotation>{'<a>' * 10_000}{'</a>' * 10_000}</annotation>", "nested more than 16"),
        (XML, "<annotation><object><name>car</name></object></annotation>", "object 1 needs"),
        (XML, "<annotation>", "not valid XML"),
        (("voc", "ImageSets/Main/test.txt"), "6\n99", "no XML file for 99"),
        (("exdark", "ExDark_Annno/People/6.jpg.txt"), "% bbGt version=3\nHorse 1 1 5 5", "line 2 .*one of Bicycle"),
        (("exdark", "imageclasslist.txt"), "6.jpg 1 11 1 3", "a light to 10"),
        (("bdd100k", "labels/det_20/det_val.json"), '[{"name": "6.jpg"}]', "no frame has the timeofday night"),
        (("bdd100k", "labels/det_20/det_val.json"), '[{"name": "6.jpg", "x": ' + "[" * 100_000, "not a list of"),
        (("bdd100k", "labels/det_20/det_val.json"), '[{"name": "6", "attributes": {"timeofday": "nite"}}]', "'nite'"),
        (("darkface", "DarkFace_Train_2021/label/6.txt"), "2\n1 1 5 5", "number of faces, and 1 follow"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_named_with_its_cause(where, content, cause):
    name, file = where
    getattr(layouts, name)(ROOT, invented())
    write(ROOT / file, content)
    with pytest.raises(InputError, match=f"{Path(file).name}.*{cause}"):
        ground_truth(ROOT)


@pytest.mark.parametrize(
    ("names", "known", "expected"),
    [
        (["People", "Motorbike", "Table", "face"], ["dining table", "motorcycle", "person"], [2, 1, 0, None]),
        (["pedestrian", "rider"], ["person"], [0, 0]),
        (["person"], ["rider", "pedestrian"], [1]),
        (["person"], ["rider"], [None]),
        (["bike", "Bicycle"], ["bicycle"], [None, 0]),
        (["traffic_light", "tvmonitor"], ["tv", "Traffic  Light"], [1, 0]),
    ],
)
def test_classes_join_by_spelling_before_synonyms(names, known, expected):
    assert join_classes(names, known) == expected


def test_yolo_settings_may_end_their_lines_in_carriage_returns():
    layouts.yolo(Path("set"), invented())
    clean = ground_truth(Path("set")).content
    settings = Path("set/data.yaml")
    settings.write_bytes(settings.read_bytes().replace(b"\n", b"\r"))
    assert ground_truth(Path("set")).content == clean


def test_a_voc_class_is_one_class_however_its_accents_are_stored():
    layouts.voc(Path("set"), invented())
    for number, file in enumerate(sorted(Path("set/Annotations").iterdir())):
        name = "v\u00e9lo" if number % 2 else "ve\u0301lo"
        file.write_text(re.sub("<name>.*?</name>", f"<name>{name}</name>", file.read_text()), encoding="utf-8")
    assert [category["name"] for category in json.loads(ground_truth(Path("set")).content)["categories"]] == ["vélo"]
