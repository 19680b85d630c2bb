"""Files as users really bring them."""

import copy
import json
import re

import numpy as np
import pytest

import bench
from tests.support import without_pytorch
from tests.support.generated import box_files, dump, track_files

UNIT = {"vis": "video", "det": "image"}


class Files:
    def __init__(self, task, folder):
        rng = np.random.default_rng(0)
        self.task, self.unit, self.gt, self.found = (task, UNIT[task], folder / "gt.json", folder / "results.json")
        made = (
            track_files(rng, 4, 3, (300, 400), (1, 3), 6, ties=True)
            if task == "vis"
            else box_files(rng, 6, (1, 4), 8, coarse=True)
        )
        self.truth, self.results = made
        for annotation in self.truth["annotations"]:
            annotation["iscrowd"] = 0
        self.units = self.truth[f"{self.unit}s"]

    def write(self):
        dump(self.gt, self.truth), dump(self.found, self.results)
        return self

    def score(self):
        return getattr(bench, f"score_{self.task}")(self.gt, self.found)

    def make_perfect(self):
        shape = "segmentations" if self.task == "vis" else "bbox"
        keys = (f"{self.unit}_id", "category_id", shape)
        self.results = [
            {key: copy.deepcopy(annotation[key]) for key in keys} | {"score": 0.5}
            for annotation in self.truth["annotations"]
        ]

    def refused(self, *patterns):
        with pytest.raises(bench.InputError) as caught:
            self.score()
        for pattern in patterns:
            assert re.search(pattern, str(caught.value)), caught.value


@pytest.fixture(params=["vis", "det"])
def files(request, tmp_path):
    return Files(request.param, tmp_path).write()


@pytest.fixture
def vis(tmp_path):
    return Files("vis", tmp_path).write()


@pytest.mark.parametrize(
    "renumber", [lambda n: n - 1, lambda n: n * n * 1000, lambda n: 2**70 + n, float, "id{:03}".format]
)
def test_untidy_ids_change_nothing(files, renumber):
    tidy = files.score()
    for entry in [*files.units, *files.truth["categories"], *files.truth["annotations"], *files.results]:
        entry.update({key: renumber(entry[key]) for key in ("id", f"{files.unit}_id", "category_id") if key in entry})
    files.units.reverse()
    assert files.write().score() == tidy
    files.make_perfect()
    assert files.write().score()["AP"] == pytest.approx(100)


def test_optional_fields_may_be_absent(files):
    complete = files.score()
    for entry in [files.truth, *files.units, *files.truth["annotations"]]:
        for key in ("info", "length", "file_names", "areas", "area", "iscrowd"):
            entry.pop(key, None)
    assert files.write().score() == complete


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks_and_crlf(files, encoding):
    clean = files.score()
    for path in (files.gt, files.found):
        path.write_bytes(json.dumps(json.loads(path.read_text()), indent=2).replace("\n", "\r\n").encode(encoding))
    assert files.score() == clean


def test_other_spellings_of_run_lengths(vis):
    clean = vis.score()
    for mask in (mask for track in vis.truth["annotations"] for mask in track["segmentations"] if mask):
        mask["counts"] = [float(count) for count in mask["counts"]]
    text = vis.write().found.read_text()
    assert "<" in text and "\\\\" in text
    vis.found.write_text(text.replace("<", "\\u003c"))
    assert vis.score() == clean


def test_no_results_score_zero(files):
    files.results = []
    report = getattr(bench, f"score_{files.task}")(files.write().gt, files.found, errors=True)
    assert (report["AP"], report["AR100"], report["counts"]["predictions"]) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["on an empty unit", "repeated"])
def test_false_positives(files, kind):
    files.truth["annotations"] = [
        annotation | {"category_id": 1}
        for annotation in files.truth["annotations"]
        if annotation[f"{files.unit}_id"] in (1, 2)
    ]
    files.make_perfect()
    count, first = len(files.results), files.results[0]
    first["score"] = 0.9
    files.results.append(first | {f"{files.unit}_id": 3, "score": 1} if kind == "on an empty unit" else first)
    alone = 0 if kind == "on an empty unit" else sum(np.linspace(0, 1, 101) <= 1 / count)
    assert files.write().score()["AP"] == pytest.approx(100 * (alone + (101 - alone) * count / (count + 1)) / 101)


