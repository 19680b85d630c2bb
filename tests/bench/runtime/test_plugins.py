"""Outside methods, as the manual's own examples and as people get them wrong."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.records.record import read_records
from darkbench_adapters import registry
from darkbench_adapters.plugins import entry_points
from darkbench_adapters.sizes import ModelSize
from tests.support import ROOT, trees

SMOKE = ("--scale", "smoke")
AWKWARD = "a|b <script> =1+1 50%_x"


def rows(table):
    return {row["name"]: row for row in table["rows"]}


@pytest.fixture
def examples():
    """Every block of the manual that starts with its file's name."""
    for name, text in re.findall(
        r"```\w+\n# (\S+\.(?:py|toml))\n(.*?)```", (ROOT / "docs/adapters.md").read_text(), re.S
    ):
        Path(name).write_text(text.replace('"python"', json.dumps(sys.executable)))


def test_a_short_function_gets_its_row_in_compare(cli, examples):
    assert len(Path("mine.py").read_text().splitlines()) < 15
    cli("adapter", "check", "mine.py:dim")
    (table,) = cli("compare", "--synth", "lv", "mine.py:dim", *SMOKE, "--json").json
    own = rows(table)["mine.py:dim"]
    assert own["kind"] == "retrained" and all(
        own["metrics"][name] is not None for name in ("KLD", "AP", "AP_det", "PSNR")
    )
    clip = np.stack([trees.picture(k) for k in range(11)])
    for k, frame in enumerate(clip):
        trees.save(Path(f"frames/{k}.png"), frame)
    cli("synth", "frames", "dark", "--synth", "mine.py:dim", "--seed", 3)
    assert (bench.media.images.read_image(Path("dark/10.png")) == bench.darken(clip, "mine.py:dim", seed=3)[10]).all()


def test_outside_models_get_their_rows(cli, examples):
    names = "blobs.py:Blobs", "net.py:Net", "elsewhere"
    for name in names:
        cli("adapter", "check", name)
    (table,) = cli("run", "table1", "--rows", *names, *SMOKE, "--json").json
    assert [rows(table)[name]["kind"] for name in names] == ["ready", "retrained", "ready"]
    steps = json.loads(Path(rows(table)["net.py:Net"]["record"]).read_text())["stages"]
    phases = [step["settings"]["phase"]["name"] for step in steps if step["label"].startswith("net.py:Net,")]
    assert phases == ["start", "finetune"]
    trees.save(Path("mine.png"), trees.picture(0))
    for name in names:
        cli("predict", name, "mine.png", name[:3], *SMOKE)


ORACLE = """
import json, sys, numpy as np
from PIL import Image
from pycocotools.mask import encode
def masks(clip):
    return np.asarray(clip).min(-1) > 240
class Oracle:
    def segment(self, clip):
        return [("class6", 1.0, masks(clip))]
if __name__ == "__main__":
    results = []
    for video in json.load(open(sys.argv[1] + "/input.json"))["videos"]:
        found = masks([Image.open(f"{sys.argv[1]}/{name}") for name in video["file_names"]])
        found = [encode(np.asfortranarray(own, np.uint8)) for own in found]
        shapes = [own | {"counts": own["counts"].decode()} for own in found]
        results.append({"video_id": video["id"], "category_id": 6, "score": 1, "segmentations": shapes})
    json.dump(results, open(sys.argv[2] + "/results.json", "w"))
"""


def test_a_class_a_command_and_a_file_give_one_score(cli):
    import subprocess

    trees.youtube_vis(Path("data/ytvis_2019"))
    Path("oracle.py").write_text(ORACLE)
    command = json.dumps([sys.executable, "oracle.py", "{input}", "{output}"])
    Path("bench.toml").write_text(
        f'[adapters.command]\nrole = "segmenter"\ncommand = {command}\n'
        f'[adapters."{AWKWARD}"]\nrole = "segmenter"\npredictions = "results.json"\n'
    )
    options = *SMOKE, "--data", "data"
    (table,) = cli("run", "table1", "--rows", "oracle.py:Oracle", "command", *options, "--json").json
    own, command = (row["metrics"] for row in table["rows"])
    assert own == command and own["AP50_clean"] == 100

    cli("data", "export", "table1", "test set", *options)
    assert not json.loads(Path("test set/input.json").read_text())["annotations"]
    subprocess.run([sys.executable, "oracle.py", "test set", "."], check=True)
    (table,) = cli("run", "table1", "--rows", AWKWARD, *options, "--json").json
    assert rows(table)[AWKWARD]["kind"] == "rescored" and rows(table)[AWKWARD]["metrics"]["AP"] == own["AP"]
    Path("results.json").write_text(Path("results.json").read_text().replace('"video_id": 1', '"video_id": 9'))
    assert "results.json: these video ids" in cli("run", "table1", "--rows", AWKWARD, *options, status=2).err


