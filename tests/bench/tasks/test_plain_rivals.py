"""The control rows `clean` and `brightened`."""

from pathlib import Path

import numpy as np
import pytest
import torch

from bench.experiments.request import Request
from bench.stages.cache import with_ancestors
from darkbench_adapters.brightening import Brightened
from tests.support.trees import save


def flat(level):
    return np.full((32, 32, 3), level, np.uint8)


class Watcher:
    """A model that answers with the levels that it is shown. As a segmenter it starts at frame 1."""

    def build(self, classes):
        return torch.nn.Module()

    def predict(self, module, frames, size, keep):
        return [frame.mean() for frame in frames(1)]

    def detect(self, module, frame):
        return frame.mean()


def test_a_video_has_one_gain_and_each_image_its_own():
    adapter = Brightened(Watcher())
    module = adapter.build(0)
    module["target"].mean.fill_(120)
    levels = [10, 20, 60]
    assert adapter.predict(module, lambda start: map(flat, levels[start:]), (32, 32), 1) == [80, 240]
    assert [adapter.detect(module, flat(level)) for level in (*levels, 200)] == [120, 120, 120, 200]


def test_blur_and_gamma_aim_at_the_training_mean_and_not_at_the_reference():
    for part, bright_levels in {"train": (100, 140), "test": (130, 200)}.items():
        for number, level in enumerate(bright_levels):
            save(Path(f"cellar/{part}/bright/{part}{number}.png"), flat(level))
            save(Path(f"cellar/{part}/dark/{part}{number}.png"), flat(level // 10))
    Path("bench.toml").write_text('[sets.cellar]\nformat = "pairs"\npath = "cellar"\n')
    _, (planned,) = Request(["table5"], (), 1, {"scale": "smoke", "rows": ["brightened"]}).plan()
    scores = planned.parts[0].scores
    assert planned.rows[0].kind == "control" and "train" not in {stage.kind for stage in with_ancestors([scores])}
    assert scores.value["PSNR"].value == pytest.approx(np.mean(20 * np.log10(255 / np.array([130 - 120, 200 - 120]))))


@pytest.mark.parametrize("table", ["table1", "table2", "table3", "transfer", "nod"])
def test_brightened_is_the_clean_model_and_its_target_comes_from_its_training_data(table):
    def stages(row, kind):
        request = Request([table], (), 1, {"scale": "smoke", "rows": [row]})
        return [stage for stage in with_ancestors(request.stages()) if stage.kind == kind]

    def data_behind(stage):
        return {source.key for source in with_ancestors([stage]) if source.kind == "data"}

    trainings = stages("clean", "train")
    assert [stage.key for stage in stages("brightened", "train")] == [stage.key for stage in trainings]
    (target,) = (stage for stage in stages("brightened", "profiles") if "brightness" in stage.label)
    (fine_tuning,) = (stage for stage in trainings if stage.settings["phase"]["name"] in ("finetune", "detector"))
    assert data_behind(target) == data_behind(fine_tuning) and "darkened" not in fine_tuning.label


def test_a_detector_that_cannot_be_trained_cannot_be_that_of_every_row(cli):
    Path("blind.py").write_text("class Blind:\n    def detect(self, image):\n        return [], [], []\n")
    done = cli("run", "nod", "--scale", "smoke", "--set", "detector=blind.py:Blind", status=2)
    assert "blind.py:Blind cannot be trained" in done.err
