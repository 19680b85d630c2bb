"""`bench adapt`, and the folders that it saves."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from PIL import Image

import bench
from bench.adaptation import budget
from bench.adaptation.outcome import Adapted, Change
from bench.media.images import read_image
from bench.reports.model_cards import write_model
from bench.scoring.estimates import mean_of
from bench.synthesis.darkening import Darkening
from bench.training import loop
from darkbench_adapters import registry
from darkbench_adapters.detection.detectors import Hub, NodDetector
from darkbench_adapters.detection.hub_detector import HubDetector
from darkbench_adapters.protocols import Boxes, BoxSample
from tests.support import trees
from tests.support.generated import dump
from tests.support.gradients import tiny_detector

SMOKE = ("--scale", "smoke")
ON_STREETS = ("--bright", "day", "--like", "night/train", *SMOKE)


def street(folder, split, names, *, dark=False):
    """Three images with one white box each, of the last class."""
    images = [{"id": k, "file_name": f"{split}{k}.png", "height": 64, "width": 96} for k in range(3)]
    for image in images:
        pixels = trees.picture(folder, split, image["id"], size=(64, 96))
        pixels[10:40, 20:70] = 255
        trees.save(Path(folder, split, image["file_name"]), pixels // 6 if dark else pixels)
    boxes = [{"id": k, "image_id": k, "category_id": len(names), "bbox": [20, 10, 50, 30]} for k in range(3)]
    categories = [{"id": number, "name": name} for number, name in enumerate(names, start=1)]
    dump(Path(folder, f"{split}.json"), {"images": images, "annotations": boxes, "categories": categories})


@pytest.fixture
def streets():
    for split in ("train", "test"):
        street("day", split, ["new", "B"])
        street("night", split, ["other", "new", "b"], dark=True)
    Path("night/train.json").write_text("No night label may be read.")


def test_an_adapted_detector_gives_the_same_boxes_through_transformers_alone(cli, streets):
    tiny_detector("Detr")
    report = cli("adapt", "hf:Detr", "out", *ON_STREETS, "--test", "night", "--onnx", "--json").json
    assert [(change["test"], change["metric"]) for change in report["changes"]] == [
        (test, metric) for test in ("night", "day") for metric in ("AP", "AP50")
    ]
    assert (report["classes"], report["steps"], report["darkened_share"]) == (["new", "B"], {"detector": 4}, 0.75)
    for private in (str(Path.cwd()), "site-packages"):
        assert not any(private.encode() in file.read_bytes() for file in Path("out").iterdir())

    assert len({file.stat().st_mode for file in Path("out").iterdir()}) == 1  # the weights are no more private

    shutil.rmtree("Detr")
    cli("predict", "out", "night/test/test0.png", "found")
    ours = sorted(json.loads(Path("found/results.json").read_text()), key=lambda box: box["score"])
    network = transformers.AutoModelForObjectDetection.from_pretrained("out")
    processor = transformers.AutoImageProcessor.from_pretrained("out")
    with torch.no_grad():
        inputs = processor(Image.open("night/test/test0.png"), return_tensors="pt")
        outputs = network(**inputs)
    exported = onnxruntime.InferenceSession("out/model.onnx").run(None, {"pixel_values": inputs.pixel_values.numpy()})
    np.testing.assert_allclose(exported[1], outputs.pred_boxes, atol=1e-5)
    (theirs,) = processor.post_process_object_detection(outputs, 0, [(64, 96)])
    order = theirs["scores"].argsort()
    assert network.config.id2label == {0: "new", 1: "B"}
    assert [box["score"] for box in ours] == pytest.approx(theirs["scores"][order].tolist(), abs=1e-5)
    assert [box["category_name"] for box in ours] == [network.config.id2label[int(k)] for k in theirs["labels"][order]]


@pytest.mark.parametrize("family", ["Detr", "RTDetr"])
@pytest.mark.parametrize("old_labels", [[1], [1, 0], [-1, 1, 0]])
def test_a_class_that_the_detector_knew_keeps_its_weights(family, old_labels):
    tiny_detector(family)
    old, new = (HubDetector(Path(family), labels).network.state_dict() for labels in (None, old_labels))
    class_layers = [name for name in old if "class" in name or "score_head" in name]
    assert class_layers and all(torch.equal(old[name], new[name]) for name in old if name not in class_layers)
    for name in class_layers:
        assert torch.equal(new[name][old_labels.index(1)], old[name][1])
        assert torch.equal(new[name][len(old_labels) :], old[name][2:])  # "no object", where there is one


def test_a_saved_detector_is_a_row_and_answers_in_the_datas_classes(cli, streets, monkeypatch):
    bench.adapt("retinanet-r10", "out", bright="day", like="night/train", scale="smoke")
    boxes = np.float32([[20, 10, 70, 40], [0, 0, 9, 9]])
    monkeypatch.setattr(NodDetector, "detect", lambda *_: Boxes(boxes, np.float32([0.9, 0.8]), np.array([1, 0])))
    Path("night/train.json").unlink()
    Path("bench.toml").write_text('[sets.yard]\nformat = "coco"\npath = "night"\n')
    (table,) = cli("run", "nod", "--rows", "out", *SMOKE, "--json").json
    assert table["rows"][0]["metrics"]["AP"] == pytest.approx(100)  # its B is the data's third class
    assert cli("predict", "out", "night/test/test0.png", "found", "--classes", "b", "--json").json["drawn"] == {"b": 1}
    assert "Unknown class 'bus'" in cli("predict", "out", "night/test", "more", "--classes", "bus", status=2).err


def test_a_segmenter_and_an_enhancer_are_adapted_and_run(cli):
    trees.youtube_vis(Path("videos"))
    trees.own_pairs(Path("pairs"), 3, 2)
    night = ("--like", "pairs/train/dark", *SMOKE)
    printed = cli("adapt", "minvis-r10", "segmenter", "--bright", "videos", *night).out
    assert "It has not been tested" in printed
    assert cli("predict", "segmenter", "videos/valid/JPEGImages/s1v1", "tracks", "--json").json["tracks"] == 10

    report = cli("adapt", "sdsd", "enhancer", "--bright", "pairs", "--test", "pairs", *night, "--json").json
    cli("predict", "enhancer", "pairs/test/dark", "enhanced")
    assert bench.score_enhance("pairs/test/bright", "enhanced", metrics=["psnr"])["PSNR"] == pytest.approx(
        report["changes"][0]["after"]
    )


def test_minutes_decide_the_steps_once(cli, streets, monkeypatch):
    monkeypatch.setattr(budget, "_step_seconds", lambda *arguments: 600.0)
    arguments = (*ON_STREETS, "--synth", "clean", "--minutes", 120, "--json")
    # 92% of two hours hold 11 steps of ten minutes, which the two phases share four to one.
    assert cli("adapt", "retinanet-r10", "first", *arguments).json["steps"] == {"bright-start": 8, "detector": 2}
    monkeypatch.setattr(budget, "_step_seconds", None)
    monkeypatch.setattr(loop, "train", None)
    cli("adapt", "retinanet-r10", "second", *arguments)
    assert Path("first/model.safetensors").read_bytes() == Path("second/model.safetensors").read_bytes()


def test_a_quarter_of_the_samples_stay_bright():
    darkening = Darkening("lv", registry.synthesizer("lv"), None, 1.0, share=0.75)
    clip = trees.picture(0, size=(8, 8))[None]
    bright = [darkening.apply(clip, np.random.default_rng(seed)) is clip for seed in range(400)]
    assert np.mean(bright) == pytest.approx(0.25, abs=0.06)


def test_a_model_that_got_worse_is_called_so_and_names_stay_text():
    scores = np.linspace(20, 60, 30)
    changes = [Change("day", "AP", mean_of(scores), mean_of(scores - 3 + np.sin(scores)))]
    adapted = Adapted("out", "detr", ["<b>*"], 480, True, "day", "matched", 0.75, {}, 1.0, "MIT", "detr", changes)
    settings = {"format": 1, "adapter": "transformers", "settings": {}, "classes": ["<b>*"], "short_side": 480}
    dump(Path("cached/darkbench.json"), settings)
    write_model(Path("cached"), Path("out"), "detr", adapted.provenance(), adapted.grid())
    card = Path("out/README.md").read_text()
    assert "The adapted model is worse by day, in AP." in card and r"\<b\>\*" in card
    assert adapted.as_json()["changes"][0]["verdict"] == "worse"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("retinanet-r10 out --bright day", "--like"),
        ("retinanet-r10 day --bright day --like night", "exists already"),
        ("retinanet-r10 day/out --bright day --like night", "inside the input"),
        ("retinanet-r10 out --bright nowhere --like night", "nowhere: no such folder"),
        ("retinanet-r10 out --bright night/test --like night", "found no boxes"),
        ("retinanet-r10 out --bright day --like night --test night", "learnt from and then tested on"),
        ("retinanet-r10 out --bright day --like night/train --test cellar", "none of lamp is among new, B"),
        ("retinanet-r10 out --bright day --like night --minutes 0", "--minutes must be"),
        ("retinanet-r10 out --bright day --like night --minutes 1 --set steps=2", "not both"),
        ("retinanet-r10 out --bright day --like night --onnx", "detectors of transformers"),
        ("detr-sam2 out --bright day --like night", "cannot be adapted"),
        ("lv out --bright day --like night", "lv"),
    ],
)
def test_bad_input_is_refused_before_any_training(cli, streets, arguments, message):
    trees.lamps(Path("cellar"), 2)
    refusal = cli("adapt", *arguments.split(), *SMOKE, status=2).err
    assert message in refusal and "train:" not in refusal and not Path("out").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("{", "not the settings of a saved model"),
        ('{"format": 2}', "from a newer darkbench"),
        ('{"format": 1, "adapter": "os.system", "settings": {}, "classes": [], "short_side": null}', "is unknown"),
    ],
)
def test_a_damaged_folder_is_named(cli, settings, message):
    trees.save(Path("model/night.png"), trees.picture(0))
    Path("model/darkbench.json").write_text(settings)
    refusal = cli("predict", "model", "model/night.png", "found", status=2).err
    assert message in refusal and "darkbench.json" in refusal


def test_synth_leaves_a_share_of_a_set_bright_and_its_profile_file_repeats_that(cli):
    trees.lamps(Path("set"), 8)
    assert cli("synth", "set", "mixed", "--synth", "lv", "--keep-bright", 0.25, "--json").json["kept_bright"] == 2
    cli("synth", "set", "again", "--synth", "lv", "--profile", "mixed.profile.json")
    for folder in ("mixed", "again"):
        pairs = [
            (read_image(Path(f"set/images/{k}.jpg")), read_image(Path(f"{folder}/images/{k}.png"))) for k in range(8)
        ]
        assert sum(np.array_equal(*pair) for pair in pairs) == 2
    assert "share" in cli("synth", "set", "x", "--keep-bright", 25, status=2).err
    assert "one clip" in cli("synth", "set/images/0.jpg", "x.png", "--keep-bright", 0.5, status=2).err


@pytest.mark.parametrize("family", ["Detr", "RTDetr"])
def test_a_detector_is_trained_as_the_network_that_it_is_tested_as(family):
    tiny_detector(family)
    adapter = NodDetector(Hub(family), ("new",))
    module = adapter.build(1).eval()
    network = module["detector"].network
    for name, weight in network.named_parameters():
        if "norm" in name:  # or a repeated norm would change nothing
            weight.data.uniform_(0.5, 1.5)
    boxes = []
    network.register_forward_hook(lambda _, inputs, outputs: boxes.append(outputs.pred_boxes.detach()))
    image = trees.picture(0, size=(64, 96))
    adapter.losses(module, [BoxSample(image, np.array([[5, 5, 40, 40]], np.float32), np.array([0]))], 0)
    adapter.detect(module, image)
    torch.testing.assert_close(*boxes)
