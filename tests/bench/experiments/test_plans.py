import re
from pathlib import Path

import pytest

from bench.experiments import forecast, jobs, time_left
from bench.experiments.request import Request
from bench.stages import housekeeping
from bench.stages.cache import Cache, with_ancestors
from bench.stages.costs import Cost, Work
from bench.stages.run import make_run

SMOKE = ("--scale", "smoke")
ROOT = Path(__file__).parents[3]


def test_a_plan_is_short_and_names_what_to_download_and_to_provide(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    printed = cli("run", "table1", "table3", "table5", "--scale", "medium", "--dry-run").out
    assert max(map(len, printed.splitlines())) <= 160 and len(printed.splitlines()) < 70
    assert re.search(r"timm/vgg16.tv_in1k +https?://", printed)
    assert "'ytvis_2019'" in printed and "vita-r50" in printed and "swinl" not in printed


def test_measuring_times_every_long_stage_and_trains_nothing(cli, monkeypatch):
    monkeypatch.setattr("bench.training.timing._CPU_SECONDS", 0)
    command = ("run", "table1", "table5", "--rows", "minvis-r10", "ours", "matched", *SMOKE, "--cache", "own")
    assert "not measured" in cli(*command, "--dry-run").out
    stages = cli(*command, "--measure", "--json").json
    assert all(stage["seconds"] > 0 for stage in stages if stage["stage"] in ("train", "predict"))
    assert not {"train", "predict", "profiles"} & {folder.name for folder in Path("own").iterdir()}
    enhancers = {stage["seconds"] for stage in stages if stage["label"].startswith("sdsd, enhancer")}
    assert len(enhancers) == 1  # one trial serves both synthesizers
    assert re.search(r"Time +(about|over) \d+ seconds", cli(*command, "--dry-run").out)


@pytest.fixture
def chain_and_two_others(tmp_path):
    cache = Cache(tmp_path)

    def stage(name, sort, *inputs):
        return cache.stage("train", name, {"name": name}, inputs, print, str, work=Work(sort, None))

    start = stage("start", "start")
    return [start, stage("after", "row", start), stage("b", "row"), stage("c", "row")]


@pytest.mark.parametrize(("lanes", "seconds"), [(1, 130), (2, 110), (50, 110)])
def test_a_run_takes_its_share_of_the_work_or_its_longest_chain(chain_and_two_others, lanes, seconds):
    costs = {stage.key: Cost(100 if stage.label == "start" else 10, 1, 7, 5) for stage in chain_and_two_others}
    found = forecast.forecast(jobs.missing_stages(chain_and_two_others), costs, lanes)
    assert found == (seconds, 4, 14, 5 * min(lanes, 4), 0)


def test_the_time_left_follows_the_stages_that_have_ended(chain_and_two_others, tmp_path):
    start, _, b, _ = chain_and_two_others
    left = time_left.TimeLeft(make_run(cache=tmp_path), chain_and_two_others, 1)
    assert left.sentence() is None
    left.note(b, 600)
    assert left.sentence() == "Time left: over 20 minutes, since 1 of 3 long stages are not timed yet."
    left.note(start, 5)
    assert left.sentence() == "Time left: about 20 minutes."


def test_the_stages_of_an_earlier_group_start_first(chain_and_two_others):
    class Done:
        done = staticmethod(lambda: True)
        exception = staticmethod(lambda: None)

    missing = jobs.missing_stages(chain_and_two_others)
    ended = jobs.schedule(missing, set(missing), lambda stage: Done, 0, [{chain_and_two_others[3].key}])
    assert [stage.label for stage, _ in ended] == ["c", "start", "b", "after"]


def test_a_table_is_printed_before_the_next_is_built(cli, monkeypatch):
    from bench.experiments import runner

    def execute(run, rows, out, original=runner.execute):
        print(f"building {rows[0].experiment.name}")
        return original(run, rows, out)

    monkeypatch.setattr(runner, "execute", execute)
    printed = cli("run", "table5", "table3", "--rows", "lv", *SMOKE).out
    assert printed.index("table5 measured") < printed.index("building table3") < printed.index("table3 measured")


def test_medium_has_the_published_resnet_models_on_cut_schedules():
    def phases(scale, *overrides):
        stages = Request(["table1"], (), 1, {"scale": scale, "overrides": overrides}).stages()
        return {stage.label: stage.settings for stage in with_ancestors(stages) if stage.kind == "train"}

    medium, paper = phases("medium"), phases("paper")
    assert medium.keys() == {label for label in paper if "swinl" not in label and "vitl" not in label}
    for label, settings in medium.items():
        assert settings["model"] == paper[label]["model"]
        assert settings["phase"] | {"steps": 0} == paper[label]["phase"] | {"steps": 0}
        assert 400 <= settings["phase"]["steps"] < paper[label]["phase"]["steps"]
    assert {settings["phase"]["steps"] for settings in phases("medium", "steps=90000").values()} == {90_000}


def test_every_kind_of_stored_stage_can_be_pruned():
    source = "".join(file.read_text() for file in (ROOT / "bench").rglob("*.py"))
    stored = set(re.findall(r'cache\.stage\(\s*"(\w+)"', source)) - {"missing", "checkpoint", "data"}
    assert {"save", "train"} < stored <= set(housekeeping._KINDS)