def test_enhancers_and_detectors_in_every_form(cli):
    Path("more.py").write_text(
        "import shutil, sys, json, numpy as np, torch\n"
        "class Same:\n"
        "    def enhance(self, frames): return frames[0]\n"
        "class Gain(torch.nn.Module):\n"
        "    def __init__(self): super().__init__(); self.gain = torch.nn.Parameter(torch.ones(()))\n"
        "    def losses(self, batch):\n"
        "        return (self.gain * torch.tensor(batch[0].frames) - torch.tensor(batch[0].truth)).abs().mean()\n"
        "    def enhance(self, frames): return (self.gain * torch.tensor(frames)).clamp(0, 255).round().byte()\n"
    )
    Path("tool.py").write_text(
        "import json, shutil, sys\n"
        "shutil.copytree(sys.argv[1], sys.argv[2], dirs_exist_ok=True)\n"
        "box = {'image_id': 1, 'category_id': 1, 'score': 1, 'bbox': [1, 1, 30, 30]}\n"
        "json.dump([box], open(sys.argv[2] + '/results.json', 'w'))\n"
    )
    command = json.dumps([sys.executable, "tool.py", "{input}", "{output}"])
    Path("bench.toml").write_text(
        "".join(f'[adapters.{role}]\nrole = "{role}"\ncommand = {command}\n' for role in ("enhancer", "detector"))
    )
    names = "more.py:Same", "more.py:Gain", "enhancer", "detector"
    table5, nod = cli("run", "table5", "nod", "--rows", *names, *SMOKE, "--set", "enhancer.rate=0.05", "--json").json
    same, gain, copied = (rows(table5)[name]["metrics"]["PSNR"] for name in names[:3])
    assert same == copied < gain and list(rows(nod)) == ["detector"]
    trees.save(Path("mine.png"), trees.picture(0))
    for name in names:
        cli("adapter", "check", name)
    cli("predict", "enhancer", "mine.png", "copy.png")
    assert cli("predict", "detector", "mine.png", "out", "--classes", "cat", "--json").json["drawn"] == {"cat": 1}


def test_editing_a_plug_in_or_what_it_reads_makes_its_stages_anew(cli):
    Path("lib").mkdir()
    Path("lib/mine.py").write_text(
        "def f(clip, rng):\n    import darkness\n    return clip // darkness.BY\nf.depends = ['w.bin']\n"
    )
    seen = []
    for by, weights in ((2, "a"), (2, "a"), (8, "a"), (8, "b")):
        Path("lib/darkness.py").write_text(f"BY = {by}{' ' * by}")
        Path("w.bin").write_text(weights)
        done = cli("run", "table5", "--rows", "lib/mine.py:f", *SMOKE, "--json")
        seen.append(("train:" in done.err, done.json[0]["rows"][0]["metrics"]["PSNR"]))
    assert [trained for trained, _ in seen] == [True, False, True, True] and seen[1][1] != seen[2][1]


