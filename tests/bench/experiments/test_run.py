"""`bench run`, `compare` and `predict`, end to end."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.data import lmot_s
from bench.media import video
from bench.records.record import read_records
from darkbench_adapters import registry
from tests.adapters.weights.test_checkpoints import authors_keys
from tests.support import torchrun, trees, without_pytorch
from tests.support.recipes import recipe_at

SMOKE = ("--scale", "smoke")
TABLES = ["table1", "table2", "table3", "table4", "table5", "tableS1", "tableS2", "tableS3"]
SYNTHESIZERS = ["lv", "cui", "lin", "ours"]


def rows(table):
    return {row["name"]: row["metrics"] for row in table["rows"]}


def snapshot():
    return {path: path.read_bytes() for folder in ("results", "leaderboards") for path in Path(folder).rglob("*.*")}


def test_every_table_then_a_repeat_that_changes_nothing(cli):
    tables = {own["table"]: own for own in cli("run", *TABLES, *SMOKE, "--json").json}
    assert list(tables) == TABLES
    assert (
        len(rows(tables["table1"])) == 15
        and {"genvis-r10+elvis", "dvis-vitn", "clean", "brightened", "start"} <= rows(tables["table1"]).keys()
    )
    assert list(rows(tables["table3"])) == ["lv", "cui", "lin", "ours-random", "ours", "matched", "clean", "brightened"]
    assert list(rows(tables["table5"])) == [*SYNTHESIZERS, "matched", "clean", "brightened", "real-pairs"]
    assert rows(tables["table3"])["ours"] == rows(tables["table2"])["genvis-r10"]
    assert len({own["PSNR"] for own in rows(tables["table5"]).values()}) == 8
    assert list(rows(tables["table2"]))[-2:] == ["clean", "brightened"]
    assert list(rows(tables["table5"])["ours"]) == ["PSNR", "SSIM", "LPIPS", "PSNR_matched"]
    assert list(rows(tables["tableS3"])["ours"]) == ["PSNR", "SSIM", "LPIPS"]
    for name, scores in rows(tables["table5"]).items():
        assert scores["PSNR_matched"] == rows(tables["tableS3"])[name]["PSNR"]
    assert rows(tables["tableS3"])["ours"]["PSNR"] > rows(tables["table5"])["ours"]["PSNR"]
    assert tables["table3"]["reported"][0]["rows"][1] == {
        "name": "cui",
        "metrics": {"AP": 5.4, "AP50": 12.2, "AP75": 4.0, "AR1": 5.1, "AR10": 8.1},
    }

    record = json.loads(Path(tables["table5"]["rows"][3]["record"]).read_text())
    assert (record["format"], record["seeds"], record["data"]) == (1, [0], "scenes-simulated")
    assert record["fingerprints"] and record["seconds"] > 0 and record["environment"]["packages"]["torch"]
    assert [step["notes"]["start"] for step in record["stages"] if step["kind"] == "train"] == ["random weights"] * 2
    assert not any(str(Path.cwd().parent).encode() in content for content in snapshot().values())

    before = snapshot()
    printed = without_pytorch("main('run table1 table3 --scale smoke'.split())")
    assert "as reported by the ELVIS paper" in printed and "train:" not in cli("run", "table5", *SMOKE).err
    assert snapshot() == before
    cli("leaderboard", "--check")


def test_compare_reuses_the_tables_stages(cli):
    (table5,) = bench.run("table5", scale="smoke")
    cli("run", "table3", "nod", *SMOKE)
    done = cli("compare", "--synth", *SYNTHESIZERS, *SMOKE, "--json")
    assert "train:" not in done.err
    (table,) = done.json
    assert [rows(table)[name]["PSNR"] for name in SYNTHESIZERS] == table5.loc[SYNTHESIZERS, "PSNR"].tolist()
    assert rows(table)["brightened"]["PSNR"] == table5.loc["brightened", "PSNR"]
    assert all(
        rows(table)[name][column] > 0 for name in SYNTHESIZERS for column in ("KLD", "noise_KLD", "frames_per_s")
    )
    assert all(rows(table)[name]["AP_det"] is not None for name in SYNTHESIZERS)
    for figure in ("contact-sheet.png", "realism.png"):
        assert Path(table["rows"][0]["record"]).with_name(figure).stat().st_size > 10_000
        assert figure in Path("leaderboards/compare.md").read_text()


def test_darkness_and_transfer_reuse_the_tables_models(cli):
    (table3,) = cli("run", "table3", *SMOKE, "--json").json
    done = cli("run", "transfer", *SMOKE, "--json")
    assert "train:" not in done.err
    for name, own in rows(done.json[0]).items():
        assert own["AP on simulated camera"] == rows(table3)[name]["AP"] and len(own) == 6
    tables = cli("run", "darkness", *SMOKE, "--json").json
    assert [own["data"] for own in tables] == ["scenes-exposure", "scenes-noise", "scenes-blur"]
    assert list(rows(tables[0])) == ["clean-trained", "dark-trained", "elvis", "enhance-first"]
    assert len(list(Path("leaderboards/charts").glob("*.svg"))) == 5


def test_realism_on_unpaired_footage_shows_no_picture_of_it(cli):
    for k in range(4):
        trees.save(Path(f"data/dark/{k}/0.png"), trees.picture(k) // 8)
    (table,) = cli("run", "realism", "--rows", "lv", "matched", *SMOKE, "--data", "data", "--json").json
    assert table["data"] == "dark" and rows(table)["matched"]["KLD"] < rows(table)["lv"]["KLD"]
    page = Path("leaderboards/realism.md").read_text()
    assert "realism.png" in page and "contact-sheet" not in page and list(Path("results").rglob("contact-sheet.png"))


def test_the_real_samples(cli, shared):
    tables = cli("run", "table3", "table5", "--rows", "ours", *SMOKE, "--data", shared / "data", "--json").json
    expected = [(name, ["ours"]) for name in ("davis-simulated", "lol", "lol-wide")]
    assert [(table["data"], list(rows(table))) for table in tables] == expected


def test_the_ready_and_estimator_tables(cli, shared):
    options = "--data", shared / "data", "--set", "test_videos=1", "--set", "video_frames=2", "--json"
    ready, vdpnet, den = cli("run", "ready", "estimators", *SMOKE, *options).json
    assert list(rows(ready)) == ["sdsd-then-genvis-r10", "genvis-r10", "detr-sam2"]
    assert all(own["AP"] is not None and own["AP_clean"] is not None for own in rows(ready).values())
    assert (len(rows(vdpnet)["vdpnet"]), len(rows(den)["constant"])) == (9, 8)


def test_seeds_and_overrides_never_replace_other_records(cli):
    for more in ([], ["--seeds", 3], ["--set", "enhancer.steps=2"]):
        (table,) = cli("run", "table5", "--rows", "lv", "cui", *SMOKE, *more, "--json").json
    records = read_records(Path("results"))
    assert len(records) == 6 and table["overrides"] == {"enhancer.steps": 2}
    (three,), (one,) = (
        [own for own in records if own.name == "lv" and len(own.seeds) == n and not own.overrides] for n in (3, 1)
    )
    assert three.seed_spread["PSNR"] > 0 and three.by_seed["PSNR"][0].value == one.metrics["PSNR"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "tabel1"], "Did you mean 'table1'"),
        (["run"], "Name an experiment"),
        (["compare", "--synth", "lv", "kui"], "Did you mean 'cui'"),
        (["run", "table1", "--rows", "genvis"], "Unknown row 'genvis'"),
        (["run", "table1", "--data", "absent"], "absent: no such data folder"),
        (["run", "table1", "--data", "empty"], "holds no data set"),
        (["run", "table5", "--data", "hollow"], "found no our485"),
        (["run", "table3", "table5", "--data", "broken"], "2.png: not a readable image"),
        (["run", "table1", "--set", "step=1"], "Did you mean 'steps'"),
        (["run", "table1", "--set", "steps=0"], ">= 1"),
        (["run", "table1", "--weights", "genvis=hollow"], "genvis"),
        (["run", "table1", "--device", "abacus"], "abacus"),
        (["run", "table1", "--scale", "paper"], "youtube-vos.org"),
        (["run", "table1", "--scale", "huge"], "huge"),
    ],
)
def test_bad_input_stops_before_any_training(cli, arguments, message):
    Path("empty").mkdir()
    Path("hollow/lol").mkdir(parents=True)
    for name in (f"{split}/{side}/2.png" for split in ("our485", "eval15") for side in ("low", "high")):
        file = trees.save(Path("broken/lol", name), trees.picture(0))
    file.write_bytes(b"")
    done = cli(*arguments, "--cache", "cache", status=2)
    assert message in done.err and done.err.count("Error") == 1 and not done.out
    assert not Path("cache/train").exists() and not Path("results").exists()


def test_a_failing_row_leaves_no_record_and_stops_no_other(cli, monkeypatch):
    def broken(*_):
        raise FloatingPointError("the noise is not finite")

    monkeypatch.setattr(type(registry.synthesizer("lv")), "darken", broken)
    done = cli("run", "table5", "--rows", "lv", "cui", *SMOKE, "--seed", 77, status=1)
    assert "row lv: the noise is not finite" in done.err
    assert [record.name for record in read_records(Path("results"))] == ["cui"]


def test_unlabelled_videos_give_a_submission_and_a_hold_out(cli):
    trees.youtube_vis(Path("data/ytvis_2019"), labelled=False, videos=4)
    Path("bench.toml").write_text('[data]\r\nytvis_2019 = "data/ytvis_2019"\r\n', encoding="utf-8-sig")
    command = "run", "table1", "--rows", "minvis-r10", *SMOKE, "--json"
    (table,) = cli(*command).json
    assert rows(table)["minvis-r10"]["AP"] is None and "--validation" in table["rows"][0]["unavailable"]["AP"]
    (archive,) = Path("submissions").rglob("*.zip")
    assert {entry["video_id"] for entry in json.loads(zipfile.ZipFile(archive).read("results.json"))} == {1, 2, 3, 4}
    (table,) = cli(*command, "--validation").json
    assert table["data"] == "ytvis_2019-validation" and rows(table)["minvis-r10"]["AP"] is not None


@pytest.fixture
def every_data_set():
    for name, make in {
        "ytvis_2019": trees.youtube_vis,
        "coco": trees.coco,
        "lmot": trees.lmot,
        "sdsd": trees.sdsd,
        "did": trees.did,
    }.items():
        make(Path("data", name))
    trees.bvi_rlv(Path("data/bvi-rlv"))
    trees.real_lol_blur(Path("data/real-lol-blur"))
    lmot_s.build(Path("data/lmot"), Path("data/lmot-s"), "a stand-in", 2, lambda: trees.whole_boxes)


def test_paper_scale_from_miniature_trees_to_tables(cli, every_data_set):
    cut = [
        "steps=1",
        "batch=2",
        "finetune.frames=2",
        'augmentation={"short_sides": [64]}',
        "bank_sources=3",
        "test_videos=1",
        "test_pairs=1",
    ]
    command = [
        "run",
        "table2",
        "table4",
        "table5",
        "--rows",
        "genvis-r50+elvis",
        "vdpnet",
        "ours",
        "--scale",
        "paper",
        "--device",
        "cpu",
        "--data",
        "data",
        "--json",
    ]
    command += [word for change in [*cut, "crop=64", "realism_frames=2"] for word in ("--set", change)]
    assert "--weights vita-r50=FILE" in cli(*command, status=2).err
    planned = cli(*command, "--dry-run").json
    assert [own["label"] for own in planned if own["stage"] == "missing"] == ["vita-r50"] and not any(
        own["cached"] for own in planned
    )

    torch.manual_seed(0)
    keys = authors_keys("vita", "r50")
    tensors = {
        key: torch.ones(shape) if key.endswith("running_var") else 0.02 * torch.randn(shape)
        for key, shape in keys.items()
    }
    torch.save({"model": tensors}, "vita.pth")
    tables = cli(*command, "--weights", "vita-r50=vita.pth").json
    assert [own["data"] for own in tables] == ["lmot-s", "real-lol-blur", "sdsd-indoor", "did"]
    assert all(
        own["scale"] == "paper" and own["overrides"]["steps"] == 1 and own["rows"][0]["seconds"] > 0 for own in tables
    )
    steps = json.loads(Path(tables[0]["rows"][0]["record"]).read_text())["stages"]
    assert {"coco/train", "sdsd-indoor+did+bvi-rlv+lmot/dark"} <= {step["label"] for step in steps}
    assert [step["notes"]["start"] for step in steps if step["kind"] == "train"][
        -1
    ] == "the authors' checkpoint vita-r50"

    trees.youtube_vis(Path("data/ytvis_2021"), files=("train/instances.json", "valid/instances.json"))
    trees.youtube_vis(
        Path("data/ovis"), ("annotations_train.json", "annotations_valid.json"), ("train_images", "valid_images")
    )
    options = [*SMOKE, "--data", "data", "--set", "steps=1", "--json"]
    for name in ("ytvis_2021", "ovis"):
        (table,) = cli("run", "table1", "--rows", "clean", *options, "--set", f"vis_data={name}").json
        assert table["data"] == name and rows(table)["clean"]["AP"] is not None


def test_a_dry_run_at_paper_scale_lists_every_gap(cli):
    planned = cli(
        "run",
        *TABLES,
        "ready",
        "nod",
        "darkness",
        "transfer",
        "--scale",
        "paper",
        "--dry-run",
        "--cache",
        "cache",
        "--json",
    ).json
    gaps = " ".join(advice for own in planned if own["stage"] == "missing" for advice in own["needs"])
    names = [
        "ytvis_2019",
        "coco",
        "sdsd",
        "did",
        "bvi-rlv",
        "lmot",
        "lmot-s",
        "real-lol-blur",
        "vita-swinl",
        "mask2former-vitl",
        "nod",
    ]
    assert all(repr(name) in gaps for name in names) and not Path("cache").exists()


def test_a_checkpoint_is_rescored_without_training(cli):
    state = recipe_at("minvis-r10", "smoke").model.build(4).state_dict()
    torch.save({"model": state}, "theirs.pth")
    done = cli("run", "table2", "--rows", "minvis-r10", *SMOKE, "--weights", "minvis-r10=theirs.pth", "--json")
    assert done.json[0]["rows"][0]["kind"] == "rescored" and "train:" not in done.err
    cli("run", "table2", "--rows", "minvis-r10", *SMOKE)
    assert sorted(record.kind for record in read_records(Path("results"))) == ["rescored", "retrained"]
    torch.save({"model": state | {"stray": torch.ones(1)}}, "theirs.pth")
    done = cli("run", "table2", *SMOKE, "--weights", "dvis-vitn=theirs.pth", "--cache", "cold", status=2)
    assert "does not fit" in done.err and "train:" not in done.err


def test_two_processes_score_every_video_once(tmp_path):
    command = "run", "table3", "table5", "--rows", "lv", *SMOKE, "--cache", "own", "--json"
    tables = json.loads(torchrun("-m", "bench", *command))
    assert [own["table"] for own in tables] == ["table3", "table5"]
    (results,) = Path("own/predict").glob("*/results.json")
    assert [entry["video_id"] for entry in json.loads(results.read_text())] == [1] * 10 + [2] * 10 + [3] * 10
    assert {record.environment.hardware["processes"] for record in read_records(Path("results"))} == {2}


def test_a_batch_that_processes_cannot_share_is_refused_at_once(cli, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert "3 processes cannot share a batch of" in cli("run", "table5", *SMOKE, "--dry-run", status=2).err


def test_jobs_give_the_scores_of_a_plain_run(cli):
    command = "run", "table5", "--rows", "lv", *SMOKE, "--json"
    jobs = cli(*command, "--cache", "own", "--executor", "local")
    assert jobs.err.count("job ") == 2 and "train:" not in jobs.err
    assert rows(jobs.json[0])["lv"] == pytest.approx(rows(cli(*command).json[0])["lv"], abs=0.02)


@pytest.mark.parametrize("model", ["genvis-r10", "sdsd-then-minvis-r10"])
def test_predict_writes_results_and_an_overlay(cli, model):
    for k in range(7):
        trees.save(Path(f"mine/{k}.jpg"), trees.picture(0, size=(75, 101)))
    done = cli("predict", model, "mine", "out", *SMOKE, "--min-score", 0, "--json").json
    assert (done["frames"], done["tracks"]) == (7, 10)
    results, truth = (json.loads(Path(f"out/{name}.json").read_text()) for name in ("results", "video"))
    square = {"video_id": 1, "category_id": results[0]["category_id"], "segmentations": [[[0, 0, 9, 0, 9, 9]]] * 7}
    Path("gt.json").write_text(json.dumps(truth | {"annotations": [square]}))
    assert bench.score_vis("gt.json", "out/results.json")["counts"]["predictions"] == 10  # so they are well formed
    assert [own.frame.shape for own in video.read_video(Path("out/overlay.mp4"))] == [(76, 102, 3)] * 7


def test_the_ready_model_follows_a_real_cow(cli, shared):
    from PIL import Image

    from darkbench_adapters.weights.pretrained import WeightsUnavailable
    from tests.support.generated import compressed, dump

    try:
        names = recipe_at("detr-sam2", "small").model.class_names()
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    Path("cows").mkdir()
    for k in range(3):
        shutil.copyfile(shared / f"data/davis/JPEGImages/480p/cows/{k:05d}.jpg", f"cows/{k}.jpg")
    assert cli("predict", "detr-sam2", "cows", "out", "--json").json["drawn"][0]["class"] == "cow"
    masks = [
        compressed(np.asarray(Image.open(shared / f"data/davis/Annotations/480p/cows/{k:05d}.png")) > 127)
        for k in range(3)
    ]
    truth = json.loads(Path("out/video.json").read_text()) | {
        "annotations": [{"video_id": 1, "category_id": names.index("cow"), "segmentations": masks}]
    }
    assert bench.score_vis(dump(Path("gt.json"), truth), "out/results.json")["AP75"] == 100


def test_help_and_listing_import_nothing_heavy():
    assert "genvis-r50+elvis" in without_pytorch("main(['--help'])", "main(['list'])", unused=("torch", "numpy"))


def test_a_deeper_elvis_head_changes_only_the_rows_that_have_one(cli):
    def trainings(*options):
        planned = cli(
            "run", "table2", "--rows", "genvis-r10", "genvis-r10+elvis", *SMOKE, "--dry-run", "--json", *options
        )
        return {own["key"]: own["label"] for own in planned.json if own["stage"] == "train"}

    usual, deeper = trainings(), trainings("--set", "head_layers=3")
    assert [deeper[key].partition(",")[0] for key in deeper.keys() - usual.keys()] == ["genvis-r10+elvis"]
    head = recipe_at("genvis-r10+elvis", "smoke", head_layers=3).model.build(4).sem_seg_head.enhancer
    assert len(head.transformer.encoder["layers"]) == 3


def test_any_listed_enhancer_can_be_a_row(cli):
    ((row,),) = (table["rows"] for table in cli("run", "table5", "--rows", "unet", "--scale", "smoke", "--json").json)
    assert (row["name"], row["kind"]) == ("unet", "control")
    assert row["metrics"]["PSNR"] > 0
