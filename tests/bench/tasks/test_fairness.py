"""The rules of a fair comparison, and the geometry of training clips."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.data import masks
from bench.data.dark_sets import camera_footage
from bench.data.embedded import camera, scenes
from bench.data.readers import youtube_vis
from bench.data.selection import held_out
from bench.data.video_sets import vis_data
from bench.experiments.request import Request
from bench.stages.cache import with_ancestors
from bench.stages.run import make_run
from bench.synthesis import darkening
from bench.tasks import VIS, Draw
from bench.training import sampling
from darkbench_adapters.enhancement.windows import enhanced_frames, window
from darkbench_adapters.phases import Phase
from tests.support import trees
from tests.support.recipes import recipe_at


def stages(*tables, **options):
    return list(with_ancestors(Request(tables, (), 1, {"scale": "smoke", **options}).stages()))


def test_rows_see_the_same_clips_and_differ_only_in_their_darkening():
    run = make_run("smoke")
    videos, phase = (vis_data(run).train.value, recipe_at("genvis-r10", "smoke").steps[-1].phase)
    ways = [
        None,
        *(darkening.video_darkening(run, name, camera_footage(run)) for name in ("lv", "ours-random")),
    ]
    for index in (7, 0, 3):
        clean, first, second = (VIS.sample(videos, Draw(None, phase, 1, index, way)) for way in ways)
        assert (
            (clean.frames == first.clean).all()
            and (first.clean == second.clean).all()
            and (first.masks == second.masks).all()
        )
        assert (first.frames != second.frames).any()


def test_tables_share_their_trainings_and_rows_their_start():
    def trainings(*tables):
        return [stage for stage in stages(*tables) if stage.kind == "train"]

    finetunes = [stage for stage in trainings("table3") if stage.settings["phase"]["name"] == "finetune"]
    assert len(finetunes) == 7 and len({stage.inputs[0].key for stage in finetunes}) == 1
    common = {stage.key for stage in finetunes} & {stage.key for stage in trainings("table2")}
    assert len(common) == 2  # ours, and clean
    assert [stage.settings["phase"]["name"] for stage in trainings("table1")].count("start") == 3  # one a backbone


def test_no_training_or_profile_depends_on_test_data(shared):
    everything = stages("table1", "table3", "table4", "table5", data=shared / "data")
    for stage in (stage for stage in everything if stage.kind in ("train", "profiles")):
        used = [own.label for own in with_ancestors([stage]) if own.kind == "data"]
        assert used and not [label for label in used if label.endswith(("/test", "/compared"))], stage.label


def test_the_test_set_does_not_follow_the_seed():
    def frozen(seed):
        return {stage.key for stage in stages("table1", "table3", seed=seed) if stage.kind == "footage"}

    assert frozen(0) == frozen(5)


def test_at_small_scale_seeds_share_their_start_but_not_what_a_table_judges():
    def by_phase(table, *overrides):
        request = Request([table], (), 3, {"scale": "small", "overrides": overrides})
        keys = {}
        for stage in with_ancestors(request.stages()):
            name = stage.settings["phase"]["name"] if stage.kind == "train" else stage.kind
            keys.setdefault(name, set()).add(stage.key)
        return keys

    first, second = by_phase("table3"), by_phase("table3", "start_seed=1")
    assert [len(first[name]) for name in ("start", "video-start", "vdpnet", "den", "finetune")] == [1, 1, 1, 1, 21]
    assert all(first[name].isdisjoint(second[name]) for name in ("start", "vdpnet", "finetune"))
    assert by_phase("table1")["footage"] == by_phase("table1", "start_seed=1")["footage"]
    assert len(by_phase("estimators")["vdpnet"]) == 3 and len(by_phase("table4")["vdpnet"]) == 9


def test_validation_splits_the_training_scenes_and_never_a_scene_from_its_second_take():
    names = [f"pair{k}{take}" for k in range(20) for take in ("", "_2")]
    train, held = held_out(names, str)
    assert len(held) == 10 and not {name.removesuffix("_2") for name in held} & set(train)
    assert set(held_out(names[::-1], str).test) == set(held)


@pytest.mark.parametrize(("model", "still"), [("genvis-r50", False), ("dvis-r50", True), ("minvis-r50", False)])
def test_masks_stay_on_their_objects_through_the_published_augmentation(model, still):
    trees.youtube_vis(Path())
    video = youtube_vis.read_split(Path(), "train").videos[0].first(1)
    phase = recipe_at(model, "paper").steps[0].phase
    for seed in range(6):
        frames, shapes, _ = sampling.labelled_clip(video, phase, np.random.default_rng(seed), still=still)
        assert len(frames) == phase.frames and max(frames.shape[1:3]) <= phase.augmentation.longest
        white = frames.mean(-1) > 225
        assert (white & shapes[:, 0]).sum() / (white | shapes[:, 0]).sum() > 0.85
        assert (frames[0] != frames[-1]).any() or not still


@given(st.integers(1, 40), st.integers(1, 9), st.integers(0, 8), st.integers(0, 99))
def test_frames_are_sorted_near_each_other_and_distinct_where_they_can_be(length, count, reach, seed):
    chosen = sampling.choose_frames(
        length, Phase("p", 1, 1, 1.0, frames=count, reach=reach), np.random.default_rng(seed)
    )
    assert len(chosen) == count and chosen == sorted(chosen) and 0 <= chosen[0] <= chosen[-1] < length
    assert chosen[-1] - chosen[0] <= (2 * reach or count - 1)
    if length >= count and (reach == 0 or reach >= count - 1):
        assert len(set(chosen)) == count


def test_sdsds_windows():
    assert (window(0, 30, 5), window(29, 30, 5), window(7, 30, 5), window(0, 1, 5)) == (
        [4, 3, 0, 1, 2],
        [27, 28, 29, 26, 25],
        [5, 6, 7, 8, 9],
        [0],
    )

    class Echo:
        window = 5

        def enhance(self, module, frames):
            return frames.tolist()

    for length in (1, 2, 5, 6, 30):
        assert list(enhanced_frames(Echo(), None, iter(np.arange(length)))) == [
            window(centre, length, 5) for centre in range(length)
        ]


def test_embedded_objects_hide_each_other_and_leave_the_frame():
    scenes.write_scenes(Path(), 12, 1, 6)
    videos = youtube_vis.read_split(Path(), "train").videos
    shapes = [
        np.array([[masks.decode(mask, video.size) for mask in track.segmentations] for track in video.tracks])
        for video in videos
    ]
    assert {track.category_id for video in videos for track in video.tracks} == {1, 2, 3, 4}
    assert all(own.sum(0).max() == 1 for own in shapes)
    assert any((own[0] & np.roll(own[1:].any(0), 1, axis=-1)).any() for own in shapes if len(own) > 1)
    areas = np.concatenate([own.sum((2, 3)) for own in shapes])
    assert (areas.min(1) < 0.3 * areas.max(1)).any()


def test_the_simulated_camera_is_dark_with_noise_that_no_synthesizer_has():
    dark = np.stack(list(camera.film([np.full((64, 64, 3), 160, np.uint8)] * 40, np.random.default_rng(0)))).astype(
        float
    )
    noise = dark - dark.mean(0)
    assert 5 < dark.mean() < 60 and noise.std() > 1
    assert np.corrcoef(noise[..., 0].ravel(), noise[..., 1].ravel())[0, 1] > 0.5
    assert np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1] > 0.05