def test_an_entry_point(cli, monkeypatch):
    Path("site/dimmer-1.dist-info").mkdir(parents=True)
    Path("site/dimmer-1.dist-info/METADATA").write_text("Name: dimmer\nVersion: 1\n")
    Path("site/dimmer-1.dist-info/entry_points.txt").write_text("[darkbench.adapters]\nhalf = dimmer:half\n")
    Path("site/dimmer.py").write_text("def half(clip, rng): return clip // 2\n")
    monkeypatch.syspath_prepend("site")
    entry_points.installed.cache_clear()
    try:
        assert cli("list", "--json").json["plug_ins"] == {"half": "dimmer:half"}
        assert (bench.darken(trees.picture(0), "half") == trees.picture(0) // 2).all()
    finally:
        entry_points.installed.cache_clear()


@pytest.mark.parametrize(
    "name",
    [
        *registry.SYNTHESIZERS,
        *(name for name, method in registry.METHODS.items() if method.size is ModelSize.MINIMAL),
        *("sdsd", "unet", "retinanet-r10"),
    ],
)
def test_built_in_adapters_conform(cli, name):
    assert len(cli("adapter", "check", name, "--json").json["checks"]) >= 8


@pytest.mark.parametrize(
    ("body", "failing"),
    [
        ("return clip / 255 * rng.random()", "must return uint8"),
        ("return clip[:, ::2]", "must return uint8 of shape"),
        ("return clip // np.uint8(np.random.default_rng().integers(1, 200, clip.shape))", "another generator"),
        ("return clip // 2", "ignores its seed"),
        ("clip //= np.uint8(rng.integers(2, 99)); return clip", "wrote into its input"),
        ("return clip[7]", "IndexError: index 7 is out of bounds for axis 0 with size 5 (bad.py, line 3)"),
    ],
)
def test_the_conformance_suite_names_each_fault(cli, body, failing):
    Path("bad.py").write_text(f"import numpy as np\ndef f(clip, rng):\n    {body}\n")
    assert failing in cli("adapter", "check", "bad.py:f", status=1).out


def test_a_failing_plug_in_stops_no_other_row(cli):
    Path("bad.py").write_text("def f(clip, rng):\n    raise KeyError('gain')\n")
    assert (
        "KeyError: 'gain' (bad.py, line 2)" in cli("run", "table5", "--rows", "bad.py:f", "clean", *SMOKE, status=1).err
    )
    assert [record.name for record in read_records(Path("results"))] == ["clean"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.py:f", "absent.py: no such file"),
        ("mine.py", "mine.py:Name"),
        ("mine.py:dimm", "Did you mean 'dim'"),
        ("broken.py:f", "SyntaxError"),
        ("blobs.py:Blobs", "its role is segmenter"),
    ],
)
def test_a_bad_name_is_bad_input(cli, examples, name, message):
    Path("broken.py").write_text("def f(:")
    assert message in cli("compare", "--synth", name, *SMOKE, status=2).err


def test_an_experiment_of_the_users_own(cli):
    for split in ("train", "test"):
        for k in range(2):
            trees.save(Path(f"pairs/{split}/bright/{k}.png"), trees.picture(split, k))
            trees.save(Path(f"pairs/{split}/dark/{k}.png"), trees.picture(split, k) // 8)
    Path("bench.toml").write_text(
        '[sets.cellar]\nformat = "pairs"\npath = "pairs"\n[sets.unused]\nformat = "pairs"\npath = "absent"\n'
        '[experiments.mine]\ntables = ["table5"]\ndata = ["cellar"]\n'
        'rows = ["lv", "matched"]\nset = { enhancer.steps = 2 }\n'
    )
    (table,) = cli("run", "mine", *SMOKE, "--json").json
    assert (table["data"], list(rows(table)), table["overrides"]) == (
        "cellar",
        ["lv", "matched"],
        {"enhancer.steps": 2},
    )
    assert read_records(Path("results"))[0].command.startswith("bench run mine --rows lv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[experiment.mine]\ntables = ["table5"]', "Did you mean 'experiments'"),
        ('[experiments.mine]\ntabels = ["table5"]', "[experiments.mine]: Unknown key 'tabels'. Did you mean 'tables'"),
        ('[experiments.mine]\ntables = ["tabel5"]', "Did you mean 'table5'"),
        ('[experiments.mine]\ntables = ["table5"]\nset = { step = 1 }', "Did you mean 'steps'"),
        ('[experiments.mine]\ntables = ["table5"]\ndata = ["scene"]', "Did you mean 'scenes'"),
        ('[experiments.mine]\ntables = ["nod"]\nrows = ["x"]\n[adapters.x]\ncommand = ["a"]', "`role` is needed"),
        ('[experiments.mine]\ntables = ["nod"]\n[sets.x]\nformat = "kitti"\npath = "."', "'kitti'"),
        ("format = 2", "newer darkbench"),
    ],
)
def test_a_fault_in_bench_toml_is_named(cli, text, message):
    Path("bench.toml").write_text(text)
    error = cli("run", "mine", *SMOKE, status=2).err
    assert message in error and "bench.toml" in error


def test_two_plug_ins_whose_helpers_share_a_name_are_refused():
    for by in (2, 4):
        Path(str(by)).mkdir()
        Path(f"{by}/twin.py").write_text(f"BY = {by}")
        Path(f"{by}/mine.py").write_text("from twin import BY\ndef f(clip, rng): return clip // BY")
    assert (bench.darken(trees.picture(0), "2/mine.py:f") == trees.picture(0) // 2).all()
    with pytest.raises(bench.InputError, match="has that name already"):
        bench.darken(trees.picture(0), "4/mine.py:f")