@pytest.mark.parametrize("how", ["absent", None, []])
def test_ground_truth_without_annotations(files, how):
    files.truth["annotations"] = how
    if how == "absent":
        del files.truth["annotations"]
    files.write().refused("gt.json: it has no annotations")


@pytest.mark.parametrize("side", ["results", "gt"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda masks: masks.pop(), "2 frames, but the video has 3"),
        (lambda masks: masks.append(None), "4 frames, but the video has 3"),
        ({"size": [400, 300], "counts": [120_000]}, "mask of 300x400, but the video is 400x300"),
        ({"size": [300, 400], "counts": [5, 10]}, "cover 15 pixels of 120,000"),
        ({"size": [300, 400], "counts": [120_000, 1]}, "cover 120,001 pixels"),
        ({"size": [300, 400], "counts": ""}, "cover 0 pixels"),
        ({"size": [300, 400], "counts": [120_005, -5]}, "not run lengths"),
        ({"size": [300, 400], "counts": [2**32 + 120_000]}, "not run lengths"),
        ({"size": [300, 400], "counts": [119_999.5, 0.5]}, "not run lengths"),
        ({"size": [300, 400], "counts": "b'0P'"}, "not run lengths"),
        ({"size": [300, 400], "counts": "o" * 40 + "0"}, "not run lengths"),
        ({"size": [300, 400], "counts": None}, "not run lengths"),
        ([[0, 0, 1e12, 0, 5, 5]], "far outside"),
    ],
)
def test_bad_masks_name_the_video_and_the_track(vis, side, change, cause):
    track = vis.results[7] if side == "results" else vis.truth["annotations"][-1]
    change(track["segmentations"]) if callable(change) else track["segmentations"].__setitem__(1, change)
    vis.write().refused(
        f"{side}.json: video {track['video_id']}, "
        + ("track 7" if side == "results" else f"the track with id {track['id']}"),
        cause,
    )


@pytest.mark.parametrize("score", [float("nan"), float("inf"), None])
def test_a_score_that_is_no_number(files, score):
    files.results[9]["score"] = score
    files.write().refused(f"{files.unit} 2, (track|box) 9", "NaN")


@pytest.mark.parametrize(
    ("box", "cause"), [([0, 0, float("nan"), 1], "NaN"), ([9, 9, -3, 1], "negative"), ([1, 2, 3], "length 4")]
)
def test_bad_boxes(tmp_path, box, cause):
    files = Files("det", tmp_path)
    files.results[9]["bbox"] = box
    files.write().refused("results.json", "image 2", cause)


@pytest.mark.parametrize(
    ("kind", "change", "listed", "hint"),
    [
        ("unit", lambda n: n + 100, "101, 102", "different splits"),
        ("unit", lambda n: n - 1, ": 0\\.", "off by one"),
        ("unit", str, "'1', '2'", "as text"),
        ("category", lambda n: n - 1, ": 0\\.", "off by one"),
    ],
)
def test_unknown_ids_are_listed_with_a_hint(files, kind, change, listed, hint):
    key = f"{files.unit if kind == 'unit' else kind}_id"
    for entry in files.results:
        entry[key] = change(entry[key])
    files.write().refused("results.json", listed, hint)


def test_repeated_ids(files):
    files.units[1]["id"] = 1
    files.write().refused("used more than once: 1")


def test_swapped_files_and_the_wrong_task(files):
    files.gt, files.found = files.found, files.gt
    files.refused("results.json: it holds .* results, not .* ground truth", "swapped")
    files.gt, files.found = files.found, files.gt
    right, files.task = files.task, "det" if files.task == "vis" else "vis"
    files.refused(f"Use `bench score {right}`")


@pytest.mark.parametrize("share", [0.1, 0.31, 0.5, 0.77, 0.999])
def test_cut_off_json(files, share):
    content = files.found.read_bytes()
    files.found.write_bytes(content[: int(share * len(content))])
    files.refused("results.json: the JSON is cut off")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"\x89PNG\xff", "not valid JSON"), (b"[{1}, 2]", "not valid JSON"), (b"7", "Expected")],
)
def test_other_things_than_json(files, cli, content, cause):
    files.found.write_bytes(content)
    assert cause in cli("score", files.task, files.gt, files.found, status=2).err
    assert "No such file" in cli("score", files.task, "absent.json", files.found, status=2).err


def test_scoring_does_not_import_pytorch(files):
    printed = without_pytorch(f"print(bench.score_{files.task}('gt.json', 'results.json', errors=True)['AP'])")
    assert float(printed) == files.score()["AP"]
