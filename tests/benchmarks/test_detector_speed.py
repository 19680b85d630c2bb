"""DETR through darkbench, against transformers' own Trainer and pipeline."""

import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from skimage import data

from bench.cli.main import main
from bench.data import given_sets
from bench.media import video
from bench.media.footage import Footage
from bench.stages.run import make_run
from bench.tasks import DETECTION, Draw
from bench.training.timing import timed_steps
from darkbench_adapters import registry
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.weights import pretrained


def test_a_step_of_adapting(shared, note):
    """Both get the same images, already loaded, and are timed from their second step."""
    photos, _ = given_sets.bright_boxes(shared / "data/msrs-day")
    (step,) = registry.recipe("detr", ModelSize.NARROW, photos.names).steps
    samples = [DETECTION.sample(photos, Draw(step.model, step.phase, 0, k, None)) for k in range(3 * step.phase.batch)]
    ours = timed_steps(make_run(), step.model, step.model.build(3), step.phase, samples.__getitem__, 0)

    folder = pretrained.hub_folder(pretrained.DETR)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, do_resize=False)
    ends = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *arguments, **options):
            ends.append(time.monotonic())

    def annotations(sample):
        boxes = np.column_stack([sample.boxes[:, :2], sample.boxes[:, 2:] - sample.boxes[:, :2]]).tolist()
        labelled = zip(boxes, sample.labels.tolist(), strict=True)
        return [{"bbox": box, "area": box[2] * box[3], "category_id": label} for box, label in labelled]

    def collate(batch):
        labels = [{"image_id": 0, "annotations": annotations(sample)} for sample in batch]
        return dict(processor([sample.image for sample in batch], labels, return_tensors="pt"))

    settings = {"num_train_epochs": 1, "save_strategy": "no", "report_to": [], "remove_unused_columns": False}
    transformers.Trainer(
        transformers.AutoModelForObjectDetection.from_pretrained(folder),
        transformers.TrainingArguments("trainer", per_device_train_batch_size=step.phase.batch, **settings),
        data_collator=collate,
        train_dataset=samples,
        callbacks=[Clock()],
    ).train()
    own, theirs = np.mean([timed.seconds for timed in ours]), np.diff(ends).mean()
    note(f"{own:.2f} s; {theirs / own:.2f} x Trainer ({theirs:.2f} s)")
    assert theirs / own >= 2


@pytest.mark.parametrize("frames", [3, 30])
def test_predicting_on_a_video(race, frames):
    """Each side loads the model and decodes the video. Ours also writes its results and an overlay."""
    photograph = cv2.resize(data.astronaut(), (640, 480))
    moving = (video.Timed(np.roll(photograph, 4 * k, axis=1), k / video.DEFAULT_RATE) for k in range(frames))
    video.write_video(Path("in.mp4"), moving, video.Timing(frames, video.DEFAULT_RATE, 1 / video.DEFAULT_RATE), crf=20)
    outputs = iter(range(9))

    def ours():
        assert main(["predict", "detr", "in.mp4", f"out{next(outputs)}"]) == 0

    @torch.no_grad()
    def theirs():
        detect = transformers.pipeline("object-detection", str(pretrained.hub_folder(pretrained.DETR)))
        return [detect(Image.fromarray(frame)) for frame in Footage("in", (Path("in.mp4"),)).frames()]

    race(ours, {"transformers' pipeline": theirs}, 2, rounds=1)
