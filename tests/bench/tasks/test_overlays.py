from pathlib import Path

import av
import numpy as np
import pytest

from bench.media.footage import saved_frames
from bench.tasks.drawing import Mark, display_gain, overlay, placed_tags, with_gain, write_overlay
from tests.support import trees

GREEN = (0, 255, 0)


@pytest.mark.parametrize("level", [3, 10, 40])
def test_a_dark_frame_is_brightened_and_says_so(level):
    frame = np.full((120, 240, 3), level, np.uint8)
    picture = overlay(frame, [], display_gain(frame))
    assert 75 <= picture[0, 0, 0] <= 90 and (frame == level).all()
    assert picture[-12:].max() > 200 and picture[-12:].min() == 0  # white words on black


def test_a_bright_frame_is_left_alone_and_the_gain_clips_nothing():
    frame = np.full((120, 240, 3), 130, np.uint8)
    assert (overlay(frame, [], display_gain(frame)) == frame).all()
    levels = with_gain(np.arange(256, dtype=np.uint8)[None], 8)[0].astype(int)
    assert (levels[0], levels[1], levels[255]) == (0, 8, 255) and (np.diff(levels) >= 0).all() and levels[200] < 255
    assert np.isfinite(display_gain(np.zeros((8, 8, 3), np.uint8)))


@pytest.mark.parametrize("seed", range(5))
def test_labels_stay_within_the_frame_and_off_each_other(seed):
    boxes = np.random.default_rng(seed).uniform([-20, -20, 1, 1], [300, 200, 90, 90], (100, 4))
    tags = placed_tags([Mark(box, ["person 87%", "87%"], GREEN) for box in boxes], (200, 300), 14, [])
    assert tags[0].text == "person 87%" and None in tags and any(tag and tag.text == "87%" for tag in tags)
    covered = np.zeros((200, 300), int)
    for tag in filter(None, tags):
        covered[tag.top : tag.top + tag.height, tag.left : tag.left + tag.width] += 1
    assert covered.max() == 1 and covered.sum() == sum(tag.width * tag.height for tag in filter(None, tags))


def test_a_masks_labels_touch_the_mask_and_not_an_empty_corner_of_its_box():
    mask = np.zeros((200, 300), bool)
    mask[50:60, 200:210] = mask[140:150, 20:30] = True
    tags = placed_tags([Mark([20, 50, 190, 100], ["car"], GREEN, mask)] * 4, mask.shape, 14, [])
    assert [(tag.left, tag.top) for tag in tags] == [(200, 36), (200, 50), (20, 136), (20, 150)]


def test_labels_grow_with_the_frame():
    def label_height(side):
        frame = np.full((side, side, 3), 130, np.uint8)
        picture = overlay(frame, [Mark([side // 2, side // 2, 20, 20], ["car"], GREEN)], 1)
        return (picture[: side // 2] == GREEN).all(2).any(1).sum()

    assert label_height(1440) == pytest.approx(3 * label_height(480), abs=2)


def test_an_overlay_video_is_in_the_one_format_that_all_browsers_play():
    trees.save(Path("frames/0.png"), trees.picture(0, size=(45, 63)))
    write_overlay(saved_frames("frames", Path("frames")), lambda index: [], 0.3, Path("overlay.mp4"))
    with av.open("overlay.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
